//! What follows the network in a detector: sorting scores.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Tensor;

use super::repair::{Case, Repair};
use crate::framework::Patch;

pub(super) fn repairs() -> Vec<Repair> {
    vec![Repair::patching("small-top-k", "the first k of a sort are a TopK of k", "TopK", small_top_k).preventive()]
}

/// How many of the first entries along `axis` a node takes at most, if it takes just those.
fn head_length(slice: NodeRef, sorted: ValueRef, axis: usize) -> Option<i64> {
    let slices = (slice.kind() == "Slice" && slice.input(0) == Some(sorted)).then(|| slice.call().slices().ok())??;
    let mut partial = slices.iter().filter(|own| !own.is_whole());
    let head = partial.next().filter(|own| own.axis == axis && own.start == 0 && own.step == 1)?;
    let most = i64::try_from(head.count.bounds().1).ok()?;
    (partial.next().is_none() && slice.is_rewritable() && head.count == head.size.min(most)).then_some(most)
}

/// A K that is computed counts too, since it may pass the target's limit at larger sizes.
fn small_top_k(Case { node, refusals, .. }: Case) -> Option<Patch> {
    let k = node.input(1).filter(|k| k.constant().is_none() || !refusals.is_empty())?;
    node.require(node.int("sorted") != Some(0), "its results are in no order")?;
    let axis = node.call().axis(-1).ok()?;
    let mut heads = Vec::new();
    for (index, sorted) in (0..2).filter_map(|index| Some((index, node.output(index)?))) {
        node.require(!sorted.is_output(), "the whole result is an output")?;
        for user in sorted.users() {
            let length =
                head_length(user, sorted, axis).or_else(|| node.decline("more than its first entries are read"))?;
            heads.push((index, user.output(0)?, length));
        }
    }
    let most = heads.iter().map(|&(_, _, length)| length).max()?;
    let asked = *k.fact().contents()?.first()?;
    node.require(!asked.at_most(most), "all of its result is read")?;

    let mut patch = Patch::new(node);
    let limit = patch.operand(Tensor::vector(&[most]));
    let k = if asked.at_least(most) {
        limit
    } else {
        node.require(node.opset() >= 12, "Min takes integers from opset 12 on; see `raise-opset`")?;
        patch.op("Min", (k, limit))
    };
    let results = patch.copy(node).input(1, k).many(2);
    for (index, old, length) in heads {
        let new = if length == most {
            results[index]
        } else {
            let slice = patch.node("Slice", [results[index]]).list("starts", &[0]).list("ends", &[length]);
            slice.list("axes", &[axis as i64]).one()
        };
        patch.replace(old, new);
    }
    Some(patch)
}
