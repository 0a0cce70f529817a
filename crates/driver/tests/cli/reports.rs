//! The formats of `--report`.

use crate::sandbox::Sandbox;

const HOSTILE: &str = r#"(float[2] x) => (float[2] y) {
    ["</script><script>alert(1)</script>"] a = Neg(x)
    ["=cmd()"] b = Neg(a)
    ["a,\"b\""] y = Neg(b) }"#;

fn records(text: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect()
}

#[test]
fn names_stay_text_in_every_format() {
    let sandbox = Sandbox::with_model(HOSTILE);
    sandbox.ok("-p profile m.onnxtxt --report r.json --report r.CSV --report r.txt --report r.html");
    let names: Vec<String> = records(&sandbox.read("r.CSV")).iter().map(|row| row[0].into()).collect();
    assert_eq!(names, ["</script><script>alert(1)</script>", "'=cmd()", "a,\"b\"", "Total"]);
    assert_eq!(sandbox.json("r.json")["profile"]["nodes"][2]["name"], "a,\"b\"");
    assert!(sandbox.read("r.txt").contains("\n=cmd() "));
    let page = sandbox.read("r.html");
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    assert!(!data.contains('<'));
    assert_eq!(serde_json::from_str::<serde_json::Value>(data).unwrap(), sandbox.json("r.json"));
}

#[test]
fn a_name_cannot_steer_the_terminal_or_a_table() {
    let name = "\"a\u{1b}[2J\u{202e}\u{2066}\u{7}\"";
    let sandbox = Sandbox::with_model(&format!("(float[N] {name}) => (float[N] y) {{ [{name}] y = Neg({name}) }}"));
    let commands =
        ["-p profile m.onnxtxt --report - --report r.csv", "inspect m.onnxtxt --text", "-p tensorrt m.onnxtxt"];
    for shown in commands.map(|command| sandbox.ok(command)).into_iter().chain([sandbox.read("r.csv")]) {
        assert!(shown.contains("[2J") && !shown.contains(['\u{1b}', '\u{202e}', '\u{2066}', '\u{7}']), "{shown}");
    }
}

#[test]
fn any_pipeline_has_reports() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { a = Identity(x) y = Neg(a) }");
    sandbox.ok("m.onnxtxt --report r.json --report r.csv --report r.txt --report r.html");
    let operators = serde_json::json!([{"operator": "Identity", "before": 1, "after": 0}, {"operator": "Neg", "before": 1, "after": 1}]);
    assert_eq!(sandbox.json("r.json")["operators"], operators);
    assert!(records(&sandbox.read("r.csv")).iter().any(|row| &row[0] == "remove-identities"));
    assert!(sandbox.read("r.txt").contains("Identity") && sandbox.read("r.html").contains("<title>m.onnxtxt"));
}

#[test]
fn tensors_that_a_rewrite_made_have_labels() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { y = Mish(x) }");
    sandbox.ok("-p tensorrt m.onnxtxt --set legalize.avoid=Mish --skip fuse-patterns --report r.json");
    let alive = sandbox.json("r.json")["memory"]["alive_at_peak"].to_string();
    assert!(alive.contains("result of Tanh") && !alive.contains(r#""""#), "{alive}");
}

#[test]
fn an_unknown_format_is_refused_before_the_model_is_read() {
    Sandbox::new().fails("missing.onnx --report r.pdf", 2, &["r.pdf", ".html"]);
}
