//! Linear quantization.

use surgec_ir::{Array, Dim, ElemType};

use super::elementwise::zip;
use super::lanes::output;
use crate::operator::{Call, Eval, FloatForms, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::costs::per_input;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, shape| {
        Operator::new(kind, shape)
            .since(10)
            .inputs(2..=3)
            .traits(Traits::QUANTIZATION | Traits::PER_ELEMENT)
            .floats(FloatForms::bf16_since(19).f16_since(19).without_f64())
    };
    vec![
        row("QuantizeLinear", quantize_shape).traits(Traits::DISCONTINUOUS).cost(per_input::<3>).eval(quantize),
        row("DequantizeLinear", dequantize_shape).cost(per_input::<2>).eval(dequantize),
        Operator::new("DynamicQuantizeLinear", dynamic_shape)
            .since(11)
            .outputs(3..=3)
            .traits(Traits::QUANTIZATION | Traits::DISCONTINUOUS)
            .cost(per_input::<5>)
            .eval(quantize_dynamically),
    ]
}

/// Which elements share a scale or a zero point.
enum Granularity {
    Tensor,
    Axis(usize),
    Blocks { axis: usize, size: usize },
}

/// The granularity of the parameter at input `index`, whose shape must fit the data's.
fn granularity(cx: &Call, index: usize) -> OpResult<Granularity> {
    let (data, own) = (cx.shape(0)?, cx.shape(index)?);
    let size = cx.int("block_size").unwrap_or(0);
    require!(size >= 0, "`block_size` is negative");
    if own.len() <= 1 && own.iter().all(|dim| !dim.differs_from(1)) {
        return Ok(Granularity::Tensor);
    }
    let axis = cx.axis(1)?;
    let (granularity, wanted) = if size == 0 {
        (Granularity::Axis(axis), vec![data[axis]])
    } else {
        let mut blocks = data.clone();
        blocks[axis] = data[axis].ceil_div(size);
        (Granularity::Blocks { axis, size: size as usize }, blocks)
    };
    let fits = own.len() == wanted.len() && own.iter().zip(&wanted).all(|(own, &wanted)| !own.differs_from(wanted));
    require!(fits, "input {index} has the shape {own:?}, but data of the shape {data:?} needs {wanted:?}");
    Ok(granularity)
}

fn parameters_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    (1..=2).filter(|&index| cx.has_input(index)).try_for_each(|index| granularity(cx, index).map(drop))
}

fn quantize_shape(cx: &mut Infer) -> OpResult {
    let (declared, of_zero) = (cx.elem_attr("output_dtype")?, cx.elem(2).ok());
    require!(declared.zip(of_zero).is_none_or(|(a, b)| a == b), "`output_dtype` is not the zero point's type");
    cx.set_elem(0, declared.or(if cx.has_input(2) { of_zero } else { Some(ElemType::U8) }));
    parameters_shape(cx)
}

fn dequantize_shape(cx: &mut Infer) -> OpResult {
    let of_scale = if cx.opset() < 19 { Some(ElemType::F32) } else { cx.elem(1).ok() };
    cx.set_elem(0, cx.elem_attr("output_dtype")?.or(of_scale));
    if let (Ok(data), Ok(zero)) = (cx.elem(0), cx.elem(2)) {
        require!(data == zero, "its data is {data}, but its zero point is {zero}");
    }
    parameters_shape(cx)
}

fn dynamic_shape(cx: &mut Infer) -> OpResult {
    for (index, elem) in [ElemType::U8, ElemType::F32, ElemType::U8].into_iter().enumerate() {
        cx.set_elem(index, elem);
    }
    (1..=2).for_each(|index| cx.set_shape(index, Vec::<Dim>::new()));
    cx.same_shape()
}

/// The parameter at input `index`, in a shape that broadcasts to the data's.
fn parameter(cx: &Eval, index: usize) -> OpResult<Array> {
    let (shape, array) = (cx.array(0)?.shape(), cx.array(index)?);
    Ok(match granularity(cx, index)? {
        Granularity::Tensor => array.reshaped(&[])?,
        Granularity::Axis(axis) => array.reshaped(&[&[array.len()], &vec![1; shape.len() - axis - 1][..]].concat())?,
        Granularity::Blocks { .. } if shape.contains(&0) => Array::zeros(array.elem(), shape),
        Granularity::Blocks { axis, size } => {
            let (outer, inner): (usize, usize) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
            let start = |at: usize| (at / shape[axis] * array.shape()[axis] + at % shape[axis] / size) * inner;
            array.gathered(shape, &(0..outer * shape[axis]).map(start).collect::<Vec<_>>(), inner)?
        }
    })
}

fn apply(data: &[f32], shape: &[usize], parameter: &Array, step: impl Fn(f32, f32) -> f32) -> OpResult<Vec<f32>> {
    Ok(zip((data, shape), (&parameter.values()?, parameter.shape()), shape, step))
}

fn quantize(cx: &mut Eval) -> Outputs {
    let (elem, shape) = (cx.output_elem(0)?, cx.array(0)?.shape());
    let precision = match cx.elem_attr("precision")?.unwrap_or(cx.elem(1)?) {
        narrow @ (ElemType::F16 | ElemType::BF16) => narrow,
        _ => ElemType::F32,
    };
    let (data, scale) = (cx.array(0)?.cast(precision)?, parameter(cx, 1)?.cast(precision)?);
    let quotients = Array::from_values(precision, shape, apply(&data.values()?, shape, &scale, |x, scale| x / scale)?)?;
    let mut levels = quotients.values::<f32>()?.into_owned();
    if elem.is_int() {
        levels.iter_mut().for_each(|level| *level = level.round_ties_even());
    }
    if cx.has_input(2) {
        // Adding a zero would lose the sign of a float8 zero.
        levels = apply(&levels, shape, &parameter(cx, 2)?, |x, zero| if zero == 0.0 { x } else { x + zero })?;
    }
    if let Some((least, most)) = elem.int_range() {
        levels.iter_mut().for_each(|level| *level = level.max(least as f32).min(most as f32));
    }
    Ok(vec![Array::new(shape, levels).cast_with(elem, cx.int("saturate") != Some(0))?.into()])
}

fn dequantize(cx: &mut Eval) -> Outputs {
    let data = cx.array(0)?;
    let mut levels = data.values::<f32>()?;
    if cx.has_input(2) {
        levels = apply(&levels, data.shape(), &parameter(cx, 2)?, |x, zero| x - zero)?.into();
    }
    output(cx, apply(&levels, data.shape(), &parameter(cx, 1)?, |x, scale| x * scale)?)
}

fn quantize_dynamically(cx: &mut Eval) -> Outputs {
    let data = cx.array(0)?;
    let values = data.values::<f32>()?;
    let (low, high) = values.iter().fold((0.0f32, 0.0f32), |(low, high), &x| (low.min(x), high.max(x)));
    let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
    let zero = (-low / scale).round_ties_even() as u8;
    let levels = values.iter().map(|x| ((x / scale).round_ties_even() + f32::from(zero)) as u8).collect();
    Ok(vec![Array::new(data.shape(), levels).into(), Array::scalar(scale).into(), Array::scalar(zero).into()])
}
