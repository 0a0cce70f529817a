//! A mask of zeros and ones need be applied only once.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::ElemType;

use crate::framework::Patch;
use crate::matching::only_copies;

/// How many operators back a search goes.
const DEPTH: usize = 4;

/// Whether every element is 0 or 1.
fn is_mask(value: ValueRef, depth: usize) -> bool {
    value.producer().is_some_and(|node| match (node.kind(), node.input(0)) {
        ("Cast", Some(source)) => source.elem() == Some(ElemType::Bool),
        (_, Some(source)) => depth > 0 && only_copies(node) && is_mask(source, depth - 1),
        _ => false,
    })
}

/// Whether the value already is 0 wherever the mask is.
fn is_masked(value: ValueRef, mask: ValueRef, depth: usize) -> bool {
    let Some(node) = value.producer().filter(|node| depth > 0 && node.node().inputs().len() <= 2) else { return false };
    let masked = |input| is_masked(input, mask, depth - 1);
    match node.kind() {
        "Mul" => node.inputs().any(|input| input == mask || masked(input)),
        _ => node.is(Traits::KEEPS_ZERO) && node.inputs().all(masked),
    }
}

/// The two inputs of a product, the second of which is a mask.
fn masking(node: NodeRef<'_>) -> Option<(ValueRef<'_>, ValueRef<'_>)> {
    node.either_order(|x, mask| (node.kind() == "Mul" && is_mask(mask, DEPTH)).then_some((x, mask)))
}

pub(super) fn masked_twice(node: NodeRef) -> Option<Patch> {
    let (x, mask) = masking(node)?;
    if is_masked(x, mask, DEPTH) {
        return Patch::forward(node, x);
    }
    let sum = node.feeder(x).filter(|sum| matches!(sum.kind(), "Add" | "Sub"))?;
    let unmasked = |(index, term)| Some((index, masking(sum.feeder(term)?).filter(|inner| inner.1 == mask)?.0));
    let (index, term) = sum.inputs().enumerate().find_map(unmasked)?;
    let mut patch = Patch::new(node);
    let sum = patch.copy(sum).input(index, term).one();
    let product = patch.op("Mul", (sum, mask));
    patch.finish(product)
}
