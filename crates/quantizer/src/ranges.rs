//! The range of an activation, and the factors that even out its channels.
//!
//! Each candidate is fitted to one half of the samples and judged on the other, by the noise that it would cause in the
//! results of the layers that read the activation. That shows a channel which would overflow on new data.

use crate::distribution::Distribution;
use crate::grid::{Grid, Levels, Range};
use crate::matrix::Matrix;

/// Errors of clipping have one sign and come together, while those of rounding cancel in the layers that follow.
const CLIPPING_COST: f64 = 2.0;
/// The share of the weights' rounding noise that error feedback usually leaves.
const NOISE_AFTER_FEEDBACK: f64 = 0.3;
/// Smoothing that is free must still lower the noise to this share.
const LEAST_IMPROVEMENT: f64 = 0.95;
/// How much wider than the best range for some samples a range for others may be made.
const HEADROOMS: [f32; 6] = [1.0, 1.1, 1.25, 1.45, 1.7, 2.0];
/// The search for a bound shrinks it this often, each time by [`SHRINK`].
const SHRINKS: usize = 64;
const SHRINK: f32 = 0.94;
/// No channel is amplified more than this, so that folded weights stay of ordinary size.
const MOST_AMPLIFICATION: f32 = 1024.0;
/// FP8 loses nothing by a wide range.
const FLOAT8_HEADROOM: f32 = 1.5;

/// A way to make factors: `peak^strength / weight^balance`, for the channel's peak and the norm of its weights.
#[derive(Clone, Copy)]
struct Smoothing {
    strength: f32,
    balance: f32,
    /// A channel is amplified only until its noise falls to this share of the mean. More would gain little, and a
    /// channel that was quiet by chance would overflow.
    floor: f64,
}

fn smoothings() -> impl Iterator<Item = Smoothing> {
    let exponents = [(0.3, 0.0), (0.5, 0.0), (0.75, 0.0), (1.0, 0.0), (0.5, 0.5), (0.75, 0.25)];
    exponents.into_iter().flat_map(|(strength, balance)| [0.1, 0.6].map(|floor| Smoothing { strength, balance, floor }))
}

/// A tensor to quantize, and what reads it.
pub struct Activation<'a> {
    /// Its distributions on two halves of the samples. One may be empty.
    pub halves: &'a [Distribution; 2],
    /// The weights that multiply it, which take on its factors.
    pub weights: Vec<Matrix>,
    /// If there are none: those that multiply what is computed from each channel.
    pub later_weights: Vec<Matrix>,
    /// Whether anything else reads it in its quantized form.
    pub has_others: bool,
}

/// How to quantize some activations that have the same channels.
pub struct Choice {
    /// What each channel is divided by first.
    pub factors: Option<Vec<f32>>,
    pub grids: Vec<ChosenGrid>,
}

/// The grid of one activation.
#[derive(Clone, Copy)]
pub struct ChosenGrid {
    pub grid: Grid,
    /// Whether values that were seen lie outside it.
    pub clips: bool,
}

/// Chooses one set of factors, and a grid for each activation. `least_gain` is given if the channels may be scaled: it
/// is the noise that this must remove, as a share of the signal.
pub fn choose_ranges(
    activations: &[Activation],
    levels: Levels,
    weight_levels: Levels,
    least_gain: Option<f64>,
) -> Choice {
    let subjects: Vec<Subject> = activations.iter().map(Subject::new).collect();
    if levels == Levels::Float8 {
        let grid = |subject: &Subject| Grid::covering(subject.whole.range().times(FLOAT8_HEADROOM), levels);
        let grids = subjects.iter().map(|subject| ChosenGrid { grid: grid(subject), clips: false });
        return Choice { factors: None, grids: grids.collect() };
    }
    let search = Search { subjects, levels, weight_levels };
    let mut best = search.judge(None);
    // Without a second half, nothing would show that a channel overflows.
    if let Some(least_gain) = least_gain.filter(|_| search.subjects.iter().all(Subject::is_split)) {
        let bar = (best.noise * LEAST_IMPROVEMENT).min(best.noise - least_gain);
        let trials = smoothings().filter(|_| bar > 0.0).map(|smoothing| search.judge(Some(smoothing)));
        best = trials.filter(|trial| trial.noise < bar).min_by(|a, b| a.noise.total_cmp(&b.noise)).unwrap_or(best);
    }
    let factors = search.factors(None, best.smoothing);
    let chosen = |(subject, headroom): (&Subject, f32)| {
        let pool = Pool::of(&subject.whole, &factors, &subject.importance);
        let grid = Grid::covering(pool.best_range(levels).times(headroom), levels);
        let clips = pool.range.high > grid.range().high + grid.scale || pool.range.low < grid.range().low - grid.scale;
        ChosenGrid { grid, clips }
    };
    let grids = search.subjects.iter().zip(best.headrooms).map(chosen).collect();
    Choice { factors: best.smoothing.map(|_| factors), grids }
}

/// An activation, with what the search derives from it.
struct Subject<'a> {
    activation: &'a Activation<'a>,
    whole: Distribution,
    powers: Vec<f64>,
    /// How much noise in the readers' results a unit of noise in each channel causes.
    importance: Vec<f64>,
    /// The power of those results.
    signal: f64,
}

impl<'a> Subject<'a> {
    fn new(activation: &'a Activation) -> Self {
        let whole = Distribution::of_both(activation.halves);
        let powers = whole.powers();
        let importance = importance(activation, powers.len());
        let signal: f64 = importance.iter().zip(&powers).map(|(importance, power)| importance * power).sum();
        Self { activation, whole, powers, importance, signal: signal.max(f64::MIN_POSITIVE) }
    }

    fn is_split(&self) -> bool {
        self.activation.halves.iter().all(|half| half.range().peak() > 0.0)
    }

    /// One half of the samples if there are two, and else all.
    fn seen(&self, half: Option<usize>) -> &Distribution {
        half.filter(|_| self.is_split()).map_or(&self.whole, |half| &self.activation.halves[half])
    }
}

fn importance(activation: &Activation, channel_count: usize) -> Vec<f64> {
    let mut importance = vec![0.0; channel_count];
    for weight in activation.weights.iter().chain(&activation.later_weights) {
        importance.iter_mut().zip(weight.channel_powers()).for_each(|(sum, power)| *sum += power);
    }
    let mean = importance.iter().sum::<f64>() / channel_count as f64;
    let of_others = match mean > 0.0 {
        true if activation.has_others => mean,
        true => mean * f64::from(f32::EPSILON),
        false => 1.0,
    };
    importance.into_iter().map(|own| own + of_others).collect()
}

struct Search<'a> {
    subjects: Vec<Subject<'a>>,
    levels: Levels,
    weight_levels: Levels,
}

struct Trial {
    smoothing: Option<Smoothing>,
    /// One for each activation.
    headrooms: Vec<f32>,
    /// The sum of their ratios of noise to signal.
    noise: f64,
}

impl Search<'_> {
    fn judge(&self, smoothing: Option<Smoothing>) -> Trial {
        let fitted_factors = [0, 1].map(|half| self.factors(Some(half), smoothing));
        let final_factors = self.factors(None, smoothing);
        let (_, top) = self.weight_levels.bounds();
        let mut trial = Trial { smoothing, headrooms: Vec::new(), noise: 0.0 };
        for subject in &self.subjects {
            let mut noises = [0.0; HEADROOMS.len()];
            for (half, factors) in fitted_factors.iter().enumerate() {
                let range = Pool::of(subject.seen(Some(half)), factors, &subject.importance).best_range(self.levels);
                let other_half = Pool::of(subject.seen(Some(1 - half)), factors, &subject.importance);
                for (noise, headroom) in noises.iter_mut().zip(HEADROOMS) {
                    *noise += other_half.noise(Grid::covering(range.times(headroom), self.levels)) / 2.0;
                }
            }
            let trials = noises.into_iter().zip(HEADROOMS);
            let (noise, headroom) = trials.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, 1.0));
            let weights = subject.activation.weights.iter();
            let of_weights: f64 =
                weights.map(|weight| weight.rounding_noise(&final_factors, &subject.powers, top)).sum();
            trial.noise += (noise + NOISE_AFTER_FEEDBACK * of_weights) / subject.signal;
            trial.headrooms.push(headroom);
        }
        trial
    }

    /// Those that one half of the samples suggests, or all of them. The largest is 1.
    fn factors(&self, half: Option<usize>, smoothing: Option<Smoothing>) -> Vec<f32> {
        let count = self.subjects.first().map_or(0, |subject| subject.powers.len());
        let Some(Smoothing { strength, balance, floor }) = smoothing else { return vec![1.0; count] };
        // Each activation gets a scale of its own, so peaks count as shares of its largest.
        let mut peaks = vec![0.0f64; count];
        let mut importance = vec![0.0; count];
        for subject in &self.subjects {
            let seen = subject.seen(half);
            let top = f64::from(seen.range().peak());
            for (channel, range) in seen.ranges().enumerate() {
                peaks[channel] = peaks[channel].max(f64::from(range.peak()) / top);
                importance[channel] += subject.importance[channel] * top * top / subject.signal;
            }
        }
        let channels = || peaks.iter().zip(&importance);
        let mean_noise = channels().map(|(peak, weight)| weight * peak * peak).sum::<f64>() / count as f64;
        let mean_importance = importance.iter().sum::<f64>() / count as f64;
        let factor = |(peak, importance): (&f64, &f64)| {
            let peak = peak.max((floor * mean_noise / importance).sqrt()).min(1.0);
            let weight = (importance / mean_importance).sqrt().max(1.0 / f64::from(MOST_AMPLIFICATION).sqrt());
            (peak.powf(strength.into()) / weight.powf(balance.into())) as f32
        };
        let factors: Vec<f32> = channels().map(factor).collect();
        let largest = factors.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        factors.into_iter().map(|factor| (factor / largest).max(1.0 / MOST_AMPLIFICATION)).collect()
    }
}

/// The scaled values of all channels in one histogram, weighted by what their noise costs.
struct Pool {
    range: Range,
    /// A value, and its weight.
    points: Vec<(f32, f64)>,
}

impl Pool {
    /// A float without this many last bits names its bin, of which an octave then has 16.
    const BIN_SHIFT: u32 = 19;
    const BINS: usize = 256;

    fn of(seen: &Distribution, factors: &[f32], importance: &[f64]) -> Self {
        let inverses: Vec<f32> = factors.iter().map(|factor| 1.0 / factor).collect();
        let scaled = seen.ranges().zip(&inverses).map(|(range, &inverse)| range.times(inverse));
        let range = scaled.fold(Range::default(), Range::with);
        let bin_of = |value: f32| (value.abs().to_bits() >> Self::BIN_SHIFT) as usize;
        let top = bin_of(range.peak());
        let mut bins = [[(0.0, 0.0); Self::BINS]; 2];
        seen.for_each_bin(|channel, value, share| {
            let value = value * inverses[channel];
            let weight = f64::from(share) * importance[channel] * f64::from(factors[channel]).powi(2);
            let depth = top.saturating_sub(bin_of(value)).min(Self::BINS - 1);
            let (weighted_values, weights) = &mut bins[usize::from(value < 0.0)][depth];
            *weighted_values += weight * f64::from(value);
            *weights += weight;
        });
        let filled = bins.as_flattened().iter().filter(|(_, weight)| *weight > 0.0);
        Self { range, points: filled.map(|&(sum, weight)| ((sum / weight) as f32, weight)).collect() }
    }

    fn noise(&self, grid: Grid) -> f64 {
        let Range { low, high } = grid.range();
        let of_rounding = f64::from(grid.scale).powi(2) / 12.0;
        let noise_at = |value: f32| match value.abs() < grid.scale / 2.0 {
            true => f64::from(value).powi(2),
            false => of_rounding + CLIPPING_COST * f64::from((value - high).max(low - value).max(0.0)).powi(2),
        };
        self.points.iter().map(|&(value, weight)| weight * noise_at(value)).sum()
    }

    fn best_range(&self, levels: Levels) -> Range {
        let best = |range_at: &dyn Fn(f32) -> Range| {
            let shares = std::iter::successors(Some(1.0), |share| Some(share * SHRINK)).take(SHRINKS);
            let trials = shares.map(range_at).map(|range| (self.noise(Grid::covering(range, levels)), range));
            trials.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(self.range, |(_, range)| range)
        };
        if !matches!(levels, Levels::Unsigned { .. }) || self.range.low == 0.0 || self.range.high == 0.0 {
            return best(&|share| self.range.times(share));
        }
        let with_best_high = |range| best(&|share| Range { high: self.range.high * share, ..range });
        let with_best_low = |range| best(&|share| Range { low: self.range.low * share, ..range });
        with_best_high(with_best_low(with_best_high(self.range)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT8: Levels = Levels::Signed { low: -128.0, high: 127.0 };

    /// Two channels with these peaks.
    fn half(peaks: [f32; 2], seed: u64) -> Distribution {
        let mut rng = fastrand::Rng::with_seed(seed);
        let values: Vec<f32> = (0..4000).map(|index| (rng.f32() * 2.0 - 1.0) * peaks[index % 2]).collect();
        Distribution::of(&values, 2, 1, None)
    }

    fn choice(halves: [Distribution; 2]) -> Choice {
        let weights = vec![Matrix::new(vec![0.01, 1.0], 1, 2, 1)];
        let activation = Activation { halves: &halves, weights, later_weights: Vec::new(), has_others: false };
        choose_ranges(&[activation], INT8, INT8, Some(0.0))
    }

    #[test]
    fn a_narrow_channel_with_large_weights_is_amplified() {
        let factors = choice([half([100.0, 1.0], 1), half([100.0, 1.0], 2)]).factors.unwrap();
        assert!(factors[0] == 1.0 && factors[1] < 0.02, "{factors:?}");
    }

    #[test]
    fn a_channel_that_is_narrow_by_chance_is_left_alone() {
        assert!(choice([half([100.0, 1.0], 1), half([100.0, 90.0], 2)]).factors.is_none());
    }
}
