//! What a Gemm can take over, and biases that add nothing.

use surgec_analysis::NodeRef;
use surgec_ir::{Dim, ElemType};

use super::layer::is_quantized;
use super::scaling::is_scalable;
use crate::framework::{Operand, Patch};
use crate::magnitude::peak;

/// An addend with more elements is a table of ordinary numbers, which is not read.
const LARGEST_ADDEND_READ: usize = 1 << 20;

fn is_matrix_product(node: NodeRef) -> bool {
    let is_float_matrix =
        |index| node.input(index).is_some_and(|m| m.rank() == Some(2) && m.elem().is_some_and(is_scalable));
    matches!(node.kind(), "MatMul" | "Gemm") && is_float_matrix(0) && is_float_matrix(1) && !is_quantized(node)
}

pub(super) fn product_plus_addend(node: NodeRef) -> Option<Patch> {
    node.either_order(|result, addend| {
        let product =
            node.feeder(result).filter(|&product| is_matrix_product(product) && product.input(2).is_none())?;
        let (shape, added) = (result.shape()?, addend.shape()?);
        let fits = |(&added, &dim): (&Dim, &Dim)| added == 1 || added == dim;
        let stays = added.len() <= 2 && added.iter().rev().zip(shape.iter().rev()).all(fits);
        node.require(stays, "the addend may enlarge the product")?;
        let mut patch = Patch::new(node);
        // A Gemm sums into its addend, and so rounds at that size many times. Halves are summed in 32 bits.
        let is_half = matches!(result.elem()?, ElemType::F16 | ElemType::BF16);
        let constant = addend.constant().filter(|constant| !is_half && constant.len() <= LARGEST_ADDEND_READ);
        let mut terms: Vec<f64> = constant.and_then(|constant| constant.to_vec()).unwrap_or_default();
        terms.retain(|term| term.is_finite());
        patch.cancels_against(product, peak(&terms), 1.0);
        let gemm = match product.kind() {
            "Gemm" => patch.copy(product).input(2, addend).without("beta"),
            _ => patch.node("Gemm", (product.input(0), product.input(1), addend)).like(product),
        };
        let gemm = gemm.one();
        patch.finish(gemm)
    })
}

pub(super) fn zero_bias(node: NodeRef) -> Option<Patch> {
    let bias = node.input(2).filter(|bias| bias.stored().is_some())?;
    bias.uniform().filter(|&number| number == 0.0 && node.outputs().count() == 1)?;
    node.require(node.kind() != "Gemm" || node.opset() >= 11, "a Gemm needs its bias before opset 11")?;
    let mut patch = Patch::new(node);
    let bare = patch.copy(node).input(2, Operand::ABSENT).without("beta").one();
    patch.finish(bare)
}
