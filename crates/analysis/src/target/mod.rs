//! What a runtime or an accelerator supports, as data, and the judging of nodes by it.

mod allowed;
mod conditions;
mod description;
mod faults;
mod file;
mod forms;
mod judge;
mod names;
mod nesting;
mod placement;
mod quantization;
mod refusal;
mod requirements;
mod sizes;
mod types;
mod wording;

pub use description::Target;
pub use forms::ENDLESS_TRIPS;
pub use names::OperatorNames;
pub use quantization::QuantizationRules;
pub use refusal::{Gate, Port, Refusal, RefusalKind, TargetError};
pub use sizes::SizeFlow;
