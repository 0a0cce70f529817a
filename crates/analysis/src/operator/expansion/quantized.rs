//! Quantized tensors, and integers that are computed with as floats.

use surgec_ir::{AttrValue, ElemType};

use super::{Expansion, Term};
use crate::operator::{OpError, OpResult, normal_axis};

/// The longest axis that is quantized in blocks.
const LONGEST_AXIS: i64 = 1 << 24;

impl Term<'_> {
    fn is_single(self) -> bool {
        self.fact().small_count(1) == Some(1)
    }

    /// Integers as FP32. Weights go through DequantizeLinear, which is never folded, so that they stay small.
    pub fn as_floats(self) -> Self {
        let is_weight = self.fact().constant().is_some_and(|tensor| tensor.rank() >= 2);
        match is_weight && matches!(self.elem(), ElemType::I8 | ElemType::U8 | ElemType::I4 | ElemType::U4) {
            true => self.binary("DequantizeLinear", self.expansion.numbers(ElemType::F32, &[], vec![1.0])),
            false => self.cast(ElemType::F32),
        }
    }

    /// A scale or zero point in a shape that broadcasts to `data`. `block` is 0 unless it is quantized in blocks.
    pub fn spread_over(self, data: Self, axis: i64, block: i64) -> OpResult<Self> {
        if self.is_single() {
            return Ok(self.reshape(&[]));
        }
        let axis = normal_axis(axis, data.rank()?)? as i64;
        if block > 0 {
            let length = data.fixed(axis)?;
            self.expansion.only_if(length <= LONGEST_AXIS, "its quantized axis is too long")?;
            let blocks: Vec<i64> = (0..length).map(|index| index / block).collect();
            return Ok(self.gather(self.expansion.vector(&blocks), axis));
        }
        self.expansion.only_if(self.rank()? == 1, "its scale or zero point has several axes")?;
        Ok(self.unsqueeze(&(1..data.rank()? as i64 - axis).collect::<Vec<_>>()))
    }

    /// Integers less their zero point, as FP32.
    pub fn centred(self, zero: Option<Self>, axis: i64, block: i64) -> OpResult<Self> {
        match zero.filter(|zero| !zero.is_all(0.0)) {
            Some(zero) => Ok(self.as_floats() - zero.cast(ElemType::F32).spread_over(self, axis, block)?),
            None => Ok(self.as_floats()),
        }
    }

    /// The floats that these integers stand for: a DequantizeLinear, or arithmetic where the opset's cannot say it.
    pub fn dequantized(self, scale: Self, zero: Option<Self>, axis: i64, block: i64) -> OpResult<Self> {
        let (mut attributes, mut since): (Vec<(&str, AttrValue)>, _) = (Vec::new(), 10);
        let mut parameters: Vec<Self> = [scale].into_iter().chain(zero).collect();
        if scale.is_single() {
            parameters.iter_mut().for_each(|parameter| *parameter = parameter.reshape(&[]));
        } else {
            attributes.push(("axis", axis.into()));
            attributes.extend((block > 0).then(|| ("block_size", block.into())));
            since = if block > 0 { 21 } else { 13 };
            self.expansion.only_if(block > 0 || scale.rank()? == 1, "its scale has several axes")?;
        }
        since = since.max(if scale.elem() == ElemType::F32 { 0 } else { 19 });
        if since <= self.expansion.standard_opset() {
            return Ok(self.apply("DequantizeLinear", &parameters, &attributes));
        }
        Ok(self.centred(zero, axis, block)?.cast(scale.elem()) * scale.spread_over(self, axis, block)?)
    }

    /// The uint8 values, scale and zero point of DynamicQuantizeLinear, all as FP32.
    pub fn dynamically_quantized(self) -> [Self; 3] {
        let extreme = |kind| self.apply(kind, &[], &[("keepdims", false.into())]);
        let (low, high) = (extreme("ReduceMin").binary("Min", 0.0), extreme("ReduceMax").binary("Max", 0.0));
        let span = high - low;
        let scale = (span / 255.0).where_(span.binary("Greater", 0.0), 1.0);
        let zero = (low / scale).unary("Neg").clip(0.0, 255.0).unary("Round");
        [((self / scale).unary("Round") + zero).clip(0.0, 255.0), scale, zero]
    }
}

impl<'a> Expansion<'a> {
    /// The floats that an input stands for. The two inputs after it are its scale and zero point.
    pub fn dequantized(&'a self, input: usize, axis: i64) -> OpResult<Term<'a>> {
        self.term(input)?.dequantized(self.term(input + 1)?, self.optional(input + 2), axis, 0)
    }

    /// Gives `result` as output 0, quantized by the scale at this input and the zero point after it.
    pub fn give_quantized(&'a self, result: Term<'a>, scale: usize) -> OpResult {
        let elem = self.output(0)?.elem().ok_or(OpError::Unknown)?;
        let zero = self.optional(scale + 1).unwrap_or_else(|| self.numbers(elem, &[], vec![0.0]));
        let scale = self.term(scale)?;
        self.only_if(scale.is_single(), "its output has several scales")?;
        self.give(0, result.apply("QuantizeLinear", &[scale.reshape(&[]), zero.reshape(&[])], &[]))
    }
}
