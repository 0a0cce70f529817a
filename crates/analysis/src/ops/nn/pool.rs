//! Pools over a window or a whole image, and MaxUnpool.

use surgec_ir::{Array, Dim, ElemType};
use surgec_kernels::Fold;

use super::kernel::{Real, by_lane, index_below, on_floats, operand, result, results, sum_by, unless_empty, volume};
use super::sweep::Sweep;
use super::window::{Window, kernel_of, spatial_dims};
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{expect_count, expect_shape, image_dims, positive};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let pool = |kind| Operator::new(kind, shape).traits(Traits::HOMOGENEOUS).cost(cost);
    let global = |kind| {
        Operator::new(kind, global_shape)
            .traits(Traits::HOMOGENEOUS)
            .cost(|call| Ok(Cost::flops(call.count(0)? * steps(call))))
    };
    vec![
        pool("MaxPool")
            .outputs(1..=2)
            .traits(Traits::EPILOGUE | Traits::CHOOSES)
            .bf16_since(22)
            .eval(|cx| by_lane(cx, single_max, max::<f64>, Some(max::<f64>))),
        pool("AveragePool").traits(Traits::EPILOGUE | Traits::LINEAR).bf16_since(22).eval(on_floats!(average)),
        pool("LpPool").bf16_since(22).eval(on_floats!(lp)),
        global("GlobalMaxPool").bf16_since(22).eval(on_floats!(global_max)),
        global("GlobalAveragePool")
            .traits(Traits::EPILOGUE | Traits::LINEAR)
            .bf16_since(22)
            .eval(on_floats!(global_average)),
        global("GlobalLpPool").bf16_since(22).eval(on_floats!(global_lp)),
        Operator::new("MaxUnpool", unpool_shape)
            .since(9)
            .inputs(2..=3)
            .traits(Traits::FALLIBLE)
            .bf16_since(22)
            .eval(|cx| unless_empty(cx, unpool))
            .free(),
    ]
}

/// The batch and the channels of input 0, then these dims.
fn with_spatial(call: &Call, spatial: &[Dim]) -> Vec<Dim> {
    let leading = call.shape(0).map_or([Dim::UNKNOWN; 2], |shape| [shape[0], shape[1]]);
    [&leading, spatial].concat()
}

fn shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(1, ElemType::I64);
    let shape = with_spatial(cx, cx.window()?.output());
    cx.set_shape(1, shape.clone());
    cx.set_shape(0, shape);
    Ok(())
}

/// Operations on each element that is read.
fn steps(call: &Call) -> i64 {
    if call.kind().ends_with("LpPool") { 2 } else { 1 }
}

fn cost(call: &Call) -> OpResult<Cost> {
    Ok(Cost::flops(call.output_elements(0)? * call.window()?.taps() * steps(call)))
}

fn sweep_of(cx: &mut Eval) -> OpResult<Sweep> {
    let window = cx.window()?;
    Sweep::forward(cx, &window)
}

/// Folds the elements of each window that are inside the image.
fn fold<T: Real>(cx: &Eval, sweep: &Sweep, x: &[T], start: T, combine: impl Fn(T, T) -> T) -> OpResult<Vec<T>> {
    let mut y = vec![start; volume(&cx.output_sizes(0)?)];
    for tile in sweep.tiles(sweep.taps) {
        let runs = sweep.runs(&tile);
        for (index, plane) in y.chunks_mut(sweep.places).enumerate() {
            runs.iter().for_each(|run| run.gather(&x[index * sweep.image..], &mut plane[tile.start..], &combine));
        }
    }
    Ok(y)
}

/// For each place, how many taps are inside the image. None may be without any.
fn tap_counts(sweep: &Sweep) -> OpResult<Vec<f64>> {
    let counts = sweep.axes.iter().fold(vec![1.0], |outer, axis| {
        let own: Vec<_> = (0..axis.places).map(|place| axis.taps_inside(place).count() as f64).collect();
        outer.iter().flat_map(|outer| own.iter().map(move |own| outer * own)).collect()
    });
    if counts.contains(&0.0) {
        return Err(OpError::Unsupported("the result of a window that holds only padding is undefined".into()));
    }
    Ok(counts)
}

#[inline]
fn greater<T: Real>(best: T, value: T) -> T {
    if value > best { value } else { best }
}

/// MaxPool in `f32`, by the fast kernel if that takes its window.
fn single_max(cx: &mut Eval) -> Outputs {
    let (x, sweep) = (operand::<f32>(cx, 0)?, sweep_of(cx)?);
    let Some(phases) = sweep.phases().filter(|_| !cx.has_output(1)) else { return max::<f32>(cx) };
    tap_counts(&sweep)?;
    let mut y = vec![0.0; volume(&cx.output_sizes(0)?)];
    surgec_kernels::slide(&phases, Fold::Max, &x, &mut y);
    results(cx, [y, Vec::new()])
}

fn max<T: Real>(cx: &mut Eval) -> Outputs {
    let (x, sweep) = (operand::<T>(cx, 0)?, sweep_of(cx)?);
    tap_counts(&sweep)?;
    let y = fold(cx, &sweep, &x, T::neg_infinity(), greater)?;
    let indices = if cx.has_output(1) { positions_of(&sweep, &x, &y, cx.flag("storage_order")) } else { Vec::new() };
    Ok(vec![result(cx, 0, y)?, result(cx, 1, indices)?])
}

/// Where in `x` each window first has its maximum.
fn positions_of<T: Real>(sweep: &Sweep, x: &[T], maxima: &[T], column_major: bool) -> Vec<i64> {
    let spell = |position: usize| match column_major {
        false => position as i64,
        true => {
            let digits = sweep.axes.iter().rev();
            digits
                .fold((position as i64, 0), |(rest, at), axis| (rest / axis.image, at * axis.image + rest % axis.image))
                .1
        }
    };
    let mut positions = vec![-1; maxima.len()];
    for tile in sweep.tiles(sweep.taps) {
        let runs = sweep.runs(&tile);
        for plane in 0..maxima.len() / sweep.places {
            let (image, first) = (plane * sweep.image, plane * sweep.places + tile.start);
            for run in runs.iter().rev() {
                for (place, source) in run.places.clone().zip((run.source..).step_by(run.step)) {
                    if x[image + source] == maxima[first + place] {
                        positions[first + place] = image as i64 + spell(source);
                    }
                }
            }
        }
    }
    positions
}

fn average<T: Real>(cx: &mut Eval) -> Outputs {
    let (x, sweep) = (operand::<T>(cx, 0)?, sweep_of(cx)?);
    // ONNX counts what hangs over the end by `ceil_mode` as padding too. ONNX Runtime does not.
    let counts = if cx.flag("count_include_pad") { vec![sweep.taps as f64; sweep.places] } else { tap_counts(&sweep)? };
    let mut y = fold(cx, &sweep, &x, T::zero(), |sum, value| sum + value)?;
    for plane in y.chunks_mut(sweep.places) {
        plane.iter_mut().zip(&counts).for_each(|(sum, &count)| *sum /= T::of(count));
    }
    results(cx, [y])
}

fn order(call: &Call) -> OpResult<f64> {
    Ok(positive(call, "p", Some(2))? as f64)
}

fn lp<T: Real>(cx: &mut Eval) -> Outputs {
    let (sweep, p) = (sweep_of(cx)?, T::of(order(cx)?));
    let powers: Vec<T> = operand::<T>(cx, 0)?.iter().map(|value| value.abs().powf(p)).collect();
    let sums = fold(cx, &sweep, &powers, T::zero(), |sum, value| sum + value)?;
    results(cx, [sums.into_iter().map(|sum| sum.powf(p.recip())).collect()])
}

fn global_shape(cx: &mut Infer) -> OpResult {
    let mut shape = image_dims(cx, 0, 0)?;
    shape[2..].fill(Dim::ONE);
    cx.set_shape(0, shape);
    Ok(())
}

fn each_image<T: Real>(cx: &Eval, reduce: &dyn Fn(&[T]) -> T) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    require!(!x.is_empty(), "it cannot pool an empty image");
    results(cx, [x.chunks(volume(&cx.array(0)?.shape()[2..])).map(reduce).collect()])
}

fn global_max<T: Real>(cx: &mut Eval) -> Outputs {
    each_image::<T>(cx, &|image| image.iter().copied().fold(T::neg_infinity(), greater))
}

fn global_average<T: Real>(cx: &mut Eval) -> Outputs {
    each_image::<T>(cx, &|image| T::of(sum_by(image, |value| value) / image.len() as f64))
}

fn global_lp<T: Real>(cx: &mut Eval) -> Outputs {
    let p = order(cx)?;
    each_image::<T>(cx, &|image| T::of(sum_by(image, |value| value.abs().powf(p)).powf(p.recip())))
}

fn unpool_shape(cx: &mut Infer) -> OpResult {
    let kernel = kernel_of(cx, None)?;
    let input = spatial_dims(cx, kernel.len())?;
    let pooled = with_spatial(cx, &input);
    expect_shape(cx, 1, &pooled)?;
    expect_count(cx, 2, pooled.len())?;
    let window = Window::unplaced(cx, kernel, input)?.transposed(cx)?;
    let shape = match cx.has_input(2) {
        true => cx.contents(2).unwrap_or_else(|_| vec![Dim::UNKNOWN; pooled.len()]),
        false => with_spatial(cx, window.output()),
    };
    cx.set_shape(0, shape);
    Ok(())
}

fn unpool(cx: &mut Eval) -> Outputs {
    let x = cx.array(0)?;
    let y = Array::zeros(x.elem(), &cx.output_sizes(0)?);
    let positions: OpResult<Vec<_>> = operand::<i64>(cx, 1)?.iter().map(|&index| index_below(index, y.len())).collect();
    Ok(vec![y.scattered(&positions?, x)?.into()])
}
