//! A split model on disk: a folder with one model for each part, a manifest, and drawings.

mod build;
mod config;
mod drawings;
mod load;
mod manifest;
mod write;

pub(crate) use build::Split;
pub(crate) use config::Config;
pub(crate) use load::load;
pub(crate) use write::{remove_stale, write};
