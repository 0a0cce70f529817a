//! Questions about nodes and values that several families of rules ask.

use surgec_analysis::{NodeRef, Traits, ValueRef};

/// Whether a list of operators, separated by spaces, has this one.
pub(crate) fn among(kind: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == kind)
}

/// The node of this kind that computes `input` for `node` alone, in the same graph.
pub(crate) fn fed_by<'a>(node: NodeRef<'a>, input: ValueRef<'a>, kind: &str) -> Option<NodeRef<'a>> {
    input.made_by(kind).and_then(|_| node.feeder(input))
}

/// The first of some nodes of one graph.
pub(crate) fn earliest<'a>(nodes: impl IntoIterator<Item = NodeRef<'a>>) -> Option<NodeRef<'a>> {
    nodes.into_iter().reduce(|a, b| if a.view().module().precedes(a.id(), b.id()) { a } else { b })
}

/// Whether the node is a reshape or a Transpose.
pub(crate) fn rearranges(node: NodeRef) -> bool {
    node.is(Traits::RESHAPES) || node.kind() == "Transpose"
}

/// Whether each element of the node's results is a copy of one of its first input.
pub(crate) fn only_copies(node: NodeRef) -> bool {
    node.is(Traits::RESHAPES | Traits::SELECTS)
}

/// Whether the value has 8-bit floats or elements narrower than a byte. Which operators move those differs by opset
/// and by runtime, so no rule may choose another one than the model has.
pub(crate) fn has_tiny_type(value: ValueRef) -> bool {
    value.elem().is_some_and(|elem| (1..8).contains(&elem.bits()) || (elem.is_float() && elem.bits() == 8))
}
