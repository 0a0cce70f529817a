use prost::Message;
use surgec_backend_onnx::{to_bytes, to_text};
use surgec_frontend_onnx::proto::*;
use surgec_frontend_onnx::{Bytes, decode, parse};
use surgec_ir::{Array, ElemType, Text};

use crate::support::*;

fn entry() -> Vec<StringStringEntryProto> {
    vec![StringStringEntryProto { key: "key".into(), value: "value".into() }]
}

/// A message with a field that no schema has yet.
fn extended(message: &impl Message, mark: &str) -> Bytes {
    let mut bytes = message.encode_to_vec();
    prost::encoding::string::encode(1000, &mark.to_owned(), &mut bytes);
    bytes.into()
}

fn written_graph(model: Bytes) -> GraphProto {
    let bytes = to_bytes(&decode(model).unwrap()).unwrap();
    GraphProto::decode(ModelProto::decode(&bytes[..]).unwrap().graph[0].clone()).unwrap()
}

#[test]
fn every_element_type_keeps_its_bits_in_both_formats() {
    for &elem in ElemType::ALL.iter().filter(|&&elem| elem != ElemType::String) {
        let raw: Vec<u8> = (0..elem.packed_bytes(8) as u8)
            .map(|i| if elem == ElemType::Bool { i % 2 } else { 128 + i % 100 })
            .collect();
        let array = Array::from_raw(elem, &[2, 4], &raw).unwrap();
        let mut model = module("g () => () {}");
        let constant = model.add_constant("c", array.clone());
        model.add_output(model.main(), "c", constant).unwrap();
        assert_eq!(tensor(&through_protobuf(&model), "c").load().unwrap(), array, "{elem}");
        assert_eq!(tensor(&parse(&to_text(&model).unwrap()).unwrap(), "c").load().unwrap(), array, "{elem}");
    }
}

#[test]
fn typed_fields_may_be_unpacked() {
    let mut bytes =
        TensorProto { name: "c".into(), dims: vec![2], data_type: Some(1), ..Default::default() }.encode_to_vec();
    prost::encoding::float::encode_repeated(TensorProto::FLOAT_DATA, &[1.5, -2.0], &mut bytes);
    let model = encoded(&model_of(&GraphProto { initializer: vec![bytes.into()], ..Default::default() }));
    assert_eq!(tensor(&decode(model).unwrap(), "c").to_vec::<f32>().unwrap(), [1.5, -2.0]);
}

#[test]
fn notes_and_unknown_fields_stay() {
    let dim = TensorShapeProtoDimension { denotation: "on a dim".into(), ..Default::default() };
    let tensor_type = TypeProtoTensor { elem_type: Some(1), shape: Some(TensorShapeProto { dim: vec![dim] }) };
    let declared = TypeProto { tensor_type: Some(tensor_type), denotation: "on a type".into(), ..Default::default() };
    let info = |name: &'static str, doc: &'static str| ValueInfoProto {
        name: name.into(),
        r#type: vec![encoded(&declared)],
        doc_string: doc.into(),
        metadata_props: entry(),
    };
    let unknown = AttributeProto { name: "new".into(), r#type: Some(99), ..Default::default() };
    let documented =
        AttributeProto { name: "a".into(), i: Some(1), doc_string: "on an attribute".into(), ..Default::default() };
    let node = NodeProto {
        input: vec!["x".into(), "w".into()],
        output: vec!["y".into(), "t".into()],
        name: Bytes::from_static(b"not \xff UTF-8"),
        op_type: "Plugin".into(),
        attribute: vec![extended(&unknown, "in an attribute"), encoded(&documented)],
        doc_string: "on a node".into(),
        ..Default::default()
    };
    let weight = TensorProto {
        name: "w".into(),
        dims: vec![0],
        data_type: Some(1),
        doc_string: "on a weight".into(),
        ..Default::default()
    };
    let graph = GraphProto {
        node: vec![extended(&node, "in a node")],
        initializer: vec![extended(&weight, "in a weight")],
        input: vec![extended(&info("x", "on an input"), "in an input")],
        output: vec![extended(&info("y", "on an output"), "in an output")],
        value_info: vec![extended(&info("t", "on a value"), "in a value")],
        doc_string: "on a graph".into(),
        ..Default::default()
    };
    let model = ModelProto {
        graph: vec![extended(&graph, "in a graph")],
        training_info: vec!["training".into()],
        ..model_of(&graph)
    };
    let written = to_bytes(&decode(extended(&model, "in a model")).unwrap()).unwrap();
    let text = String::from_utf8_lossy(&written);
    for entity in ["a node", "a weight", "an input", "an output", "a value", "a graph", "an attribute"] {
        assert_says(&text, &format!("on {entity}"));
        assert_says(&text, &format!("in {entity}"));
    }
    ["on a dim", "on a type", "in a model", "training", "not \u{fffd} UTF-8"]
        .iter()
        .for_each(|part| assert_says(&text, part));
    assert_eq!(to_bytes(&decode(written.clone().into()).unwrap()).unwrap(), written);
}

fn sparse(positions: Vec<i64>) -> Bytes {
    let part = |data_type| TensorProto { dims: vec![1], data_type: Some(data_type), ..Default::default() };
    encoded(&SparseTensorProto {
        values: vec![encoded(&TensorProto { name: "s".into(), float_data: vec![5.0], ..part(1) })],
        indices: vec![encoded(&TensorProto { int64_data: positions, ..part(7) })],
        dims: vec![3],
    })
}

#[test]
fn sparse_tensors_keep_their_form() {
    let initializer =
        |at| encoded(&model_of(&GraphProto { sparse_initializer: vec![sparse(vec![at])], ..Default::default() }));
    assert_eq!(tensor(&decode(initializer(1)).unwrap(), "s").to_vec::<f32>().unwrap(), [0.0, 5.0, 0.0]);
    assert_eq!(written_graph(initializer(1)).sparse_initializer.len(), 1);
    assert_says(decode(initializer(3)).unwrap_err(), "a sparse index is no position in the shape [3]");

    let kind = Some(attribute_type::SPARSE_TENSOR);
    let value = AttributeProto {
        name: "sparse_value".into(),
        r#type: kind,
        sparse_tensor: vec![sparse(vec![1])],
        ..Default::default()
    };
    let node = NodeProto {
        op_type: "Constant".into(),
        output: vec!["y".into()],
        attribute: vec![encoded(&value)],
        ..Default::default()
    };
    let graph = GraphProto { node: vec![encoded(&node)], output: vec![port("y")], ..Default::default() };
    let written = written_graph(encoded(&model_of(&graph)));
    assert_eq!((written.node.len(), written.sparse_initializer.len()), (1, 0));
}

#[test]
fn constant_nodes_become_initializers() {
    let model = module(
        r#"g () => (y) <float unused = {1}> {
            a = Constant<value_int=1>()  b = Constant<value_floats=[1.5]>()  c = Constant<value_string="s">()
            d = Constant<value=int32[1] {4}>()
            y = Plugin(a, b, c, d)
        }"#,
    );
    assert_written(
        &model,
        r#"g () => (y) <float unused = {1.0}, int64 a = {1}, float[1] b = {1.5}, string c = {"s"}, int32[1] d = {4}> {
            y = Plugin(a, b, c, d)
        }"#,
    );
}

#[test]
fn an_initializer_among_the_inputs_is_a_default_from_ir_4_on() {
    let text = |ir| {
        format!(
            "<ir_version: {ir}, opset_import: [\"\": 8]>\ng (float x, float w = {{2.0}}) => (float y) {{ y = Mul(x, w) }}"
        )
    };
    let new = through_protobuf(&parse(&text(4)).unwrap());
    assert!(new[new.main()].inputs()[1].default.is_some());
    let old = through_protobuf(&parse(&text(3)).unwrap());
    assert_eq!((old.info().ir_version, old[old.main()].inputs().len()), (3, 1));
    assert_written(&old, "g (float x, float w) => (float y) <float w = {2.0}> { y = Mul(x, w) }");
}

#[test]
fn the_ir_version_rises_only_for_what_needs_it() {
    let mut model = module("g (float x) => (float y) { y = Relu(x) }");
    assert_eq!(through_protobuf(&model).info().ir_version, 8);
    let ahead = parse(r#"<ir_version: 3, opset_import: ["": 9]> g () => () {}"#).unwrap();
    assert_eq!(through_protobuf(&ahead).info().ir_version, 3);
    model.set_opset("", 19);
    assert_eq!(through_protobuf(&model).info().ir_version, 9);
    model.node_notes_mut(model.walk(model.main())[0]).set_prop("used_memory", Text::from("8"));
    assert_eq!(through_protobuf(&model).info().ir_version, 10);
    assert_eq!(through_protobuf(&module("g (int2 x) => (int2 x) {}")).info().ir_version, 13);
}

#[test]
fn nodes_are_sorted_stably_with_their_captures() {
    let model = module(
        "g (x, c) => (y, z) {
            y = If(c) <then_branch = t () => (p) { p = Neg(q) q = Abs(late) }, else_branch = e () => (p) { p = Neg(x) }>
            z = Sin(x)
            late = Cos(x)
        }",
    );
    assert_written(
        &model,
        "g (x, c) => (y, z) {
            z = Sin(x)
            late = Cos(x)
            y = If(c) <then_branch = t () => (p) { q = Abs(late) p = Neg(q) }, else_branch = e () => (p) { p = Neg(x) }>
        }",
    );
}

#[test]
fn a_long_reversed_chain_is_sorted() {
    let nodes: String = (0..20_000).rev().map(|index| format!("t{} = Neg(t{index})\n", index + 1)).collect();
    assert_eq!(through_protobuf(&module(&format!("g (t0) => (t20000) {{ {nodes} }}"))).node_count(), 20_000);
}

#[test]
fn the_ir_version_does_not_rise_for_metadata_that_the_input_had() {
    let node = NodeProto { op_type: "Op".into(), metadata_props: entry(), ..Default::default() };
    let graph = GraphProto { node: vec![encoded(&node)], ..Default::default() };
    let lowered = decode(encoded(&ModelProto { ir_version: Some(8), ..model_of(&graph) })).unwrap();
    assert_eq!(through_protobuf(&lowered).info().ir_version, 8);
}

#[test]
fn the_ir_version_covers_an_element_type_wherever_it_is() {
    for graph in [
        "g (sparse_tensor(int4[2]) x) => () {}",
        "g (x) => () <int4[2] x = {1}> {}",
        "g () => (y) { y = Op<a = [int4[2] {1}]>() }",
        "g () => (y) { y = Op<a = [int4[2]]>() }",
        r#"g () => () {} <domain: "local"> F <a = int4[2] {1}> (x) => (x) {}"#,
    ] {
        assert_eq!(through_protobuf(&module(graph)).info().ir_version, 10, "{graph}");
    }
}

#[test]
fn the_last_import_of_a_domain_counts() {
    assert_eq!(parse(r#"<ir_version: 8, opset_import: ["": 13, "ai.onnx": 11]> g () => () {}"#).unwrap().opset(), 11);
}

#[test]
fn the_output_of_a_function_keeps_its_doc_string() {
    let node = NodeProto { op_type: "Op".into(), output: vec!["y".into()], ..Default::default() };
    let info = ValueInfoProto { name: "y".into(), doc_string: "the result".into(), ..Default::default() };
    let function = FunctionProto {
        name: "F".into(),
        output: vec!["y".into()],
        node: vec![encoded(&node)],
        value_info: vec![encoded(&info)],
        ..Default::default()
    };
    let model = ModelProto { functions: vec![encoded(&function)], ..model_of(&GraphProto::default()) };
    assert_says(String::from_utf8_lossy(&to_bytes(&decode(encoded(&model)).unwrap()).unwrap()), "the result");
}
