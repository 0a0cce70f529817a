//! Which values and nodes the guard looks into.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ElemType;

use crate::matching::{among, only_copies};

pub(super) fn is_float(value: ValueRef) -> bool {
    value.elem().is_some_and(ElemType::is_float)
}

pub(super) fn is_half(value: ValueRef) -> bool {
    matches!(value.elem(), Some(ElemType::F16 | ElemType::BF16))
}

pub(super) fn is_arithmetic(node: NodeRef) -> bool {
    among(node.kind(), "Add Sub Mul Div Sum")
}

/// Whether a program follows what the node computes. Bounds are ignored, so that the errors before them still show.
pub(super) fn is_understood(node: NodeRef) -> bool {
    is_arithmetic(node) || only_copies(node) || among(node.kind(), "Cast Clip HardSigmoid Neg Relu")
}
