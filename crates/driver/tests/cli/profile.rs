//! The passes that measure memory and cost.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn report_of(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.ok(&format!("-p profile m.onnxtxt --report r.json {flags}"));
    sandbox.json("r.json")
}

fn report(graph: &str, flags: &str) -> Value {
    report_of(&Sandbox::with_model(graph), flags)
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// A model with the custom domain `my`, and `rest` as its graph and functions.
fn with_domain(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.onnxtxt", format!("<ir_version: 8, opset_import: [\"\": 18, \"my\": 1]>\nmain {rest}"));
    sandbox
}

const BRANCHES: &str = "(int8[1,2,2,4] x) => (int8[1,2,2,12] o) {
    a = Relu(x) b = Relu(x) c = Relu(b) d = Relu(b) o = Concat<axis=3>(a, c, d) }";
const DENSE: &str = "(float[n,2] x) => (float[n,2] y) <float[2,2] w = {1,2,3,4}> {
    a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) y = Add(c, x) }";

#[test]
fn used_memory_counts_what_is_alive_before_or_after_each_node() {
    let memory = &report(BRANCHES, "")["memory"];
    assert_eq!(memory["used_memory"], json!([32, 48, 48, 64, 96]));
    assert_eq!([&memory["peak_bytes"], &memory["io_used_memory"], &memory["arena_bytes"]], [96, 64, 96]);
    assert_eq!(column(&memory["alive_at_peak"], "name"), json!(["o", "a", "c", "d"]));
}

#[test]
fn unused_inputs_and_outputs_are_alive_once_and_defaults_are_weights() {
    let graph = "(float[4] x, float[100] unused, float[4] d) => (float[2] y) <float[4] d = {1,2,3,4}> {
        s = Add(x, d) a, dropped = Split<num_outputs=2>(s) y = Neg(a) }";
    let report = report(graph, "");
    assert_eq!(report["memory"]["used_memory"], json!([432, 32, 16]));
    assert_eq!(report["profile"]["parameters"], 4);
}

#[test]
fn no_model_is_written_unless_asked_for() {
    let sandbox = Sandbox::with_model(DENSE);
    let summary = sandbox.ok("-p profile m.onnxtxt --dim n=3");
    assert_eq!(std::fs::read_dir(sandbox.path(".")).unwrap().count(), 1);
    assert!(summary.lines().count() <= 24 && summary.contains("MACs       24\n"), "{summary}");
}

#[test]
fn dynamic_dims_give_formulas_and_no_plan() {
    let report = report(DENSE, "");
    assert_eq!([&report["profile"]["macs"], &report["memory"]["peak_bytes"]], ["8*n", "24*n"]);
    assert!(report["memory"]["arena_bytes"]["unknown"].as_str().unwrap().contains("must be pinned"));
    assert_eq!(report["memory"]["buffers"], json!([]));
}

#[test]
fn a_size_that_depends_on_the_data_gets_a_symbol() {
    let report = report("(float[4] x) => (int64[1,k] y) { y = NonZero(x) }", "");
    assert_eq!(report["memory"]["peak_bytes"], "8*_d0 + 16");
    assert_eq!(report["symbols"]["_d0"]["tensor"], "y");
    assert_eq!(report["memory"]["arena_bytes"]["unknown"], "the size of `y` depends on the data");
}

#[test]
fn an_unknown_operator_is_named_and_its_size_is_not_zero() {
    let sandbox =
        with_domain("(float[4] x) => (float[2] y, float[4] z) { a = Neg(x) u = my.Crop(a) y = my.Crop(u) z = Neg(x) }");
    let report = report_of(&sandbox, "");
    let unknown = json!({"unknown": "`u` has no known shape, since the operator my::Crop is unknown"});
    assert_eq!(report["memory"]["used_memory"], json!([32, unknown, unknown, 40]));
    assert_eq!([&report["memory"]["peak_bytes"], &report["memory"]["arena_bytes"]], [&unknown, &unknown]);
    assert_eq!(report["profile"]["coverage"]["share"], 0.5);
    let summary = sandbox.ok("-p profile m.onnxtxt");
    assert!(summary.contains("at least 8") && summary.contains("2 my::Crop: my::Crop has no cost rule"), "{summary}");
}

#[test]
fn a_shared_weight_counts_once_and_hidden_nodes_still_count() {
    let profile = &report(DENSE, "--dim n=3 --set profile.hide=relu")["profile"];
    assert_eq!(column(&profile["nodes"], "parameters"), json!([4, 0, 0]));
    assert_eq!(column(&profile["nodes"], "memory_bytes"), json!([40, 24, 24]));
    assert_eq!(column(&profile["nodes"], "moved_bytes"), json!([64, 64, 72]));
    assert_eq!(profile["shared_weights"], json!([{"name": "w", "parameters": 4, "bytes": 16, "users": ["a", "c"]}]));
    assert_eq!((&profile["flops"], &profile["hidden"]), (&json!(60), &json!(["Relu"])));
    assert!(Sandbox::with_model(DENSE).ok("-p profile m.onnxtxt --set profile.hide=Rellu").contains("`Relu`"));
}

#[test]
fn an_embedding_has_parameters_and_moves_only_its_rows() {
    let graph = "(int64[1] i) => (float[1,2] y) <float[4,2] table = {1,2,3,4,5,6,7,8}> { y = Gather(table, i) }";
    let profile = &report(graph, "")["profile"];
    assert_eq!([&profile["parameters"], &profile["moved_bytes"]], [8, 24]);
}

#[test]
fn a_branch_keeps_its_captures_alive_and_counts_its_own_peak() {
    let graph = "(float[4,4] x, bool c) => (float[4,4] y) {
        a = Neg(x)
        y = If(c) <then_branch = t () => (float[4,4] p) { u = MatMul(a, a) v = MatMul(u, a) p = Add(u, v) },
                   else_branch = e () => (float[4,4] q) { q = MatMul(a, a) }> }";
    let report = report(graph, "");
    assert_eq!(report["memory"]["used_memory"], json!([129, 257]));
    assert_eq!(column(&report["memory"]["buffers"], "name"), json!(["x", "c", "a", "y", "body of y"]));
    assert_eq!(report["profile"]["macs"], 128);
}

#[test]
fn a_loop_counts_each_iteration_if_their_number_is_known() {
    let looping = |condition: &str| {
        format!(
            "(float[4,4] x, bool stop) => (float[4,4] y) <int64 n = {{5}}, bool go = {{1}}> {{
                y = Loop(n, go, x) <body = b (int64 i, bool c, float[4,4] s) => (bool d, float[4,4] t) {{
                    d = Identity({condition}) t = MatMul(s, x) }}> }}"
        )
    };
    assert_eq!(report(&looping("c"), "")["profile"]["macs"], 320);
    let profile = &report(&looping("stop"), "")["profile"];
    assert_eq!(profile["nodes"][0]["macs"]["unknown"], "the number of iterations depends on the data");
    assert_eq!(profile["coverage"]["counted"], 0);
}

#[test]
fn each_call_of_a_function_is_measured_with_its_own_shapes() {
    let sandbox = with_domain(
        "(float[2,2] x, float[4,4] z) => (float[2,2] a, float[4,4] b) { a = my.Cube(x) b = my.Cube(z) }
        <domain: \"my\", opset_import: [\"\": 18]> Cube (v) => (r) { s = MatMul(v, v) r = MatMul(s, v) }",
    );
    let report = report_of(&sandbox, "");
    assert_eq!(column(&report["profile"]["nodes"], "macs"), json!([16, 128]));
    assert_eq!(report["memory"]["used_memory"], json!([112, 208]));
}

#[test]
fn groups_hold_diamonds_and_end_at_forks_and_joins() {
    let graph = "(float[64,64] x, float[64,64] w) => (float[64,64] y) {
        a = MatMul(x, w) s = Sigmoid(a) m = Mul(a, s)
        b = MatMul(m, w) r = Relu(b) c = MatMul(b, w)
        j = Add(r, c) y = Relu(j) }";
    let profile = &report(graph, "--set profile.peak_flops=1e9 --set profile.bandwidth=1e9")["profile"];
    let groups = &profile["groups"];
    assert_eq!(column(groups, "pattern"), json!(["MatMul-Sigmoid-Mul", "MatMul", "Relu", "MatMul", "Add-Relu"]));
    assert_eq!(column(groups, "dependencies"), json!([[], [0], [1], [1], [2, 3]]));
    assert_eq!(column(groups, "bound"), json!(["compute", "compute", "memory", "compute", "memory"]));
    assert_eq!([&groups[0]["external_bytes"], &groups[0]["internal_bytes"]], [3 * 16384, 2 * 16384]);
    assert_eq!(groups[2]["seconds"], 32768.0 / 1e9);
    assert_eq!([&profile["stages"], &profile["widest_stage"]], [4, 2]);
    assert_eq!(profile["critical_path"]["groups"], json!([0, 1, 3, 4]));
}

#[test]
fn wrong_options_are_refused() {
    let sandbox = Sandbox::with_model(DENSE);
    sandbox.fails("-p profile m.onnxtxt --set profile.bandwidth=0", 2, &["above 0"]);
    sandbox.fails("-p profile m.onnxtxt --set plan-memory.alignment=0", 2, &["alignment"]);
}

#[test]
fn buffers_are_aligned_and_named_as_in_the_written_model() {
    let sandbox = Sandbox::with_model("(float[3] x) => (float[3] y) { a = Neg(x) b = Relu(a) y = Identity(b) }");
    sandbox.write(
        "p.json",
        r#"{"version": 1, "passes": ["remove-identities", {"pass": "plan-memory", "alignment": 256}]}"#,
    );
    sandbox.ok("-p p.json m.onnxtxt --report r.json");
    let buffers = &sandbox.json("r.json")["memory"]["buffers"];
    assert_eq!((column(buffers, "name"), column(buffers, "offset")), (json!(["x", "a", "y"]), json!([0, 256, 0])));
}

/// A graph whose nodes grow, shrink and join vectors at random.
fn random_graph(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let nodes = (1..24).map(|index| {
        let (a, b) = (rng.usize(..index), rng.usize(..index));
        match rng.u8(..3) {
            0 => format!("v{index} = Concat<axis=0>(v{a}, v{b})"),
            1 => format!("v{index} = ReduceMax(v{a})"),
            _ => format!("v{index} = Tile(v{a}, k)"),
        }
    });
    format!(
        "(float[4] v0) => (float[?] v22, float[?] v23) <int64[1] k = {{5}}> {{ {} }}",
        nodes.collect::<Vec<_>>().join(" ")
    )
}

#[test]
fn schedule_never_raises_the_peak() {
    let mut lowered = 0;
    for seed in 0..30 {
        let sandbox = Sandbox::with_model(&random_graph(seed));
        let before = report_of(&sandbox, "")["memory"]["peak_bytes"].as_u64().unwrap();
        sandbox.write("p.json", r#"{"version": 1, "passes": ["schedule"]}"#);
        sandbox.ok("-p p.json m.onnxtxt -o m.onnxtxt");
        let after = report_of(&sandbox, "")["memory"]["peak_bytes"].as_u64().unwrap();
        assert!(after <= before, "seed {seed}: from {before} to {after}");
        lowered += usize::from(after < before);
    }
    assert!(lowered >= 20, "only {lowered} peaks were lowered");
}

#[test]
fn a_pool_whose_window_is_larger_than_its_input_has_one_row() {
    let graph = "(float[1,1,1,4] x) => (float[?,?,?,?] y) { y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) }";
    assert_eq!(report(graph, "")["memory"]["peak_bytes"], 24);
}

#[test]
fn only_an_operand_that_is_done_with_is_overwritten() {
    let graph = "(float[4,4] x) => (float[4,4] y, float[4,4] z) {
        a = Relu(x) b = Neg(a) c = Add(b, x) d = Transpose(c) y = Flatten(d) z = Neg(y) }";
    let memory = &report(graph, "--set plan-memory.in_place=true")["memory"];
    let [x, a, b, c, d, y, z]: [u64; 7] = serde_json::from_value(column(&memory["buffers"], "offset")).unwrap();
    assert!(x != a && a == b && b == c && c != d && d == y && y != z, "{memory}");
    assert_eq!([&memory["arena_bytes"], &memory["peak_bytes"]], [128, 192]);
}
