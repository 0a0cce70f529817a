//! Operators whose output is as large as the data makes it: Compress, NonZero and Unique.

use surgec_ir::{Array, Dim, ElemType, strides_of};

use super::common::{one, take};
use crate::fact::{Datum, Fact};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::costs::per_input;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("Compress", compress)
            .since(9)
            .inputs(2..=2)
            .traits(Traits::CHOOSES)
            .bf16_since(28)
            .eval(eval_compress)
            .free(),
        Operator::new("NonZero", non_zero)
            .since(9)
            .traits(Traits::DISCONTINUOUS | Traits::COMPARES)
            .bf16_since(13)
            .eval(eval_non_zero)
            .cost(per_input::<1>),
        Operator::new("Unique", unique)
            .since(11)
            .traits(Traits::DISCONTINUOUS)
            .outputs(1..=4)
            .eval(eval_unique)
            .cost(per_input::<1>),
    ];
    rows.map(|row| row.traits(Traits::DATA_DEPENDENT)).into()
}

/// Input 0's shape and the axis to select from. Without the attribute, the input is flattened.
fn selection_shape(cx: &Call) -> OpResult<(Vec<Dim>, usize)> {
    match cx.int("axis") {
        Some(_) => Ok((cx.shape(0)?, cx.axis(0)?)),
        None => Ok((vec![cx.count(0).unwrap_or(Dim::UNKNOWN)], 0)),
    }
}

fn selection_source(cx: &Eval) -> OpResult<(Array, usize)> {
    let (shape, axis) = selection_shape(cx)?;
    Ok((cx.array(0)?.reshaped(&shape.into_iter().filter_map(Dim::as_size).collect::<Vec<_>>())?, axis))
}

/// The flat positions of the elements that are not zero, false or empty.
fn true_positions(array: &Array) -> OpResult<Vec<usize>> {
    let truths: Vec<bool> = match array.as_texts() {
        Some(texts) => texts.iter().map(|text| !text.is_empty()).collect(),
        None => array.cast(ElemType::Bool)?.as_bytes().iter().map(|&truth| truth != 0).collect(),
    };
    Ok((0..truths.len()).filter(|&at| truths[at]).collect())
}

fn compress(cx: &mut Infer) -> OpResult {
    require!(cx.input(1)?.elem().is_none_or(|elem| elem == ElemType::Bool), "its condition must be boolean");
    let (mut shape, axis) = selection_shape(cx)?;
    let truths = cx.input(1)?.contents().zip(shape[axis].as_size());
    shape[axis] = truths.map_or(Dim::UNKNOWN, |(truths, size)| truths.iter().take(size).copied().sum());
    cx.set_shape(0, shape);
    Ok(())
}

/// Like ONNX Runtime, it ignores the part of the condition that is past the axis.
fn eval_compress(cx: &mut Eval) -> Outputs {
    let (array, axis) = selection_source(cx)?;
    let mut picks = true_positions(cx.array(1)?)?;
    picks.retain(|&at| at < array.shape()[axis]);
    one(take(&array, axis, &picks)?)
}

fn non_zero(cx: &mut Infer) -> OpResult {
    // For a scalar, the spec gives no rows and ONNX Runtime one.
    let rows = cx.rank(0).ok().filter(|&rank| rank > 0).map_or(Dim::UNKNOWN, Dim::from);
    // Before Range, exporters counted up to `n` by finding the nonzeros among `n` ones.
    let found = if cx.input(0)?.has_no_zero { cx.count(0).unwrap_or(Dim::UNKNOWN) } else { Dim::UNKNOWN };
    cx.set(0, Fact::tensor(ElemType::I64, [rows, found]));
    Ok(())
}

fn eval_non_zero(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    if array.rank() == 0 {
        return Err(OpError::Unsupported("runtimes disagree on NonZero of a scalar".into()));
    }
    let found = true_positions(array)?;
    let shape = [array.rank(), found.len()];
    cx.reserve(&shape)?;
    let axes = array.shape().iter().zip(strides_of(array.shape()));
    let coordinates = axes.flat_map(|(&size, stride)| found.iter().map(move |at| (at / stride % size) as i64));
    one(Array::new(&shape, coordinates.collect()))
}

fn unique(cx: &mut Infer) -> OpResult {
    (1..4).for_each(|index| cx.set(index, Fact::tensor(ElemType::I64, [Dim::UNKNOWN])));
    let (mut shape, axis) = selection_shape(cx)?;
    cx.set_shape(2, [std::mem::replace(&mut shape[axis], Dim::UNKNOWN)]);
    cx.set_shape(0, shape);
    Ok(())
}

/// For each element, a number that orders and equates as the element does.
fn sort_keys(array: &Array) -> OpResult<Vec<u64>> {
    const SIGN: u64 = 1 << 63;
    if let Some(texts) = array.as_texts() {
        let mut sorted: Vec<_> = texts.iter().collect();
        sorted.sort_unstable();
        return Ok(texts.iter().map(|text| sorted.partition_point(|&other| other < text) as u64).collect());
    }
    if array.elem().is_float() {
        let key = |&value: &f64| match (value + 0.0).to_bits() {
            _ if value.is_nan() => Err(OpError::Unsupported("NaN has no place in the order".into())),
            bits => Ok(if bits & SIGN == 0 { bits | SIGN } else { !bits }),
        };
        return array.values::<f64>()?.iter().map(key).collect();
    }
    let flip = if array.elem().is_signed_int() { SIGN } else { 0 };
    Ok(array.values::<u64>()?.iter().map(|value| value ^ flip).collect())
}

fn eval_unique(cx: &mut Eval) -> Outputs {
    let (array, axis) = selection_source(cx)?;
    let count = cx.reserve(&array.shape()[axis..=axis])?;
    let to_front: Vec<_> = std::iter::once(axis).chain((0..array.rank()).filter(|&other| other != axis)).collect();
    let keys = sort_keys(&array.transposed(&to_front)?)?;
    let run = array.len() / count.max(1);
    let key = |at: usize| &keys[at * run..][..run];
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&at| key(at));
    let mut groups: Vec<&[usize]> = order.chunk_by(|&a, &b| key(a) == key(b)).collect();
    if cx.int("sorted") == Some(0) {
        groups.sort_unstable_by_key(|group| group[0]);
    }
    let mut inverse = vec![0; count];
    groups.iter().enumerate().for_each(|(index, group)| group.iter().for_each(|&at| inverse[at] = index));
    let (firsts, counts): (Vec<_>, Vec<_>) = groups.iter().map(|group| (group[0], group.len())).unzip();
    let vector = |values: &[usize]| Array::new(&[values.len()], values.iter().map(|&value| value as i64).collect());
    Ok([take(&array, axis, &firsts)?, vector(&firsts), vector(&inverse), vector(&counts)].map(Datum::from).into())
}
