//! What the guard answers, and the limit that all its checks for cancellation share.

use surgec_ir::ElemType;

/// Why a patch must not be applied.
pub(super) type Objection = &'static str;

pub(super) const CANCELS: Objection = "large terms would cancel, and leave their rounding errors in the result";

/// How many times larger than the result a cancelling term may be. That adds an error of at most 2^-16 of the result
/// in FP32, and of 8 roundings in FP16 and BF16.
pub(super) fn largest_ratio(elem: ElemType) -> f64 {
    match elem {
        ElemType::F64 => 65536.0,
        ElemType::F32 => 256.0,
        _ => 8.0,
    }
}
