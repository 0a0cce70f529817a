//! What the evaluators of this family share: lanes, operands and results.

use std::borrow::Cow;

use ndarray::NdFloat;
use surgec_ir::{Array, ElemType, Lane, element_count};

use super::product::ProductLane;
use crate::fact::Datum;
use crate::operator::{Eval, OpError, OpResult, Outputs};
use crate::ops::lines::fold;

pub(super) type Kernel = fn(&mut Eval) -> Outputs;

/// A floating-point lane.
pub(super) trait Real: NdFloat + ProductLane {
    #[inline]
    fn of(value: impl Into<f64>) -> Self {
        Self::from_f64(value.into())
    }

    #[inline]
    fn wide(self) -> f64 {
        Lane::to_f64(self)
    }

    /// Replaces a line, which is not empty, with its softmax.
    fn softmax(line: &mut [Self]) {
        let largest = line.iter().copied().fold(Self::neg_infinity(), Self::max);
        line.iter_mut().for_each(|value| *value = (*value - largest).exp());
        let total = Self::of(sum_by(line, |value| value));
        line.iter_mut().for_each(|value| *value /= total);
    }
}

impl Real for f32 {
    fn softmax(line: &mut [Self]) {
        surgec_kernels::softmax(line, line.len());
    }
}

impl Real for f64 {}

/// The evaluator that runs a generic kernel in the lane of input 0, which must be a float.
macro_rules! on_floats {
    ($kernel:ident) => {
        |cx| $crate::ops::nn::kernel::by_lane(cx, $kernel::<f32>, $kernel::<f64>, None)
    };
}

/// Like [`on_floats`], but integers are taken too.
macro_rules! on_numbers {
    ($kernel:ident) => {
        |cx| $crate::ops::nn::kernel::by_lane(cx, $kernel::<f32>, $kernel::<f64>, Some($kernel::<i64>))
    };
}

pub(super) use {on_floats, on_numbers};

pub(super) fn by_lane(cx: &mut Eval, single: Kernel, double: Kernel, integer: Option<Kernel>) -> Outputs {
    let kernel = match (cx.array(0)?.elem(), integer) {
        (ElemType::F64, _) => double,
        (elem, _) if elem.is_float() => single,
        (elem, Some(integer)) if elem.is_int() => integer,
        (elem, _) => return Err(OpError::Unsupported(format!("it is not defined for {elem} elements"))),
    };
    unless_empty(cx, kernel)
}

/// Runs a kernel only if some output has elements, so that kernels need not think of empty batches.
pub(super) fn unless_empty(cx: &mut Eval, kernel: Kernel) -> Outputs {
    for index in (0..cx.output_count()).filter(|&index| cx.has_output(index)) {
        if !cx.output_sizes(index)?.contains(&0) {
            return kernel(cx);
        }
    }
    (0..cx.output_count()).map(|index| result(cx, index, Vec::<f32>::new())).collect()
}

/// The elements of an input.
pub(super) fn operand<'a, T: Lane>(cx: &Eval<'a>, index: usize) -> OpResult<Cow<'a, [T]>> {
    Ok(cx.array(index)?.values()?)
}

/// The elements of an optional input.
pub(super) fn optional<'a, T: Lane>(cx: &Eval<'a>, index: usize) -> OpResult<Option<Cow<'a, [T]>>> {
    cx.has_input(index).then(|| operand(cx, index)).transpose()
}

/// The elements of an optional input, or else zeros of this shape.
pub(super) fn operand_or_zeros<T: Lane>(cx: &mut Eval, index: usize, shape: &[usize]) -> OpResult<Vec<T>> {
    optional(cx, index)?.map_or_else(|| scratch(cx, shape), |values| Ok(values.into_owned()))
}

/// The elements of an input, broadcast to a shape.
pub(super) fn spread<T: Lane>(array: &Array, shape: &[usize]) -> OpResult<Vec<T>> {
    Ok(array.broadcast_to(shape)?.values()?.into_owned())
}

/// Zeros, charged to the budget.
pub(super) fn scratch<T: Lane>(cx: &mut Eval, shape: &[usize]) -> OpResult<Vec<T>> {
    Ok(vec![T::default(); cx.reserve(shape)?])
}

/// The number of elements in some axes. It saturates, which only the other axes of an empty tensor can make it do.
pub(super) fn volume(shape: &[usize]) -> usize {
    element_count(shape).unwrap_or(usize::MAX)
}

/// A shape whose rank the shape rule has checked.
pub(super) fn sizes<const N: usize>(shape: &[usize]) -> OpResult<[usize; N]> {
    shape.try_into().map_err(|_| OpError::Invalid(format!("{shape:?} does not have rank {N}")))
}

/// An output, of the type and shape that the shape rule gave it. One that is left out becomes an empty tensor.
pub(super) fn result<T: Lane>(cx: &Eval, index: usize, values: Vec<T>) -> OpResult<Datum> {
    if !cx.has_output(index) {
        return Ok(Array::zeros(T::ELEM, &[0]).into());
    }
    let (elem, shape) = (cx.output_elem(index)?, cx.output_sizes(index)?);
    Ok(if shape.contains(&0) { Array::zeros(elem, &shape) } else { Array::from_values(elem, &shape, values)? }.into())
}

/// The outputs in order.
pub(super) fn results<T: Lane>(cx: &Eval, outputs: impl IntoIterator<Item = Vec<T>>) -> Outputs {
    outputs.into_iter().enumerate().map(|(index, values)| result(cx, index, values)).collect()
}

/// An index that an input holds, which must be in `0..limit`.
pub(super) fn index_below(index: i64, limit: usize) -> OpResult<usize> {
    let inside = usize::try_from(index).ok().filter(|&index| index < limit);
    inside.ok_or_else(|| OpError::Invalid(format!("the index {index} is outside 0..{limit}")))
}

/// The sum of a function of each element, in `f64`.
#[inline]
pub(super) fn sum_by<T: Real>(values: &[T], term: impl Fn(f64) -> f64) -> f64 {
    fold(values, 0.0, |value| term(value.wide()), |a, b| a + b)
}

#[inline]
pub(super) fn sigmoid<T: Real>(x: T) -> T {
    (T::one() + (-x).exp()).recip()
}
