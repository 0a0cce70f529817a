//! Requirements on an If, Loop or Scan that stands in another, holds another, or reads what an If has given.

use surgec_ir::{Attributes, GraphId, Owner, Symbol, ValueId};

use super::forms::changes_with_trip;
use super::requirements::Requirement;
use crate::view::{NodeRef, ValueRef};

pub(super) const NESTING: &[Requirement] = &[
    Requirement { name: "no-branch-sized-operands", breach: reads_branch_sized },
    Requirement { name: "fixed-inside-branches", breach: dynamic_inside_branch },
    Requirement { name: "varies-only-unnested", breach: varies_while_nested },
    Requirement { name: "follows-its-loop", breach: same_on_each_trip },
    Requirement { name: "no-captured-branch-results", breach: captures_branch_result },
];

/// The nodes in whose bodies a node stands, from the innermost on.
fn owners(node: NodeRef<'_>) -> impl Iterator<Item = NodeRef<'_>> {
    let view = node.view();
    let owner = move |inner: &NodeRef| match view.module()[inner.node().graph()].owner() {
        Owner::Node(owner) => Some(view.node(owner)),
        _ => None,
    };
    std::iter::successors(owner(&node), owner)
}

fn is_loop(node: NodeRef) -> bool {
    matches!(node.kind(), "Loop" | "Scan")
}

fn comes_from_if(value: ValueRef) -> bool {
    value.producer().is_some_and(|node| node.kind() == "If")
}

/// Whether a size of the value is decided by which branch an If takes.
fn is_branch_sized(value: ValueRef) -> bool {
    let is_decided =
        |symbol: &Symbol| matches!(*symbol, Symbol::Size(source, _) if comes_from_if(value.view().value(source)));
    value.shape().unwrap_or_default().iter().any(|dim| dim.symbols().iter().any(is_decided))
}

fn reads_branch_sized(node: NodeRef, _: &Attributes) -> Option<String> {
    let view = node.view();
    let operand = view.module().operands(node.id()).find(|&operand| is_branch_sized(view.value(operand)))?;
    let name = view.module().describe_value(operand);
    Some(format!("it reads {name}, whose size depends on the branch of an earlier If"))
}

fn dynamic_inside_branch(node: NodeRef, _: &Attributes) -> Option<String> {
    let is_dynamic = node.outputs().any(|output| output.fact().sizes().is_none());
    (is_dynamic && owners(node).any(|owner| owner.kind() == "If"))
        .then(|| "in the branch of another If, its outputs must have fixed shapes".into())
}

fn branches_differ(node: NodeRef) -> Option<bool> {
    let view = node.view();
    let outputs = |branch| Some(view.module()[node.body(branch)?].outputs());
    let mut pairs = outputs("then_branch")?.iter().zip(outputs("else_branch")?);
    Some(pairs.any(|(first, second)| view.value(first.value()).shape() != view.value(second.value()).shape()))
}

fn varies_while_nested(node: NodeRef, _: &Attributes) -> Option<String> {
    let view = node.view();
    let holds_loop = |body: GraphId| view.module().walk(body).into_iter().any(|inner| is_loop(view.node(inner)));
    if !branches_differ(node)? {
        None
    } else if owners(node).next().is_some() {
        Some("in the body of another node, its branches must give one shape".into())
    } else {
        node.node().bodies().any(holds_loop).then(|| "with a loop in a branch, its branches must give one shape".into())
    }
}

fn same_on_each_trip(node: NodeRef, _: &Attributes) -> Option<String> {
    let view = node.view();
    (owners(node).any(is_loop) && !changes_with_trip(view, view.module().operands(node.id()).collect()))
        .then(|| "in a loop, it must read something that changes from trip to trip".into())
}

impl NodeRef<'_> {
    /// The outputs of earlier Ifs that the node's bodies read.
    #[doc(hidden)]
    pub fn captured_branch_results(self) -> Vec<ValueId> {
        let mut captures = self.view().module().captures(self.id());
        captures.retain(|&capture| comes_from_if(self.view().value(capture)));
        captures
    }
}

fn captures_branch_result(node: NodeRef, _: &Attributes) -> Option<String> {
    let name = node.view().module().describe_value(*node.captured_branch_results().first()?);
    Some(format!("its body must not read {name}, which comes straight from an If"))
}
