//! What a runtime or an accelerator supports, as data, and the judging of nodes by it.

mod allowed;
mod conditions;
mod description;
mod file;
mod judge;
mod names;
mod refusal;
mod requirements;
mod sizes;
mod types;
mod wording;

pub use description::Target;
pub use names::OperatorNames;
pub use refusal::{Port, Refusal, RefusalKind, TargetError};
pub use sizes::SizeFlow;
