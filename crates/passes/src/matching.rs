//! Questions about nodes and values that several families of rules ask.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::ElemType;

/// How many readers [`decides_an_integer`] looks at.
const MOST_READERS: usize = 16;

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

/// Whether a float result soon becomes a whole number, as a size or an index does. Its last bit may then count as 1:
/// `Floor(x / 41 / 2)` is not `Floor(x * (1/82))`.
pub(crate) fn decides_an_integer(node: NodeRef) -> bool {
    let is_float = |value: &ValueRef| value.elem().is_some_and(ElemType::is_float);
    let (mut readers, mut next) = (vec![node], 0);
    while let Some(&reader) = readers.get(next) {
        let result = reader.output(0);
        let truncates = reader.kind() == "Cast" && result.and_then(ValueRef::elem).is_some_and(ElemType::is_int);
        if truncates || matches!(reader.kind(), "Floor" | "Ceil" | "Round" | "Mod" | "Range") {
            return true;
        }
        let passes_on = only_copies(reader) || among(reader.kind(), "Add Sub Mul Div Neg Min Max Clip Cast Concat");
        let users = result.filter(|result| passes_on && is_float(result)).into_iter().flat_map(ValueRef::users);
        readers.extend(users.take(MOST_READERS - readers.len()));
        next += 1;
    }
    false
}
