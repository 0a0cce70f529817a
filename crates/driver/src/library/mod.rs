//! [`Model`]: surgery from Rust. It wraps a module, so that no call can leave that inconsistent.

mod building;
mod checking;
mod compilation;
mod compiled;
mod composing;
mod editing;
mod editor;
mod facts;
mod inputs;
mod model;
mod reading;
mod reducing;
mod running;

pub use building::Layer;
pub use checking::Objection;
pub(crate) use checking::{check, pipeline_for};
pub use compilation::Compilation;
pub use compiled::{Compiled, Report};
pub use editor::{Editor, PassEditor};
pub use inputs::{Input, IntoInputs};
pub use model::{Graph, Model, Node, Value};
pub use reading::Match;
