//! Operators that work along axes see their input as consecutive lines, with those axes moved to the end.

use surgec_ir::{Array, ElemType, Lane};

use super::lanes::{Number, Outputs};
use crate::operator::{Eval, OpResult};

/// The array with `axes`, which must be ascending, as its last axes.
pub(super) fn axes_last(array: &Array, axes: &[usize]) -> OpResult<Array> {
    let perm: Vec<usize> = (0..array.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    Ok(array.transposed(&perm)?)
}

/// The array of `shape` whose lines along `axis` follow each other in `values`.
pub(super) fn from_lines<T: Lane>(elem: ElemType, shape: &[usize], axis: usize, values: Vec<T>) -> OpResult<Array> {
    let (mut moved, mut perm) = (shape.to_vec(), (0..shape.len()).collect::<Vec<_>>());
    moved[axis..].rotate_left(1);
    perm[axis..].rotate_right(1);
    Ok(Array::from_values(elem, &moved, values)?.transposed(&perm)?)
}

/// Edits each line of input 0 along `axis`. No line is empty.
pub(super) fn edit_lines<T: Lane>(cx: &Eval, axis: usize, edit: &dyn Fn(&mut [T])) -> Outputs {
    let array = cx.array(0)?;
    let mut values = axes_last(array, &[axis])?.values()?.into_owned();
    values.chunks_exact_mut(array.shape()[axis].max(1)).for_each(edit);
    Ok(vec![from_lines(array.elem(), array.shape(), axis, values)?.into()])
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

/// The sum of a line of floats, in `f64`.
pub(super) fn real_sum<T: Number>(line: &[T]) -> f64 {
    fold(line, 0.0, T::to_f64, f64::plus)
}

/// The greatest of `least` and a line's elements.
pub(super) fn maximum<T: Number>(line: &[T], least: T) -> T {
    fold(line, least, |x| x, T::greater)
}

/// `log(sum(exp(line)))`, without overflow.
pub(super) fn log_sum_exp<T: Number>(line: &[T]) -> f64 {
    match fold(line, f64::NEG_INFINITY, T::to_f64, f64::greater) {
        top if top.is_finite() => top + libm::log(line.iter().map(|x| libm::exp(x.to_f64() - top)).sum()),
        top => top,
    }
}
