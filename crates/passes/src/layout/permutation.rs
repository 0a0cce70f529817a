//! Permutations of axes, spelled as Transpose does: axis `i` of the result is axis `perm[i]` of the input.

use crate::framework::{IntoOperand, Operand, Patch};

pub(super) fn is_identity(perm: &[usize]) -> bool {
    perm.is_sorted()
}

/// The items in their new order. For a permutation as `items`, that is the one that does first it and then `perm`.
pub(super) fn permuted<T: Clone>(items: &[T], perm: &[usize]) -> Vec<T> {
    perm.iter().map(|&axis| items[axis].clone()).collect()
}

/// The positions of the keys, from the least key to the greatest. For a permutation, that is its inverse.
pub(super) fn argsort(keys: &[usize]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..keys.len()).collect();
    positions.sort_by_key(|&position| keys[position]);
    positions
}

/// Adds a Transpose, unless it would do nothing.
pub(super) fn transpose(patch: &mut Patch, input: impl IntoOperand, perm: &[usize]) -> Operand {
    let input = patch.operand(input);
    if is_identity(perm) { input } else { patch.node("Transpose", [input]).attr("perm", perm.to_vec()).one() }
}

/// Axes as ONNX stores them.
pub(super) fn signed(axes: impl IntoIterator<Item = usize>) -> Vec<i64> {
    axes.into_iter().map(|axis| axis as i64).collect()
}
