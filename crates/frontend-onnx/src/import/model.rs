//! The model as a whole: what kind of file it is, and its header.

use surgec_ir::{ModelInfo, Module};

use super::calls;
use super::graph::Importer;
use super::notes::{notes, text};
use super::opsets::opsets;
use crate::error::{Fault, Result, refuse};
use crate::proto::ModelProto;
use crate::source::Source;

/// The IR version of the schema in `proto.rs`.
const NEWEST_IR: i64 = 14;

/// Reads a source that is a `ModelProto`.
pub(crate) fn model(source: &Source) -> Result<Module> {
    let (proto, info) = header(source).map_err(|fault| other_format(source.bytes()).map_or(fault, Fault::new))?;
    if info.ir_version > NEWEST_IR {
        tracing::warn!(
            "the model has IR version {}, and surgec knows up to {NEWEST_IR}: newer fields are kept as they are",
            info.ir_version
        );
    }
    let import = |sort_nodes| Importer::new(source, info.clone(), sort_nodes).model(&proto);
    // Nearly every file is in order, and pays nothing for those that are not.
    let module = import(false).or_else(|fault| if fault.may_be_unsorted { import(true) } else { Err(fault) })?;
    calls::check(&module)?;
    Ok(module)
}

fn header(source: &Source) -> Result<(ModelProto, ModelInfo)> {
    let (proto, unmodelled) = source.decode_one::<ModelProto>(source.bytes())?;
    if proto.graph.is_empty() {
        refuse!("it holds no graph, so it is not an ONNX model");
    }
    let Some(ir_version @ 1..) = proto.ir_version else { refuse!("it has no ir_version, so it is not an ONNX model") };
    let mut info = ModelInfo::default();
    info.ir_version = ir_version;
    info.opsets = opsets(&proto.opset_import)?;
    match ir_version {
        _ if !proto.opset_import.is_empty() => {}
        ..3 => info.opsets.set("", 1),
        _ => refuse!("it has no opset_import: it is incomplete or truncated"),
    }
    info.producer_name = text(&proto.producer_name);
    info.producer_version = text(&proto.producer_version);
    info.domain = text(&proto.domain);
    info.model_version = proto.model_version;
    info.notes = notes(&proto.doc_string, &proto.metadata_props, &unmodelled).unwrap_or_default();
    info.training_info = proto.training_info.iter().map(|encoded| encoded.to_vec()).collect();
    info.source_opset = info.opsets.get("").unwrap_or(0);
    info.source = source.path().map(Into::into);
    Ok((proto, info))
}

/// What a file that is no ONNX model seems to be.
fn other_format(bytes: &[u8]) -> Option<&'static str> {
    let has = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]).to_ascii_lowercase();
    let start = start.trim_start_matches(|c: char| c == '\u{feff}' || c.is_whitespace());
    Some(match bytes {
        _ if has(0, b"version https://git-lfs") => "it is a Git LFS pointer, not the model: run `git lfs pull`",
        [b'P', b'K', 3, 4, ..] => "it is a zip archive, such as a PyTorch checkpoint, not an ONNX model",
        [0x80, 2..=5, ..] => "it is a Python pickle, such as a PyTorch checkpoint, not an ONNX model",
        [0x1f, 0x8b, ..] => "it is a gzip archive, not an ONNX model: unpack it first",
        _ if has(0, b"GGUF") => "it is a GGUF file, not an ONNX model",
        _ if has(0, b"\x89HDF") => "it is an HDF5 file, such as a Keras model, not an ONNX model",
        _ if has(4, b"TFL3") => "it is a TensorFlow Lite model, not an ONNX model",
        _ if has(4, b"ORTM") => "it is in ONNX Runtime's own format, not an ONNX model",
        _ if has(5, b"\0\0\0{\"") => "it is a safetensors file, which holds weights but no graph, not an ONNX model",
        _ if start.starts_with("<!doctype") || start.starts_with("<html") => "it is a web page, not an ONNX model",
        _ if start.starts_with(['<', '#']) => "it is text: a model in ONNX's text syntax must be named *.onnxtxt",
        _ => return None,
    })
}
