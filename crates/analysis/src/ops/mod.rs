//! The rows of the operator table, by family.

mod checks;
mod contrib;
mod costs;
mod legacy;
mod lines;
mod math;
mod nn;
mod nvidia;
#[cfg(test)]
mod probe;
mod tensor;

use std::sync::LazyLock;

pub use nn::Window;
pub use tensor::AxisSlice;

use crate::operator::{Definition, Expand, Operator, Operators};

/// The table of the operators that surgec knows.
pub fn standard_operators() -> &'static Operators {
    static TABLE: LazyLock<Operators> = LazyLock::new(|| {
        let mut table = Operators::default();
        [contrib::rows(), legacy::rows(), math::rows(), nn::rows(), nvidia::rows(), tensor::rows()]
            .into_iter()
            .flatten()
            .for_each(|row| table.register(row));
        table
    });
    &TABLE
}

impl Operator {
    /// Defines the operator by standard ones. That gives it an evaluator and a cost rule, and completes its shapes.
    #[doc(hidden)]
    pub fn expansion(self, expand: Expand) -> Self {
        Self { expansion: Some(Definition { expand, operators: standard_operators }), ..self }
    }
}
