//! Operators that work along axes see their input as consecutive lines, with those axes moved to the end.

use surgec_ir::{Array, ElemType, Lane};

use crate::operator::{Eval, OpResult, Outputs};

/// The other axes, then `axes`.
fn order(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect()
}

/// The array with `axes`, which must be distinct, as its last axes.
pub(super) fn axes_last(array: &Array, axes: &[usize]) -> OpResult<Array> {
    Ok(array.transposed(&order(array.rank(), axes))?)
}

/// The array of `shape` whose lines along `axes` follow each other in `values`. It undoes [`axes_last`].
pub(super) fn from_lines<T: Lane>(elem: ElemType, shape: &[usize], axes: &[usize], values: Vec<T>) -> OpResult<Array> {
    let order = order(shape.len(), axes);
    let moved: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
    let mut back: Vec<usize> = (0..shape.len()).collect();
    back.sort_by_key(|&position| order[position]);
    Ok(Array::from_values(elem, &moved, values)?.transposed(&back)?)
}

/// Folds a line in eight independent chains, which vectorize, and then joins them.
#[inline]
pub(super) fn fold<T: Copy, S: Copy>(line: &[T], start: S, term: impl Fn(T) -> S, join: impl Fn(S, S) -> S) -> S {
    let (chunks, rest) = line.as_chunks::<8>();
    let mut chains = [start; 8];
    for chunk in chunks {
        chains.iter_mut().zip(chunk).for_each(|(chain, &x)| *chain = join(*chain, term(x)));
    }
    chains.into_iter().chain(rest.iter().map(|&x| term(x))).fold(start, &join)
}

/// Edits each line of input 0 along `axis`. No line is empty.
pub(super) fn edit_lines<T: Lane>(cx: &Eval, axis: usize, edit: &dyn Fn(&mut [T])) -> Outputs {
    edit_all_lines(cx, axis, &|values, length| values.chunks_exact_mut(length).for_each(edit))
}

/// Like [`edit_lines`], but `edit` gets all lines at once, and their length.
pub(super) fn edit_all_lines<T: Lane>(cx: &Eval, axis: usize, edit: &dyn Fn(&mut [T], usize)) -> Outputs {
    let array = cx.array(0)?;
    let mut values = axes_last(array, &[axis])?.values()?.into_owned();
    edit(&mut values, array.shape()[axis].max(1));
    Ok(vec![from_lines(array.elem(), array.shape(), &[axis], values)?.into()])
}
