use std::fs;

use surgec_backend_onnx::{to_bytes, to_text};
use surgec_frontend_onnx::proto::{AttributeProto, GraphProto, NodeProto, TensorProto};
use surgec_frontend_onnx::{decode, load, parse};
use surgec_ir::{limits, verify};

use crate::support::*;

#[test]
fn other_files_are_named_for_what_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert_says(load(&path).unwrap_err(), &format!("cannot read {}: ", path.display()));
    let whole = to_bytes(&weighted(1.0)).unwrap();
    for (content, message) in [
        (&b""[..], "the file is empty"),
        (&whole[..whole.len() / 2], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"PK\x03\x04\0\0archive/data.pkl", "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a", "Python pickle"),
        (b"\n<!DOCTYPE html>", "web page"),
        (HEADER.as_bytes(), "must be named *.onnxtxt"),
        (b"\x08\x08", "holds no graph"),
    ] {
        fs::write(&path, content).unwrap();
        assert_says(load(&path).unwrap_err(), message);
    }
}

#[test]
fn broken_graphs_are_refused() {
    for (graph, message) in [
        ("g (x) => (y) { [n] y = Add(x, gone) }", "Add `n`: the tensor `gone` is not defined"),
        ("g (x) => (y) {}", "an output of the graph: the tensor `y` is not defined"),
        ("g (x) => (y) { y = Neg(x) y = Abs(x) }", "the tensor `y` is defined twice"),
        ("g (x, x) => (x) {}", "the tensor `x` is defined twice"),
        ("g (x) => (x) { x = Neg(x) }", "the tensor `x` is defined twice"),
        ("g () => (k) <float k = {1}, float k = {2}> {}", "the tensor `k` is defined twice"),
        ("g (x) => (y) { y = Neg(a) a = Add(x, b) b = Neg(a) }", "a cycle: the tensor `a`"),
        ("g (c) => (y) { y = If(c) <then_branch = t () => (p) { p = Neg(y) }> }", "a cycle: the tensor `y`"),
        ("g (x) => (y) { y = Op<a=1, a=2>(x) }", "the attribute `a` is given twice"),
        ("g () => (k) <float[3] k = {1, 2}> {}", "the tensor `k`: float[3] needs 3 values, but has 2"),
    ] {
        assert_says(refusal(graph), message);
    }
}

#[test]
fn a_node_has_a_limited_number_of_attributes() {
    let graph = |count: usize| {
        let attributes: Vec<_> = (0..count).map(|index| format!("a{index}=1")).collect();
        format!("g (x) => (y) {{ y = Op<{}>(x) }}", attributes.join(","))
    };
    parse(&format!("{HEADER}{}", graph(limits::ATTRIBUTES))).unwrap();
    assert_says(refusal(&graph(limits::ATTRIBUTES + 1)), "1025 attributes, and the limit is 1024");
}

#[test]
fn a_node_has_a_limited_number_of_bodies() {
    let mut module = parse(&format!("{HEADER}g (x) => (y) {{ y = Op(x) }}")).unwrap();
    let node = module.walk(module.main())[0];
    for index in 0..limits::ATTRIBUTES {
        module.add_body(node, &format!("case{index}")).unwrap();
    }
    assert_says(module.add_body(node, "last").unwrap_err(), "more than 1024 bodies");
}

#[test]
fn broken_tensors_are_refused_without_allocating_them() {
    for (data_type, dims, message) in [
        (1, vec![1 << 40], "needs 4398046511104 bytes, but has 4"),
        (1, vec![1 << 40, 1 << 40], "too many elements"),
        (1, vec![-1], "negative size"),
        (1, vec![1; limits::RANK + 1], "65 axes, and the limit is 64"),
        (8, vec![1], "strings cannot be stored as raw data"),
        (99, vec![1], "the element type 99 is unknown"),
    ] {
        let tensor =
            TensorProto { data_type: Some(data_type), dims, raw_data: vec![0; 4].into(), ..Default::default() };
        assert_says(decode(holding(&tensor)).unwrap_err(), message);
    }
}

#[test]
fn bodies_nest_up_to_the_limit() {
    let text = |depth| {
        format!(
            "g (x) => (y) {{ {} y = Neg(x) {} }}",
            "y = Op<body = g () => (y) {".repeat(depth),
            "}>()".repeat(depth)
        )
    };
    assert_eq!(through_protobuf(&module(&text(limits::NESTING))).node_count(), limits::NESTING + 1);
    assert_says(refusal(&text(100_000)), "nested more than 64 deep");
    assert_says(refusal(&format!("g ({}", "seq(".repeat(100_000))), "nested more than 64 deep");

    let mut graph = GraphProto::default();
    for _ in 0..=limits::NESTING {
        let body = AttributeProto { name: "body".into(), g: vec![encoded(&graph)], ..Default::default() };
        graph.node =
            vec![encoded(&NodeProto { op_type: "Op".into(), attribute: vec![encoded(&body)], ..Default::default() })];
    }
    assert_says(decode(encoded(&model_of(&graph))).unwrap_err(), "nested more than 64 deep");
}

#[test]
fn calls_must_end_within_the_limit() {
    let function = |own: usize, callee: usize| format!("<domain: \"f\"> F{own} (x) => (y) {{ y = f.F{callee}(x) }}\n");
    let chain =
        |length| format!("g () => () {{}} {}", (0..length).map(|own| function(own, own + 1)).collect::<String>());
    assert_eq!(module(&chain(limits::NESTING)).functions().len(), limits::NESTING);
    assert_says(refusal(&chain(limits::NESTING + 1)), "nested more than 64 deep");
    assert_says(refusal(&(chain(1) + &function(1, 0))), "the function f::F0 calls itself");
    assert_says(refusal(&(chain(1) + &function(0, 1))), "the function f::F0 is defined twice");
}

/// Whatever is accepted must be sound, and readable again once it is written.
#[test]
fn no_single_changed_byte_or_cut_causes_a_panic() {
    let model = parse(crate::text::EVERYTHING).unwrap();
    let damaged = |whole: Vec<u8>, replacements: [u8; 3]| {
        (0..whole.len()).flat_map(move |at| {
            let changed = replacements.map(|byte| [&whole[..at], &[byte], &whole[at + 1..]].concat());
            changed.into_iter().chain([whole[..at].to_vec()])
        })
    };
    let binary = damaged(to_bytes(&model).unwrap(), [0, 2, 0xff]).map(|bytes| decode(bytes.into()));
    let text = damaged(to_text(&model).unwrap().into(), *b"\"9,").map(|bytes| parse(&String::from_utf8_lossy(&bytes)));
    for accepted in binary.chain(text).flatten() {
        verify(&accepted).unwrap();
        assert!(through_protobuf(&accepted).node_count() >= accepted.node_count());
    }
}
