//! Convolutions and matrix products of quantized integers.
//!
//! They compute in `f64`, which holds every sum of products of bytes exactly.

use surgec_ir::{Array, ElemType};

use super::kernel::{operand, results, spread, unless_empty};
use super::product::stacked_product;
use super::{conv, matmul};
use crate::operator::{Call, Cost, Eval, Infer, OpResult, Operator, Outputs};
use crate::ops::checks::{common_elem, expect_count};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("ConvInteger", |cx| integer_types(cx).and_then(|()| conv::shape(cx, None)))
            .since(10)
            .inputs(2..=4)
            .eval(|cx| unless_empty(cx, |cx| convolved(cx, [2, 1, 3], None).and_then(|sums| results(cx, [sums]))))
            .cost(|call| conv::cost(call, None)),
        Operator::new("MatMulInteger", |cx| integer_types(cx).and_then(|()| matmul::shape(cx, 1)))
            .since(10)
            .inputs(2..=4)
            .eval(|cx| unless_empty(cx, |cx| results(cx, [multiplied(cx, [2, 1, 3])?])))
            .cost(|call| matmul::cost(call, 1)),
        Operator::new("QLinearConv", |cx| linear_types(cx).and_then(|()| conv::shape(cx, Some(8))))
            .since(10)
            .inputs(8..=9)
            .eval(|cx| unless_empty(cx, linear_conv))
            .cost(|call| Ok(conv::cost(call, Some(8))? + requantizing_cost(call)?)),
        Operator::new("QLinearMatMul", |cx| linear_types(cx).and_then(|()| matmul::shape(cx, 3)))
            .since(10)
            .inputs(8..=8)
            .eval(|cx| unless_empty(cx, linear_matmul))
            .cost(|call| Ok(matmul::cost(call, 3)? + requantizing_cost(call)?)),
    ]
}

/// Requires each operand to be of one byte, and of the type of its zero point.
fn byte_operands(call: &Call, pairs: [[usize; 2]; 2]) -> OpResult {
    pairs.into_iter().try_for_each(|pair| {
        require!(call.elem(pair[0]).ok().is_none_or(|elem| elem.bits() == 8), "input {} is not of 8 bits", pair[0]);
        common_elem(call, pair).map(drop)
    })
}

fn integer_types(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::I32);
    byte_operands(cx, [[0, 2], [1, 3]])
}

fn linear_types(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem(7).ok());
    byte_operands(cx, [[0, 2], [3, 5]])?;
    if cx.kind() == "QLinearConv" { expect_count(cx, 1, 1) } else { Ok(()) }
}

/// Scaling, rounding and adding the zero point.
fn requantizing_cost(call: &Call) -> OpResult<Cost> {
    Ok(Cost::flops(call.output_elements(0)? * 3))
}

/// A scale or zero point, shaped to broadcast. A vector runs along the axis that has `trailing` axes after it.
fn along(parameter: &Array, trailing: usize) -> OpResult<Array> {
    Ok(match parameter.len() {
        1 => parameter.reshaped(&[])?,
        len if parameter.rank() == 1 => parameter.reshaped(&[vec![len], vec![1; trailing]].concat())?,
        _ => parameter.clone(),
    })
}

/// An operand less its zero point.
fn centered(cx: &Eval, index: usize, zero_point: usize, trailing: usize) -> OpResult<Vec<f64>> {
    let mut values = operand::<f64>(cx, index)?.into_owned();
    if let Some(zero_point) = cx.optional(zero_point)? {
        let zeros = along(zero_point, trailing)?.broadcast_to(cx.array(index)?.shape())?;
        values.iter_mut().zip(zeros.values::<f64>()?.iter()).for_each(|(value, zero)| *value -= zero);
    }
    Ok(values)
}

fn convolved(cx: &mut Eval, [x_zero, w, w_zero]: [usize; 3], bias: Option<usize>) -> OpResult<Vec<f64>> {
    let rank = cx.array(0)?.rank();
    let (x, w) = (centered(cx, 0, x_zero, rank - 2)?, centered(cx, w, w_zero, rank - 1)?);
    conv::convolve(cx, &x, &w, bias)
}

fn multiplied(cx: &Eval, [a_zero, b, b_zero]: [usize; 3]) -> OpResult<Vec<f64>> {
    let (left, right) = (centered(cx, 0, a_zero, 1)?, centered(cx, b, b_zero, 0)?);
    stacked_product((&left, cx.array(0)?.shape()), (&right, cx.array(b)?.shape()), &cx.output_sizes(0)?)
}

fn linear_conv(cx: &mut Eval) -> Outputs {
    let sums = convolved(cx, [2, 3, 5], Some(8))?;
    requantized(cx, sums, cx.array(0)?.rank() - 2)
}

fn linear_matmul(cx: &mut Eval) -> Outputs {
    requantized(cx, multiplied(cx, [2, 3, 5])?, 0)
}

/// Scales 32-bit sums to the output. The weights' scale runs along the axis that has `trailing` axes after it.
fn requantized(cx: &Eval, mut sums: Vec<f64>, trailing: usize) -> Outputs {
    let (shape, range) = (cx.output_sizes(0)?, cx.output_elem(0)?.int_range());
    let parameter = |index, trailing| spread::<f32>(&along(cx.array(index)?, trailing)?, &shape);
    let (left, right, scale, zero) = (parameter(1, 1)?, parameter(4, trailing)?, parameter(6, 0)?, parameter(7, 0)?);
    for (index, sum) in sums.iter_mut().enumerate() {
        let wrapped = if range.is_some() { *sum as i64 as i32 as f32 } else { *sum as f32 };
        let scaled = wrapped * (left[index] * right[index] / scale[index]);
        *sum = match range {
            Some((low, high)) => f64::from(scaled.round_ties_even() + zero[index]).clamp(low as f64, high as f64),
            None => f64::from(scaled + zero[index]),
        };
    }
    results(cx, [sums])
}
