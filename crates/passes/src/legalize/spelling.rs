//! The same node, with what a parser would guess wrongly written out, and what it stumbles over left out.

use surgec_analysis::{Expansion, NodeRef, OpError, OpResult, Term, normal_axis};
use surgec_ir::{Array, ElemType, Tensor};

use super::repair::{Case, Repair};
use crate::framework::{Patch, PatchNode};

/// The most indices that a repair gathers by.
const LONGEST_GATHER: i64 = 1 << 16;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching("trimmed-inputs", "empty inputs at the end are dropped", "", trimmed),
        Repair::patching(
            "written-default",
            "an attribute that the target needs gets the value that ONNX implies",
            "DequantizeLinear GRU LSTM QuantizeLinear RNN RoiAlign Trilu",
            written_default,
        ),
        Repair::patching(
            "implied-default",
            "an attribute that the target stumbles over is left out if it has its default",
            "GridSample ScatterND",
            implied_default,
        ),
        Repair::patching("written-axes", "a Slice without `axes` slices the first ones", "Slice", written_axes),
        Repair::patching("written-steps", "a Slice without `steps` has steps of 1", "Slice", written_steps),
        Repair::patching(
            "fenced-cast",
            "a recurrence reads Max(x, x), which keeps a Cast before it out of its loop",
            "GRU LSTM RNN",
            fenced_cast,
        ),
        Repair::expanding(
            "all-axes-resized",
            "a Resize with `axes` lists a size or scale for every axis",
            "Resize",
            resize,
        ),
        Repair::expanding(
            "reordered-channels",
            "SpaceToDepth in the mode CRD is the plain one and a Gather of its channels",
            "SpaceToDepth",
            reordered_channels,
        ),
        Repair::expanding("crop-before-padding", "negative pads are a Slice before the Pad", "Pad", crop_first),
        Repair::expanding(
            "slice-by-gather",
            "a Slice of fixed length with a computed start is a Gather",
            "Slice",
            slice_by_gather,
        ),
    ]
}

/// Puts an edited copy of a node in its place.
pub(super) fn edited(node: NodeRef, edit: impl FnOnce(PatchNode) -> PatchNode) -> Option<Patch> {
    let mut patch = Patch::new(node);
    let results = edit(patch.copy(node)).some(node.node().outputs().iter().map(Option::is_some).collect());
    patch.finish_all(node, results)
}

fn trimmed(Case { node, .. }: Case) -> Option<Patch> {
    node.require(node.node().inputs().last()?.is_none(), "its last input is not empty")?;
    node.require(node.bodies().next().is_none(), "it has a body")?;
    edited(node, |copy| copy)
}

fn written_default(Case { node, .. }: Case) -> Option<Patch> {
    let (name, value) = match node.kind() {
        "Trilu" => ("upper", 1),
        "RoiAlign" => ("sampling_ratio", 0),
        "QuantizeLinear" | "DequantizeLinear" => {
            node.require(node.opset() >= 13 && node.input(1)?.fact().count()? != 1, "its one scale needs no axis")?;
            ("axis", 1)
        }
        _ => ("hidden_size", node.input(2)?.shape()?.last()?.as_int()?),
    };
    node.require(node.attr(name).is_none(), "the attribute is written out")?;
    edited(node, |copy| copy.attr(name, value))
}

fn implied_default(Case { node, .. }: Case) -> Option<Patch> {
    let (name, default) = if node.kind() == "GridSample" { ("mode", "linear") } else { ("reduction", "none") };
    node.require(node.text(name) == Some(default), "the attribute does not have its default")?;
    edited(node, |copy| copy.without(name))
}

fn written_axes(Case { node, .. }: Case) -> Option<Patch> {
    let starts = node.input(1)?;
    let count = starts.fact().count()?.as_size()?;
    node.require(node.input(3).is_none() && count < node.input(0)?.rank()?, "it has `axes`, or needs none")?;
    let axes = Array::from_values(starts.elem()?, &[count], (0..count as i64).collect()).ok()?;
    edited(node, |copy| copy.input(3, axes))
}

fn written_steps(Case { node, .. }: Case) -> Option<Patch> {
    let starts = node.input(1)?;
    node.require(node.input(4).is_none() && starts.elem()? == ElemType::I32, "it has `steps`, or needs none")?;
    let steps = Tensor::vector(&vec![1i32; starts.fact().count()?.as_size()?.min(node.input(0)?.rank()?)]);
    edited(node, |copy| copy.input(4, steps))
}

fn fenced_cast(Case { node, .. }: Case) -> Option<Patch> {
    node.require(node.reads_widened_sequence(), "its sequence does not come from a Cast of 16-bit floats")?;
    let sequence = node.input(0)?;
    let mut patch = Patch::new(node);
    let fenced = patch.op("Max", (sequence, sequence));
    let results = patch.copy(node).input(0, fenced).some(node.node().outputs().iter().map(Option::is_some).collect());
    patch.finish_all(node, results)
}

fn resize(e: &Expansion) -> OpResult {
    let listed = e.ints("axes").ok_or_else(|| OpError::Unsupported("it has no `axes`".into()))?;
    let is_plain = e.text("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch")
        && e.text("coordinate_transformation_mode") != Some("tf_crop_and_resize");
    e.only_if(is_plain, "its other axes would take part in the aspect ratio or the crop")?;
    let x = e.term(0)?;
    let rank = x.rank()?;
    let axes: Vec<usize> = listed.iter().map(|&axis| normal_axis(axis, rank)).collect::<OpResult<_>>()?;
    let given = if e.has_input(3) { 3 } else { 2 };
    let entries = e.term(given)?;
    let entry = |axis: usize| match axes.iter().position(|&own| own == axis) {
        Some(at) => entries.slice(0, at as i64, at as i64 + 1),
        None if given == 3 => x.size(axis as i64),
        None => entries.number(1.0).reshape(&[1]),
    };
    let all: Vec<Term> = (0..rank).map(entry).collect();
    let (first, others) = all.split_first().ok_or(OpError::Unknown)?;
    let mut inputs = [Some(x), None, None, None];
    inputs[given] = Some(first.concat(others, 0));
    e.give(0, e.node("Resize", &inputs, e.attributes_but(&["axes"])))
}

fn reordered_channels(e: &Expansion) -> OpResult {
    e.only_if(e.text("mode") == Some("CRD"), "its mode is the plain one")?;
    let x = e.term(0)?;
    let channels = x.fixed(1)?;
    let block = e.required_int("blocksize")?;
    let places = block.saturating_mul(block);
    e.only_if(channels.saturating_mul(places) <= LONGEST_GATHER, "it has too many channels")?;
    let order: Vec<i64> = (0..channels * places).map(|at| at % places * channels + at / places).collect();
    e.give(0, x.apply("SpaceToDepth", &[], &[("blocksize", block.into())]).gather(e.vector(&order), 1))
}

fn crop_first(e: &Expansion) -> OpResult {
    let pads = e.input_ints(1)?;
    e.only_if(pads.iter().any(|&pad| pad < 0), "it crops nothing")?;
    let axes = e.ints_from("axes", 3)?.unwrap_or_else(|| (0..pads.len() as i64 / 2).collect());
    let (before, after) = pads.split_at(pads.len() / 2);
    let mut cropped = e.term(0)?;
    for ((&axis, &before), &after) in axes.iter().zip(before).zip(after) {
        if before < 0 || after < 0 {
            cropped = cropped.slice(axis, before.min(0).saturating_neg(), if after < 0 { after } else { i64::MAX });
        }
    }
    let added: Vec<i64> = pads.iter().map(|&pad| pad.max(0)).collect();
    let inputs = [Some(cropped), Some(e.vector(&added)), e.optional(2), e.optional(3)];
    e.give(0, e.node("Pad", &inputs, e.attributes_but(&[])))
}

fn slice_by_gather(e: &Expansion) -> OpResult {
    e.only_if(
        e.constant(1).is_err() && e.optional(4).is_none_or(|steps| steps.is_all(1.0)),
        "it has steps or fixed starts",
    )?;
    let count = e.count(1)?.as_int().ok_or(OpError::Unknown)?;
    let axes = e.ints_from("axes", 3)?.unwrap_or_else(|| (0..count).collect());
    let sizes = e.output(0)?.shape().ok_or(OpError::Unknown)?;
    let starts = e.term(1)?.cast(ElemType::I64);
    let mut sliced = e.term(0)?;
    for (at, &axis) in (0..).zip(&axes) {
        let length = sizes[normal_axis(axis, sizes.len())?].as_int().ok_or(OpError::Unknown)?;
        e.only_if((1..=LONGEST_GATHER).contains(&length), "it is empty or too long")?;
        let start = starts.slice(0, at, at + 1);
        let first = (start + sliced.size(axis)).where_(start.binary("Less", 0.0), start).binary("Max", 0.0);
        sliced = sliced.gather(first + e.vector(&(0..length).collect::<Vec<_>>()), axis);
    }
    e.give(0, sliced)
}
