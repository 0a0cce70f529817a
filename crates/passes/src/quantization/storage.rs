//! Reading and keeping weights piece by piece, so that memory does not grow with the model.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use surgec_ir::{Array, ElemType, Tensor, WeightFile};
use surgec_quantizer::Matrix;

use super::values::is_far_from_overflow;

/// About this many elements of a weight are worked on at a time.
const PIECE_ELEMENTS: usize = 1 << 21;
/// Results stay in memory until they have this many bytes in all.
const MEMORY_BYTES: usize = 4 << 20;

/// Cuts `count` lines of `length` elements into pieces, at multiples of `unit`.
pub(super) fn pieces(count: usize, length: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let step = (PIECE_ELEMENTS / length).max(1).next_multiple_of(unit);
    (0..count).step_by(step).map(move |start| start..count.min(start + step))
}

/// A float matrix, of which only the parts that are asked for are read if it lies in a file.
pub(super) struct MatrixReader {
    tensor: Tensor,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl MatrixReader {
    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        let tensor = if tensor.file_range().is_some() { tensor.clone() } else { tensor.load()?.into() };
        Ok(Self { rows: tensor.shape()[0], columns: tensor.shape()[1], tensor })
    }

    /// The elements of some rows and columns, by rows.
    pub(super) fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f32>> {
        let mut values = Vec::with_capacity(rows.len() * columns.len());
        if columns.len() == self.columns {
            self.append(rows.start * self.columns..rows.end * self.columns, &mut values)?;
            return Ok(values);
        }
        for start in rows.map(|row| row * self.columns) {
            self.append(start + columns.start..start + columns.end, &mut values)?;
        }
        Ok(values)
    }

    fn append(&self, elements: Range<usize>, values: &mut Vec<f32>) -> Result<()> {
        let elem = self.tensor.elem();
        let array = match self.tensor.file_range() {
            Some((file, offset)) => {
                let bytes = offset + elem.packed_bytes(elements.start)..offset + elem.packed_bytes(elements.end);
                Tensor::in_file(elem, &[elements.len()], file.clone(), bytes)?.load()?
            }
            None => self.tensor.load()?.gathered(&[elements.len()], &[elements.start], elements.len())?,
        };
        values.extend_from_slice(&array.values()?);
        Ok(())
    }

    /// The largest magnitude, unless an element is not finite or close to overflow.
    pub(super) fn peak(&self) -> Result<Option<f32>> {
        let mut peaks = Vec::new();
        for rows in pieces(self.rows, self.columns, 1) {
            peaks.push(Matrix::peak_of(&self.read(rows, 0..self.columns)?));
        }
        Ok(Some(Matrix::peak_of(&peaks)).filter(|&peak| is_far_from_overflow(peak, self.tensor.elem())))
    }
}

/// Makes tensors from their bytes, one after the other. Beyond the first few they go to a temporary file without a name.
#[derive(Default)]
pub(super) struct Spool {
    /// The bytes of the tensor at hand, as long as there is no file.
    pending: Vec<u8>,
    kept_bytes: usize,
    file: Option<(File, Arc<WeightFile>)>,
    /// Where the tensor at hand lies in the file.
    place: Range<u64>,
}

impl Spool {
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.try_write(bytes).with_context(|| {
            format!(
                "cannot keep the quantized weights in {}; TMPDIR names another folder",
                std::env::temp_dir().display()
            )
        })
    }

    pub(super) fn write_floats(&mut self, elem: ElemType, values: Vec<f32>) -> Result<()> {
        self.write(Array::from_values(elem, &[values.len()], values)?.as_bytes())
    }

    fn try_write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.pending.extend_from_slice(bytes);
        if self.file.is_none() && self.kept_bytes + self.pending.len() > MEMORY_BYTES {
            let file = tempfile::tempfile()?;
            let reader = WeightFile::growing(&std::env::temp_dir(), file.try_clone()?);
            self.file = Some((file, reader));
        }
        let Some((file, _)) = &mut self.file else { return Ok(()) };
        // On some systems, reading an earlier tensor moves the place that both handles share.
        file.seek(SeekFrom::Start(self.place.end))?;
        file.write_all(&self.pending)?;
        self.place.end += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }

    /// The tensor of all that was written since the last one.
    pub(super) fn finish(&mut self, elem: ElemType, shape: &[usize]) -> Result<Tensor> {
        let Some((_, reader)) = &self.file else {
            self.kept_bytes += self.pending.len();
            return Ok(Array::from_raw(elem, shape, &std::mem::take(&mut self.pending))?.into());
        };
        let tensor = Tensor::in_file(elem, shape, reader.clone(), self.place.clone())?;
        self.place.start = self.place.end;
        Ok(tensor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_come_back_from_memory_and_from_the_file_in_any_window() {
        let (mut spool, columns) = (Spool::default(), 1000);
        for rows in [3, MEMORY_BYTES / columns / 2, 5] {
            let values: Vec<f32> = (0..rows * columns).map(|index| index as f32).collect();
            values.chunks(70_000).for_each(|part| spool.write_floats(ElemType::F32, part.to_vec()).unwrap());
            let tensor = spool.finish(ElemType::F32, &[rows, columns]).unwrap();
            assert_eq!(tensor.file_range().is_some(), rows > 3);
            let reader = MatrixReader::new(&tensor).unwrap();
            assert_eq!(reader.read(1..3, 7..9).unwrap(), [1007.0, 1008.0, 2007.0, 2008.0]);
            assert_eq!(reader.peak().unwrap(), values.last().copied());
        }
    }
}
