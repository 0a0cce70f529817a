//! Elementwise operators, reductions, conversions, random numbers, signals and strings.

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    Vec::new()
}
