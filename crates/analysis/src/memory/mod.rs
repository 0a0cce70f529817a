//! Activation memory: when each tensor is alive, where it lies in an arena, and which order of nodes needs least.

mod liveness;

pub use liveness::{Activation, Liveness};
