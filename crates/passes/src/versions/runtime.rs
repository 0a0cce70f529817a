//! Steps between opsets that the spec allows, but that ONNX Runtime 1.32 does not follow.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::ElemType;

/// The first opset in which ONNX Runtime would refuse a node or give other results, and why.
pub(super) fn runtime_barrier(node: NodeRef) -> Option<(i64, &'static str)> {
    const NO_KERNEL: &str = "ONNX Runtime has no kernel for it";
    let barrier = match node.kind() {
        "RoiAlign" | "MaxRoiPool" | "GlobalLpPool" => (22, NO_KERNEL),
        _ if node.is(Traits::RANDOM) => (22, NO_KERNEL),
        _ if runs_as_function(node) => (19, NO_KERNEL),
        "AveragePool" if node.flag("count_include_pad") && !node.flag("ceil_mode") && may_overhang(node) => {
            (19, "ONNX Runtime would average an image that is smaller than the window differently")
        }
        "DequantizeLinear" if may_be_requantized(node) => {
            (21, "ONNX Runtime would fail to load the int8 pairs that its own optimizer adds")
        }
        _ => return None,
    };
    (barrier.0 > node.opset()).then_some(barrier)
}

/// ONNX Runtime repeats an activation's pair behind a reader that only moves elements, unless one follows already.
/// From opset 21 it gives that copy an `output_dtype` of int8, and then turns its zero point into uint8. Any reader but
/// a layer counts here, since later rewrites may bring a Reshape next to the pair.
fn may_be_requantized(dequantize: NodeRef) -> bool {
    let is_activation = |input: ValueRef| input.elem() == Some(ElemType::I8) && input.constant().is_none();
    let is_settled = |reader: NodeRef| {
        reader.cost().is_some_and(|cost| cost.macs != 0)
            || reader.follower().is_some_and(|next| next.kind() == "QuantizeLinear")
    };
    dequantize.input(0).is_some_and(is_activation) && !dequantize.outputs().flat_map(ValueRef::users).all(is_settled)
}

/// Whether the node has a type that runs only through the operator's function body, which loads up to opset 18.
fn runs_as_function(node: NodeRef) -> bool {
    let Some(elem) = node.input(0).and_then(|input| input.elem()) else { return false };
    let is_double = elem == ElemType::F64;
    let (has_no_kernel, since) = match node.kind() {
        "LeakyRelu" => (is_double, 16),
        "PRelu" => (is_double || elem.is_int(), 16),
        "Relu" => (elem == ElemType::I64, 18),
        "Elu" | "HardSigmoid" | "HardSwish" | "Selu" | "Softplus" | "Softsign" | "ThresholdedRelu" => (is_double, 18),
        _ => return false,
    };
    has_no_kernel && node.opset() >= since
}

/// Whether a pool's window may have a place on a padded image that it does not fit into. That takes a stride.
fn may_overhang(pool: NodeRef) -> bool {
    let Ok(window) = pool.call().window() else { return false };
    let Some(pads) = window.pads() else { return false };
    let axes = window.kernel().len();
    window.input().iter().enumerate().any(|(axis, &size)| {
        let padded = size.max(1) + pads[axis] + pads[axes + axis];
        window.strides()[axis] > 1 && !padded.at_least(window.kernel()[axis])
    })
}
