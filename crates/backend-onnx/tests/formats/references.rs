//! Parts of a model that are carried unread, and refer to its tensors by name.

use prost::Message;
use surgec_backend_onnx::to_bytes;
use surgec_frontend_onnx::proto::*;
use surgec_frontend_onnx::{Bytes, RawField, decode, parse};
use surgec_ir::Module;

use crate::support::*;

fn proto_of(module: &Module) -> ModelProto {
    ModelProto::decode(&to_bytes(module).unwrap()[..]).unwrap()
}

fn graph_of(model: &ModelProto) -> GraphProto {
    GraphProto::decode(&model.graph[0][..]).unwrap()
}

fn initializers(model: &ModelProto) -> Vec<Bytes> {
    graph_of(model).initializer.iter().map(|tensor| TensorProto::decode(&tensor[..]).unwrap().name).collect()
}

fn with_field(message: &[u8], number: u32, value: &impl Message) -> Bytes {
    let mut bytes = message.to_vec();
    prost::encoding::message::encode(number, value, &mut bytes);
    bytes.into()
}

fn fields<M: Message + Default>(message: &[u8], number: u32) -> Vec<M> {
    let found = RawField::each(message).filter(|field| field.number == number);
    found.map(|field| M::decode(field.value()).unwrap()).collect()
}

#[test]
fn a_trained_weight_stays_in_the_main_graph() {
    let mut model = proto_of(&module("g (x) => (y) { y = Op(x) <body = b () => (p) { p = Neg(w) }> w = Neg(x) }"));
    let weight = TensorProto { name: "w".into(), data_type: Some(1), float_data: vec![1.0], ..Default::default() };
    let mut graph = GraphProto { initializer: vec![encoded(&weight)], ..graph_of(&model) };
    graph.node.remove(0);
    model.graph = vec![encoded(&graph)];
    assert!(initializers(&proto_of(&decode(encoded(&model)).unwrap())).is_empty());
    model.training_info.push("training".into());
    assert_eq!(initializers(&proto_of(&decode(encoded(&model)).unwrap())), ["w"]);
}

#[test]
fn a_constant_stays_where_a_default_graph_sees_it() {
    let text = r#"<ir_version: 9, opset_import: ["": 18]> g () => () {}
        <domain: "local", opset_import: ["": 18]> F <other = o () => (r) { r = Neg(k) }> (c) => (y) {
            k = Constant<value_float = 1.0>()
            y = If(c) <then_branch = t () => (p) { p = Abs(k) }, else_branch: graph = @other>
        }"#;
    let function = FunctionProto::decode(&proto_of(&parse(text).unwrap()).functions[0][..]).unwrap();
    assert_eq!(NodeProto::decode(&function.node[0][..]).unwrap().output, ["k"]);
}

#[test]
fn a_quantization_annotation_keeps_its_scale_and_goes_with_its_tensor() {
    let mut model = proto_of(&module("g (x) => (y) <float scale = {2}, float idle = {3}> { t = Neg(x) y = Abs(t) }"));
    for tensor in ["t", "y"] {
        let scale = StringStringEntryProto { key: "SCALE_TENSOR".into(), value: "scale".into() };
        let annotation = TensorAnnotation { tensor_name: tensor.into(), quant_parameter_tensor_names: vec![scale] };
        model.graph[0] = with_field(&model.graph[0], GraphProto::QUANTIZATION_ANNOTATION, &annotation);
    }
    let annotated = |module: &Module| -> Vec<Bytes> {
        let annotations = fields::<TensorAnnotation>(&proto_of(module).graph[0], GraphProto::QUANTIZATION_ANNOTATION);
        annotations.into_iter().map(|annotation| annotation.tensor_name).collect()
    };
    let mut module = decode(encoded(&model)).unwrap();
    assert_eq!(annotated(&module), ["t", "y"]);
    module.set_unused_constants(module.main(), Vec::new());
    module.rename_value(value(&module, "t"), "other");
    assert_eq!(annotated(&module), ["y"]);
    assert_eq!(initializers(&proto_of(&module)), ["scale"]);
}

#[test]
fn a_node_is_sharded_only_by_its_own_tensors() {
    let mut graph = graph_of(&proto_of(&module("g (x, z) => (y) { y = Neg(x) }")));
    let spec = |name: &'static str| ShardingSpecProto { tensor_name: name.into(), ..Default::default() };
    let sharding_spec = vec![spec("x"), spec("y")];
    let devices = NodeDeviceConfigurationProto { sharding_spec, pipeline_stage: Some(3), ..Default::default() };
    graph.node[0] = with_field(&graph.node[0], NodeProto::DEVICE_CONFIGURATIONS, &devices);
    let sharded = |module: &Module| -> Vec<Bytes> {
        let node = &graph_of(&proto_of(module)).node[0];
        let devices = fields::<NodeDeviceConfigurationProto>(node, NodeProto::DEVICE_CONFIGURATIONS).remove(0);
        assert_eq!(devices.pipeline_stage, Some(3));
        devices.sharding_spec.into_iter().map(|spec| spec.tensor_name).collect()
    };
    let mut module = decode(encoded(&model_of(&graph))).unwrap();
    assert_eq!(sharded(&module), ["x", "y"]);
    module.replace_uses(value(&module, "x"), value(&module, "z")).unwrap();
    assert_eq!(sharded(&module), ["y"]);
}
