//! Tensors, and the file of external data.

use std::io::Write;

use surgec_frontend_onnx::proto::{EXTERNAL, SparseTensorProto, TensorProto};
use surgec_ir::{Array, ElemType, Notes, Tensor, Text};

use super::Message;
use crate::error::Result;

/// A tensor up to this size always stays in the model, where inference can read it.
const INLINE_BYTES: u64 = 1 << 10;
/// So does a vector of indices up to this size. A runtime refuses a Split whose sizes are external.
const INLINE_INDEX_BYTES: u64 = 1 << 20;

/// Where large tensors go.
#[derive(Clone, Copy)]
pub(crate) enum Weights<'a> {
    Inline,
    /// Into the file of this name, beside the model.
    External(&'a str),
    Omitted,
}

/// The tensors of an external data file, each with its offset.
#[derive(Default)]
pub(crate) struct DataFile {
    tensors: Vec<(u64, Tensor)>,
    end: u64,
}

impl DataFile {
    pub(crate) fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// Runtimes map a tensor only if it starts a page, or on Windows 64 KiB. Padding stays below a sixteenth.
    fn push(&mut self, tensor: &Tensor) -> u64 {
        let alignment = [64 << 10, 4 << 10].into_iter().find(|step| tensor.byte_len() >= 16 * step).unwrap_or(64);
        let offset = self.end.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
        self.tensors.push((offset, tensor.clone()));
        self.end = offset.saturating_add(tensor.byte_len());
        offset
    }

    pub(crate) fn write_to<W: Write>(&self, out: &mut W) -> Result<()> {
        let mut written = 0;
        for (offset, tensor) in &self.tensors {
            out.write_all(&vec![0; (offset - written) as usize])?;
            tensor.write_raw(out)?;
            written = offset + tensor.byte_len();
        }
        Ok(())
    }
}

pub(super) struct TensorEncoder<'a> {
    weights: Weights<'a>,
    pub(super) data: DataFile,
}

/// A `TensorProto` on its own.
pub(crate) fn lone_tensor(name: &Text, tensor: &Tensor) -> Message {
    let mut out = Message::default();
    TensorEncoder::new(Weights::Inline).dense(&mut out, name.as_bytes(), tensor, None);
    out
}

impl<'a> TensorEncoder<'a> {
    pub(super) fn new(weights: Weights<'a>) -> Self {
        Self { weights, data: DataFile::default() }
    }

    /// The fields of a `TensorProto`.
    pub(super) fn dense(&mut self, out: &mut Message, name: &[u8], tensor: &Tensor, notes: Option<&Notes>) {
        for &size in tensor.shape().iter() {
            out.int(TensorProto::DIMS, size as i64);
        }
        out.int(TensorProto::DATA_TYPE, tensor.elem().code());
        out.optional(TensorProto::NAME, name);
        let weights = if stays_inline(tensor) { Weights::Inline } else { self.weights };
        match (weights, texts(tensor)) {
            (_, Some(array)) => {
                let texts = array.as_texts().unwrap_or_default();
                for text in texts.iter() {
                    out.bytes(TensorProto::STRING_DATA, text.as_bytes());
                }
            }
            (Weights::Inline, _) => out.raw_data(TensorProto::RAW_DATA, tensor),
            (Weights::External(location), _) => {
                let offset = self.data.push(tensor);
                out.entry(TensorProto::EXTERNAL_DATA, b"location", location.as_bytes());
                out.entry(TensorProto::EXTERNAL_DATA, b"offset", offset.to_string().as_bytes());
                out.entry(TensorProto::EXTERNAL_DATA, b"length", tensor.byte_len().to_string().as_bytes());
                out.int(TensorProto::DATA_LOCATION, EXTERNAL.into());
            }
            (Weights::Omitted, _) => {}
        }
        out.notes(TensorProto::DOC_STRING, TensorProto::METADATA_PROPS, notes);
    }

    /// The fields of a `SparseTensorProto` if the tensor is sparse, else of a `TensorProto`.
    pub(super) fn as_stored(&mut self, out: &mut Message, name: &[u8], tensor: &Tensor, notes: Option<&Notes>) {
        let Some(sparse) = tensor.as_sparse() else { return self.dense(out, name, tensor, notes) };
        // ONNX's tools look for no external data in a sparse tensor.
        let mut inline = Self::new(Weights::Inline);
        out.nested(SparseTensorProto::VALUES, |out| inline.dense(out, name, &sparse.values, notes));
        out.nested(SparseTensorProto::INDICES, |out| inline.dense(out, b"", &sparse.indices, None));
        for &size in tensor.shape().iter() {
            out.int(SparseTensorProto::DIMS, size as i64);
        }
    }
}

fn stays_inline(tensor: &Tensor) -> bool {
    let is_indices = tensor.rank() == 1 && matches!(tensor.elem(), ElemType::I32 | ElemType::I64);
    tensor.byte_len() <= if is_indices { INLINE_INDEX_BYTES } else { INLINE_BYTES }
}

/// The elements of a tensor of strings. Those are never in a file or deferred, so loading them cannot fail.
fn texts(tensor: &Tensor) -> Option<Array> {
    (tensor.elem() == ElemType::String).then(|| tensor.load().ok())?
}
