//! `surgec onnx-tool`, and the flags that give the main command the same abilities.

use crate::sandbox::Sandbox;

const RESIZING: &str = "(float[1,1,h,w] src, float[1] ratio) => (float[1,1,?,?] y) <float[2] ones = {1,1}> {
    scales = Concat<axis=0>(ones, ratio, ratio) small = Resize(src, , scales) y = Relu(small) }";

fn with_weights() -> Sandbox {
    let values = vec!["0.5"; 4096].join(",");
    Sandbox::with_model(&format!(
        "(float[1,64] x) => (float[1,64] y) <float[64,64] \"../w\" = {{{values}}}, float[1] b = {{2}}> {{
            product = MatMul(x, \"../w\") c = Neg(b) y = Add(product, c) }}"
    ))
}

#[test]
fn a_value_decides_shapes() {
    let sandbox = Sandbox::with_model(RESIZING);
    sandbox.ok("onnx-tool -i m.onnxtxt --mode profile --dynamic_inputs src:f32:1x1x80x40 ratio:f32:-1:0.25 -f t.csv");
    assert!(sandbox.read("t.csv").contains("\"Relu\",\"[1, 1, 20, 10]\""), "{}", sandbox.read("t.csv"));
    sandbox.ok("-p profile m.onnxtxt --typed-input src:f32:1x1x80x40 --typed-input ratio:f32:1:0.25 --report u.csv");
    assert_eq!(sandbox.read("t.csv"), sandbox.read("u.csv"));
}

#[test]
fn wrong_inputs_name_their_cause() {
    let sandbox = Sandbox::with_model(RESIZING);
    sandbox.fails("onnx-tool -i m.onnxtxt -d src", 2, &["NAME:TYPE:SHAPE"]);
    sandbox.fails("onnx-tool -i m.onnxtxt -d ration:f32:1:0.5", 1, &["`ration`", "`ratio`"]);
    sandbox.fails("onnx-tool -i m.onnxtxt -d ratio:int32:1:2", 1, &["holds float, not int32"]);
    sandbox.fails("onnx-tool -i m.onnxtxt -d ratio:f32:2:0.5", 1, &["do not fill"]);
    sandbox.fails("onnx-tool -i m.onnxtxt -d ratio:f32:-1:0.5x0.5", 1, &["cannot have the shape [2]"]);
    sandbox.fails("onnx-tool -i m.onnxtxt -d ratio:f32:1:half", 1, &["`half` is no float"]);
    sandbox.fails("onnx-tool -i m.onnxtxt --names smal", 1, &["`smal`", "`small`"]);
}

#[test]
fn hidden_tensors_become_outputs_and_the_table_is_printed() {
    let sandbox = with_weights();
    let table = sandbox.ok("onnx-tool -i m.onnxtxt --names product y -e Neg,Add -o s.onnxtxt");
    assert!(sandbox.read("s.onnxtxt").contains("=> (float[1,64] y, float[1,64] product)"));
    assert!(table.contains("\nproduct ") && !table.contains("\ny "), "{table}");
    sandbox.ok("m.onnxtxt --add-output product -o t.onnxtxt");
    assert!(sandbox.read("t.onnxtxt").contains("float[1,64] product)"));
}

#[test]
fn a_shapes_only_model_has_no_weights_and_never_replaces_the_input() {
    let sandbox = with_weights();
    sandbox.ok("onnx-tool -i m.onnxtxt -o whole.onnx");
    sandbox.ok("-p profile whole.onnx -o shapes.onnx --shapes-only");
    let size = |name| std::fs::metadata(sandbox.path(name)).unwrap().len();
    assert!(size("whole.onnx") > 16384 && size("shapes.onnx") < 1024);
    sandbox.fails("onnx-tool -i whole.onnx -o ./whole.onnx --shapes-only", 2, &["weights"]);
}

#[test]
fn weights_are_exported_inside_the_folder() {
    let sandbox = with_weights();
    sandbox.ok("onnx-tool -m export_tensors -i m.onnxtxt -o out --fp16");
    assert_eq!(std::fs::read(sandbox.path("out/.._w.npy")).unwrap().len(), 128 + 2 * 4096);
    assert!(std::fs::read(sandbox.path("out/b.npy")).unwrap().ends_with(&[0, 0x40]));
    sandbox.fails("onnx-tool -m export_tensors -i m.onnxtxt --names product", 1, &["no weight `product`"]);
}

#[test]
fn constants_are_folded_and_dims_are_renamed() {
    let sandbox = with_weights();
    sandbox.ok("onnx-tool -m constant_folding -i m.onnxtxt -o f.onnxtxt");
    assert!(!sandbox.read("f.onnxtxt").contains("Neg"));
    sandbox.ok("onnx-tool -m io_modify -i f.onnxtxt -d x:Nx64 y:Nx64 -o n.onnxtxt");
    let text = sandbox.read("n.onnxtxt");
    assert!(text.contains("(float[N,64] x) => (float[N,64] y)") && !text.contains("[1,64]"));
    sandbox.fails("onnx-tool -m io_modify -i m.onnxtxt -d x:N -o n.onnx", 1, &["has 2 dims, not 1"]);
    sandbox.fails("onnx-tool -m constant_folding -i m.onnxtxt", 2, &["--out"]);
}
