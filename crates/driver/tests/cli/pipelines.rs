use crate::sandbox::Sandbox;

const MODEL: &str = "(float[N] x) => (float[N] y) { [copy] a = Identity(x) b = Relu(a) unused = Neg(b) y = Abs(b) }";

fn fails_with_pipeline(pipeline: &str, phrases: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("p.json", pipeline);
    sandbox.fails("-p p.json missing.onnx", 2, phrases);
}

#[test]
fn a_wrong_pipeline_is_refused_before_the_model_is_read() {
    fails_with_pipeline(
        "{\"version\": 1, \"passes\": [\n\"dead-code\",\n\"fold-constant\"]}",
        &["p.json", "line 3", "`fold-constants`?"],
    );
    fails_with_pipeline(
        "{\"version\": 1, \"passes\": [{\"pass\": \"fold-constants\",\n\"max_grwth\": 1}]}",
        &["line 2", "`max_growth`?"],
    );
    fails_with_pipeline(
        "{\"version\": 1, \"passes\": [{\"pass\": \"fold-constants\",\n\"max_growth\": \"a\"}]}",
        &["line 2", "max_growth"],
    );
    fails_with_pipeline(
        "{\"version\": 1, \"passes\": [{\"pass\": \"saturate\",\n\"float\": \"fast\"}]}",
        &["line 2", r#""rounding" or "exact""#],
    );
    fails_with_pipeline(r#"{"version": 1, "pases": []}"#, &["`passes`?"]);
    fails_with_pipeline(r#"{"version": 2, "passes": []}"#, &["version 1, not 2"]);
    fails_with_pipeline(r#"{"version": 1, "passes": [{"repeat": ["dead-code"]}]}"#, &["at_most"]);
    fails_with_pipeline("{\n\"version\": 1,,}", &["line 2"]);
}

#[test]
fn wrong_flags_get_the_nearest_name() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox.fails("-p simplfy m.onnxtxt", 2, &["`simplify`?"]);
    sandbox.fails("m.onnxtxt --skip identty", 2, &["`identity`?"]);
    sandbox.fails("m.onnxtxt --set fold-constants.growth=1", 2, &["`max_growth`?"]);
    sandbox.fails("m.onnxtxt --stop-after deadcode", 2, &["`dead-code`?"]);
    sandbox.fails("m.onnxtxt --protect cpy", 1, &["`copy`?"]);
    assert!(!sandbox.path("m.opt.onnx").exists());
}

#[test]
fn a_second_word_gets_what_was_probably_meant() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox.fails("m.onnxtxt out.onnx", 2, &["out.onnx, put -o before it"]);
    sandbox.fails("chek m.onnxtxt", 2, &["no command `chek`; did you mean `check`?"]);
    sandbox.fails("-v inspect m.onnxtxt", 2, &["`inspect` must come first"]);
}

#[test]
fn flags_that_would_mislead_or_destroy_are_refused() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox.fails("m.onnxtxt --tolerance 0.1", 2, &["without --verify"]);
    sandbox.fails("m.onnxtxt --verify --tolerance nan", 2, &["0 or more"]);
    sandbox.fails("m.onnxtxt -o - --report -", 2, &["standard output"]);
    sandbox.fails("m.onnxtxt -o - --print-after all", 2, &["standard output"]);
    sandbox.fails("m.onnxtxt --trace m.onnxtxt", 2, &[".json"]);
    assert!(sandbox.read("m.onnxtxt").contains(MODEL));
}

#[test]
fn a_pass_that_lacks_an_option_or_a_target_is_a_wrong_pipeline() {
    let sandbox = Sandbox::with_model(MODEL);
    for pass in ["extract", "rename", "replace-region", "rewrite", "partition", "legalize", "verdict"] {
        sandbox.fails(&format!("-p {pass} m.onnxtxt"), 2, &[pass, "it needs"]);
    }
    sandbox.fails("-p modernize m.onnxtxt --set raise-opset.to=99", 2, &["not 99"]);
}

#[test]
fn only_a_pipeline_that_says_so_writes_no_model() {
    let sandbox = Sandbox::with_model(MODEL);
    assert!(!sandbox.ok("-p profile m.onnxtxt").contains("Wrote") && !sandbox.path("m.opt.onnx").exists());
    assert!(sandbox.ok("-p infer-shapes m.onnxtxt").contains("Wrote m.opt.onnx"));
}

#[test]
fn a_pipeline_saved_on_windows_runs_and_is_reported() {
    let sandbox = Sandbox::with_model(MODEL);
    sandbox.write(
        "p.json",
        "\u{feff}{\"version\": 1, \"float\": \"Exact \",\r\n\"passes\": [\" Dead-Code\", \"remove-identities\"]}\r\n",
    );
    assert!(sandbox.ok("-p p.json m.onnxtxt --report r.json").contains("4 -> 2 nodes"));
    let report = sandbox.json("r.json");
    assert_eq!(report["version"], 1);
    assert_eq!(report["passes"][1]["name"], "remove-identities");
    assert_eq!(report["passes"][1]["nodes_before"], 3);
    assert_eq!(report["passes"][1]["rules"]["identity"], 1);
    assert!(sandbox.path("m.opt.onnx").exists());
}

#[test]
fn passes_rules_and_nodes_can_be_left_out() {
    let sandbox = Sandbox::with_model(MODEL);
    for flags in ["--skip identity", "--skip remove-identities", "--stop-after dead-code", "--protect copy"] {
        sandbox.ok(&format!("m.onnxtxt -o out.onnxtxt {flags}"));
        assert!(sandbox.read("out.onnxtxt").contains("Identity"), "{flags}");
    }
    sandbox.ok("m.onnxtxt -o out.onnxtxt");
    assert!(!sandbox.read("out.onnxtxt").contains("Identity"));
}

#[test]
fn the_documented_path_works_outside_a_checkout() {
    let run = Sandbox::with_model(MODEL).run("-p pipelines/tensorrt.json m.onnxtxt");
    assert_eq!(run.code, Some(0));
    assert!(run.stderr.contains("built-in pipeline `tensorrt`"));
}

#[test]
fn an_old_opset_passes_through_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("m.onnxtxt", format!("<ir_version: 3, opset_import: [\"\": 6]> main {MODEL}"));
    assert!(sandbox.run("m.onnxtxt -o out.onnxtxt").stderr.contains("opset 6"));
    assert!(sandbox.read("out.onnxtxt").contains("Neg"));
}

#[test]
fn a_model_with_a_graph_as_a_default_passes_through_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 9, opset_import: ["": 18, "local": 1]> g (float x, bool c) => (float y) { y = local.F(x, c) }
        <domain: "local", opset_import: ["": 18, "local": 1]> F <b = branch () => (float r) { r = local.G(p) }> (p, d) => (q) {
            q = If<then_branch: graph = @b, else_branch: graph = @b>(d) }
        <domain: "local", opset_import: ["": 18]> G (p) => (q) { q = Neg(p) }"#,
    );
    assert!(sandbox.run("m.onnxtxt -o out.onnx").stderr.contains("a default of the function local::F"));
    assert_eq!(surgec_frontend_onnx::load(&sandbox.path("out.onnx")).unwrap().functions().len(), 2);
}
