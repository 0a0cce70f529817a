//! Error feedback, as in GPTQ (Frantar et al. 2023): rows of a weight are rounded one after the other, and each makes up
//! for the errors of the earlier ones as far as their inputs are correlated.
//!
//! If the inputs' second moments are `L'L` with `L` lower triangular, errors `e` cause the noise `|Le|^2`. So row `k`
//! should be moved by the sum of `e[j] * L[k][j] / L[k][k]` over the earlier rows `j`. That takes one factorization,
//! and no inverse.
//!
//! If the inputs are quantized too, their noise `N` joins the moments `M`, and the best weights are no longer `W` but
//! `W - (M + N)^-1 N W`, which do not answer in directions that hold more noise than signal. The same factor gives that.

use std::ops::Range;

use surgec_kernels::{Right, add_product};

use crate::matrix::{add_scaled, vectorized};
use crate::moments::{Moments, Span};

/// Each input is taken to have this share of its own power in independent noise.
const OWN_DAMPING: f32 = 0.01;
/// And this share more if there are as many patches as inputs, since few patches show correlations by chance.
const SPARSE_DAMPING: f32 = 0.25;
/// And this share of the median power, for inputs that were silent.
const COMMON_DAMPING: f32 = 0.01;
/// The rows that are factorized, or rounded without blocks, between two matrix products.
const PANEL_ROWS: usize = 32;

/// Rows that are rounded in one sequence.
pub(crate) struct Sequence {
    /// The weight's rows, those with the strongest inputs first. The rows of a block stay together.
    pub(crate) order: Vec<usize>,
    /// Stretches of `order`. With blocks, each is one.
    pub(crate) panels: Vec<Range<usize>>,
    /// For each place in `order`, the share of each earlier row's error that it takes on.
    pub(crate) shares: Vec<f32>,
    /// For each place in `order`, what an error there costs once later rows have made up for it.
    pub(crate) costs: Vec<f32>,
    /// For each place in `order`, the power of the noise in its input. It is empty if the inputs are exact.
    pub(crate) noises: Vec<f32>,
}

/// How the rows of one weight make up for each other's errors.
pub struct Feedback {
    pub(crate) sequences: Vec<Sequence>,
}

impl Feedback {
    /// For exact inputs, and a weight in which `block` rows share their scales.
    pub fn new(moments: &Moments, block: Option<usize>) -> Self {
        Self::of(moments, block, &vec![0.0; moments.sums.len()], None)
    }

    /// For inputs with noise of these powers. If `is_centred`, the mean error is left for the bias to take.
    pub(crate) fn with_noise(moments: &Moments, noises: &[f32], is_centred: bool) -> Self {
        let means = if is_centred { moments.mean() } else { vec![0.0; noises.len()] };
        Self::of(moments, None, &means, Some(noises))
    }

    fn of(moments: &Moments, block: Option<usize>, means: &[f32], noises: Option<&[f32]>) -> Self {
        let sequence = |span: &Span| {
            let noises = noises.map(|noises| &noises[span.rows.clone()]);
            Sequence::new(span, &means[span.rows.clone()], noises, moments.count.max(1), block)
        };
        Self { sequences: moments.spans.iter().map(sequence).collect() }
    }
}

impl Sequence {
    fn new(span: &Span, means: &[f32], noises: Option<&[f32]>, count: usize, block: Option<usize>) -> Self {
        let width = means.len();
        let moment = |a: usize, b: usize| span.products[a.min(b) * width + a.max(b)] / count as f32;
        let covariance = |a: usize, b: usize| moment(a, b) - means[a] * means[b];
        // A variance that is tiny beside the mean has been lost to rounding.
        let powers: Vec<f32> = (0..width).map(|row| covariance(row, row).max(1e-3 * moment(row, row))).collect();
        let (order, panels) = strongest_first(&powers, block);

        let own_damping = OWN_DAMPING + SPARSE_DAMPING * width as f32 / count as f32;
        let common_damping = COMMON_DAMPING * typical(&powers);
        let backwards: Vec<usize> = order.iter().rev().copied().collect();
        let damping =
            |row: usize| own_damping * powers[row] + common_damping + noises.map_or(0.0, |noises| noises[row]);
        let dampings: Vec<f32> = backwards.iter().copied().map(damping).collect();
        let mut matrix = vec![0.0; width * width];
        for (place, line) in matrix.chunks_exact_mut(width).enumerate() {
            let row = backwards[place];
            line.iter_mut().zip(&backwards).skip(place).for_each(|(entry, &other)| *entry = covariance(row, other));
            line[place] = powers[row] + dampings[place];
        }
        factorize(&mut matrix, &dampings);
        // That turns the upper factor of the reversed order into the lower one of the true order.
        matrix.reverse();

        let mut costs = Vec::with_capacity(width);
        for (place, line) in matrix.chunks_exact_mut(width).enumerate() {
            let pivot = line[place];
            line[..place].iter_mut().for_each(|share| *share /= pivot);
            costs.push(pivot * pivot);
        }
        let noises = noises.map_or(Vec::new(), |noises| order.iter().map(|&row| noises[row]).collect());
        let order = order.into_iter().map(|row| span.rows.start + row).collect();
        Self { order, panels, shares: matrix, costs, noises }
    }

    /// What to take from the targets of rows in `order`, so that they answer less to the noise of their inputs.
    #[inline(always)]
    pub(crate) fn noise_offsets(&self, weights: &[f32], width: usize) -> Option<Vec<f32>> {
        if self.noises.is_empty() {
            return None;
        }
        let length = self.order.len();
        let mut offsets = weights.to_vec();
        for (row, noise) in offsets.chunks_exact_mut(width).zip(&self.noises) {
            row.iter_mut().for_each(|offset| *offset *= noise);
        }
        // Back substitution with the transposed shares.
        for panel in self.panels.iter().rev() {
            let (earlier, own) = offsets[..panel.end * width].split_at_mut(panel.start * width);
            for place in panel.clone().rev() {
                let (above, below) = own.split_at_mut((place - panel.start) * width);
                for (row, share) in above.chunks_exact_mut(width).zip(&self.shares[place * length + panel.start..]) {
                    add_scaled(row, -share, &below[..width]);
                }
            }
            let column = |column: usize| panel.clone().map(move |place| -self.shares[place * length + column]);
            let negated: Vec<f32> = (0..panel.start).flat_map(column).collect();
            let left: Vec<&[f32]> = negated.chunks_exact(panel.len()).collect();
            let right: Vec<&[f32]> = own.chunks_exact(width).collect();
            add_product(&left, Right::Rows(&right), earlier.chunks_exact_mut(width).collect());
        }
        for (row, cost) in offsets.chunks_exact_mut(width).zip(&self.costs) {
            row.iter_mut().for_each(|offset| *offset /= cost);
        }
        Some(offsets)
    }
}

/// The median of the powers that are not 0, or else 1.
fn typical(powers: &[f32]) -> f32 {
    let mut powers: Vec<f32> = powers.iter().copied().filter(|power| power.is_normal()).collect();
    powers.sort_by(f32::total_cmp);
    powers.get(powers.len() / 2).copied().unwrap_or(1.0)
}

fn strongest_first(powers: &[f32], block: Option<usize>) -> (Vec<usize>, Vec<Range<usize>>) {
    let stronger = |a: &usize, b: &usize| powers[*b].total_cmp(&powers[*a]);
    let mut rows: Vec<usize> = (0..powers.len()).collect();
    rows.chunks_mut(block.unwrap_or(powers.len())).for_each(|rows| rows.sort_by(stronger));
    let mut stretches: Vec<&[usize]> = rows.chunks(block.unwrap_or(PANEL_ROWS)).collect();
    stretches.sort_by(|a, b| stronger(&a[0], &b[0]));
    let mut end = 0;
    let panels = stretches.iter().map(|rows| {
        end += rows.len();
        end - rows.len()..end
    });
    (stretches.concat(), panels.collect())
}

/// Replaces the upper triangle of a symmetric matrix `M` by `R`, where `M = R'R`. No squared pivot is less than its
/// floor, which only rounding could cause.
fn factorize(matrix: &mut [f32], floors: &[f32]) {
    let width = floors.len();
    for start in (0..width).step_by(PANEL_ROWS) {
        let (done, rest) = matrix.split_at_mut(start * width);
        let height = PANEL_ROWS.min(width - start);
        let panel = &mut rest[..height * width];
        if start > 0 {
            let right: Vec<&[f32]> = done.chunks_exact(width).map(|row| &row[start..]).collect();
            let negated: Vec<f32> = (0..height).flat_map(|column| right.iter().map(move |row| -row[column])).collect();
            let left: Vec<&[f32]> = negated.chunks_exact(start).collect();
            add_product(
                &left,
                Right::Rows(&right),
                panel.chunks_exact_mut(width).map(|row| &mut row[start..]).collect(),
            );
        }
        vectorized(
            #[inline(always)]
            || {
                for place in start..start + height {
                    let (above, below) = panel.split_at_mut((place - start) * width);
                    let row = &mut below[place..width];
                    for earlier in above.chunks_exact(width) {
                        add_scaled(row, -earlier[place], &earlier[place..]);
                    }
                    let pivot = row[0].max(floors[place]).sqrt();
                    row.iter_mut().for_each(|entry| *entry /= pivot);
                    row[0] = pivot;
                }
            },
        );
    }
}
