//! The `lower-opset` pass.
//!
//! It works in two steps. First, in the model's own opset, the rewriter replaces each node that has no form in the older
//! one, until all that are left have. Then every node takes that form at once, and the opset changes.

mod draft;
mod features;
mod forms;
mod history;
mod operators;
mod resize;
mod types;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Container, NodeRef, RefusalKind, View};
use surgec_ir::{GraphId, ModelInfo, Module};

use super::inline_functions::InlineFunctions;
use super::raise_opset::{Barriers, raise};
use crate::cleanup::DeadCode;
use crate::framework::{Context, Pass, Patch, PipelineError, Rule, Unconvertible, replace_nodes};
use crate::legalize::{drop_unused_domains, repair_by};
use draft::Cause;
use forms::older_form;

/// The oldest opset that a model can be lowered to.
const LOWEST_OPSET: i64 = 9;
/// Operators are spelled out in this opset or a newer one.
const SPELLING_OPSET: i64 = 11;
const SPELL_OUT: (&str, &str) =
    ("spell-out-newer", "a node that the older opset cannot express becomes nodes that it can");
const RESPELL: (&str, &str) = ("take-older-form", "every node takes its form of the older opset");

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct LowerOpset {
    /// The opset to reach, 9 or newer. If left out: the target's newest, if it refuses the model's.
    to: Option<i64>,
}

impl Pass for LowerOpset {
    const NAME: &'static str = "lower-opset";
    const DESCRIPTION: &'static str = "Converts the model to an older opset, and to the oldest IR version that serves";

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(SPELL_OUT.0, SPELL_OUT.1).rounding(), Rule::direct(RESPELL.0, RESPELL.1)]
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let from = cx.module().opset();
        if let Some(to) = self.to.filter(|&to| to > from && from > 0) {
            tracing::warn!("the model's opset is {from}, which is older than {to}: `raise-opset` goes there");
        }
        let to = match self.to.or(cx.settings().opset) {
            Some(to) => to,
            None => newest_accepted(cx)?,
        };
        lower(cx, to)?;
        use_oldest_ir_version(cx.module_mut());
        Ok(())
    }
}

/// The model's opset, or the target's newest if the target refuses that.
fn newest_accepted(cx: &mut Context) -> Result<i64> {
    let target = cx.target().map_err(|_| PipelineError("it needs `to`, or a target".into()))?;
    let facts = cx.facts();
    let refusals = target.model_refusals(View::new(cx.module(), &facts, cx.operators()));
    let is_refused = refusals.iter().any(|refusal| refusal.kind == RefusalKind::Opset);
    Ok(target.max_opset().filter(|_| is_refused).unwrap_or(cx.module().opset()))
}

/// The backend raises it again, as far as the opset and the model's content need.
pub(super) fn use_oldest_ir_version(module: &mut Module) {
    let info = module.info_mut();
    if info.ir_version > ModelInfo::FREE_INITIALIZERS {
        info.ir_version = ModelInfo::FREE_INITIALIZERS;
        info.source_opset = 0;
    }
}

/// Brings a model of a newer opset to `to`, or fails with each node that has no exact form there.
pub(super) fn lower(cx: &mut Context, to: i64) -> Result<()> {
    let from = cx.module().opset();
    if from <= to {
        return Ok(());
    }
    ensure!(to >= LOWEST_OPSET, PipelineError(format!("the oldest opset that it reaches is {LOWEST_OPSET}, not {to}")));
    InlineFunctions.run(cx)?;
    DeadCode.run(cx)?;
    if let Some(function) = cx.module().functions().first().filter(|_| !is_cut_short(cx)) {
        bail!(Unconvertible(format!(
            "the local function {} cannot be inlined, so its nodes cannot go to opset {to}",
            function.op
        )));
    }
    if from < SPELLING_OPSET && older_forms(cx, to).is_err() {
        raise(cx, SPELLING_OPSET, Barriers::OfOnnx)?;
    }
    let may_round = cx.may_round();
    let rule = Rule::new(SPELL_OUT.0, SPELL_OUT.1, move |node| replacement(node, to, may_round));
    cx.rewrite(vec![rule.admitting(|_| true)])?;
    if is_cut_short(cx) {
        return Ok(());
    }
    let patches = older_forms(cx, to).map_err(|obstacles| {
        let hint = if may_round { "" } else { "\n`\"float\": \"exact\"` forbids the forms that round differently." };
        Unconvertible(format!("opset {to} has no exact form of:\n  {}{hint}", obstacles.join("\n  ")))
    })?;
    if cx.permit(RESPELL.0, |_| format!("opset {from}")) {
        cx.module_mut().set_opset("", to);
        replace_nodes(cx.module_mut(), patches)?;
        // What computed the inputs that are attributes now.
        DeadCode.run(cx)?;
        drop_unused_domains(cx.module_mut());
    }
    Ok(())
}

/// Whether the run ends at this rewrite, as it does while a wrong one is searched for.
fn is_cut_short(cx: &Context) -> bool {
    cx.settings().rewrite_limit.is_some_and(|limit| cx.outcome.rewrites() >= limit)
}

/// Other nodes in the place of one that has no form in opset `to`.
fn replacement(node: NodeRef, to: i64, may_round: bool) -> Option<Patch> {
    let cause = older_form(node, to).err()?.cause;
    let has_floats = node.outputs().any(|output| output.elem().is_none_or(|elem| elem.is_float()));
    node.require(may_round || !has_floats || !computes(node, cause), "other nodes could round differently")?;
    repair_by("refused-constant", node).or_else(|| match cause {
        Cause::Operator => operators::spelled_out(node),
        Cause::Feature => features::without_feature(node, to),
        Cause::Type(port, elem) => types::without_type(node, to, port, elem),
    })
}

/// Whether the replacement does the node's arithmetic in another way.
fn computes(node: NodeRef, cause: Cause) -> bool {
    let keeps_operator = matches!(node.kind(), "Clip" | "GRU" | "LSTM" | "LogSoftmax" | "RNN" | "Softmax" | "TopK");
    let is_free = node.cost().is_some_and(|cost| cost.flops == 0);
    let lacks_only_a_feature = keeps_operator && matches!(cause, Cause::Feature);
    !is_free && !lacks_only_a_feature
}

/// A patch for each node that is spelled differently in opset `to`, or else a line for each that cannot be.
fn older_forms(cx: &mut Context, to: i64) -> Result<Vec<Patch>, Vec<String>> {
    let facts = cx.facts();
    let protected = cx.protected();
    let module = cx.module();
    let view = View::new(module, &facts, cx.operators());
    let mut patches = Vec::new();
    let mut obstacles = Vec::new();
    for node in module.walk(module.main()).into_iter().map(|node| view.node(node)) {
        let is_protected = protected.binary_search(&node.id()).is_ok();
        match older_form(node, to) {
            Ok(None) => {}
            Ok(Some(_)) if is_protected => obstacles.push(format!("{node}: it is protected")),
            Ok(Some(patch)) if patch.shares_a_body() => obstacles.push(format!("{node}: it has a stray body")),
            Ok(Some(patch)) => patches.push(patch),
            Err(obstacle) => obstacles.push(format!("{node}: {}", obstacle.reason)),
        }
    }
    obstacles.extend(module.graphs_in(module.main()).into_iter().flat_map(|graph| copied_containers(view, graph, to)));
    if obstacles.is_empty() { Ok(patches) } else { Err(obstacles) }
}

/// A graph returns a value that it does not compute, or the same one twice, through an Identity.
fn copied_containers(view: View, graph: GraphId, to: i64) -> Vec<String> {
    let module = view.module();
    let mut returned = FxHashSet::default();
    let lines = module[graph].outputs().iter().filter_map(|output| {
        let value = output.value();
        let since = match view.facts()[value].container()? {
            Container::Sequence { .. } => 14,
            _ => 16,
        };
        let is_computed_here = module[value].producer().is_some_and(|node| module[node].graph() == graph);
        let is_copied = !returned.insert(value) || !is_computed_here;
        let is_lost = to < since && since <= module.opset();
        (is_copied && is_lost).then(|| format!("the output `{}`: copying its type needs opset {since}", output.name))
    });
    lines.collect()
}
