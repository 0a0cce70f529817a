//! ONNX's `raw_data` layout: little-endian, with narrow types in a bit stream that starts at the lowest bit.

use std::borrow::Cow;

use super::array::{Array, Cells};
use super::element_count;
use crate::{ElemType, TensorError};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are read and written without swapping bytes");

impl Array {
    /// Reads elements as [`Array::as_bytes`] gives them, and as NumPy holds them.
    pub fn from_bytes(elem: ElemType, shape: &[usize], bytes: &[u8]) -> Result<Self, TensorError> {
        match elem.bits() {
            _ if elem == ElemType::Bool => {
                check_raw_length(elem, shape, bytes.len() as u64)?;
                Ok(Self::of_bools(shape, bytes.iter().map(|&byte| byte != 0)))
            }
            bits @ 1..8 => {
                check_raw_length(ElemType::U8, shape, bytes.len() as u64)?;
                Ok(Self::of_cells(elem, shape, Cells::W1(bytes.iter().map(|byte| byte & ((1 << bits) - 1)).collect())))
            }
            _ => Self::from_raw(elem, shape, bytes),
        }
    }

    /// Reads elements in the layout of ONNX's `raw_data`, which packs the types narrower than a byte.
    pub fn from_raw(elem: ElemType, shape: &[usize], raw: &[u8]) -> Result<Self, TensorError> {
        check_raw_length(elem, shape, raw.len() as u64)?;
        Self::filled(elem, shape, |bytes| {
            bytes.copy_from_slice(raw);
            Ok(())
        })
    }

    /// An array whose `raw_data` is written by `fill`.
    pub(super) fn filled(
        elem: ElemType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<(), TensorError>,
    ) -> Result<Self, TensorError> {
        let count = element_count(shape).unwrap_or(0);
        let bits = elem.bits();
        let mut cells = Cells::zeroed(elem, count);
        if bits >= 8 {
            fill(cells.bytes_mut())?;
        } else {
            let length = elem.packed_bytes(count) as usize;
            let mut packed = vec![0; length + 1];
            fill(&mut packed[..length])?;
            for (index, cell) in cells.bytes_mut().iter_mut().enumerate() {
                let (byte, shift) = (index * bits / 8, index * bits % 8);
                *cell = (u16::from_le_bytes([packed[byte], packed[byte + 1]]) >> shift) as u8 & ((1 << bits) - 1);
            }
        }
        Ok(Self::of_cells(elem, shape, cells))
    }

    /// The elements in the layout of ONNX's `raw_data`. Empty for strings.
    pub fn to_raw(&self) -> Cow<'_, [u8]> {
        let bits = self.elem().bits();
        if bits >= 8 || bits == 0 {
            return Cow::Borrowed(self.as_bytes());
        }
        let mut packed = vec![0; self.elem().packed_bytes(self.len()) as usize + 1];
        for (index, &cell) in self.as_bytes().iter().enumerate() {
            let [low, high] = (u16::from(cell) << (index * bits % 8)).to_le_bytes();
            packed[index * bits / 8] |= low;
            packed[index * bits / 8 + 1] |= high;
        }
        packed.pop();
        Cow::Owned(packed)
    }
}

pub(super) fn check_raw_length(elem: ElemType, shape: &[usize], length: u64) -> Result<(), TensorError> {
    Err(TensorError::Invalid(match element_count(shape).map(|count| elem.packed_bytes(count)) {
        _ if elem == ElemType::String => "strings cannot be stored as raw data".into(),
        Some(needed) if needed == length => return Ok(()),
        Some(needed) => format!("{elem}{shape:?} needs {needed} bytes, but has {length}"),
        None => format!("{elem}{shape:?} has too many elements"),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_types_pack_from_the_lowest_bit() {
        let nibbles = Array::from_values(ElemType::I4, &[3], vec![1i64, -2, 7]).unwrap();
        assert_eq!(*nibbles.to_raw(), [0xe1, 0x07]);
        assert_eq!(*Array::from_raw(ElemType::I4, &[3], &[0xe1, 0x07]).unwrap().values::<i64>().unwrap(), [1, -2, 7]);
        let sixes = Array::from_raw(ElemType::F6E2M3, &[4], &[0x81, 0x30, 0x10]).unwrap();
        assert_eq!(sixes.as_bytes(), [1, 2, 3, 4]);
        assert_eq!(*sixes.to_raw(), [0x81, 0x30, 0x10]);
    }
}
