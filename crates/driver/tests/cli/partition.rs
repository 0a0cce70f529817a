use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const CHAIN: &str = "(float[N,4] x) => (float[N,4] y) { a = Relu(x) b = Softmax(a) y = Add(a, b) }";
const CONFIG: &str = "model_path = 'm.onnxtxt'\noutput_dir = 'out'\n";

fn split(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    sandbox.ok(&format!("-p partition m.onnxtxt -o out.onnx --verify {flags}"));
    sandbox.json("out.parts/partition.json")["parts"].as_array().unwrap().clone()
}

fn operators(parts: &[Value]) -> Vec<String> {
    let names = |part: &Value| part["operators"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    parts.iter().map(|part| format!("{}{}", if part["supported"] == true { "+" } else { "-" }, names(part))).collect()
}

fn files(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(sandbox.path(folder)).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_blacklist_gives_parts_with_their_figures_and_reasons() {
    let sandbox = Sandbox::with_model(CHAIN);
    let parts = split(&sandbox, "--set partition.unsupported=softmax,Erf --report r.json");
    assert_eq!(operators(&parts), ["+Relu", "-Softmax", "+Add"]);
    assert_eq!((&parts[2]["inputs"], &parts[2]["outputs"]), (&json!(["a", "b"]), &json!(["y"])));
    assert_eq!((&parts[2]["input_bytes"], &parts[2]["peak_bytes"]), (&json!("32*N"), &json!("48*N")));
    let report = &sandbox.json("r.json")["partition"];
    assert_eq!(report["crossing_bytes"], "48*N");
    assert_eq!(report["unsupported"][0]["reason"], "the target has no Softmax");
    assert!(sandbox.ok("compare m.onnxtxt out.parts").starts_with("Same"));
    assert!(sandbox.ok("run out.parts --dim N=3").contains("y: float[3"));
}

#[test]
fn a_whitelist_is_the_other_way_to_say_it() {
    let parts = split(&Sandbox::with_model(CHAIN), "--set partition.supported=Relu");
    assert_eq!(operators(&parts), ["+Relu", "-Add Softmax"]);
}

#[test]
fn neutral_operators_go_where_they_save_parts() {
    let sandbox = Sandbox::with_model("(float[4] x) => (float[4] y) { a = Erf(x) b = Neg(a) y = Erf(b) }");
    sandbox.write("c.toml", format!("{CONFIG}unsupported_ops = ['Erf']\nidentity_ops = ['Neg']"));
    sandbox.ok("partition c.toml");
    assert_eq!(operators(sandbox.json("out/partition.json")["parts"].as_array().unwrap()), ["-Erf Neg"]);
}

#[test]
fn small_islands_return_to_the_fallback_side() {
    let sandbox = Sandbox::with_model(
        "(float[64,64] x) => (float[64,64] y) { a = MatMul(x, x) b = Erf(a) c = Neg(b) y = Erf(c) }",
    );
    let with = |option: &str| operators(&split(&sandbox, &format!("--set partition.unsupported=Erf {option}")));
    assert_eq!(with(""), ["+MatMul", "-Erf", "+Neg", "-Erf"]);
    assert_eq!(with("--set partition.min_flops_per_byte=1"), ["+MatMul", "-Erf Neg"]);
    sandbox.ok("-p partition m.onnxtxt -o out.onnx --set partition.unsupported=Erf --set partition.min_nodes=2");
    assert!(!sandbox.path("out.parts").exists());
}

#[test]
fn odd_outputs_captures_defaults_and_functions_survive() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 8, opset_import: ["": 18, "local": 1]>
        main (float[2] x, bool c, float[2] unused, float[2] d) => (float[2] x, float[2] k, float[2] a, float[2] y)
        <float[2] k = {1, 2}, float[2] d = {3, 4}> {
          a = local.Outer(x)
          b = If(c) <then_branch = t () => (float[2] p) { p = Erf(a) }, else_branch = e () => (float[2] q) { q = Mul(a, d) }>
          dead = Neg(b)
          also_dead = Erf(dead)
          y = Sum(b, d, k)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]> Outer (v) => (w) { w = local.Inner(v) }
        <domain: "local", opset_import: ["": 18]> Inner (v) => (w) { w = Sigmoid(v) }"#,
    );
    let parts = split(&sandbox, "--set partition.unsupported=Erf");
    assert_eq!(operators(&parts), ["+local::Outer", "-If", "+Neg Sum", "-Erf"]);
    assert_eq!(parts[1]["inputs"], json!(["c", "a"]));
    assert!(sandbox.ok("compare m.onnxtxt out.parts").starts_with("Same"));
    assert!(sandbox.ok("compare out.parts m.onnxtxt").starts_with("Same"));
    assert_eq!(operators(&split(&sandbox, "--set partition.unsupported=Sigmoid"))[0], "-local::Outer");
}

#[test]
fn a_size_reaches_tensorrt_as_an_integer() {
    let sandbox = Sandbox::with_model(
        "(float[4,4] x) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
          d = Det(m) e = Abs(d) f = Ceil(e) n = Cast<to = 7>(f) y = Range(zero, n, one)
          m = MatMul(x, x) }",
    );
    let parts = split(&sandbox, "--target tensorrt-rtx");
    assert_eq!(operators(&parts), ["+MatMul", "-Abs Cast Ceil Det", "+Range"]);
    assert_eq!(parts[2]["inputs"], json!(["n"]));
}

#[test]
fn known_axes_stay_known_across_a_cut() {
    let sandbox = Sandbox::with_model(
        "(float[4] x) => (float[4,1] y) <int64[1] k = {-2}> { axes = BitwiseNot(k) y = Unsqueeze(x, axes) }",
    );
    assert_eq!(split(&sandbox, "--target tensorrt-11")[1]["inputs"], json!(["x"]));
}

#[test]
fn a_rerun_leaves_no_stale_part_and_keeps_the_users_files() {
    let sandbox = Sandbox::with_model(CHAIN);
    sandbox.write("c.toml", format!("{CONFIG}model_name = 'first'\nunsupported_ops = ['Softmax']"));
    sandbox.ok("partition c.toml");
    sandbox.write("out/subgraph_7.onnx", "the user's");
    sandbox.write("c.toml", format!("{CONFIG}unsupported_ops = []"));
    sandbox.ok("partition c.toml");
    let left = ["m.dot", "m_summary.dot", "m_summary.xml", "partition.json", "subgraph_0.onnx", "subgraph_7.onnx"];
    assert_eq!(files(&sandbox, "out"), left);

    split(&sandbox, "--set partition.unsupported=Softmax");
    sandbox.write("out.parts/notes.txt", "the user's");
    sandbox.ok("m.onnxtxt -o out.onnx");
    assert_eq!(files(&sandbox, "out.parts"), ["notes.txt"]);
}

#[test]
fn parts_never_replace_the_model_that_was_read() {
    let sandbox = Sandbox::with_model(CHAIN);
    split(&sandbox, "--set partition.unsupported=Softmax");
    sandbox.write("c.toml", "model_path = 'out.parts/subgraph_2.onnx'\noutput_dir = 'out.parts'\nunsupported_ops = []");
    sandbox.fails("partition c.toml", 1, &["subgraph_2.onnx", "choose another folder"]);
    sandbox.ok("compare m.onnxtxt out.parts");
}

#[test]
fn a_wrong_config_is_explained() {
    let sandbox = Sandbox::with_model(CHAIN);
    for (lines, phrase) in [
        ("unsuported_ops = []", "did you mean `unsupported_ops`?"),
        ("unsupported_ops = ['Sotfmax']", "did you mean `Softmax`?"),
        ("unsupported_ops = [1]", "must be a list of strings"),
        ("", "`unsupported_ops` is missing"),
        ("unsupported_ops = []\nmodel_name = '../up'", "cannot be `../up`"),
        ("unsupported_ops = []\nmodel_type = 'tf'", "only `onnx`"),
        ("unsupported_ops = []\ntest_data_input = 'i.pb'", "go together"),
    ] {
        sandbox.write("c.toml", format!("{CONFIG}{lines}"));
        sandbox.fails("partition c.toml", 2, &[phrase]);
    }
    assert!(!sandbox.path("out").exists());
    sandbox.write(
        "c.toml",
        "\u{feff}Model_Path = ' m.onnxtxt '\r\nunsupported_ops = [' SOFTMAX ', 'Input_Placeholder']\r\n",
    );
    assert!(sandbox.ok("partition c.toml").contains("Parts: 3"));
    assert!(sandbox.path("m.parts/subgraph_2.onnx").exists());
}

#[test]
fn test_data_is_compared_with_the_chained_parts() {
    let sandbox = Sandbox::with_model("() => (float[2] data) <float[2] k = {1, -2}> { data = Identity(k) }");
    sandbox.ok("run m.onnxtxt -o in");
    let sandbox_model =
        "<ir_version: 8, opset_import: [\"\": 18]> g (float[2] x) => (float[2] y) { a = Relu(x) y = Erf(a) }";
    sandbox.write("m.onnxtxt", sandbox_model);
    sandbox.ok("run m.onnxtxt --input x=1,-2 -o expected");
    let config = |output| {
        format!("{CONFIG}unsupported_ops = ['Erf']\ntest_data_input = 'in/output_0.pb'\ntest_data_output = '{output}'")
    };
    sandbox.write("c.toml", config("expected/output_0.pb"));
    assert!(sandbox.ok("partition c.toml").contains("Tested"));
    sandbox.write("c.toml", config("in/output_0.pb"));
    sandbox.fails("partition c.toml", 1, &["`y` is off by"]);
}

#[test]
fn names_stay_text_in_the_drawings() {
    let sandbox =
        Sandbox::with_model(r#"(float[4] x) => (float[4] y) { ["a\"];<b>"] "<t>&" = Relu(x) y = Erf("<t>&") }"#);
    split(&sandbox, "--set partition.unsupported=Erf");
    assert!(sandbox.read("out.parts/m_summary.xml").contains(r#"<data key="tensor">&lt;t&gt;&amp;</data>"#));
    assert!(sandbox.read("out.parts/m.dot").contains(r#"label="Relu\na\"];<b>"]"#));
}

/// Whether the nodes from `placed.len()` on fit into this many parts, in any order of sides.
fn fits(nodes: &[(bool, Vec<usize>)], parts: usize, placed: &mut Vec<usize>) -> bool {
    let Some((side, operands)) = nodes.get(placed.len()) else { return true };
    let earliest = operands.iter().filter_map(|value| Some(placed[value.checked_sub(1)?])).max().unwrap_or(0);
    (earliest..parts).any(|part| {
        let mixes = placed.iter().zip(nodes).any(|(&other, (other_side, _))| other == part && other_side != side);
        placed.push(part);
        let works = !mixes && fits(nodes, parts, placed);
        placed.pop();
        works
    })
}

#[test]
fn random_models_split_into_the_fewest_parts_with_equal_results() {
    const OPERATORS: [(&str, usize); 6] = [("Tanh", 1), ("Neg", 1), ("Abs", 1), ("Add", 2), ("Mul", 2), ("Sum", 3)];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..40 {
        let blacklist: Vec<&str> = OPERATORS.iter().map(|each| each.0).filter(|_| random.bool()).collect();
        let (count, mut text, mut nodes) = (random.usize(2..=8), String::new(), Vec::new());
        for index in 1..=count {
            let (operator, arity) = OPERATORS[random.usize(..OPERATORS.len())];
            let operands: Vec<usize> = (0..arity).map(|_| random.usize(index.saturating_sub(3)..index)).collect();
            let list: Vec<String> = operands.iter().map(|value| format!("v{value}")).collect();
            text += &format!("v{index} = {operator}({}) ", list.join(", "));
            nodes.push((blacklist.contains(&operator), operands));
        }
        let inner = random.usize(..count);
        let sandbox =
            Sandbox::with_model(&format!("(float[N] v0) => (float[N] v{inner}, float[N] v{count}) {{ {text} }}"));
        sandbox.write("c.toml", format!("{CONFIG}unsupported_ops = {blacklist:?}"));
        sandbox.ok("partition c.toml");
        // Reading the folder fails if a part needs a tensor that no earlier one gives.
        sandbox.ok("compare m.onnxtxt out --tolerance 0");
        let fewest = (1..).find(|&parts| fits(&nodes, parts, &mut Vec::new()));
        assert_eq!(
            sandbox.json("out/partition.json")["parts"].as_array().map(Vec::len),
            fewest,
            "{blacklist:?} {text}"
        );
    }
}
