//! Activation memory: when each tensor is alive, where it lies in an arena, and which order of nodes needs least.

mod arena;
mod in_place;
mod liveness;
mod schedule;

pub use arena::{Arena, Buffer};
pub use liveness::{Activation, Liveness};
pub use schedule::leaner_order;
