//! Small files that ask for too much. Each run has 1 GB of address space, and is killed if it does not end.

use prost::Message;
use surgec_frontend_onnx::proto::{GraphProto, ModelProto, SparseTensorProto, TensorProto};

use crate::sandbox::{Finished, Sandbox};

const HEADER: &str = r#"<ir_version: 8, opset_import: ["": 18, "local": 1]>"#;
/// The side of a square of floats that no machine holds, and of one that only the cap forbids.
const SIDES: [u64; 2] = [1 << 20, 1 << 15];

fn capped(sandbox: &Sandbox, arguments: &str) -> Finished {
    sandbox.script(&format!(r#"ulimit -v 1000000; ulimit -t 300; exec "$0" {arguments}"#))
}

#[track_caller]
fn succeeds(sandbox: &Sandbox, arguments: &str) -> String {
    let run = capped(sandbox, arguments);
    assert_eq!(run.code, Some(0), "{arguments}: {}", run.stderr);
    run.stdout
}

#[track_caller]
fn refuses(sandbox: &Sandbox, arguments: &str, cause: &str) {
    let run = capped(sandbox, arguments);
    assert!(run.code == Some(1) && run.stderr.contains(cause), "{arguments}: {:?}: {}", run.code, run.stderr);
}

fn with_text(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.onnxtxt", format!("{HEADER}\n{text}"));
    sandbox
}

/// Has `edit` change the encoded graph of `m.onnxtxt`, and writes the result as `m.onnx`.
fn encode(sandbox: &Sandbox, edit: impl FnOnce(&mut GraphProto)) {
    let module = surgec_frontend_onnx::load(&sandbox.path("m.onnxtxt")).unwrap();
    let mut model = ModelProto::decode(&surgec_backend_onnx::to_bytes(&module).unwrap()[..]).unwrap();
    let mut graph = GraphProto::decode(model.graph.remove(0)).unwrap();
    edit(&mut graph);
    model.graph.push(graph.encode_to_vec().into());
    sandbox.write("m.onnx", model.encode_to_vec());
}

fn tensor(name: &'static str, elem: i32, dims: Vec<i64>, bytes: usize) -> Vec<u8> {
    let (data_type, raw_data) = (Some(elem), vec![0; bytes].into());
    TensorProto { name: name.into(), data_type, dims, raw_data, ..Default::default() }.encode_to_vec()
}

#[test]
fn a_tensor_without_its_data_is_refused() {
    let sandbox = with_text("main () => (float y) <float w = {1}> { y = ReduceSum<keepdims=0>(w) }");
    encode(&sandbox, |graph| graph.initializer = vec![tensor("w", 1, vec![1 << 20; 2], 4).into()]);
    refuses(&sandbox, "m.onnx", "`w`");
    refuses(&with_text("main () => (float[?] w) <float[1099511627776] w = {1}> {}"), "m.onnxtxt", "`w`");
}

/// Like [`encode`], with a sparse `w` in place of the constants.
fn encode_sparse(sandbox: &Sandbox, (elem, width): (i32, usize), dims: Vec<i64>) {
    let (values, indices) = (vec![tensor("w", elem, vec![1], width).into()], vec![tensor("", 7, vec![1], 8).into()]);
    let sparse = SparseTensorProto { values, indices, dims }.encode_to_vec();
    encode(sandbox, |graph| (graph.initializer, graph.sparse_initializer) = (vec![], vec![sparse.into()]));
}

#[test]
fn a_huge_sparse_list_of_axes_is_not_read() {
    let sandbox = with_text("main (float[2] x) => (float[] y) <int64[1] w = {0}> { y = Unsqueeze(x, w) }");
    encode_sparse(&sandbox, (7, 8), vec![1 << 32]);
    succeeds(&sandbox, "m.onnx");
}

#[test]
fn a_huge_sparse_tensor_stays_sparse() {
    for side in SIDES {
        let sandbox = with_text("main () => (float y) <float w = {1}> { n = Neg(w) y = ReduceSum<keepdims=0>(n) }");
        encode_sparse(&sandbox, (1, 4), vec![side as i64; 2]);
        succeeds(&sandbox, "m.onnx -o out.onnx");
        assert!(std::fs::metadata(sandbox.path("out.onnx")).unwrap().len() < 1000);
        refuses(&sandbox, "m.onnx --verify", "more time or memory");
        refuses(&sandbox, "m.onnx -o out.onnxtxt", "as large as");
    }
}

#[test]
fn a_node_with_a_huge_result_is_left_alone() {
    let nodes = ["ConstantOfShape(sides)", "Expand(unit, sides)", "Tile(unit, sides)", "Range(zero, area, one)"];
    for (node, side) in nodes.iter().chain(&["Resize(unit, , , sides)"]).flat_map(|node| SIDES.map(|side| (node, side)))
    {
        let sandbox = with_text(&format!(
            "main () => (float[] huge) <int64[2] sides = {{{side}, {side}}}, float[1,1] unit = {{2}},
                float zero = {{0}}, float one = {{1}}, float area = {{{}}}> {{ huge = {node} }}",
            side * side
        ));
        for pipeline in ["simplify", "tensorrt", "profile"] {
            succeeds(&sandbox, &format!("-p {pipeline} m.onnxtxt -o out.onnxtxt"));
            assert!(sandbox.read("out.onnxtxt").len() < 2000, "{node}");
        }
        refuses(&sandbox, "m.onnxtxt --verify", "more time or memory");
    }
}

#[test]
fn a_huge_input_is_not_generated() {
    for side in [1 << 20, 1 << 14] {
        let sandbox = with_text(&format!("main (float[{side},{side}] x) => (float[?,?] y) {{ y = Relu(x) }}"));
        succeeds(&sandbox, "m.onnxtxt");
        refuses(&sandbox, "m.onnxtxt --verify", "the input `x` is too large");
    }
}

/// A model that calls `f0`. Each function calls the one that `callee` names `calls` times, and the last one is empty.
fn functions(count: usize, calls: usize, callee: fn(usize) -> usize) -> Sandbox {
    let mut text = "main (float[2] x) => (float[2] y) { y = local.f0(x) }".to_owned();
    for index in 0..=count {
        let calls = if index == count { 0 } else { calls };
        let nodes: String = (0..calls).map(|at| format!("v{} = local.f{}(v{at}) ", at + 1, callee(index))).collect();
        text += &format!(
            r#" <domain: "local", opset_import: ["": 18, "local": 1]> f{index} (v0) => (v{calls}) {{ {nodes} }}"#
        );
    }
    with_text(&text)
}

#[test]
fn recursive_and_deeply_nested_calls_are_refused() {
    refuses(&functions(1, 1, |index| index), "m.onnxtxt", "calls itself");
    refuses(&functions(3, 1, |index| (index + 1) % 3), "m.onnxtxt", "calls itself");
    refuses(&functions(5000, 1, |index| index + 1), "m.onnxtxt", "64");
}

#[test]
fn functions_that_expand_exponentially_stay_functions() {
    let sandbox = functions(60, 2, |index| index + 1);
    assert!(succeeds(&sandbox, "m.onnxtxt").contains("Local functions stay"));
    // The passes that measure share one bound, and each takes seconds to reach it in a debug build.
    assert!(succeeds(&sandbox, "-p profile m.onnxtxt --skip annotate-memory,plan-memory").contains("too many"));
    refuses(&sandbox, "run m.onnxtxt", "have run over");
}

fn nested_loops(depth: usize) -> Sandbox {
    let open = "y = Loop(n, , x) <body = b (int64 i, bool c, float[2] x) => (bool c, float[2] y) { ".repeat(depth);
    with_text(&format!("main (float[2] x, int64 n) => (float[2] y) {{ {open} y = Tanh(x) {} }}", "}>".repeat(depth)))
}

#[test]
fn bodies_nest_up_to_the_limit() {
    for pipeline in ["simplify", "tensorrt", "profile"] {
        succeeds(&nested_loops(63), &format!("-p {pipeline} m.onnxtxt"));
    }
    refuses(&nested_loops(20_000), "m.onnxtxt", "64");
    let deep_type = format!("main ({}float{} x) => () {{}}", "seq(".repeat(20_000), ")".repeat(20_000));
    refuses(&with_text(&deep_type), "m.onnxtxt", "64");
}

/// Loops on constants whose condition stays true. `step` computes the next state from `s`.
fn endless_loops(count: usize, step: &str) -> Sandbox {
    let each = |index| {
        format!(
            "x{} = Loop(, yes, start) <body = b (int64 i, bool c, float[?] s) => (bool c, float[?] t) {{ t = {step} }}> ",
            index
        )
    };
    let (loops, results): (String, Vec<_>) =
        (0..count).map(|index| (each(index), format!("float[?] x{index}"))).unzip();
    let state = vec!["1"; 4096].join(",");
    with_text(&format!(
        "main () => ({}) <bool yes = {{1}}, float[4096] start = {{{state}}}> {{ {loops} }}",
        results.join(",")
    ))
}

#[test]
fn endless_loops_are_left_alone_however_many() {
    for (count, step) in [(500, "Flatten(s)"), (1, "Concat<axis=0>(s, s)")] {
        let sandbox = endless_loops(count, step);
        succeeds(&sandbox, "m.onnxtxt -o out.onnxtxt");
        assert_eq!(sandbox.read("out.onnxtxt").matches("Loop").count(), count);
    }
}

#[test]
fn an_endless_loop_is_not_verified() {
    let text = "main (float[2] x) => (float[2] y) <bool yes = {1}> {
        y = Loop(, yes, x) <body = b (int64 i, bool c, float[2] s) => (bool c, float[2] s) {}> }";
    refuses(&with_text(text), "m.onnxtxt --verify --skip simplify-control-flow", "have run over");
}

#[test]
fn an_endless_loop_with_a_costly_body_stops_sooner() {
    let text = "main (float[1,2] x) => (float[1,2] y) <bool yes = {1}> {
        y = Loop(, yes, x) <body = b (int64 i, bool c, float[1,2] s) => (bool c, float[1,2] t) {
            t = LRN<size = 100000000>(s) }> }";
    refuses(&with_text(text), "run m.onnxtxt", "has not ended after 4096 trips");
}

#[test]
fn an_endless_loop_that_grows_a_sequence_stops_sooner() {
    let text = "main (float[1] x) => (seq(float[1]) y) <bool yes = {1}> {
        none = SequenceEmpty()
        y = Loop(, yes, none) <body = b (int64 i, bool c, seq(float[1]) s) => (bool c, seq(float[1]) t) {
            t = SequenceInsert(s, x) }> }";
    refuses(&with_text(text), "run m.onnxtxt", "has not ended after");
}
