use crate::sandbox::Sandbox;

const MODEL: &str =
    "(float[N,2] x) => (float[N,2] y, float[N,2] z) <float[2] k = {1, 2}, float[2,2] w = {1, 2, 3, 4}> {
    [copy] a = Identity(x) z = MatMul(a, w) y = BatchNormalization(z, k, k, k, k) }";

#[test]
fn logs_are_filtered_by_pass() {
    let sandbox = Sandbox::with_model(MODEL);
    let rewrites = sandbox.run_logging("m.onnxtxt", "remove-identities=debug").stderr;
    assert!(rewrites.contains("identity at Identity `copy`") && !rewrites.contains("fuse-batchnorm"), "{rewrites}");
    let declines = sandbox.run_logging("m.onnxtxt", "fuse-batchnorm=trace").stderr;
    assert!(declines.contains("another user") && !declines.contains("`copy`"), "{declines}");
    assert_eq!(sandbox.run("m.onnxtxt").stderr, "");
}

#[test]
fn the_model_can_be_seen_after_each_pass() {
    let sandbox = Sandbox::with_model(MODEL);
    assert!(sandbox.ok("m.onnxtxt --print-after dead-code").contains("y = BatchNormalization"));
    let changes = sandbox.ok("m.onnxtxt --print-after all --print-diff --dump-dir dump --trace trace.json");
    assert!(changes.contains("+  z = MatMul(x, w)") && !changes.contains("# after dead-code"), "{changes}");
    assert!(sandbox.ok("inspect dump/000-input.onnx").contains("Identity 1"));
    let mut dumps = std::fs::read_dir(sandbox.path("dump")).unwrap().map(|entry| entry.unwrap().file_name());
    let dump = dumps.find(|name| name.to_string_lossy().ends_with("-remove-identities.onnx")).unwrap();
    assert!(!sandbox.ok(&format!("inspect dump/{}", dump.display())).contains("Identity"));
    let trace = sandbox.json("trace.json");
    assert!(trace.as_array().unwrap().iter().any(|event| event["name"] == "fold-constants"));
}

#[test]
fn a_failing_pass_leaves_a_command_that_fails_alike() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox
        .write("p.json", r#"{"version": 1, "passes": ["remove-identities", {"pass": "extract", "outputs": ["a"]}]}"#);
    let failure = sandbox.run("-p p.json m.onnxtxt");
    assert!(failure.code == Some(1) && failure.stderr.contains("`extract` failed"), "{}", failure.stderr);
    let (_, arguments) = failure.stderr.lines().last().unwrap().split_once(" -p ").unwrap();
    sandbox.fails(&format!("-p {arguments}"), 1, &["`extract` failed", "no tensor `a`"]);
    let before = std::path::Path::new(arguments.split_whitespace().nth(1).unwrap());
    assert!(sandbox.ok(&format!("inspect {}", before.display())).contains("2 nodes"));
    std::fs::remove_dir_all(before.parent().unwrap()).unwrap();
}

#[test]
fn inspect_gives_a_script_the_interface_the_weights_and_the_faults() {
    let sandbox = Sandbox::with_model(
        "(float[n, ?, 3] x) => (float[] y) <float[2] w = {1, 2}> { [bad] a = Add(x, w) y = Odd(a) }",
    );
    let summary: serde_json::Value = serde_json::from_str(&sandbox.ok("inspect m.onnxtxt --json")).unwrap();
    assert_eq!(summary["inputs"][0]["shape"], serde_json::json!(["n", null, 3]));
    assert!(summary["outputs"][0]["shape"].is_null());
    assert_eq!(summary["weights"][0]["bytes"], 8);
    assert_eq!(summary["operators"][1], serde_json::json!({"operator": "Odd", "nodes": 1, "known": false}));
    assert_eq!(summary["faults"][0]["node"], "Add `bad`");
    sandbox.fails("inspect m.onnxtxt --json --text", 2, &["--json", "--text"]);
}

#[test]
fn diff_sees_through_names_but_not_through_weights() {
    let sandbox = Sandbox::with_model(MODEL);
    let text = sandbox.read("m.onnxtxt");
    sandbox.write("renamed.onnxtxt", text.replace(" a =", " b =").replace("(a,", "(b,"));
    assert!(sandbox.ok("diff m.onnxtxt renamed.onnxtxt").contains("same"));
    sandbox.write("changed.onnxtxt", text.replace("3, 4", "3, 5"));
    let run = sandbox.run("diff m.onnxtxt changed.onnxtxt");
    assert_eq!(run.code, Some(1));
    assert!(run.stdout.contains("3.0, 5.0") && !run.stdout.contains("BatchNormalization"), "{}", run.stdout);
}

#[test]
fn shells_get_completions() {
    assert!(Sandbox::new().ok("completions bash").contains("--print-after"));
}
