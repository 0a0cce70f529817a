//! Chains of reshapes and Transposes.

use smallvec::SmallVec;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Dim;

use super::factors::Arrangement;
use super::permutation::{is_identity, permuted, transpose};
use super::reshaping::{ALLOWZERO_OPSET, RESHAPES, Reshaping, reshaper};
use crate::framework::{Patch, Rule};
use crate::matching::rearranges;

/// How many nodes a chain is followed back. A longer one shrinks from its start, as the rewriter goes forward.
const LONGEST_CHAIN: usize = 8;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("reshape-chain", "Reshape(Reshape(x)) = Reshape(x), with Flatten, Squeeze and Unsqueeze", reshapes)
            .on(&RESHAPES),
        Rule::new("transpose-chain", "Transpose(Transpose(x)) = Transpose(x), or x", transposes).on(&["Transpose"]),
        Rule::new("transpose-of-unit-axes", "a Transpose that only moves axes of size 1 is a reshape", unit_axes)
            .on(&["Transpose"]),
        Rule::new("mixed-chain", "reshapes and Transposes in a row need one Transpose and two reshapes at most", mixed)
            .on(&RESHAPES)
            .on(&["Transpose"]),
    ]
}

fn reshapes(node: NodeRef) -> Option<Patch> {
    let chain = std::iter::successors(node.input(0), |&value| reshaper(value)?.input(0));
    let sources: Vec<ValueRef> = chain.take(LONGEST_CHAIN).skip(1).collect();
    let constant = |&source: &ValueRef| Reshaping::to_output(node, source)?.replace(node, source);
    sources.iter().rev().find_map(constant).or_else(|| same_target(node, *sources.first()?))
}

/// The node's own Reshape of `source`, if no entry of its target would copy another dim from there.
fn same_target(node: NodeRef, source: ValueRef) -> Option<Patch> {
    let target = node.input(1).filter(|_| node.kind() == "Reshape")?;
    let mut patch = Patch::new(node);
    let mut copy = patch.copy(node).input(0, source);
    if !node.flag("allowzero") {
        let entries = target.fact().contents()?;
        let facts = node.view().facts();
        let dim = |value: ValueRef, axis: usize| value.shape()?.get(axis).copied();
        let harmless = |(axis, &entry): (usize, &Dim)| {
            let same_dim = dim(source, axis).is_some() && dim(source, axis) == node.input(0).and_then(|x| dim(x, axis));
            entry == -1 || facts.is_positive(entry) || same_dim
        };
        if !entries.iter().enumerate().all(harmless) {
            let sizes_only = entries.iter().all(|&entry| entry != 0 && entry.at_least(0));
            node.require(sizes_only && node.opset() >= ALLOWZERO_OPSET, "a 0 in its target would copy another dim")?;
            copy = copy.attr("allowzero", true);
        }
    }
    let merged = copy.one();
    patch.finish(merged)
}

fn transposes(node: NodeRef) -> Option<Patch> {
    let input = node.input(0)?;
    let outer = node.call().permutation().ok()?;
    if is_identity(&outer) {
        return Patch::forward(node, input);
    }
    let inner = input.made_by("Transpose")?;
    let perm = inner.call().permutation().ok().filter(|inner| inner.len() == outer.len())?;
    let mut patch = Patch::new(node);
    let merged = transpose(&mut patch, inner.input(0)?, &permuted(&perm, &outer));
    patch.finish(merged)
}

fn unit_axes(node: NodeRef) -> Option<Patch> {
    let input = node.input(0)?;
    let shape = input.shape().filter(|shape| shape.contains(&Dim::ONE))?;
    let perm = node.call().permutation().ok()?;
    node.require(
        perm.iter().filter(|&&axis| shape[axis] != 1).is_sorted(),
        "it reorders axes that may be longer than 1",
    )?;
    Reshaping::to_output(node, input)?.replace(node, input)
}

/// A node and then the feeders of first inputs, as far as each is a link.
pub(super) fn unshared_chain(node: NodeRef<'_>, is_link: fn(NodeRef) -> bool) -> SmallVec<[NodeRef<'_>; 4]> {
    let chain = std::iter::successors(Some(node), |later| later.feeder(later.input(0)?).filter(|&link| is_link(link)));
    chain.take(LONGEST_CHAIN).collect()
}

fn mixed(node: NodeRef) -> Option<Patch> {
    let chain = unshared_chain(node, rearranges);
    let shorter = |length: usize| {
        let chain = &chain[..length];
        let transposes = chain.iter().filter(|node| node.kind() == "Transpose").count();
        let source = chain[length - 1].input(0).filter(|_| transposes > 0)?;
        // One node keeps the rank or the order, so it cannot stand for two that change both.
        if length == 2 && source.rank() != node.output(0)?.rank() {
            return None;
        }
        let view = chain.iter().rev().try_fold(Arrangement::of(source.shape()?), |view, node| match node.kind() {
            "Transpose" => Some(view.transposed(&node.call().permutation().ok()?)),
            _ => view.reshaped(node.output(0)?.shape()?),
        })?;
        let route = view.shortest(node)?;
        ((route.nodes(), usize::from(route.transposes())) < (length, transposes)).then_some((route, source))
    };
    let (route, source) = (2..=chain.len()).rev().find_map(shorter)?;
    let mut patch = Patch::new(node);
    let result = route.emit(&mut patch, source);
    patch.finish(result)
}
