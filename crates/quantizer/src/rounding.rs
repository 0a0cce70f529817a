//! Rounding a weight to its levels.

use std::ops::Range;

use surgec_kernels::{Right, add_product};

use crate::feedback::{Feedback, Sequence};
use crate::grid::Levels;
use crate::matrix::{Matrix, Noise, add_scaled, vectorized};
use crate::scales::{Block, to_half};

/// Columns are independent. A thread takes this many, which then stay in its cache.
const STRIP_COLUMNS: usize = 192;
/// Rounding one weight takes as long as this many multiply-adds of a matrix product.
const WORK_PER_WEIGHT: usize = 256;
/// No column's scale is less than this share of the largest.
const LEAST_SCALE_SHARE: f32 = 1e-7;

/// How a weight is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub levels: Levels,
    /// How many rows share a scale in each column, in a weight of one group. `None` is all rows of each group.
    pub block: Option<usize>,
    /// Whether the scales must be FP16 numbers.
    pub half_scales: bool,
}

/// A quantized [`Matrix`].
pub struct Rounded {
    /// In the matrix's layout, and counted from the zero point.
    pub(crate) levels: Matrix,
    /// A row for each block or group.
    pub(crate) scales: Vec<f32>,
    pub(crate) zeros: Vec<f32>,
    /// The rows that share a scale.
    pub(crate) block: usize,
}

impl Rounded {
    /// A row for each block or group.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// What the levels stand for.
    pub fn dequantized(&self) -> Matrix {
        let (mut matrix, width) = (self.levels.clone(), self.levels.columns);
        for (block, scales) in matrix.values.chunks_mut(self.block * width).zip(self.scales.chunks_exact(width)) {
            for row in block.chunks_exact_mut(width) {
                row.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
            }
        }
        matrix
    }
}

/// Rounds a weight, with error feedback if that is given. Without blocks, no scale is less than its entry in
/// `least_scales`, which may be empty.
pub fn round(weight: &Matrix, format: Format, feedback: Option<&Feedback>, least_scales: &[f32]) -> Rounded {
    let width = weight.columns;
    let block = format.block.unwrap_or(weight.depth());
    let mut scales = match format.block {
        Some(block) => vec![0.0; weight.depth().div_ceil(block) * width],
        None => column_scales(weight, format.levels, least_scales),
    };
    if format.half_scales {
        scales.iter_mut().for_each(|scale| *scale = to_half(*scale));
    }
    let mut zeros = vec![0.0; scales.len()];
    let mut levels = weight.clone();
    let strips = strips_of(&mut levels.values, width).into_iter();
    let strips = strips.zip(strips_of(&mut scales, width)).zip(strips_of(&mut zeros, width));
    surgec_kernels::for_each(strips, weight.values.len() * WORK_PER_WEIGHT, &|((rows, scales), zeros)| {
        let mut strip = Strip { width: rows[0].len(), rows, scales, zeros, block, format };
        vectorized(
            #[inline(always)]
            || match feedback {
                Some(feedback) => {
                    for sequence in &feedback.sequences {
                        strip.round_in_sequence(sequence);
                    }
                }
                None => strip.round_to_nearest(),
            },
        );
    });
    Rounded { levels, scales, zeros, block }
}

/// Rounds a table to int8 with a scale for each row. It gives the codes, the scales, and the noise.
pub fn round_rows(values: &[f32], width: usize, half_scales: bool) -> (Vec<u8>, Vec<f32>, Noise) {
    const LEVELS: Levels = Levels::Signed { low: -127.0, high: 127.0 };
    let scale_of = |row: &[f32]| {
        let scale = (Matrix::peak_of(row) / LEVELS.bounds().1).max(f32::MIN_POSITIVE);
        if half_scales { to_half(scale) } else { scale }
    };
    let scales: Vec<f32> = values.chunks_exact(width).map(scale_of).collect();
    let mut codes = vec![0; values.len()];
    let mut rounded = vec![0.0; values.len()];
    vectorized(
        #[inline(always)]
        || {
            let rows =
                values.chunks_exact(width).zip(codes.chunks_exact_mut(width)).zip(rounded.chunks_exact_mut(width));
            for (((values, codes), rounded), scale) in rows.zip(&scales) {
                for ((value, code), rounded) in values.iter().zip(codes).zip(rounded) {
                    let level = LEVELS.nearest(value / scale, 0.0);
                    *code = level as i32 as u8;
                    *rounded = level * scale;
                }
            }
        },
    );
    (codes, scales, Noise::between(values, &rounded, &[]))
}

/// The scale at which each column of each group just fits.
fn column_scales(weight: &Matrix, levels: Levels, least_scales: &[f32]) -> Vec<f32> {
    let (width, (_, top)) = (weight.columns, levels.bounds());
    let mut scales = vec![0.0f32; weight.groups * width];
    for (group, scales) in weight.values.chunks_exact(weight.depth() * width).zip(scales.chunks_exact_mut(width)) {
        for row in group.chunks_exact(width) {
            scales.iter_mut().zip(row).for_each(|(scale, value)| *scale = scale.max(value.abs() / top));
        }
    }
    // A column of zeros takes any scale, and one of ordinary size suits its bias.
    let largest = scales.iter().copied().filter(|scale| scale.is_normal()).reduce(f32::max).unwrap_or(1.0 / top);
    for scale in &mut scales {
        *scale = if scale.is_normal() { scale.max(largest * LEAST_SCALE_SHARE) } else { largest };
    }
    scales.iter_mut().zip(least_scales).for_each(|(scale, &least)| *scale = scale.max(least));
    scales
}

/// For each strip, its part of each row.
fn strips_of(values: &mut [f32], width: usize) -> Vec<Vec<&mut [f32]>> {
    let mut strips: Vec<Vec<&mut [f32]>> = (0..width.div_ceil(STRIP_COLUMNS)).map(|_| Vec::new()).collect();
    for row in values.chunks_exact_mut(width) {
        strips.iter_mut().zip(row.chunks_mut(STRIP_COLUMNS)).for_each(|(strip, part)| strip.push(part));
    }
    strips
}

/// Some columns of a weight, whose rows turn into levels.
struct Strip<'a> {
    rows: Vec<&'a mut [f32]>,
    scales: Vec<&'a mut [f32]>,
    zeros: Vec<&'a mut [f32]>,
    width: usize,
    block: usize,
    format: Format,
}

impl Strip<'_> {
    #[inline(always)]
    fn round_to_nearest(&mut self) {
        let costs = vec![1.0; self.block];
        for start in (0..self.rows.len()).step_by(self.block) {
            let rows = start..self.rows.len().min(start + self.block);
            let mut values = Vec::with_capacity(rows.len() * self.width);
            self.rows[rows.clone()].iter().for_each(|row| values.extend_from_slice(row));
            self.search_scales(start, &Block { values: &values, costs: &costs });
            for (row, values) in rows.zip(values.chunks_exact(self.width)) {
                self.round_row(row, values);
            }
        }
    }

    #[inline(always)]
    fn search_scales(&mut self, row: usize, block: &Block) {
        if self.format.block.is_some() {
            let index = row / self.block;
            block.search(self.format.levels, self.format.half_scales, self.scales[index], self.zeros[index]);
        }
    }

    /// Gives a row the levels that are nearest to `targets`.
    #[inline(always)]
    fn round_row(&mut self, row: usize, targets: &[f32]) {
        let grids = self.scales[row / self.block].iter().zip(&*self.zeros[row / self.block]);
        for ((level, target), (scale, &zero)) in self.rows[row].iter_mut().zip(targets).zip(grids) {
            *level = self.format.levels.nearest(target / scale, zero);
        }
    }

    #[inline(always)]
    fn round_in_sequence(&mut self, sequence: &Sequence) {
        let (width, length) = (self.width, sequence.order.len());
        let shares = |place: usize, of: Range<usize>| &sequence.shares[place * length..][of];
        // A row holds its weights until it is rounded, and then its errors.
        let mut errors = Vec::with_capacity(length * width);
        sequence.order.iter().for_each(|&row| errors.extend_from_slice(self.rows[row]));
        let offsets = sequence.noise_offsets(&errors, width);
        for panel in &sequence.panels {
            let (earlier, rest) = errors.split_at_mut(panel.start * width);
            let own = &mut rest[..panel.len() * width];
            let mut targets = own.to_vec();
            if let Some(offsets) = &offsets {
                add_scaled(&mut targets, -1.0, &offsets[panel.start * width..]);
            }
            let left: Vec<&[f32]> = panel.clone().map(|place| shares(place, 0..panel.start)).collect();
            let right: Vec<&[f32]> = earlier.chunks_exact(width).collect();
            add_product(&left, Right::Rows(&right), targets.chunks_exact_mut(width).collect());

            if self.format.block.is_some() {
                let values = unrounded(&targets, own, width, &|index| shares(panel.start + index, panel.clone()));
                let block = Block { values: &values, costs: &sequence.costs[panel.clone()] };
                self.search_scales(sequence.order[panel.start], &block);
            }
            for (place, targets) in panel.clone().zip(targets.chunks_exact_mut(width)) {
                let (above, below) = own.split_at_mut((place - panel.start) * width);
                for (errors, &share) in above.chunks_exact(width).zip(shares(place, panel.clone())) {
                    add_scaled(targets, share, errors);
                }
                let row = sequence.order[place];
                self.round_row(row, targets);
                for ((error, level), scale) in
                    below.iter_mut().zip(&*self.rows[row]).zip(&*self.scales[row / self.block])
                {
                    *error -= level * scale;
                }
            }
        }
    }
}

/// What the rows of a panel would become if none of them were rounded.
#[inline(always)]
fn unrounded<'a>(targets: &[f32], weights: &[f32], width: usize, shares: &dyn Fn(usize) -> &'a [f32]) -> Vec<f32> {
    let (mut values, mut errors) = (targets.to_vec(), weights.to_vec());
    for (index, values) in values.chunks_exact_mut(width).enumerate() {
        let (above, below) = errors.split_at_mut(index * width);
        for (errors, &share) in above.chunks_exact(width).zip(shares(index)) {
            add_scaled(values, share, errors);
        }
        add_scaled(below, -1.0, values);
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Moments, Patches};

    const DEPTH: usize = 72;
    const COLUMNS: usize = 200;

    fn random(count: usize, seed: u64) -> Vec<f32> {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..count).map(|_| rng.f32() + rng.f32() - 1.0).collect()
    }

    /// Mixtures of a few sources, with a little noise.
    fn correlated(count: usize, seed: u64) -> Patches {
        let mixing = Matrix::new(random(8 * DEPTH, 1), DEPTH, 1, 1);
        let mut values = mixing.apply(&Patches::of_rows(&random(count * 8, seed), 8, count));
        add_scaled(&mut values, 0.1, &random(count * DEPTH, seed + 1));
        Patches::of_rows(&values, DEPTH, count)
    }

    #[test]
    fn feedback_lowers_the_noise_on_new_inputs_in_each_format() {
        let weight = Matrix::new(random(DEPTH * COLUMNS, 2), COLUMNS, 1, 1);
        let formats = [
            (Levels::Unsigned { high: 15.0 }, Some(16), 0.07),
            (Levels::Signed { low: -8.0, high: 7.0 }, Some(32), 0.09),
            (Levels::Signed { low: -127.0, high: 127.0 }, None, 0.006),
            (Levels::Float8, None, 0.03),
        ];
        for (levels, block, most_error) in formats {
            let mut moments = Moments::new(1, DEPTH, DEPTH, block.unwrap_or(1));
            moments.add(&correlated(500, 3));
            let (format, inputs) = (Format { levels, block, half_scales: true }, correlated(100, 5));
            let error = |feedback: Option<&Feedback>| {
                let results = round(&weight, format, feedback, &[]).dequantized().apply(&inputs);
                Noise::between(&weight.apply(&inputs), &results, &[]).relative().unwrap()
            };
            let (plain, fed_back) = (error(None), error(Some(&Feedback::new(&moments, block))));
            assert!(plain < most_error && fed_back < plain / 2.0, "{levels:?}: {plain}, {fed_back}");
        }
    }

    #[test]
    fn weights_learn_to_ignore_the_noise_of_redundant_inputs() {
        let weight = Matrix::new(random(DEPTH * COLUMNS, 2), COLUMNS, 1, 1);
        let mut moments = Moments::new(1, DEPTH, DEPTH, 1);
        moments.add(&correlated(2000, 3));
        let levels = Levels::Signed { low: -127.0, high: 127.0 };
        let (exact, step) = (correlated(100, 5), 0.5);
        let mut coarse = exact.clone();
        coarse.round(crate::Grid { levels, scale: step, zero: 0.0 });
        let error = |feedback: Feedback| {
            let rounded = round(&weight, Format { levels, block: None, half_scales: false }, Some(&feedback), &[]);
            Noise::between(&weight.apply(&exact), &rounded.dequantized().apply(&coarse), &[]).noise
        };
        let aware = error(Feedback::with_noise(&moments, &[step * step / 12.0; DEPTH], false));
        assert!(aware < error(Feedback::new(&moments, None)) / 3.0, "{aware}");
    }

    #[test]
    fn zeros_stay_zeros_with_positive_scales() {
        let weight = Matrix::new(vec![0.0; 64], 2, 1, 1);
        for block in [None, Some(16)] {
            let format = Format { levels: Levels::Signed { low: -8.0, high: 7.0 }, block, half_scales: true };
            let rounded = round(&weight, format, None, &[]);
            assert!(rounded.scales.iter().all(|&scale| scale > 0.0) && rounded.dequantized().values == weight.values);
        }
    }
}
