//! What the rules of several families share.

use surgec_ir::{Array, Dim, ElemType, limits};

use crate::operator::{Call, Eval, Infer, OpError, OpResult, Outputs, normal_axis};
use crate::ops::checks::distinct_axes;
use crate::require;

pub(super) fn one(array: Array) -> Outputs {
    Ok(vec![array.into()])
}

/// The axes that the attribute `axes` or an input names, or else the first `default` ones.
pub(super) fn axes_or_first(cx: &Call, input: usize, default: usize) -> OpResult<Vec<usize>> {
    let axes = cx.ints_from("axes", input)?.unwrap_or_else(|| (0..default as i64).collect());
    distinct_axes(&axes, cx.rank(0)?)
}

pub(super) fn require_indices(cx: &Call, index: usize) -> OpResult {
    let elem = cx.input(index)?.elem().unwrap_or(ElemType::I64);
    require!(matches!(elem, ElemType::I32 | ElemType::I64), "input {index} must hold int32 or int64, not {elem}");
    Ok(())
}

/// The entries of an input that has one or two for each axis. If only their number is known, each is unknown.
pub(super) fn entries(cx: &Call, index: usize) -> OpResult<Vec<Dim>> {
    require_indices(cx, index)?;
    let count = cx.count(index)?.as_size().ok_or(OpError::Unknown)?;
    require!(count <= 2 * limits::RANK, "input {index} has {count} entries, more than any tensor has axes");
    Ok(cx.contents(index).unwrap_or_else(|_| vec![Dim::UNKNOWN; count]))
}

/// Like [`entries`], for what old opsets have as the attribute `name`.
pub(super) fn entries_from(cx: &Call, name: &str, index: usize) -> OpResult<Vec<Dim>> {
    match cx.ints(name) {
        Some(values) if !cx.has_input(index) => Ok(values.iter().map(|&value| value.into()).collect()),
        _ => entries(cx, index),
    }
}

/// Gives output 0 the rank of input 0, for when the rule learns no more.
pub(super) fn keep_rank(cx: &mut Infer) -> OpResult {
    let rank = cx.rank(0)?;
    cx.set_shape(0, vec![Dim::UNKNOWN; rank]);
    Ok(())
}

/// The number that a dim is while the model runs.
pub(super) fn number(dim: Dim) -> OpResult<i64> {
    dim.as_int().ok_or(OpError::Unknown)
}

/// Resolves an index that may count from the end.
pub(super) fn position(index: i64, size: usize) -> OpResult<usize> {
    let from_start = if index < 0 { index.saturating_add_unsigned(size as u64) } else { index };
    let inside = usize::try_from(from_start).ok().filter(|&at| at < size);
    inside.ok_or_else(|| OpError::Invalid(format!("the index {index} is outside an axis of size {size}")))
}

/// Output 0, if it has no elements. Its other axes may be huge, so a kernel must not loop over them.
pub(super) fn empty_output(cx: &Eval) -> OpResult<Option<Array>> {
    let (sizes, elem) = (cx.output_sizes(0)?, cx.output_elem(0)?);
    Ok(sizes.contains(&0).then(|| Array::zeros(elem, &sizes)))
}

/// The entries `picks` of one axis, in that order.
pub(super) fn take(array: &Array, axis: usize, picks: &[usize]) -> OpResult<Array> {
    let mut shape = array.shape().to_vec();
    let size = std::mem::replace(&mut shape[axis], picks.len());
    if shape.contains(&0) {
        return Ok(Array::zeros(array.elem(), &shape));
    }
    let rows: usize = shape[..axis].iter().product();
    let run: usize = shape[axis + 1..].iter().product();
    let starts: Vec<_> = (0..rows).flat_map(|row| picks.iter().map(move |pick| (row * size + pick) * run)).collect();
    Ok(array.gathered(&shape, &starts, run)?)
}

/// One entry of an axis, without that axis.
pub(super) fn entry_of(array: &Array, axis: usize, at: usize) -> OpResult<Array> {
    let slice = array.sliced(axis, at..at + 1)?;
    Ok(slice.reshaped(&[&array.shape()[..axis], &array.shape()[axis + 1..]].concat())?)
}

/// Joins arrays of one shape along a new axis.
pub(super) fn stack(cx: &mut Eval, arrays: &[Array], axis: i64) -> OpResult<Array> {
    cx.reserve(&[arrays.iter().map(Array::len).sum()])?;
    let widen = |array: &Array| {
        let mut shape = array.shape().to_vec();
        shape.insert(normal_axis(axis, array.rank() + 1)?, 1);
        Ok(array.reshaped(&shape)?)
    };
    let parts = arrays.iter().map(widen).collect::<OpResult<Vec<_>>>()?;
    let axis = normal_axis(axis, parts.first().map_or(0, Array::rank))?;
    Ok(Array::concat(&parts.iter().collect::<Vec<_>>(), axis)?)
}
