//! Convolutions, matrix products, pools, norms, resampling, recurrent and attention operators.

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    Vec::new()
}
