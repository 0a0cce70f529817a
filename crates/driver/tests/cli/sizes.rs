//! The sizes that the verdict finds, and dims that are named by formulas.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const DECODER: &str = r#"(float[1,seq,4] x, float[1,past,4] cache, float[1,"past + seq"] mask)
    => (float[1,?,4] present, float[1,?] m) <int64 zero = {0}, int64 one = {1}> {
  present = Concat<axis = 1>(cache, x) s = Shape(present) n = Gather(s, one) r = Range(zero, n, one)
  m = Gather<axis = 1>(mask, r) }"#;

/// Its mask is as long as the cache and the new tokens, whatever its name says.
const STALE: &str = r#"(float[1,seq] x, float[1,past] cache, float[1,"past + 1"] mask)
    => (float[1,?] present, float[1,?] y) { present = Concat<axis = 1>(cache, x) y = Add(present, mask) }"#;

fn verdict(model: &str, flags: &str) -> Value {
    let sandbox = Sandbox::with_model(model);
    sandbox.ok(&format!("-p tensorrt m.onnxtxt -o out.onnx --report r.json {flags}"));
    sandbox.json("r.json")["verdict"].clone()
}

fn sizes(model: &str) -> Value {
    verdict(model, "")["sizes"].clone()
}

#[test]
fn an_axis_is_at_least_as_long_as_a_top_k_asks() {
    let model = "(float[B,N] x) => (float[B,300] y) <int64[1] k = {300}> { y, i = TopK(x, k) }";
    assert_eq!(sizes(model), json!({"B": [1, 1, 8], "N": [300, 300, 1024]}));
    let refused = verdict(model, r#"--set verdict.sizes={"N":[200,300,400]}"#);
    assert_eq!(refused["accepted"], "refused");
    assert!(refused["refusals"][0]["reason"].as_str().unwrap().contains("it asks for 300 of 200"), "{refused}");
}

#[test]
fn a_reshape_divides_its_input() {
    let model = "(float[N] x) => (float[?,7] y) <int64[2] s = {-1, 7}> { y = Reshape(x, s) }";
    assert_eq!(sizes(model), json!({"N": [7, 259, 1022]}));
}

#[test]
fn two_dims_share_a_fixed_number_of_elements() {
    let found = sizes("(float[1,H,W] x, float[36,2] w) => (float[1,2] y) { f = Flatten(x) y = MatMul(f, w) }");
    assert_eq!(found, json!({"H": [6, 6, 6], "W": [6, 6, 6]}));
}

#[test]
fn a_size_that_the_graph_fixes_is_declared_or_else_given() {
    let model = "(float[2,N] x, float[3,2] w) => (float[2,2] y) { y = MatMul(x, w) }";
    assert_eq!(verdict(model, "")["commands"], json!(["trtexec --onnx=out.onnx --saveEngine=out.engine"]));
    let found = verdict(model, "--skip pinned-input");
    assert!(found["commands"][0].as_str().unwrap().ends_with("--maxShapes=x:2x3"), "{found}");
}

#[test]
fn positions_stay_inside_their_table() {
    let model = "(float[1,S] x, float[300] table) => (float[1,S] y) <int64 zero = {0}, int64 one = {1}> {
      s = Shape(x) n = Gather(s, one) r = Range(zero, n, one) p = Gather(table, r) y = Add(x, p) }";
    assert_eq!(sizes(model), json!({"S": [1, 256, 300]}));
}

#[test]
fn a_flattened_mask_is_as_long_as_the_cache_and_the_new_tokens() {
    let model = "(float[B,seq] x, float[B,past] cache, float[B,total] mask) => (float[B,?] present, float[B,?] y)
      <int64 zero = {0}, int64 one = {1}, int64[1] inner = {1}, int64[1] flat = {-1}> {
      present = Concat<axis = 1>(cache, x) s = Shape(present) rows = Gather(s, zero) n = Gather(s, one)
      width = Shape<start = 1>(mask) row = Range(zero, rows, one) column = Range(zero, n, one)
      tall = Unsqueeze(row, inner) starts = Mul(tall, width) at = Add(column, starts)
      table = Reshape(mask, flat) y = Gather(table, at) }";
    let found = sizes(model);
    assert_eq!((&found["past"], &found["total"]), (&json!([0, 256, 1024]), &json!([1, 512, 2048])));
    assert!(Sandbox::with_model(model).ok("m.onnxtxt --verify").contains("Verified"));
}

#[test]
fn the_values_of_a_shape_input_fit_the_data() {
    let found = sizes("(float[4,6] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }");
    let product = |point: usize| found["s[0]"][point].as_i64().unwrap() * found["s[1]"][point].as_i64().unwrap();
    assert_eq!([0, 1, 2].map(product), [24; 3]);
}

#[test]
fn a_limit_is_judged_at_the_greatest_size() {
    let model = "(float[1,H,W] x) => (int64[1,?] order) {
      f = Flatten(x) k = Shape<start = 1>(f) sorted, order = TopK(f, k) }";
    let found = sizes(model);
    assert!(found["H"][2].as_i64().unwrap() * found["W"][2].as_i64().unwrap() <= 3840, "{found}");
    let refused = verdict(model, r#"--set verdict.sizes={"H":[1,2,80],"W":[1,2,80]}"#);
    assert_eq!((&refused["accepted"], &refused["commands"]), (&json!("refused"), &json!([])));
    let reason = refused["refusals"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("at the greatest sizes, input 1 holds 6400"), "{reason}");
}

#[test]
fn a_dim_without_a_name_is_given_by_its_position() {
    let found = verdict("(float[2,?] x) => (float[2,?] y) { y = Relu(x) }", r#"--set verdict.sizes={"x[1]":[2,3,4]}"#);
    assert_eq!(found["sizes"], json!({"x[1]": [2, 3, 4]}));
}

#[test]
fn a_mask_is_as_long_as_its_formula_and_a_prompt_has_no_past() {
    let wanted = json!({"seq": [1, 256, 1024], "past": [0, 256, 1024], "past + seq": [1, 512, 2048]});
    assert_eq!(sizes(DECODER), wanted);
}

#[test]
fn a_stale_formula_gives_way_to_the_graph() {
    assert_eq!(sizes(STALE)["past + 1"], json!([1, 512, 2048]));
    let sandbox = Sandbox::with_model(STALE);
    sandbox.ok("m.onnxtxt --dim past=3 -o out.onnxtxt");
    assert!(sandbox.read("out.onnxtxt").contains(r#""past + 1"] mask"#));
}

#[test]
fn a_formula_follows_the_pins_and_is_spelled_in_reports() {
    let sandbox = Sandbox::with_model(DECODER);
    for (flags, mask) in [
        ("", r#"[1,"past + seq"] mask"#),
        ("--dim past=3", r#"[1,"seq + 3"] mask"#),
        ("--dim past=3 --dim seq=2", "[1,5] mask"),
        ("--dim past=3 --dim seq=2 --input-shape mask:1x9", "[1,9] mask"),
    ] {
        sandbox.ok(&format!("m.onnxtxt -o out.onnxtxt {flags}"));
        assert!(sandbox.read("out.onnxtxt").replace(", ", ",").contains(mask), "{}", sandbox.read("out.onnxtxt"));
    }
    sandbox.ok("-p profile m.onnxtxt --report r.json");
    let memory = sandbox.json("r.json")["memory"]["io_used_memory"].to_string();
    assert!(memory.contains("past") && !memory.contains("_d"), "{memory}");
}

#[test]
fn no_rewrite_relies_on_a_formula() {
    let sandbox = Sandbox::with_model(
        r#"(float[past] cache, float["past + 1"] mask) => (int64[1] y) { a = Shape(mask) b = Shape(cache) y = Sub(a, b) }"#,
    );
    sandbox.ok("m.onnxtxt -o out.onnxtxt");
    assert!(sandbox.read("out.onnxtxt").contains("Sub"));
}

#[test]
fn what_a_branch_demands_counts_unless_the_sizes_skip_it() {
    let chosen_by_data = "(float[B,4] x, float[2,C,4] state, bool c) => (float[2,?,4] y) {
      y = If(c) <then_branch = a () => (float[2,?,4] p) { p = Add(x, state) },
                 else_branch = b () => (float[2,?,4] q) { q = Mul(x, state) }> }";
    let found = sizes(chosen_by_data);
    assert_eq!(found["B"], found["C"]);
    let chosen_by_size = "(float[2,T] x) => (float y) <int64[1] one = {1}> {
      t = Shape<start = 1>(x) single = Equal(t, one)
      y = If(single) <then_branch = a () => (float p) { s = Squeeze(x, one) p = ReduceMin<keepdims = 0>(s) },
                      else_branch = b () => (float q) { q = ReduceMax<keepdims = 0>(x) }> }";
    assert_eq!(sizes(chosen_by_size), json!({"T": [1, 256, 1024]}));
}

#[test]
fn a_norm_is_as_wide_as_its_scale() {
    let model = "(float[2,N] x, float[3000] scale) => (float[2,N] y) { y = LayerNormalization(x, scale) }";
    assert_eq!(sizes(model), json!({"N": [3000, 3000, 3000]}));
}

#[test]
fn no_engine_gets_a_tensor_of_unknown_rank() {
    let model = "(float[B,1,T] x) => (float[B,T] y) { r = Relu(x) s = Squeeze(r) y = Sigmoid(s) }";
    let found = verdict(model, "");
    assert_eq!((&found["accepted"], found["commands"].as_array().unwrap().len()), (&json!("in-parts"), 1));
    assert_eq!(verdict("(float[] x) => (float[] y) { y = Relu(x) }", "")["accepted"], "refused");
}

#[test]
fn a_stock_plugin_belongs_to_the_targets_that_have_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.onnxtxt",
        r#"<ir_version: 8, opset_import: ["": 13, "mine": 1]>
        main (float[1,9,4] b, float[1,9,3] s) => (int32[1,1] n, float[1,5,4] kept, float[1,5] best, int32[1,5] c) {
          n, kept, best, c = mine.EfficientNMS_TRT<max_output_boxes = 5>(b, s) }"#,
    );
    assert!(sandbox.ok("-p tensorrt m.onnxtxt").contains("accepts the whole model"));
    assert!(sandbox.ok("-p tensorrt m.onnxtxt --target tensorrt-rtx").contains("has no mine::EfficientNMS_TRT"));
}

#[test]
fn a_model_that_runs_only_on_nothing_gets_no_command() {
    let model = "(float[N] x) => (float[?] y) { two = Concat<axis = 0>(x, x) three = Concat<axis = 0>(two, x) y = Add(two, three) }";
    let refused = verdict(model, "");
    assert_eq!((&refused["accepted"], &refused["commands"]), (&json!("refused"), &json!([])));
    assert!(refused["refusals"][0]["reason"].as_str().unwrap().contains("leave an input empty"), "{refused}");
}
