//! What a Gemm can take over, and biases that add nothing.

use surgec_analysis::NodeRef;
use surgec_ir::Dim;

use super::layer::is_quantized;
use super::scaling::is_scalable;
use crate::framework::{Operand, Patch};
use crate::magnitude::LARGEST_ADDEND;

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
        // A Gemm sums into its addend, and so would round many times.
        let rounds = addend.uniform().is_some_and(|number| number.is_finite() && number.abs() > LARGEST_ADDEND);
        node.require(!rounds, "so large a constant may be added in order to round")?;
        let mut patch = Patch::new(node);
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
    (bias.uniform()? == 0.0 && node.outputs().count() == 1 && (node.kind() != "Gemm" || node.opset() >= 11))
        .then_some(())?;
    let mut patch = Patch::new(node);
    let bare = patch.copy(node).input(2, Operand::ABSENT).without("beta").one();
    patch.finish(bare)
}
