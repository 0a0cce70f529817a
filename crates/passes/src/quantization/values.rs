//! What both passes ask of an operand of a product.

use surgec_analysis::ValueRef;
use surgec_ir::ElemType;

/// Nothing that was trained is as large as these. It is a mask, such as the type's least number.
const LARGEST_HALF: f32 = 32768.0;
const LARGEST_FLOAT: f32 = 1e30;

/// Whether numbers of this magnitude can be scaled and rounded without overflow. An infinity or NaN cannot.
pub(super) fn is_far_from_overflow(peak: f32, elem: ElemType) -> bool {
    peak <= if elem == ElemType::F16 { LARGEST_HALF } else { LARGEST_FLOAT }
}

/// Whether a value is an input that has a default.
pub(super) fn is_default(value: ValueRef) -> bool {
    let module = value.view().module();
    let mut inputs = module[module.main()].inputs().iter();
    module[value.id()].producer().is_none() && inputs.any(|input| input.value == value.id() && input.default.is_some())
}

/// Whether a value is a constant, or an input that has a default.
pub(super) fn is_fixed(value: ValueRef) -> bool {
    value.constant().is_some() || is_default(value)
}
