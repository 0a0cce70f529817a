//! The elements of tensors, and floats that read back to the same bits.

use std::fmt::Debug;

use surgec_ir::{ElemType, Tensor};

use super::printer::{Detail, TextPrinter};
use crate::error::Result;

const BRACES: [&str; 2] = ["{", "}"];
/// A summary shows no tensor with more elements.
const SUMMARY_ELEMENTS: usize = 16;
/// A parser holds the text in memory several times over, and makes one message of it.
const COMPLETE_BYTES: u64 = 1 << 30;

/// Rust's debug form is the shortest that reads back, and always has a point or an exponent.
pub(super) fn float<T: Into<f64> + Debug + Copy>(out: &mut TextPrinter, value: T) -> Result<()> {
    match value.into() {
        wide if wide.is_nan() => out.value(if wide.is_sign_negative() { "-nan" } else { "nan" }),
        _ => out.value(format_args!("{value:?}")),
    }
}

/// The elements as ONNX's typed fields hold them: floats below 32 bits as their bits, and the narrowest types packed.
pub(super) fn elements(out: &mut TextPrinter, tensor: &Tensor) -> Result<()> {
    if out.detail == Detail::Summary && tensor.len() > SUMMARY_ELEMENTS {
        return out.value("{...}");
    }
    if tensor.byte_len().max(tensor.len() as u64) > COMPLETE_BYTES {
        return out.inexpressible(format_args!("a tensor as large as {tensor:?}"));
    }
    let elem = tensor.elem();
    let array = tensor.load()?;
    let bytes = array.as_bytes();
    match elem {
        ElemType::String => {
            out.list(BRACES, array.as_texts().unwrap_or_default(), |out, text| out.string(text.as_bytes()))
        }
        ElemType::F32 | ElemType::Complex64 => {
            out.list(BRACES, bytes.as_chunks().0, |out, &bits| float(out, f32::from_le_bytes(bits)))
        }
        ElemType::F64 | ElemType::Complex128 => {
            out.list(BRACES, bytes.as_chunks().0, |out, &bits| float(out, f64::from_le_bytes(bits)))
        }
        ElemType::U64 => out.list(BRACES, array.values::<u64>()?.iter(), TextPrinter::value),
        _ if out.detail == Detail::Summary && elem.is_float() => {
            out.list(BRACES, array.values::<f32>()?.iter().copied(), float)
        }
        _ if out.detail == Detail::Summary || (elem.bits() >= 8 && !elem.is_float()) => {
            out.list(BRACES, array.values::<i64>()?.iter(), TextPrinter::value)
        }
        ElemType::F16 | ElemType::BF16 => {
            out.list(BRACES, bytes.as_chunks().0, |out, &bits| out.value(u16::from_le_bytes(bits)))
        }
        _ if elem.bits() == 6 => out.list(BRACES, bytes, TextPrinter::value),
        _ => out.list(BRACES, array.to_raw().iter(), TextPrinter::value),
    }
}
