//! NumPy's `.npy`: a header that is a Python dict, then the elements as ONNX's `raw_data` has them.

use anyhow::{Context, bail};
use surgec_ir::{Array, ElemType};

/// An entry of an archive is read up to this size.
pub(super) const MAX_BYTES: u64 = 1 << 32;
const MAGIC: &[u8] = b"\x93NUMPY";
const TYPES: [(&str, ElemType); 14] = [
    ("|b1", ElemType::Bool),
    ("|i1", ElemType::I8),
    ("|u1", ElemType::U8),
    ("<i2", ElemType::I16),
    ("<u2", ElemType::U16),
    ("<i4", ElemType::I32),
    ("<u4", ElemType::U32),
    ("<i8", ElemType::I64),
    ("<u8", ElemType::U64),
    ("<f2", ElemType::F16),
    ("<f4", ElemType::F32),
    ("<f8", ElemType::F64),
    ("<c8", ElemType::Complex64),
    ("<c16", ElemType::Complex128),
];

fn split(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (length, rest) = match bytes.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (header, raw) = rest.split_at_checked(length as usize)?;
    Some((str::from_utf8(header).ok()?, raw))
}

pub(super) fn decode(bytes: &[u8]) -> anyhow::Result<Array> {
    let (header, raw) = split(bytes).context("it is not a NumPy array")?;
    let Some(&(_, elem)) = TYPES.iter().find(|(code, _)| header.contains(&format!("'descr': '{code}'"))) else {
        bail!("only little-endian numbers and booleans can be read from NumPy files; use a .pb file");
    };
    let sizes =
        header.split_once("'shape': (").and_then(|(_, rest)| rest.split_once(')')).context("it has no shape")?.0;
    let shape = sizes.split(',').map(str::trim).filter(|size| !size.is_empty()).map(str::parse);
    let mut shape: Vec<usize> = shape.collect::<Result<_, _>>().context("its shape is damaged")?;
    if !header.contains("'fortran_order': True") {
        return Ok(Array::from_raw(elem, &shape, raw)?);
    }
    shape.reverse();
    Ok(Array::from_raw(elem, &shape, raw)?.transposed(&(0..shape.len()).rev().collect::<Vec<_>>())?)
}

pub(crate) fn encode(array: &Array) -> anyhow::Result<Vec<u8>> {
    let known = TYPES.iter().find(|(_, elem)| *elem == array.elem());
    let (code, _) = known.with_context(|| format!("NumPy has no {}; write to a folder instead", array.elem()))?;
    let shape: String = array.shape().iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    let header = format!("{header:0$}\n", length - 1);
    Ok([MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), array.as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes_and_column_major_files() {
        let array = Array::new(&[2, 3], vec![0i16, 1, 2, 3, 4, 5]);
        let bytes = encode(&array).unwrap();
        assert_eq!(decode(&bytes).unwrap(), array);
        let at = bytes.windows(5).position(|word| word == b"False").unwrap();
        let columns = [&bytes[..at], b"True ", &bytes[at + 5..]].concat();
        assert_eq!(decode(&columns).unwrap(), Array::new(&[2, 3], vec![0i16, 2, 4, 1, 3, 5]));
        assert!(decode(&bytes[..bytes.len() - 1]).is_err());
    }
}
