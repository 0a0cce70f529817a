"""After `dynamic-batch`, ONNX Runtime gives for several batches at once what the original gives for each."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import assert_close, random_feed, session, surgec

GRAPHS = {
    "mask of windows": """(float[1,4,3] x) => (float[1,4,3] y)
        <int64[3] windows = {2, 2, 3}, float[1,2,2,1] mask = {1, 2, 3, 4}, int64[3] back = {1, 4, 3}> {
        cut = Reshape(x, windows) masked = Add(cut, mask) weights = Softmax<axis = 2>(masked) y = Reshape(weights, back) }""",
    "assignment in place": """(float[1,2,3] x) => (float[1,2,3] y)
        <int64[1,2,1,3] places = {0, 0, 1, 0, 1, 1}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
        part = Slice(x, zero, one, two) grown = Exp(part) y = ScatterND(x, places, grown) }""",
    "assignment to two rows": """(float[2,3] x) => (float[2,3] y)
        <int64[2,1,2] places = {0, 1, 1, 1}, float[2,1] fill = {7, 7}> { y = ScatterND(x, places, fill) }""",
    "constants for two rows": """(float[2,2,2] x) => (float[2,2,2] y)
        <float[2,2,2] queries = {1, 2, 3, 4, 1, 2, 3, 4}, float[4,2] places = {5, 6, 7, 8, 5, 6, 7, 8},
         float[2,2] w = {1, 2, 3, 4}, int64[2] rows = {4, 2}, int64[3] back = {2, 2, 2}> {
        scores = MatMul(queries, x) tokens = Reshape(scores, rows) placed = Gemm(tokens, w, places)
        y = Reshape(placed, back) }""",
    "strided view": """(float[2,3,2,2] x) => (float[2,3,1,1] y)
        <int64[1] flat = {-1}, int64[2,3,1,1] places = {0, 1, 2, 3, 4, 5}> {
        mean = GlobalAveragePool(x) all = Reshape(mean, flat) y = Gather(all, places) }""",
    "attention without a batch axis": """(float[1,3,4] x) => (float[1,3,4] y)
        <int64[1] zero = {0}, int64[3] heads = {3, 2, 2}, int64[3] back = {1, 3, 4}> {
        tokens = Squeeze(x, zero) split = Reshape(tokens, heads)
        q = Transpose<perm = [1, 0, 2]>(split) k = Transpose<perm = [1, 2, 0]>(split)
        scores = MatMul(q, k) weights = Softmax(scores) mixed = MatMul(weights, q)
        turned = Transpose<perm = [1, 0, 2]>(mixed) y = Reshape(turned, back) }""",
    "addend for each token": """(float[1,3,2] x) => (float[1,2,3,1] y)
        <int64[2] rows = {3, 2}, float[2,2] w = {1, 2, 3, 4}, float[3,2] places = {1, 2, 3, 4, 5, 6},
         int64[4] image = {1, 2, 3, 1}> {
        tokens = Reshape(x, rows) placed = Gemm(tokens, w, places) planes = Transpose(placed) picture = Reshape(planes, image)
        y = MaxPool<kernel_shape = [3, 1], pads = [1, 0, 1, 0]>(picture) }""",
    "pieces of a merged axis": """(float[1,4,2] x) => (float[1,6] y)
        <int64[2] rows = {4, 2}, int64[2] sizes = {1, 3}, float[1,2] token = {5, 6}, int64[1] zero = {0}, int64[2] back = {1, 6}> {
        tokens = Reshape(x, rows) first, rest = Split(tokens, sizes) mean = ReduceMean(rest, zero)
        joined = Concat<axis = 0>(token, first, mean) y = Reshape(joined, back) }""",
}


@pytest.mark.parametrize("pipeline", ["dead-code", "simplify"])
@pytest.mark.parametrize("name", GRAPHS)
def test_rows_are_the_originals(name, pipeline, tmp_path):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g {GRAPHS[name]}')
    onnx.save(model, tmp_path / "in.onnx")
    surgec("-p", pipeline, "in.onnx", "-o", "fixed.onnx", cwd=tmp_path)
    surgec("-p", "dynamic-batch", "fixed.onnx", "-o", "out.onnx", cwd=tmp_path)
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    batches = [random_feed(model, seed)["x"] for seed in range(3)]
    wanted = np.concatenate([session(model).run(None, {"x": batch})[0] for batch in batches])
    assert_close(wanted, session(result).run(None, {"x": np.concatenate(batches)})[0], 1e-5, name)
