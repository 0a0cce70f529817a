//! A sequence whose elements are known becomes a SequenceConstruct, and its readers then read those elements.

use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Array, Dim, Tensor};

use crate::framework::{Effect, Operand, Pass, Patch, Rule};

/// A longer sequence stays one.
const LONGEST: usize = 4096;

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct LowerSequences;

impl Pass for LowerSequences {
    const NAME: &'static str = "lower-sequences";
    const DESCRIPTION: &'static str = "Replaces sequences of known length, and optionals, by plain tensors";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::new("split-to-sequence", "SplitToSequence(x) = SequenceConstruct(Split(x))", split)
                .on(&["SplitToSequence"]),
            Rule::new("edited-sequence", "SequenceInsert(SequenceConstruct(a), b) = SequenceConstruct(a, b)", edited)
                .on(&["SequenceInsert", "SequenceErase"]),
            Rule::new("sequence-at", "SequenceAt(SequenceConstruct(a, b), 1) = b", element).on(&["SequenceAt"]),
            Rule::new("sequence-length", "SequenceLength(SequenceConstruct(a, b)) = 2", length).on(&["SequenceLength"]),
            Rule::new("concat-from-sequence", "ConcatFromSequence(SequenceConstruct(a, b)) = Concat(a, b)", concat)
                .on(&["ConcatFromSequence"]),
            Rule::new("optional-element", "OptionalGetElement(Optional(x)) = x", optional_element)
                .on(&["OptionalGetElement"]),
            Rule::new("optional-presence", "OptionalHasElement(Optional(x)) = true", optional_presence)
                .on(&["OptionalHasElement"]),
        ]
    }
}

fn is_edit(node: NodeRef) -> bool {
    matches!(node.kind(), "SequenceInsert" | "SequenceErase")
}

/// Whether a node would read the elements directly, were they known.
fn is_reader(node: NodeRef) -> bool {
    match node.kind() {
        "SequenceAt" => node.input(1).is_some_and(|position| position.constant().is_some()),
        kind => matches!(kind, "SequenceLength" | "ConcatFromSequence"),
    }
}

/// A position operand, counted from the front of `length` elements.
fn position(operand: ValueRef, length: usize) -> Option<usize> {
    let [position] = operand.fact().ints()?[..] else { return None };
    usize::try_from(if position < 0 { position + length as i64 } else { position }).ok()
}

fn split(node: NodeRef) -> Option<Patch> {
    node.output(0)?.users().find(|&user| is_reader(user) || is_edit(user))?;
    let call = node.call();
    let input = node.input(0)?;
    let drops_axis = node.int("keepdims") == Some(0) && node.input(1).is_none_or(|sizes| sizes.rank() == Some(0));
    node.require(!drops_axis || node.input(1).is_none(), "runtimes disagree on whether its pieces keep the axis")?;
    let axis = call.axis(0).ok()?;
    let sizes = call.piece_sizes(LONGEST).ok().filter(|sizes| !sizes.is_empty())?;
    let mut patch = Patch::new(node);
    let split = patch.node("Split", [input]).attr("axis", axis);
    let split = match sizes.iter().copied().map(Dim::as_int).collect::<Option<Vec<_>>>() {
        Some(sizes) => split.list("split", &sizes),
        None => {
            let given =
                node.input(1).filter(|given| given.rank() == Some(1) && given.elem() == Some(surgec_ir::ElemType::I64));
            split.input(1, given.filter(|_| node.opset() >= 13)?)
        }
    };
    let mut pieces = split.many(sizes.len());
    for piece in pieces.iter_mut().filter(|_| drops_axis) {
        *piece = patch.node("Squeeze", [*piece]).list("axes", &[axis as i64]).one();
    }
    let sequence = patch.op("SequenceConstruct", pieces);
    patch.finish(sequence)
}

/// Only a sequence that is read is rebuilt, so that a chain of edits is copied once.
fn edited(node: NodeRef) -> Option<Patch> {
    node.output(0)?.users().find(|&user| is_reader(user))?;
    let earlier = std::iter::successors(Some(node), |edit| edit.input(0)?.producer().filter(|_| is_edit(*edit)));
    let chain: Vec<NodeRef> = earlier.take(LONGEST).collect();
    let (first, edits) = chain.split_last()?;
    node.require(
        matches!(first.kind(), "SequenceConstruct" | "SequenceEmpty"),
        "the sequence's first elements are unknown",
    )?;
    let mut elements: Vec<ValueRef> = first.inputs().take(LONGEST + 1).collect();
    for edit in edits.iter().rev() {
        let length = Some(elements.len()).filter(|&length| length <= LONGEST)?;
        if edit.kind() == "SequenceInsert" {
            let at = edit.input(2).map_or(Some(length), |at| position(at, length)).filter(|&at| at <= length)?;
            elements.insert(at, edit.input(1)?);
        } else {
            let at = edit.input(1).map_or(length.checked_sub(1), |at| position(at, length));
            elements.remove(at.filter(|&at| at < length)?);
        }
    }
    Patch::single(node, "SequenceConstruct", Some(elements).filter(|elements| !elements.is_empty())?)
}

fn constructor(node: NodeRef<'_>) -> Option<NodeRef<'_>> {
    node.input(0)?.made_by("SequenceConstruct")
}

fn element(node: NodeRef) -> Option<Patch> {
    let sequence = constructor(node)?;
    Patch::forward(node, sequence.input(position(node.input(1)?, sequence.node().inputs().len())?)?)
}

fn length(node: NodeRef) -> Option<Patch> {
    Patch::forward(node, Tensor::scalar(constructor(node)?.node().inputs().len() as i64))
}

fn concat(node: NodeRef) -> Option<Patch> {
    let mut patch = Patch::new(node);
    let axis = node.int("axis")?;
    let mut elements: Vec<Operand> = constructor(node)?.inputs().map(Operand::from).collect();
    for element in elements.iter_mut().filter(|_| node.flag("new_axis")) {
        *element = patch.node("Unsqueeze", [*element]).list("axes", &[axis]).one();
    }
    let joined = patch.node("Concat", elements).attr("axis", axis).one();
    patch.finish(joined)
}

/// Whether a value is a tensor, which the Optional operators take as present.
fn is_tensor(value: ValueRef) -> bool {
    value.fact().container().is_none() && value.elem().is_some()
}

fn optional_element(node: NodeRef) -> Option<Patch> {
    let input = node.input(0)?;
    Patch::forward(node, if is_tensor(input) { input } else { input.made_by("Optional")?.input(0)? })
}

fn optional_presence(node: NodeRef) -> Option<Patch> {
    let present = match node.input(0) {
        Some(input) => is_tensor(input) || input.made_by("Optional")?.input(0).is_some(),
        None => false,
    };
    Patch::forward(node, Array::of_bools(&[], [present]))
}
