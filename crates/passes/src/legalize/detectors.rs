//! What follows the network in a detector: sorting scores, and suppressing boxes in a branch.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{NodeRef, RefusalKind, Traits, ValueRef};
use surgec_ir::{Dim, ElemType, NodeId, Position, Tensor, Use, ValueId};

use super::repair::{Case, Repair};
use crate::framework::{Operand, Patch};

/// How many nodes may leave a body together.
const MOST_HOISTED: usize = 256;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching("small-top-k", "the first k of a sort are a TopK of k", "TopK", small_top_k).preventive(),
        Repair::patching(
            "hoisted-selection",
            "a node whose size depends on the data runs before the If or Loop that held it",
            "NonMaxSuppression NonZero",
            hoist,
        )
        .costing("it now also runs when its branch is not taken"),
    ]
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

/// Whether a node runs on whatever its operands hold, and on every size that they can have.
fn cannot_fail(node: NodeRef) -> bool {
    let shape_of = |value: Option<ValueRef<'_>>| value.and_then(ValueRef::shape).map(<[Dim]>::to_vec);
    let has_constant_parameters = node.inputs().skip(1).all(|input| input.constant().is_some());
    let Some(result) = shape_of(node.output(0)) else { return false };
    let broadcasts = |input: ValueRef| {
        let fits = |(own, size): (&Dim, &Dim)| own == size || *own == 1;
        input.shape().is_some_and(|shape| shape.iter().rev().zip(result.iter().rev()).all(fits))
    };
    match (node.kind(), shape_of(node.input(0)).as_deref(), shape_of(node.input(1)).as_deref()) {
        ("NonMaxSuppression", Some(&[batch, boxes, corners]), Some(&[rows, _, scores])) => {
            let is_fraction = |input: ValueRef| input.uniform().is_some_and(|own| (0.0..=1.0).contains(&own));
            (batch, boxes) == (rows, scores) && corners == 4 && node.input(3).is_none_or(is_fraction)
        }
        ("NonZero" | "Shape" | "Size" | "Transpose" | "Flatten" | "Identity", ..) => true,
        ("Unsqueeze" | "Slice" | "ReduceMax" | "ReduceMin" | "ReduceSum", ..) => has_constant_parameters,
        // Adding axes of size 1, or the like.
        ("Reshape", Some(source), _) => {
            has_constant_parameters
                && source.iter().filter(|dim| **dim != 1).eq(result.iter().filter(|dim| **dim != 1))
                && result.iter().filter(|dim| dim.as_int().is_none()).count() <= 1
        }
        _ => {
            let is_total =
                !node.is(Traits::FALLIBLE) || node.output(0).and_then(ValueRef::elem).is_some_and(ElemType::is_float);
            node.is(Traits::ELEMENTWISE) && is_total && node.inputs().all(broadcasts)
        }
    }
}

/// The node and all in bodies that it is computed from, each after its operands. `None` if one may not leave.
fn with_ancestors(node: NodeRef<'_>) -> Option<Vec<NodeRef<'_>>> {
    let module = node.view().module();
    let mut ordered = Vec::new();
    let mut seen = FxHashSet::<NodeId>::default();
    let mut pending = vec![(node, false)];
    while let Some((next, is_ready)) = pending.pop() {
        if is_ready {
            ordered.push(next);
        } else if seen.insert(next.id()) {
            node.require(seen.len() <= MOST_HOISTED, "too many nodes would have to leave with it")?;
            node.require(cannot_fail(next), "it, or a node that it needs, may fail where its body does not run")?;
            pending.push((next, true));
            for input in
                next.inputs().filter(|input| module.graph_of(input.id()).is_some_and(|own| own != module.main()))
            {
                pending.push((input.producer().or_else(|| node.decline("it changes from trip to trip"))?, false));
            }
        }
    }
    Some(ordered)
}

fn hoist(Case { node, refusals, .. }: Case) -> Option<Patch> {
    let is_in_body = refusals.iter().all(|refusal| refusal.kind == RefusalKind::Requirement("outside-bodies"));
    node.require(is_in_body, "the target would refuse it outside the body too")?;
    let module = node.view().module();
    let mut patch = Patch::new(node);
    patch.place_at(Position::Before(module.user_in(module.main(), Use::Node(node.id(), 0))?));
    let mut copies = FxHashMap::<ValueId, Operand>::default();
    for original in with_ancestors(node)? {
        let inputs = original.node().inputs().iter().enumerate();
        let copied = inputs.filter_map(|(index, input)| Some((index, *copies.get(input.as_ref()?)?)));
        let result = copied.fold(patch.copy(original), |copy, (index, input)| copy.input(index, input)).one();
        copies.insert(original.output(0)?.id(), result);
    }
    patch.finish(copies[&node.output(0)?.id()])
}
