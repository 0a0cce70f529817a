//! Data movement in Slice, Concat, Reshape and Transpose, which is all that many accelerators have.

use surgec_analysis::{Expansion, OpError, OpResult, Term, Traits};
use surgec_ir::{Dim, ElemType};

use crate::framework::Patch;
use crate::legalize::repair::{Case, Repair};

/// A node that needs more slices, or more copies of its input, is left alone.
const MOST_PIECES: usize = 1024;

pub(super) fn repairs() -> Vec<Repair> {
    let repair = |name, summary, kinds, expand| Repair::expanding(name, summary, kinds, expand).if_missing();
    vec![
        Repair::patching("known-result", "a node whose result follows from fixed shapes is a constant", "", known)
            .if_missing(),
        repair("split-as-slices", "a Split is a Slice for each output", "Split", split),
        repair("axes-by-reshape", "Squeeze, Unsqueeze and Flatten are a Reshape", "Flatten Squeeze Unsqueeze", reshape),
        repair("gather-as-slices", "a Gather of constant indices is Slices, a Concat and a Reshape", "Gather", gather),
        repair("copies-by-concat", "a Tile or Expand of fixed sizes is a Concat of copies", "Expand Tile", copies),
        repair(
            "blocks-by-transpose",
            "DepthToSpace and SpaceToDepth are a Transpose between Reshapes",
            "DepthToSpace SpaceToDepth",
            blocks,
        ),
        repair("triangle-by-mask", "Trilu is a Where on the distance from the diagonal", "Trilu", triangle),
    ]
}

/// The constant target of a Reshape between two shapes that holds at every size of their dynamic dims, 0 too.
pub(super) fn constant_target(from: &[Dim], to: &[Dim]) -> Option<Vec<i64>> {
    let fixed = |dim: &Dim| dim.as_int().filter(|&size| size > 0);
    if to.iter().filter(|dim| fixed(dim).is_none()).count() <= 1 {
        return Some(to.iter().map(|dim| fixed(dim).unwrap_or(-1)).collect());
    }
    let copied = |axis: usize| (from.get(axis) == Some(&to[axis]) && to[axis].is_known()).then_some(0);
    to.iter().enumerate().map(|(axis, dim)| fixed(dim).or_else(|| copied(axis))).collect()
}

/// A value in another shape, by a constant target.
pub(super) fn reshaped<'a>(value: Term<'a>, to: &[Dim]) -> OpResult<Term<'a>> {
    let fact = value.fact();
    let from = fact.shape().ok_or(OpError::Unknown)?;
    if from == to {
        return Ok(value);
    }
    Ok(value.reshape(&constant_target(from, to).ok_or(OpError::Unknown)?))
}

fn output_shape(e: &Expansion) -> OpResult<Vec<Dim>> {
    e.output(0)?.shape().map(<[Dim]>::to_vec).ok_or(OpError::Unknown)
}

/// Other repairs compute sizes with Shape and Gather, and so work for a target without those if the shapes are fixed.
fn known(Case { node, .. }: Case) -> Option<Patch> {
    node.require(node.outputs().count() == 1 && !node.is(Traits::QUANTIZATION), "it must stay a node")?;
    node.require(node.inputs().any(|input| input.stored().is_none()), "`refused-constant` computes it")?;
    Patch::forward(node, node.output(0)?.constant()?.clone())
}

fn split(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let axis = e.axis(0)? as i64;
    let count = e.output_count();
    let fixed: Option<Vec<i64>> = e.split_sizes().ok().and_then(|sizes| sizes.into_iter().map(Dim::as_int).collect());
    if let Some(sizes) = fixed {
        let mut start = 0;
        for (index, size) in sizes.into_iter().enumerate() {
            e.give(index, x.slice(axis, start, start + size))?;
            start += size;
        }
        return Ok(());
    }
    // A Slice stops at the end of the axis, so the last piece may be smaller.
    let even_share = (x.size(axis) + (count - 1) as f64) / count as f64;
    let mut start = e.vector(&[0]);
    for index in 0..count {
        let size = e.optional(1).map_or(even_share, |sizes| sizes.slice(0, index as i64, index as i64 + 1));
        let end = if index == 0 { size } else { start + size };
        e.give(index, x.apply("Slice", &[start, end, e.vector(&[axis])], &[]))?;
        start = end;
    }
    Ok(())
}

fn reshape(e: &Expansion) -> OpResult {
    e.give(0, reshaped(e.term(0)?, &output_shape(e)?)?)
}

/// Indices that rise by equal steps.
struct Progression {
    first: i64,
    last: i64,
    step: i64,
}

fn runs(indices: &[i64]) -> Vec<Progression> {
    let mut runs: Vec<Progression> = Vec::new();
    for (at, &index) in indices.iter().enumerate() {
        // Many accelerators take no steps, so two entries alone do not make a stride.
        let starts_stride = |run: &Progression| indices.get(at + 1) == Some(&(2 * index - run.last));
        match runs.last_mut() {
            Some(run) if index - run.last == run.step => run.last = index,
            Some(run) if run.first == run.last && index > run.last && starts_stride(run) => {
                run.step = index - run.last;
                run.last = index;
            }
            _ => runs.push(Progression { first: index, last: index, step: 1 }),
        }
    }
    runs
}

fn gather(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let axis = e.axis(0)? as i64;
    let size = x.fixed(axis).unwrap_or(0);
    let given = e.input_ints(1)?;
    e.only_if(given.iter().all(|index| index.unsigned_abs() <= i32::MAX as u64), "an index is out of range")?;
    let indices: Vec<i64> = given.into_iter().map(|index| if index < 0 { index + size } else { index }).collect();
    e.only_if(indices.len() == 1 || indices.iter().all(|&index| index >= 0), "it counts from a dynamic end")?;
    let runs = runs(&indices);
    e.only_if((1..=MOST_PIECES).contains(&runs.len()), "it needs too many slices, or none")?;
    let slice = |run: &Progression| {
        let end = if run.last == -1 { i64::MAX } else { run.last + 1 };
        if run.step == 1 { x.slice(axis, run.first, end) } else { x.strided(axis, run.first, end, run.step) }
    };
    let slices: Vec<Term> = runs.iter().map(slice).collect();
    let joined = slices[0].concat(&slices[1..], axis);
    match e.rank(1)? {
        1 => e.give(0, joined),
        _ => e.give(0, reshaped(joined, &output_shape(e)?)?),
    }
}

fn copies(e: &Expansion) -> OpResult {
    let to = output_shape(e)?;
    let from = [vec![Dim::ONE; to.len().saturating_sub(e.rank(0)?)], e.shape(0)?].concat();
    let mut x = reshaped(e.term(0)?, &from)?;
    for ((&old, &new), axis) in from.iter().zip(&to).zip(0..).filter(|((old, new), _)| old != new) {
        let count = new.exact_div(old).and_then(Dim::as_size).ok_or(OpError::Unknown)?;
        e.only_if((1..=MOST_PIECES).contains(&count), "it needs too many copies, or none")?;
        x = x.concat(&vec![x; count - 1], axis);
    }
    e.give(0, x)
}

fn blocks(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let block = e.required_int("blocksize")?;
    let [batch, channels, height, width] = e.shape_of_rank(0)?;
    let side = Dim::from(block);
    let depth_first = e.text("mode") != Some("CRD");
    let (split, perm) = match (e.kind(), depth_first) {
        ("DepthToSpace", true) => {
            ([batch, side, side, channels.floor_div(side * side), height, width], [0, 3, 4, 1, 5, 2])
        }
        ("DepthToSpace", false) => {
            ([batch, channels.floor_div(side * side), side, side, height, width], [0, 1, 4, 2, 5, 3])
        }
        (_, true) => ([batch, channels, height.floor_div(side), side, width.floor_div(side), side], [0, 3, 5, 1, 2, 4]),
        (_, false) => {
            ([batch, channels, height.floor_div(side), side, width.floor_div(side), side], [0, 1, 3, 5, 2, 4])
        }
    };
    if let Ok(split) = reshaped(x, &split) {
        return e.give(0, reshaped(split.transpose(&perm), &output_shape(e)?)?);
    }
    let [batch, channels, height, width] = [0, 1, 2, 3].map(|axis| x.size(axis));
    let side = e.vector(&[block]);
    let (split, joined) = if e.kind() == "DepthToSpace" {
        let planes = channels / (side * side);
        let depth = if depth_first { [side, side, planes] } else { [planes, side, side] };
        ([batch, depth[0], depth[1], depth[2], height, width], [batch, planes, height * side, width * side])
    } else {
        let (rows, columns) = (height / side, width / side);
        ([batch, channels, rows, side, columns, side], [batch, channels * side * side, rows, columns])
    };
    e.give(0, x.reshape_to(&split).transpose(&perm).reshape_to(&joined))
}

fn triangle(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let distance = x.size(-1).count_up() - x.size(-2).count_up().unsqueeze(&[1]);
    let diagonal = e.optional(1).unwrap_or_else(|| distance.number(0.0));
    let is_zeroed = distance.binary(if e.int("upper") == Some(0) { "Greater" } else { "Less" }, diagonal);
    match x.elem() {
        ElemType::Bool => e.give(0, x.binary("And", is_zeroed.unary("Not"))),
        _ => e.give(0, x.number(0.0).where_(is_zeroed, x)),
    }
}
