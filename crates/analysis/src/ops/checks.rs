//! What the shape rules of all families check alike.

use surgec_ir::{Dim, ElemType};

use crate::operator::{Call, Infer, OpError, OpResult, normal_axis};
use crate::require;

/// As many inputs or outputs as a node likes.
pub(super) const MANY: usize = usize::MAX;

pub(super) fn missing(name: &str) -> OpError {
    OpError::Invalid(format!("the attribute `{name}` is missing"))
}

/// The meaning of a string attribute. The first option is its default.
pub(super) fn choice<T: Copy>(call: &Call, name: &str, options: &[(&str, T)]) -> OpResult<T> {
    let text = call.text(name).filter(|text| !text.is_empty()).unwrap_or(options[0].0);
    let found = options.iter().find(|(option, _)| option.eq_ignore_ascii_case(text));
    found.map(|&(_, meaning)| meaning).ok_or_else(|| OpError::Invalid(format!("`{name}` cannot be {text:?}")))
}

/// An integer attribute that must be at least 1.
pub(super) fn positive(call: &Call, name: &str, default: Option<i64>) -> OpResult<i64> {
    let value = call.int(name).or(default).map_or_else(|| call.required_int(name), Ok)?;
    require!(value > 0, "`{name}` must be positive, not {value}");
    Ok(value)
}

/// The element type that those of these inputs that are given must share, if it is known.
pub(super) fn common_elem(call: &Call, inputs: impl IntoIterator<Item = usize>) -> OpResult<Option<ElemType>> {
    let mut elems = inputs.into_iter().filter_map(|index| call.elem(index).ok());
    let Some(first) = elems.next() else { return Ok(None) };
    for elem in elems {
        require!(elem == first, "its inputs mix {first} and {elem}");
    }
    Ok(Some(first))
}

/// Gives output 0 the [`common_elem`] of these inputs.
pub(super) fn same_elem(cx: &mut Infer, inputs: impl IntoIterator<Item = usize>) -> OpResult {
    cx.set_elem(0, common_elem(cx, inputs)?);
    Ok(())
}

/// Resolves axes, of which none may occur twice.
pub(super) fn distinct_axes(axes: &[i64], rank: usize) -> OpResult<Vec<usize>> {
    require!(axes.len() <= rank, "{} axes are too many for rank {rank}", axes.len());
    let normal = axes.iter().map(|&axis| normal_axis(axis, rank)).collect::<OpResult<Vec<_>>>()?;
    require!((1..normal.len()).all(|at| !normal[..at].contains(&normal[at])), "an axis occurs twice in {axes:?}");
    Ok(normal)
}

/// The dims of an input that must have rank `N`. They are unknown if the input is, or is left out.
pub(super) fn dims<const N: usize>(call: &Call, index: usize) -> OpResult<[Dim; N]> {
    if call.rank(index).is_ok() { call.shape_of_rank(index) } else { Ok([Dim::UNKNOWN; N]) }
}

/// The dims of an input that starts with a batch and a channel axis, and has at least `spatial` more.
pub(super) fn image_dims(call: &Call, index: usize, spatial: usize) -> OpResult<Vec<Dim>> {
    let shape = call.shape(index)?;
    require!(shape.len() >= 2 + spatial, "input {index} has rank {}, but needs at least {}", shape.len(), 2 + spatial);
    Ok(shape)
}

/// Requires an input, if it is given, to have this shape.
pub(super) fn expect_shape(cx: &mut Infer, index: usize, expected: &[Dim]) -> OpResult {
    let Ok(shape) = cx.shape(index) else { return Ok(()) };
    let fits = shape.len() == expected.len() && expected.iter().zip(&shape).all(|(&a, &b)| cx.unify(a, b).is_ok());
    require!(fits, "input {index} has the shape {shape:?}, not {expected:?}");
    Ok(())
}

/// Requires an input, if it is given, to have this many elements.
pub(super) fn expect_count(call: &Call, index: usize, expected: impl Into<Dim>) -> OpResult {
    let count = call.count(index).unwrap_or(Dim::UNKNOWN);
    let expected = expected.into();
    require!(!count.differs_from(expected), "input {index} has {count} elements, not {expected}");
    Ok(())
}

/// The one integer that an input holds, which may be unknown.
pub(super) fn single_entry(call: &Call, index: usize) -> OpResult<Dim> {
    expect_count(call, index, 1)?;
    Ok(call.input(index)?.contents().and_then(<[Dim]>::first).copied().unwrap_or(Dim::UNKNOWN))
}

/// Like [`single_entry`], for an optional input.
pub(super) fn optional_entry(call: &Call, index: usize) -> OpResult<Option<Dim>> {
    call.has_input(index).then(|| single_entry(call, index)).transpose()
}

/// Requires that a shape may broadcast to `target` without enlarging it.
pub(super) fn expect_broadcast(shape: &[Dim], target: &[Dim]) -> OpResult {
    let clash = |(own, &size): (&Dim, &Dim)| own.differs_from(1) && own.differs_from(size);
    let fits = shape.len() <= target.len() && !shape.iter().rev().zip(target.iter().rev()).any(clash);
    require!(fits, "{shape:?} does not broadcast to {target:?}");
    Ok(())
}

/// The size of each of `parts` equal parts.
pub(super) fn divide(whole: Dim, parts: impl Into<Dim>, what: &str) -> OpResult<Dim> {
    let parts = parts.into();
    require!(parts != 0 && !whole.modulo(parts).differs_from(0), "{whole} {what} cannot be divided by {parts}");
    Ok(whole.floor_div(parts))
}
