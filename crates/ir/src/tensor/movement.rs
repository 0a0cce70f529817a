//! Data movement, by element width.

use super::array::{Array, Cells};
use super::{element_count, strides_of};
use crate::TensorError;

/// Runs `$body` with `$cells` as the slices of `$arrays`, which have one element type, and wraps its vector.
macro_rules! by_width {
    ($arrays:expr, $cells:ident => $body:expr) => {
        by_width!($arrays, $cells => $body; W1 W2 W4 W8 W16 Texts)
    };
    ($arrays:expr, $cells:ident => $body:expr; $($width:ident)*) => {
        match &*$arrays[0].cells {
            $(Cells::$width(_) => {
                let $cells: Vec<&[_]> = $arrays.iter().map(|array| match &*array.cells {
                    Cells::$width(cells) => cells.as_slice(),
                    _ => &[],
                }).collect();
                Cells::$width($body)
            })*
        }
    };
}

fn invalid<T>(message: String) -> Result<T, TensorError> {
    Err(TensorError::Invalid(message))
}

/// A shape with its axes in the order `perm`.
pub(super) fn permuted(shape: &[usize], perm: &[usize]) -> Result<Vec<usize>, TensorError> {
    if perm.len() != shape.len() || !(0..shape.len()).all(|axis| perm.contains(&axis)) {
        return invalid(format!("{perm:?} is no permutation of {} axes", shape.len()));
    }
    Ok(perm.iter().map(|&axis| shape[axis]).collect())
}

/// Drops axes of size 1 and joins those that continue each other, so that the innermost run is as long as can be.
fn runs(shape: &[usize], strides: &[isize]) -> Vec<(usize, isize)> {
    let mut axes: Vec<(usize, isize)> = Vec::new();
    for (&size, &stride) in shape.iter().zip(strides).filter(|(size, _)| **size != 1) {
        match axes.last_mut() {
            Some(outer) if outer.1 == stride * size as isize => *outer = (outer.0 * size, stride),
            _ => axes.push((size, stride)),
        }
    }
    axes
}

fn copy_strided<T: Clone>(cells: &[T], start: isize, axes: &[(usize, isize)], out: &mut Vec<T>) {
    match *axes {
        [] => out.push(cells[start as usize].clone()),
        [(size, 1)] => out.extend_from_slice(&cells[start as usize..][..size]),
        [(size, 0)] => out.extend(std::iter::repeat_n(&cells[start as usize], size).cloned()),
        [(size, stride)] => out.extend((0..size as isize).map(|i| cells[(start + i * stride) as usize].clone())),
        [(size, stride), ..] => {
            (0..size as isize).for_each(|i| copy_strided(cells, start + i * stride, &axes[1..], out))
        }
    }
}

impl Array {
    /// The array of `shape` whose element at an index is this one's at `start + index * strides`.
    #[doc(hidden)]
    pub fn strided(&self, start: usize, shape: &[usize], strides: &[isize]) -> Result<Self, TensorError> {
        let Some(count) = element_count(shape) else { return invalid(format!("{shape:?} is too large")) };
        if count == 0 {
            return Ok(Self::zeros(self.elem(), shape));
        }
        let reach = shape.iter().zip(strides).map(|(&size, &stride)| (size as i128 - 1) * stride as i128);
        let (low, high) =
            reach.fold((start as i128, start as i128), |(low, high), r| (low + r.min(0), high + r.max(0)));
        if shape.len() != strides.len() || low < 0 || high >= self.len() as i128 {
            return invalid(format!("a view of {shape:?} reaches outside {:?}", self.shape()));
        }
        let axes = runs(shape, strides);
        if count == self.len() && matches!(axes[..], [] | [(_, 1)]) {
            return self.reshaped(shape);
        }
        let cells = by_width!([self], cells => {
            let mut out = Vec::with_capacity(count);
            copy_strided(cells[0], start as isize, &axes, &mut out);
            out
        });
        Ok(Self::of_cells(self.elem(), shape, cells))
    }

    /// Permutes the axes: axis `i` of the result is axis `perm[i]` of this array.
    pub fn transposed(&self, perm: &[usize]) -> Result<Self, TensorError> {
        let shape = permuted(self.shape(), perm)?;
        let own = strides_of(self.shape());
        let strides: Vec<isize> = perm.iter().map(|&axis| own[axis] as isize).collect();
        self.strided(0, &shape, &strides)
    }

    /// Repeats axes of size 1, and adds leading ones, to reach `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self, TensorError> {
        let fits = self.shape().iter().rev().zip(shape.iter().rev()).all(|(&own, &size)| own == size || own == 1);
        if shape.len() < self.rank() || !fits {
            return invalid(format!("{:?} does not broadcast to {shape:?}", self.shape()));
        }
        let mut strides = vec![0; shape.len() - self.rank()];
        let own = strides_of(self.shape());
        strides.extend(self.shape().iter().zip(own).map(|(&size, stride)| if size == 1 { 0 } else { stride as isize }));
        self.strided(0, shape, &strides)
    }

    /// The entries `range` of one axis.
    pub fn sliced(&self, axis: usize, range: std::ops::Range<usize>) -> Result<Self, TensorError> {
        if self.shape().get(axis).is_none_or(|&size| range.end > size) {
            return invalid(format!("{:?} has no entries {range:?} on axis {axis}", self.shape()));
        }
        let strides: Vec<isize> = strides_of(self.shape()).into_iter().map(|stride| stride as isize).collect();
        let mut shape = self.shape().to_vec();
        shape[axis] = range.len();
        self.strided(range.start.saturating_mul(strides[axis] as usize), &shape, &strides)
    }

    /// The array of `shape` that is made of runs of `run` elements, which begin at the flat positions `starts`.
    #[doc(hidden)]
    pub fn gathered(&self, shape: &[usize], starts: &[usize], run: usize) -> Result<Self, TensorError> {
        let outside = starts.iter().any(|&start| start.saturating_add(run) > self.len());
        if outside || element_count(shape) != starts.len().checked_mul(run) {
            return invalid(format!("an index is outside {:?}", self.shape()));
        }
        let cells = by_width!([self], cells => {
            let mut out = Vec::with_capacity(starts.len() * run);
            starts.iter().for_each(|&start| out.extend_from_slice(&cells[0][start..][..run]));
            out
        });
        Ok(Self::of_cells(self.elem(), shape, cells))
    }

    /// This array with the flat `positions` overwritten by the elements of `updates`, in order.
    #[doc(hidden)]
    pub fn scattered(&self, positions: &[usize], updates: &Array) -> Result<Self, TensorError> {
        if updates.elem() != self.elem() || updates.len() != positions.len() {
            return invalid("the updates do not match the data and the indices".into());
        }
        if positions.iter().any(|&position| position >= self.len()) {
            return invalid(format!("an index is outside {:?}", self.shape()));
        }
        let cells = by_width!([self, updates], cells => {
            let mut out = cells[0].to_vec();
            positions.iter().zip(cells[1]).for_each(|(&position, update)| out[position].clone_from(update));
            out
        });
        Ok(Self::of_cells(self.elem(), self.shape(), cells))
    }

    /// Joins arrays along an axis.
    pub fn concat(arrays: &[&Array], axis: usize) -> Result<Self, TensorError> {
        let Some(first) = arrays.first().filter(|first| axis < first.rank()) else {
            return invalid(format!("nothing to join on axis {axis}"));
        };
        let fits = |array: &&Array| {
            let same = |(at, (a, b)): (usize, (&usize, &usize))| at == axis || a == b;
            (array.elem(), array.rank()) == (first.elem(), first.rank())
                && array.shape().iter().zip(first.shape()).enumerate().all(same)
        };
        if !arrays.iter().all(fits) {
            return invalid(format!("the arrays to join differ in more than axis {axis}"));
        }
        let mut shape = first.shape().to_vec();
        shape[axis] = arrays.iter().fold(0, |size, array| array.shape()[axis].saturating_add(size));
        let count = arrays.iter().map(|array| array.len()).sum();
        let rows: usize = if count == 0 { 0 } else { shape[..axis].iter().product() };
        let cells = by_width!(arrays, cells => {
            let mut out = Vec::with_capacity(count);
            for row in 0..rows {
                cells.iter().for_each(|part| out.extend_from_slice(&part[row * (part.len() / rows)..][..part.len() / rows]));
            }
            out
        });
        Ok(Self::of_cells(first.elem(), &shape, cells))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid() -> Array {
        Array::new(&[2, 3], vec![0i32, 1, 2, 3, 4, 5])
    }

    #[test]
    fn moves_elements() {
        assert_eq!(grid().transposed(&[1, 0]).unwrap(), Array::new(&[3, 2], vec![0i32, 3, 1, 4, 2, 5]));
        assert_eq!(grid().strided(5, &[6], &[-1]).unwrap(), Array::vector(&[5i32, 4, 3, 2, 1, 0]));
        let left = grid().sliced(1, 0..1).unwrap();
        let right = grid().sliced(1, 1..3).unwrap();
        assert_eq!(Array::concat(&[&left, &right], 1).unwrap(), grid());
        assert_eq!(left.broadcast_to(&[2, 2]).unwrap(), Array::new(&[2, 2], vec![0i32, 0, 3, 3]));
    }

    #[test]
    fn refuses_to_reach_outside() {
        assert!(grid().strided(1, &[6], &[1]).is_err());
        assert!(grid().gathered(&[2], &[5], 2).is_err());
        assert!(grid().transposed(&[0, 0]).is_err());
    }
}
