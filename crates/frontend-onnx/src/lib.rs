//! Reads ONNX protobuf and text into the IR of surgec.
//!
//! Only the structure of a model is decoded. Its weights stay in their files until something reads them.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

mod error;
mod external;
mod field;
mod import;
#[doc(hidden)]
pub mod proto;
mod source;
mod text;

use std::path::Path;

pub use bytes::Bytes;
use surgec_ir::{Module, Tensor, Text};

use error::Fault;
pub use error::LoadError;
#[doc(hidden)]
pub use field::RawField;
use source::Source;
#[doc(hidden)]
pub use text::is_type_keyword;

/// Whether a path names a model in ONNX's text syntax: it ends in `.onnxtxt`, in any letter case.
pub fn is_text_path(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnxtxt"))
}

/// Reads a model file: text if [`is_text_path`], else protobuf.
pub fn load(path: &Path) -> Result<Module, LoadError> {
    let read = || {
        let source = Source::open(path)?;
        if is_text_path(path) {
            import::model(&Source::in_memory(text::encode(source.bytes())?, Some(path)))
        } else {
            import::model(&source)
        }
    };
    read().map_err(|fault| LoadError::new(Some(path), fault))
}

/// Reads a model in ONNX's text syntax. It cannot have external data.
pub fn parse(text: &str) -> Result<Module, LoadError> {
    decode(text::encode(text.as_bytes()).map_err(|fault| LoadError::new(None, fault))?)
}

/// Reads an encoded `ModelProto`. It cannot have external data.
pub fn decode(bytes: Bytes) -> Result<Module, LoadError> {
    import::model(&Source::in_memory(bytes, None)).map_err(|fault| LoadError::new(None, fault))
}

/// Reads a file that holds one `TensorProto`, and gives its name and elements.
pub fn load_tensor(path: &Path) -> Result<(Text, Tensor), LoadError> {
    let read = || -> Result<_, Fault> { import::lone_tensor(&Source::open(path)?) };
    read().map_err(|fault| LoadError::new(Some(path), fault))
}
