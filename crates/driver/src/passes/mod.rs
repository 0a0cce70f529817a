//! The passes that need what only this crate has: reading files and ONNX text.

mod compose;
mod rewrite;
mod rule_text;

pub(crate) use compose::{Append, MergeBeside, Prepend, Source};
pub(crate) use rule_text::parse_pattern;
use surgec_passes::Registry;

/// The built-in passes and operators.
pub fn standard_registry() -> Registry {
    let mut registry = surgec_passes::core_registry();
    registry.add_pass::<rewrite::Rewrite>();
    compose::register(&mut registry);
    registry
}
