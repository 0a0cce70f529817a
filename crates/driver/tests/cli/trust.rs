//! Wrong models that `--verify` must find, and right ones on which it must stay quiet.

use crate::sandbox::Sandbox;

/// A sandbox whose `p.json` replaces one unary operator by another, everywhere.
fn swapping(graph: &str, old: &str, new: &str) -> Sandbox {
    let sandbox = Sandbox::with_model(graph);
    let rule = format!("w_pattern (x) => (y) {{ y = {old}(x) }} w_replacement (x) => (y) {{ y = {new}(x) }}");
    sandbox.write("p.json", format!(r#"{{"version": 1, "passes": [{{"pass": "rewrite", "text": "{rule}"}}]}}"#));
    sandbox
}

fn beside(graph: &str, other: &str) -> Sandbox {
    let sandbox = Sandbox::with_model(graph);
    sandbox.write("other.onnxtxt", Sandbox::with_model(other).read("m.onnxtxt"));
    sandbox
}

fn branching(inputs: &str, condition: &str, then: &str) -> String {
    format!(
        "({inputs}) => (float[N] y) <float far = {{1e6}}, int64 rate = {{16000}}, int64[1] one = {{1}}> {{ {condition}
            [choice] y = If(c) <then_branch = t () => (float[N] a) {{ {then} }},
                                else_branch = e () => (float[N] b) {{ b = Relu(x) }}> }}"
    )
}

const NEVER: &str = "m = ReduceMax<keepdims = 0>(x) c = Greater(m, far)";

#[test]
fn small_scores_are_judged_beside_large_boxes() {
    let graph = "(float[1,4,16] b, float[1,8,16] s) => (float[1,12,16] y) <float size = {1280}, float k = {0.001}> {
        boxes = Mul(b, size) p = Sigmoid(s) scores = Mul(p, k) y = Concat<axis = 1>(boxes, scores) }";
    swapping(graph, "Sigmoid", "HardSigmoid").fails("m.onnxtxt -p p.json --verify", 1, &["wrong rewrite is `w`"]);
}

#[test]
fn a_result_that_is_nothing_but_rounding_raises_no_alarm() {
    let graph = "(float[64] x) => (float[64] y) <float j = {0.1}, float k = {10}> { a = Mul(x, j) b = Mul(a, k) y = Sub(b, x) }";
    let sandbox = beside(graph, "(float[64] x) => (float[64] y) { y = Sub(x, x) }");
    assert!(sandbox.ok("compare m.onnxtxt other.onnxtxt").starts_with("Same"));
    assert!(sandbox.ok("compare other.onnxtxt m.onnxtxt").starts_with("Same"));
}

#[test]
fn rounding_on_purpose_is_no_excuse() {
    let graph = "(float[8] x) => (float[8] y) <float k = {12582912}> { a = Add(x, k) y = Sub(a, k) }";
    let sandbox = beside(graph, "(float[8] x) => (float[8] y) { y = Identity(x) }");
    sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["`y` is off"]);
}

#[test]
fn an_overflow_may_become_finite_but_a_mask_may_not() {
    let graph = "(float[64,8] x) => (float[64,8] y) <float k = {100}> { a = Mul(x, k) p = Softmax(a) y = Log(p) }";
    let stable = graph.replace("p = Softmax(a) y = Log(p)", "y = LogSoftmax(a)");
    assert!(beside(graph, &stable).ok("compare m.onnxtxt other.onnxtxt").contains("the original overflowed"));
    beside(&stable, graph).fails("compare m.onnxtxt other.onnxtxt", 1, &["has -inf"]);

    let masked = "(float[2] x) => (float[2] y) <float[2] mask = {0, -inf}> { y = Add(x, mask) }";
    beside(masked, &masked.replace("-inf", "-50")).fails("compare m.onnxtxt other.onnxtxt", 1, &["not -inf"]);
}

#[test]
fn large_inputs_pass_thresholds() {
    let graph = "(float[16] x) => (float[16] y) <float low = {0}, float high = {6}> { y = Clip(x, low, high) }";
    let sandbox = beside(graph, &graph.replace("Clip(x, low, high)", "Relu(x)"));
    sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["`y` is off"]);
}

#[test]
fn integers_are_negative_too() {
    let graph = "(int64[16] x) => (int64[16] y) { y = Abs(x) }";
    beside(graph, &graph.replace("Abs", "Identity")).fails("compare m.onnxtxt other.onnxtxt", 1, &["`y`"]);
}

#[test]
fn every_branch_is_reached_whatever_the_seed() {
    let graphs = [
        branching("float[N] x, bool c", "", "a = Tanh(x)"),
        branching("float[N] x, int64 sr", "c = Equal(sr, rate)", "a = Tanh(x)"),
        branching("float[N] x", NEVER, "a = Tanh(x)"),
    ];
    for (graph, seed) in graphs.iter().flat_map(|graph| [(graph, 0), (graph, 1)]) {
        let arguments = format!("m.onnxtxt -p p.json --verify --seed {seed}");
        swapping(graph, "Tanh", "Neg").fails(&arguments, 1, &["wrong rewrite is `w`"]);
        swapping(graph, "Relu", "Neg").fails(&arguments, 1, &["wrong rewrite is `w`"]);
    }
}

#[test]
fn a_branch_run_alone_agrees_when_the_branches_have_changed_places() {
    let graph = branching("float[N] x", "m = ReduceMax<keepdims = 0>(x) d = Less(m, far) c = Not(d)", "a = Tanh(x)");
    let swapped =
        graph.replace("If(c)", "If(d)").replace("then_", "other_").replace("else_", "then_").replace("other_", "else_");
    let verdict = beside(&graph, &swapped).ok("compare m.onnxtxt other.onnxtxt");
    assert!(verdict.contains("run alone: 1") && !verdict.contains("never ran"), "{verdict}");
}

#[test]
fn the_verdict_names_what_never_ran_and_its_rewrites() {
    let out_of_range = "big = Cast<to = 7>(m) at = Mul(rate, rate) far_at = Add(big, at) g = Gather(x, far_at) h = Tanh(x) a = Add(h, g)";
    let sandbox = swapping(&branching("float[N] x", NEVER, out_of_range), "Tanh", "Neg");
    let verdict = sandbox.ok("m.onnxtxt -p p.json --verify --report r.json");
    assert!(!verdict.contains("Verified"), "{verdict}");
    assert!(verdict.contains("the then_branch of If `choice` never ran, so these rewrites in it are unchecked: `w`"));
    assert_eq!(sandbox.json("r.json")["verification"]["verdict"], "partly-verified");
    let untouched = sandbox.ok("m.onnxtxt -p dead-code --verify");
    assert!(untouched.contains("Verified") && untouched.contains("never ran"), "{untouched}");
}

#[test]
fn sizes_come_from_what_the_graph_demands() {
    let graph = "(float[B,1,H,W] x, float[16,1] w) => (float[B,1] y) { f = Flatten(x) y = MatMul(f, w) }";
    assert!(Sandbox::with_model(graph).ok("m.onnxtxt --verify").contains("Verified"));
}

#[test]
fn a_decoder_gets_its_own_cache_and_the_positions_after_it() {
    let sandbox = Sandbox::with_model(
        "(int64[1,seq] positions, int64[1,width] mask, float[1,1,past] keys) =>
            (float[1,1,total] present, int64[1,seq] seen, float[1,seq] angles, float[1,width] shown) <int64[1] axes = {0}> {
            f = Cast<to = 1>(positions) angles = Cos(f) new = Unsqueeze(f, axes) present = Concat<axis = 2>(keys, new)
            seen = Identity(positions) shown = Cast<to = 1>(mask) }",
    );
    let printed = sandbox.ok("run m.onnxtxt --dim seq=2 --dim past=3 --dim width=5");
    assert!(printed.contains("[0.0, 1.0, 2.0, 3.0, 4.0]") && printed.contains("[3, 4]"), "{printed}");
    assert!(printed.contains("[1.0, 1.0, 1.0, 1.0, 1.0]"), "{printed}");
}

#[test]
fn blame_after_saturate_names_the_wrong_rewrite() {
    let sandbox = Sandbox::with_model(
        "(float[4] x) => (float[4] y) <float j = {2}, float k = {4}, float one = {1}> {
            a = Mul(x, j) b = Mul(a, k) c = Neg(b) d = Neg(c) e = Mul(d, one) [wrong] f = Tanh(e)
            g = Abs(f) h = Sin(g) i = Abs(h) l = Sin(i) y = Abs(l) }",
    );
    let rule = |name: &str, old: &str, new: &str| {
        format!(
            r#"{{"pass": "rewrite", "text": "{name}_pattern (x) => (y) {{ y = {old}(x) }} {name}_replacement (x) => (y) {{ {new} }}"}}"#
        )
    };
    let passes = [rule("bad", "Tanh", "y = Cos(x)"), rule("good", "Abs", "n = Neg(x) y = Max(x, n)")].join(", ");
    sandbox.write("p.json", format!(r#"{{"version": 1, "passes": ["saturate", {passes}]}}"#));
    sandbox.fails("m.onnxtxt -p p.json --verify", 1, &["the wrong rewrite is `bad` at Tanh `wrong`"]);
}

#[test]
fn layers_lead_with_where_the_error_grows_and_a_type_is_no_difference() {
    let graph = "(float[64] x) => (float[64] y) <float k = {3}> { a = Tanh(x) b = Mul(a, k) c = Exp(b) y = Neg(c) }";
    let sandbox = beside(graph, &graph.replace("{3}", "{3.3}"));
    let run = sandbox.run("compare m.onnxtxt other.onnxtxt --layers --report r.json --report r.csv --report r.html");
    assert_eq!(run.code, Some(1));
    assert!(run.stdout.lines().nth(1).unwrap().starts_with("b "), "{}", run.stdout);
    let layers = sandbox.json("r.json")["comparison"]["layers"].clone();
    assert!((layers[0]["error"].as_f64().unwrap() - 0.1).abs() < 1e-4 && layers.as_array().unwrap().len() == 4);
    assert!(sandbox.read("r.csv").lines().nth(1).unwrap().starts_with("\"b\",\"Mul\""));

    let half = "(float16[64] x) => (float16[64] y) { a = Tanh(x) y = Neg(a) }";
    let printed = beside(&half.replace("16", ""), half).ok("compare m.onnxtxt other.onnxtxt --layers");
    assert!(printed.contains("float to float16") && printed.contains("Same"), "{printed}");
}

#[test]
fn a_rewrite_that_feeds_only_an_unreached_body_is_unchecked() {
    let out_of_range = "big = Cast<to = 7>(m) at = Mul(rate, rate) far_at = Add(big, at) a = Gather(far_away, far_at)";
    let graph = branching("float[N] x", &format!("{NEVER} h = Tanh(x) far_away = Abs(h)"), out_of_range);
    let verdict = swapping(&graph, "Tanh", "Neg").ok("m.onnxtxt -p p.json --verify");
    assert!(verdict.contains("Only partly verified"), "{verdict}");

    let two_away = graph.replace("far_away = Abs(h)", "i = Sin(h) far_away = Abs(i)");
    let verdict = swapping(&two_away, "Tanh", "Neg").ok("m.onnxtxt -p p.json --verify");
    assert!(verdict.contains("Only partly verified") && verdict.contains("that only it reads"), "{verdict}");
}

#[test]
fn an_output_that_shows_nothing_leaves_a_change_partly_verified() {
    let graph = "(float[4] x) => (float[4] y, float[?] found) <float far = {1e6}> {
        y = Relu(x) c = Greater(x, far) few = Compress(x, c) found = Tanh(few) }";
    let verdict = swapping(graph, "Tanh", "Neg").ok("m.onnxtxt -p p.json --verify");
    assert!(verdict.contains("Only partly verified") && verdict.contains("`found` was only empty"), "{verdict}");
}

#[test]
fn a_rule_cannot_raise_its_own_tolerance_by_a_coarse_type() {
    let sandbox = Sandbox::with_model("(float[64] x) => (float[64] y) { y = Tanh(x) }");
    let rule = "w_pattern (x) => (y) { y = Tanh(x) }
        w_replacement (x) => (y) { t = Tanh(x) h = Cast<to = 16>(t) y = Cast<to = 1>(h) }";
    sandbox.write("w.rules", rule);
    sandbox.write("p.json", r#"{"version": 1, "passes": [{"pass": "rewrite", "rules": "w.rules"}, "infer-shapes"]}"#);
    sandbox.fails("m.onnxtxt -p p.json --verify", 1, &["where 1e-3 is allowed", "wrong rewrite is `w`"]);
}

#[test]
fn a_default_of_zeros_is_no_constant() {
    let graph = "(float[4] x, float[4] state) => (float[4] y) <float[4] state = {0, 0, 0, 0}> { y = Add(x, state) }";
    beside(graph, &graph.replace("Add", "Sub")).fails("compare m.onnxtxt other.onnxtxt", 1, &["`y` is off"]);
}

#[test]
fn half_a_step_is_no_near_tie() {
    let graph = "(float[64] x) => (int64[64] y) <float size = {640}, float shift = {1000}> {
        scaled = Mul(x, size) place = Add(scaled, shift) y = Cast<to = 7>(place) }";
    let sandbox = beside(graph, &graph.replace("{1000}", "{1000.5}"));
    sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["`y` has"]);
}

#[test]
fn samples_reach_a_far_threshold() {
    let graph = "(float[8] x) => (float[8] y) <float width = {97}> { place = Div(x, width) y = Floor(place) }";
    beside(graph, &graph.replace("{97}", "{121}")).fails("compare m.onnxtxt other.onnxtxt", 1, &["`y` is off"]);
}

#[test]
fn samples_hold_exact_zeros() {
    let graph = "(float[8] x) => (bool[8] y) <float zero = {0}> { y = Greater(x, zero) }";
    let sandbox = beside(graph, &graph.replace("Greater", "GreaterOrEqual"));
    sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["`y` has"]);
}
