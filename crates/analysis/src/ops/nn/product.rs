//! The matrix product that every operator of this family is built on.

use ndarray::linalg::{general_mat_mul, general_mat_vec_mul};
use ndarray::{ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, ShapeError};
use surgec_ir::{Array, Lane};
use surgec_kernels::Right;

use crate::operator::{OpError, OpResult};

/// The columns of a product of doubles that one thread takes at a time.
const BLOCK_COLUMNS: usize = 256;

/// A lane that matrices are multiplied in.
pub(super) trait ProductLane: Lane {
    /// `c += a * b`, with any strides.
    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, c: ArrayViewMut2<Self>);

    /// `self * factor + addend`. Integers wrap.
    fn times_plus(self, factor: Self, addend: Self) -> Self;
}

impl ProductLane for f32 {
    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, mut c: ArrayViewMut2<Self>) {
        if is_row_times_columns(a, b) {
            return general_mat_vec_mul(1.0, &b.t(), &a.row(0), 1.0, &mut c.row_mut(0));
        }
        let a = if rows_of(a).is_some() { a.into() } else { a.as_standard_layout() };
        let rows = rows_of(b);
        let columns = if rows.is_none() { rows_of(b.t()) } else { None };
        let right = rows.as_deref().map(Right::Rows).or(columns.as_deref().map(Right::Columns));
        let sums = c.rows_mut().into_iter().map(ArrayViewMut1::into_slice).collect();
        match (rows_of(a.view()), right, sums) {
            (Some(left), Some(right), Some(sums)) => surgec_kernels::add_product(&left, right, sums),
            _ => general_mat_mul(1.0, &a, &b, 1.0, &mut c),
        }
    }

    #[inline]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }
}

impl ProductLane for f64 {
    fn add_product(a: ArrayView2<Self>, b: ArrayView2<Self>, mut c: ArrayViewMut2<Self>) {
        if is_row_times_columns(a, b) {
            return general_mat_vec_mul(1.0, &b.t(), &a.row(0), 1.0, &mut c.row_mut(0));
        }
        let work = a.len().saturating_mul(b.ncols());
        let blocks = b.axis_chunks_iter(Axis(1), BLOCK_COLUMNS).zip(c.axis_chunks_iter_mut(Axis(1), BLOCK_COLUMNS));
        surgec_kernels::for_each(blocks, work, &|(b, mut c)| general_mat_mul(1.0, &a, &b, 1.0, &mut c));
    }

    #[inline]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }
}

/// For one row, packing `b` would cost more than the product.
fn is_row_times_columns<T>(a: ArrayView2<T>, b: ArrayView2<T>) -> bool {
    a.nrows() == 1 && b.t().is_standard_layout()
}

/// The rows of a matrix, if each is unbroken.
fn rows_of(matrix: ArrayView2<'_, f32>) -> Option<Vec<&[f32]>> {
    matrix.into_outer_iter().map(|row| row.to_slice()).collect()
}

impl ProductLane for i64 {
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
pub(super) fn stacked_product<T: ProductLane>(
    (a, a_shape): (&[T], &[usize]),
    (b, b_shape): (&[T], &[usize]),
    output: &[usize],
) -> OpResult<Vec<T>> {
    let mut y = vec![T::default(); output.iter().product()];
    let a_batch = &a_shape[..a_shape.len().saturating_sub(2)];
    let b_batch = &b_shape[..b_shape.len().saturating_sub(2)];
    let inner = b_shape[b_batch.len()];
    let columns = b_shape.get(b_batch.len() + 1).copied().unwrap_or(1);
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
        let work = y.len().saturating_mul(inner);
        let products = y.chunks_mut(rows * columns).zip(lefts).zip(rights).map(|((y, left), right)| {
            Ok((matrix(a, left, rows, inner)?, matrix(b, right, inner, columns)?, matrix_mut(y, 0, rows, columns)?))
        });
        let products: Vec<_> = products.collect::<OpResult<_>>()?;
        surgec_kernels::for_each(products.into_iter(), work, &|(a, b, y)| T::add_product(a, b, y));
    }
    Ok(y)
}

/// For each position in `target`, the position in `shape` that broadcasts to it.
pub(super) fn sources(shape: &[usize], target: &[usize]) -> OpResult<Vec<usize>> {
    let positions = Array::new(shape, (0..shape.iter().product::<usize>() as u64).collect()).broadcast_to(target)?;
    Ok(positions.values::<u64>()?.iter().map(|&position| position as usize).collect())
}
