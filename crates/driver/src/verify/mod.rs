//! Running models and comparing their results: `--verify`, `surgec run` and `surgec compare`.

mod blame;
mod comparison;
mod difference;
mod runnable;
mod samples;
mod session;

pub(crate) use comparison::Comparison;
pub(crate) use difference::{difference, tolerance_for};
pub(crate) use runnable::Runnable;
pub(crate) use samples::Samples;
pub(crate) use session::Verification;
