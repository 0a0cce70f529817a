//! Reductions with the elementwise operators around them, and Softmax.

use surgec_analysis::{NodeRef, ValueRef, normal_axis};
use surgec_ir::{Dim, ElemType};

use super::operands::{Reduction, is_single_or_half, rooted, scalar, squared, with_scalar};
use crate::framework::Patch;
use crate::matching::fed_by;

fn is_ordinary_float(value: ValueRef) -> bool {
    is_single_or_half(value) || value.elem() == Some(ElemType::F64)
}

fn reduces(node: NodeRef, like: &Reduction, kind: &str, x: ValueRef) -> Option<Patch> {
    node.require(is_ordinary_float(x), "runtimes lack the fused reduction for this type")?;
    let mut patch = Patch::new(node);
    let fused = like.emit(&mut patch, kind, x);
    patch.finish(fused)
}

pub(super) fn reduce_of_elementwise(node: NodeRef) -> Option<Patch> {
    let before = node.feeder(node.input(0)?)?;
    let (kind, x) = match (node.kind(), before.kind()) {
        ("ReduceSum", "Abs") => ("ReduceL1", before.input(0)?),
        ("ReduceSum", _) => ("ReduceSumSquare", squared(before)?),
        ("ReduceLogSum", "Exp") => ("ReduceLogSumExp", before.input(0)?),
        _ => return None,
    };
    reduces(node, &Reduction::of(node)?, kind, x)
}

pub(super) fn elementwise_of_reduce(node: NodeRef) -> Option<Patch> {
    let (input, inner, kind) = match node.kind() {
        "Log" => (node.input(0)?, "ReduceSum", "ReduceLogSum"),
        _ => (rooted(node)?, "ReduceSumSquare", "ReduceL2"),
    };
    let reduction = Reduction::of(fed_by(node, input, inner)?)?;
    reduces(node, &reduction, kind, reduction.input)
}

pub(super) fn mean(node: NodeRef) -> Option<Patch> {
    let sum = node.inputs().find_map(|input| fed_by(node, input, "ReduceSum"))?;
    let divisor = match node.operands()? {
        _ if node.kind() == "Mul" => with_scalar(node)?.1.recip(),
        [sum, divisor] => scalar(divisor, sum)?,
    };
    let reduction = Reduction::of(sum)?;
    let shape = reduction.input.shape()?;
    let count = reduction.axes.iter().map(|&axis| shape[axis]).product::<Dim>().as_int()? as f64;
    let tolerance = if reduction.input.elem()? == ElemType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    ((divisor - count).abs() < count * tolerance).then(|| reduces(node, &reduction, "ReduceMean", reduction.input))?
}

pub(super) fn reduce_twice(node: NodeRef) -> Option<Patch> {
    let mut first = Reduction::of(fed_by(node, node.input(0)?, node.kind())?)?;
    let second = Reduction::of(node)?;
    let remaining: Vec<usize> = (0..first.rank).filter(|axis| first.keeps_dims || !first.axes.contains(axis)).collect();
    node.require(
        first.keeps_dims == second.keeps_dims && remaining.len() == second.rank,
        "only one of the two keeps its axes",
    )?;
    first.axes.extend(second.axes.iter().map(|&axis| remaining[axis]));
    first.axes.sort_unstable();
    first.axes.dedup();
    reduces(node, &first, node.kind(), first.input)
}

pub(super) fn global_average_pool(node: NodeRef) -> Option<Patch> {
    // Runtimes pool over three axes at most.
    let x = node.input(0).filter(|&x| matches!(x.rank(), Some(4 | 5)) && is_single_or_half(x))?;
    Reduction::of(node).filter(|mean| mean.keeps_dims && mean.trailing_from() == Some(2))?;
    let filled = x.shape()?[1..].iter().all(|&dim| node.view().facts().is_positive(dim));
    node.require(filled, "a pool refuses an empty image")?;
    Patch::single(node, "GlobalAveragePool", [x])
}

/// Replaces `node` by a Softmax or LogSoftmax of `x` over the axes of a reduction.
fn normalizes(node: NodeRef, over: &Reduction, kind: &str, x: ValueRef) -> Option<Patch> {
    let axis = if node.opset() < 13 { over.trailing_from() } else { (over.axes.len() == 1).then(|| over.axes[0]) };
    let axis = axis.filter(|_| is_ordinary_float(x)).or_else(|| node.decline("Softmax cannot have these axes here"))?;
    let mut patch = Patch::new(node);
    let fused = patch.node(kind, [x]).attr("axis", axis as i64).one();
    patch.finish(fused)
}

pub(super) fn softmax(node: NodeRef) -> Option<Patch> {
    let [powers, total] = node.operands()?;
    let x = powers.made_by("Exp")?.input(0)?;
    normalizes(node, &Reduction::keeping(total, "ReduceSum").filter(|sum| sum.input == powers)?, "Softmax", x)
}

pub(super) fn log_softmax(node: NodeRef) -> Option<Patch> {
    if let Some([x, total]) = node.operands() {
        let sum = Reduction::keeping(total, "ReduceLogSumExp").filter(|sum| sum.input == x)?;
        return normalizes(node, &sum, "LogSoftmax", x);
    }
    let softmax = fed_by(node, node.input(0)?, "Softmax")?;
    let mut patch = Patch::new(node);
    let fused = patch.node("LogSoftmax", [softmax.input(0)?]);
    let fused = if let Some(axis) = softmax.int("axis") { fused.attr("axis", axis) } else { fused }.one();
    patch.finish(fused)
}

pub(super) fn softmax_of_shifted(node: NodeRef) -> Option<Patch> {
    let [x, largest] = fed_by(node, node.input(0)?, "Sub")?.operands()?;
    let max = Reduction::keeping(largest, "ReduceMax").filter(|max| max.input == x)?;
    let coerces = node.opset() < 13;
    let axis = normal_axis(node.int("axis").unwrap_or(if coerces { 1 } else { -1 }), max.rank).ok()?;
    let same_axes = if coerces { max.trailing_from() == Some(axis) } else { max.axes == [axis] };
    node.require(same_axes, "the maximum is over other axes")?;
    let mut patch = Patch::new(node);
    let fused = patch.copy(node).input(0, x).one();
    patch.finish(fused)
}
