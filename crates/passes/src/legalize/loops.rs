//! Loops that carry sequences, or tensors whose shapes change.

use super::repair::{Case, Repair};
use crate::control_flow::unrolled;
use crate::framework::Patch;

/// A loop that would become more nodes stays one.
const MOST_NODES: usize = 4096;

pub(super) fn repairs() -> Vec<Repair> {
    vec![Repair::patching("unrolled-loop", "a Loop with a known number of trips is copies of its body", "Loop", unroll)]
}

fn unroll(Case { node, .. }: Case) -> Option<Patch> {
    let (trips, module) = (node.input(0)?.uniform()? as usize, node.view().module());
    let inner = module.walk(node.body("body")?);
    node.require(trips.saturating_mul(inner.len().max(1)) <= MOST_NODES, "it would become too many nodes")?;
    // Each level would multiply the nodes, and each copy of a seeded generator would draw the same numbers.
    let repeats = |&inner: &surgec_ir::NodeId| module[inner].kind() == "Loop" || module[inner].attr("seed").is_some();
    node.require(!inner.iter().any(repeats), "its body has a Loop or a seed")?;
    unrolled(node, trips)
}
