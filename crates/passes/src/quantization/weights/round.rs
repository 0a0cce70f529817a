//! A weight becomes the tensors of the target's form, piece by piece.

use std::ops::Range;

use anyhow::Result;
use surgec_ir::{ElemType, Tensor};
use surgec_quantizer::{Feedback, Format, Levels, Matrix, Noise, Rounded, packing, round};

use super::inputs::Inputs;
use super::weight::Weight;
use crate::quantization::report::{Method, Treatment};
use crate::quantization::storage::{MatrixReader, Spool, pieces};
use crate::quantization::values::is_far_from_overflow;

/// The scales of a weight whose peak lies in this range lose nothing in FP16.
const HALF_PEAKS: Range<f32> = 1e-2..1e4;
/// Whether feedback helps is tried on this many outputs.
const TRIAL_COLUMNS: usize = 96;

/// How a weight is stored.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) bits: usize,
    /// If it is left out, each output has one scale.
    pub(super) block: Option<usize>,
    /// Whether it is for MatMulNBits, with zero points, and not for DequantizeLinear.
    pub(super) is_packed: bool,
}

pub(super) struct RoundedWeight {
    pub(super) layout: Layout,
    pub(super) codes: Tensor,
    pub(super) scales: Tensor,
    pub(super) zeros: Option<Tensor>,
    pub(super) treatment: Treatment,
}

/// Where the parts of all weights go.
#[derive(Default)]
pub(super) struct Spools {
    pub(super) codes: Spool,
    scales: Spool,
    zeros: Spool,
}

struct Rounder<'a> {
    weight: &'a Weight,
    reader: MatrixReader,
    layout: Layout,
    format: Format,
    scale_elem: ElemType,
}

/// It gives nothing if an element is not finite or close to overflow.
pub(super) fn round_weight(
    weight: &Weight,
    layout: Layout,
    inputs: Option<&Inputs>,
    spools: &mut Spools,
) -> Result<Option<RoundedWeight>> {
    let reader = MatrixReader::new(&weight.tensor)?;
    let Some(peak) = reader.peak()?.filter(|&peak| is_far_from_overflow(peak, weight.elem)) else { return Ok(None) };
    let scale_elem = match layout.is_packed {
        true if HALF_PEAKS.contains(&peak) => ElemType::F16,
        true => weight.elem,
        false => weight.tensor.elem(),
    };
    let half = (1 << (layout.bits - 1)) as f32;
    let levels = match layout.is_packed {
        true => Levels::Unsigned { high: 2.0 * half - 1.0 },
        false => Levels::Signed { low: -half, high: half - 1.0 },
    };
    let format = Format { levels, block: layout.block, half_scales: scale_elem == ElemType::F16 };
    let rounder = Rounder { weight, reader, layout, format, scale_elem };

    let feedback = inputs.map_or(Ok(None), |inputs| rounder.helpful_feedback(inputs))?;
    let mut noise = Noise::default();
    for (rows, columns) in rounder.pieces(inputs.is_some()) {
        surgec_ir::interrupt::checkpoint();
        let matrix = rounder.read(rows, columns)?;
        let rounded = round(&matrix, format, feedback, &[]);
        noise += noise_of(&matrix, &rounded, inputs);
        rounder.store(&rounded, spools)?;
    }
    let methods = [layout.block.map(|_| Method::RangeSearch), feedback.map(|_| Method::ErrorFeedback)];
    let treatment =
        Treatment { methods: methods.into_iter().flatten().collect(), range: None, error: noise.relative() };
    rounder.finish(spools, treatment).map(Some)
}

fn noise_of(matrix: &Matrix, rounded: &Rounded, inputs: Option<&Inputs>) -> Noise {
    let dequantized = rounded.dequantized();
    match inputs {
        Some(inputs) => Noise::between(&matrix.apply(&inputs.held_back), &dequantized.apply(&inputs.held_back), &[]),
        None => matrix.noise_of(&dequantized),
    }
}

impl Rounder<'_> {
    /// Some inputs and outputs of the weight.
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Matrix> {
        let (depth, width) = (rows.len(), columns.len());
        Ok(match self.weight.is_transposed {
            true => Matrix::of_runs(&self.reader.read(columns, rows)?, depth, width, 1, 1),
            false => Matrix::new(self.reader.read(rows, columns)?, width, 1, 1),
        })
    }

    fn helpful_feedback<'a>(&self, inputs: &'a Inputs) -> Result<Option<&'a Feedback>> {
        let matrix = self.read(0..self.weight.depth(), 0..self.weight.outputs().min(TRIAL_COLUMNS))?;
        let noise = |feedback| noise_of(&matrix, &round(&matrix, self.format, feedback, &[]), Some(inputs)).noise;
        Ok((noise(Some(&inputs.feedback)) < noise(None)).then_some(&inputs.feedback))
    }

    /// Whether the result lies output by output.
    fn is_by_outputs(&self) -> bool {
        self.layout.is_packed || self.weight.is_transposed
    }

    /// Inputs and outputs that can be rounded apart, in the order of the result. Each piece fills whole bytes.
    fn pieces(&self, needs_all_inputs: bool) -> Vec<(Range<usize>, Range<usize>)> {
        let (depth, outputs) = (self.weight.depth(), self.weight.outputs());
        match self.layout.block {
            _ if self.is_by_outputs() => pieces(outputs, depth, 2).map(|columns| (0..depth, columns)).collect(),
            Some(block) if !needs_all_inputs => pieces(depth, outputs, block).map(|rows| (rows, 0..outputs)).collect(),
            _ => vec![(0..depth, 0..outputs)],
        }
    }

    fn store(&self, rounded: &Rounded, spools: &mut Spools) -> Result<()> {
        let bits = self.layout.bits;
        if self.layout.is_packed {
            spools.codes.write(&packing::unsigned_columns(rounded, bits))?;
            spools.zeros.write(&packing::zero_columns(rounded, bits))?;
        } else {
            let run = if self.weight.is_transposed { self.weight.depth() } else { 1 };
            spools.codes.write(&packing::signed_levels(rounded, run, bits))?;
        }
        let scales = if self.is_by_outputs() { packing::scale_columns(rounded) } else { rounded.scales().into() };
        spools.scales.write_floats(self.scale_elem, scales)
    }

    fn finish(&self, spools: &mut Spools, treatment: Treatment) -> Result<RoundedWeight> {
        let (layout, outputs) = (self.layout, self.weight.outputs());
        let block = layout.block.unwrap_or(self.weight.depth());
        let blocks = self.weight.depth().div_ceil(block);
        let scale_shape = match layout.block {
            None => vec![outputs],
            Some(_) if self.is_by_outputs() => vec![outputs, blocks],
            Some(_) => vec![blocks, outputs],
        };
        let scales = spools.scales.finish(self.scale_elem, &scale_shape)?;
        if !layout.is_packed {
            let elem = if layout.bits == 4 { ElemType::I4 } else { ElemType::I8 };
            let codes = spools.codes.finish(elem, self.weight.tensor.shape())?;
            return Ok(RoundedWeight { layout, codes, scales, zeros: None, treatment });
        }
        let bytes = |count: usize| (count * layout.bits).div_ceil(8);
        let codes = spools.codes.finish(ElemType::U8, &[outputs, blocks, bytes(block)])?;
        let zeros = spools.zeros.finish(ElemType::U8, &[outputs, bytes(blocks)])?;
        Ok(RoundedWeight { layout, codes, scales, zeros: Some(zeros), treatment })
    }
}
