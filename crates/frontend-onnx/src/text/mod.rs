//! ONNX's text syntax. It is translated into an encoded `ModelProto`, so that both formats share one importer.

mod attribute;
mod cursor;
mod model;
mod tensor;
mod types;

use bytes::Bytes;

use crate::error::{Fault, Result};
pub use types::is_type_keyword;

/// The `ModelProto` that a text describes.
pub(crate) fn encode(text: &[u8]) -> Result<Bytes> {
    let text =
        str::from_utf8(text).map_err(|_| Fault::new("it is not UTF-8 text, which ONNX's text syntax must be"))?;
    model::model(&mut cursor::Cursor::new(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
}
