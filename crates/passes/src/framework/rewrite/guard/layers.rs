//! Tells trained layers from those whose weights were written by hand.
//!
//! A product with weights such as `[1, 0.5]` is exact for round inputs, and may hit a threshold exactly. A trained
//! layer hits one only by chance, and runtimes add up its terms in different orders anyway.

use rustc_hash::FxHashSet;
use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::Tensor;

use crate::matching::only_copies;

/// Of a larger weight, only this many elements are read.
const LARGEST_READ: usize = 1 << 16;
/// Weights with no more magnitudes than this are a stencil, a selection or a change of colour space.
const FEW_MAGNITUDES: usize = 16;
/// Weights that are all multiples of this are round numbers, such as the places of digits.
const ROUND_STEP: f64 = 1.0 / 256.0;
/// How many Casts, Transposes and DequantizeLinears may stand between a weight and its layer.
const MOST_STEPS: usize = 4;

pub(super) fn has_weights(node: NodeRef) -> bool {
    node.cost().is_some_and(|cost| cost.macs != 0)
}

/// Whether the node is a convolution, a matrix product or a recurrent layer with a trained weight.
pub(super) fn is_trained_layer(node: NodeRef) -> bool {
    let may_be_layer = !node.is(Traits::ELEMENTWISE | Traits::REDUCTION) && !only_copies(node);
    may_be_layer && has_weights(node) && node.inputs().take(2).any(is_trained)
}

/// Whether the result of a layer or a normalization is rounded, whatever its input is.
pub(super) fn rounds_anyway(layer: NodeRef) -> bool {
    !has_weights(layer) || is_trained_layer(layer)
}

fn is_trained(weight: ValueRef) -> bool {
    let prepares = |&node: &NodeRef| only_copies(node) || node.is(Traits::QUANTIZATION) || node.kind() == "Cast";
    let sources = std::iter::successors(Some(weight), |value| value.producer().filter(prepares)?.input(0));
    let Some(tensor) = sources.take(MOST_STEPS + 1).find_map(ValueRef::stored) else { return false };
    let Some(values) = first_elements(tensor) else { return true };
    let is_round = tensor.elem().is_float() && values.iter().all(|value| (value / ROUND_STEP).fract() == 0.0);
    let mut magnitudes = FxHashSet::default();
    let is_varied = values.iter().any(|value| {
        magnitudes.insert(value.abs().to_bits());
        magnitudes.len() > FEW_MAGNITUDES
    });
    is_varied && !is_round
}

/// `None` for a large weight that is quantized or would have to be computed. Nobody writes such a one by hand.
fn first_elements(tensor: &Tensor) -> Option<Vec<f64>> {
    if tensor.len() <= LARGEST_READ {
        return Some(tensor.to_vec().unwrap_or_default());
    }
    if !tensor.elem().is_float() || tensor.elem().bits() < 16 {
        return None;
    }
    let start = match tensor.file_range() {
        Some((file, offset)) => {
            let end = offset + tensor.elem().packed_bytes(LARGEST_READ);
            Tensor::in_file(tensor.elem(), &[LARGEST_READ], file.clone(), offset..end)
        }
        None => tensor.as_array()?.gathered(&[LARGEST_READ], &[0], LARGEST_READ).map(Tensor::from),
    };
    start.ok()?.to_vec()
}
