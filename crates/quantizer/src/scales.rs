//! The scale and zero point of a block of weights. All columns are searched side by side, which vectorizes.

use crate::grid::{Levels, within};

/// How many levels more than there are a candidate spreads the block's range over. More than 0 clips.
const EXCESSES: [f32; 10] = [0.0, -0.9, -0.6, -0.3, 0.3, 0.6, 0.9, 1.2, 1.6, 2.2];
/// The least positive FP16 number.
const HALF_STEP: f32 = 1.0 / (1 << 24) as f32;
const HALF_LEAST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
const HALF_LARGEST: f32 = 65504.0;
/// The bits that FP32 has more than FP16.
const HALF_DROPPED_BITS: u32 = 13;
/// Its inverse is still finite.
const LEAST_SCALE: f32 = 1e-30;

/// The nearest positive FP16 number.
pub(crate) fn to_half(scale: f32) -> f32 {
    if scale < HALF_LEAST_NORMAL {
        return (scale / HALF_STEP).round().max(1.0) * HALF_STEP;
    }
    let bits = (scale.to_bits() + (1 << (HALF_DROPPED_BITS - 1))) >> HALF_DROPPED_BITS << HALF_DROPPED_BITS;
    f32::from_bits(bits).min(HALF_LARGEST)
}

/// The rows of a block, and what an error costs in each.
pub(crate) struct Block<'a> {
    pub(crate) values: &'a [f32],
    pub(crate) costs: &'a [f32],
}

impl Block<'_> {
    /// Tries some grids around each column's range. Each gets the scale that fits its levels best, by least squares.
    #[inline(always)]
    pub(crate) fn search(&self, levels: Levels, half_scales: bool, scales: &mut [f32], zeros: &mut [f32]) {
        let width = scales.len();
        let zeros = &mut zeros[..width];
        let (bottom, top) = levels.bounds();
        let mut buffer = vec![0.0; 7 * width];
        let mut lines = buffer.chunks_exact_mut(width);
        let mut line = || &mut lines.next().unwrap_or_default()[..width];
        let (lows, highs, best_fits) = (line(), line(), line());
        let (inverses, trial_zeros, products, squares) = (line(), line(), line(), line());
        for row in self.values.chunks_exact(width) {
            for column in 0..width {
                lows[column] = within(row[column], f32::MIN, lows[column]);
                highs[column] = within(row[column], highs[column], f32::MAX);
            }
        }
        scales.fill(0.0);
        zeros.fill(0.0);
        let total_cost: f32 = self.costs.iter().sum();
        for excess in EXCESSES {
            for column in 0..width {
                let (low, high) = (lows[column], highs[column]);
                if let Levels::Unsigned { .. } = levels {
                    inverses[column] = (top + excess) / (high - low).max(LEAST_SCALE);
                    let centred = (top - (low + high) * inverses[column]) / 2.0;
                    trial_zeros[column] = within(centred.round_ties_even(), 0.0, top);
                } else {
                    let scale = (high / (top + excess / 2.0)).max(low / (bottom - excess / 2.0));
                    inverses[column] = 1.0 / scale.max(LEAST_SCALE);
                }
            }
            products.fill(0.0);
            squares.fill(0.0);
            for (row, cost) in self.values.chunks_exact(width).zip(self.costs) {
                let cost = cost / total_cost;
                for column in 0..width {
                    let zero = trial_zeros[column];
                    let level = within(row[column] * inverses[column], bottom - zero, top - zero).round_ties_even();
                    products[column] += cost * level * row[column];
                    squares[column] += cost * level * level;
                }
            }
            for column in 0..width {
                let scale = products[column] / squares[column];
                // The squared error is that of the values, less this. A block of zeros gives NaN, and is never better.
                let fit = scale * products[column];
                let is_better = fit > best_fits[column];
                best_fits[column] = if is_better { fit } else { best_fits[column] };
                scales[column] = if is_better { scale } else { scales[column] };
                zeros[column] = if is_better { trial_zeros[column] } else { zeros[column] };
            }
        }
        for scale in scales {
            *scale = if half_scales { to_half(*scale) } else { scale.max(LEAST_SCALE) };
        }
    }
}
