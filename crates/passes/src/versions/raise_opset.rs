use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Operators, View};

use super::conversions::{barrier, convert};
use super::runtime::runtime_barrier;
use crate::framework::{Context, Effect, Pass, Patch, PipelineError, Rule, replace_nodes};

const RULE: &str = "convert-opset";
/// The newest opset that brought an operator which patterns are fused into and runtimes widely have: RMSNormalization.
const HELPFUL_OPSET: i64 = 23;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RaiseOpset {
    /// The opset to reach. If left out: 23, or the target's newest if that is older.
    to: Option<i64>,
}

impl Pass for RaiseOpset {
    const NAME: &'static str = "raise-opset";
    const DESCRIPTION: &'static str = "Converts the model to a newer opset, so that newer operators can be used";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(RULE, "every node takes its form of the newer opset")]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let allowed = cx.settings().target.as_ref().and_then(|target| target.max_opset());
        let named = self.to.or(cx.settings().opset);
        let wanted = named.unwrap_or(HELPFUL_OPSET.min(allowed.unwrap_or(i64::MAX)));
        let newest = Operators::NEWEST_OPSET;
        anyhow::ensure!(wanted <= newest, PipelineError(format!("the newest opset is {newest}, not {wanted}")));
        let from = cx.module().opset();
        if self.to.is_some_and(|to| to < from) {
            tracing::warn!("the model's opset is {from}, which is newer than {wanted}: `lower-opset` goes there");
        }
        // A user who names the opset may not be using ONNX Runtime.
        let barriers = if named.is_some() { Barriers::OfOnnx } else { Barriers::OfRuntimeToo };
        // With `--opset`, `fit-opset` tries again later and has the last word.
        if let Some(shortfall) = raise(cx, wanted, barriers)?.filter(|_| cx.settings().opset.is_none()) {
            cx.outcome().remark(shortfall);
        }
        Ok(())
    }
}

/// What keeps a node from a newer opset.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Barriers {
    OfOnnx,
    OfRuntimeToo,
}

/// Raises the opset as far toward `wanted` as every node can go. If that falls short, it gives a sentence that says why.
pub(super) fn raise(cx: &mut Context, wanted: i64, kinds: Barriers) -> anyhow::Result<Option<String>> {
    let from = cx.module().opset();
    if from == 0 || from >= wanted {
        return Ok(None);
    }
    if !cx.module().functions().is_empty() {
        return Ok(Some(format!(
            "The opset stays {from}, since the model has local functions; see `inline-functions`."
        )));
    }
    let (facts, protected) = (cx.facts(), cx.protected());
    let view = View::new(cx.module(), &facts, cx.operators()).protecting(&protected);
    let nodes = view.module().walk(view.module().main());
    let target = cx.settings().target.as_deref();
    let barriers = nodes.iter().flat_map(|&node| {
        let of_runtime = runtime_barrier(view.node(node)).filter(|_| kinds == Barriers::OfRuntimeToo);
        let of_target = target.and_then(|target| target.first_failing_opset(view.node(node)));
        let of_target = of_target.map(|opset| (opset, "the target would refuse or misread it"));
        barrier(view.node(node)).into_iter().chain(of_runtime).chain(of_target).map(move |barrier| (barrier, node))
    });
    let first = barriers.min().filter(|((opset, _), _)| *opset <= wanted);
    let to = first.map_or(wanted, |((opset, _), _)| opset - 1);
    let remark = first.map(|((opset, reason), node)| {
        format!("The opset is {to}, not {wanted}: {} cannot go to opset {opset}, as {reason}.", view.node(node))
    });
    let patches: Vec<_> = nodes.iter().filter_map(|&node| convert(view.node(node), to)).collect();
    if patches.iter().any(Patch::shares_a_body) {
        return Ok(Some(format!("The opset stays {from}, since a node has a body that its operator does not take.")));
    }
    if to > from && cx.permit(RULE, |_| format!("opset {from}")) {
        cx.module_mut().set_opset("", to);
        replace_nodes(cx.module_mut(), patches)?;
    }
    Ok(remark)
}
