//! MatMul, Gemm and GroupedMatMul.

use surgec_ir::Dim;

use super::kernel::{index_below, on_numbers, operand, optional, results, sizes, spread, volume};
use super::product::{ProductLane, matrix, matrix_mut, stacked_product};
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{common_elem, dims, expect_broadcast, expect_shape};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("MatMul", |cx| common_elem(cx, 0..2).and_then(|_| shape(cx, 1)))
            .inputs(2..=2)
            .traits(Traits::PRODUCT)
            .bf16_since(13)
            .eval(on_numbers!(matmul))
            .cost(|call| cost(call, 1)),
        Operator::new("Gemm", gemm_shape)
            .inputs(2..=3)
            .traits(Traits::PRODUCT)
            .bf16_since(13)
            .eval(on_numbers!(gemm))
            .cost(gemm_cost),
        Operator::new("GroupedMatMul", grouped_shape)
            .since(29)
            .inputs(3..=4)
            .traits(Traits::FALLIBLE | Traits::PRODUCT)
            .bf16_since(29)
            .eval(on_numbers!(grouped))
            .cost(|call| {
                let ([_, inner], outputs) = (call.shape_of_rank(0)?, call.output_elements(0)?);
                Ok(Cost::macs(outputs * inner) + Cost::flops(outputs * i64::from(call.has_input(3))))
            }),
    ]
}

fn unify_inner(cx: &mut Infer, left: Dim, right: Dim) -> OpResult {
    require!(cx.unify(left, right).is_ok(), "it multiplies rows of {left} elements by columns of {right}");
    Ok(())
}

/// The shape rule of the product of input 0 and input `right`.
pub(super) fn shape(cx: &mut Infer, right: usize) -> OpResult {
    let (mut a, mut b) = (cx.shape(0)?, cx.shape(right)?);
    let columns = if b.len() > 1 { b.pop() } else { None };
    let (Some(a_inner), Some(b_inner)) = (a.pop(), b.pop()) else {
        return Err(OpError::Invalid("it cannot multiply a scalar".into()));
    };
    unify_inner(cx, a_inner, b_inner)?;
    let rows = a.pop();
    let mut shape = cx.broadcast(&a, &b)?;
    shape.extend(rows.into_iter().chain(columns));
    cx.set_shape(0, shape);
    Ok(())
}

/// The cost rule of the product of input 0 and input `right`.
pub(super) fn cost(call: &Call, right: usize) -> OpResult<Cost> {
    let (a, b) = (call.shape(0)?, call.shape(right)?);
    let fixed = b.get(b.len().saturating_sub(2)).filter(|inner| inner.as_int().is_some());
    Ok(Cost::macs(call.output_elements(0)? * *fixed.or(a.last()).ok_or(OpError::Unknown)?))
}

fn matmul<T: ProductLane>(cx: &mut Eval) -> Outputs {
    let (a, b) = (cx.array(0)?, cx.array(1)?);
    results(cx, [stacked_product::<T>((&a.values()?, a.shape()), (&b.values()?, b.shape()), &cx.output_sizes(0)?)?])
}

/// The leading dims of Gemm's first operand and its inner dim, after `transA`. It has any rank from opset 29 on.
fn gemm_left(call: &Call) -> OpResult<(Vec<Dim>, Dim)> {
    let mut a = if call.opset() < 29 { dims::<2>(call, 0)?.to_vec() } else { call.shape(0)? };
    require!(!a.is_empty(), "it cannot multiply a scalar");
    let inner = a.remove(a.len().saturating_sub(if call.flag("transA") { 2 } else { 1 }));
    Ok((a, inner))
}

/// The inner dim and the columns of a matrix that `transB` applies to.
fn right_dims(call: &Call, [first, second]: [Dim; 2]) -> (Dim, Dim) {
    if call.flag("transB") { (second, first) } else { (first, second) }
}

fn gemm_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..3)?;
    let (mut shape, a_inner) = gemm_left(cx)?;
    let (b_inner, columns) = right_dims(cx, dims(cx, 1)?);
    unify_inner(cx, a_inner, b_inner)?;
    shape.push(columns);
    if let Ok(addend) = cx.shape(2) {
        expect_broadcast(&addend, &shape)?;
    }
    cx.set_shape(0, shape);
    Ok(())
}

fn gemm_cost(call: &Call) -> OpResult<Cost> {
    let outputs = call.output_elements(0)?;
    let scales = |name| call.float(name).is_some_and(|factor| factor != 1.0);
    let steps = i64::from(scales("alpha")) + if call.has_input(2) { 1 + i64::from(scales("beta")) } else { 0 };
    let a_inner = gemm_left(call)?.1;
    let b_inner = right_dims(call, dims(call, 1)?).0;
    let inner = if b_inner.as_int().is_some() { b_inner } else { a_inner };
    Ok(Cost::macs(outputs * inner) + Cost::flops(outputs * steps))
}

fn gemm<T: ProductLane>(cx: &mut Eval) -> Outputs {
    let [alpha, beta] = ["alpha", "beta"].map(|name| f64::from(cx.float(name).unwrap_or(1.0)));
    if T::ELEM.is_int() && (alpha.fract() != 0.0 || beta.fract() != 0.0) {
        return Err(OpError::Unsupported("the rounding of integers that are scaled by a fraction is undefined".into()));
    }
    let a = operand::<T>(cx, 0)?;
    let b = operand::<T>(cx, 1)?;
    let shape = cx.output_sizes(0)?;
    let [b_rows, b_columns] = sizes(cx.array(1)?.shape())?;
    let b = matrix(&b, 0, b_rows, b_columns)?;
    let b = if cx.flag("transB") { b.reversed_axes() } else { b };
    let ((inner, columns), mut y) = (b.dim(), vec![T::default(); volume(&shape)]);
    let transposed = cx.flag("transA") && shape.len() > 1;
    let rows = if transposed { shape[shape.len() - 2] } else { y.len() / columns };
    for (index, y) in y.chunks_mut(rows * columns).enumerate() {
        let a = if transposed { matrix(&a, index, inner, rows)?.reversed_axes() } else { matrix(&a, 0, rows, inner)? };
        T::add_product(a, b, matrix_mut(y, 0, rows, columns)?);
    }
    if alpha != 1.0 {
        y.iter_mut().for_each(|y| *y = y.times_plus(T::from_f64(alpha), T::default()));
    }
    if let Some(addend) = cx.optional(2)?.filter(|_| beta != 0.0) {
        y.iter_mut().zip(spread::<T>(addend, &shape)?).for_each(|(y, c)| *y = c.times_plus(T::from_f64(beta), *y));
    }
    results(cx, [y])
}

fn grouped_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, [0, 1, 3])?;
    let ([tokens, a_inner], [groups, first, second], [indexed, picks]) = (dims(cx, 0)?, dims(cx, 1)?, dims(cx, 2)?);
    let (b_inner, columns) = right_dims(cx, [first, second]);
    unify_inner(cx, a_inner, b_inner)?;
    expect_shape(cx, 3, &[groups, columns])?;
    let tokens = cx.unify(tokens, indexed)?;
    cx.set_shape(0, [tokens, picks, columns]);
    Ok(())
}

fn grouped<T: ProductLane>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let weights = operand::<T>(cx, 1)?;
    let bias = optional::<T>(cx, 3)?;
    let [groups, first, second] = sizes(cx.array(1)?.shape())?;
    let [tokens, picks, columns] = sizes(&cx.output_sizes(0)?)?;
    let mut y = vec![T::default(); tokens * picks * columns];
    for (index, (y, &group)) in y.chunks_mut(columns).zip(operand::<i64>(cx, 2)?.iter()).enumerate() {
        let group = index_below(group, groups)?;
        if let Some(bias) = &bias {
            y.copy_from_slice(&bias[group * columns..][..columns]);
        }
        let b = matrix(&weights, group, first, second)?;
        let b = if cx.flag("transB") { b.reversed_axes() } else { b };
        T::add_product(matrix(&x, index / picks, 1, b.nrows())?, b, matrix_mut(y, 0, 1, columns)?);
    }
    results(cx, [y])
}
