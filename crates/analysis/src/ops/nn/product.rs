//! The matrix product that every operator of this family is built on.

use ndarray::linalg::{general_mat_mul, general_mat_vec_mul};
use ndarray::{ArrayView2, ArrayViewMut2, ShapeError};
use surgec_ir::{Array, Lane};

use crate::operator::{OpError, OpResult};

/// A lane that matrices are multiplied in.
pub(super) trait Factor: Lane {
    /// `c += a * b`, with any strides.
    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, c: ArrayViewMut2<Self>);

    /// `self * factor + addend`. Integers wrap.
    fn times_plus(self, factor: Self, addend: Self) -> Self;
}

macro_rules! float_factors {
    ($($lane:ty),*) => { $(impl Factor for $lane {
        fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, mut c: ArrayViewMut2<Self>) {
            // For one row, packing `b` would cost more than the product.
            if a.nrows() == 1 && b.t().is_standard_layout() {
                general_mat_vec_mul(1.0, &b.t(), &a.row(0), 1.0, &mut c.row_mut(0));
            } else {
                general_mat_mul(1.0, &a, &b, 1.0, &mut c);
            }
        }

        #[inline]
        fn times_plus(self, factor: Self, addend: Self) -> Self {
            self * factor + addend
        }
    })* };
}

float_factors!(f32, f64);

impl Factor for i64 {
    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, mut c: ArrayViewMut2<Self>) {
        for ((row, inner), &factor) in a.indexed_iter() {
            c.row_mut(row).zip_mut_with(&b.row(inner), |sum, value| *sum = value.times_plus(factor, *sum));
        }
    }

    #[inline]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self.wrapping_mul(factor).wrapping_add(addend)
    }
}

fn misfit(error: ShapeError) -> OpError {
    OpError::Invalid(format!("its operands do not fit each other: {error}"))
}

/// The matrix at `index` in a stack of row-major matrices.
pub(super) fn matrix<T>(stack: &[T], index: usize, rows: usize, columns: usize) -> OpResult<ArrayView2<'_, T>> {
    ArrayView2::from_shape((rows, columns), &stack[index * rows * columns..]).map_err(misfit)
}

/// Like [`matrix`], for writing.
pub(super) fn matrix_mut<T>(
    stack: &mut [T],
    index: usize,
    rows: usize,
    columns: usize,
) -> OpResult<ArrayViewMut2<'_, T>> {
    ArrayViewMut2::from_shape((rows, columns), &mut stack[index * rows * columns..]).map_err(misfit)
}

/// The product of two stacks of matrices, as NumPy's `matmul` takes them. `output` is its shape, which is not empty.
pub(super) fn stacked_product<T: Factor>(
    (a, a_shape): (&[T], &[usize]),
    (b, b_shape): (&[T], &[usize]),
    output: &[usize],
) -> OpResult<Vec<T>> {
    let mut y = vec![T::default(); output.iter().product()];
    let (a_batch, b_batch) = (&a_shape[..a_shape.len().saturating_sub(2)], &b_shape[..b_shape.len().saturating_sub(2)]);
    let (inner, columns) = (b_shape[b_batch.len()], b_shape.get(b_batch.len() + 1).copied().unwrap_or(1));
    if inner == 0 {
        return Ok(y);
    }
    let all_rows = y.len() / columns;
    if b.len() == inner * columns {
        let y = matrix_mut(&mut y, 0, all_rows, columns)?;
        T::add_product(matrix(a, 0, all_rows, inner)?, matrix(b, 0, inner, columns)?, y);
    } else {
        let batch = &output[..a_batch.len().max(b_batch.len())];
        let (lefts, rights) = (sources(a_batch, batch)?, sources(b_batch, batch)?);
        let rows = all_rows / lefts.len();
        for (index, (left, right)) in lefts.into_iter().zip(rights).enumerate() {
            let y = matrix_mut(&mut y, index, rows, columns)?;
            T::add_product(matrix(a, left, rows, inner)?, matrix(b, right, inner, columns)?, y);
        }
    }
    Ok(y)
}

/// For each position in `target`, the position in `shape` that broadcasts to it.
pub(super) fn sources(shape: &[usize], target: &[usize]) -> OpResult<Vec<usize>> {
    let positions = Array::new(shape, (0..shape.iter().product::<usize>() as u64).collect()).broadcast_to(target)?;
    Ok(positions.values::<u64>()?.iter().map(|&position| position as usize).collect())
}
