//! Operators that give the same elements another shape.

use surgec_ir::{Dim, Symbol, limits};

use super::common::{entries, one};
use crate::operator::{Call, Infer, OpError, OpResult, Operator, Traits, normal_axis};
use crate::ops::checks::{distinct_axes, missing};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("Reshape", reshape).inputs(2..=2),
        Operator::new("Flatten", flatten),
        Operator::new("Squeeze", squeeze).inputs(1..=2),
        Operator::new("Unsqueeze", unsqueeze).inputs(1..=2),
    ];
    rows.map(|row| {
        row.traits(Traits::RESHAPES).bf16_since(13).eval(|cx| one(cx.array(0)?.reshaped(&cx.output_sizes(0)?)?)).free()
    })
    .into()
}

impl Call<'_> {
    /// The axes of its input that a Squeeze removes, ascending.
    pub fn squeezed_axes(&self) -> OpResult<Vec<usize>> {
        let shape = self.shape(0)?;
        let given = self.ints_from("axes", 1)?;
        if let Some(axes) = given.as_ref().filter(|axes| !axes.is_empty()) {
            let mut axes = axes.iter().map(|&axis| normal_axis(axis, shape.len())).collect::<OpResult<Vec<_>>>()?;
            axes.sort_unstable();
            axes.dedup();
            return Ok(axes);
        }
        let ones: Vec<usize> = (0..shape.len()).filter(|&axis| !shape[axis].differs_from(1)).collect();
        // For an empty list of axes, ONNX Runtime removes every axis of size 1, and the spec none.
        let certain = ones.iter().all(|&axis| shape[axis] == 1 && given.is_none());
        if certain { Ok(ones) } else { Err(OpError::Unknown) }
    }

    /// The axes of its output that an Unsqueeze adds, ascending.
    pub fn unsqueezed_axes(&self) -> OpResult<Vec<usize>> {
        let axes = self.ints_from("axes", 1)?.ok_or_else(|| missing("axes"))?;
        require!(axes.len() <= limits::RANK, "it adds more than {} axes", limits::RANK);
        let mut axes = distinct_axes(&axes, self.rank(0)? + axes.len())?;
        axes.sort_unstable();
        Ok(axes)
    }
}

fn product(dims: &[Dim]) -> Dim {
    dims.iter().copied().product()
}

/// The product of `dims` over that of `others`. Equal dims cancel first, which keeps the formula small.
fn quotient(dims: &[Dim], others: &[Dim]) -> Dim {
    let mut dims = dims.to_vec();
    let mut divisor = Dim::ONE;
    for &other in others {
        match dims.iter().position(|&dim| dim == other) {
            Some(at) => drop(dims.swap_remove(at)),
            None => divisor = divisor * other,
        }
    }
    product(&dims).floor_div(divisor)
}

/// A computed entry of the target means its value, never "copy". One that may be -1, or that is data, is no size.
fn reshape(cx: &mut Infer) -> OpResult {
    let mut shape = entries(cx, 1)?;
    let copies = !cx.flag("allowzero");
    let source = cx.shape(0).ok();
    let open = shape.iter().position(|&entry| entry == -1);
    let valid = shape.iter().enumerate().all(|(axis, entry)| Some(axis) == open || entry.bounds().1 >= 0);
    require!(valid, "the shape {shape:?} may have one -1, and no other negative entry");
    resolve_entries(&mut shape, open, source.as_deref(), copies)?;
    match (open.or_else(|| shape.iter().position(|dim| !dim.is_known())), source) {
        (None, Some(source)) => {
            cx.unify(product(&source), product(&shape)).map_err(|_| misfit(&source, &shape))?;
        }
        (Some(axis), Some(source)) => {
            let others = [&shape[..axis], &shape[axis + 1..]].concat();
            if open.is_some() {
                shape[axis] = remaining(cx, &source, &others, copies).ok_or_else(|| misfit(&source, &shape))?;
            } else if product(&others).at_least(1) {
                shape[axis] = quotient(&source, &others);
            }
        }
        (open, None) => open.into_iter().for_each(|axis| shape[axis] = Dim::UNKNOWN),
    }
    cx.set_shape(0, shape);
    Ok(())
}

/// Replaces each 0 that copies a size of `source`, and forgets each entry that may be negative. `open` is the -1.
fn resolve_entries(shape: &mut [Dim], open: Option<usize>, source: Option<&[Dim]>, copies: bool) -> OpResult {
    for (axis, entry) in shape.iter_mut().enumerate().filter(|&(axis, _)| Some(axis) != open) {
        let is_data = || entry.symbols().iter().any(|symbol| matches!(symbol, Symbol::Entry(..)));
        if *entry == 0 && copies {
            require!(source.is_none_or(|source| axis < source.len()), "there is no axis {axis} to copy");
            *entry = source.map_or(Dim::UNKNOWN, |source| source[axis]);
        } else if !(entry.at_least(0) || open.is_some() && !is_data()) {
            *entry = Dim::UNKNOWN;
        }
    }
    Ok(())
}

fn misfit(source: &[Dim], target: &[Dim]) -> OpError {
    OpError::Invalid(format!("{source:?} cannot be reshaped to {target:?}"))
}

/// What -1 stands for beside `others`, unless no size fits. ONNX Runtime fails if one of those is 0, except with
/// `allowzero`: then it leaves the zeros of both shapes out.
fn remaining(cx: &mut Infer, source: &[Dim], others: &[Dim], copies: bool) -> Option<Dim> {
    if others.contains(&Dim::ZERO) {
        let nonzero = |dims: &[Dim]| dims.iter().copied().filter(|&dim| dim != 0).collect::<Vec<_>>();
        return (!copies && !product(source).differs_from(0)).then(|| quotient(&nonzero(source), &nonzero(others)));
    }
    if copies {
        others.iter().for_each(|&dim| cx.assume_positive(dim));
    }
    let size = quotient(source, others);
    cx.unify(product(source), size * product(others)).ok().map(|_| size)
}

fn flatten(cx: &mut Infer) -> OpResult {
    cx.set_shape(0, [Dim::UNKNOWN; 2]);
    let shape = cx.shape(0)?;
    let axis = cx.int("axis").unwrap_or(1);
    let axis = if axis == shape.len() as i64 { shape.len() } else { normal_axis(axis, shape.len())? };
    cx.set_shape(0, [product(&shape[..axis]), product(&shape[axis..])]);
    Ok(())
}

fn squeeze(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    for axis in cx.squeezed_axes()?.into_iter().rev() {
        let size = shape.remove(axis);
        cx.unify(size, 1).map_err(|_| OpError::Invalid(format!("axis {axis} has the size {size}, not 1")))?;
    }
    cx.set_shape(0, shape);
    Ok(())
}

fn unsqueeze(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    match cx.unsqueezed_axes() {
        Err(OpError::Unknown) => shape = vec![Dim::UNKNOWN; shape.len() + entries(cx, 1)?.len()],
        axes => axes?.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE)),
    }
    cx.set_shape(0, shape);
    Ok(())
}
