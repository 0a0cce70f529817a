"""What ONNX's own tools write is read right, and they and ONNX Runtime read what surgec writes."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper, numpy_helper
from oracle import surgec

HEADER = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18]>'
LARGE = "{" + ",".join(map(str, range(1024))) + "}"
ZEROS = str([0] * 300)
# Each is the nodes that compute `y` from `a`, and the functions that they call.
PLACES = {
    "split-sizes": (
        f"s = Constant<value_ints = {[4] * 256}>() {','.join(f'p{i}' for i in range(256))} = Split(a, s) y = Neg(p9)",
        "",
    ),
    "body": (
        (
            "c = Constant<value = bool {1}>() y = If(c) <else_branch = e () => (float[?] q) { q = Neg(a) },"
            f"then_branch = t () => (float[?] p) <float[1024] k = {LARGE}> {{ p = Mul(a, k) }}>"
        ),
        "",
    ),
    "function": (
        "y = local.F(a)",
        f"{FUNCTION} F (p) => (q) {{ k = Constant<value = float[1024] {LARGE}>() q = Mul(p, k) }}",
    ),
    "function-default": (
        "y = local.F(a)",
        f"{FUNCTION} F <t = float[1024] {LARGE}> (p) => (q) {{ k = Constant<value: tensor = @t>() q = Mul(p, k) }}",
    ),
    "attribute": (
        f"""row = Flatten<axis = 0>(a)
        sum = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = {list(range(300))},
            nodes_nodeids = {ZEROS}, nodes_featureids = {ZEROS}, nodes_truenodeids = {ZEROS},
            nodes_falsenodeids = {ZEROS}, nodes_modes = [{",".join(['"LEAF"'] * 300)}],
            nodes_values_as_tensor = float[300] {{{ZEROS[1:-1]}}}, target_treeids = {list(range(300))},
            target_nodeids = {ZEROS}, target_ids = {ZEROS}, target_weights = {[0.5] * 300}>(row)
        flat = Constant<value_ints = [-1]>() y = Reshape(sum, flat)""",
        "",
    ),
}


def round_trip(folder):
    (folder / "none.json").write_text('{"version": 1, "passes": []}')
    (folder / "out").mkdir()
    surgec("-p", "none.json", "m.onnx", "-o", "out/m.onnx", cwd=folder)
    return folder / "out" / "m.onnx"


def test_typed_fields_mean_what_onnx_says(tmp_path):
    tensors = []
    for code in sorted(helper.get_all_tensor_dtypes() - {TensorProto.STRING}):
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
        values = np.array([1, 0, 1, 2, 1, 0, 1] if dtype.name[0] in "ub" else [1, -2, 0, -1, 1, 0, -2])
        values = 2.0**values if code == TensorProto.FLOAT8E8M0 else values
        tensors.append(helper.make_tensor(f"t{code}", code, [7], values.astype(dtype)))
    assert not any(tensor.raw_data for tensor in tensors)
    onnx.save(helper.make_model(helper.make_graph([], "g", [], [], tensors)), tmp_path / "m.onnx")
    written = onnx.load(round_trip(tmp_path))
    onnx.checker.check_model(written)
    for before, after in zip(tensors, written.graph.initializer, strict=True):
        assert after == numpy_helper.from_array(numpy_helper.to_array(before), before.name)


@pytest.mark.parametrize("place", PLACES)
def test_external_data_goes_only_where_it_is_found(place, tmp_path):
    nodes, functions = PLACES[place]
    graph = f"g (float[1024] x) => (float[?] y) <float[1024] w = {LARGE}> {{ a = Add(x, w) {nodes} }}"
    model = onnx.parser.parse_model(f"{HEADER} {graph} {functions}")
    # ONNX moves only raw data, which here is the weight `w` alone.
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.arange(1024, dtype=np.float32), "w"))
    feed = {"x": np.ones(1024, np.float32)}
    wanted = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    written = round_trip(tmp_path)
    assert written.with_name("m.onnx.data").exists()
    onnx.checker.check_model(written, full_check=True)
    for source in (written, onnx.load(written).SerializeToString()):
        np.testing.assert_array_equal(ort.InferenceSession(source).run(None, feed), wanted)
