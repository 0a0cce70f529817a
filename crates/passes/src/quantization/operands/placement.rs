//! The activations that the target wants quantized around each layer.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{Budget, NodeRef, QuantizationRules, Traits, ValueRef, View};
use surgec_ir::{Array, ElemType, Use, ValueId};
use surgec_quantizer::Range;

use super::layer::{Channels, Layer, Sampling, Weighted};

/// An activation function is tried at this many multiples of [`PROBE_STEP`], on each side of 0.
const PROBES: usize = 256;
const PROBE_STEP: f32 = 0.125;

/// An activation that may be quantized.
pub(super) struct Site {
    pub(super) value: ValueId,
    /// They are not told apart if no layer with a weight reads or writes it.
    pub(super) channels: Option<Channels>,
    /// Beyond these, all values mean the same to its reader.
    pub(super) limits: Option<Range>,
}

/// A site that must be quantized if a layer is.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub(super) site: usize,
    /// Who reads the quantized form. If it is left out, all do.
    pub(super) reader: Option<Use>,
}

#[derive(Default)]
pub(super) struct Placement {
    pub(super) sites: Vec<Site>,
    pub(super) site_of: FxHashMap<ValueId, usize>,
    /// For each layer. The first is its first operand.
    pub(super) needs: Vec<Vec<Need>>,
}

impl Placement {
    pub(super) fn of(view: View, layers: &[Layer], rules: &QuantizationRules) -> Self {
        let mut placement = Self::default();
        let is_convolution = |layer: &&Layer| layer.weighted.as_ref().is_some_and(|own| own.sampling != Sampling::Rows);
        let convolutions: FxHashSet<_> = layers.iter().filter(is_convolution).map(|layer| layer.node).collect();
        for layer in layers {
            let node = view.node(layer.node);
            let channels = layer.weighted.as_ref().map(|weighted| weighted.inputs);
            let operands = node.inputs().zip(0..).take(if layer.weighted.is_some() { 1 } else { 2 });
            let mut needs: Vec<Need> = operands
                .map(|(input, index)| placement.need(input, channels, Some(Use::Node(layer.node, index))))
                .collect();
            if let Some(weighted) = &layer.weighted {
                if let Some(output) = quantized_output(node, weighted, rules) {
                    needs.push(placement.need(output, Some(weighted.outputs), None));
                }
                let is_fused = |node: NodeRef| convolutions.contains(&node.id());
                if let Some((skip, site)) = skip_input(node, is_fused).filter(|_| rules.skip_inputs) {
                    needs.push(placement.need(skip, Some(weighted.outputs), Some(site)));
                }
            }
            placement.needs.push(needs);
        }
        placement
    }

    fn need(&mut self, value: ValueRef, channels: Option<Channels>, reader: Option<Use>) -> Need {
        let site = *self.site_of.entry(value.id()).or_insert_with(|| {
            self.sites.push(Site { value: value.id(), channels, limits: value.sole_user().and_then(saturation) });
            self.sites.len() - 1
        });
        self.sites[site].channels = self.sites[site].channels.or(channels);
        Need { site, reader }
    }
}

/// What must be quantized behind a layer for it to run in integers. An output of the model keeps its digits.
fn quantized_output<'a>(node: NodeRef<'a>, weighted: &Weighted, rules: &QuantizationRules) -> Option<ValueRef<'a>> {
    let is_among = |kinds: &[String], node: NodeRef| kinds.iter().any(|kind| kind == node.kind());
    let result = node.view().value(weighted.result);
    let activation = node.follower().filter(|&follower| is_among(&rules.fused_activations, follower));
    let output = activation.filter(|own| own.input(0) == Some(result)).and_then(|own| own.output(0)).unwrap_or(result);
    (is_among(&rules.quantized_outputs, node) && !output.is_output() && output.use_count() > 0).then_some(output)
}

/// The other input of the sum that a convolution ends in. If both are convolutions, the first takes the sum.
fn skip_input<'a>(node: NodeRef<'a>, is_convolution: impl Fn(NodeRef) -> bool) -> Option<(ValueRef<'a>, Use)> {
    let add = node.follower().filter(|add| add.kind() == "Add" && is_convolution(node))?;
    let operands: [ValueRef; 2] = add.operands()?;
    let fused = operands.iter().position(|&operand| add.feeder(operand).is_some_and(&is_convolution))?;
    let (own, skip) = (operands[fused], operands[1 - fused]);
    let is_residual = skip.constant().is_none() && skip.same_shape(own);
    (is_residual && node.output(0) == Some(own)).then_some((skip, Use::Node(add.id(), 1 - fused as u32)))
}

/// The interval outside which an activation function is flat, as HardSwish is below -3. Nearly flat is not enough: the
/// tail of a Sigmoid may be all that a model computes with.
fn saturation(node: NodeRef) -> Option<Range> {
    let operator = node.operator().filter(|_| node.is(Traits::ELEMENTWISE) && node.is_deterministic())?;
    let is_unary = node.inputs().count() == 1 && node.output(0)?.elem() == Some(ElemType::F32);
    node.require(is_unary, "it is no activation function")?;
    let limit = |sign: f32| {
        let mut probes: Vec<f32> = (0..=PROBES).map(|index| sign * index as f32 * PROBE_STEP).collect();
        probes.push(sign * f32::MAX.sqrt());
        let inputs = [Some(Array::vector(&probes))];
        let results = operator.apply(node.node().attributes(), node.opset(), inputs, 1, Budget::MODEL).ok()?;
        let results = results.first()?.values::<f32>().ok()?;
        let far = *results.last()?;
        let flat = results.iter().rev().take_while(|&&result| result == far).count();
        probes.get(probes.len() - flat).copied().filter(|_| flat > PROBES / 2)
    };
    let (low, high) = (limit(-1.0), limit(1.0));
    low.or(high).map(|_| Range { low: low.unwrap_or(f32::MIN), high: high.unwrap_or(f32::MAX) })
}
