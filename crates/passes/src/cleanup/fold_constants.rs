use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Budget, Interpreter, NodeRef, Traits, ValueRef};
use surgec_ir::{Dim, ElemType, Module, Tensor, TensorError, ValueId};

use super::defaults::advise_freezing;
use crate::framework::{Context, Pass, Patch, Rule};

const RULE: (&str, &str) = ("fold-node", "a node whose results are the same on every run becomes constants");
/// What one fold may spend: 64 Mi elements in a tensor, and about a second of arithmetic.
const ELEMENTS: usize = 1 << 26;
const WORK: u64 = 1 << 30;
/// All folds together may work twice as much as one, and this much more for each byte of the weights.
const WORK_PER_BYTE: u64 = 64;
/// When that is spent, a fold still gets enough for arithmetic on shapes.
const LEAST_WORK: u64 = 1 << 15;
/// A larger result is computed when it is written, if that cannot fail.
const DEFER_FROM_BYTES: u64 = 1 << 20;
/// One fold may add this much to a file of any size, and all folds together three times as much.
const FREE_BYTES: i64 = 64 << 10;
/// Growth this small is always allowed: the node itself takes about as much.
const NODE_BYTES: i64 = 128;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FoldConstants {
    /// The share of the weights' size by which folding may grow the file, beyond 192 KiB.
    max_growth: f64,
}

impl Default for FoldConstants {
    fn default() -> Self {
        Self { max_growth: 0.018 }
    }
}

/// The bytes that folds may still add, and the work that they may still do. It lasts through all runs of the pass in a pipeline.
#[derive(Clone, Copy)]
struct Allowance {
    each: i64,
    left: i64,
    work: u64,
}

impl Pass for FoldConstants {
    const NAME: &'static str = "fold-constants";
    const DESCRIPTION: &'static str = "Computes what does not depend on the inputs, unless the file would grow much";

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(RULE.0, RULE.1)]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let mut allowance = cx.outcome().get().copied().unwrap_or_else(|| {
            let weights = weight_bytes(cx.module());
            let work = weights.saturating_mul(WORK_PER_BYTE).saturating_add(2 * WORK);
            let share = (weights as f64 * self.max_growth.max(0.0)) as i64;
            Allowance { each: share.max(FREE_BYTES), left: share.saturating_add(3 * FREE_BYTES), work }
        });
        cx.rewrite(vec![Rule::new(RULE.0, RULE.1, |node| fold(node, &mut allowance))])?;
        if cx.outcome().get::<Allowance>().is_none() {
            advise_freezing(cx);
        }
        cx.outcome().publish(allowance);
        Ok(())
    }
}

/// The bytes of the weights that are stored densely.
fn weight_bytes(module: &Module) -> u64 {
    let used = module.values().filter(|&value| !module[value].uses().is_empty());
    let dense = used.filter_map(|value| module[value].constant()).filter(|tensor| tensor.as_sparse().is_none());
    dense.fold(0, |sum, tensor| sum.saturating_add(tensor.byte_len()))
}

fn fold(node: NodeRef, allowance: &mut Allowance) -> Option<Patch> {
    let used = || node.outputs().filter(|output| output.use_count() > 0);
    if used().all(|output| output.constant().is_some()) {
        let mut patch = Patch::new(node);
        for output in used() {
            patch.replace(output, output.constant().cloned());
        }
        return Some(patch);
    }
    let view = node.view();
    if node.inputs().any(|input| input.stored().is_none()) {
        return None;
    }
    let operands: Vec<_> = view.module().operands(node.id()).collect();
    node.require(
        operands.iter().all(|&operand| view.value(operand).stored().is_some()),
        "a body reads a value that is no constant",
    )?;
    node.require(node.is_deterministic(), "it is random or unknown")?;
    let inner = node.node().bodies().flat_map(|body| view.module().walk(body)).map(|inner| view.node(inner));
    node.require(
        !inner.chain([node]).any(|node| node.is(Traits::QUANTIZATION)),
        "quantization is kept for the runtime",
    )?;

    let freed = freed_bytes(node, operands);
    let Allowance { each, left, .. } = *allowance;
    let affordable =
        |bytes: i64| node.require(bytes - freed <= each.min(left).max(NODE_BYTES), "the file would grow too much");
    let bytes = |output: ValueRef| output.fact().bytes().and_then(Dim::as_int).unwrap_or(0);
    affordable(used().map(bytes).fold(0, i64::saturating_add))?;

    let results = deferred(node).map(|tensor| vec![tensor]).or_else(|| evaluated(node, &mut allowance.work))?;
    let mut kept = Vec::new();
    for (output, tensor) in node.node().outputs().iter().zip(results) {
        let used = output.map(|output| view.value(output)).filter(|output| output.use_count() > 0);
        kept.extend(used.map(|output| (output, tensor)));
    }
    let added = kept.iter().map(|(_, tensor)| tensor.byte_len() as i64).sum();
    affordable(added)?;
    allowance.left = left.saturating_sub(added - freed);
    let mut patch = Patch::new(node);
    for (output, tensor) in kept {
        patch.replace(output, tensor);
    }
    Some(patch)
}

/// The bytes of the dense constants that only this node reads, and that the file loses with it.
fn freed_bytes(node: NodeRef, mut operands: Vec<ValueId>) -> i64 {
    operands.sort_unstable();
    operands.dedup();
    let values = operands.into_iter().map(|operand| node.view().value(operand));
    let dying = values.filter(|value| !value.is_shared_beyond(node)).filter_map(ValueRef::stored);
    dying.filter(|tensor| tensor.as_sparse().is_none()).map(|tensor| tensor.byte_len() as i64).sum()
}

fn evaluated(node: NodeRef, work: &mut u64) -> Option<Vec<Tensor>> {
    let budget = Budget::new(ELEMENTS, (*work).clamp(LEAST_WORK, WORK));
    let mut interpreter = Interpreter::new(node.view().module(), node.view().operators(), budget);
    let results = interpreter.run_node(node.id());
    *work = work.saturating_sub(budget.work() - interpreter.remaining().work());
    match results {
        Ok(results) => results.iter().map(|datum| Some(datum.as_array()?.clone().into())).collect(),
        Err(error) => node.decline(&error.cause.to_string()),
    }
}

/// The result of a node that only moves or converts a weight, without reading the weight now.
fn deferred(node: NodeRef) -> Option<Tensor> {
    let operator = node.operator()?.clone();
    let output = node.output(0).filter(|_| node.node().outputs().len() == 1)?;
    let elem = output.elem()?;
    let sizes = output.fact().sizes()?;
    if operator.is(Traits::RESHAPES) {
        return node.input(0)?.stored()?.reshaped(&sizes).ok();
    }
    let computes_floats =
        operator.is(Traits::ELEMENTWISE) && node.inputs().all(|x| x.elem().is_some_and(ElemType::is_float));
    let moves = (operator.is(Traits::SELECTS) || node.kind() == "Concat") && !operator.is(Traits::FALLIBLE);
    let large = output.fact().bytes()?.as_size()? as u64 >= DEFER_FROM_BYTES;
    let cannot_fail = (computes_floats && elem.is_float()) || moves;
    if !large || !cannot_fail {
        return None;
    }
    let attributes = node.node().attributes().clone();
    let opset = node.call().opset();
    let given: Vec<bool> = node.node().inputs().iter().map(Option::is_some).collect();
    let inputs = node.inputs().filter_map(ValueRef::stored).cloned().collect();
    let tensor = Tensor::deferred(elem, &sizes, inputs, move |arrays| {
        let mut arrays = arrays.into_iter();
        let inputs = given.iter().map(|&given| given.then(|| arrays.next()).flatten());
        let results = operator.apply(&attributes, opset, inputs, 1, Budget::MODEL);
        Ok(results.map_err(|cause| TensorError::Invalid(format!("a folded {}: {cause}", operator.kind())))?.remove(0))
    });
    tensor.ok()
}
