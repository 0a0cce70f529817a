//! A window on concrete sizes: which elements of an image each place of the window reads.

use std::ops::Range;

use surgec_ir::Dim;
use surgec_kernels::{Axis, Phases};

use super::kernel::Real;
use super::window::Window;
use crate::operator::{Eval, OpError, OpResult};

/// Elements in one tile of unfolded patches, so that it stays in the cache.
const TILE_ELEMENTS: usize = 1 << 19;
/// Narrower tiles would starve the matrix product.
const LEAST_TILE_WIDTH: usize = 64;

/// One spatial axis. Place `p` and tap `t` read the image at `p * stride + t * dilation - before`.
#[derive(Clone, Copy)]
pub(super) struct SweepAxis {
    pub(super) image: i64,
    pub(super) places: i64,
    pub(super) kernel: i64,
    pub(super) stride: i64,
    pub(super) dilation: i64,
    pub(super) before: i64,
}

impl SweepAxis {
    pub(super) fn coordinate(&self, place: i64, tap: i64) -> i64 {
        place * self.stride + tap * self.dilation - self.before
    }

    /// The taps of a place that read inside the image.
    pub(super) fn taps_inside(&self, place: i64) -> Range<i64> {
        self.steps_inside(self.coordinate(place, 0), self.dilation, self.kernel)
    }

    /// The places at which a tap reads inside the image.
    fn places_inside(&self, tap: i64) -> Range<i64> {
        self.steps_inside(self.coordinate(0, tap), self.stride, self.places)
    }

    /// The `i` in `0..count` for which `start + i * step` is inside the image.
    fn steps_inside(&self, start: i64, step: i64, count: i64) -> Range<i64> {
        let first_from = |bound: i64| (bound - start + step - 1).div_euclid(step).clamp(0, count);
        first_from(0)..first_from(self.image)
    }
}

/// Neighbouring places at which one tap reads inside the image.
pub(super) struct TapRun {
    pub(super) tap: usize,
    /// The places, counted from the start of the tile.
    pub(super) places: Range<usize>,
    /// Where the first place reads.
    pub(super) source: usize,
    /// How much further each next place reads.
    pub(super) step: usize,
}

impl TapRun {
    /// Combines what the run reads from an image into its places of a tile.
    #[inline]
    pub(super) fn gather<T: Real>(&self, image: &[T], tile: &mut [T], combine: impl Fn(T, T) -> T) {
        let tile = &mut tile[self.places.clone()];
        let image = &image[self.source..];
        if self.step == 1 {
            tile.iter_mut().zip(image).for_each(|(own, &value)| *own = combine(*own, value));
        } else {
            tile.iter_mut().zip(image.iter().step_by(self.step)).for_each(|(own, &value)| *own = combine(*own, value));
        }
    }

    /// Adds the run's places of a tile to the image.
    #[inline]
    pub(super) fn scatter<T: Real>(&self, tile: &[T], image: &mut [T]) {
        let targets = image[self.source..].iter_mut().step_by(self.step);
        targets.zip(&tile[self.places.clone()]).for_each(|(sum, &value)| *sum += value);
    }
}

/// All axes, with the number of elements in an image, of places, and of taps.
pub(super) struct Sweep {
    pub(super) axes: Vec<SweepAxis>,
    pub(super) image: usize,
    pub(super) places: usize,
    pub(super) taps: usize,
}

impl Sweep {
    /// The window reads the input and has a place for each output.
    pub(super) fn forward(cx: &mut Eval, window: &Window) -> OpResult<Self> {
        Self::new(cx, window, window.input(), window.output())
    }

    /// The window has a place for each input and writes the output.
    pub(super) fn backward(cx: &mut Eval, window: &Window) -> OpResult<Self> {
        Self::new(cx, window, window.output(), window.input())
    }

    fn new(cx: &mut Eval, window: &Window, image: &[Dim], places: &[Dim]) -> OpResult<Self> {
        // With every number below 2^31, no coordinate overflows.
        let small = |value: Dim| value.as_int().filter(|value| (0..1 << 31).contains(value)).ok_or(OpError::OverBudget);
        let pads = window.pads().ok_or_else(|| OpError::Unsupported("runtimes do not agree on its padding".into()))?;
        let axes = (0..image.len()).map(|axis| {
            Ok(SweepAxis {
                image: small(image[axis])?,
                places: small(places[axis])?,
                kernel: small(window.kernel()[axis].into())?,
                stride: small(window.strides()[axis].into())?,
                dilation: small(window.dilations()[axis].into())?,
                before: small(pads[axis].into())?,
            })
        });
        let axes = axes.collect::<OpResult<Vec<_>>>()?;
        let mut count =
            |size: fn(&SweepAxis) -> i64| cx.reserve(&axes.iter().map(|axis| size(axis) as usize).collect::<Vec<_>>());
        let (image, places, taps) = (count(|axis| axis.image)?, count(|axis| axis.places)?, count(|axis| axis.kernel)?);
        Ok(Self { axes, image, places, taps })
    }

    /// The layout that the fast kernels need, unless it is too wasteful for this window.
    pub(super) fn phases(&self) -> Option<Phases> {
        let axis = |axis: &SweepAxis| Axis {
            image: axis.image as usize,
            places: axis.places as usize,
            kernel: axis.kernel as usize,
            stride: axis.stride as usize,
            dilation: axis.dilation as usize,
            before: axis.before as usize,
        };
        Phases::new(&self.axes.iter().map(axis).collect::<Vec<_>>())
    }

    /// Whether each place reads just the element at its own position.
    pub(super) fn is_pointwise(&self) -> bool {
        self.axes.iter().all(|axis| (axis.kernel, axis.stride, axis.before, axis.places) == (1, 1, 0, axis.image))
    }

    /// Splits the places into tiles, given how many elements each place unfolds to.
    pub(super) fn tiles(&self, depth: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let places = self.places;
        let width = (TILE_ELEMENTS / depth.max(1)).max(LEAST_TILE_WIDTH);
        (0..places).step_by(width).map(move |start| start..places.min(start + width))
    }

    /// All that a tile reads. Each place meets its taps in row-major order.
    pub(super) fn runs(&self, tile: &Range<usize>) -> Vec<TapRun> {
        let mut runs = Vec::new();
        let Some((last, outer)) = self.axes.split_last().filter(|_| self.image > 0) else { return runs };
        let width = last.places as usize;
        for row in tile.start / width..tile.end.div_ceil(width) {
            let row_start = row * width;
            for (outer_tap, line) in lines(outer, row) {
                for tap in 0..last.kernel {
                    let inside = last.places_inside(tap);
                    let start = tile.start.max(row_start + inside.start as usize);
                    let end = tile.end.min(row_start + inside.end as usize);
                    if start < end {
                        runs.push(TapRun {
                            tap: (outer_tap * last.kernel + tap) as usize,
                            places: start - tile.start..end - tile.start,
                            source: (line * last.image + last.coordinate((start - row_start) as i64, tap)) as usize,
                            step: last.stride as usize,
                        });
                    }
                }
            }
        }
        runs
    }
}

/// The taps of the outer axes that a row of places has inside the image, each with the line of the image that it reads.
fn lines(outer: &[SweepAxis], row: usize) -> Vec<(i64, i64)> {
    let mut rows_per_place: i64 = outer.iter().map(|axis| axis.places).product();
    outer.iter().fold(vec![(0, 0)], |lines, axis| {
        rows_per_place /= axis.places;
        let place = row as i64 / rows_per_place % axis.places;
        let extend = |(taps, line): (i64, i64)| {
            let inside = axis.taps_inside(place);
            inside.map(move |tap| (taps * axis.kernel + tap, line * axis.image + axis.coordinate(place, tap)))
        };
        lines.into_iter().flat_map(extend).collect()
    })
}
