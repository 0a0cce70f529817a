//! A histogram for each channel of an activation. Its bins grow with the magnitude, so it needs no range in advance,
//! and it tells the error of any range after any scaling of the channels.

use crate::grid::{Grid, Range, within};

/// A float without this many last bits names its bin, of which an octave then has four.
const BIN_SHIFT: u32 = 21;
/// The bins of one sign, from the channel's peak down. The last takes all that is smaller, and counts as 0.
const BINS: usize = 48;
const SIGN_BIT: u32 = 1 << 31;
/// Up to this many steps from 0, bins are so much finer than a grid that they tell which way values round.
const RESOLVED_STEPS: f32 = 2.0;
/// Places in a bin, as multiples of its middle.
const BIN_PLACES: [f32; 4] = [0.935, 0.978, 1.022, 1.065];

/// What quantization does to each channel.
pub struct ChannelErrors {
    /// The mean error.
    pub(crate) means: Vec<f32>,
    /// The mean square of that part of the error which does not depend on the value.
    pub(crate) powers: Vec<f32>,
}

#[derive(Clone)]
struct Channel {
    range: Range,
    /// The positive bins, then the negative ones.
    counts: [[f32; BINS]; 2],
}

impl Channel {
    fn top_bin(&self) -> u32 {
        bin_of(self.range.peak())
    }

    fn absorb(&mut self, other: &Self) {
        let mut sum = Self { range: self.range.with(other.range), counts: [[0.0; BINS]; 2] };
        for part in [&*self, other] {
            let shift = (sum.top_bin() - part.top_bin()) as usize;
            for (sums, counts) in sum.counts.iter_mut().zip(&part.counts) {
                sums.iter_mut().skip(shift).zip(counts).for_each(|(sum, count)| *sum += count);
            }
        }
        *self = sum;
    }
}

fn bin_of(value: f32) -> u32 {
    (value.to_bits() & !SIGN_BIT) >> BIN_SHIFT
}

/// How the values of each channel of a tensor are spread. The default has seen nothing.
#[derive(Clone, Default)]
pub struct Distribution {
    channels: Vec<Channel>,
    /// How many values each channel has had.
    count: f64,
    has_non_finite: bool,
}

impl Distribution {
    /// That of one tensor, in which `run` values in a row belong to each channel in turn. Values beyond
    /// `limits` count as those.
    pub fn of(values: &[f32], channel_count: usize, run: usize, limits: Option<Range>) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        if !crate::matrix::is_finite(values) {
            return Self { has_non_finite: true, ..Self::default() };
        }
        if let Some(Range { low, high }) = limits {
            let limited: Vec<f32> = values.iter().map(|&value| within(value, low, high)).collect();
            return Self::of(&limited, channel_count, run, None);
        }
        let ranges = ranges_of(values, channel_count, run);
        let tops: Vec<u32> = ranges.iter().map(|range| bin_of(range.peak())).collect();
        let mut counts = vec![[[0u32; BINS]; 2]; channel_count];
        let count = |counts: &mut [[u32; BINS]; 2], top: u32, value: f32| {
            let depth = ((top - bin_of(value)) as usize).min(BINS - 1);
            counts[usize::from(value.is_sign_negative())][depth] += 1;
        };
        for item in values.chunks_exact(channel_count * run) {
            for ((counts, &top), values) in counts.iter_mut().zip(&tops).zip(item.chunks_exact(run)) {
                values.iter().for_each(|&value| count(counts, top, value));
            }
        }
        let channel = |(range, counts): (Range, [[u32; BINS]; 2])| Channel {
            range,
            counts: counts.map(|side| side.map(|count| count as f32)),
        };
        let channels = ranges.into_iter().zip(counts).map(channel).collect();
        Self { channels, count: (values.len() / channel_count) as f64, has_non_finite: false }
    }

    /// Adds what another one of the same tensor has seen.
    pub fn absorb(&mut self, other: &Self) {
        self.has_non_finite |= other.has_non_finite;
        self.count += other.count;
        if self.channels.is_empty() {
            self.channels.clone_from(&other.channels);
        } else {
            self.channels.iter_mut().zip(&other.channels).for_each(|(own, other)| own.absorb(other));
        }
    }

    /// That of two parts of the samples together.
    pub fn of_both([first, second]: &[Self; 2]) -> Self {
        let mut whole = first.clone();
        whole.absorb(second);
        whole
    }

    /// Whether an infinity or a NaN has been seen.
    pub fn has_non_finite(&self) -> bool {
        self.has_non_finite
    }

    /// The range of all channels together.
    pub fn range(&self) -> Range {
        self.ranges().fold(Range::default(), Range::with)
    }

    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range> {
        self.channels.iter().map(|channel| channel.range)
    }

    /// Calls `visit` with a channel, a value, and the share of the channel's values that lie near it. Zeros are left out.
    #[inline(always)]
    pub(crate) fn for_each_bin(&self, mut visit: impl FnMut(usize, f32, f32)) {
        let share = (1.0 / self.count) as f32;
        for (index, channel) in self.channels.iter().enumerate() {
            let top = channel.top_bin();
            for (counts, extreme) in channel.counts.iter().zip([channel.range.high, channel.range.low]) {
                if extreme == 0.0 {
                    continue;
                }
                // The extreme is known exactly, and decides what clipping costs.
                visit(index, extreme, share);
                let mut visited = 1.0;
                for (bin, &count) in (0..=top).rev().zip(&counts[..BINS - 1]).filter(|(_, count)| **count > 0.0) {
                    let middle = f32::from_bits((bin << BIN_SHIFT) | (1 << (BIN_SHIFT - 1)));
                    visit(index, middle.min(extreme.abs()).copysign(extreme), (count - visited) * share);
                    visited = 0.0;
                }
            }
        }
    }

    /// The errors of the channels on a grid, once they are divided by their factors.
    pub fn errors(&self, factors: Option<&[f32]>, grid: Grid) -> ChannelErrors {
        let mut means = vec![0.0; self.channels.len()];
        let mut powers = means.clone();
        let Range { low, high } = grid.range();
        self.for_each_bin(|channel, value, share| {
            let value = factors.map_or(value, |factors| value / factors[channel]);
            let error = if value.abs() < RESOLVED_STEPS * grid.scale {
                let errors = BIN_PLACES.map(|place| grid.round_trip(value * place) - value * place);
                errors.iter().sum::<f32>() / BIN_PLACES.len() as f32
            } else {
                within(value, low, high) - value
            };
            means[channel] += share * error;
            if value.abs() > grid.scale / 2.0 {
                powers[channel] += share * grid.step_at(value).powi(2) / 12.0;
            }
        });
        ChannelErrors { means, powers }
    }

    /// The mean square of each channel.
    pub(crate) fn powers(&self) -> Vec<f64> {
        let mut powers = vec![0.0; self.channels.len()];
        self.for_each_bin(|channel, value, share| powers[channel] += f64::from(share) * f64::from(value).powi(2));
        powers
    }
}

fn ranges_of(values: &[f32], channel_count: usize, run: usize) -> Vec<Range> {
    const LANES: usize = 16;
    let widen = |range: &mut Range, value: f32| {
        range.low = if value < range.low { value } else { range.low };
        range.high = if value > range.high { value } else { range.high };
    };
    let mut ranges = vec![Range::default(); channel_count];
    for item in values.chunks_exact(channel_count * run) {
        if run == 1 {
            ranges.iter_mut().zip(item).for_each(|(range, &value)| widen(range, value));
            continue;
        }
        for (range, values) in ranges.iter_mut().zip(item.chunks_exact(run)) {
            let (chunks, rest) = values.as_chunks::<LANES>();
            let mut lanes = [*range; LANES];
            for chunk in chunks {
                lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| widen(lane, value));
            }
            *range = lanes.into_iter().fold(*range, Range::with);
            rest.iter().for_each(|&value| widen(range, value));
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_of_any_size_sum_to_the_whole() {
        let values: Vec<f32> = (0..400).map(|index| (index as f32 - 30.0).powi(3) * [1.0, -1e-6][index % 2]).collect();
        let whole = Distribution::of(&values, 2, 1, None);
        let mut sum = Distribution::default();
        values.chunks(40).for_each(|part| sum.absorb(&Distribution::of(part, 2, 1, None)));
        assert_eq!((sum.range(), sum.powers()), (whole.range(), whole.powers()));
        let power = values.iter().step_by(2).map(|&value| f64::from(value).powi(2)).sum::<f64>() / 200.0;
        assert!((whole.powers()[0] / power - 1.0).abs() < 0.05);
    }
}
