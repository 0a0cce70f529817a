use serde_json::Value;

use crate::sandbox::Sandbox;

fn refusals(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let run = sandbox.run(&format!("check m.onnxtxt --json {flags}"));
    let json: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr));
    let refusals = json["refusals"].as_array().unwrap().clone();
    assert_eq!(run.code, Some(i32::from(!refusals.is_empty())));
    refusals
}

fn kinds(sandbox: &Sandbox, target: &str) -> String {
    let refusals = refusals(sandbox, &format!("--no-repair --target {target}"));
    refusals.iter().map(|refusal| refusal["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_condition_refuses_what_breaks_it() {
    let sandbox = Sandbox::with_model(
        "(float[N,8] x, int64[1] k) => (float[?,?] y) <int64[1] three = {3}> {
          v, i = TopK<axis = 1>(x, three) y = ReduceSum(v, k) }",
    );
    for (fields, wanted) in [
        ("", ""),
        (r#", "unsupported": ["topk"]"#, "operator"),
        (r#", "supported": ["TopK, Relu"]"#, "operator"),
        (r#", "supported": [], "plugins": ["TopK ReduceSum"]"#, ""),
        (r#", "opset": {"max": 17}"#, "opset"),
        (r#", "opset": {"max": 17, "advisory": true}"#, ""),
        (r#", "types": "float32""#, "element-type element-type element-type"),
        (r#", "max_rank": 1"#, "rank rank rank rank"),
        (r#", "conditions": {"TopK": {"opset": {"min": 19}}}"#, "opset"),
        (r#", "conditions": {"TopK": {"types": "float16"}}"#, "element-type"),
        (
            r#", "conditions": {"TopK": {"input_types": {"1": "int32"}, "output_types": {"1": "int64"}}}"#,
            "element-type",
        ),
        (r#", "conditions": {"TopK": {"ranks": {"0": [3, 4], "1": 1}}}"#, "rank"),
        (r#", "conditions": {"TopK": {"attributes": {"axis": -1, "largest": 0}}}"#, "attribute"),
        (r#", "conditions": {"TopK ReduceSum": {"constant_inputs": [1]}}"#, "not-constant"),
        (r#", "conditions": {"TopK ReduceSum": {"known_inputs": [1]}}"#, "not-constant"),
        (r#", "conditions": {"TopK ReduceSum": {"input_values": {"1": {"max": 2}}}}"#, "input-value"),
        (r#", "conditions": {"TopK": {"static_inputs": [0, 1]}}"#, "dynamic-shape"),
        (r#", "conditions": {"TopK": {"absent_inputs": [1, 2], "absent_outputs": [1]}}"#, "present present"),
    ] {
        sandbox.write("t.json", format!(r#"{{"version": 1{fields}}}"#));
        assert_eq!(kinds(&sandbox, "t.json"), wanted, "{fields}");
    }
}

#[test]
fn the_tensorrt_targets_know_their_limits() {
    const BRANCHES: &str = "(bool c, float[2] x) => (float[?] y) { y = If(c) <
        then_branch = a () => (float[2] p) { p = Relu(x) }, else_branch = b () => (float[4] q) { q = Concat<axis = 0>(x, x) }> }";
    const SCALED: &str = "(float[N] x, float scale) => (int64[?] y) <int64 k = {1}> {
        m = Mul(x, scale) e = Ceil(m) s = ReduceSum<keepdims = 0>(e) n = Cast<to = 7>(s) y = Range(k, n, k) }";
    const QUANTIZED: &str = "(float[2] x) => (float[2] y) <float s = {1}, int8 z = {0}> {
        q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }";
    for (graph, by_table, by_parser) in [
        ("(uint8[2] x) => (float[2] y) { y = Cast<to = 1>(x) }", "", ""),
        ("(uint8[2] x) => (uint8[2] y) { y = Transpose(x) }", "element-type", "element-type"),
        ("(int8[2] x) => (int8[2] y) { y = Add(x, x) }", "element-type", ""),
        ("(float[2] x) => (int64[1,?] y) { y = NonZero(x) }", "", "operator"),
        (
            "(float[2] x) => (float[2] y) { s = SequenceConstruct(x) y = ConcatFromSequence<axis = 0>(s) }",
            "operator operator",
            "operator operator",
        ),
        ("(float x) => (float[?] y) <float k = {1}> { e = Ceil(x) y = Range(k, e, k) }", "float-size", "float-size"),
        ("(int64 x) => (float[?] y) <float k = {1}> { e = Cast<to = 1>(x) y = Range(k, e, k) }", "", ""),
        (SCALED, "float-size", "float-size"),
        (&SCALED.replace("Ceil(m)", "CumSum(m, zero)").replace("<int64 k", "<int64 zero = {0}, int64 k"), "", ""),
        (&SCALED.replace("float scale", "float[N] scale"), "", ""),
        (&BRANCHES.replace("Concat<axis = 0>", "Concat<axis = 5>"), "invalid", "invalid"),
        (QUANTIZED, "", ""),
        (&QUANTIZED.replace("{0}", "{5}"), "input-value input-value", "input-value input-value"),
    ] {
        let sandbox = Sandbox::with_model(graph);
        let verdicts = ["tensorrt-10", "tensorrt-11", "tensorrt-rtx"].map(|target| kinds(&sandbox, target));
        assert_eq!(verdicts, [by_table, by_table, by_parser], "{graph}");
    }
    let sandbox = Sandbox::with_model(BRANCHES);
    assert_eq!(["tensorrt-10", "tensorrt-10.11"].map(|target| kinds(&sandbox, target)), ["equal-branch-shapes", ""]);
}

#[test]
fn a_function_is_judged_with_the_attributes_and_types_of_each_call() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 8, opset_import: ["": 18, "local": 1]>
        main (int32[2,2] i, float[2,2] x) => (int32[2,2] a, float[2,2] b) { a = local.F<k = 0>(i) b = local.F<k = 1>(x) }
        <domain: "local", opset_import: ["": 18]> F <k> (v) => (w) { w = Mod<fmod: int = @k>(v, v) }"#,
    );
    sandbox.write(
        "t.json",
        r#"{"version": 1, "supported": ["Mod"], "conditions": {"Mod": {"types": "float", "attributes": {"fmod": 0}}}}"#,
    );
    assert_eq!(kinds(&sandbox, "t.json"), "element-type attribute");
}

#[test]
fn a_target_extends_another_from_its_own_folder() {
    let sandbox = Sandbox::with_model(
        "(float[1,1,4] x) => (float[1,1,2] y) <float[1,1,4] a> {
            a = my.Op(x) y = MaxPool<kernel_shape = [2], dilations = [2]>(a) }",
    );
    assert_eq!(kinds(&sandbox, "tensorrt-11"), "operator attribute");
    std::fs::create_dir(sandbox.path("in")).unwrap();
    sandbox
        .write("in/base.json", "\u{feff}{\"version\": 1,\r\n\"extends\": \"TensorRT-11\", \"plugins\": [\"my::Op\"]}");
    sandbox.write(
        "in/t.json",
        r#"{"version": 1, "extends": "base.json", "conditions": {"MaxPool": {"attributes": null}}}"#,
    );
    assert_eq!((kinds(&sandbox, "in/base.json"), kinds(&sandbox, "in/t.json")), ("attribute".into(), "".into()));
    for (target, is_split) in [(r#""t.json""#, false), (r#"{"extends": "t.json", "unsupported": ["MaxPool"]}"#, true)] {
        sandbox.write("in/p.json", format!(r#"{{"version": 1, "target": {target}, "passes": ["partition"]}}"#));
        sandbox.ok("-p in/p.json m.onnxtxt");
        assert_eq!(sandbox.path("m.opt.parts").exists(), is_split);
    }
}

#[test]
fn a_wrong_target_is_explained_before_the_model_is_read() {
    let sandbox = Sandbox::new();
    sandbox.fails("check none.onnx --target tensorrt11", 2, &["did you mean `tensorrt-11`?"]);
    for (text, phrase) in [
        ("{}", "`\"version\": 1` is missing"),
        (r#"{"version": 2, "new": 1}"#, "version 1, not 2"),
        (r#"{"version": 1, "suported": []}"#, "did you mean `supported`?"),
        (r#"{"version": 1, "supported": ["Cnov"]}"#, "did you mean `Conv`?"),
        (r#"{"version": 1, "types": "flaot"}"#, "did you mean `float`?"),
        (r#"{"version": 1, "conditions": {"Conv": {"rank": {}}}}"#, "did you mean `ranks`?"),
        (r#"{"version": 1, "conditions": {"If": {"requires": ["equal-branches"]}}}"#, "`equal-branch-shapes`?"),
        (r#"{"version": 1, "extends": "t.json"}"#, "circle"),
    ] {
        sandbox.write("t.json", text);
        sandbox.fails("none.onnx --target t.json", 2, &["t.json", phrase]);
    }
}

#[test]
fn check_tells_what_the_pipeline_repairs() {
    let sandbox = Sandbox::with_model(
        "(float[2,3,3] x) => (float[1] y) <int64 last = {-1}, int64[1] flat = {-1}> {
          d = Unique(x) axes = Reshape(last, flat) y = ReduceMean(d, axes) }",
    );
    let found = refusals(&sandbox, "--target tensorrt-rtx");
    let found: Vec<_> = found.iter().map(|each| (each["operator"].as_str(), each["repairable"].as_bool())).collect();
    assert_eq!(found, [(Some("Unique"), Some(false)), (Some("ReduceMean"), Some(true))]);
    let run = sandbox.run("check m.onnxtxt");
    assert!(run.stdout.contains("`y`: input 1 must be a constant (repairable)"), "{}", run.stdout);
}
