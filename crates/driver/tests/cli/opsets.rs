//! `--opset`, and the pipeline `deploy`.

use crate::sandbox::Sandbox;

const MEAN: &str = "(float[N,2] x) => (float[N,1] y) <int64[1] last = {-1}> { y = ReduceMean(x, last) }";

#[test]
fn the_result_has_the_opset_and_its_ir_version_with_any_pipeline() {
    let sandbox = Sandbox::with_model(MEAN);
    for (flags, header) in [
        ("--opset 11 --verify", r#"<ir_version: 6, opset_import: ["": 11]"#),
        ("--opset 21", r#"<ir_version: 10, opset_import: ["": 21]"#),
        ("--opset 13 -p modernize", r#"<ir_version: 7, opset_import: ["": 13]"#),
        ("--opset 9 -p dead-code", r#"<ir_version: 4, opset_import: ["": 9]"#),
    ] {
        sandbox.ok(&format!("m.onnxtxt -o out.onnxtxt {flags}"));
        assert!(sandbox.read("out.onnxtxt").starts_with(header), "{flags}: {}", sandbox.read("out.onnxtxt"));
    }
}

#[test]
fn an_opset_that_cannot_be_reached_is_an_error_that_lists_each_node() {
    let sandbox = Sandbox::with_model(
        "(int32[2] x, int32[2] k) => (int32[2] y) { [first] t = BitwiseXor(x, k) [second] y = BitwiseOr(t, k) }",
    );
    sandbox.fails("m.onnxtxt --opset 13", 1, &["`first`", "`second`", "needs opset 18"]);
    assert!(!sandbox.run("m.onnxtxt --opset 13").stderr.contains("surgec-failure"));
    sandbox.fails("m.onnxtxt --opset 8", 2, &["is 9, not 8"]);
    sandbox.fails("m.onnxtxt --opset 99", 2, &["not 99"]);
    sandbox.write("m.onnxtxt", format!("<ir_version: 3, opset_import: [\"\": 6]> main {MEAN}"));
    sandbox.fails("m.onnxtxt --opset 13", 1, &["has opset 6, not 13"]);
    assert!(!sandbox.path("m.opt.onnx").exists());
}

#[test]
fn raising_to_an_older_opset_names_the_pass_for_that() {
    let run = Sandbox::with_model(MEAN).run("m.onnxtxt -p raise-opset --set raise-opset.to=13");
    assert_eq!(run.code, Some(0));
    assert!(run.stderr.contains("`lower-opset`"), "{}", run.stderr);
}

#[test]
fn deploy_fits_the_example_to_the_example_target_with_nothing_of_tensorrt() {
    let sandbox = Sandbox::new();
    sandbox.write("m.onnxtxt", include_str!("../../../../examples/models/detector.onnxtxt"));
    sandbox.write("npu.json", include_str!("../../../../examples/npu.json"));
    sandbox.fails("check m.onnxtxt --target npu.json", 1, &["`surgec -p deploy --target npu.json` repairs all of it"]);
    let printed = sandbox.ok("-p deploy --target npu.json m.onnxtxt --dim batch=1 -o out.onnxtxt --verify");
    assert!(printed.contains("npu accepts the whole model") && !printed.contains("trtexec"), "{printed}");
    assert!(sandbox.read("out.onnxtxt").starts_with(r#"<ir_version: 7, opset_import: ["": 13]"#));
}

#[test]
fn deploy_splits_off_what_has_no_repair() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { a = Relu(x) b = Sin(a) y = Neg(b) }");
    sandbox.write("npu.json", include_str!("../../../../examples/npu.json"));
    let printed = sandbox.ok("-p deploy --target npu.json m.onnxtxt -o out.onnx");
    assert!(printed.contains("accepts 2 of the model's 3 parts"), "{printed}");
    assert!(sandbox.ok("compare m.onnxtxt out.parts").starts_with("Same"));
}

#[test]
fn the_rules_and_flags_of_version_1_are_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("model.onnxtxt", include_str!("../../../../tests/version-1/model.onnxtxt"));
    sandbox.write("p.json", include_str!("../../../../tests/version-1/toolchains.json"));
    let rules = include_str!("../../../../tests/version-1/toolchain-rules.txt").split_whitespace();
    let skips: String = rules.map(|rule| format!(" --skip {rule}")).collect();
    sandbox.fails(&format!("-p p.json none.onnx{skips}"), 1, &["cannot read none.onnx"]);
    for arguments in include_str!("../../../../tests/version-1/toolchain-commands.txt").lines() {
        sandbox.fails(arguments, 1, &["cannot read none.onnx"]);
    }
}
