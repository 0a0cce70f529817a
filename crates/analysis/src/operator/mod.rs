//! What a row of the operator table is, and the contexts in which its rules run.

mod call;
mod error;
mod evaluation;
mod expansion;
mod flags;
mod inference;
mod moved;
mod numerics;
mod row;
mod table;

pub use call::{Call, normal_axis};
pub use error::{OpError, OpResult};
pub use evaluation::{Budget, Eval};
pub(crate) use evaluation::{Machine, Outputs};
pub(crate) use expansion::Definition;
pub use expansion::{Expand, Expanded, Expansion, IntoTerm, Scores, Step, Term};
pub use inference::Infer;
pub(crate) use inference::Solver;
pub use moved::{MovedAttribute, moved_attributes};
pub use numerics::{FloatForms, Magnitude, Numerics};
pub use row::{Cost, Operator, Traits};
pub use table::Operators;
pub(crate) use table::has_steps;
