//! Nodes whose operator is old enough, but which use something that it learnt later.

use surgec_analysis::{Expansion, NodeRef, OpError, OpResult, Traits, normal_axis, standard_operators};
use surgec_ir::{Dim, ElemType};

use super::resize;
use crate::framework::Patch;
use crate::legalize::{expand, repair_by};

/// A Slice of opset 9 has no steps, and becomes a Gather of at most this many entries.
const MOST_INDICES: i64 = 1 << 16;

/// The node in nodes that do without the newer feature. The operator must have one that opset `to` lacks.
pub(super) fn without_feature(node: NodeRef, to: i64) -> Option<Patch> {
    match node.kind() {
        "ArgMax" | "ArgMin" => expand(node, last_index),
        "Attention" => repair_by("spelled-attention", node),
        "AveragePool" | "LpPool" => repair_by("pool-rounded-down", node).or_else(|| repair_by("sum-of-slices", node)),
        "BitShift" => repair_by("bit-shift", node),
        "Clip" => expand(node, clip),
        "DepthToSpace" | "SpaceToDepth" => repair_by("blocks-by-transpose", node),
        "DequantizeLinear" => repair_by("emulated-dequantization", node),
        "Dropout" => inference_dropout(node),
        "GRU" | "LSTM" | "RNN" => repair_by("time-first-recurrence", node),
        "Gather" => expand(node, indices_from_the_front),
        "Gemm" => repair_by("gemm-as-matmul", node),
        "GridSample" => repair_by("sample-by-gathers", node),
        "GroupNormalization" => repair_by("groups-as-instances", node),
        "Hardmax" | "LogSoftmax" | "Softmax" => expand(node, along_the_last_axis),
        "MaxPool" => repair_by("pool-rounded-down", node).or_else(|| repair_by("max-of-slices", node)),
        "Pad" if node.text("mode") == Some("wrap") && to < 19 => expand(node, wrap),
        "Pad" => expand(node, pad_of_all_axes),
        "QuantizeLinear" => repair_by("emulated-quantization", node),
        "Reshape" => expand(node, literal_zeros),
        "Resize" => expand(node, resize::of_all_axes),
        "Shape" => expand(node, part_of_shape),
        "Slice" if to < 10 => expand(node, steps),
        "Split" => repair_by("split-as-slices", node),
        "TopK" => smallest(node),
        _ if node.is(Traits::REDUCTION) => expand(node, over_no_axes),
        _ => None,
    }
}

fn last_index(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let axis = e.axis(0)? as i64;
    let kind = if e.kind() == "ArgMax" { "ArgMax" } else { "ArgMin" };
    let reversed = x.strided(axis, -1, i64::MIN, -1);
    let from_the_end = e.node(kind, &[Some(reversed)], e.attributes_but(&["select_last_index"]));
    e.give(0, x.size(axis).reshape(&[]) - 1.0 - from_the_end)
}

fn clip(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let raised = e.optional(1).map_or(x, |low| x.binary("Max", low));
    e.give(0, e.optional(2).map_or(raised, |high| raised.binary("Min", high)))
}

fn inference_dropout(node: NodeRef) -> Option<Patch> {
    node.require(node.is_deterministic(), "it may be in training mode")?;
    node.require(node.output(1).is_none_or(|mask| mask.use_count() == 0), "its mask is read")?;
    Patch::forward(node, node.input(0)?)
}

fn indices_from_the_front(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let axis = e.axis(0)? as i64;
    let given = e.input_ints(1)?;
    e.only_if(given.iter().any(|&index| index < 0), "no index is negative")?;
    let is_negative = given.iter().map(|&index| f64::from(index < 0)).collect();
    let is_negative = e.numbers(ElemType::I64, e.constant(1)?.shape(), is_negative);
    let indices = e.term(1)?.cast(ElemType::I64) + is_negative * x.size(axis).reshape(&[]);
    e.give(0, x.gather(indices, axis))
}

fn along_the_last_axis(e: &Expansion) -> OpResult {
    let axis = e.axis(-1)?;
    let last = e.rank(0)? - 1;
    e.only_if(axis < last, "its axis is the last")?;
    let kind = ["Hardmax", "LogSoftmax"].into_iter().find(|&kind| kind == e.kind()).unwrap_or("Softmax");
    let result = e.term(0)?.move_axis(axis, last)?.apply(kind, &[], &[("axis", (-1).into())]);
    e.give(0, result.move_axis(last, axis)?)
}

fn wrap(e: &Expansion) -> OpResult {
    let mut x = e.term(0)?;
    for ((before, after), axis) in e.pad_amounts()?.into_iter().zip(0..) {
        let (before, after) = before.as_int().zip(after.as_int()).ok_or(OpError::Unknown)?;
        e.only_if(before >= 0 && after >= 0, "it also crops")?;
        if before > 0 || after > 0 {
            let size = x.size(axis);
            let places = (size + before as f64 + after as f64).count_up() - before as f64;
            x = x.gather(places.binary("Mod", size), axis);
        }
    }
    e.give(0, x)
}

fn pad_of_all_axes(e: &Expansion) -> OpResult {
    e.only_if(e.has_input(3), "it names no axes")?;
    let rank = e.rank(0)?;
    let axes = e.input_ints(3)?;
    // For each end of each axis, its place in the node's pads followed by one 0.
    let mut places = vec![2 * axes.len() as i64; 2 * rank];
    for (&axis, place) in axes.iter().zip(0..) {
        let axis = normal_axis(axis, rank)?;
        places[axis] = place;
        places[rank + axis] = place + axes.len() as i64;
    }
    let pads = e.term(1)?.concat(&[e.vector(&[0])], 0).gather(e.vector(&places), 0);
    e.give(0, e.node("Pad", &[Some(e.term(0)?), Some(pads), e.optional(2)], e.attributes_but(&[])))
}

/// Without `allowzero` a 0 copies the input's size. So the input gets an empty axis wherever the target has a 0.
fn literal_zeros(e: &Expansion) -> OpResult {
    e.only_if(e.flag("allowzero"), "it copies sizes already")?;
    let target = e.term(1)?;
    let never_negative = e.contents(1).is_ok_and(|entries| entries.iter().all(|entry| entry.at_least(0)));
    let signs = target.unary("Sign");
    let ones_and_zeros = if never_negative { signs } else { signs * signs };
    let stacked = e.term(0)?.reshape(&[-1]).binary("Expand", ones_and_zeros.concat(&[e.vector(&[1])], 0));
    e.give(0, stacked.binary("Reshape", target))
}

fn part_of_shape(e: &Expansion) -> OpResult {
    let start = e.int("start").unwrap_or(0);
    let end = e.int("end").unwrap_or(i64::MAX);
    e.give(0, e.term(0)?.unary("Shape").slice(0, start, end))
}

fn steps(e: &Expansion) -> OpResult {
    let slices = e.slices()?;
    e.only_if(slices.iter().any(|slice| slice.step != 1), "it takes no steps")?;
    let mut x = e.term(0)?;
    for slice in slices {
        let axis = slice.axis as i64;
        let number = |dim: Dim| dim.as_int().ok_or(OpError::Unknown);
        x = if slice.step == 1 {
            x.slice(axis, number(slice.written.0)?, number(slice.written.1)?)
        } else {
            let start = number(slice.start)?;
            let count = number(slice.count)?;
            e.only_if(count <= MOST_INDICES, "it takes too many entries")?;
            x.gather(e.vector(&(0..count).map(|at| start + at * slice.step).collect::<Vec<_>>()), axis)
        };
    }
    e.give(0, x)
}

fn smallest(node: NodeRef) -> Option<Patch> {
    node.require(node.int("largest") == Some(0), "it takes the largest")?;
    node.require(node.input(0)?.elem()?.is_float(), "the least integer has no negative")?;
    let mut patch = Patch::new(node);
    let negated = patch.op("Neg", [node.input(0)?]);
    let found = patch.copy(node).input(0, negated).without("largest").many(2);
    let values = patch.op("Neg", [found[0]]);
    patch.finish_all(node, [values, found[1]])
}

/// ReduceL2 and its kin still do their work on each element, so they reduce a new axis of size 1.
fn over_no_axes(e: &Expansion) -> OpResult {
    let has_no_axes = !e.has_input(1) || e.count(1)? == 0;
    e.only_if(e.flag("noop_with_empty_axes") && has_no_axes, "its axes are not known")?;
    let kind = standard_operators().get(e.kind()).ok_or(OpError::Unknown)?.kind();
    e.give(0, e.term(0)?.unsqueeze(&[0]).reduce(kind, &[0], false))
}
