//! Gather, GatherElements and GatherND, and the addressing that they share with the scatters.

use surgec_ir::{Array, Dim, strides_of};

use super::common::{empty_output, one, position, require_indices, take};
use crate::operator::{Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("Gather", gather).eval(eval_gather),
        Operator::new("GatherElements", gather_elements).since(11).eval(eval_gather_elements),
        Operator::new("GatherND", gather_nd).since(11).eval(eval_gather_nd),
    ];
    rows.map(|row| row.inputs(2..=2).traits(Traits::SELECTS | Traits::FALLIBLE).bf16_since(13).free()).into()
}

fn gather(cx: &mut Infer) -> OpResult {
    require_indices(cx, 1)?;
    let (mut shape, axis) = (cx.shape(0)?, cx.axis(0)?);
    let data = cx.input(0)?;
    let indices = cx.input(1)?;
    let size = shape[axis];
    let picks = indices.contents().unwrap_or_default();
    let reach = picks.iter().filter_map(|pick| pick.as_int()).map(|pick| if pick < 0 { !pick } else { pick }).max();
    require!(reach.is_none_or(|reach| !size.at_most(reach)), "an index of {picks:?} is outside an axis of size {size}");
    let contents = data.contents().filter(|_| shape.len() == 1).zip(indices.contents()).map(|(entries, picks)| {
        let entry = |pick: &Dim| entries.get(position(pick.as_int()?, entries.len()).ok()?).copied();
        picks.iter().map(|pick| entry(pick).unwrap_or(Dim::UNKNOWN)).collect::<Vec<_>>()
    });
    shape.splice(axis..=axis, indices.shape().ok_or(OpError::Unknown)?.iter().copied());
    cx.set_shape(0, shape);
    if let Some(contents) = contents {
        cx.set_contents(0, contents);
    }
    if let Some(reach) = reach {
        cx.assume_positive(size - reach);
    }
    Ok(())
}

fn eval_gather(cx: &mut Eval) -> Outputs {
    let data = cx.array(0)?;
    let axis = cx.axis(0)?;
    let indices = cx.array(1)?.values::<i64>()?;
    let picks = indices.iter().map(|&index| position(index, data.shape()[axis])).collect::<OpResult<Vec<_>>>()?;
    one(take(data, axis, &picks)?.reshaped(&cx.output_sizes(0)?)?)
}

/// Checks the data and the indices of GatherElements and ScatterElements.
pub(super) fn check_elements(cx: &Infer) -> OpResult {
    require_indices(cx, 1)?;
    let (data, indices, axis) = (cx.shape(0)?, cx.shape(1)?, cx.axis(0)?);
    let fits = |at: usize| at == axis || !indices[at].at_least(data[at] + 1);
    require!(data.len() == indices.len() && (0..data.len()).all(fits), "the indices {indices:?} do not fit {data:?}");
    Ok(())
}

fn gather_elements(cx: &mut Infer) -> OpResult {
    let shape = cx.shape(1).or_else(|_| cx.rank(0).map(|rank| vec![Dim::UNKNOWN; rank]))?;
    cx.set_shape(0, shape);
    check_elements(cx)
}

/// The flat position in `data` that each index names: its own coordinates, with the one on `axis` replaced.
pub(super) fn element_positions(data: &[usize], indices: &Array, axis: usize) -> OpResult<Vec<usize>> {
    let strides = strides_of(data);
    let shape = indices.shape();
    let (mut coordinates, mut base) = (vec![0; shape.len()], 0);
    let mut positions = Vec::with_capacity(indices.len());
    for &index in indices.values::<i64>()?.iter() {
        positions.push(base + position(index, data[axis])? * strides[axis]);
        for at in (0..shape.len()).rev() {
            let stride = if at == axis { 0 } else { strides[at] };
            coordinates[at] += 1;
            base += stride;
            if coordinates[at] < shape[at] {
                break;
            }
            base -= std::mem::take(&mut coordinates[at]) * stride;
        }
    }
    Ok(positions)
}

fn eval_gather_elements(cx: &mut Eval) -> Outputs {
    let (data, indices) = (cx.array(0)?, cx.array(1)?);
    one(data.gathered(indices.shape(), &element_positions(data.shape(), indices, cx.axis(0)?)?, 1)?)
}

/// The shape of what the index tuples in input 1 address in input 0, after `batch` shared axes.
pub(super) fn addressed_shape(cx: &Infer, batch: usize) -> OpResult<Vec<Dim>> {
    require_indices(cx, 1)?;
    let (data, mut shape) = (cx.shape(0)?, cx.shape(1)?);
    require!(batch < shape.len(), "the indices need more than {batch} axes");
    let depth = shape.pop().and_then(Dim::as_size).ok_or(OpError::Unknown)?;
    require!(batch + depth <= data.len(), "tuples of {depth} indices are too long for {data:?}");
    shape.extend(&data[batch + depth..]);
    Ok(shape)
}

/// Where the run of elements begins that each index tuple addresses, and the length of the runs, which is not 0.
pub(super) fn tuple_starts(data: &[usize], indices: &Array, batch: usize) -> OpResult<(Vec<usize>, usize)> {
    let (&depth, leading) = indices.shape().split_last().ok_or(OpError::Unknown)?;
    require!(leading[..batch] == data[..batch], "the batch axes of {leading:?} and {data:?} differ");
    require!(!data.contains(&0), "an index is outside {data:?}");
    let values = indices.values::<i64>()?;
    let strides = strides_of(data);
    let (per_batch, batch_len): (usize, usize) = (leading[batch..].iter().product(), data[batch..].iter().product());
    let start = |tuple: usize| {
        let mut steps = values[tuple * depth..][..depth].iter().zip(batch..);
        steps.try_fold(tuple / per_batch * batch_len, |at, (&index, axis)| {
            Ok(at + position(index, data[axis])? * strides[axis])
        })
    };
    Ok(((0..leading.iter().product()).map(start).collect::<OpResult<_>>()?, data[batch + depth..].iter().product()))
}

fn gather_nd(cx: &mut Infer) -> OpResult {
    let batch = cx.int("batch_dims").unwrap_or(0);
    require!(batch >= 0, "`batch_dims` is negative");
    let shape = addressed_shape(cx, batch as usize)?;
    cx.set_shape(0, shape);
    Ok(())
}

fn eval_gather_nd(cx: &mut Eval) -> Outputs {
    if let Some(empty) = empty_output(cx)? {
        return one(empty);
    }
    let data = cx.array(0)?;
    let (starts, run) = tuple_starts(data.shape(), cx.array(1)?, cx.int("batch_dims").unwrap_or(0) as usize)?;
    one(data.gathered(&cx.output_sizes(0)?, &starts, run)?)
}
