//! Pass manager, rewriter and passes of surgec.
//!
//! A [`Pass`] is a struct of options. Most passes are a list of [`Rule`]s, each of which reads a node and returns a
//! [`Patch`] or declines. A [`Registry`] names the passes, a [`Pipeline`] orders them, and a [`Manager`] runs them.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

mod attention;
mod cleanup;
mod control_flow;
mod framework;
mod fusion;
mod layout;
mod legalize;
mod magnitude;
mod matching;
mod partition;
mod precision;
pub mod profiling;
mod quantization;
mod saturate;
mod shape_arithmetic;
mod shapes;
mod size_recipe;
mod standard;
pub mod surgery;
mod training;
mod versions;
mod weights;

pub use framework::{
    ClosurePass, Context, Effect, Examples, Float, Instrument, IntoOperand, IntoOperands, Manager, Operand, Outcome,
    Pass, PassEntry, PassError, PassRecord, PassRun, Patch, PatchNode, Pipeline, PipelineError, Registry, Rule,
    Settings, Spans, Timing, Verifier,
};
pub use legalize::{Destination, build_obstacles};
pub use partition::{Link, Offender, Part, PartSummary, Partition, PartitionSummary};
pub use quantization::Calibration;
pub use shapes::pin_inputs;
pub use standard::core_registry;
