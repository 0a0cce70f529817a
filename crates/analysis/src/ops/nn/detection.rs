//! Operators on boxes: RoiAlign, MaxRoiPool and NonMaxSuppression.

use surgec_ir::{Array, Dim, ElemType};

use super::interpolation::Interpolation;
use super::kernel::{Real, index_below, on_floats, operand, results, sizes, volume};
use super::sampling::{Stencil, around, inside};
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{choice, common_elem, dims, expect_shape, positive};
use crate::ops::costs::per_output;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    // The work depends on the boxes. The cost rules count the least, and the evaluators charge the budget as they go.
    vec![
        Operator::new("RoiAlign", align_shape)
            .since(10)
            .inputs(3..=3)
            .traits(Traits::FALLIBLE | Traits::SAMPLES)
            .bf16_since(22)
            .exact_inputs(1..3)
            .eval(on_floats!(align))
            .cost(|call| {
                let samples = call.int("sampling_ratio").unwrap_or(0).max(1);
                Ok(Cost::flops(call.output_elements(0)? * samples * samples * 8))
            }),
        Operator::new("MaxRoiPool", pool_shape)
            .inputs(2..=2)
            .traits(Traits::FALLIBLE | Traits::SAMPLES)
            .bf16_since(22)
            .exact_inputs(1..2)
            .eval(on_floats!(pool))
            .cost(per_output),
        Operator::new("NonMaxSuppression", suppression_shape)
            .since(10)
            .inputs(2..=5)
            .traits(Traits::DATA_DEPENDENT | Traits::FALLIBLE | Traits::DISCONTINUOUS)
            .eval(suppression)
            .cost(|call| Ok(Cost::flops(call.count(1)?))),
    ]
}

fn takes_maximum(call: &Call) -> OpResult<bool> {
    choice(call, "mode", &[("avg", false), ("max", true)])
}

/// Opset 16 brought the shift by half a pixel, and made it the default.
fn shifts_half_pixel(call: &Call) -> OpResult<bool> {
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    Ok(call.opset() >= 16 && choice(call, "coordinate_transformation_mode", &modes)?)
}

fn align_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..2)?;
    takes_maximum(cx).and(shifts_half_pixel(cx))?;
    let ([_, channels, _, _], [boxes, corners], [indexed]) = (dims(cx, 0)?, dims(cx, 1)?, dims(cx, 2)?);
    cx.unify(corners, 4)?;
    let (height, width) = (positive(cx, "output_height", Some(1))?, positive(cx, "output_width", Some(1))?);
    let boxes = cx.unify(boxes, indexed)?;
    cx.set_shape(0, [boxes, channels, height.into(), width.into()]);
    Ok(())
}

/// How a box is cut along one axis: into bins, each with some samples.
struct Bins<T> {
    start: T,
    size: T,
    samples: usize,
}

impl<T: Real> Bins<T> {
    fn of(call: &Call, [start, end]: [T; 2], count: usize) -> OpResult<Self> {
        let scale = T::of(call.float("spatial_scale").unwrap_or(1.0));
        let shifted = shifts_half_pixel(call)?;
        let [start, end] = [start, end].map(|at| at * scale - T::of(if shifted { 0.5 } else { 0.0 }));
        let size = if shifted { end - start } else { (end - start).max(T::one()) } / T::of(count as f64);
        let fixed = call.int("sampling_ratio").filter(|&ratio| ratio > 0);
        Ok(Self { start, size, samples: fixed.map_or(size.ceil().wide() as usize, |ratio| ratio as usize) })
    }

    /// Adds a sample on an axis of `length` entries. Up to one entry past the edge, it is the edge.
    fn add_to(&self, stencil: &mut Stencil, bin: usize, sample: usize, length: usize) {
        let within = T::of(sample as f64 + 0.5) * self.size / T::of(self.samples as f64);
        let at = (self.start + T::of(bin as f64) * self.size + within).wide();
        let near = (-1.0..=length as f64).contains(&at).then(|| at.clamp(0.0, length as f64 - 1.0));
        let entries = near.into_iter().flat_map(|at| around(Interpolation::Linear, at));
        stencil.add_axis(length, inside(entries.map(|(at, weight)| (at.min(length as f64 - 1.0), weight)), length));
    }
}

fn align<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let boxes = operand::<T>(cx, 1)?;
    let items = operand(cx, 2)?;
    let shape = cx.output_sizes(0)?;
    require!(!x.is_empty(), "it cannot sample an empty image");
    let [batch, channels, height, width] = sizes(cx.array(0)?.shape())?;
    let [_, _, rows, columns] = sizes(&shape)?;
    let (maximum, mut y, mut stencil) = (takes_maximum(cx)?, vec![T::zero(); volume(&shape)], Stencil::default());
    for ((&[left, top, right, bottom], &item), y) in
        boxes.as_chunks().0.iter().zip(items.iter()).zip(y.chunks_mut(channels * rows * columns))
    {
        let images = x[index_below(item, batch)? * channels * height * width..].chunks(height * width);
        let down = Bins::of(cx, [top, bottom], rows)?;
        let across = Bins::of(cx, [left, right], columns)?;
        cx.reserve(&[down.samples, across.samples, y.len()])?;
        let samples = down.samples * across.samples;
        for (bin, sample) in (0..rows * columns).flat_map(|bin| (0..samples).map(move |sample| (bin, sample))) {
            stencil.restart();
            down.add_to(&mut stencil, bin / columns, sample / across.samples, height);
            across.add_to(&mut stencil, bin % columns, sample % across.samples, width);
            for (y, image) in y[bin..].iter_mut().step_by(rows * columns).zip(images.clone()) {
                if maximum {
                    // ONNX takes the largest weighted neighbour here, not the largest sample.
                    let largest = T::of(stencil.terms(image).reduce(f64::max).unwrap_or(0.0));
                    *y = if sample == 0 { largest } else { y.max(largest) };
                } else {
                    *y += T::of(stencil.terms(image).sum::<f64>() / samples as f64);
                }
            }
        }
    }
    results(cx, [y])
}

fn pool_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..2)?;
    let ([_, channels, _, _], [boxes, entries]) = (dims(cx, 0)?, dims(cx, 1)?);
    cx.unify(entries, 5)?;
    let Some(&[height @ 1..=i64::MAX, width @ 1..=i64::MAX]) = cx.ints("pooled_shape") else {
        return Err(OpError::Invalid("`pooled_shape` must be two positive numbers".into()));
    };
    cx.set_shape(0, [boxes, channels, height.into(), width.into()]);
    Ok(())
}

fn pool<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let shape = cx.output_sizes(0)?;
    let scale = cx.float("spatial_scale").unwrap_or(1.0);
    require!(!x.is_empty(), "it cannot pool an empty image");
    let [batch, channels, height, width] = sizes(cx.array(0)?.shape())?;
    let [_, _, rows, columns] = sizes(&shape)?;
    let span = |[start, end]: [f32; 2], bin: usize, bins: usize, length: usize| {
        let [start, end] = [start, end].map(|at| (at * scale).round());
        let size = (end - start + 1.0).max(1.0) / bins as f32;
        let [first, last] = [(bin as f32 * size).floor(), ((bin + 1) as f32 * size).ceil()]
            .map(|at| ((at + start) as usize).min(length));
        first..last.max(first)
    };
    let mut y = Vec::with_capacity(volume(&shape));
    for &[item, left, top, right, bottom] in operand::<f32>(cx, 1)?.as_chunks().0 {
        cx.spend((channels * height * width) as u64)?;
        let images = x[index_below(item as i64, batch)? * channels * height * width..].chunks(height * width);
        for image in images.take(channels) {
            y.extend((0..rows * columns).map(|bin| {
                let across = span([left, right], bin % columns, columns, width);
                let lines = span([top, bottom], bin / columns, rows, height).map(|line| &image[line * width..]);
                lines.flat_map(|line| &line[across.clone()]).copied().reduce(T::max).unwrap_or_default()
            }));
        }
    }
    results(cx, [y])
}

fn suppression_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::I64);
    cx.set_shape(0, [Dim::UNKNOWN, 3.into()]);
    let [batch, _, boxes] = dims(cx, 1)?;
    expect_shape(cx, 0, &[batch, boxes, 4.into()])
}

/// The least and the greatest coordinate of a box on both axes.
#[derive(Clone, Copy)]
struct Rectangle([[f32; 2]; 2]);

impl Rectangle {
    fn of([a, b, c, d]: [f32; 4], centered: bool) -> Self {
        let axis = |p: f32, q: f32| if centered { [p - q / 2.0, p + q / 2.0] } else { [p.min(q), p.max(q)] };
        Self([axis(a, c), axis(b, d)])
    }

    fn area(self) -> f32 {
        self.0.iter().map(|[low, high]| (high - low).max(0.0)).product()
    }

    /// Whether the intersection over the union passes a threshold.
    fn overlaps(self, other: Self, threshold: f32) -> bool {
        let shared = [0, 1].map(|axis| [self.0[axis][0].max(other.0[axis][0]), self.0[axis][1].min(other.0[axis][1])]);
        let shared = Self(shared).area();
        shared > 0.0 && shared / (self.area() + other.area() - shared) > threshold
    }
}

fn suppression(cx: &mut Eval) -> Outputs {
    let corners = operand::<f32>(cx, 0)?;
    let scores = operand::<f32>(cx, 1)?;
    let centered = cx.flag("center_point_box");
    let most = cx.scalar::<i64>(2)?.unwrap_or(0).max(0) as usize;
    let least_score = cx.scalar::<f32>(4)?;
    let threshold = cx.scalar::<f32>(3)?.unwrap_or(0.0);
    require!(most == 0 || (0.0..=1.0).contains(&threshold), "its threshold of overlap is {threshold}, not from 0 to 1");
    let [_, classes, count] = sizes(cx.array(1)?.shape())?;
    let boxes: Vec<_> = corners.as_chunks().0.iter().map(|&corners| Rectangle::of(corners, centered)).collect();
    let mut selected = Vec::new();
    for (index, scores) in scores.chunks(count.max(1)).enumerate() {
        let (item, class) = (index / classes, index % classes);
        let mut candidates: Vec<_> =
            (0..count).filter(|&at| least_score.is_none_or(|least| scores[at] > least)).collect();
        // The sort is stable, so the first of equal scores wins. Adding 0 makes -0 equal to 0.
        candidates.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
        let mut kept: Vec<Rectangle> = Vec::new();
        for at in candidates {
            if kept.len() == most {
                break;
            }
            cx.spend(10 * kept.len() as u64)?;
            let candidate = boxes[item * count + at];
            if !kept.iter().any(|other| other.overlaps(candidate, threshold)) {
                kept.push(candidate);
                selected.extend([item, class, at].map(|index| index as i64));
            }
        }
    }
    let shape = [selected.len() / 3, 3];
    cx.reserve(&shape)?;
    Ok(vec![Array::new(&shape, selected).into()])
}
