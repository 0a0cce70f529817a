//! The cost rules that several families share.

use crate::operator::{Call, Cost, OpResult};

/// One operation for each element of output 0.
pub(super) fn per_output(cx: &Call) -> OpResult<Cost> {
    cx.output_elements(0).map(Cost::flops)
}

/// `N` operations for each element of input 0.
pub(super) fn per_input<const N: i64>(cx: &Call) -> OpResult<Cost> {
    Ok(Cost::flops(cx.count(0)? * N))
}
