//! What passes are made of and run by. It knows no particular pass.

mod closure_pass;
mod context;
mod drawing;
mod effect;
mod examples;
mod instrument;
mod manager;
mod outcome;
mod pass;
mod pipeline;
mod pipeline_error;
mod registry;
mod rewrite;
mod settings;

pub use closure_pass::ClosurePass;
pub use context::Context;
pub(crate) use drawing::{Drawing, Pen, node_label, value_label};
pub use effect::Effect;
pub use examples::Examples;
pub use instrument::{Instrument, PassRecord, PassRun, Spans, Timing, Verifier};
pub(crate) use manager::Unconvertible;
pub use manager::{Manager, PassError};
pub use outcome::Outcome;
pub use pass::Pass;
pub use pipeline::Pipeline;
pub use pipeline_error::PipelineError;
pub use registry::{PassEntry, Registry};
pub(crate) use rewrite::replace_nodes;
pub use rewrite::{IntoOperand, IntoOperands, Operand, Patch, PatchNode, Rule};
pub use settings::{Float, Settings};
