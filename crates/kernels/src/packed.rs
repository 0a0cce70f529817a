//! The product with a matrix whose columns are packed integers, with a scale and a zero point for each block.

use crate::product::{Right, add_product};

/// About this many weights are unpacked at a time.
const PIECE_ELEMENTS: usize = 1 << 20;

/// A matrix as MatMulNBits stores it. Each slice has an equal share for each column.
pub struct PackedColumns<'a> {
    pub codes: &'a [u8],
    pub scales: &'a [f32],
    /// If they are left out, each is the middle level.
    pub zeros: Option<&'a [u8]>,
    pub bits: usize,
    pub block: usize,
    pub rows: usize,
    pub columns: usize,
}

impl PackedColumns<'_> {
    /// `left`, which is given by rows, times the matrix.
    pub fn multiply(&self, left: &[f32]) -> Vec<f32> {
        let left: Vec<&[f32]> = left.chunks_exact(self.rows).collect();
        let mut sums = vec![0.0; left.len() * self.columns];
        let step = (PIECE_ELEMENTS / self.rows).clamp(1, self.columns);
        let mut piece = vec![0.0; step * self.rows];
        for start in (0..self.columns).step_by(step) {
            let columns = start..self.columns.min(start + step);
            for (column, values) in columns.clone().zip(piece.chunks_exact_mut(self.rows)) {
                match self.bits {
                    2 => self.unpack::<2>(column, values),
                    4 => self.unpack::<4>(column, values),
                    _ => self.unpack::<8>(column, values),
                }
            }
            let right: Vec<&[f32]> = piece.chunks_exact(self.rows).take(columns.len()).collect();
            let sums = sums.chunks_exact_mut(self.columns).map(|row| &mut row[columns.clone()]);
            add_product(&left, Right::Columns(&right), sums.collect());
        }
        sums
    }

    fn unpack<const BITS: usize>(&self, column: usize, values: &mut [f32]) {
        let level = |byte: u8, place: usize| f32::from((byte >> (place * BITS)) & (0xff >> (8 - BITS)));
        let own = |length: usize| column * (length / self.columns)..;
        for (values, &byte) in values.chunks_mut(8 / BITS).zip(&self.codes[own(self.codes.len())]) {
            values.iter_mut().enumerate().for_each(|(place, value)| *value = level(byte, place));
        }
        let zeros = self.zeros.map(|zeros| &zeros[own(zeros.len())]);
        for (index, (values, scale)) in
            values.chunks_mut(self.block).zip(&self.scales[own(self.scales.len())]).enumerate()
        {
            let zero =
                zeros.map_or((1 << (BITS - 1)) as f32, |zeros| level(zeros[index * BITS / 8], index % (8 / BITS)));
            values.iter_mut().for_each(|value| *value = (*value - zero) * scale);
        }
    }
}
