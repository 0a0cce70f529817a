//! [`Model`]: surgery from Rust. It wraps a module, so that no call can leave that inconsistent.

mod building;
mod editing;
mod inputs;
mod model;
mod reading;
mod reducing;
mod running;

pub use building::Layer;
pub use inputs::{Input, IntoInputs};
pub use model::{Model, Node, Value};
pub use reading::Match;
