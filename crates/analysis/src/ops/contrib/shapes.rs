//! Shape rules that several families share.

use crate::operator::{Infer, OpResult};

/// The shape rule of an operator whose output has the type of input 0, and the shape that its expansion gives.
pub(super) fn as_expanded(_: &mut Infer) -> OpResult {
    Ok(())
}

pub(super) fn like_input(cx: &mut Infer) -> OpResult {
    cx.same_shape()
}
