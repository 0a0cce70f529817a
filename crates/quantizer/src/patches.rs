//! Samples of what a weight multiplies: rows of a matrix, or the windows of a convolution.

use crate::grid::Grid;

/// How a convolution's window moves along one axis.
#[derive(Clone, Copy, Debug)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the input.
    pub pad: isize,
}

/// Vectors with an entry for each row of a [`Matrix`](crate::Matrix). The default has none.
#[derive(Clone, Default)]
pub struct Patches {
    values: Vec<f32>,
    width: usize,
}

/// At most `most` of `count` places, spread evenly. The data seeds the draw, so that it differs between samples.
fn draw(count: usize, most: usize, values: &[f32]) -> impl Iterator<Item = usize> + use<> {
    let probes = values.iter().step_by(values.len() / 61 + 1);
    let mut rng =
        fastrand::Rng::with_seed(probes.fold(0, |seed: u64, value| seed.rotate_left(7) ^ u64::from(value.to_bits())));
    let drawn = count.min(most) as u64;
    let bound = move |index: u64| index * count as u64 / drawn;
    (0..drawn).map(move |index| rng.u64(bound(index)..bound(index + 1)) as usize)
}

impl Patches {
    /// One patch.
    pub(crate) fn one(values: Vec<f32>) -> Self {
        Self { width: values.len(), values }
    }

    /// At most `most` rows of a matrix.
    pub fn of_rows(values: &[f32], width: usize, most: usize) -> Self {
        let mut rows = Vec::with_capacity(values.len().min(most * width));
        for row in draw(values.len() / width, most, values) {
            rows.extend_from_slice(&values[row * width..][..width]);
        }
        Self { values: rows, width }
    }

    /// At most `most` windows of a batch of images.
    pub fn of_windows(images: &[f32], channels: usize, axes: &[WindowAxis], most: usize) -> Self {
        let plane: usize = axes.iter().map(|axis| axis.input).product();
        let places: usize = axes.iter().map(|axis| axis.output).product();
        let width = channels * axes.iter().map(|axis| axis.kernel).product::<usize>();
        let count = images.len().checked_div(channels * plane).unwrap_or(0) * places;
        let mut values = Vec::with_capacity(count.min(most) * width);
        for place in draw(count, most, images) {
            let offsets = tap_offsets(axes, place % places);
            let image = &images[place / places * channels * plane..][..channels * plane];
            for channel in image.chunks_exact(plane) {
                values.extend(offsets.iter().map(|offset| offset.map_or(0.0, |offset| channel[offset])));
            }
        }
        Self { values, width }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.values.len().checked_div(self.width).unwrap_or(0)
    }

    /// Whether there is no infinity and no NaN.
    pub(crate) fn is_finite(&self) -> bool {
        crate::matrix::is_finite(&self.values)
    }

    pub(crate) fn values(&self) -> &[f32] {
        &self.values
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.width.max(1))
    }

    /// Adds at most `most` of some others, unless one of them is not finite.
    pub fn extend(&mut self, other: &Self, most: usize) {
        if other.count() > 0 && other.is_finite() {
            self.width = other.width;
            self.values.extend(Self::of_rows(&other.values, other.width, most).values);
        }
    }

    /// Divides the entries of each input channel by its factor.
    pub(crate) fn divide_channels(&mut self, factors: &[f32]) {
        let taps = (self.width / factors.len()).max(1);
        for (entries, factor) in self.values.chunks_exact_mut(taps).zip(factors.iter().cycle()) {
            entries.iter_mut().for_each(|entry| *entry /= factor);
        }
    }

    /// Quantizes and dequantizes each entry.
    pub(crate) fn round(&mut self, grid: Grid) {
        self.values = surgec_kernels::map(
            &self.values,
            #[inline(always)]
            |value| grid.round_trip(value),
        );
    }
}

/// Where in a plane each tap of the window at this place reads, unless that is in the padding.
fn tap_offsets(axes: &[WindowAxis], place: usize) -> Vec<Option<usize>> {
    let mut offsets = vec![Some(0)];
    let mut places_after: usize = axes.iter().map(|axis| axis.output).product();
    for axis in axes {
        places_after /= axis.output;
        let start = (place / places_after % axis.output * axis.stride) as isize - axis.pad;
        let at =
            |tap: usize| usize::try_from(start + (tap * axis.dilation) as isize).ok().filter(|&at| at < axis.input);
        let widen = |&outer: &Option<usize>| (0..axis.kernel).map(move |tap| Some(outer? * axis.input + at(tap)?));
        offsets = offsets.iter().flat_map(widen).collect();
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_follow_strides_and_padding() {
        let rows = WindowAxis { input: 2, output: 1, kernel: 2, stride: 1, dilation: 1, pad: 0 };
        let columns = WindowAxis { input: 3, output: 2, kernel: 2, stride: 2, dilation: 1, pad: 1 };
        let patches = Patches::of_windows(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1, &[rows, columns], 9);
        assert_eq!(patches.values, [0.0, 1.0, 0.0, 4.0, 2.0, 3.0, 5.0, 6.0]);
    }
}
