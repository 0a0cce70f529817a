use crate::sandbox::Sandbox;

const SCALED: &str = "(float[N,4] x) => (float[N,4] y) <float k = {3}> { a = Identity(x) b = Mul(a, k) y = Tanh(b) }";

fn other(sandbox: &Sandbox, graph: &str) {
    sandbox.write("other.onnxtxt", Sandbox::with_model(graph).read("m.onnxtxt"));
}

#[test]
fn each_dynamic_dim_gets_several_sizes() {
    let report = Sandbox::with_model(SCALED).ok("m.onnxtxt --verify");
    assert!(["Verified", "x[2, 4]", "x[3, 4]", "x[1, 4]"].iter().all(|part| report.contains(part)), "{report}");
}

#[test]
fn sizes_and_indices_respect_the_graph() {
    let sandbox = Sandbox::with_model(
        "(float[past] a, int64[seq] ids, float[total] mask) => (float[total] y) <float[3] table = {1, 2, 3}> {
            b = Gather(table, ids) c = Concat<axis = 0>(a, b) y = Add(c, mask) }",
    );
    assert!(sandbox.ok("m.onnxtxt --verify").contains("a[5], ids[7], mask[12]"));
    assert!(sandbox.ok("m.onnxtxt --verify --sample-dim past=0 --input ids=2,0").contains("a[0], ids[2], mask[2]"));
    sandbox.fails("m.onnxtxt --verify --input ids=7", 1, &["not verified", "Gather"]);
    sandbox.fails("m.onnxtxt --verify --input id=1", 1, &["`ids`?"]);
}

#[test]
fn a_length_that_is_only_indexed_covers_its_indices() {
    let sandbox = Sandbox::with_model(
        "(float[total] mask, float[past] a, float[seq] b) => (float[?] y) <int64 zero = {0}, int64 one = {1}> {
            c = Concat<axis = 0>(a, b) n = Size(c) positions = Range(zero, n, one) y = Gather(mask, positions) }",
    );
    assert!(sandbox.ok("m.onnxtxt --verify").contains("mask[20], a[9], b[11]"));
}

#[test]
fn a_model_that_cannot_run_is_not_verified() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { [plugin] y = Mystery(x) }");
    sandbox.fails("m.onnxtxt --verify", 1, &["not verified", "Mystery `plugin`", "unknown"]);
    assert!(!sandbox.path("m.opt.onnx").exists());
}

#[test]
fn results_without_a_finite_element_verify_nothing() {
    for body in ["y = Slice(x, zero, zero)", "d = Sub(x, x) y = Div(d, d)", "d = Sub(x, x) y = Log(d)"] {
        let model = |outputs| format!("(float[2] x) => ({outputs}) <int64[1] zero = {{0}}> {{ {body} z = Neg(x) }}");
        Sandbox::with_model(&model("float[?] y")).fails("m.onnxtxt --verify", 1, &["not verified", "empty, NaN"]);
        let report = Sandbox::with_model(&model("float[?] y, float[2] z")).ok("m.onnxtxt --verify");
        assert!(report.contains("the output `y` was only") && !report.contains("`z`"), "{report}");
    }
}

#[test]
fn an_output_that_is_nan_beside_a_sound_one_gets_other_inputs() {
    let model = "(float[64] x) => (float[1] y, float[64] z) { r = Sqrt(x) y = ReduceSum(r) z = Neg(x) }";
    let sandbox = Sandbox::with_model(model);
    other(&sandbox, &model.replace("Sum", "Mean"));
    sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["the output `y` is off"]);
}

#[test]
fn a_mask_hides_no_error() {
    let model = "(float[2] x) => (float[2] y) <float[2] mask = {0, -1e9}> { a = Tanh(x) y = Add(a, mask) }";
    let sandbox = Sandbox::with_model(model);
    for wrong in [model.replace("Tanh", "Sigmoid"), model.replace("-1e9", "-2e9")] {
        other(&sandbox, &wrong);
        sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["the output `y` is off"]);
    }
}

#[test]
fn surgery_is_not_called_verified() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { a = Identity(x) b = Relu(a) y = Neg(b) }");
    let verdict = |rest: &str| {
        let pipeline = format!(r#"{{"version": 1, "passes": [{{"pass": "extract", "outputs": ["b"]}}{rest}]}}"#);
        std::fs::write(sandbox.path("p.json"), pipeline).unwrap();
        sandbox.ok("m.onnxtxt -p p.json --verify")
    };
    let alone = verdict("");
    assert!(alone.contains("nothing to compare") && !alone.contains("Verified"), "{alone}");
    assert!(verdict(r#", "remove-identities""#).contains("Verified after `extract`"));
}

#[test]
fn random_operators_draw_alike() {
    let sandbox =
        Sandbox::with_model("(float[N] x) => (float[N] y) { a = Identity(x) r = RandomNormalLike(a) y = Add(r, a) }");
    assert!(sandbox.ok("m.onnxtxt --verify").contains("error is 0.0e0"));
}

#[test]
fn compare_names_the_first_tensor_that_differs() {
    let sandbox = Sandbox::with_model(SCALED);
    other(&sandbox, &SCALED.replace("{3}", "{3.1}"));
    sandbox.fails("compare m.onnxtxt other.onnxtxt", 1, &["the output `y` is off", "first tensor that differs is `b`"]);
    assert!(sandbox.ok("compare m.onnxtxt other.onnxtxt --tolerance 0.1").starts_with("Same"));
}

#[test]
fn a_tipped_tie_is_no_alarm_but_a_wrong_jump_is() {
    let model = "(float[1] x) => (float[1] y) <float k = {1}> { b = Mul(x, k) y = Floor(b) }";
    let sandbox = Sandbox::with_model(model);
    other(&sandbox, &model.replace("{1}", "{0.9999999}"));
    assert!(sandbox.ok("compare m.onnxtxt other.onnxtxt --input x=2").contains("near-ties"));
    other(&sandbox, &model.replace("Floor", "Ceil"));
    sandbox.fails("compare m.onnxtxt other.onnxtxt --input x=2.5", 1, &["`y`"]);
}

#[test]
fn run_reads_what_it_writes() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { y = Add(x, x) }");
    other(&sandbox, "(float[2] y) => (float[2] z) { z = Neg(y) }");
    sandbox.ok("run m.onnxtxt --input x=1,2.5 -o out.npz");
    assert!(sandbox.ok("run other.onnxtxt --input out.npz -o data").contains("z: float[2] [-2.0, -5.0]"));
    assert!(sandbox.ok("run m.onnxtxt --input x=data/output_0.pb").contains("[-4.0, -10.0]"));
    sandbox.fails("run m.onnxtxt --input x=1,2,3", 1, &["`x` is float[2]"]);
}
