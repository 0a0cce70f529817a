//! `--threads`.

use crate::sandbox::Sandbox;

/// Each node has enough work to be split.
const HEAVY: &str = "(float[1,32,64,64] x, float[52,32,3,3] w, float[52,1,5,5] each, float[2,4096,60] right)
    => (float[1,52,64,64] e, float[2,52,60] y, float[52,52] g, double[52,4096] d)
    <int64[2] flat = {52, 4096}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, w)
    e = Conv<pads = [2, 2, 2, 2], group = 52>(a, each)
    rows = Reshape(e, flat)
    y = MatMul(rows, right)
    g = Gemm<transB = 1>(rows, rows)
    soft = Softmax(right)
    error = Erf(soft)
    total = ReduceSum<keepdims = 0>(error)
    scaled = Mul(g, total)
    wide_g = Cast<to = 11>(scaled)
    wide_rows = Cast<to = 11>(rows)
    d = MatMul(wide_g, wide_rows) }";

#[test]
fn results_have_the_same_bytes_on_any_number_of_threads() {
    let sandbox = Sandbox::with_model(HEAVY);
    let results = [1, 2, 7].map(|threads| {
        sandbox.ok(&format!("run m.onnxtxt --threads {threads} -o out.npz"));
        std::fs::read(sandbox.path("out.npz")).unwrap()
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn the_count_of_threads_is_bounded() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { y = Neg(x) }");
    sandbox.ok("m.onnxtxt --threads 1 --verify");
    sandbox.fails("m.onnxtxt --threads 0", 2, &["--threads"]);
    sandbox.fails("run m.onnxtxt --threads 100000", 2, &["--threads", "1024"]);
}
