//! Keeps a patch from running into a fault of ONNX Runtime 1.32.
//!
//! It repeats an activation's QuantizeLinear and DequantizeLinear behind a reader that only moves elements, unless a
//! QuantizeLinear follows already. From opset 21, the copy of an int8 pair makes the model fail to load.

use surgec_analysis::{NodeRef, ValueRef, View};
use surgec_ir::ElemType;

use super::apply::Staged;
use crate::matching::among;

const FIRST_OPSET: i64 = 21;
/// The list is ONNX Runtime's. It lacks Flatten, for one.
const MOVERS: &str = "MaxPool Reshape Slice Squeeze Transpose Unsqueeze";

fn is_dequantized_int8(value: ValueRef) -> bool {
    let is_activation = |input: ValueRef| input.elem() == Some(ElemType::I8) && input.constant().is_none();
    value.made_by("DequantizeLinear").is_some_and(|node| node.input(2).and(node.input(0)).is_some_and(is_activation))
}

/// Whether the patch brings such a reader next to a pair that has had none.
pub(super) fn exposes_int8_pair(view: View, staged: &Staged) -> bool {
    if view.module().opset() < FIRST_OPSET {
        return false;
    }
    let is_quantized_next = |result: ValueRef| {
        // A new result has no readers yet.
        let replaced = staged.replacements.iter().find(|&&(_, new)| new == result.id());
        let read = replaced.map_or(result, |&(old, _)| view.value(old));
        read.sole_user().is_some_and(|user| user.kind() == "QuantizeLinear")
    };
    let repeats_pair =
        |reader: NodeRef| among(reader.kind(), MOVERS) && !reader.output(0).is_some_and(is_quantized_next);
    let is_sound = |value: ValueRef| {
        let is_old = |reader: &NodeRef| staged.nodes.first().is_none_or(|&first| reader.id() < first);
        is_dequantized_int8(value) && !value.users().filter(is_old).any(repeats_pair)
    };
    let mut new_nodes = staged.nodes.iter().map(|&node| view.node(node));
    let mut replacements = staged.replacements.iter().map(|&(old, new)| (view.value(old), view.value(new)));
    new_nodes.any(|node| node.input(0).is_some_and(is_sound) && repeats_pair(node))
        || replacements.any(|(old, new)| is_sound(new) && !is_dequantized_int8(old) && old.users().any(repeats_pair))
}
