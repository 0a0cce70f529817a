"""Joined models, ready-made preprocessing and NMS, against NumPy and the parts run one by one."""

import json
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import BINARY, ROOT, assert_close, session, surgec

DETECTOR = ROOT / "examples/models/detector.onnxtxt"
RNG = np.random.default_rng(0)


def text(graph, opset=18):
    return f'<ir_version: 8, opset_import: ["": {opset}]> g {graph}'


def valid(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    return model


def compiled(folder, model, *passes, flags=()):
    (folder / "in.onnxtxt").write_text(model)
    (folder / "p.json").write_text(json.dumps({"version": 1, "passes": passes}))
    surgec("-p", "p.json", "in.onnxtxt", "-o", "out.onnx", *flags, cwd=folder)
    return valid(folder / "out.onnx")


def merged(folder, models, *flags):
    for name, model in zip("abc", models, strict=False):
        onnx.save(onnx.parser.parse_model(model), folder / f"{name}.onnx")
    surgec("merge", *(f"{name}.onnx" for name in "abc"[: len(models)]), "-o", "out.onnx", *flags, cwd=folder)
    return valid(folder / "out.onnx")


def interface(model):
    return [onnx.printer.to_text(model.graph).split("=>")[side].split("(")[1].split(")")[0] for side in (0, 1)]


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def assert_detections(results, head, most, threshold=0.25):
    """`head` is [batch, 4 + classes, candidates]."""
    for image, rows in enumerate(head.transpose(0, 2, 1)):
        corners = np.concatenate([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], axis=1)
        kept = []
        for place in np.argsort(-rows[:, 4:], axis=None):
            box, kind = divmod(place, rows.shape[1] - 4)
            rivals = (corners[other] for other, own in kept if own == kind)
            if rows[box, 4 + kind] > threshold and all(overlap(corners[box], rival) <= 0.45 for rival in rivals):
                kept.append((box, kind))
        kept = kept[:most]
        count, boxes, scores, classes = (result[image] for result in results)
        assert count.tolist() == [len(kept)]
        assert classes.tolist() == [kind for _, kind in kept] + [0] * (most - len(kept))
        wanted = np.zeros((most, 5), np.float32)
        for row, (box, kind) in enumerate(kept):
            wanted[row] = [*corners[box], rows[box, 4 + kind]]
        np.testing.assert_allclose(np.column_stack([boxes, scores]), wanted, atol=1e-3)


def test_the_example_takes_images_to_boxes(tmp_path):
    surgec("-p", ROOT / "examples/detector.json", DETECTOR, "-o", tmp_path / "out.onnx")
    model = valid(tmp_path / "out.onnx")
    kinds = [node.op_type for node in model.graph.node]
    assert not {"Mul", "Sub"} & set(kinds[: kinds.index("Conv")]), "the scale did not fold"
    pixels = RNG.integers(0, 256, (3, 32, 32, 3), np.uint8)
    halved = pixels[..., ::-1].reshape(3, 16, 2, 16, 2, 3).mean((2, 4)).transpose(0, 3, 1, 2) / 255
    [head] = session(onnx.parser.parse_model(DETECTOR.read_text())).run(None, {"images": halved.astype(np.float32)})
    results = session(model).run(None, {"images": pixels})
    assert results[0].min() > 0
    assert_detections(results, head, 20)


@pytest.mark.parametrize(("opset", "threshold"), [(9, 0.25), (11, 0.9), (21, 2.0)])
def test_nms_of_a_head_with_objectness(opset, threshold, tmp_path):
    step = {"pass": "append-nms", "objectness": True, "max_detections": 6, "score_threshold": threshold}
    model = compiled(tmp_path, text("(float[N,40,8] x) => (float[N,40,8] y) { y = Abs(x) }", opset), step)
    rows = RNG.random((2, 40, 8), np.float32) ** 0.3
    head = np.concatenate([rows[..., :4], rows[..., 4:5] * rows[..., 5:]], axis=2).transpose(0, 2, 1)
    assert_detections(session(model).run(None, {"x": rows}), head, 6, threshold)


def test_nms_as_a_plugin_has_the_same_outputs(tmp_path):
    standard = compiled(tmp_path, DETECTOR.read_text(), "append-nms")
    plugin = compiled(tmp_path, DETECTOR.read_text(), {"pass": "append-nms", "form": "tensorrt"})
    assert plugin.graph.node[-1].op_type == "EfficientNMS_TRT"
    assert interface(plugin) == interface(standard)


@pytest.mark.parametrize("opset", [9, 13, 21])
def test_preprocessing_for_a_channels_last_model(opset, tmp_path):
    step = {"pass": "preprocess-image", "layout": "NCHW", "swap_channels": True, "mean": [0.1, 0.2, 0.3], "std": [0.5]}
    model = compiled(tmp_path, text("(float[N,2,5,3] x, float k) => (float[N,2,5,3] y) { y = Mul(x, k) }", opset), step)
    assert interface(model)[0] == "uint8[N,3,2,5] x, float k"
    assert model.opset_import[0].version == opset
    pixels = RNG.integers(0, 256, (2, 3, 2, 5), np.uint8)
    wanted = (pixels.transpose(0, 2, 3, 1)[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 0.5
    [got] = session(model).run(None, {"x": pixels, "k": np.array(1, np.float32)})
    assert_close(wanted.astype(np.float32), got, 1e-5, "y")


def test_models_in_a_row_take_the_newest_opset_and_the_first_ones_dims(tmp_path):
    first = text("(float[N,1,4] x) => (float[N,4] y) { y = Squeeze<axes = [1]>(x) }", 11)
    second = text("(float[B,4] x, float[B,1] k) => (float[B,4] y) { t = Gelu(x) y = Mul(t, k) }", 20)
    model = merged(tmp_path, [first, second], "--connect", "x=y")
    assert interface(model) == ["float[N,1,4] x, float[N,1] k", "float[N,4] y"]
    assert model.opset_import[0].version == 20
    x, k = RNG.random((3, 1, 4), np.float32), RNG.random((3, 1), np.float32)
    [wanted] = session(onnx.parser.parse_model(second)).run(None, {"x": x[:, 0], "k": k})
    assert_close(wanted, session(model).run(None, {"x": x, "k": k})[0], 1e-5, "y")
    older = merged(tmp_path, [first, second], "--connect", "x=y", "--keep", "y", "--opset", "13")
    assert (older.opset_import[0].version, interface(older)[1]) == (13, "float[N,4] y, float[N,4] b_y")


def test_a_fixed_dim_pins_the_one_that_feeds_it(tmp_path):
    negate = "(float[{0},2] x) => (float[{0},2] y) {{ y = Neg(x) }}"
    model = merged(tmp_path, [text(negate.format(size)) for size in ("N", 3, "N")])
    assert interface(model) == ["float[3,2] x", "float[3,2] y"]


def test_models_side_by_side(tmp_path):
    models = [text(f"(float[N] x) => (float[N] y) {{ y = {kind}(x) }}") for kind in ("Neg", "Abs")]
    assert interface(merged(tmp_path, models, "--side-by-side")) == ["float[N] x", "float[N] y, float[N] b_y"]
    apart = merged(tmp_path, models, "--side-by-side", "--separate-inputs")
    assert interface(apart) == ["float[N] x, float[N_2] b_x", "float[N] y, float[N_2] b_y"]
    results = session(apart).run(None, {"x": np.float32([1]), "b_x": np.float32([-2, 3])})
    assert [result.tolist() for result in results] == [[-1], [2, 3]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("(int32[N,2] x) => (int32[N,2] y) { y = Neg(x) }", "the input `x` of `b` is int32[N_2,2], but"),
        ("(float[N,3] x) => (float[N,3] y) { y = Neg(x) }", "the input `x` of `b` is float[N_2,3], but"),
        ("(float[2] p, float[2] q) => (float[2] y) { y = Add(p, q) }", "say in `connect` which input reads what"),
    ],
)
def test_models_that_do_not_fit_are_refused(second, message, tmp_path):
    (tmp_path / "a.onnxtxt").write_text(text("(float[N,2] x) => (float[N,2] y) { y = Neg(x) }"))
    (tmp_path / "b.onnxtxt").write_text(text(second))
    command = [BINARY, "merge", "a.onnxtxt", "b.onnxtxt", "-o", "out.onnx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, (tmp_path / "out.onnx").exists()) == (1, False)
    assert message in done.stderr


def test_graphs_in_text_go_before_after_and_in_the_middle(tmp_path):
    model = text("(float[N,2] x, float k) => (float[N,2] y) { a = Mul(x, k) b = Relu(a) y = Neg(b) }", 13)
    before = text("(int32[M,2] raw) => (float[M,2] x) { x = Cast<to = 1>(raw) }")
    middle = text("(float[M,2] p) => (float[M,2] q, bool[M,2] signs) { q = Abs(p) signs = Less(p, q) }")
    after = text("(float[M,2] s) => (float[M] least) <int64[1] one = {1}> { least = ReduceMin<keepdims = 0>(s, one) }")
    result = compiled(
        tmp_path,
        model,
        {"pass": "prepend", "text": before},
        {"pass": "replace-with-graph", "text": middle, "inputs": ["a"], "outputs": ["b"]},
        {"pass": "append", "text": after, "connect": {"s": "y"}},
    )
    assert interface(result) == ["int32[N,2] raw, float k", "bool[N,2] signs, float[N] least"]
    assert result.opset_import[0].version == 13
    signs, least = session(result).run(None, {"raw": np.int32([[1, -3]]), "k": np.array(2, np.float32)})
    assert (signs.tolist(), least.tolist()) == ([[False, True]], [-6])


def test_another_type_and_layout(tmp_path):
    step = {
        "pass": "change-interface",
        "types": {"x": "uint8", "y": "float16"},
        "layouts": {"x": "NCW->WNC", "y": "abc->acb"},
    }
    model = compiled(tmp_path, text("(float[N,2,3] x) => (float[N,2,3] y) { y = Neg(x) }"), step)
    assert interface(model) == ["uint8[3,N,2] x", "float16[N,3,2] y"]
    x = RNG.integers(0, 256, (3, 4, 2), np.uint8)
    np.testing.assert_array_equal(session(model).run(None, {"x": x})[0], -x.transpose(1, 0, 2).astype(np.float16))
