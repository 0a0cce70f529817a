//! `surgec reduce`. The candidates are text, so `grep` can play the failing tool.

use crate::sandbox::{Finished, Sandbox};

const CHAIN: &str = "(float[N,6] x) => (float[?,?] y) <int64[2] target = {-1, 3}> {
    a = Relu(x) b = Reshape(a, target) c = Transpose(b) d = Erf(c) e = Neg(d) f = Abs(e) g = Sin(f) y = Cos(g) }";

fn reduce(sandbox: &Sandbox, check: &str, more: &str) -> Finished {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_surgec"));
    command.args(["reduce", "m.onnxtxt", "-o", "out.onnxtxt", "--check", check]).args(more.split_whitespace());
    std::fs::create_dir_all(sandbox.path("it's temporary")).unwrap();
    sandbox.finish(command.env("TMPDIR", sandbox.path("it's temporary")).env("SURGEC", env!("CARGO_BIN_EXE_surgec")))
}

/// The reduced model, which must have this many nodes and run.
#[track_caller]
fn reduced(graph: &str, check: &str, more: &str, nodes: usize) -> String {
    let sandbox = Sandbox::with_model(graph);
    let run = reduce(&sandbox, check, more);
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    let text = sandbox.read("out.onnxtxt");
    assert!(run.stdout.contains(&format!(" to {nodes} node")), "{}{text}", run.stdout);
    sandbox.ok("run out.onnxtxt");
    text
}

#[test]
fn a_cut_tensor_has_its_real_type_and_shape() {
    let text = reduced(CHAIN, "! grep -q Erf {}", "--dim N=4", 1);
    assert!(text.contains("(float[3,8] c) => (float[3,8] d)"), "{text}");
}

#[test]
fn a_failure_may_need_nodes_that_lie_apart() {
    let text = reduced(CHAIN, "! (grep -q Relu '{}' && grep -q Sin \"{}\")", "", 2);
    assert!(text.contains("Relu") && text.contains("Sin"), "{text}");
}

#[test]
fn nodes_on_a_needed_path_are_bypassed() {
    let one_input = "! (grep -q Erf {} && grep -q Cos {} && grep -q '(float[^ ]* [a-z]) =>' {})";
    assert!(reduced(CHAIN, one_input, "", 2).contains("Cos(d)"));
}

#[test]
fn a_dim_stays_dynamic_if_the_failure_needs_that() {
    let text = reduced(CHAIN, "! (grep -q Erf {} && grep -q 'float\\[.*N' {})", "", 1);
    assert!(text.contains("2*N"), "{text}");
}

#[test]
fn another_failure_does_not_count() {
    let by_code = "grep -q Erf {} && exit 3; exit 4";
    assert!(reduced(CHAIN, by_code, "", 1).contains("Erf"));
    let by_words = "grep -o Erf {} >&2; exit 1";
    assert!(reduced(CHAIN, by_words, "--match ^Erf$", 1).contains("Erf"));
}

#[test]
fn a_computed_shape_becomes_a_constant() {
    let graph =
        "(float[N,6] x, float[N,2,3] like) => (float[N,2,3] y) { s = Shape(like) r = Reshape(x, s) y = Neg(r) }";
    let text = reduced(graph, "! grep -q Reshape {}", "--dim N=5", 1);
    assert!(text.contains("{5, 2, 3}"), "{text}");
}

#[test]
fn values_that_the_failure_needs_become_constants() {
    let graph = "(float[2] x) => (float[2] y) <float far = {100}> { a = Abs(x) b = Add(a, far) y = Exp(b) }";
    let text = reduced(graph, "! $SURGEC run {} --input x=1,2 | grep -q inf", "--input x=1,2", 1);
    assert!(text.contains("{101") && text.contains("Exp"), "{text}");
}

const NESTED: &str = "(float[2,3] x, bool c) => (float[2,3] y) <int64 trips = {3}> {
    a = Relu(x)
    y = If(c) <then_branch = yes () => (float[2,3] t) { t = Neg(a) }, else_branch = no () => (float[2,3] t) {
        t = Loop(trips, , a) <body = trip (int64 i, bool go, float[2,3] s) => (bool more, float[2,3] next) {
            more = Not(go) u = Sin(s) v = Erf(u) next = Cos(v) }> }> }";

#[test]
fn bodies_are_entered() {
    let text = reduced(NESTED, "! grep -q Erf {}", "", 1);
    assert!(text.contains("(float[2,3] u) => (float[2,3] v)"), "{text}");
}

#[test]
fn a_body_shrinks_in_place_and_keeps_what_ends_its_loop() {
    let text = reduced(NESTED, "! (grep -q Erf {} && grep -q Loop {})", "", 3);
    assert!(text.contains("Not") && !text.contains("Sin") && !text.contains("If"), "{text}");
}

#[test]
fn functions_are_entered_and_unknown_operators_keep_a_typed_neighbour() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 8, opset_import: ["": 18, "my": 1]>
        main (float[2] x) => (float[2] y) { a = my.Block(x) b = my.Plugin(a) y = Neg(b) }
        <domain: "my", opset_import: ["": 18]> Block (p) => (q) { t = Erf(p) q = Sin(t) }"#,
    );
    assert!(reduce(&sandbox, "! grep -q Erf {}", "").stdout.contains("to 1 node"));
    assert!(!sandbox.read("out.onnxtxt").contains("Block"));
    assert!(reduce(&sandbox, "! grep -q Plugin {}", "").stdout.contains("to 2 nodes"));
    assert!(sandbox.read("out.onnxtxt").contains("(float[2] a) => (float[2] y)"));
}

#[test]
fn weights_become_inputs_or_else_smaller() {
    let weights = (0..16 * 12).map(|index| index.to_string()).collect::<Vec<_>>().join(",");
    let graph = format!("(float[3,16] x) => (float[3,12] y) <float[16,12] w = {{{weights}}}> {{ y = MatMul(x, w) }}");
    assert!(reduced(&graph, "! grep -q MatMul {}", "", 1).contains("(float[3,16] x, float[16,12] w) =>"));
    let text = reduced(&graph, "! grep -q 'w = ' {}", "", 1);
    assert!(text.contains("float[1,12] w = ") && text.contains("float[3,1] x"), "{text}");
}

#[test]
fn a_hang_is_stopped_and_can_be_the_failure() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { a = Erf(x) y = Neg(a) }");
    let run = reduce(&sandbox, "if grep -q Erf {}; then sleep 1000; fi", "--timeout 0.5");
    assert!(run.stderr.contains("try 1: 2 nodes: fails (out of time)"), "{}", run.stderr);
    assert!(run.stdout.contains("to 1 node"), "{}", run.stdout);
}

#[test]
fn an_interruption_leaves_the_best_so_far() {
    let sandbox = Sandbox::with_model(CHAIN);
    let check =
        "grep -q Erf {} || exit 0; grep -q Cos out.onnxtxt || [ ! -e out.onnxtxt ] && exit 1; kill $PPID; sleep 1000";
    let run = reduce(&sandbox, check, "");
    assert_eq!(run.code, Some(1), "{}", run.stderr);
    assert!(run.stderr.contains("holds the best so far") && run.stderr.contains("interrupted"), "{}", run.stderr);
    let text = sandbox.read("out.onnxtxt");
    assert!(text.contains("Erf") && !text.contains("Cos"), "{text}");
    assert_eq!(std::fs::read_dir(sandbox.path("it's temporary")).unwrap().count(), 0);
}

#[test]
fn a_check_that_shows_no_failure_is_refused() {
    let sandbox = Sandbox::with_model(CHAIN);
    for (check, more, code, phrase) in [
        ("true {}", "", 1, "succeeds on the whole model"),
        ("./missing {}", "", 1, "cannot be started"),
        ("echo other; false {}", "--match wanted", 1, "other"),
        ("false", "", 2, "needs {}"),
        ("false {}", "--match (", 2, "--match"),
        ("false {}", "--timeout 0", 2, "above 0"),
    ] {
        let run = reduce(&sandbox, check, more);
        assert!(run.code == Some(code) && run.stderr.contains(phrase), "{check}: {}", run.stderr);
        assert!(!sandbox.path("out.onnxtxt").exists());
    }
    sandbox.fails("reduce m.onnxtxt -o ./m.onnxtxt --check {}", 2, &["would replace the model"]);
}
