use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn passes(pipeline: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(pipeline).unwrap()["passes"].as_array().unwrap().clone()
}

/// The report's verdict on `m.onnxtxt`, and what is printed.
fn verdict(sandbox: &Sandbox, flags: &str) -> (Value, String) {
    let printed = sandbox.ok(&format!("-p tensorrt m.onnxtxt -o out.onnx --report r.json {flags}"));
    (sandbox.json("r.json")["verdict"].clone(), printed)
}

#[test]
fn the_passes_that_the_pipeline_spells_out_are_those_of_optimize() {
    let optimize = passes(include_str!("../../pipelines/optimize.json"));
    let tensorrt = passes(include_str!("../../pipelines/tensorrt.json"));
    assert!(tensorrt.windows(optimize.len()).any(|stretch| stretch == optimize));
}

#[test]
fn a_repaired_model_is_accepted_whole() {
    let sandbox = Sandbox::with_model("(int32[2] x) => (int32[2] y) { y = BitwiseNot(x) }");
    let (verdict, printed) = verdict(&sandbox, "--verify");
    assert!(printed.contains("tensorrt-11 accepts the whole model"), "{printed}");
    assert_eq!(verdict["commands"], json!(["trtexec --onnx=out.onnx --saveEngine=out.engine"]));
    assert_eq!(sandbox.json("r.json")["repairs"], json!([{"rule": "bitwise-not", "nodes": 1, "effect": "exact"}]));
    assert!(!sandbox.path("out.parts").exists());
}

#[test]
fn the_shapes_respect_what_inference_learnt() {
    let sandbox = Sandbox::with_model(
        r#"(float[B,1,H] "in:0", float[B,1,G] u, float[1,1,5] w) => (float[B,1,?] y) {
          c = Concat<axis = 1>("in:0", u) m = ReduceMax(c) v = Conv(u, w) y = Mul(v, m) }"#,
    );
    let (verdict, _) = verdict(&sandbox, r#"--set verdict.sizes={"B":[2,3,4]}"#);
    let words = shlex::split(verdict["commands"][0].as_str().unwrap()).unwrap();
    let wanted = [
        "--minShapes='in:0':2x1x5,u:2x1x5",
        "--optShapes='in:0':3x1x256,u:3x1x256",
        "--maxShapes='in:0':4x1x1024,u:4x1x1024",
    ];
    assert_eq!(words[3..], wanted);
    sandbox.fails(r#"-p tensorrt m.onnxtxt --set verdict.sizes={"C":[1,2,3]}"#, 1, &["no input has a free dim `C`"]);
    sandbox.fails(r#"-p tensorrt m.onnxtxt --set verdict.sizes={"B":[3,2,1]}"#, 1, &["the least, the usual"]);
}

#[test]
fn a_split_model_gets_a_command_for_each_supported_part() {
    let sandbox = Sandbox::with_model("(float[8] x) => (float[?] y) { a = Relu(x) u = Unique(a) y = Sigmoid(u) }");
    let (verdict, printed) = verdict(&sandbox, "");
    assert!(
        printed.contains("accepts 2 of the model's 3 parts") && printed.contains("the target has no Unique"),
        "{printed}"
    );
    assert_eq!(verdict["accepted"], "in-parts");
    let last = verdict["commands"][1].as_str().unwrap();
    assert!(last.contains("subgraph_2.onnx") && last.contains("--minShapes=u:0"), "{last}");
    sandbox.fails("-p tensorrt m.onnxtxt --set verdict.strict=true", 1, &["no Unique"]);
}

#[test]
fn a_command_names_an_input_as_its_part_does() {
    // The repair of the Compress leaves a NonZero, whose result has no name of its own.
    let sandbox = Sandbox::with_model("(float[N] x, bool[N] c) => (float[?] y) { y = Compress<axis = 0>(x, c) }");
    let commands = verdict(&sandbox, "--set partition.unsupported=NonZero").0["commands"].clone();
    let parts = sandbox.json("out.parts/partition.json")["parts"].clone();
    let supported = parts.as_array().unwrap().iter().filter(|part| part["supported"] == true);
    for (part, command) in supported.zip(commands.as_array().unwrap()) {
        let words = shlex::split(command.as_str().unwrap()).unwrap();
        let shapes = words.last().unwrap().strip_prefix("--maxShapes=").unwrap().split(',');
        assert_eq!(json!(shapes.map(|shape| shape.split_once(':').unwrap().0).collect::<Vec<_>>()), part["inputs"]);
    }
}

#[test]
fn an_if_with_unequal_branches_names_the_dim_to_pin() {
    let sandbox = Sandbox::with_model(
        "(float[2,T] x) => (float y) <int64[1] one = {1}> {
          t = Shape<start = 1>(x) single = Equal(t, one)
          s = If(single) <then_branch = a () => (float[2] p) { p = Squeeze(x, one) },
                          else_branch = b () => (float[2,T] q) { q = Identity(x) }>
          y = ReduceMax<keepdims = 0>(s) }",
    );
    assert!(verdict(&sandbox, "").1.contains("pinning a size decides it: --dim T=N"));
    assert_eq!(verdict(&sandbox, "--dim T=1").0["accepted"], "whole");
}

#[test]
fn only_a_lossy_repair_loosens_verification() {
    let sandbox = Sandbox::with_model("(double[4] x) => (double[4] y) { y = Sigmoid(x) }");
    let printed = verdict(&sandbox, "--verify").1;
    assert!(printed.contains("computes doubles as floats") && !printed.contains("5e-2 is allowed"), "{printed}");
    let printed = verdict(&sandbox, "--verify --set legalize.narrow_doubles=true").1;
    assert!(
        printed.contains("Repair `narrowed-doubles`, at 1 node") && printed.contains("5e-2 is allowed"),
        "{printed}"
    );
}

#[test]
fn too_new_an_opset_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 10, opset_import: ["": 22]> main (float[2] x) => (float[2] y) { y = Relu(x) }"#,
    );
    let (verdict, printed) = verdict(&sandbox, "--target tensorrt-10");
    assert!(printed.contains("tensorrt-10 refuses the model") && printed.contains("opset is 22"), "{printed}");
    assert_eq!(verdict["commands"], json!([]));
}
