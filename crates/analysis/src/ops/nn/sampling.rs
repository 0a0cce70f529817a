//! Operators that read an image at computed coordinates: GridSample, AffineGrid and DeformConv.

use ndarray::s;
use surgec_ir::Dim;

use super::conv::{self, ChannelGroups};
use super::interpolation::Interpolation;
use super::kernel::{Real, by_lane, on_floats, operand, optional, results, scratch, volume};
use super::product::{matrix, matrix_mut};
use super::sweep::Sweep;
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{choice, common_elem, dims, divide, expect_shape, image_dims, positive};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("GridSample", sample_shape)
            .since(16)
            .inputs(2..=2)
            .traits(Traits::FALLIBLE | Traits::SAMPLES)
            .bf16_since(22)
            .exact_inputs(1..2)
            .eval(|cx| by_lane(cx, sample::<f32>, sample::<f64>, Some(sample::<f64>)))
            .cost(|call| Ok(Cost::flops(call.output_elements(0)? * neighbours(call, filter(call)?)? * 2))),
        Operator::new("AffineGrid", affine_shape)
            .since(20)
            .inputs(2..=2)
            .traits(Traits::SAMPLES)
            .bf16_since(20)
            .exact_inputs(0..2)
            .eval(on_floats!(affine))
            .cost(|call| Ok(Cost::flops(call.output_elements(0)? * dims::<3>(call, 0)?[1] * 2))),
        Operator::new("DeformConv", deform_shape)
            .since(19)
            .inputs(3..=5)
            .traits(Traits::PRODUCT)
            .bf16_since(22)
            .eval(on_floats!(deform))
            .cost(|call| {
                let samples = call.count(2)?.floor_div(call.rank(0)?.saturating_sub(2)) * image_dims(call, 0, 1)?[1];
                let samples = samples.floor_div(positive(call, "offset_group", Some(1))?);
                Ok(conv::cost(call, Some(3))? + Cost::flops(samples * neighbours(call, Interpolation::Linear)? * 2))
            }),
    ]
}

/// How many elements of input 0 one sample blends.
fn neighbours(call: &Call, filter: Interpolation) -> OpResult<Dim> {
    Ok((2..call.rank(0)?).map(|_| Dim::from(filter.width())).product())
}

/// The elements of an image that make one sample, with their weights. It is built axis by axis.
#[derive(Default)]
pub(super) struct Stencil(Vec<(usize, f64)>);

impl Stencil {
    pub(super) fn restart(&mut self) {
        self.0.clear();
        self.0.push((0, 1.0));
    }

    /// Adds the next axis, of `size` entries, of which these count.
    pub(super) fn add_axis(&mut self, size: usize, entries: impl Iterator<Item = (usize, f64)>) {
        let outer = self.0.len();
        for (entry, weight) in entries {
            self.0.extend_from_within(..outer);
            for (position, product) in self.0.iter_mut().rev().take(outer) {
                *position = *position * size + entry;
                *product *= weight;
            }
        }
        self.0.drain(..outer);
    }

    /// The weighted elements, whose sum is the sample.
    pub(super) fn terms<T: Real>(&self, image: &[T]) -> impl Iterator<Item = f64> {
        self.0.iter().map(|&(at, weight)| image[at].wide() * weight)
    }
}

/// The whole coordinates around `x`, with their weights.
pub(super) fn around(filter: Interpolation, x: f64) -> impl Iterator<Item = (f64, f64)> {
    let first = if filter == Interpolation::Nearest {
        x.round_ties_even()
    } else {
        x.floor() + 1.0 - f64::from(filter.width() / 2)
    };
    (0..filter.width()).map(move |step| {
        let at = first + f64::from(step);
        (at, if filter == Interpolation::Nearest { 1.0 } else { filter.weight(at - x, -0.75) })
    })
}

/// The entries that lie on an axis of this size.
pub(super) fn inside(entries: impl Iterator<Item = (f64, f64)>, size: usize) -> impl Iterator<Item = (usize, f64)> {
    entries.filter(move |(at, _)| (0.0..size as f64).contains(at)).map(|(at, weight)| (at as usize, weight))
}

fn filter(call: &Call) -> OpResult<Interpolation> {
    use Interpolation::{Cubic, Linear, Nearest};
    // Opset 20 renamed the modes.
    let modes = [("linear", Linear), ("bilinear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bicubic", Cubic)];
    choice(call, "mode", &modes)
}

#[derive(Clone, Copy)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

impl Padding {
    fn of(call: &Call) -> OpResult<Self> {
        choice(
            call,
            "padding_mode",
            &[("zeros", Self::Zeros), ("border", Self::Border), ("reflection", Self::Reflection)],
        )
    }

    /// Brings a coordinate into an axis whose edges lie `margin` past its first and last entry.
    fn fold(self, x: f64, size: usize, margin: f64) -> f64 {
        let last = size as f64 - 1.0;
        let span = size as f64 - 1.0 + 2.0 * margin;
        match self {
            Self::Zeros => x,
            Self::Border => x.clamp(0.0, last),
            Self::Reflection if span == 0.0 => 0.0,
            Self::Reflection => span - ((x + margin).rem_euclid(2.0 * span) - span).abs() - margin,
        }
    }
}

fn sample_shape(cx: &mut Infer) -> OpResult {
    filter(cx).and(Padding::of(cx))?;
    let rank = cx.rank(0).or_else(|_| cx.rank(1))?;
    let [data, grid] = [0, 1].map(|index| cx.shape(index).unwrap_or_else(|_| vec![Dim::UNKNOWN; rank]));
    require!(rank >= 3 && grid.len() == rank, "a grid of the shape {grid:?} does not fit data of {data:?}");
    cx.unify(grid[rank - 1], rank - 2)?;
    let batch = cx.unify(data[0], grid[0])?;
    cx.set_shape(0, [&[batch, data[1]], &grid[1..rank - 1]].concat());
    Ok(())
}

fn sample<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let grid = operand::<T>(cx, 1)?;
    let shape = cx.output_sizes(0)?;
    require!(!x.is_empty(), "it cannot sample an empty image");
    if grid.iter().any(|coordinate| !coordinate.is_finite()) {
        return Err(OpError::Unsupported("the sample at a coordinate that is not finite is undefined".into()));
    }
    let filter = filter(cx)?;
    let padding = Padding::of(cx)?;
    let aligned = cx.flag("align_corners");
    let spatial = &cx.array(0)?.shape()[2..];
    let margin = if aligned { 0.0 } else { 0.5 };
    cx.reserve(&vec![filter.width() as usize; spatial.len()])?;
    let channels = shape[1];
    let image = volume(spatial);
    let points = volume(&shape[2..]);
    let (mut y, mut stencil, one, two) = (vec![T::zero(); volume(&shape)], Stencil::default(), T::one(), T::of(2));
    for (index, point) in grid.chunks(spatial.len()).enumerate() {
        stencil.restart();
        for (&size, &unit) in spatial.iter().zip(point.iter().rev()) {
            let length = T::of(size as f64);
            let at = if aligned { (unit + one) / two * (length - one) } else { ((unit + one) * length - one) / two };
            let entries = around(filter, at.wide()).map(|(at, weight)| (padding.fold(at, size, margin), weight));
            stencil.add_axis(size, inside(entries, size));
        }
        for plane in index / points * channels..(index / points + 1) * channels {
            y[plane * points + index % points] = T::of(stencil.terms(&x[plane * image..]).sum::<f64>());
        }
    }
    results(cx, [y])
}

fn affine_shape(cx: &mut Infer) -> OpResult {
    let ([batch, rows, _], [entries]) = (dims(cx, 0)?, dims(cx, 1)?);
    let axes = cx.unify(rows, entries - 2)?.as_size().ok_or(OpError::Unknown)?;
    require!(matches!(axes, 2 | 3), "a grid has 2 or 3 axes, not {axes}");
    expect_shape(cx, 0, &[batch, axes.into(), (axes + 1).into()])?;
    let size = cx.contents(1).unwrap_or_else(|_| vec![Dim::UNKNOWN; axes + 2]);
    require!(!size[0].differs_from(batch), "it has {batch} matrices for a batch of {}", size[0]);
    cx.set_shape(0, [&[batch], &size[2..], &[axes.into()]].concat());
    Ok(())
}

fn affine<T: Real>(cx: &mut Eval) -> Outputs {
    let theta = operand::<f64>(cx, 0)?;
    let shape = cx.output_sizes(0)?;
    let aligned = cx.flag("align_corners");
    let spatial = &shape[1..shape.len() - 1];
    if aligned && spatial.contains(&1) {
        return Err(OpError::Unsupported("an axis of size 1 has no two corners to align".into()));
    }
    let unit = |at: usize, size: usize| match aligned {
        true => 2.0 * at as f64 / (size - 1) as f64 - 1.0,
        false => (2 * at + 1) as f64 / size as f64 - 1.0,
    };
    let mut y = Vec::with_capacity(volume(&shape));
    for transform in theta.chunks(spatial.len() * (spatial.len() + 1)) {
        for point in 0..volume(spatial) {
            y.extend(transform.chunks(spatial.len() + 1).map(|row| {
                let add = |(rest, sum), (&size, factor)| (rest / size, sum + factor * unit(rest % size, size));
                T::of(spatial.iter().rev().zip(row).fold((point, row[spatial.len()]), add).1)
            }));
        }
    }
    results(cx, [y])
}

fn deform_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..5)?;
    conv::shape(cx, Some(3))?;
    let groups = positive(cx, "offset_group", Some(1))?;
    let window = cx.window()?;
    let data = cx.shape(0)?;
    divide(data[1], groups, "channels")?;
    let per_tap = |entries: usize| [&[data[0], window.taps() * groups * entries], window.output()].concat();
    expect_shape(cx, 2, &per_tap(data.len() - 2))?;
    expect_shape(cx, 4, &per_tap(1))
}

fn deform<T: Real>(cx: &mut Eval) -> Outputs {
    let (x, w, offsets) = (operand::<T>(cx, 0)?, operand::<T>(cx, 1)?, operand::<T>(cx, 2)?);
    let window = cx.window()?;
    let groups = ChannelGroups::of(cx)?;
    let mask = optional::<T>(cx, 4)?;
    let mut y = conv::biased(cx, Some(3))?;
    let sweep = Sweep::forward(cx, &window)?;
    let offset_groups = positive(cx, "offset_group", Some(1))? as usize;
    let channels = groups.count * groups.channels;
    let depth = groups.channels * sweep.taps;
    let axes = sweep.axes.len();
    let sharing = channels / offset_groups;
    let mut stencil = Stencil::default();
    for tile in sweep.tiles(channels * sweep.taps) {
        let mut columns = scratch::<T>(cx, &[channels, sweep.taps, tile.len()])?;
        for item in 0..groups.in_batch / groups.count {
            for (row, place) in (0..offset_groups * sweep.taps).flat_map(|row| tile.clone().map(move |at| (row, at))) {
                let plane = item * offset_groups * sweep.taps + row;
                let tap = row % sweep.taps;
                let (mut places, mut taps) = (sweep.places as i64, sweep.taps as i64);
                stencil.restart();
                for (index, axis) in sweep.axes.iter().enumerate() {
                    (places, taps) = (places / axis.places, taps / axis.kernel);
                    let regular = axis.coordinate(place as i64 / places % axis.places, tap as i64 / taps % axis.kernel);
                    let at = regular as f64 + offsets[(plane * axes + index) * sweep.places + place].wide();
                    stencil
                        .add_axis(axis.image as usize, inside(around(Interpolation::Linear, at), axis.image as usize));
                }
                let weight = mask.as_ref().map_or(T::one(), |mask| mask[plane * sweep.places + place]);
                for channel in row / sweep.taps * sharing..(row / sweep.taps + 1) * sharing {
                    let sample: f64 = stencil.terms(&x[(item * channels + channel) * sweep.image..]).sum();
                    columns[(channel * sweep.taps + tap) * tile.len() + place - tile.start] = T::of(sample) * weight;
                }
            }
            for group in 0..groups.count {
                let outputs = matrix_mut(&mut y, item * groups.count + group, groups.filters, sweep.places)?;
                T::add_product(
                    matrix(&w, group, groups.filters, depth)?,
                    matrix(&columns, group, depth, tile.len())?,
                    outputs.slice_move(s![.., tile.clone()]),
                );
            }
        }
    }
    results(cx, [y])
}
