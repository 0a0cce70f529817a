//! Resize and Upsample: what the node asks for, and the shape that results.

use surgec_ir::{Dim, limits};

use super::interpolation::{AxisScaling, Interpolation, Resampling, resample};
use super::kernel::unless_empty;
use crate::operator::{Call, Cost, Eval, FloatForms, Infer, OpError, OpResult, Operator, Outputs};
use crate::ops::checks::{choice, distinct_axes};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind| Operator::new(kind, shape).eval(|cx| unless_empty(cx, resize)).cost(cost);
    vec![
        row("Resize").since(10).inputs(1..=4).bf16_since(13).fp32_inputs(1..4).exact_inputs(1..3),
        row("Upsample").inputs(1..=2).floats(FloatForms::WITHOUT_BF16).fp32_inputs(1..2).exact_inputs(1..2),
    ]
}

/// What decides the size of the resized axes.
enum SizeRequest {
    Scales(Vec<f32>),
    Sizes(Vec<Dim>),
}

fn resized_axes(call: &Call) -> OpResult<Vec<usize>> {
    let rank = call.rank(0)?;
    match call.ints("axes") {
        None | Some([]) => Ok((0..rank).collect()),
        Some(axes) => distinct_axes(axes, rank),
    }
}

fn target(call: &Call, axes: usize) -> OpResult<SizeRequest> {
    let scales = if Resampling::is_legacy(call) { 1 } else { 2 };
    // An empty tensor stands for an input that is left out.
    let given = |index| call.has_input(index) && !call.count(index).is_ok_and(|count| count == 0);
    let fits = |len: usize| {
        require!(len == axes, "it has {len} scales or sizes for {axes} axes");
        Ok(())
    };
    let index = if given(3) { 3 } else { scales };
    call.count(index).ok().and_then(Dim::as_size).map_or(Ok(()), fits)?;
    if given(3) {
        require!(!call.count(scales).is_ok_and(|count| count.at_least(1)), "it has both scales and sizes");
        return call.contents(3).map(SizeRequest::Sizes);
    }
    let scales = call.floats_from("scales", scales)?;
    let scales = scales.ok_or_else(|| OpError::Invalid("it has neither scales nor sizes".into()))?;
    fits(scales.len())?;
    require!(scales.iter().all(|scale| *scale > 0.0 && scale.is_finite()), "its scales {scales:?} must be positive");
    Ok(SizeRequest::Scales(scales.into_iter().map(|scale| scale as f32).collect()))
}

/// `floor(size * scale)`, with the product in `f32` as runtimes have it.
fn scaled(size: Dim, scale: f32) -> Dim {
    if let Some(size) = size.as_int().filter(|_| scale != 1.0) {
        return ((size as f32 * scale) as i64).into();
    }
    // A scale of few significant bits multiplies without rounding.
    let exact = (0..=16).map(|bits| (scale * (1 << bits) as f32, 1 << bits)).find(|(whole, _)| whole.fract() == 0.0);
    match exact {
        Some((whole, divisor)) if whole <= 1024.0 => (size * whole as i64).floor_div(divisor),
        _ => Dim::UNKNOWN,
    }
}

/// The output size and the scale of each resized axis. A scale is NaN where it is not static.
fn outcome(call: &Call, inputs: &[Dim]) -> OpResult<Vec<(Dim, f32)>> {
    let sizes = match target(call, inputs.len())? {
        SizeRequest::Scales(scales) => {
            return Ok(inputs.iter().zip(scales).map(|(&size, scale)| (scaled(size, scale), scale)).collect());
        }
        SizeRequest::Sizes(sizes) => sizes,
    };
    let float = |dim: &Dim| dim.as_int().map_or(f32::NAN, |size| size as f32);
    let ratios: Vec<f32> = sizes.iter().zip(inputs).map(|(size, input)| float(size) / float(input)).collect();
    type Pick = Option<fn(f32, f32) -> f32>;
    let policies: [(_, Pick); 3] = [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let Some(pick) = choice(call, "keep_aspect_ratio_policy", &policies)? else {
        return Ok(sizes.into_iter().zip(ratios).collect());
    };
    let known = ratios.iter().all(|ratio| ratio.is_finite());
    let scale = ratios.into_iter().reduce(pick).filter(|_| known).ok_or(OpError::Unknown)?;
    Ok(inputs.iter().map(|input| (((float(input) * scale).round() as i64).into(), scale)).collect())
}

fn shape(cx: &mut Infer) -> OpResult {
    Resampling::of(cx)?;
    let Ok(mut shape) = cx.shape(0) else {
        require!(cx.input(0)?.container().is_none(), "it needs a tensor");
        let complete = cx.has_input(3) && cx.attr("axes").is_none() && cx.attr("keep_aspect_ratio_policy").is_none();
        let sizes = cx.contents(3).ok().filter(|sizes| complete && (1..=limits::RANK).contains(&sizes.len()));
        cx.set_shape(0, sizes.ok_or(OpError::Unknown)?);
        return Ok(());
    };
    let axes = resized_axes(cx)?;
    let inputs: Vec<Dim> = axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], Dim::UNKNOWN)).collect();
    cx.set_shape(0, shape.clone());
    axes.into_iter().zip(outcome(cx, &inputs)?).for_each(|(axis, (size, _))| shape[axis] = size);
    cx.set_shape(0, shape);
    Ok(())
}

/// A multiplication and an addition for each neighbour of each output.
fn cost(call: &Call) -> OpResult<Cost> {
    let neighbours = match Resampling::of(call)?.filter {
        Interpolation::Nearest => return Ok(Cost::FREE),
        filter => filter.width(),
    };
    let input = call.shape(0)?;
    let output = call.output(0)?.shape().ok_or(OpError::Unknown)?;
    let changed = input.iter().zip(output).filter(|(input, output)| input != output);
    Ok(Cost::flops(call.output_elements(0)? * changed.map(|_| Dim::from(neighbours)).product::<Dim>() * 2))
}

fn resize(cx: &mut Eval) -> Outputs {
    let x = cx.array(0)?;
    let method = Resampling::of(cx)?;
    let axes = resized_axes(cx)?;
    require!(!x.is_empty(), "it cannot enlarge an empty tensor");
    let region = match method.crops() {
        true => cx.array(1)?.values::<f32>()?.into_owned(),
        false => [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat(),
    };
    require!(region.len() == 2 * axes.len(), "`roi` has {} entries for {} axes", region.len(), axes.len());
    let inputs: Vec<Dim> = axes.iter().map(|&axis| x.shape()[axis].into()).collect();
    let output = cx.output_sizes(0)?;
    let stretches = axes.iter().zip(outcome(cx, &inputs)?).enumerate().map(|(index, (&axis, (_, scale)))| {
        let region = [region[index], region[axes.len() + index]];
        AxisScaling { axis, input: x.shape()[axis], output: output[axis], scale, region }
    });
    Ok(vec![resample(cx, x, &method, stretches.collect())?.into()])
}
