//! Normalizations. Statistics are summed in `f64`, whatever `stash_type` allows.

use surgec_ir::{Array, Dim, ElemType};

use super::kernel::{Real, on_floats, operand, result, results, spread, sum_by, volume};
use crate::operator::{Call, Cost, Eval, Infer, Magnitude, OpResult, Operator, Outputs, Traits, normal_axis};
use crate::ops::checks::{common_elem, divide, expect_broadcast, expect_count, image_dims, positive};
use crate::ops::lines::{axes_last, from_lines};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("BatchNormalization", batch_shape)
            .inputs(5..=5)
            .outputs(1..=5)
            .traits(Traits::EPILOGUE | Traits::PER_ELEMENT)
            .bf16_since(14)
            .eval(on_floats!(batch))
            .cost(|call| per_element(call, if is_training(call) { STANDARDIZING + 2 } else { 2 })),
        Operator::new("InstanceNormalization", group_shape)
            .inputs(3..=3)
            .bf16_since(22)
            .magnitude(Magnitude::Bounded)
            .eval(on_floats!(group))
            .cost(|call| per_element(call, STANDARDIZING + 2)),
        Operator::new("GroupNormalization", group_shape)
            .since(18)
            .inputs(3..=3)
            .bf16_since(18)
            .magnitude(Magnitude::Bounded)
            .eval(on_floats!(group))
            .cost(|call| per_element(call, STANDARDIZING + 2)),
        Operator::new("LayerNormalization", layer_shape)
            .since(17)
            .inputs(2..=3)
            .outputs(1..=3)
            .bf16_since(17)
            .magnitude(Magnitude::Bounded)
            .fp32_outputs(1..3)
            .eval(on_floats!(layer))
            .cost(|call| per_element(call, STANDARDIZING + 1 + i64::from(call.has_input(2)))),
        Operator::new("RMSNormalization", rms_shape)
            .since(23)
            .inputs(2..=2)
            .bf16_since(23)
            .magnitude(Magnitude::Bounded)
            .eval(on_floats!(rms))
            .cost(|call| per_element(call, 4)),
        Operator::new("LpNormalization", lp_shape)
            .bf16_since(22)
            .magnitude(Magnitude::Bounded)
            .eval(on_floats!(lp))
            .cost(|call| per_element(call, 3)),
        Operator::new("MeanVarianceNormalization", |cx| cx.same_shape().and_then(|()| statistics_axes(cx).map(drop)))
            .since(9)
            .eval(on_floats!(mean_variance))
            .cost(|call| per_element(call, STANDARDIZING)),
        Operator::new("LRN", lrn_shape)
            .bf16_since(13)
            .eval(on_floats!(lrn))
            .cost(|call| per_element(call, Dim::from(call.required_int("size")?) + 5)),
    ]
}

/// Operations on each element to sum it, center it, square it, sum that, and divide it.
const STANDARDIZING: i64 = 5;

fn per_element(call: &Call, steps: impl Into<Dim>) -> OpResult<Cost> {
    Ok(Cost::flops(call.count(0)? * steps))
}

fn epsilon(call: &Call) -> f64 {
    call.float("epsilon").unwrap_or(1e-5).into()
}

/// The mean and the variance of the elements of some slices.
fn moments<'a, T: Real>(parts: impl Iterator<Item = &'a [T]> + Clone) -> (f64, f64) {
    let count = parts.clone().map(<[T]>::len).sum::<usize>() as f64;
    let mean = parts.clone().map(|part| sum_by(part, |x| x)).sum::<f64>() / count;
    (mean, parts.map(|part| sum_by(part, |x| (x - mean) * (x - mean))).sum::<f64>() / count)
}

/// Appends `(x - mean) * factor + shift`.
fn extend_affine<T: Real>(y: &mut Vec<T>, x: &[T], mean: f64, factor: f64, shift: f64) {
    let (mean, factor, shift) = (T::of(mean), T::of(factor), T::of(shift));
    y.extend(x.iter().map(|&x| (x - mean) * factor + shift));
}

/// Before opset 14, a node trains if it has outputs for the statistics.
fn is_training(call: &Call) -> bool {
    if call.opset() < 14 { (1..5).any(|index| call.has_output(index)) } else { call.flag("training_mode") }
}

/// The axes that have statistics of their own: the channels, or all but the batch if `spatial` is 0.
fn feature_axes(call: &Call) -> OpResult<std::ops::Range<usize>> {
    let rank = call.rank(0)?;
    require!(rank > 0, "it cannot normalize a scalar");
    Ok(1..if call.opset() < 9 && call.int("spatial") == Some(0) { rank } else { rank.min(2) })
}

fn batch_shape(cx: &mut Infer) -> OpResult {
    require!(is_training(cx) || !(1..5).any(|index| cx.has_output(index)), "only training gives statistics");
    for index in 1..5 {
        cx.set(index, cx.input(3)?.without_values());
    }
    cx.same_shape()?;
    let features = cx.shape(0)?[feature_axes(cx)?].iter().copied().product::<Dim>();
    for index in 1..5 {
        expect_count(cx, index, features)?;
        cx.unify(features, cx.count(index).unwrap_or(Dim::UNKNOWN))?;
    }
    Ok(())
}

fn batch<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let scale = operand::<f64>(cx, 1)?;
    let shift = operand::<f64>(cx, 2)?;
    require!(!x.is_empty(), "an empty batch has no statistics");
    let given = [operand::<f64>(cx, 3)?.into_owned(), operand::<f64>(cx, 4)?.into_owned()];
    let planes = x.chunks(volume(&cx.array(0)?.shape()[feature_axes(cx)?.end..]));
    let features = 0..scale.len();
    let used: [Vec<f64>; 2] = if is_training(cx) {
        let each = features.clone().map(|feature| moments(planes.clone().skip(feature).step_by(scale.len())));
        <(Vec<_>, Vec<_>)>::from_iter(each).into()
    } else {
        given.clone()
    };
    let mut y = Vec::with_capacity(x.len());
    let epsilon = epsilon(cx);
    for (plane, at) in planes.zip(features.cycle()) {
        extend_affine(&mut y, plane, used[0][at], scale[at] / (used[1][at] + epsilon).sqrt(), shift[at]);
    }
    let momentum = f64::from(cx.float("momentum").unwrap_or(0.9));
    let blend = |(old, new): (&f64, &f64)| old * momentum + new * (1.0 - momentum);
    let running = [0, 1].map(|moment| given[moment].iter().zip(&used[moment]).map(blend).collect());
    let statistics = running.into_iter().chain(used).zip(1..).map(|(values, index)| result(cx, index, values));
    std::iter::once(result(cx, 0, y)).chain(statistics).collect()
}

fn group_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..3)?;
    cx.same_shape()?;
    let mut parameters = image_dims(cx, 0, 0)?[1];
    if cx.kind() == "GroupNormalization" {
        let groups = positive(cx, "num_groups", None)?;
        divide(parameters, groups, "channels")?;
        // Opset 18 scales each group, and opset 21 each channel.
        if cx.opset() < 21 {
            parameters = groups.into();
        }
    }
    (1..3).try_for_each(|index| expect_count(cx, index, parameters))
}

fn group<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let scale = operand::<f64>(cx, 1)?;
    let shift = operand::<f64>(cx, 2)?;
    let shape = cx.array(0)?.shape();
    let epsilon = epsilon(cx);
    let groups = cx.int("num_groups").filter(|_| cx.kind() == "GroupNormalization").map_or(shape[1], |n| n as usize);
    let item = volume(&shape[1..]);
    let mut y = Vec::with_capacity(x.len());
    let mut parameters = scale.iter().zip(shift.iter()).cycle();
    for group in x.chunks(item / groups) {
        let (mean, variance) = moments([group].into_iter());
        for (part, (scale, &shift)) in group.chunks(item / scale.len()).zip(&mut parameters) {
            extend_affine(&mut y, part, mean, scale / (variance + epsilon).sqrt(), shift);
        }
    }
    results(cx, [y])
}

fn layer_shape(cx: &mut Infer) -> OpResult {
    let stash = cx.elem_attr("stash_type")?.unwrap_or(ElemType::F32);
    (1..3).for_each(|index| cx.set_elem(index, stash));
    cx.same_shape()?;
    let mut shape = cx.shape(0)?;
    shape[cx.axis(-1)?..].fill(Dim::ONE);
    (1..3).for_each(|index| cx.set_shape(index, shape.clone()));
    check_parameters(cx)
}

/// A scale or bias broadcasts to the data, or is what is normalized, flattened.
fn check_parameters(cx: &Infer) -> OpResult {
    let data = cx.shape(0)?;
    let normalized: Dim = data[cx.axis(-1)?..].iter().copied().product();
    for parameter in (1..3).filter_map(|index| cx.shape(index).ok()) {
        if parameter.iter().copied().product::<Dim>().differs_from(normalized) {
            expect_broadcast(&parameter, &data)?;
        }
    }
    Ok(())
}

/// Combines a scale or bias into `y`, which is shaped as input 0.
fn apply<T: Real>(cx: &Eval, parameter: &Array, y: &mut [T], combine: impl Fn(T, T) -> T) -> OpResult {
    let shape = cx.array(0)?.shape();
    let normalized = &shape[cx.axis(-1)?..];
    let spanned = &shape[shape.len().saturating_sub(parameter.rank())..];
    let period = match spread::<T>(parameter, spanned) {
        // Runtimes also take a parameter that is flattened.
        Err(_) if parameter.len() == volume(normalized) => parameter.values()?.into_owned(),
        period => period?,
    };
    for part in y.chunks_mut(period.len()) {
        part.iter_mut().zip(&period).for_each(|(y, &parameter)| *y = combine(*y, parameter));
    }
    Ok(())
}

fn layer<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let epsilon = epsilon(cx);
    require!(!x.is_empty(), "an empty layer has no statistics");
    let mut y = Vec::with_capacity(x.len());
    let mut means = Vec::new();
    let mut factors = Vec::new();
    for row in x.chunks(volume(&cx.array(0)?.shape()[cx.axis(-1)?..])) {
        let (mean, variance) = moments([row].into_iter());
        let factor = (variance + epsilon).sqrt().recip();
        extend_affine(&mut y, row, mean, factor, 0.0);
        means.push(T::of(mean));
        factors.push(T::of(factor));
    }
    apply(cx, cx.array(1)?, &mut y, |y, scale| y * scale)?;
    if let Some(bias) = cx.optional(2)? {
        apply(cx, bias, &mut y, |y, bias| y + bias)?;
    }
    results(cx, [y, means, factors])
}

fn rms_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem(1).ok());
    cx.same_shape()?;
    check_parameters(cx)
}

fn rms<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let epsilon = epsilon(cx);
    let mut y = Vec::with_capacity(x.len());
    for row in x.chunks(volume(&cx.array(0)?.shape()[cx.axis(-1)?..])) {
        extend_affine(&mut y, row, 0.0, (sum_by(row, |x| x * x) / row.len() as f64 + epsilon).sqrt().recip(), 0.0);
    }
    apply(cx, cx.array(1)?, &mut y, |y, scale| y * scale)?;
    results(cx, [y])
}

/// Maps each slice of input 0 that spans `axes` to one of the same length.
fn map_slices<T: Real>(cx: &Eval, axes: &[usize], map: &dyn Fn(&[T], &mut Vec<T>)) -> Outputs {
    let x = cx.array(0)?;
    let axes: Vec<usize> = (0..x.rank()).filter(|axis| axes.contains(axis)).collect();
    let length = axes.iter().map(|&axis| x.shape()[axis]).product();
    let mut y = Vec::with_capacity(x.len());
    axes_last(x, &axes)?.values()?.chunks(length).for_each(|slice| map(slice, &mut y));
    Ok(vec![from_lines(x.elem(), x.shape(), &axes, y)?.into()])
}

fn lp_shape(cx: &mut Infer) -> OpResult {
    require!(matches!(cx.int("p"), None | Some(1 | 2)), "`p` must be 1 or 2");
    cx.same_shape()?;
    cx.axis(-1).map(drop)
}

fn lp<T: Real>(cx: &mut Eval) -> Outputs {
    let manhattan = cx.int("p") == Some(1);
    map_slices::<T>(cx, &[cx.axis(-1)?], &|slice, y| {
        // Dividing by the largest element first keeps the powers from overflowing.
        let largest = slice.iter().fold(0.0, |largest, x| x.wide().abs().max(largest));
        let unit = if largest > 0.0 && largest.is_finite() { largest } else { 1.0 };
        let norm = match manhattan {
            true => sum_by(slice, |x| (x / unit).abs()),
            false => sum_by(slice, |x| (x / unit) * (x / unit)).sqrt(),
        };
        y.extend(slice.iter().map(|x| if norm == 0.0 { T::zero() } else { T::of(x.wide() / unit / norm) }));
    })
}

fn statistics_axes(call: &Call) -> OpResult<Vec<usize>> {
    let rank = call.rank(0)?;
    match call.ints("axes") {
        Some([]) => Ok((0..rank).collect()),
        Some(axes) => axes.iter().map(|&axis| normal_axis(axis, rank)).collect(),
        None => Ok([0, 2, 3].into_iter().filter(|&axis| axis < rank).collect()),
    }
}

fn mean_variance<T: Real>(cx: &mut Eval) -> Outputs {
    let epsilon = f64::from(cx.float("epsilon").unwrap_or(1e-9));
    map_slices::<T>(cx, &statistics_axes(cx)?, &|slice, y| {
        let (mean, variance) = moments([slice].into_iter());
        extend_affine(y, slice, mean, (variance.sqrt() + epsilon).recip(), 0.0);
    })
}

fn lrn_shape(cx: &mut Infer) -> OpResult {
    positive(cx, "size", None)?;
    cx.same_shape()?;
    image_dims(cx, 0, 0).map(drop)
}

fn lrn<T: Real>(cx: &mut Eval) -> Outputs {
    let size = positive(cx, "size", None)? as usize;
    let [alpha, beta, bias] = [("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)]
        .map(|(name, default)| f64::from(cx.float(name).unwrap_or(default)));
    map_slices::<T>(cx, &[1], &|channels, y| {
        y.extend(channels.iter().enumerate().map(|(at, x)| {
            let near = &channels[at.saturating_sub((size - 1) / 2)..channels.len().min(at + size / 2 + 1)];
            T::of(x.wide() / (bias + alpha / size as f64 * sum_by(near, |x| x * x)).powf(beta))
        }));
    })
}
