//! Writes the IR of surgec as ONNX protobuf and text.
//!
//! In the IR, names are labels and constants belong to no graph. This crate gives each value a unique name and each
//! constant a place, streams the weights from wherever they are, and makes files appear whole or not at all.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

mod binary;
mod data_file;
mod error;
mod folder;
mod layout;
mod paths;
mod scratch;
mod staging;
mod text;

use std::path::Path;

use surgec_ir::{Module, SideTable, Tensor, Text, ValueId};

use binary::Weights;
pub use error::SaveError;
pub use folder::StagedFolder;
use layout::Layout;
pub use paths::{is_same_file, is_standard_output, is_stream};
pub use scratch::discard_staged_files;
pub use staging::Staging;
use text::Detail;

/// Writes a model: as text if the path ends in `.onnxtxt`, else as protobuf. The weights of a model that had external
/// data, or that would pass 2 GB, go to a second file whose name ends in `.data`. The path `-` is standard output.
pub fn save(module: &Module, path: &Path) -> Result<(), SaveError> {
    let mut staging = Staging::default();
    staging.model(module, path)?;
    staging.commit()
}

/// Writes a model whose large tensors have a type and a shape but no elements. Viewers open it; nothing can run it.
pub fn save_without_weights(module: &Module, path: &Path) -> Result<(), SaveError> {
    let mut staging = Staging::default();
    staging.model_without_weights(module, path)?;
    staging.commit()
}

/// Writes a file that holds one `TensorProto`.
pub fn save_tensor(name: impl Into<Text>, tensor: &Tensor, path: &Path) -> Result<(), SaveError> {
    let mut staging = Staging::default();
    staging.message(&binary::lone_tensor(&name.into(), tensor), path)?;
    staging.commit()
}

/// The model as an encoded `ModelProto`, with all its weights.
pub fn to_bytes(module: &Module) -> Result<Vec<u8>, SaveError> {
    let message = binary::model(&Layout::of(module)?, Weights::Inline).message;
    staging::check_length(&message)?;
    let mut bytes = Vec::with_capacity(message.len() as usize);
    message.write_to(&mut bytes)?;
    Ok(bytes)
}

/// The model in ONNX's text syntax, with all its weights. Fails for the few things that the syntax cannot express.
pub fn to_text(module: &Module) -> Result<String, SaveError> {
    text::model(&Layout::of(module)?, Detail::Complete)
}

/// Like [`to_text`], for people to read: large tensors and what the syntax cannot express are shown as `...`.
pub fn to_summary_text(module: &Module) -> Result<String, SaveError> {
    text::model(&Layout::of(module)?, Detail::Summary)
}

/// The name that each value has in the written model; empty for one that is not written. Only values in graphs that
/// cannot see each other, such as the branches of an If, may share a name.
pub fn value_names(module: &Module) -> SideTable<ValueId, Text> {
    layout::value_names(module)
}
