//! What a Gemm can take over, and biases that add nothing.

use surgec_analysis::NodeRef;
use surgec_ir::Dim;

use super::layer::is_quantized;
use super::scaling::is_scalable;
use crate::framework::{Operand, Patch};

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
        let gemm = match product.kind() {
            "Gemm" => patch.copy(product).input(2, addend).without("beta"),
            _ => patch.node("Gemm", (product.input(0), product.input(1), addend)).like(product),
        };
        let gemm = gemm.one();
        patch.finish(gemm)
    })
}

pub(super) fn transposed_operand(node: NodeRef) -> Option<Patch> {
    let (index, transpose) = (0..2).find_map(|index| Some((index, node.input(index)?.made_solely_by("Transpose")?)))?;
    let swaps = transpose.ints("perm").is_none_or(|perm| perm == [1, 0]);
    (swaps && node.opset() >= 11 && is_matrix_product(node) && !is_quantized(transpose)).then_some(())?;
    let mut patch = Patch::new(node);
    let gemm = patch.node("Gemm", [node.input(0), node.input(1)]).like(node).input(index, transpose.input(0)?);
    let gemm = gemm.attr(["transA", "transB"][index], 1i64).one();
    patch.finish(gemm)
}

pub(super) fn zero_bias(node: NodeRef) -> Option<Patch> {
    let bias = node.input(2).filter(|bias| bias.stored().is_some())?;
    (bias.uniform()? == 0.0 && node.outputs().count() == 1 && (node.kind() != "Gemm" || node.opset() >= 11))
        .then_some(())?;
    let mut patch = Patch::new(node);
    let bare = patch.copy(node).input(2, Operand::ABSENT).without("beta").one();
    patch.finish(bare)
}
