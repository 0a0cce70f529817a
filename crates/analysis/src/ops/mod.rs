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

use crate::operator::Operators;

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
