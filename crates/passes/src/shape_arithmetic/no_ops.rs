//! Nodes that give their input back, and inputs and outputs that do not count.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::Dim;

use crate::framework::{Patch, Rule};
use crate::layout::{RESHAPES, Reshaping};

/// The reductions that give one element back as it is.
const PLAIN_REDUCTIONS: [&str; 7] =
    ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "GlobalAveragePool", "GlobalMaxPool"];

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("same-shape", "a reshape, Expand or Tile to the input's own shape is the input", same_shape)
            .on(&["Expand", "Tile"])
            .on(&RESHAPES),
        Rule::new("whole-slice", "a Slice of everything is its input", whole_slice).on(&["Slice"]),
        Rule::new("zero-pad", "a Pad by nothing is its input", zero_pad).on(&["Pad"]),
        Rule::new("unit-window", "a pool over windows of one element is its input", unit_window)
            .on(&["MaxPool", "AveragePool"]),
        Rule::new("unit-scale", "a Resize by 1 is its input", unit_scale).on(&["Resize", "Upsample"]),
        Rule::new("unit-reduction", "a reduction over axes of size 1 is a reshape", unit_reduction)
            .on(&PLAIN_REDUCTIONS),
        Rule::new("single-operand", "Concat(x) = x, and so for Split, Sum, Mean, Min and Max", single_operand)
            .on(&["Concat", "Split", "Sum", "Mean", "Min", "Max"]),
        Rule::new("empty-concat-input", "Concat(a, empty, b) = Concat(a, b)", empty_inputs).on(&["Concat"]),
        Rule::new("unused-output", "an optional output that nothing reads is left out", unused_outputs)
            .on(&["MaxPool", "Dropout", "LayerNormalization", "Unique"])
            .on_traits(Traits::RECURRENT),
    ]
}

fn forward_if(node: NodeRef, holds: bool) -> Option<Patch> {
    Patch::forward(node, node.input(0).filter(|_| holds)?)
}

fn same_shape(node: NodeRef) -> Option<Patch> {
    forward_if(node, node.input(0)?.same_shape(node.output(0)?))
}

fn whole_slice(node: NodeRef) -> Option<Patch> {
    node.require(node.input(0)?.same_shape(node.output(0)?), "it may leave elements out")?;
    forward_if(node, node.call().slices().ok()?.iter().all(|slice| slice.is_whole()))
}

fn zero_pad(node: NodeRef) -> Option<Patch> {
    forward_if(node, node.call().ints_from("pads", 1).ok()??.iter().all(|&amount| amount == 0))
}

fn unit_window(node: NodeRef) -> Option<Patch> {
    let all = |name, value| node.ints(name).unwrap_or_default().iter().all(|&entry| entry == value);
    forward_if(node, all("kernel_shape", 1) && all("strides", 1) && all("pads", 0) && node.output(1).is_none())
}

fn unit_scale(node: NodeRef) -> Option<Patch> {
    node.require(node.input(0)?.same_shape(node.output(0)?), "it may change the size")?;
    let index = if node.kind() == "Resize" && node.opset() >= 11 { 2 } else { 1 };
    let scales = node.call().floats_from("scales", index).ok()?.unwrap_or_default();
    let shifts = node.text("coordinate_transformation_mode").is_some_and(|mode| mode.starts_with("tf_"));
    forward_if(
        node,
        scales.iter().all(|&scale| scale == 1.0) && !shifts && node.attr("keep_aspect_ratio_policy").is_none(),
    )
}

fn unit_reduction(node: NodeRef) -> Option<Patch> {
    let (input, output) = (node.input(0)?, node.output(0)?);
    let shape = input.shape().filter(|shape| shape.contains(&Dim::ONE) || input.same_shape(output))?;
    let axes =
        if node.kind().starts_with("Global") { (2..shape.len()).collect() } else { node.call().reduced_axes().ok()? };
    node.require(axes.iter().all(|&axis| shape[axis] == 1), "a reduced axis may be longer than 1")?;
    Reshaping::to_output(node, input)?.replace(node, input)
}

fn single_operand(node: NodeRef) -> Option<Patch> {
    let own = node.node();
    forward_if(node, if node.kind() == "Split" { own.outputs().len() == 1 } else { own.inputs().len() == 1 })
}

fn empty_inputs(node: NodeRef) -> Option<Patch> {
    let axis = surgec_analysis::normal_axis(node.int("axis")?, node.output(0)?.rank()?).ok()?;
    let is_empty = |input: &ValueRef| input.shape().and_then(|shape| shape.get(axis)) == Some(&Dim::ZERO);
    node.inputs().find(is_empty)?;
    let kept: Vec<ValueRef> = node.inputs().filter(|input| !is_empty(input)).collect();
    let mut patch = Patch::new(node);
    let joined =
        if kept.is_empty() { node.input(0)?.into() } else { patch.node("Concat", kept).attr("axis", axis).one() };
    patch.finish(joined)
}

/// Only trailing outputs go, and never the first: not every runtime takes a gap.
fn unused_outputs(node: NodeRef) -> Option<Patch> {
    let outputs = node.node().outputs();
    let kept = 1 + (0..outputs.len()).rposition(|index| node.output(index).is_some_and(|out| out.use_count() > 0))?;
    outputs[kept..].iter().find(|output| output.is_some())?;
    let mut patch = Patch::new(node);
    let results = patch.copy(node).some(outputs[..kept].iter().map(Option::is_some).collect());
    patch.finish_all(node, results)
}
