//! Tensor data: [`Tensor`] is a cheap handle to elements wherever they are, [`Array`] is elements in memory.

mod array;
mod convert;
mod file;
mod handle;
mod minifloat;
mod movement;
mod packing;
mod transposes;

pub use array::{Array, Element};
pub use convert::Lane;
pub use file::WeightFile;
pub use half::{bf16, f16};
pub use handle::{Sparse, Tensor};

/// The number of elements in a shape, unless it overflows.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)).filter(|&count| count <= i64::MAX as usize)
}

/// Row-major strides of a shape, in elements.
pub fn strides_of(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}
