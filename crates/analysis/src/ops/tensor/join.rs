//! Concat and Split.

use surgec_ir::{Array, Dim};

use super::common::{number, one, require_indices};
use crate::fact::{Datum, Fact, MAX_CONTENTS};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits, normal_axis};
use crate::ops::checks::{MANY, same_elem};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Concat", concat)
            .inputs(1..=MANY)
            .traits(Traits::CHOOSES)
            .bf16_since(13)
            .eval(eval_concat)
            .free(),
        Operator::new("Split", split)
            .inputs(1..=2)
            .outputs(1..=MANY)
            .traits(Traits::SELECTS)
            .bf16_since(13)
            .eval(eval_split)
            .free(),
    ]
}

impl Call<'_> {
    /// The size of each output of a Split along its axis. One may be unknown.
    pub fn split_sizes(&self) -> OpResult<Vec<Dim>> {
        let size = self.shape(0)?[self.axis(0)?];
        let parts = self.output_count();
        let given = match self.ints("split") {
            _ if self.has_input(1) => {
                require_indices(self, 1)?;
                self.contents(1).unwrap_or_else(|_| vec![Dim::UNKNOWN; parts])
            }
            sizes => sizes.unwrap_or_default().iter().map(|&size| size.into()).collect(),
        };
        if !given.is_empty() {
            require!(given.len() == parts, "it has {} sizes for {parts} outputs", given.len());
            return Ok(given);
        }
        if let Some(wanted) = self.int("num_outputs") {
            require!(wanted == parts as i64, "`num_outputs` is {wanted}, but it has {parts} outputs");
            let mut sizes = vec![size.ceil_div(parts); parts.saturating_sub(1)];
            sizes.push(size - size.ceil_div(parts) * sizes.len());
            return Ok(sizes);
        }
        require!(!size.modulo(parts).differs_from(0), "{size} cannot be split into {parts} equal parts");
        Ok(vec![size.floor_div(parts); parts])
    }
}

/// The shape of `parts` joined along `axis`. As in ONNX Runtime, an empty part need not fit the others.
pub(super) fn joined_shape(cx: &mut Infer, parts: &[Fact], axis: i64) -> OpResult<Vec<Dim>> {
    let is_empty = |shape: &[Dim]| shape.contains(&Dim::ZERO);
    let mut shapes = parts.iter().filter_map(Fact::shape);
    let all_known = parts.iter().all(|part| part.rank().is_some());
    let model = shapes.clone().find(|shape| !is_empty(shape)).or_else(|| shapes.next().filter(|_| all_known));
    let mut joined = model.ok_or(OpError::Unknown)?.to_vec();
    let axis = normal_axis(axis, joined.len())?;
    joined[axis] = if all_known { Dim::ZERO } else { Dim::UNKNOWN };
    for shape in parts.iter().filter_map(Fact::shape) {
        let fits = shape.len() == joined.len();
        if is_empty(shape) {
            joined[axis] = joined[axis] + if fits { shape[axis] } else { Dim::ZERO };
            continue;
        }
        require!(fits, "it joins tensors of rank {} and {}", joined.len(), shape.len());
        for (at, (own, &dim)) in joined.iter_mut().zip(shape).enumerate() {
            *own = if at == axis { *own + dim } else { cx.unify(*own, dim)? };
        }
    }
    Ok(joined)
}

fn concat(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..cx.input_count())?;
    let parts = (0..cx.input_count()).map(|index| cx.input(index).cloned()).collect::<OpResult<Vec<_>>>()?;
    let axis = cx.required_int("axis")?;
    let shape = joined_shape(cx, &parts, axis)?;
    let contents = joined_contents(&parts, &shape, normal_axis(axis, shape.len())?);
    cx.set_shape(0, shape);
    if let Some(contents) = contents {
        cx.set_contents(0, contents);
    }
    Ok(())
}

fn joined_contents(parts: &[Fact], shape: &[Dim], axis: usize) -> Option<Vec<Dim>> {
    parts.iter().find_map(Fact::contents)?;
    let small = |dims: &[Dim]| dims.iter().copied().product::<Dim>().as_size().filter(|&count| count <= MAX_CONTENTS);
    let mut joined = Vec::with_capacity(small(shape)?);
    let rows = small(&shape[..axis])?;
    for row in 0..rows {
        for part in parts {
            let run = small(part.shape()?)? / rows;
            match part.contents() {
                Some(contents) => joined.extend(contents.get(row * run..(row + 1) * run)?),
                None => joined.extend(std::iter::repeat_n(Dim::UNKNOWN, run)),
            }
        }
    }
    Some(joined)
}

fn eval_concat(cx: &mut Eval) -> Outputs {
    let sizes = cx.output_sizes(0)?;
    let mut parts = cx.arrays()?;
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() {
        return one(Array::zeros(cx.output_elem(0)?, &sizes));
    }
    one(Array::concat(&parts, normal_axis(cx.required_int("axis")?, sizes.len())?)?.reshaped(&sizes)?)
}

fn split(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    let axis = cx.axis(0)?;
    let sizes = cx.split_sizes()?;
    if cx.has_input(1) || cx.ints("split").is_some() {
        let size = shape[axis];
        let total = sizes.iter().copied().sum::<Dim>();
        cx.unify(size, total).map_err(|_| OpError::Invalid(format!("its parts add up to {total}, not {size}")))?;
    }
    for (index, size) in sizes.into_iter().enumerate() {
        shape[axis] = size;
        cx.set_shape(index, &shape[..]);
    }
    Ok(())
}

/// Consecutive pieces of these sizes along an axis.
pub(super) fn pieces(array: &Array, axis: usize, sizes: &[Dim]) -> OpResult<Vec<Array>> {
    let mut end = 0usize;
    let piece = |&size: &Dim| {
        let start = end;
        end = end.saturating_add(number(size)? as usize);
        Ok(array.sliced(axis, start..end)?)
    };
    sizes.iter().map(piece).collect()
}

fn eval_split(cx: &mut Eval) -> Outputs {
    Ok(pieces(cx.array(0)?, cx.axis(0)?, &cx.split_sizes()?)?.into_iter().map(Datum::from).collect())
}
