//! Small matchers that several patterns share.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ElemType;

use crate::framework::{IntoOperand, Operand, Patch};

/// The number in a constant of one element, if combining it with `beside` leaves the shape of that.
pub(super) fn scalar(value: ValueRef, beside: ValueRef) -> Option<f64> {
    value.stored().filter(|tensor| tensor.len() == 1 && tensor.rank() <= beside.rank().unwrap_or(0))?;
    value.uniform()
}

/// The other input and the number, of a commutative node that has one [`scalar`] input.
pub(super) fn with_scalar(node: NodeRef<'_>) -> Option<(ValueRef<'_>, f64)> {
    node.either_order(|x, constant| Some((x, scalar(constant, x)?)))
}

/// `x`, if the node is `Pow(x, exponent)`.
fn raised(node: NodeRef<'_>, exponent: f64) -> Option<ValueRef<'_>> {
    let [x, power] = node.operands().filter(|_| node.kind() == "Pow")?;
    (scalar(power, x)? == exponent).then_some(x)
}

/// `x`, if the node is `Pow(x, 2)` or `x * x`.
pub(super) fn squared(node: NodeRef<'_>) -> Option<ValueRef<'_>> {
    raised(node, 2.0).or_else(|| node.operands().filter(|[a, b]| node.kind() == "Mul" && a == b).map(|[x, _]| x))
}

/// `x`, if the node is `Sqrt(x)` or `Pow(x, 0.5)`.
pub(super) fn rooted(node: NodeRef<'_>) -> Option<ValueRef<'_>> {
    if node.kind() == "Sqrt" { node.input(0) } else { raised(node, 0.5) }
}

/// `x`, if the node is `Reciprocal(x)` or `1 / x` in floats.
pub(super) fn inverted(node: NodeRef<'_>) -> Option<ValueRef<'_>> {
    match node.kind() {
        "Reciprocal" => node.input(0),
        "Div" => {
            let [one, x] = node.operands()?;
            (scalar(one, x)? == 1.0 && x.elem()?.is_float()).then_some(x)
        }
        _ => None,
    }
}

/// Whether the value has a type in which runtimes have every activation.
pub(super) fn is_single_or_half(value: ValueRef) -> bool {
    matches!(value.elem(), Some(ElemType::F32 | ElemType::F16))
}

/// A reduction over known axes.
pub(super) struct Reduction<'a> {
    pub(super) input: ValueRef<'a>,
    /// Sorted, and not empty.
    pub(super) axes: Vec<usize>,
    pub(super) rank: usize,
    pub(super) keeps_dims: bool,
}

impl<'a> Reduction<'a> {
    pub(super) fn of(node: NodeRef<'a>) -> Option<Self> {
        let input = node.input(0)?;
        let rank = input.rank()?;
        let axes = node.call().reduced_axes().ok()?;
        (!axes.is_empty()).then(|| Self { input, axes, rank, keeps_dims: node.int("keepdims") != Some(0) })
    }

    /// The reduction of this kind that computes `value`, if it keeps its axes.
    pub(super) fn keeping(value: ValueRef<'a>, kind: &str) -> Option<Self> {
        Self::of(value.made_by(kind)?).filter(|reduction| reduction.keeps_dims)
    }

    /// The first axis, if that and all after it are reduced.
    pub(super) fn trailing_from(&self) -> Option<usize> {
        Some(self.axes[0]).filter(|first| first + self.axes.len() == self.rank)
    }

    /// Adds a reduction over the same axes.
    pub(super) fn emit(&self, patch: &mut Patch, kind: &str, input: impl IntoOperand) -> Operand {
        let axes: Vec<i64> = self.axes.iter().map(|&axis| axis as i64).collect();
        patch.node(kind, [input]).list("axes", &axes).attr("keepdims", i64::from(self.keeps_dims)).one()
    }
}
