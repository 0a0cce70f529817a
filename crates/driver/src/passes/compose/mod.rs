//! Passes that put another graph into a model: one of the user's, or a ready-made one.

mod graphs;
mod image;
mod nms;

pub(crate) use graphs::{Append, MergeBeside, Prepend, Source};
use surgec_passes::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.add_pass::<Prepend>();
    registry.add_pass::<Append>();
    registry.add_pass::<MergeBeside>();
    registry.add_pass::<graphs::ReplaceWithGraph>();
    registry.add_pass::<image::PreprocessImage>();
    registry.add_pass::<nms::AppendNms>();
}

/// Numbers as the elements of a tensor in ONNX text.
fn elements<T: std::fmt::Debug>(numbers: impl IntoIterator<Item = T>) -> String {
    numbers.into_iter().map(|number| format!("{number:?}")).collect::<Vec<_>>().join(", ")
}
