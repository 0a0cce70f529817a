//! Rewriting: a rule reads the graph and returns a patch, and one worklist applies them.

mod apply;
mod example;
mod guard;
mod int8_pairs;
mod operand;
mod patch;
mod revision;
mod rule;
mod tally;
mod worklist;

pub(crate) use apply::replace_nodes;
pub use operand::{IntoOperand, IntoOperands, Operand};
pub use patch::{Patch, PatchNode};
pub use rule::Rule;
pub(crate) use tally::Tally;
pub(crate) use worklist::Rewriter;
