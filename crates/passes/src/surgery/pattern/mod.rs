//! Patterns and replacements, each a function of another module: the one that the user's ONNX text was read into.

mod literals;
mod matching;
mod replacement;

pub use matching::{Match, Pattern};
pub use replacement::Replacement;
