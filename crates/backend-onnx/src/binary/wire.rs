//! An encoded message whose weights are not in memory.

use std::io::Write;

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use surgec_frontend_onnx::proto::StringStringEntryProto;
use surgec_ir::{Notes, Tensor};

use crate::error::Result;

/// Encoded fields, with a gap for the raw data of each tensor. All lengths are known before any weight is read.
#[derive(Default)]
pub(crate) struct Message {
    bytes: Vec<u8>,
    /// Each tensor, with the place in `bytes` where its raw data goes.
    gaps: Vec<(usize, Tensor)>,
    gap_bytes: u64,
}

impl Message {
    pub(crate) fn len(&self) -> u64 {
        self.gap_bytes.saturating_add(self.bytes.len() as u64)
    }

    pub(crate) fn write_to<W: Write>(&self, out: &mut W) -> Result<()> {
        let mut written = 0;
        for (place, tensor) in &self.gaps {
            out.write_all(&self.bytes[written..*place])?;
            tensor.write_raw(out)?;
            written = *place;
        }
        Ok(out.write_all(&self.bytes[written..])?)
    }

    pub(super) fn int(&mut self, field: u32, value: i64) {
        prost::encoding::int64::encode(field, &value, &mut self.bytes);
    }

    pub(super) fn float(&mut self, field: u32, value: f32) {
        prost::encoding::float::encode(field, &value, &mut self.bytes);
    }

    pub(super) fn bytes(&mut self, field: u32, value: &[u8]) {
        self.header(field, value.len() as u64);
        self.encoded(value);
    }

    /// A string that is left out when it is empty.
    pub(super) fn optional(&mut self, field: u32, value: &[u8]) {
        if !value.is_empty() {
            self.bytes(field, value);
        }
    }

    /// Fields that are encoded already.
    pub(super) fn encoded(&mut self, fields: &[u8]) {
        self.bytes.extend_from_slice(fields);
    }

    pub(super) fn raw_data(&mut self, field: u32, tensor: &Tensor) {
        self.header(field, tensor.byte_len());
        self.gaps.push((self.bytes.len(), tensor.clone()));
        self.gap_bytes = self.gap_bytes.saturating_add(tensor.byte_len());
    }

    /// A message inside this one. Its length is filled in afterwards, which moves it if that takes more than a byte.
    pub(super) fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        self.header(field, 0);
        let start = self.bytes.len();
        let first_gap = self.gaps.len();
        let before = self.len();
        fill(self);
        let length = self.len() - before;
        if length < 0x80 {
            self.bytes[start - 1] = length as u8;
            return;
        }
        let end = self.bytes.len();
        let shift = encoded_len_varint(length) - 1;
        self.bytes.resize(end + shift, 0);
        self.bytes.copy_within(start..end, start + shift);
        encode_varint(length, &mut &mut self.bytes[start - 1..]);
        for (place, _) in &mut self.gaps[first_gap..] {
            *place += shift;
        }
    }

    pub(super) fn entry(&mut self, field: u32, key: &[u8], value: &[u8]) {
        self.nested(field, |out| {
            out.bytes(StringStringEntryProto::KEY, key);
            out.bytes(StringStringEntryProto::VALUE, value);
        });
    }

    pub(super) fn notes(&mut self, doc_field: u32, props_field: u32, notes: Option<&Notes>) {
        if let Some(notes) = notes {
            self.doc_and_props(doc_field, props_field, notes);
            self.encoded(&notes.opaque);
        }
    }

    pub(super) fn doc_and_props(&mut self, doc_field: u32, props_field: u32, notes: &Notes) {
        self.optional(doc_field, notes.doc.as_bytes());
        for (key, value) in &notes.props {
            self.entry(props_field, key.as_bytes(), value.as_bytes());
        }
    }

    fn header(&mut self, field: u32, length: u64) {
        encode_key(field, WireType::LengthDelimited, &mut self.bytes);
        encode_varint(length, &mut self.bytes);
    }
}
