use std::fs;
use std::path::Path;

use prost::Message;
use surgec_backend_onnx::{to_bytes, to_text};
use surgec_frontend_onnx::proto::{GraphProto, ModelProto, OperatorSetIdProto, TensorProto, ValueInfoProto};
use surgec_frontend_onnx::{Bytes, decode, parse};
use surgec_ir::{Module, Tensor, ValueId, verify};

pub(crate) const HEADER: &str = "<ir_version: 8, opset_import: [\"\": 18]>\n";

/// The model with this graph, under [`HEADER`].
pub(crate) fn module(graph: &str) -> Module {
    let module = parse(&format!("{HEADER}{graph}")).unwrap();
    verify(&module).unwrap();
    module
}

pub(crate) fn refusal(graph: &str) -> String {
    parse(&format!("{HEADER}{graph}")).unwrap_err().to_string()
}

/// Checks the text of a module without its header, and that protobuf gives the same. Spacing does not count.
#[track_caller]
pub(crate) fn assert_written(module: &Module, expected: &str) {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    for text in [to_text(module).unwrap(), to_text(&through_protobuf(module)).unwrap()] {
        assert_eq!(squeezed(text.split_once('\n').unwrap().1), squeezed(expected), "{text}");
    }
}

#[track_caller]
pub(crate) fn assert_says(message: impl ToString, part: &str) {
    assert!(message.to_string().contains(part), "`{part}` is not in: {}", message.to_string());
}

pub(crate) fn through_protobuf(module: &Module) -> Module {
    decode(to_bytes(module).unwrap().into()).unwrap()
}

pub(crate) fn value(module: &Module, name: &str) -> ValueId {
    module.values().find(|&value| module[value].name() == name).unwrap()
}

pub(crate) fn tensor(module: &Module, name: &str) -> Tensor {
    module[value(module, name)].constant().unwrap().clone()
}

pub(crate) fn encoded(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

pub(crate) fn port(name: &'static str) -> Bytes {
    encoded(&ValueInfoProto { name: name.into(), ..Default::default() })
}

pub(crate) fn model_of(graph: &GraphProto) -> ModelProto {
    let opset_import = vec![OperatorSetIdProto { domain: Bytes::new(), version: Some(18) }];
    ModelProto { ir_version: Some(10), graph: vec![encoded(graph)], opset_import, ..Default::default() }
}

/// A model that holds nothing but this initializer.
pub(crate) fn holding(tensor: &TensorProto) -> Bytes {
    encoded(&model_of(&GraphProto { initializer: vec![encoded(tensor)], ..Default::default() }))
}

/// A model whose weight `w` is too large to be kept in memory, with every element equal to `fill`.
pub(crate) fn weighted(fill: f32) -> Module {
    let elements = vec![fill.to_string(); 1024].join(",");
    module(&format!("g (float[1024] x) => (float[1024] y) <float[1024] w = {{{elements}}}> {{ y = Add(x, w) }}"))
}

pub(crate) fn with_external_data(mut module: Module) -> Module {
    module.info_mut().external_data = true;
    module
}

pub(crate) fn weight_in(path: &Path) -> Vec<f32> {
    tensor(&surgec_frontend_onnx::load(path).unwrap(), "w").to_vec().unwrap()
}

pub(crate) fn listing(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
