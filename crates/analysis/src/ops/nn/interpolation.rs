//! Resampling of a tensor, one axis at a time.

use std::ops::Range;

use surgec_ir::{Array, ElemType};

use super::kernel::{Real, volume};
use crate::operator::{Call, Eval, OpResult};
use crate::ops::checks::choice;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

impl Interpolation {
    /// How many entries of an axis make one sample.
    pub(super) fn width(self) -> i32 {
        match self {
            Self::Nearest => 1,
            Self::Linear => 2,
            Self::Cubic => 4,
        }
    }

    /// The weight of a sample at this distance. `sharpness` is the coefficient `a` of the cubic filter.
    pub(super) fn weight(self, distance: f64, sharpness: f64) -> f64 {
        let x = distance.abs();
        let a = sharpness;
        match self {
            Self::Cubic if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Self::Cubic if x < 2.0 => ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a,
            _ => (1.0 - x).max(0.0),
        }
    }
}

/// The values of `coordinate_transformation_mode`.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    HalfPixelForNearest,
    Crop,
}

/// The values of `nearest_mode`.
#[derive(Clone, Copy)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when enlarging, up when shrinking.
    Legacy,
}

/// The attributes that say how to resample.
pub(super) struct Resampling {
    pub(super) filter: Interpolation,
    mapping: Mapping,
    rounding: Rounding,
    sharpness: f64,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f32,
}

/// How one axis is resized.
pub(super) struct AxisScaling {
    pub(super) axis: usize,
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) scale: f32,
    /// The start and the end of the crop, where 1 is the last element.
    pub(super) region: [f32; 2],
}

/// The inputs that make each output of an axis.
#[derive(Default)]
struct Taps {
    /// Positions in the input, with their weights.
    weights: Vec<(usize, f64)>,
    /// The weights of each output; `None` for one that is extrapolated.
    outputs: Vec<Option<Range<usize>>>,
}

impl Resampling {
    /// Whether the node is from before the modes and the `roi` input of opset 11.
    pub(super) fn is_legacy(call: &Call) -> bool {
        call.kind() == "Upsample" || call.opset() < 11
    }

    pub(super) fn of(call: &Call) -> OpResult<Self> {
        use {Interpolation as F, Mapping as M, Rounding as R};
        let filters = [("nearest", F::Nearest), ("linear", F::Linear), ("bilinear", F::Linear), ("cubic", F::Cubic)];
        let mappings = [
            ("half_pixel", M::HalfPixel),
            ("half_pixel_symmetric", M::HalfPixelSymmetric),
            ("pytorch_half_pixel", M::PytorchHalfPixel),
            ("align_corners", M::AlignCorners),
            ("asymmetric", M::Asymmetric),
            ("tf_half_pixel_for_nn", M::HalfPixelForNearest),
            ("tf_crop_and_resize", M::Crop),
        ];
        let roundings = [
            ("round_prefer_floor", R::HalfDown),
            ("round_prefer_ceil", R::HalfUp),
            ("floor", R::Down),
            ("ceil", R::Up),
        ];
        let (mapping, rounding) = match Self::is_legacy(call) {
            true => (M::Asymmetric, R::Legacy),
            false => {
                (choice(call, "coordinate_transformation_mode", &mappings)?, choice(call, "nearest_mode", &roundings)?)
            }
        };
        Ok(Self {
            filter: choice(call, "mode", &filters)?,
            mapping,
            rounding,
            sharpness: call.float("cubic_coeff_a").unwrap_or(-0.75).into(),
            antialias: call.flag("antialias"),
            exclude_outside: call.flag("exclude_outside"),
            extrapolation: call.float("extrapolation_value").unwrap_or(0.0),
        })
    }

    pub(super) fn crops(&self) -> bool {
        self.mapping == Mapping::Crop
    }

    /// Where an output lies on the input. It is computed in `f32`, so that ties fall as they do in runtimes.
    fn source(&self, stretch: &AxisScaling, position: usize) -> f32 {
        let x = position as f32;
        let input = stretch.input as f32;
        let output = stretch.output as f32;
        let (scale, [start, end]) = (stretch.scale, stretch.region);
        let half_pixel = (x + 0.5) / scale - 0.5;
        match self.mapping {
            Mapping::PytorchHalfPixel | Mapping::AlignCorners if stretch.output == 1 => 0.0,
            Mapping::HalfPixel | Mapping::PytorchHalfPixel => half_pixel,
            Mapping::HalfPixelSymmetric => input / 2.0 * (1.0 - output / (scale * input)) + half_pixel,
            Mapping::AlignCorners => x * (input - 1.0) / (output - 1.0),
            Mapping::Asymmetric => x / scale,
            Mapping::HalfPixelForNearest => (x + 0.5) / scale,
            Mapping::Crop if stretch.output == 1 => 0.5 * (start + end) * (input - 1.0),
            Mapping::Crop => start * (input - 1.0) + x * (end - start) * (input - 1.0) / (output - 1.0),
        }
    }

    fn nearest(&self, stretch: &AxisScaling, source: f32) -> usize {
        /// A coordinate this near to a half is one that rounding has moved.
        const TIE: f64 = 1e-6;
        let source = f64::from(source);
        let rounded = match self.rounding {
            Rounding::HalfDown => (source - 0.5 - TIE).ceil(),
            Rounding::HalfUp => (source + 0.5 + TIE).floor(),
            Rounding::Legacy if stretch.scale < 1.0 => source.ceil(),
            Rounding::Down | Rounding::Legacy => source.floor(),
            Rounding::Up => source.ceil(),
        };
        (rounded as usize).min(stretch.input - 1)
    }

    fn taps(&self, cx: &mut Eval, stretch: &AxisScaling) -> OpResult<Taps> {
        let squeeze = if self.antialias { f64::from(stretch.scale).min(1.0) } else { 1.0 };
        let reach = f64::from(self.filter.width()) / 2.0 / squeeze;
        cx.reserve(&[stretch.output, (2.0 * reach) as usize])?;
        let mut taps = Taps::default();
        let last = stretch.input as i64 - 1;
        for position in 0..stretch.output {
            let source = self.source(stretch, position);
            let first = taps.weights.len();
            if self.crops() && !(0.0..=last as f32).contains(&source) {
                taps.outputs.push(None);
                continue;
            }
            if self.filter == Interpolation::Nearest {
                taps.weights.push((self.nearest(stretch, source), 1.0));
            } else {
                let source = f64::from(source);
                let near = (source - reach).ceil() as i64..=(source + reach).floor() as i64;
                let weighted = near.filter(|at| !self.exclude_outside || (0..=last).contains(at)).map(|at| {
                    (at.clamp(0, last) as usize, self.filter.weight((at as f64 - source) * squeeze, self.sharpness))
                });
                taps.weights.extend(weighted.filter(|&(_, weight)| weight != 0.0));
                let total: f64 = taps.weights[first..].iter().map(|(_, weight)| weight).sum();
                taps.weights[first..].iter_mut().for_each(|(_, weight)| *weight /= total);
            }
            taps.outputs.push(Some(first..taps.weights.len()));
        }
        Ok(taps)
    }
}

/// Resizes a tensor that is not empty.
pub(super) fn resample(
    cx: &mut Eval,
    x: &Array,
    method: &Resampling,
    mut stretches: Vec<AxisScaling>,
) -> OpResult<Array> {
    stretches.retain(|stretch| (stretch.input, stretch.scale, stretch.region) != (stretch.output, 1.0, [0.0, 1.0]));
    // Shrinking first keeps the steps between small. Inner axes are the slow ones, so they go while the tensor is.
    stretches.sort_by_key(|stretch| (stretch.output > stretch.input, std::cmp::Reverse(stretch.axis)));
    let copies = method.filter == Interpolation::Nearest && !method.crops();
    let elem = x.elem();
    let single = x.elem().is_float() && x.elem() != ElemType::F64;
    let mut y = if copies { x.clone() } else { x.cast(if single { ElemType::F32 } else { ElemType::F64 })? };
    for stretch in &stretches {
        let taps = method.taps(cx, stretch)?;
        let mut shape = y.shape().to_vec();
        shape[stretch.axis] = stretch.output;
        cx.reserve(&shape)?;
        let run = volume(&shape[stretch.axis + 1..]);
        y = if copies {
            let slabs = (0..y.len()).step_by(stretch.input * run);
            let starts = slabs.flat_map(|slab| taps.weights.iter().map(move |(at, _)| slab + at * run));
            y.gathered(&shape, &starts.collect::<Vec<_>>(), run)?
        } else if single {
            Array::new(&shape, blend::<f32>(&y.values()?, stretch.input, run, &taps, method.extrapolation))
        } else {
            Array::new(&shape, blend::<f64>(&y.values()?, stretch.input, run, &taps, method.extrapolation))
        };
    }
    match elem.int_range().filter(|_| !copies) {
        Some((low, high)) => {
            let rounded =
                y.values::<f64>()?.iter().map(|y| y.round_ties_even().clamp(low as f64, high as f64)).collect();
            Ok(Array::from_values::<f64>(elem, y.shape(), rounded)?)
        }
        None => Ok(y.cast(elem)?),
    }
}

/// Resamples an axis of `input` entries, each a run of elements.
fn blend<T: Real>(x: &[T], input: usize, run: usize, taps: &Taps, extrapolation: f32) -> Vec<T> {
    let mut y = vec![T::zero(); x.len() / input * taps.outputs.len()];
    for (slab, outputs) in x.chunks(input * run).zip(y.chunks_mut(taps.outputs.len() * run)) {
        for (output, span) in outputs.chunks_mut(run).zip(&taps.outputs) {
            let Some(span) = span else {
                output.fill(T::of(extrapolation));
                continue;
            };
            for &(at, weight) in &taps.weights[span.clone()] {
                let weight = T::of(weight);
                output.iter_mut().zip(&slab[at * run..]).for_each(|(sum, &value)| *sum += weight * value);
            }
        }
    }
    y
}
