//! What the commands do for a model with layers and a key-value cache.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Four layers of equal weights, each of which widens its input and reads a size from the table's rows.
fn layered() -> Sandbox {
    let numbers = |count: usize| (0..count).map(|at| format!("0.{}", at % 7)).collect::<Vec<_>>().join(", ");
    let mut weights = format!("float[8,4] table = {{{}}}", numbers(32));
    let mut nodes = String::from("x0 = Gather(table, ids)\nshape = Shape(x0)\n");
    for layer in 0..4 {
        weights += &format!(", float[4,16] up{layer} = {{{0}}}, float[16,4] down{layer} = {{{0}}}", numbers(64));
        nodes += &format!(
            "wide{layer} = MatMul(x{layer}, up{layer})\nbent{layer} = Tanh(wide{layer})\n\
             narrow{layer} = MatMul(bent{layer}, down{layer})\nones{layer} = ConstantOfShape<value = float[1] {{1}}>(shape)\n\
             x{} = Add(narrow{layer}, ones{layer})\n",
            layer + 1
        );
    }
    Sandbox::with_model(&format!("(int64[B,S] ids) => (float[B,S,4] x4) <{weights}> {{ {nodes} }}"))
}

fn parts(sandbox: &Sandbox, options: &str) -> Vec<Value> {
    sandbox.ok(&format!("-p partition m.onnxtxt -o out.onnx {options}"));
    assert!(sandbox.ok("compare m.onnxtxt out.parts").starts_with("Same"));
    sandbox.json("out.parts/partition.json")["parts"].as_array().unwrap().clone()
}

#[test]
fn parts_for_devices_are_cut_between_layers_and_recompute_their_sizes() {
    let parts = parts(&layered(), "--set partition.parts=2");
    assert_eq!(parts.len(), 2);
    assert_eq!(parts[0]["inputs"], json!(["ids"]));
    assert_eq!(parts[1]["inputs"].as_array().unwrap().len(), 1);
    assert_eq!(parts[1]["input_bytes"], "16*B*S");
    assert!(parts.iter().all(|part| part["supported"] == true && part["operators"]["MatMul"] == 4));
}

#[test]
fn a_weight_that_both_ends_read_counts_in_both_parts() {
    let matrix = |name: &str, rows: usize, number: usize| {
        format!("float[{rows},2] {name} = {{{}}}", vec![format!("0.{number}"); 2 * rows].join(", "))
    };
    let mut weights = matrix("table", 8, 1);
    let mut nodes = String::from("x0 = Gather(table, ids)\n");
    for layer in 0..8 {
        weights += &format!(", {}", matrix(&format!("w{layer}"), 2, layer + 2));
        nodes += &format!("x{} = MatMul(x{layer}, w{layer})\n", layer + 1);
    }
    let sandbox = Sandbox::with_model(&format!(
        "(int64[S] ids) => (float[S,8] y) <{weights}> {{ {nodes} columns = Transpose(table) y = MatMul(x8, columns) }}"
    ));
    let bytes: Vec<Value> =
        parts(&sandbox, "--set partition.parts=2").iter().map(|part| part["weight_bytes"].clone()).collect();
    assert_eq!(bytes, [128, 128]);
}

#[test]
fn a_budget_gives_the_fewest_parts_that_keep_it() {
    let sandbox = layered();
    let parts = parts(&sandbox, "--set partition.max_bytes=700");
    assert_eq!(parts.len(), 4);
    assert!(parts.iter().all(|part| part["weight_bytes"].as_u64().unwrap() <= 700));
    let split = "-p partition m.onnxtxt --set partition";
    sandbox.fails(&format!("{split}.max_bytes=200"), 1, &["alone reads 256 bytes"]);
    sandbox.fails(&format!("{split}.max_bytes=700 --set partition.parts=2"), 1, &["needs 4 parts"]);
    sandbox.fails(&format!("{split}.parts=0"), 2, &["from 1 to 256"]);
    sandbox.fails(&format!("{split}.parts=2 --set partition.unsupported=Tanh"), 1, &["must run whole", "Tanh"]);
}

#[test]
fn a_later_layer_is_extracted_without_the_table() {
    let sandbox = layered();
    sandbox.ok("-p extract m.onnxtxt --set extract.inputs=x3 -o last.onnxtxt");
    let text = sandbox.read("last.onnxtxt");
    assert!(text.contains("up3") && !text.contains("table") && !text.contains("ids"), "{text}");
}

#[test]
fn a_star_names_many_tensors_and_an_error_names_all_that_are_missing() {
    let sandbox = Sandbox::with_model(
        "(float[2] x, float[2] past_0, float[2] past_1) => (float[2] y) { a = Neg(x) b = Add(a, past_0) y = Add(b, past_1) }",
    );
    sandbox.ok("-p extract m.onnxtxt --set extract.inputs=a,past_* -o out.onnxtxt");
    assert!(sandbox.read("out.onnxtxt").contains("(float[2] a, float[2] past_0, float[2] past_1)"));
    sandbox.fails("-p extract m.onnxtxt --set extract.inputs=a", 1, &["`past_0`, `past_1`"]);
    sandbox.fails("-p extract m.onnxtxt --set extract.inputs=u,a,w", 1, &["`u`, `w`"]);
    sandbox.ok(r#"-p add-outputs m.onnxtxt --set add-outputs.tensors=b* --set add-outputs.types={"b":"float[2]"} -o out.onnxtxt"#);
    assert!(sandbox.read("out.onnxtxt").contains("(float[2] y, float[2] b)"));
    sandbox.fails("-p add-outputs m.onnxtxt --set add-outputs.tensors=c*", 1, &["matches `c*`"]);
}

#[test]
fn a_profile_has_the_cache_and_both_phases() {
    let sandbox = Sandbox::with_model(
        "(float[B,2,S,4] q, float[B,2,P,4] past) => (float[B,2,S,?] y, float[B,2,?,4] present) {
           present = Concat<axis = 2>(past, q)
           keys = Transpose<perm = [0, 1, 3, 2]>(present)
           y = MatMul(q, keys)
         }",
    );
    let summary = sandbox.ok("-p profile m.onnxtxt --set profile.prompt_tokens=10 --report r.json");
    assert!(summary.contains("32*B bytes for each token") && summary.contains("10 + 1"), "{summary}");
    let cache = &sandbox.json("r.json")["profile"]["cache"];
    assert_eq!(cache["tensors"], json!([{"input": "past", "output": "present", "axis": 2}]));
    assert_eq!(cache["prompt"]["macs"], 2 * 10 * 10 * 4);
    assert_eq!(cache["token"]["macs"], 2 * 11 * 4);
    assert_eq!(cache["token"]["cache_bytes"], 32 * 11);
    assert_eq!(cache["token"]["sizes"], json!({"B": 1, "P": 10, "S": 1}));
}

#[test]
fn each_phase_of_a_merged_decoder_counts_its_own_branch() {
    let sandbox = Sandbox::with_model(
        "(float[B,S,4] x, float[B,P,4] past, float[100,4] memory, float[4,4] w, bool[1] use_cache)
         => (float[B,?,4] present, float[?,?,4] y) {
           present, y = If(use_cache) <
             then_branch = later () => (float[B,?,4] all, float[B,S,4] small) {
               all = Concat<axis = 1>(past, x)
               small = MatMul(x, w)
             },
             else_branch = first () => (float[B,S,4] new, float[1,100,4] large) <int64[1] front = {0}> {
               new = Relu(x)
               product = MatMul(memory, w)
               large = Unsqueeze(product, front)
             }>
         }",
    );
    sandbox.ok("-p profile m.onnxtxt --set profile.prompt_tokens=200 --report r.json");
    let cache = &sandbox.json("r.json")["profile"]["cache"];
    assert_eq!(cache["prompt"]["macs"], 100 * 4 * 4);
    assert_eq!(cache["token"]["macs"], 4 * 4);
    assert!(cache["token"]["peak_bytes"].is_number(), "{cache}");
}

#[test]
fn a_long_formula_is_shown_as_a_number_at_stated_sizes() {
    let name = "a_very_long_name_".repeat(6);
    let sandbox =
        Sandbox::with_model(&format!("(float[B,{name},4] x, float[4,4] w) => (float[B,?,4] y) {{ y = MatMul(x, w) }}"));
    let summary = sandbox.ok("-p profile m.onnxtxt");
    assert!(
        summary.contains("MACs       1,024 (1.02 k) *") && summary.contains(&format!("B=1, {name}=64")),
        "{summary}"
    );
}

#[test]
fn a_dequantized_weight_is_no_activation() {
    let sandbox = Sandbox::with_model(
        "(float[1,2] x) => (float[1,4] y) <int8[2,4] w = {1, 2, 3, 4, 5, 6, 7, 8}, float scale = {0.5}> {
           real = DequantizeLinear(w, scale)
           y = MatMul(x, real)
         }",
    );
    sandbox.ok("-p profile m.onnxtxt --report r.json");
    assert_eq!(sandbox.json("r.json")["memory"]["used_memory"], json!([8, 24]));
}
