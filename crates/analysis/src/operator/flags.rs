//! Attributes that are switches.

use surgec_ir::{AttrValue, Attributes};

use super::OpResult;
use crate::require;

/// Some runtimes read these as `== 1` and others as `!= 0`, so any other value has no one meaning.
#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "align_corners", "allowzero", "antialias", "ceil_mode", "center_point_box", "count_include_pad", "exclude_outside",
    "exclusive", "fmod", "input_forget", "interleaved", "inverse", "is_case_sensitive", "is_causal", "keepdims",
    "largest", "linear_before_reset", "new_axis", "noop_with_empty_axes", "onesided", "periodic", "reverse", "saturate",
    "select_last_index", "sorted", "spatial", "storage_order", "training_mode", "unidirectional", "upper",
];

pub(super) fn check_flags(attributes: &Attributes) -> OpResult {
    for attribute in attributes.all_attrs() {
        if let AttrValue::Int(value @ (..0 | 2..)) = attribute.value {
            let name = &attribute.name;
            require!(!FLAGS.iter().any(|flag| name == flag), "`{name}` is {value}, not 0 or 1");
        }
    }
    Ok(())
}
