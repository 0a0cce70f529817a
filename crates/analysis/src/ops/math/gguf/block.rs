//! Reading the fields of a quantization block.

use half::f16;

/// The bytes of one block. Offsets are in bytes, and fields are little-endian.
#[derive(Clone, Copy)]
pub(super) struct EncodedBlock<'a>(pub(super) &'a [u8]);

impl EncodedBlock<'_> {
    /// The `width` bits that begin `start` bits after `offset`.
    pub(super) fn bits(self, offset: usize, start: usize, width: usize) -> usize {
        let bytes = &self.0[offset + start / 8..offset + (start + width).div_ceil(8)];
        let word = bytes.iter().rev().fold(0u64, |word, &byte| word << 8 | u64::from(byte));
        (word >> (start % 8) & ((1 << width) - 1)) as usize
    }

    /// Entry `at` of a dense array of `width`-bit fields.
    pub(super) fn field(self, offset: usize, width: usize, at: usize) -> usize {
        self.bits(offset, at * width, width)
    }

    /// Entry `at` of an array in which each run of `run` bytes gives first all its lowest fields, then the next.
    pub(super) fn plane(self, offset: usize, width: usize, run: usize, at: usize) -> usize {
        let planes = 8 / width;
        let plane = at / run;
        self.field(offset + plane / planes * run + at % run, width, plane % planes)
    }

    pub(super) fn signed(self, offset: usize) -> f32 {
        (self.0[offset] as i8).into()
    }

    pub(super) fn half(self, offset: usize) -> f32 {
        f16::from_bits(self.bits(offset, 0, 16) as u16).into()
    }

    pub(super) fn float(self, offset: usize) -> f32 {
        f32::from_bits(self.bits(offset, 0, 32) as u32)
    }
}
