//! Operators that rearrange or repeat elements in a regular way.

use surgec_ir::{Dim, strides_of};

use super::common::{empty_output, entries, keep_rank, one, require_indices};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{distinct_axes, divide, positive};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("Transpose", transpose)
            .bf16_since(13)
            .eval(|cx| one(cx.array(0)?.transposed(&cx.permutation()?)?)),
        Operator::new("Expand", expand).since(8).inputs(2..=2).bf16_since(13).eval(eval_expand),
        Operator::new("Tile", tile).inputs(2..=2).bf16_since(13).eval(eval_tile),
        Operator::new("DepthToSpace", depth_to_space).bf16_since(13).eval(eval_depth_to_space),
        Operator::new("SpaceToDepth", space_to_depth).bf16_since(13).eval(eval_space_to_depth),
        Operator::new("ReverseSequence", reverse)
            .since(10)
            .inputs(2..=2)
            .traits(Traits::FALLIBLE)
            .bf16_since(28)
            .eval(eval_reverse),
    ];
    rows.map(|row| row.traits(Traits::SELECTS).free()).into()
}

impl Call<'_> {
    /// For each axis of a Transpose's output, the axis of its input.
    pub fn permutation(&self) -> OpResult<Vec<usize>> {
        let Some(perm) = self.ints("perm").filter(|perm| !perm.is_empty()) else {
            return Ok((0..self.rank(0)?).rev().collect());
        };
        let rank = self.rank(0).unwrap_or(perm.len());
        require!(perm.len() == rank && perm.iter().all(|&axis| axis >= 0), "{perm:?} does not permute {rank} axes");
        distinct_axes(perm, rank)
    }
}

fn transpose(cx: &mut Infer) -> OpResult {
    let perm = cx.permutation()?;
    let shape = cx.input(0)?.shape();
    let dims: Vec<_> = perm.into_iter().map(|axis| shape.map_or(Dim::UNKNOWN, |shape| shape[axis])).collect();
    cx.set_shape(0, dims);
    Ok(())
}

fn expand(cx: &mut Infer) -> OpResult {
    let target = entries(cx, 1)?;
    require!(!target.iter().any(|dim| dim.at_most(-1)), "the shape {target:?} has a negative entry");
    let own = cx.shape(0)?;
    let shape = cx.broadcast(&own, &target)?;
    cx.set_shape(0, shape);
    Ok(())
}

fn eval_expand(cx: &mut Eval) -> Outputs {
    one(cx.array(0)?.broadcast_to(&cx.output_sizes(0)?)?)
}

fn tile(cx: &mut Infer) -> OpResult {
    keep_rank(cx)?;
    let shape = cx.shape(0)?;
    let repeats = entries(cx, 1)?;
    let fits = repeats.len() == shape.len() && !repeats.iter().any(|times| times.at_most(-1));
    require!(fits, "{shape:?} cannot be repeated {repeats:?} times");
    cx.set_shape(0, shape.into_iter().zip(repeats).map(|(dim, times)| dim * times).collect::<Vec<_>>());
    Ok(())
}

fn eval_tile(cx: &mut Eval) -> Outputs {
    if let Some(empty) = empty_output(cx)? {
        return one(empty);
    }
    let (array, sizes) = (cx.array(0)?, cx.output_sizes(0)?);
    let axes = array.shape().iter().zip(&sizes).zip(strides_of(array.shape()));
    let (shape, strides): (Vec<_>, Vec<_>) =
        axes.flat_map(|((&size, &tiled), stride)| [(tiled / size, 0), (size, stride as isize)]).unzip();
    one(array.strided(0, &shape, &strides)?.reshaped(&sizes)?)
}

fn block_size(cx: &Call) -> OpResult<Dim> {
    let block = positive(cx, "blocksize", None)?;
    require!(matches!(cx.text("mode"), None | Some("DCR" | "CRD")), "`mode` must be DCR or CRD");
    Ok(block.into())
}

fn depth_to_space(cx: &mut Infer) -> OpResult {
    let block = block_size(cx)?;
    let [batch, channels, height, width] = cx.shape_of_rank(0)?;
    cx.set_shape(0, [batch, divide(channels, block * block, "channels")?, height * block, width * block]);
    Ok(())
}

fn space_to_depth(cx: &mut Infer) -> OpResult {
    let block = block_size(cx)?;
    let [batch, channels, height, width] = cx.shape_of_rank(0)?;
    cx.set_shape(
        0,
        [batch, channels * block * block, divide(height, block, "rows")?, divide(width, block, "columns")?],
    );
    Ok(())
}

/// Views input 0 in `split`, permutes that, and joins the axes to the output's shape.
fn shuffle(cx: &Eval, split: [usize; 6], perm: [usize; 6]) -> Outputs {
    one(cx.array(0)?.reshaped(&split)?.transposed(&perm)?.reshaped(&cx.output_sizes(0)?)?)
}

fn eval_depth_to_space(cx: &mut Eval) -> Outputs {
    let from = cx.array(0)?.shape();
    let depth = cx.output_sizes(0)?[1];
    let block = cx.required_int("blocksize")? as usize;
    match cx.text("mode") {
        Some("CRD") => shuffle(cx, [from[0], depth, block, block, from[2], from[3]], [0, 1, 4, 2, 5, 3]),
        _ => shuffle(cx, [from[0], block, block, depth, from[2], from[3]], [0, 3, 4, 1, 5, 2]),
    }
}

fn eval_space_to_depth(cx: &mut Eval) -> Outputs {
    let from = cx.array(0)?.shape();
    let block = cx.required_int("blocksize")? as usize;
    let perm = if cx.text("mode") == Some("CRD") { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    shuffle(cx, [from[0], from[1], from[2] / block, block, from[3] / block, block], perm)
}

fn batch_axis(cx: &Call) -> OpResult<usize> {
    match (cx.int("batch_axis").unwrap_or(1), cx.int("time_axis").unwrap_or(0)) {
        (0, 1) => Ok(0),
        (1, 0) => Ok(1),
        _ => Err(OpError::Invalid("one of `batch_axis` and `time_axis` must be 0, and the other 1".into())),
    }
}

fn reverse(cx: &mut Infer) -> OpResult {
    require_indices(cx, 1)?;
    cx.same_shape()?;
    let shape = cx.shape(0)?;
    let [lengths] = cx.shape_of_rank(1)?;
    require!(shape.len() >= 2, "its input needs a batch axis and a time axis");
    cx.unify(shape[batch_axis(cx)?], lengths).map(drop)
}

fn eval_reverse(cx: &mut Eval) -> Outputs {
    if let Some(empty) = empty_output(cx)? {
        return one(empty);
    }
    let array = cx.array(0)?;
    let lengths = cx.input_ints(1)?;
    let batch_axis = batch_axis(cx)?;
    let shape = array.shape();
    let run = strides_of(array.shape())[1];
    let steps = shape[1 - batch_axis] as i64;
    require!(lengths.iter().all(|length| (0..=steps).contains(length)), "a length is outside 0 to {steps}");
    let source = |row: usize| {
        let mut at = [row / shape[1], row % shape[1]];
        let length = lengths[at[batch_axis]] as usize;
        let time = at[1 - batch_axis];
        at[1 - batch_axis] = if time < length { length - 1 - time } else { time };
        (at[0] * shape[1] + at[1]) * run
    };
    one(array.gathered(shape, &(0..shape[0] * shape[1]).map(source).collect::<Vec<_>>(), run)?)
}
