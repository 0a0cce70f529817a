//! Names, doc strings, metadata and unknown fields.

use bytes::Bytes;
use surgec_ir::{Notes, Text};

use crate::error::{Fault, Result};
use crate::field::RawField;
use crate::proto::StringStringEntryProto;

pub(super) fn text(bytes: &Bytes) -> Text {
    Text::from(&bytes[..])
}

pub(super) fn utf8<'a>(bytes: &'a Bytes, what: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| Fault::new(format!("the {what} `{}` is not UTF-8", text(bytes))))
}

/// The notes of an entity, unless it has none.
pub(super) fn notes(doc: &Bytes, props: &[StringStringEntryProto], unmodelled: &[RawField]) -> Option<Notes> {
    if doc.is_empty() && props.is_empty() && unmodelled.is_empty() {
        return None;
    }
    let mut notes = Notes::default();
    notes.doc = text(doc);
    notes.props = props.iter().map(|entry| (text(&entry.key), text(&entry.value))).collect();
    for field in unmodelled.iter() {
        notes.opaque.extend_from_slice(&field.encoded);
    }
    Some(notes)
}
