//! What quantization says to bad options and data. `tests/onnxruntime/test_quantization.py` judges its results.

use crate::sandbox::Sandbox;

const PRODUCT: &str = "(float[1,2] x) => (float[1,2] y) <float[2,2] w = {10, -20, 2.5, 30}> { y = MatMul(x, w) }";

#[test]
fn activations_are_never_calibrated_on_noise() {
    let sandbox = Sandbox::with_model(PRODUCT);
    for flags in ["-p tensorrt-int8", "-p onnxruntime-int8", "-p tensorrt-int8 --input x=1,2"] {
        sandbox.fails(&format!("m.onnxtxt {flags}"), 2, &["needs samples", "--calibrate"]);
    }
    let sandbox = Sandbox::with_model("(float[2,2] x, float[2,2] k) => (float[2,2] y) { y = MatMul(x, k) }");
    sandbox.fails("m.onnxtxt -p tensorrt-int8 --calibrate x=1,2,3,4", 1, &["sample 1", "`k` is missing"]);
    assert!(!sandbox.path("m.opt.onnx").exists());
}

#[test]
fn a_bad_sample_is_named() {
    let sandbox = Sandbox::with_model(PRODUCT);
    for pipeline in ["tensorrt-int8", "weights-int4"] {
        let fails =
            |data: &str, phrases: &[&str]| sandbox.fails(&format!("m.onnxtxt -p {pipeline} {data}"), 1, phrases);
        fails("--calibrate x=1,2,3", &["--calibrate x=1,2,3", "float[1, 2]"]);
        fails("--calibrate x=1,2 --calibrate x=1,2,3", &["sample 2", "float[1, 2]"]);
        fails("--calibrate x=1,2 --calibrate x=1,nan", &["sample 2", "`x` holds a NaN"]);
        fails("--calibrate nowhere", &["--calibrate nowhere", "no such file"]);
    }
    assert!(!sandbox.path("m.opt.onnx").exists());
}

#[test]
fn a_bad_option_is_a_misuse() {
    let sandbox = Sandbox::with_model(PRODUCT);
    for (flags, phrase) in [
        ("weights-int4 --set quantize-weights.bits=3", "4 or 8"),
        ("weights-int4 --set quantize-weights.block_size=24", "`block_size` must be"),
        ("weights-int4 --set quantize-weights.max_error=0.1", "needs samples"),
        ("onnxruntime-int8 --calibrate x=1,2 --set quantize.to=fp8", "no products in fp8"),
        ("tensorrt-int8 --calibrate x=1,2 --set quantize.max_error=-1", "not be negative"),
        ("tensorrt-int8 --calibrate x=1,2 --set quantize.keep_operators=MatMull", "MatMul"),
    ] {
        sandbox.fails(&format!("m.onnxtxt -p {flags}"), 2, &[phrase]);
    }
}

#[test]
fn a_budget_needs_a_float_output() {
    let sandbox = Sandbox::with_model("(float[2,2] x) => (int64[1,2] y) { p = MatMul(x, x) y = ArgMax(p) }");
    let command = "m.onnxtxt -p quantize --calibrate x=1,2,3,4";
    sandbox.fails(&format!("{command} --set quantize.max_error=0.1"), 1, &["needs an output with floats"]);
    assert!(sandbox.ok(command).contains("The error was not measured: no output has floats"));
}

#[test]
fn it_says_what_it_left_alone() {
    let sandbox = Sandbox::with_model(PRODUCT);
    let run = |flags: &str| sandbox.ok(&format!("-p tensorrt-int8 {flags}"));
    assert!(run("m.onnxtxt --calibrate x=0,0").contains("1 with a tensor that was 0 in every sample"));
    assert!(run("m.onnxtxt --calibrate x=1,2 --protect y").contains("1 on request"));
    assert!(run("m.onnxtxt --calibrate x=1,2 --set float=exact").contains("Nothing was quantized"));
    assert!(run("m.onnxtxt --calibrate x=1,2 --set quantize.keep_nodes=z").contains("No node is named `z`"));
    assert!(run("m.onnxtxt --calibrate x=1,2 -o once.onnx").contains("too few samples to hold any back"));
    assert!(run("once.onnx --calibrate x=1,2 --verify").contains("1 quantized already"));
}

#[test]
fn a_weight_that_cannot_be_taken_is_counted() {
    let sandbox = Sandbox::with_model(&PRODUCT.replace("x) =>", "x, float[2,2] w) =>"));
    for pipeline in ["onnxruntime-int8", "weights-int4"] {
        let summary = sandbox.ok(&format!("m.onnxtxt -p {pipeline} --calibrate x=1,2"));
        assert!(summary.contains("1 with a weight that is an input's default (`freeze-initializers`"), "{summary}");
    }
    let on_the_left = "(float[2,1] x) => (float[2,1] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(w, x) }";
    let batched = "(float[1,2] x) => (float[2,1,1] y) <float[2,2,1] w = {1, 2, 3, 4}> { y = MatMul(x, w) }";
    for model in [on_the_left, batched] {
        assert!(Sandbox::with_model(model).ok("m.onnxtxt -p weights-int4").contains("1 in a form that has no"));
    }
}

#[test]
fn the_layer_behind_an_integer_input_is_quantized_again() {
    let sandbox = Sandbox::with_model(
        "(int8[1,2] x) => (float[1,2] y) <float s = {0.5}, uint8[2,2] levels = {1, 200, 90, 4}, uint8 zero = {99}> {
            d = DequantizeLinear(x, s) w = DequantizeLinear(levels, s, zero) y = MatMul(d, w)
        }",
    );
    let summary = sandbox.ok("m.onnxtxt -p tensorrt-int8 --calibrate x=10,-20");
    assert!(summary.contains("became floats") && summary.contains("Quantized 1 of 1"), "{summary}");
}
