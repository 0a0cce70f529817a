//! The target of a Reshape with several dynamic dims, computed without reading a tensor that is about to go.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, Tensor};

use crate::framework::{Operand, Patch};

/// A dynamic dim that the graph has at hand.
#[derive(Clone, Copy)]
struct Source<'a> {
    dim: Dim,
    holder: ValueRef<'a>,
    /// Whether the dim is an axis of the holder, and not one of its elements.
    is_axis: bool,
    index: usize,
}

impl Source<'_> {
    fn emit(self, patch: &mut Patch) -> Operand {
        let vector = if self.is_axis { patch.op("Shape", [self.holder]) } else { self.holder.into() };
        patch.op("Gather", (vector, Tensor::vector(&[self.index as i64])))
    }
}

/// The targets of the node, if it is a Reshape, and of those that make its inputs; then the axes of what they reshape.
fn sources(node: NodeRef<'_>) -> Vec<Source<'_>> {
    let makers: Vec<NodeRef> = node.inputs().filter_map(|input| input.made_by("Reshape")).collect();
    let own = Some(node).filter(|node| node.kind() == "Reshape");
    let targets = own.iter().chain(&makers).filter_map(|reshape| reshape.input(1));
    let entries = targets.map(|target| (target, target.fact().contents(), false));
    let axes = makers.iter().filter_map(|reshape| reshape.input(0)).map(|data| (data, data.shape(), true));
    let mut sources = Vec::new();
    for (holder, dims, is_axis) in entries.chain(axes) {
        let dynamic =
            dims.into_iter().flatten().enumerate().filter(|(_, dim)| dim.is_known() && dim.as_int().is_none());
        sources.extend(dynamic.map(|(index, &dim)| Source { dim, holder, is_axis, index }));
    }
    sources
}

/// A dim as a product of sources and a number.
fn factors<'a>(dim: Dim, sources: &[Source<'a>]) -> Option<(Vec<Source<'a>>, i64)> {
    if let Some(&same) = sources.iter().find(|source| source.dim == dim) {
        return Some((vec![same], 1));
    }
    let mut rest = dim;
    let mut taken = Vec::new();
    for &source in sources {
        if let Some(quotient) = rest.exact_div(source.dim).filter(|_| rest.as_int().is_none()) {
            rest = quotient;
            taken.push(source);
        }
    }
    Some((taken, rest.as_int()?))
}

/// A value in the shape `to`, whose dynamic dims are products of those that the Reshapes around `node` work with.
pub(super) fn reshaped(patch: &mut Patch, node: NodeRef, value: Operand, to: &[Dim]) -> Option<Operand> {
    node.require(node.opset() >= 14, "a Reshape to an empty shape needs opset 14")?;
    let sources = sources(node);
    let mut entries = Vec::new();
    for &dim in to {
        let (taken, number) = factors(dim, &sources).or_else(|| node.decline("no Reshape before it has its sizes"))?;
        let mut operands: Vec<Operand> = taken.into_iter().map(|source| source.emit(patch)).collect();
        if number != 1 || operands.is_empty() {
            operands.push(patch.operand(Tensor::vector(&[number])));
        }
        entries.push(operands.into_iter().reduce(|product, factor| patch.op("Mul", [product, factor]))?);
    }
    let target = patch.node("Concat", entries).attr("axis", 0).one();
    Some(patch.node("Reshape", [value, target]).attr("allowzero", true).one())
}
