//! The parts of a [`Rounded`] weight, in the layouts of ONNX's operators.

use crate::matrix::transposed;
use crate::rounding::Rounded;

/// The levels in the order of a tensor in which `run` values in a row belong to each column in turn.
pub fn levels(rounded: &Rounded, run: usize) -> Vec<f32> {
    transposed(&rounded.levels.values, run, rounded.levels.columns)
}

/// Signed levels in that order, `bits` for each.
pub fn signed_levels(rounded: &Rounded, run: usize, bits: usize) -> Vec<u8> {
    let codes: Vec<u8> = rounded.levels.values.iter().map(|&level| level as i32 as u8).collect();
    packed(transposed(&codes, run, rounded.levels.columns), bits)
}

/// Unsigned levels column by column, `bits` for each. Each column is padded to whole blocks.
pub fn unsigned_columns(rounded: &Rounded, bits: usize) -> Vec<u8> {
    let (width, block) = (rounded.levels.columns, rounded.block);
    let mut codes = Vec::with_capacity(rounded.zeros.len() * block);
    for (index, row) in rounded.levels.values.chunks_exact(width).enumerate() {
        let zeros = &rounded.zeros[index / block * width..][..width];
        codes.extend(row.iter().zip(zeros).map(|(level, zero)| (level + zero) as u8));
    }
    codes.resize(rounded.zeros.len() * block, 0);
    packed(transposed(&codes, codes.len() / width, width), bits)
}

/// The zero points column by column, `bits` for each. Each column is padded to whole bytes.
pub fn zero_columns(rounded: &Rounded, bits: usize) -> Vec<u8> {
    let width = rounded.levels.columns;
    let blocks = (rounded.zeros.len() / width).next_multiple_of(8 / bits);
    let mut codes: Vec<u8> = rounded.zeros.iter().map(|&zero| zero as u8).collect();
    codes.resize(blocks * width, 0);
    packed(transposed(&codes, blocks, width), bits)
}

/// The scales column by column.
pub fn scale_columns(rounded: &Rounded) -> Vec<f32> {
    transposed(&rounded.scales, rounded.scales.len() / rounded.levels.columns, rounded.levels.columns)
}

/// Codes of 4 bits go two to a byte, the first in its low half.
fn packed(codes: Vec<u8>, bits: usize) -> Vec<u8> {
    if bits == 8 {
        return codes;
    }
    let (pairs, last) = codes.as_chunks::<2>();
    pairs.iter().map(|[low, high]| (low & 0xf) | (high << 4)).chain(last.iter().map(|low| low & 0xf)).collect()
}
