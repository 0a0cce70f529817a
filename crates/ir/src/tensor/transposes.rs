//! Whether one stored matrix is the transpose of another, without holding either in memory.

use std::hash::BuildHasher;

use super::Tensor;

/// About this many bytes of each matrix are compared at a time.
const BLOCK_BYTES: usize = 2 << 20;
/// How many elements of the diagonal a fingerprint reads.
const SAMPLES: usize = 4;

impl Tensor {
    /// The rows, the columns and the bytes of an element, of a matrix whose elements are whole bytes.
    fn matrix_sizes(&self) -> Option<[usize; 3]> {
        let &[rows, columns] = self.shape() else { return None };
        let bits = self.elem().bits();
        (bits > 0 && bits.is_multiple_of(8) && !self.is_empty()).then_some([rows, columns, bits / 8])
    }

    fn read_stored(&self, start: usize, buffer: &mut [u8]) -> Option<()> {
        if let Some(array) = self.as_array() {
            buffer.copy_from_slice(array.as_bytes().get(start..start + buffer.len())?);
            return Some(());
        }
        let (file, offset) = self.file_range()?;
        file.read_at(offset + start as u64, buffer).ok()
    }

    /// A hash that a stored matrix shares with its transpose.
    #[doc(hidden)]
    pub fn diagonal_fingerprint(&self) -> Option<u64> {
        let [rows, columns, width] = self.matrix_sizes()?;
        let diagonal = rows.min(columns);
        let mut sample = vec![0; SAMPLES * width];
        for (index, element) in sample.chunks_mut(width).enumerate() {
            let at = (diagonal - 1) * (index + 1) / SAMPLES;
            self.read_stored((at * columns + at) * width, element)?;
        }
        Some(rustc_hash::FxBuildHasher.hash_one((self.elem(), diagonal, self.len(), sample)))
    }

    /// Whether both are stored matrices, and one has the bits of the other transposed.
    #[doc(hidden)]
    pub fn is_transpose_of(&self, other: &Self) -> bool {
        let Some([rows, columns, width]) = self.matrix_sizes() else { return false };
        if other.elem() != self.elem() || other.shape() != [columns, rows] {
            return false;
        }
        if rows < columns {
            return other.is_transpose_of(self);
        }
        // Each block is whole rows of this matrix, and a stretch of every row of the other.
        let row_bytes = columns * width;
        let block_rows = (BLOCK_BYTES / row_bytes).max(1);
        let block_agrees = |first: usize| {
            let count = block_rows.min(rows - first);
            let mut block = vec![0; count * row_bytes];
            let mut stretch = vec![0; count * width];
            self.read_stored(first * row_bytes, &mut block).is_some()
                && (0..columns).all(|column| {
                    let own = block.chunks_exact(row_bytes).map(|row| &row[column * width..][..width]);
                    other.read_stored((column * rows + first) * width, &mut stretch).is_some()
                        && have_same_bits(own, &stretch, width)
                })
        };
        (0..rows).step_by(block_rows).all(block_agrees)
    }
}

/// A comparison of known width is one instruction, and any other a call.
fn have_same_bits<'a>(elements: impl Iterator<Item = &'a [u8]>, stretch: &[u8], width: usize) -> bool {
    let mut pairs = elements.zip(stretch.chunks_exact(width));
    match width {
        2 => pairs.all(|(a, b)| a.first_chunk::<2>() == b.first_chunk()),
        4 => pairs.all(|(a, b)| a.first_chunk::<4>() == b.first_chunk()),
        _ => pairs.all(|(a, b)| a == b),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Array, Tensor};

    #[test]
    fn one_changed_element_in_the_last_block_is_found() {
        let shape = [9000, 64];
        let mut values: Vec<f32> = (0..shape[0] * shape[1]).map(|index| index as f32).collect();
        let transposed = Tensor::from(Array::new(&shape, values.clone()).transposed(&[1, 0]).unwrap());
        let table = Tensor::from(Array::new(&shape, values.clone()));
        assert!(table.is_transpose_of(&transposed) && transposed.is_transpose_of(&table));
        assert_eq!(table.diagonal_fingerprint(), transposed.diagonal_fingerprint());
        *values.last_mut().unwrap() = 0.0;
        assert!(!Tensor::from(Array::new(&shape, values)).is_transpose_of(&transposed));
    }
}
