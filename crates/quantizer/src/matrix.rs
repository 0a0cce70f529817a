//! The weight of any convolution or matrix product, in one layout.

use surgec_kernels::{Right, add_product};

use crate::grid::within;
use crate::patches::Patches;

/// A column for each output of a group, and a row for each tap of each input channel. Groups lie below each other.
#[derive(Clone)]
pub struct Matrix {
    pub(crate) values: Vec<f32>,
    pub(crate) columns: usize,
    pub(crate) groups: usize,
    /// The rows of one input channel.
    pub(crate) taps: usize,
}

impl Matrix {
    /// `values` are by rows, and must not be empty.
    pub fn new(values: Vec<f32>, columns: usize, groups: usize, taps: usize) -> Self {
        Self { values, columns, groups, taps }
    }

    /// Reads a tensor in which `run` values in a row belong to each column in turn.
    pub fn of_runs(tensor: &[f32], run: usize, columns: usize, groups: usize, taps: usize) -> Self {
        Self::new(transposed(tensor, columns, run), columns, groups, taps)
    }

    /// The largest magnitude among some values. It is not finite if one of them is not.
    pub fn peak_of(values: &[f32]) -> f32 {
        f32::from_bits(values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0))
    }

    /// The rows of one group.
    pub(crate) fn depth(&self) -> usize {
        self.values.len() / self.columns / self.groups
    }

    /// Multiplies the rows of each input channel with its factor.
    pub fn scale_channels(&mut self, factors: &[f32]) {
        for (rows, factor) in self.values.chunks_exact_mut(self.taps * self.columns).zip(factors) {
            rows.iter_mut().for_each(|value| *value *= factor);
        }
    }

    /// The sum of the squares of each input channel's weights.
    pub(crate) fn channel_powers(&self) -> impl Iterator<Item = f64> {
        let channels = self.values.chunks_exact(self.taps * self.columns);
        channels.map(|rows| rows.iter().map(|&value| f64::from(value).powi(2)).sum())
    }

    /// The noise that rounding each column to `top` levels would cause, once the channels are multiplied by `factors`.
    /// `powers` are the mean squares of the inputs before they are divided by those.
    pub(crate) fn rounding_noise(&self, factors: &[f32], powers: &[f64], top: f32) -> f64 {
        let channels = self.depth() / self.taps;
        let groups = self.values.chunks_exact(self.depth() * self.columns);
        let noise_of = |((group, factors), powers): ((&[f32], &[f32]), &[f64])| {
            let mut peaks = vec![0.0f32; self.columns];
            for (index, row) in group.chunks_exact(self.columns).enumerate() {
                let factor = factors[index / self.taps];
                peaks.iter_mut().zip(row).for_each(|(peak, value)| *peak = peak.max(value.abs() * factor));
            }
            let of_steps: f64 = peaks.iter().map(|peak| f64::from(peak / top).powi(2) / 12.0).sum();
            let of_inputs: f64 = powers.iter().zip(factors).map(|(power, &by)| power / f64::from(by).powi(2)).sum();
            of_steps * of_inputs * self.taps as f64
        };
        groups.zip(factors.chunks_exact(channels)).zip(powers.chunks_exact(channels)).map(noise_of).sum()
    }

    /// All outputs for each patch.
    pub fn apply(&self, patches: &Patches) -> Vec<f32> {
        let (depth, outputs) = (self.depth(), self.groups * self.columns);
        let mut results = vec![0.0; patches.count() * outputs];
        for (group, weights) in self.values.chunks_exact(depth * self.columns).enumerate() {
            let left: Vec<&[f32]> = patches.rows().map(|patch| &patch[group * depth..][..depth]).collect();
            let right: Vec<&[f32]> = weights.chunks_exact(self.columns).collect();
            let sums = results.chunks_exact_mut(outputs).map(|row| &mut row[group * self.columns..][..self.columns]);
            add_product(&left, Right::Rows(&right), sums.collect());
        }
        results
    }

    /// How far another matrix is from this one.
    pub fn noise_of(&self, other: &Self) -> Noise {
        Noise::between(&self.values, &other.values, &[])
    }
}

/// The sums of the squares of some wanted values, and of their errors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    pub signal: f64,
    pub noise: f64,
}

impl Noise {
    /// `shifts`, if there are any, are added to `got` over and over. Wanted values that are not finite do not count.
    pub fn between(wanted: &[f32], got: &[f32], shifts: &[f32]) -> Self {
        let mut sum = Self::default();
        if shifts.is_empty() {
            vectorized(
                #[inline(always)]
                || sum = Self::in_lanes(wanted, got),
            );
            return sum;
        }
        for (wanted, got) in wanted.chunks(shifts.len()).zip(got.chunks(shifts.len())) {
            let shifted: Vec<f32> = got.iter().zip(shifts).map(|(have, shift)| have + shift).collect();
            sum += Self::between(wanted, &shifted, &[]);
        }
        sum
    }

    /// Independent sums vectorize, and give the same bits at any width of vectors.
    #[inline(always)]
    fn in_lanes(wanted: &[f32], got: &[f32]) -> Self {
        const LANES: usize = 16;
        let mut signals = [0.0; LANES];
        let mut noises = [0.0; LANES];
        let mut add = |lane: usize, want: f32, have: f32| {
            let counts = want.is_finite();
            signals[lane] += f64::from(if counts { want } else { 0.0 }).powi(2);
            noises[lane] += f64::from(if counts { have - want } else { 0.0 }).powi(2);
        };
        let (wanted_chunks, wanted_rest) = wanted.as_chunks::<LANES>();
        let (got_chunks, got_rest) = got.as_chunks::<LANES>();
        for (wanted, got) in wanted_chunks.iter().zip(got_chunks) {
            for lane in 0..LANES {
                add(lane, wanted[lane], got[lane]);
            }
        }
        wanted_rest.iter().zip(got_rest).for_each(|(&want, &have)| add(0, want, have));
        Self { signal: signals.iter().sum(), noise: noises.iter().sum() }
    }

    /// That of keeping values within two bounds.
    pub fn of_clipping(values: &[f32], low: f32, high: f32) -> Self {
        let clipped: Vec<f32> = values.iter().map(|&value| within(value, low, high)).collect();
        Self::between(values, &clipped, &[])
    }

    /// The root of the ratio of noise to signal.
    pub fn relative(self) -> Option<f64> {
        (self.signal > 0.0).then(|| (self.noise / self.signal).sqrt())
    }
}

impl std::ops::AddAssign for Noise {
    fn add_assign(&mut self, other: Self) {
        self.signal += other.signal;
        self.noise += other.noise;
    }
}

pub(crate) fn is_finite(values: &[f32]) -> bool {
    // Without an early exit, the loop is vectorized.
    values.iter().fold(true, |all, value| all & value.is_finite())
}

/// Transposes each of the matrices that lie in `values` one after the other.
pub(crate) fn transposed<T: Copy>(values: &[T], rows: usize, columns: usize) -> Vec<T> {
    const BAND: usize = 16;
    let mut results = values.to_vec();
    if rows <= 1 || columns <= 1 {
        return results;
    }
    for (matrix, result) in values.chunks_exact(rows * columns).zip(results.chunks_exact_mut(rows * columns)) {
        for (band, band_rows) in matrix.chunks(BAND * columns).enumerate() {
            for (column, line) in result.chunks_exact_mut(rows).enumerate() {
                let places = line[band * BAND..].iter_mut();
                places.zip(band_rows.chunks_exact(columns)).for_each(|(place, row)| *place = row[column]);
            }
        }
    }
    results
}

/// `sums += factor * values`
#[inline(always)]
pub(crate) fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// Runs an `#[inline(always)]` closure with the processor's widest vectors. Asking for `FnOnce` matters: any other
/// closure is called through a shim, which is not inlined if it is large, and so gets no vectors.
#[inline(always)]
pub(crate) fn vectorized<T>(task: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(task)
}
