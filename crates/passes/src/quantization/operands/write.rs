//! Carries out a plan in a copy of the model.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use surgec_ir::{Array, ElemType, Module, NewNode, NodeId, Tensor, ValueId};
use surgec_quantizer::{Distribution, FittedLayer, Format, LayerInput, Patches, fit_layer, packing};

use super::layer::{Layer, Weighted};
use super::pass::Formats;
use super::placement::Placement;
use super::plan::{Multiply, Plan, Quantizer};
use super::statistics::Statistics;
use crate::quantization::edit::{add_before, add_quantized, remove_unused, suffixed};
use crate::quantization::report::{Method, Treatment};

/// A bias in int32 has at most this many steps, which leaves room for the sum that it joins.
const MOST_BIAS_STEPS: f32 = (1 << 29) as f32;

pub(super) struct Writer<'a> {
    pub(super) module: Module,
    plan: &'a Plan,
    formats: Formats,
    has_integer_biases: bool,
    /// Constants that are all 0, by type and shape.
    zeros: FxHashMap<(ElemType, Vec<usize>), ValueId>,
    /// The levels that have been stored for each weight, so that layers which share it share those.
    shared_codes: FxHashMap<ValueId, Vec<(Array, ValueId)>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(source: &Module, plan: &'a Plan, formats: Formats, has_integer_biases: bool) -> Self {
        let (zeros, shared_codes) = Default::default();
        Self { module: source.clone(), plan, formats, has_integer_biases, zeros, shared_codes }
    }

    fn zeros(&mut self, elem: ElemType, shape: &[usize]) -> ValueId {
        let zeros = self.zeros.entry((elem, shape.into()));
        *zeros.or_insert_with(|| self.module.add_constant("", Array::zeros(elem, shape)))
    }

    pub(super) fn write_activations(&mut self) -> Result<()> {
        for (region, factors) in &self.plan.regions {
            for &(node, index) in &region.constants {
                let old = self.module[node].input(index).context("a constant is missing")?;
                let array = self.module[old].constant().context("a constant is missing")?.load()?;
                let values = array.values::<f32>()?.iter().zip(factors.iter()).map(|(value, by)| value / by).collect();
                self.replace_constant(node, index, Array::from_values(array.elem(), array.shape(), values)?)?;
            }
            // A comparison by name with the float model must not take these for the same tensors.
            let products = region.layers.iter().filter_map(|&layer| self.module[layer].output(0));
            let divided: BTreeSet<ValueId> = region.values.iter().map(|&(value, _)| value).chain(products).collect();
            for value in divided {
                self.module.rename_value(value, suffixed(&self.module, value, "_scaled"));
            }
        }
        self.plan.quantizers.values().try_for_each(|quantizer| self.write_pair(quantizer))
    }

    /// Gives a node a new constant. It takes the old one's name unless that is still in use.
    fn replace_constant(&mut self, node: NodeId, index: usize, array: Array) -> Result<()> {
        let old = self.module[node].input(index).filter(|&old| self.module[old].uses().len() == 1);
        let new = self.module.add_constant(old.map(|old| self.module[old].name().clone()).unwrap_or_default(), array);
        Ok(self.module.set_input(node, index, Some(new))?)
    }

    fn write_pair(&mut self, quantizer: &Quantizer) -> Result<()> {
        let module = &self.module;
        let readers = quantizer.readers.iter().filter_map(|&site| module.user_in(module.main(), site));
        let first = readers.reduce(|a, b| if module.precedes(a, b) { a } else { b }).context("nothing reads a pair")?;
        let grid = quantizer.chosen.grid;
        let scale = self.module.add_constant("", Tensor::scalar(grid.scale));
        let zero = match grid.zero {
            0.0 => self.zeros(self.formats.activation_elem, &[]),
            zero => self.module.add_constant("", Array::from_values(self.formats.activation_elem, &[], vec![zero])?),
        };
        let source = self.multiplied(quantizer.value, quantizer, Multiply::Before, first)?;
        let levels = add_before(&mut self.module, first, NewNode::new("QuantizeLinear", [source, scale, zero]))?;
        let floats = add_before(&mut self.module, first, NewNode::new("DequantizeLinear", [levels, scale, zero]))?;
        let floats = self.multiplied(floats, quantizer, Multiply::After, first)?;
        quantizer.readers.iter().try_for_each(|&reader| self.module.set_use(reader, floats))?;
        self.write_for_float_readers(quantizer, levels, first)?;
        remove_unused(&mut self.module, floats)
    }

    /// ONNX Runtime rounds the weight of a float layer between two pairs by itself, and coarsely. It does not if the
    /// layer's input has a scale for each channel, so such a layer gets the one scale repeated.
    fn write_for_float_readers(&mut self, quantizer: &Quantizer, levels: ValueId, anchor: NodeId) -> Result<()> {
        let is_exposed = quantizer.multiply.is_none() && !quantizer.float_readers.is_empty();
        let Some(channels) = quantizer.channels.filter(|_| is_exposed) else { return Ok(()) };
        let (grid, count) = (quantizer.chosen.grid, channels.count);
        let scales = Array::vector(&vec![grid.scale; count]);
        let zeros = Array::from_values(self.formats.activation_elem, &[count], vec![grid.zero; count])?;
        let [scales, zeros] = [scales, zeros].map(|array| self.module.add_constant("", array));
        let axis = -1 - channels.trailing as i64;
        let dequantize = NewNode::new("DequantizeLinear", [levels, scales, zeros]).attr("axis", axis);
        let floats = add_before(&mut self.module, anchor, dequantize)?;
        quantizer.float_readers.iter().try_for_each(|&reader| Ok(self.module.set_use(reader, floats)?))
    }

    /// Adds the quantizer's Mul if it stands at this place.
    fn multiplied(
        &mut self,
        value: ValueId,
        quantizer: &Quantizer,
        place: Multiply,
        anchor: NodeId,
    ) -> Result<ValueId> {
        let scaling = quantizer.factors.as_ref().zip(quantizer.channels);
        let Some((factors, channels)) = scaling.filter(|_| quantizer.multiply == Some(place)) else { return Ok(value) };
        let multipliers = factors.iter().map(|&factor| if place == Multiply::Before { 1.0 / factor } else { factor });
        let multipliers = self.module.add_constant("", Array::new(&channels.shape(), multipliers.collect()));
        add_before(&mut self.module, anchor, NewNode::new("Mul", [value, multipliers]))
    }

    pub(super) fn write_layer(
        &mut self,
        index: usize,
        layer: &Layer,
        placement: &Placement,
        statistics: &Statistics,
    ) -> Result<Treatment> {
        surgec_ir::interrupt::checkpoint();
        let site = placement.needs[index][0].site;
        let input = &self.plan.quantizers[&site];
        let range = input.chosen.grid.range();
        let mut treatment = Treatment { range: Some([range.low, range.high]), ..Treatment::default() };
        treatment.methods.extend(input.chosen.clips.then_some(Method::Clipping));
        let scaling = if input.multiply.is_some() { Method::Smoothing } else { Method::Equalization };
        treatment.methods.extend(input.factors.as_ref().map(|_| scaling));
        let Some(weighted) = &layer.weighted else { return Ok(treatment) };

        let has_integer_bias =
            self.has_integer_biases && self.formats.weight_elem == ElemType::I8 && weighted.takes_output_factors();
        let input_scale = has_integer_bias.then_some(input.chosen.grid.scale);
        let fitted = self.fit(layer.node, weighted, site, input_scale, statistics)?;
        treatment.methods.extend(fitted.has_feedback.then_some(Method::ErrorFeedback));
        treatment.methods.extend(fitted.shifts.as_ref().map(|_| Method::BiasCorrection));
        treatment.error = fitted.noise.relative();

        let mut scales = fitted.rounded.scales().to_vec();
        let mut bias = weighted.bias.values.clone();
        if let Some(shifts) = &fitted.shifts {
            bias.resize(shifts.len(), 0.0);
            bias.iter_mut().zip(shifts).for_each(|(bias, shift)| *bias += shift);
        }
        if let Some(factors) = self.plan.output_factors.get(&layer.node) {
            for values in [&mut scales, &mut bias] {
                values.iter_mut().zip(factors.iter()).for_each(|(value, factor)| *value /= factor);
            }
        }
        self.write_weight(layer.node, weighted, &fitted, &scales)?;
        let Some((node, index)) = weighted.bias.slot.filter(|_| !bias.is_empty()) else { return Ok(treatment) };
        let shape = &weighted.bias.shape;
        match input_scale {
            Some(input_scale) => {
                let steps = scales.iter().map(|scale| (scale * input_scale).max(f32::MIN_POSITIVE)).collect();
                let floats = self.integer_bias(node, &bias, shape, steps)?;
                self.module.set_input(node, index, Some(floats))?;
            }
            None => self.replace_constant(node, index, Array::new(shape, bias))?,
        }
        Ok(treatment)
    }

    /// `input_scale` is given if the bias is counted in steps of the product of both scales.
    fn fit(
        &self,
        layer: NodeId,
        weighted: &Weighted,
        site: usize,
        input_scale: Option<f32>,
        statistics: &Statistics,
    ) -> Result<FittedLayer> {
        let quantizer = &self.plan.quantizers[&site];
        let (inputs, nothing) = (statistics.inputs_of(layer), Patches::default());
        let (factors, grid) = (quantizer.factors.as_deref(), quantizer.chosen.grid);
        let errors = || Distribution::of_both(&statistics.distributions[site]).errors(factors, grid);
        let input = LayerInput {
            moments: inputs.map(|inputs| &inputs.moments).filter(|_| !weighted.is_shared),
            held_back: inputs.map_or(&nothing, |inputs| &inputs.held_back),
            factors,
            grid,
            errors: (quantizer.channels == Some(weighted.inputs)).then(errors),
            has_bias: weighted.bias.slot.is_some(),
        };
        let least_scale = |bias: &f32| input_scale.map_or(0.0, |scale| bias.abs() / MOST_BIAS_STEPS / scale);
        let least_scales: Vec<f32> = weighted.bias.values.iter().map(least_scale).collect();
        let format = Format { levels: self.formats.weight_levels, block: None, half_scales: false };
        Ok(fit_layer(weighted.matrix()?, format, &least_scales, &input))
    }

    fn write_weight(&mut self, layer: NodeId, weighted: &Weighted, fitted: &FittedLayer, scales: &[f32]) -> Result<()> {
        let (elem, shape) = (self.formats.weight_elem, weighted.tensor.shape());
        let levels = match elem {
            ElemType::I8 => Array::from_raw(elem, shape, &packing::signed_levels(&fitted.rounded, weighted.run(), 8))?,
            _ => Array::from_values(elem, shape, packing::levels(&fitted.rounded, weighted.run()))?,
        };
        let earlier = self.shared_codes.entry(weighted.source).or_default();
        let codes = earlier.iter().find(|(own, _)| *own == levels).map(|&(_, codes)| codes).unwrap_or_else(|| {
            let codes = add_quantized(&mut self.module, weighted.source, levels.clone().into());
            earlier.push((levels, codes));
            codes
        });
        let inputs = [codes, self.module.add_constant("", Tensor::vector(scales)), self.zeros(elem, &[scales.len()])];
        let dequantize = NewNode::new("DequantizeLinear", inputs).attr("axis", weighted.scale_axis);
        let floats = add_before(&mut self.module, layer, dequantize)?;
        let old = self.module[layer].input(1).context("a layer has no weight")?;
        self.module.set_input(layer, 1, Some(floats))?;
        remove_unused(&mut self.module, old)
    }

    /// A MatMul's bias gets this form too, since a runtime may join the MatMul and its Add into a Gemm.
    fn integer_bias(&mut self, reader: NodeId, bias: &[f32], shape: &[usize], steps: Vec<f32>) -> Result<ValueId> {
        let levels: Vec<i32> = bias.iter().zip(&steps).map(|(bias, step)| (bias / step).round() as i32).collect();
        let inputs =
            [Array::new(shape, levels), Array::vector(&steps)].map(|array| self.module.add_constant("", array));
        add_before(&mut self.module, reader, NewNode::new("DequantizeLinear", inputs).attr("axis", shape.len() - 1))
    }
}
