//! What a target's parser misreads and its builder fails on, its minor versions, and its view of initializers.

use serde_json::Value;

use crate::sandbox::Sandbox;

fn kinds(sandbox: &Sandbox, target: &str) -> String {
    let run = sandbox.run(&format!("check m.onnxtxt --json --no-repair --target {target}"));
    let json: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr));
    let refusals = json["refusals"].as_array().unwrap();
    refusals.iter().map(|refusal| refusal["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_fault_strikes_only_where_all_of_its_form_holds() {
    let sandbox = Sandbox::with_model(
        "(float[N,8] x) => (float[?,?] y) <int64[1] three = {3}> { y, i = TopK<axis = 1>(x, three) }",
    );
    for (form, wanted) in [
        ("", "misread"),
        (r#""opset": {"min": 19}"#, ""),
        (r#""types": "float", "output_types": {"1": "int64"}"#, "element-type"),
        (r#""input_types": {"1": "int32"}"#, ""),
        (r#""ranks": {"0": 2}, "attributes": {"axis": [0, 1]}"#, "misread"),
        (r#""ranks": {"0": 2}, "attributes": {"largest": 1}"#, ""),
        (r#""attributes_other_than": {"axis": 0}, "absent_attributes": ["largest"]"#, "misread"),
        (r#""attributes_other_than": {"axis": 1}"#, ""),
        (r#""present_inputs": [1], "absent_inputs": [2], "constant_inputs": [1]"#, "misread"),
        (r#""variable_inputs": [0], "dynamic_inputs": [0]"#, "misread"),
        (r#""variable_inputs": [1]"#, ""),
        (r#""breaks": "same-input-types""#, "misread"),
        (r#""breaks": "no-empty-last-input""#, ""),
    ] {
        let fault = format!(r#"{{"operators": "TopK", "gate": "reading", "reason": "so it is", "when": {{{form}}}}}"#);
        sandbox.write("t.json", format!(r#"{{"version": 1, "faults": {{"mine": {fault}}}}}"#));
        assert_eq!(kinds(&sandbox, "t.json"), wanted, "{form}");
    }
}

#[test]
fn an_extending_target_lifts_a_fault_by_its_name() {
    let sandbox = Sandbox::with_model("(float[3,3] x) => (float[3,3] y) { y = Trilu(x) }");
    let printed = sandbox.run("check m.onnxtxt").stdout;
    assert!(
        printed.contains("the parser misreads it: without `upper`") && printed.contains("(repairable)"),
        "{printed}"
    );
    sandbox.write("t.json", r#"{"version": 1, "extends": "tensorrt-11", "faults": {"trilu-default": null}}"#);
    assert_eq!(kinds(&sandbox, "t.json"), "");
    sandbox.write("t.json", r#"{"version": 1, "extends": "tensorrt-11", "faults": {"trilu-defualt": null}}"#);
    sandbox.fails("check m.onnxtxt --target t.json", 2, &["did you mean `trilu-default`?"]);
}

#[test]
fn a_minor_version_has_the_behaviour_of_the_newest_one_before_it() {
    let sandbox =
        Sandbox::with_model("(float[2] x, int64[2] n) => (float[2] y, int64[2] m) { y = Pow(x, n) m = Pow(n, n) }");
    let refused = |target: &str| kinds(&sandbox, target).split_whitespace().count();
    let targets =
        ["tensorrt-10", "tensorrt-10.7", "TensorRT-10.8", "tensorrt-10.10.0", "tensorrt-10.13", "tensorrt-11.4"];
    assert_eq!(targets.map(refused), [2, 2, 1, 1, 0, 0]);
    sandbox.fails("check m.onnxtxt --target tensorrt-9.3", 2, &["tensorrt-9.3"]);
}

#[test]
fn initializers_are_frozen_for_a_target_that_takes_them_for_constants() {
    let sandbox = Sandbox::with_model(
        "(float[2,4] x, int64[1] axes) => (float[2,1] y) <int64[1] axes = {-1}> { a = Neg(axes) y = ReduceSum(x, a) }",
    );
    let printed = sandbox.ok("-p tensorrt m.onnxtxt");
    assert!(printed.contains("the input `axes` is frozen") && printed.contains("accepts the whole"), "{printed}");
    let run = sandbox.run("check m.onnxtxt");
    assert!(run.stderr.contains("`axes` is frozen") && run.stdout.contains("(repairable)"), "{}", run.stdout);
    sandbox.write("t.json", r#"{"version": 1}"#);
    for flags in ["-p simplify", "-p tensorrt --target t.json"] {
        let printed = sandbox.ok(&format!("m.onnxtxt {flags}"));
        assert!(printed.contains("keep 1 node from being folded; `freeze-initializers`"), "{printed}");
    }
    let sandbox =
        Sandbox::with_model("(float[2] x, float[2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }");
    assert!(!sandbox.ok("m.onnxtxt").contains("freeze-initializers"));
}

#[test]
fn the_opset_is_not_raised_into_a_fault() {
    let sandbox = Sandbox::with_model(
        r#"(float[1,1,4,4] x, float[1,2,2,2] g) => (float[1,1,2,2] y) { y = GridSample<mode = "bicubic">(x, g) }"#,
    );
    let printed = sandbox.ok("-p tensorrt m.onnxtxt");
    assert!(printed.contains("The opset is 19") && printed.contains("accepts the whole"), "{printed}");
    assert!(!sandbox.ok("-p tensorrt m.onnxtxt --target tensorrt-rtx").contains("The opset is"));
}

#[test]
fn a_function_with_the_name_of_an_operator_is_misread() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 8, opset_import: ["": 18, "local": 1]> main (float[2] x) => (float[2] y) { y = local.Relu(x) }
        <domain: "local", opset_import: ["": 18]> Relu (v) => (w) { w = Neg(v) }"#,
    );
    assert_eq!(kinds(&sandbox, "tensorrt-11"), "misread");
    assert!(sandbox.ok("-p tensorrt m.onnxtxt").contains("accepts the whole"));
}

#[test]
fn check_refuses_what_no_command_can_build_as_the_verdict_does() {
    let sandbox = Sandbox::with_model(r#"(float[N] "a,b") => (float[N] y) { y = Relu("a,b") }"#);
    assert!(sandbox.ok("-p tensorrt m.onnxtxt").contains("refuses the model"));
    let run = sandbox.run("check m.onnxtxt");
    assert!(run.stdout.contains("has a comma") && run.stdout.contains("(no repair)"), "{}", run.stdout);
    assert!(sandbox.ok("check m.onnxtxt --dim N=2").contains("accepts"));
}

#[test]
fn given_sizes_that_make_a_huge_tensor_get_a_warning() {
    let sandbox = Sandbox::with_model("(float[N,1048576] x) => (float[N,1048576] y) { y = Relu(x) }");
    let printed = sandbox.ok(r#"-p tensorrt m.onnxtxt --set verdict.sizes={"N":[1,1,4096]}"#);
    assert!(printed.contains("The build may fail") && !printed.contains("Larger sizes"), "{printed}");
    assert!(!sandbox.ok("-p tensorrt m.onnxtxt").contains("may fail"));
}

#[test]
fn a_model_that_is_written_as_text_cannot_be_built() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { y = Relu(x) }");
    assert!(sandbox.ok("-p tensorrt m.onnxtxt -o out.onnxtxt").contains("cannot read ONNX text"));
    assert!(!sandbox.ok("-p tensorrt m.onnxtxt -o out.onnx").contains("cannot read ONNX text"));
}

#[test]
fn an_input_that_is_also_an_output_has_the_name_that_the_parser_gives_it() {
    let sandbox = Sandbox::with_model("(float[N] x, float[N] v) => (float[N] x, float[N] y) { y = Identity(v) }");
    let printed = sandbox.ok("-p tensorrt m.onnxtxt");
    assert!(printed.contains("__x:1,v:1"), "{printed}");
}

#[test]
fn no_rule_introduces_a_discouraged_operator() {
    let sandbox = Sandbox::with_model(
        "(float[4] x) => (float[4] y) <float zero = {0}, float three = {3}, float six = {6}> {
          a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six) }",
    );
    for (target, is_fused) in [("tensorrt-11", true), ("tensorrt-rtx", false)] {
        sandbox.ok(&format!("-p tensorrt m.onnxtxt -o out.onnxtxt --target {target}"));
        assert_eq!(sandbox.read("out.onnxtxt").contains("= Hard"), is_fused, "{target}");
    }
}

/// An If on `c` whose branches compute `first` and `second`.
fn choice(result: &str, first: &str, second: &str) -> String {
    format!(
        "{result} = If(c) <then_branch = t () => (float[?] {result}1) {{ {result}1 = {first} }},
            else_branch = e () => (float[?] {result}2) {{ {result}2 = {second} }}>"
    )
}

#[test]
fn a_size_that_a_branch_decides_may_not_meet_another_body() {
    let doubling = choice("w", "Neg(x)", "Concat<axis = 0>(x, x)");
    let in_loop = |nodes: &str| {
        format!(
            "y = Loop(n, c, x) <body = b (int64 i, bool g, float[N] s) => (bool h, float[N] t) {{ h = Identity(g) {nodes} }}>"
        )
    };
    let varying_state = choice("w", "Neg(s)", "Concat<axis = 0>(s, s)");
    for (nodes, wanted) in [
        (format!("{doubling} y = Sin(w)"), ""),
        (format!("{doubling} {}", choice("y", "Neg(w)", "Exp(w)")), "unbuildable"),
        (format!("{doubling} r = ReduceSum(w) {}", choice("y", "Add(x, r)", "Exp(x)")), ""),
        (format!("{doubling} u = Sin(w) {}", in_loop("r = ReduceSum(u) t = Add(s, r)")), "unbuildable"),
        (in_loop(&format!("{varying_state} r = ReduceSum(w) t = Add(s, r)")), "unbuildable"),
        (in_loop(&choice("t", "Neg(s)", "Exp(s)")), ""),
    ] {
        let sandbox = Sandbox::with_model(&format!("(float[N] x, bool c, int64 n) => (float[?] y) {{ {nodes} }}"));
        assert_eq!(kinds(&sandbox, "tensorrt-rtx"), wanted, "{nodes}");
    }
}

#[test]
fn fixed_angles_need_a_fixed_input() {
    for (batch, wanted) in [("1", ""), ("N", "unparsable")] {
        let sandbox = Sandbox::new();
        let graph = format!(
            r#"<ir_version: 11, opset_import: ["": 23]> main (float[{batch},1,1,2] x) => (float[?,1,1,2] y)
            <float[1,1,1] cos = {{0.6}}, float[1,1,1] sin = {{0.8}}> {{ y = RotaryEmbedding(x, cos, sin) }}"#
        );
        sandbox.write("m.onnxtxt", graph);
        assert_eq!(kinds(&sandbox, "tensorrt-rtx"), wanted);
    }
}

#[test]
fn any_output_of_an_if_may_give_such_a_size() {
    let both = "v, w = If(c) <then_branch = t () => (float[?] a, float[?] b) { a = Abs(x) b = Neg(x) },
        else_branch = e () => (float[?] d, float[?] f) { d = Sin(x) f = Concat<axis = 0>(x, x) }>";
    let reader = choice("y", "Neg(w)", "Exp(w)");
    let sandbox =
        Sandbox::with_model(&format!("(float[N] x, bool c) => (float[?] v, float[?] y) {{ {both} {reader} }}"));
    assert_eq!(kinds(&sandbox, "tensorrt-rtx"), "unbuildable");
}
