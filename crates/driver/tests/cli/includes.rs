//! Pipelines that include pipelines.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const MODEL: &str = "(float[N] x) => (float[N] y) { [copy] a = Identity(x) b = Relu(a) unused = Neg(b) y = Abs(b) }";

fn pipeline(passes: Value) -> String {
    json!({"version": 1, "passes": passes}).to_string()
}

/// The names of the passes that a run makes, in order.
fn passes_run(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    sandbox.ok(&format!("m.onnxtxt -o out.onnxtxt --report r.json {flags}"));
    let report = sandbox.json("r.json");
    report["passes"].as_array().unwrap().iter().map(|pass| pass["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_file_is_found_from_the_including_one_and_can_be_cut() {
    let sandbox = Sandbox::with_model(MODEL);
    std::fs::create_dir(sandbox.path("sub")).unwrap();
    let inner = ["inline-functions", "dead-code", "saturate", "remove-identities", "infer-shapes"];
    sandbox.write("sub/inner.json", format!("\u{feff}{}", pipeline(json!(inner))));
    let cut = json!({"include": "inner.json", "from": "dead-code", "until": "infer-shapes", "skip": ["saturate"]});
    sandbox.write("sub/outer.json", pipeline(json!([cut, "fold-constants"])));
    assert_eq!(passes_run(&sandbox, "-p sub/outer.json"), ["dead-code", "remove-identities", "fold-constants"]);
    assert_eq!(passes_run(&sandbox, "-p sub/outer.json --skip dead-code"), ["remove-identities", "fold-constants"]);
}

#[test]
fn the_target_and_what_is_protected_come_along() {
    let sandbox = Sandbox::with_model(MODEL);
    let inner = json!({"version": 1, "protect": ["copy"], "passes": [{"include": " TensorRT"}]});
    sandbox.write("inner.json", inner.to_string());
    sandbox.write("p.json", pipeline(json!([{"include": "inner.json", "set": {"raise-opset.to": 19}}])));
    assert!(sandbox.ok("-p p.json m.onnxtxt -o out.onnxtxt").contains("tensorrt-11"));
    let written = sandbox.read("out.onnxtxt");
    assert!(written.contains("Identity") && written.contains(": 19]"), "{written}");

    sandbox.write(
        "p.json",
        json!({"version": 1, "target": "tensorrt-10", "passes": [{"include": "tensorrt"}]}).to_string(),
    );
    assert!(sandbox.ok("-p p.json m.onnxtxt").contains("tensorrt-10"));
    sandbox.write("both.json", pipeline(json!([{"include": "p.json"}, {"include": "tensorrt"}])));
    sandbox.fails("-p both.json m.onnxtxt", 2, &["different targets"]);
}

#[test]
fn an_exact_pipeline_stays_exact() {
    let sandbox = Sandbox::with_model(
        "(float[2] x) => (float[2] y) <float a = {3}, float b = {7}> { t = Mul(x, a) y = Mul(t, b) }",
    );
    sandbox.write("p.json", pipeline(json!([{"include": "optimize", "set": {"float": "exact"}}])));
    assert!(sandbox.ok("-p p.json m.onnxtxt").contains("2 -> 2 nodes"));
    assert!(sandbox.ok("-p optimize m.onnxtxt").contains("2 -> 1 node"));
}

#[test]
fn fp16_is_tensorrt_with_a_conversion_and_its_repairs() {
    let sandbox = Sandbox::with_model(MODEL);
    let mut converting = passes_run(&sandbox, "-p tensorrt-fp16");
    let conversion = converting.iter().position(|pass| pass == "convert-precision").unwrap();
    assert_eq!(converting.drain(conversion..conversion + 2).collect::<Vec<_>>(), ["convert-precision", "legalize"]);
    assert_eq!(converting, passes_run(&sandbox, "-p tensorrt"));
}

#[test]
fn the_sample_of_version_1_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("model.onnxtxt", include_str!("../../../../tests/version-1/model.onnxtxt"));
    sandbox.write("p.json", include_str!("../../../../tests/version-1/toolchains.json"));
    sandbox.fails("-p p.json none.onnx --opset 13", 1, &["cannot read none.onnx"]);
}

#[test]
fn a_wrong_include_is_refused_with_its_place() {
    let sandbox = Sandbox::new();
    let fails = |entries: Value, phrases: &[&str]| {
        sandbox.write("p.json", pipeline(entries));
        sandbox.fails("-p p.json missing.onnx", 2, phrases);
    };
    fails(json!([{"include": "simplfy"}]), &["p.json: line 1", "`simplify`?"]);
    fails(json!([{"include": "p.json"}]), &["in a circle"]);
    fails(json!([{"include": "simplify", "form": "dead-code"}]), &["`from`?"]);
    fails(json!([{"include": "simplify", "until": "saturate"}]), &["`until`", "only inside a group"]);
    fails(json!([{"include": "simplify", "skip": ["verdict"]}]), &["does not run `verdict`"]);
    sandbox.write("inner.json", "{\"version\": 1,\n\"passes\": [\"dead-cod\"]}");
    fails(json!([{"include": "inner.json"}]), &["inner.json: line 2", "`dead-code`?"]);
    fails(json!(vec![json!({"include": "simplify"}); 200]), &["more than 256"]);
    let nested = (0..4).fold(json!([{"include": "optimize"}]), |inner, _| json!([{"repeat": inner, "at_most": 2}]));
    fails(nested, &["more than 4 deep"]);
}
