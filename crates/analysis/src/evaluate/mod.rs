//! Running models and comparing their results. Folding, `--verify`, `compare`, `reduce` and the passes that measure
//! are all clients of this module.
//!
//! The [`Interpreter`] runs a graph once. A [`Session`] keeps what runs can share, [`Samples`] streams inputs through
//! it, and an [`Observer`] watches a run. [`Metric`] says how far two results are apart, and [`compare`] puts all of
//! that together.

mod cache;
mod compare;
mod interpreter;
mod lockstep;
mod metric;
mod observer;
mod parallel;
mod samples;
mod sensitivity;
mod session;

pub use compare::{CompareOptions, Comparison, LayerError, Mismatch, UnreachedBody, compare};
pub use interpreter::{Interpreter, RunError};
pub use lockstep::Lockstep;
pub use metric::{Difference, Metric, rounding_tolerance};
pub use observer::Observer;
pub use samples::{Sample, SampleCount, SampleError, Samples};
pub use sensitivity::{Disturbance, Sensitivity};
pub use session::{Feed, Session, describe_feed};
