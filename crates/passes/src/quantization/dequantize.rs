//! Another tool's quantization becomes floats again, so that `quantize` can start afresh.
//!
//! A pair of QuantizeLinear and DequantizeLinear also clamps, and tools drop a Relu or Clip that the clamp repeats. So
//! each pair becomes a Clip, and loses only those bounds that the samples show to be idle.

use std::ops::ControlFlow;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Budget, Datum, Feed, NodeRef, Observer, Session, Traits, ValueRef, View};
use surgec_ir::{Array, ElemType, Module, NodeId, Tensor, TensorError};
use surgec_quantizer::Noise;

use super::calibration::Calibration;
use super::edit::require_opset;
use crate::framework::{Context, Effect, Pass, Patch, Rule};
use crate::legalize::{drop_unused_domains, repair_by};

const IDLE_BOUND: (&str, &str) = ("idle-bound", "such a Clip loses the bounds that the samples hardly reach");
/// Clip takes its bounds as inputs, in all float types.
const OPSET: i64 = 13;
/// A bound that changes a tensor by less than this was set by calibration, and stands for no activation.
const IDLE_ERROR: f64 = 0.01;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Dequantize {
    /// Leave the model alone unless the target refuses some of its quantization.
    if_refused: bool,
}

impl Pass for Dequantize {
    const NAME: &'static str = "dequantize";
    const DESCRIPTION: &'static str =
        "Turns a statically quantized model into a float one, so that it can be quantized again";

    fn effect(&self) -> Effect {
        Effect::Lossy
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        let rules = [
            Rule::new("unfuse-quantized", "QLinearConv and its like are the float operator between pairs", unfuse),
            Rule::new("float-constant", "a quantized constant is a float constant", float_constant)
                .on(&["QuantizeLinear", "DequantizeLinear"]),
            Rule::new("close-pair", "a QuantizeLinear goes behind a node that only moves its result", |node| {
                repair_by("quantize-after-moving", node)
            }),
            Rule::new("clip-pair", "DequantizeLinear(QuantizeLinear(x)) = Clip(x)", clip_pair)
                .on(&["DequantizeLinear"]),
            Rule::direct(IDLE_BOUND.0, IDLE_BOUND.1),
        ];
        rules.map(|rule| rule.rounding().unguarded().admitting(|_| true)).into()
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        if !cx.may_round() || !self.is_wanted(cx)? {
            return Ok(());
        }
        require_opset(cx, OPSET)?;
        let own_clips: FxHashSet<NodeId> = clips(cx.module()).into_iter().collect();
        cx.rewrite(self.rules())?;
        let mut new_clips = clips(cx.module());
        new_clips.retain(|clip| !own_clips.contains(clip));
        let reaches = measure(cx, &new_clips)?;
        let rule = Rule::new(IDLE_BOUND.0, IDLE_BOUND.1, |clip| loosen(clip, reaches.get(&clip.id())?));
        cx.rewrite(vec![rule.on(&["Clip"]).admitting(|_| true)])?;
        drop_unused_domains(cx.module_mut());
        if cx.times_fired("float-constant") + cx.times_fired("clip-pair") > 0 {
            cx.outcome()
                .remark("The model's own quantization became floats. Its weights keep the errors that they had.");
        }
        Ok(())
    }
}

impl Dequantize {
    fn is_wanted(&self, cx: &mut Context) -> Result<bool> {
        let facts = cx.facts();
        let view = View::new(cx.module(), &facts, cx.operators());
        let is_bias = |node: NodeRef| node.input(0).and_then(ValueRef::elem) == Some(ElemType::I32);
        let is_static = |node: NodeRef| {
            fused_repair(node).is_some()
                || matches!(node.kind(), "QuantizeLinear" | "DequantizeLinear") && !is_bias(node)
        };
        let mut nodes = view.module().walk(view.module().main());
        nodes.retain(|&node| is_static(view.node(node)));
        if !self.if_refused || nodes.is_empty() {
            return Ok(!nodes.is_empty());
        }
        let target = cx.target()?;
        Ok(nodes.into_iter().any(|node| !target.own_refusals(view.node(node)).is_empty()))
    }
}

fn clips(module: &Module) -> Vec<NodeId> {
    module.walk_only(|op| op.kind() == "Clip")
}

/// The repair that writes out an operator on integers.
fn fused_repair(node: NodeRef) -> Option<&'static str> {
    let name = node.node().op().name();
    let is_standard = node.node().op().domain().is_empty();
    let repair = if is_standard { "quantized-product" } else { "vendor-quantized-operator" };
    (node.operator().is_some() && (name.starts_with("QLinear") || name == "QGemm")).then_some(repair)
}

fn unfuse(node: NodeRef) -> Option<Patch> {
    repair_by(fused_repair(node)?, node)
}

fn float_constant(node: NodeRef) -> Option<Patch> {
    let inputs: Vec<Tensor> = node.inputs().map(|input| input.stored().cloned()).collect::<Option<_>>()?;
    let operator = node.operator().filter(|operator| operator.is(Traits::QUANTIZATION))?.clone();
    let (attributes, opset) = (node.node().attributes().clone(), node.opset());
    let output = node.output(0)?;
    let tensor = Tensor::deferred(output.elem()?, &output.fact().sizes()?, inputs, move |arrays| {
        let results = operator.apply(&attributes, opset, arrays.into_iter().map(Some), 1, Budget::MODEL);
        Ok(results.map_err(|cause| TensorError::Invalid(format!("{}: {cause}", operator.kind())))?.remove(0))
    });
    let mut patch = Patch::new(node);
    let constant = patch.weight(output, tensor.ok()?);
    patch.finish(constant)
}

fn clip_pair(node: NodeRef) -> Option<Patch> {
    let quantize = node.input(0)?.made_by("QuantizeLinear")?;
    let source = quantize.input(0).filter(|source| source.stored().is_none())?;
    let parameters =
        |node: NodeRef| Some([node.input(1)?.uniform()?, node.input(2).map_or(Some(0.0), ValueRef::uniform)?]);
    let [scale, zero] = parameters(node).filter(|&own| own[0] > 0.0 && Some(own) == parameters(quantize))?;
    let elem = source.elem().filter(|&elem| node.output(0).and_then(ValueRef::elem) == Some(elem))?;
    let Some((least, most)) = node.input(0)?.elem()?.int_range() else { return Patch::forward(node, source) };
    let bound = |level: i128| Array::from_values(elem, &[], vec![(level as f64 - zero) * scale]).ok();
    Patch::single(node, "Clip", (source, bound(least)?, bound(most)?))
}

/// What the lower and the upper bound of a Clip each change.
type Reach = [Noise; 2];

struct Watcher<'a> {
    clips: &'a FxHashSet<NodeId>,
    reaches: Vec<(NodeId, Reach)>,
}

impl Observer for Watcher<'_> {
    fn node(&mut self, _: &Module, node: NodeId, inputs: &[Option<Datum>], _: &[Datum]) {
        let values = |index: usize| inputs.get(index)?.as_ref()?.as_array()?.values::<f32>().ok();
        if self.clips.contains(&node)
            && let (Some(data), Some(low), Some(high)) = (values(0), values(1), values(2))
        {
            let of_low = Noise::of_clipping(&data, low[0], f32::INFINITY);
            self.reaches.push((node, [of_low, Noise::of_clipping(&data, f32::NEG_INFINITY, high[0])]));
        }
    }
}

fn measure(cx: &mut Context, clips: &[NodeId]) -> Result<FxHashMap<NodeId, Reach>> {
    let mut sums: FxHashMap<NodeId, Reach> = FxHashMap::default();
    if clips.is_empty() {
        return Ok(sums);
    }
    let calibration = Calibration::of(cx);
    let clips = clips.iter().copied().collect();
    let session = Session::new(cx.module(), cx.operators());
    let run = |_, feed: &Feed| {
        let mut watcher = Watcher { clips: &clips, reaches: Vec::new() };
        session.observe(feed, 0, &mut watcher).map(|_| watcher.reaches)
    };
    calibration.fold(cx.module(), cx.operators(), run, |_, reaches| {
        for (clip, reach) in reaches {
            sums.entry(clip).or_default().iter_mut().zip(reach).for_each(|(sum, noise)| *sum += noise);
        }
        ControlFlow::Continue(())
    })?;
    Ok(sums)
}

fn loosen(clip: NodeRef, [of_low, of_high]: &Reach) -> Option<Patch> {
    let [data, low, _] = clip.operands()?;
    let is_idle = |noise: &Noise| noise.relative().is_some_and(|error| error < IDLE_ERROR);
    clip.require(is_idle(of_high), "its upper bound is reached")?;
    // A Relu is cheap, and the samples may have missed the negative values that it is there for.
    if low.uniform() == Some(0.0) {
        return Patch::single(clip, "Relu", [data]);
    }
    clip.require(is_idle(of_low), "its lower bound is reached")?;
    Patch::forward(clip, data)
}
