//! Repairs that run nodes of a body whether it is entered or not. That is safe only for nodes that cannot fail.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{NodeRef, RefusalKind, Traits, ValueRef};
use surgec_ir::{Dim, ElemType, NodeId, Position, Tensor, Use, ValueId};

use super::repair::{Case, Repair};
use crate::framework::{Operand, Patch};

/// How many nodes may leave a body together.
const MOST_HOISTED: usize = 256;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "hoisted-selection",
            "a node whose size depends on the data runs before the If or Loop that held it",
            "NonMaxSuppression NonZero",
            hoist,
        )
        .costing("it now also runs when its branch is not taken"),
        Repair::patching("both-branches", "If(c) = Where(c, then, else), if neither can fail", "If", both_branches)
            .costing("both branches of an If run"),
    ]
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

fn both_branches(Case { node, .. }: Case) -> Option<Patch> {
    let view = node.view();
    let module = view.module();
    let (then_branch, else_branch) = (node.body("then_branch")?, node.body("else_branch")?);
    let inner: Vec<NodeId> = module.nodes(then_branch).chain(module.nodes(else_branch)).collect();
    node.require(inner.len() <= MOST_HOISTED, "its branches are too large to run both")?;
    let is_harmless = |inner: NodeRef| inner.is_rewritable() && inner.is_deterministic() && cannot_fail(inner);
    node.require(inner.iter().all(|&inner| is_harmless(view.node(inner))), "a node may fail in the other's case")?;
    for (first, second) in module[then_branch].outputs().iter().zip(module[else_branch].outputs()) {
        let first = view.value(first.value());
        node.require(first.same_shape(view.value(second.value())), "its branches may differ in shape")?;
        let has_where =
            matches!(first.elem()?, ElemType::F16 | ElemType::F32 | ElemType::F64 | ElemType::I32 | ElemType::I64);
        node.require(has_where, "runtimes have no Where for its type")?;
    }
    let mut patch = Patch::new(node);
    let mut condition = Operand::from(node.input(0)?);
    if node.input(0)?.rank() != Some(0) {
        condition = patch.op("Reshape", (condition, Tensor::vector::<i64>(&[])));
    }
    let firsts = patch.inline(module, then_branch, &[], None);
    let seconds = patch.inline(module, else_branch, &[], None);
    let pairs = firsts.into_iter().zip(seconds);
    let results: Vec<Operand> = pairs.map(|(first, second)| patch.op("Where", (condition, first, second))).collect();
    patch.finish_all(node, results)
}
