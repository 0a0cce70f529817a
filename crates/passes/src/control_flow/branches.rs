use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::NodeRef;
use surgec_ir::{Array, GraphId, Position, Tensor};

use crate::framework::{Effect, Operand, Pass, Patch, Rule};

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct SimplifyControlFlow;

impl Pass for SimplifyControlFlow {
    const NAME: &'static str = "simplify-control-flow";
    const DESCRIPTION: &'static str = "Inlines an If with a provable condition, and a Loop that runs once at most";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::new("decided-if", "an If with a provable condition is the branch that it takes", decided).on(&["If"]),
            Rule::new("same-in-both-branches", "an outer value that both branches give needs no If", same_in_both)
                .on(&["If"]),
            Rule::new("loop-without-trips", "a Loop that never runs gives its initial values", no_trips).on(&["Loop"]),
            Rule::new("loop-of-one-trip", "a Loop that runs once is its body", one_trip).on(&["Loop"]),
        ]
    }
}

/// Inlining copies a body's nodes, and the copy of one that the user protects would not be protected.
fn inlinable(node: NodeRef, name: &str) -> Option<GraphId> {
    let body = node.body(name)?;
    let view = node.view();
    let is_free = |inner| view.node(inner).is_rewritable() || view.facts().fault(inner).is_some();
    node.require(view.module().walk(body).into_iter().all(is_free), "a node of the body is protected").map(|()| body)
}

fn decided(node: NodeRef) -> Option<Patch> {
    let branch = inlinable(node, if node.input(0)?.uniform()? != 0.0 { "then_branch" } else { "else_branch" })?;
    let mut patch = Patch::new(node);
    let results = patch.inline(node.view().module(), branch, &[], None);
    patch.finish_all(node, results)
}

fn same_in_both(node: NodeRef) -> Option<Patch> {
    let module = node.view().module();
    let (yes, no) = (&module[node.body("then_branch")?], &module[node.body("else_branch")?]);
    let mut pairs = yes.outputs().iter().zip(no.outputs()).enumerate();
    let (output, value) = pairs.find_map(|(index, (yes, no))| {
        let output = node.output(index).filter(|output| output.use_count() > 0)?;
        // Small constants of sibling bodies are not merged.
        let constants = module[yes.value()].constant().zip(module[no.value()].constant());
        let equal = yes.value() == no.value() || constants.is_some_and(|(yes, no)| yes.same_as(no));
        let same = equal && module.is_visible(yes.value(), Position::Before(node.id()));
        same.then_some((output, yes.value()))
    })?;
    let mut patch = Patch::new(node);
    patch.replace(output, value);
    Some(patch)
}

fn carried(node: NodeRef) -> Vec<Operand> {
    (2..node.node().inputs().len()).map(|index| node.input(index).map_or(Operand::ABSENT, Operand::from)).collect()
}

fn no_trips(node: NodeRef) -> Option<Patch> {
    [0, 1].into_iter().filter_map(|index| node.input(index)?.uniform()).find(|&value| value <= 0.0)?;
    let initial = carried(node);
    let scans = (initial.len()..node.node().outputs().len()).filter_map(|index| node.output(index));
    node.require(scans.map(|scan| scan.use_count()).sum::<usize>() == 0, "the shape of an empty scan output is open")?;
    Patch::new(node).finish_all(node, initial)
}

fn one_trip(node: NodeRef) -> Option<Patch> {
    (node.input(0)?.uniform()? == 1.0).then(|| unrolled(node, 1))?
}

/// A Loop as `trips` copies of its body, if its condition does not end it sooner.
pub(crate) fn unrolled(node: NodeRef, trips: usize) -> Option<Patch> {
    node.require(
        trips > 0 && node.input(1).is_none_or(|condition| condition.uniform() == Some(1.0)),
        "it may end before its first trip",
    )?;
    let body = inlinable(node, "body")?;
    let module = node.view().module();
    let initial = carried(node);
    // The counter and the condition may be declared as vectors of one element.
    let is_scalar = |input: &surgec_ir::Input| {
        let value = &module[input.value];
        value.declared().and_then(|declared| declared.shape()).is_none_or(<[_]>::is_empty) || value.uses().is_empty()
    };
    let plain =
        module[body].inputs().iter().take(2).all(is_scalar) && node.input(1).is_none_or(|c| c.rank() == Some(0));
    node.require(plain, "its counter or condition is no scalar")?;
    let before = module[body].inputs().get(1)?.value;
    let after = node.view().value(module[body].outputs().first()?.value());
    let passed_on = after.made_by("Identity").and_then(|copy| copy.input(0)).unwrap_or(after).id() == before;
    node.require(trips == 1 || passed_on || after.uniform() == Some(1.0), "its condition may end it")?;

    let mut patch = Patch::new(node);
    let mut state = initial;
    let mut scans = vec![Vec::new(); module[body].outputs().len().checked_sub(1 + state.len())?];
    for trip in 0..trips {
        let first = [patch.operand(Tensor::scalar(trip as i64)), patch.operand(Array::of_bools(&[], [true]))];
        let results = patch.inline(module, body, &[&first, &state[..]].concat(), None);
        state = results[1..=state.len()].to_vec();
        for (scan, &result) in scans.iter_mut().zip(&results[1 + state.len()..]) {
            scan.push(patch.node("Unsqueeze", [result]).list("axes", &[0]).one());
        }
    }
    for scan in scans {
        state.push(if trips == 1 { scan[0] } else { patch.node("Concat", scan).attr("axis", 0).one() });
    }
    patch.finish_all(node, state)
}
