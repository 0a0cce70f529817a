//! Protobuf fields that are not decoded.

use bytes::Bytes;
use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// One occurrence of a field.
pub struct RawField {
    pub number: u32,
    /// The field with its key.
    pub encoded: Bytes,
    value_start: usize,
}

impl RawField {
    /// The field with which `fields` starts.
    pub(crate) fn first_of(fields: &Bytes) -> Result<Self, DecodeError> {
        let mut rest = &fields[..];
        let (number, wire_type) = decode_key(&mut rest)?;
        let mut value = rest;
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut value)?;
        }
        skip_field(wire_type, number, &mut rest, DecodeContext::default())?;
        Ok(Self { number, encoded: fields.slice(..fields.len() - rest.len()), value_start: fields.len() - value.len() })
    }

    /// Each of some encoded fields that have been read before, and so are well formed.
    pub fn each(fields: &[u8]) -> impl Iterator<Item = Self> + use<> {
        let mut rest = Bytes::copy_from_slice(fields);
        std::iter::from_fn(move || Self::first_of(&rest).ok().inspect(|field| rest = rest.slice(field.encoded.len()..)))
    }

    /// The field without its key and length.
    pub fn value(&self) -> Bytes {
        self.encoded.slice(self.value_start..)
    }
}
