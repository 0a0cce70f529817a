//! One node without computed operands that takes a tensor from one symbolic shape to another.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, Tensor};

use crate::framework::{IntoOperand, Operand, Patch};
use crate::matching::has_tiny_type;

/// The operators that only give their input another shape.
pub(crate) const RESHAPES: [&str; 4] = ["Reshape", "Flatten", "Squeeze", "Unsqueeze"];

/// The first opset in which Reshape has `allowzero`.
pub(super) const ALLOWZERO_OPSET: i64 = 14;

/// A way to change a shape that holds for every size of the dynamic dims, 0 too.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reshaping {
    Nothing,
    Unsqueeze(Vec<i64>),
    Squeeze(Vec<i64>),
    Flatten(usize),
    /// A target in which 0 copies a dim.
    Target(Vec<i64>),
    /// A target in which 0 is a size.
    Sizes(Vec<i64>),
}

impl Reshaping {
    /// The way from one shape to another with as many elements, if there is one at `node`.
    pub(crate) fn between(node: NodeRef, from: &[Dim], to: &[Dim]) -> Option<Self> {
        if from == to {
            return Some(Self::Nothing);
        }
        node.require(!has_tiny_type(node.output(0)?), "not every reshape takes its type")?;
        let unit_axes = || added_ones(from, to).map(Self::Unsqueeze).or(added_ones(to, from).map(Self::Squeeze));
        let sizes = || to.iter().map(|dim| dim.as_int()).collect::<Option<_>>().map(Self::Sizes);
        unit_axes()
            .or_else(|| target(node, from, to).map(Self::Target))
            .or_else(|| sizes().filter(|_| node.opset() >= ALLOWZERO_OPSET))
            .or_else(|| flatten_axis(from, to).filter(|_| node.opset() >= 9).map(Self::Flatten))
    }

    /// The way from the shape of `source` to that of the node's output.
    pub(crate) fn to_output(node: NodeRef, source: ValueRef) -> Option<Self> {
        Self::between(node, source.shape()?, node.output(0)?.shape()?)
    }

    pub(super) fn nodes(&self) -> usize {
        usize::from(*self != Self::Nothing)
    }

    pub(crate) fn emit(&self, patch: &mut Patch, input: impl IntoOperand) -> Operand {
        let input = patch.operand(input);
        match self {
            Self::Nothing => input,
            Self::Unsqueeze(axes) => patch.node("Unsqueeze", [input]).list("axes", axes).one(),
            Self::Squeeze(axes) => patch.node("Squeeze", [input]).list("axes", axes).one(),
            Self::Flatten(axis) => patch.node("Flatten", [input]).attr("axis", *axis).one(),
            Self::Target(target) => patch.op("Reshape", (input, Tensor::vector(target))),
            Self::Sizes(sizes) => patch.node("Reshape", (input, Tensor::vector(sizes))).attr("allowzero", true).one(),
        }
    }

    /// The patch that puts the reshaped `source` in place of the node's output.
    pub(crate) fn replace(&self, node: NodeRef, source: ValueRef) -> Option<Patch> {
        let mut patch = Patch::new(node);
        let reshaped = self.emit(&mut patch, source);
        patch.finish(reshaped)
    }
}

/// The Reshape, Flatten, Squeeze or Unsqueeze that makes a value.
pub(super) fn reshaper(value: ValueRef<'_>) -> Option<NodeRef<'_>> {
    value.producer().filter(|node| RESHAPES.contains(&node.kind()))
}

/// The axes of size 1 without which `long` is `short`.
fn added_ones(short: &[Dim], long: &[Dim]) -> Option<Vec<i64>> {
    let mut rest = short.iter().peekable();
    let mut axes = Vec::new();
    for (dim, axis) in long.iter().zip(0..) {
        if rest.next_if_eq(&dim).is_none() {
            (*dim == 1).then(|| axes.push(axis))?;
        }
    }
    rest.next().is_none().then_some(axes)
}

fn target(node: NodeRef, from: &[Dim], to: &[Dim]) -> Option<Vec<i64>> {
    let entry = |(axis, &dim): (usize, &Dim)| match dim.as_int() {
        Some(size) if size > 0 => size,
        _ if from.get(axis) == Some(&dim) => 0,
        _ => -1,
    };
    let target: Vec<i64> = to.iter().enumerate().map(entry).collect();
    // Beside a dim that is 0, any size would fit in the place of the -1.
    let determined = |(&entry, &dim): (&i64, &Dim)| entry != 0 || node.view().facts().is_positive(dim);
    match target.iter().filter(|&&entry| entry == -1).count() {
        0 => Some(target),
        1 if target.iter().zip(to).all(determined) => Some(target),
        _ => None,
    }
}

fn flatten_axis(from: &[Dim], to: &[Dim]) -> Option<usize> {
    let product = |dims: &[Dim]| dims.iter().copied().product::<Dim>();
    (0..=from.len()).find(|&axis| to.len() == 2 && [product(&from[..axis]), product(&from[axis..])] == *to)
}
