use serde_json::json;

use crate::sandbox::Sandbox;

const PRODUCT: &str = "(float[1,2] x) => (float[1,2] y) <float[2,2] w = {10, -20, 2.5, 30}> { y = MatMul(x, w) }";

#[test]
fn given_inputs_decide_what_is_in_range() {
    let sandbox = Sandbox::with_model(PRODUCT);
    assert!(sandbox.ok("-p tensorrt-fp16 m.onnxtxt --report r.json").contains("on generated inputs"));
    let report = &sandbox.json("r.json")["precision"];
    assert_eq!((&report["converted_nodes"], &report["casts"]), (&json!(1), &json!(2)));
    assert!((1e-6..2e-3).contains(&report["measured"]["error"].as_f64().unwrap()));

    surgec_backend_onnx::save_tensor("x", &surgec_ir::Tensor::vector(&[500f32, 900.0]), &sandbox.path("x.pb")).unwrap();
    assert!(sandbox.ok("-p tensorrt-fp16 m.onnxtxt --input x.pb --report r.json").contains("on the given inputs"));
    let kept = json!([{"node": "y", "operator": "MatMul", "reason": "large-values"}]);
    assert_eq!(sandbox.json("r.json")["precision"]["kept"], kept);
}

#[test]
fn a_weight_that_both_types_read_is_stored_once() {
    let weight: Vec<String> = (0..80 * 80).map(|index| format!("0.0{}", index % 7)).collect();
    let nodes = "a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w)";
    let graph = format!("(float[1,80] x) => (float[1,80] y) <float[80,80] w = {{{}}}> {{ {nodes} }}", weight.join(","));
    let sandbox = Sandbox::with_model(&graph);
    let size = |flags: &str| {
        sandbox.ok(&format!("-p tensorrt-fp16 m.onnxtxt -o o.onnx {flags}"));
        std::fs::metadata(sandbox.path("o.onnx")).unwrap().len() / (80 * 80)
    };
    assert_eq!((size(""), size("--set convert-precision.keep_nodes=y")), (2, 4));
}

#[test]
fn it_says_what_it_could_not_do() {
    let sandbox = Sandbox::with_model(PRODUCT);
    let run = |option: &str| sandbox.ok(&format!("-p tensorrt-fp16 m.onnxtxt --set convert-precision.{option}"));
    assert!(run("samples=0").contains("were not measured"));
    assert!(run("keep_nodes=nothing").contains("No node is named `nothing`"));
    sandbox.fails("-p tensorrt-fp16 m.onnxtxt --set convert-precision.keep_operators=Sofmax", 2, &["Softmax"]);
}

#[test]
fn a_missed_goal_keeps_the_best_conversion_and_fails_if_strict() {
    let sandbox = Sandbox::with_model(PRODUCT);
    let unreachable = "-p convert-precision m.onnxtxt --set convert-precision.max_error=1e-9";
    let strict = "--set convert-precision.strict=true";
    sandbox.fails(&format!("{unreachable} {strict}"), 1, &["misses `max_error`", "`strict`"]);
    sandbox.fails(
        &format!("-p convert-precision m.onnxtxt --set convert-precision.samples=0 {strict}"),
        1,
        &["not measured"],
    );
    assert!(!sandbox.path("m.opt.onnx").exists());
    assert!(sandbox.ok(&format!("{unreachable} --report r.json")).contains("which misses `max_error`"));
    let report = &sandbox.json("r.json")["precision"];
    assert_eq!((&report["converted_nodes"], &report["measured"]["met"]), (&json!(1), &json!(false)));
}

#[test]
fn a_converted_interface_is_verified_and_must_be_in_range() {
    let sandbox = Sandbox::with_model(PRODUCT);
    let whole = "-p convert-precision m.onnxtxt -o o.onnxtxt --set convert-precision.interface=*";
    assert!(sandbox.ok(&format!("{whole} --verify")).contains("Verified"));
    assert!(sandbox.read("o.onnxtxt").contains("(float16[1,2] x) => (float16[1,2] y)"));
    sandbox.fails(&format!("{whole} --input x=9000,9000"), 1, &["`y` reaches"]);
}

#[test]
fn a_branch_that_no_sample_takes_is_not_called_measured() {
    let sandbox = Sandbox::with_model(
        "(float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, -2, 2.5, 3}, float far = {100}> {
            h = MatMul(x, w) m = ReduceMax<keepdims = 0>(x) c = Greater(m, far)
            y = If(c) <then_branch = t () => (float[1,2] a) { a = MatMul(h, w) },
                       else_branch = e () => (float[1,2] b) { b = Neg(h) }> }",
    );
    assert!(sandbox.ok("-p convert-precision m.onnxtxt --report r.json").contains("No sample reached 1 of"));
    assert_eq!(sandbox.json("r.json")["precision"]["measured"]["unmeasured_nodes"], 1);
    sandbox.fails("-p convert-precision m.onnxtxt --set convert-precision.strict=true", 1, &["no sample reached"]);
}

#[test]
fn the_error_of_what_a_decision_reads_counts() {
    let sandbox = Sandbox::with_model(
        "(float[8,2] x) => (float[8,1] y) <float[2,1] w = {0.3, 0.7}, float zero = {0}, float one = {1}> {
            score = MatMul(x, w) c = Greater(score, zero) y = Where(c, one, zero) }",
    );
    sandbox.ok("-p convert-precision m.onnxtxt --report r.json");
    assert!(sandbox.json("r.json")["precision"]["measured"]["error"].as_f64().unwrap() > 0.0);
}
