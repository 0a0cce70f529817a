"""Quantized models in ONNX Runtime: their error on new inputs, the kernels that they get, and what the report says."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from oracle import session, surgec

Feed = dict[str, np.ndarray]
SAMPLES = 12


class Network:
    """A model whose weights are drawn, with a folder of samples for it."""

    def __init__(self, folder: Path, graph: str, weights: dict[str, Any], dtype: Any = np.float32) -> None:
        """A weight is an array, or a shape to draw one in."""
        self.folder, self.rng = folder, np.random.default_rng(0)
        self.model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g {graph}')
        for name, weight in weights.items():
            values = self.draw(*weight) if isinstance(weight, tuple) else weight
            self.model.graph.initializer.append(numpy_helper.from_array(values.astype(dtype), name))
        self.source, self.result, self.samples = folder / "in.onnx", folder / "out.onnx", folder / "samples"
        onnx.save(self.model, self.source)
        self.samples.mkdir()
        for index in range(SAMPLES):
            arrays: dict[str, Any] = self.feed()
            np.savez(self.samples / f"{index:02}.npz", **arrays)

    def draw(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

    def feed(self) -> Feed:
        """Neighbouring elements are correlated, as in real data."""
        feed = {}
        for value in self.model.graph.input:
            shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
            walk = self.rng.standard_normal(shape).cumsum(-1) / np.sqrt(np.arange(shape[-1]) + 1)
            feed[value.name] = (walk if dtype.kind == "f" else self.rng.integers(0, 500, shape)).astype(dtype)
        return feed

    def quantize(self, pipeline: str, *flags: str, calibrate: bool = True) -> dict[str, Any]:
        data = ["--calibrate", self.samples] if calibrate else []
        surgec("-p", pipeline, self.source, *data, *flags, "-o", self.result, "--report", self.folder / "report.json")
        onnx.checker.check_model(self.result, full_check=True)
        return dict(json.loads((self.folder / "report.json").read_text())["quantization"])

    def decibels(self, runner: ort.InferenceSession | None = None) -> float:
        runners = [session(self.model), runner or session(onnx.load(self.result))]
        feeds = [self.feed() for _ in range(8)]
        want, got = (np.array([own.run(None, feed)[0] for feed in feeds], float) for own in runners)
        return float(10 * np.log10(np.square(want).sum() / np.square(want - got).sum()))

    def optimized(self) -> tuple[ort.InferenceSession, Counter[str]]:
        """The result as ONNX Runtime runs it, and its kernels."""
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(self.folder / "optimized.onnx")
        runner = ort.InferenceSession(self.result, options)
        return runner, operators(self.folder / "optimized.onnx")


def operators(path: Path) -> Counter[str]:
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def methods(report: dict[str, Any]) -> list[list[str]]:
    return [layer["methods"] for layer in report["layers"]]


def uneven(count: int) -> np.ndarray:
    return np.geomspace(1, 300, count)


@pytest.fixture
def convolutions(tmp_path: Path) -> Network:
    """Its channels differ 300-fold in range at two places: across a Relu, and across a HardSwish."""
    graph = """(float[1,4,16,16] x) => (float[1,10] y) {
        a = Conv<auto_pad="SAME_UPPER">(x, stem, bias) b = Relu(a)
        c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        d = Conv<pads=[1,1,1,1], group=8>(c, depthwise) e = Relu(d)
        f = Conv(e, widen) g = HardSwish(f)
        h = Conv<pads=[2,2,2,2], dilations=[2,2]>(g, narrow) i = Add(h, e) j = Relu(i)
        k = Conv<strides=[2,2], group=2>(j, last) l = GlobalAveragePool(k) m = Flatten(l)
        y = Gemm<transB=1>(m, head)
    }"""
    draw = np.random.default_rng(1).standard_normal
    weights = {
        "stem": draw((8, 4, 3, 3)) * uneven(8).reshape(8, 1, 1, 1) / 6,
        "bias": draw(8) * uneven(8),
        "depthwise": draw((8, 1, 3, 3)) / uneven(8).reshape(8, 1, 1, 1) / 3,
        "widen": draw((16, 8, 1, 1)) * uneven(16).reshape(16, 1, 1, 1) / 3,
        "narrow": draw((8, 16, 3, 3)) / uneven(16).reshape(16, 1, 1) / 8,
    }
    return Network(tmp_path, graph, weights | {"last": (16, 4, 2, 2), "head": (10, 16)})


@pytest.fixture
def transformer(tmp_path: Path) -> Network:
    graph = """(int64[1,24] tokens) => (float[1,24,32] y) {
        e = Gather(table, tokens) n = LayerNormalization(e, gain, shift)
        q = MatMul(n, wq) k = MatMul(n, wk) v = MatMul(n, wv)
        turned = Transpose<perm=[0,2,1]>(k) scores = MatMul(q, turned) p = Softmax(scores) mixed = MatMul(p, v)
        r = Add(mixed, e) up = MatMul(r, wide) biased = Add(up, bias) g = Gelu(biased) y = MatMul(g, down)
    }"""
    draw = np.random.default_rng(1).standard_normal
    projections = {name: draw((32, 32)) / uneven(32)[:, None] / 10 for name in ("wq", "wk", "wv")}
    norm = {"gain": uneven(32), "shift": uneven(32) / 4}
    others = {"table": (512, 32), "wide": (32, 72), "bias": draw(72) / 4, "down": (72, 32)}
    return Network(tmp_path, graph, projections | norm | others)


def test_tensorrt_gets_symmetric_pairs_and_even_channels(convolutions):
    report = convolutions.quantize("tensorrt-int8")
    assert (report["quantized_layers"], report["calibration_samples"], report["held_back_samples"]) == (6, 10, 2)
    assert "equalization" in methods(report)[1] and "smoothing" in methods(report)[3]
    assert convolutions.decibels() > 30 and abs(report["decibels"] - convolutions.decibels()) < 6
    graph = onnx.load(convolutions.result).graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    (residual,) = [node for node in graph.node if node.op_type == "Add"]
    assert sorted(makers[name] for name in residual.input) == ["Conv", "DequantizeLinear"]
    surgec("check", convolutions.result, "--no-repair")


def test_onnx_runtime_fuses_every_layer(convolutions):
    convolutions.quantize("onnxruntime-int8")
    runner, kernels = convolutions.optimized()
    assert (kernels["QLinearConv"], kernels["QLinearAdd"], kernels["QGemm"], kernels["Relu"]) == (5, 1, 1, 0)
    assert convolutions.decibels(runner) > 28
    weights = [numpy_helper.to_array(tensor) for tensor in onnx.load(convolutions.result).graph.initializer]
    assert max(np.abs(weight.astype(int)).max() for weight in weights if weight.dtype == np.int8) == 64


def test_a_transformer_in_onnx_runtime(transformer):
    report = transformer.quantize("onnxruntime-int8")
    assert [layer["kept"] for layer in report["layers"]] == [None] * 5 + ["target", None, None]
    assert "equalization" in methods(report)[1] and "Mul" in operators(transformer.result)
    runner, kernels = transformer.optimized()
    assert kernels["MatMulIntegerToFloat"] + kernels["QLinearMatMul"] + kernels["QGemm"] == 6
    assert transformer.decibels(runner) > 28
    assert transformer.quantize("onnxruntime-int8", "--set", "quantize.force_nodes=mixed")["kept_layers"] == 0


@pytest.mark.parametrize(
    ("pipeline", "flags", "least"),
    [("tensorrt-int8", [], 30), ("tensorrt-int8-fp16", [], 30), ("tensorrt-int8", ["--set", "quantize.to=fp8"], 15)],
)
def test_a_transformer_for_tensorrt(transformer, pipeline, flags, least):
    assert transformer.quantize(pipeline, *flags)["kept_layers"] == 0
    assert transformer.decibels() > least
    assert ("Cast" in operators(transformer.result)) == pipeline.endswith("fp16")
    surgec("check", transformer.result, "--no-repair")


def test_patches_keep_their_narrow_channels(tmp_path):
    """ONNX Runtime needs the convolution's result quantized, although it goes on in float."""
    graph = """(float[1,3,8,8] x) => (float[1,4,16] y) <int64[3] shape = {1, 16, 4}> {
        a = Conv<strides=[4,4]>(x, w) b = Reshape(a, shape) c = Transpose<perm=[0,2,1]>(b) d = Mul(c, gain) y = Tanh(d)
    }"""
    weight = np.random.default_rng(1).standard_normal((16, 3, 4, 4)) * uneven(16).reshape(16, 1, 1, 1) / 20
    network = Network(tmp_path, graph, {"w": weight, "gain": 1 / uneven(16)})
    network.quantize("quantize", "--target", "onnxruntime")
    runner, kernels = network.optimized()
    assert kernels["QLinearConv"] == 1 and network.decibels(runner) > 12


@pytest.mark.parametrize("between", ["Identity", "MaxPool<kernel_shape=[1,1]>", "Transpose<perm=[0,1,3,2]>"])
@pytest.mark.parametrize(("kind", "flags"), [("ConvTranspose", []), ("Conv", ["--set", "quantize.keep_nodes=c"])])
def test_onnx_runtime_leaves_a_kept_layer_in_float(tmp_path, between, kind, flags):
    graph = f"""(float[1,8,8,8] x) => (float[1,8,8,8] y) {{
        a = Conv(x, first) b = {between}(a) c = {kind}(b, kept) y = Conv(c, last)
    }}"""
    orthogonal = np.linalg.qr(np.random.default_rng(1).standard_normal((8, 8)))[0].reshape(8, 8, 1, 1)
    network = Network(tmp_path, graph, {"first": (8, 8, 1, 1), "kept": orthogonal, "last": (8, 8, 1, 1)})
    assert network.quantize("quantize", "--target", "onnxruntime", *flags)["kept_layers"] == 1
    runner, kernels = network.optimized()
    optimized = onnx.load(tmp_path / "optimized.onnx").graph
    assert [node.op_type for node in optimized.node if "kept" in node.input] == [kind]
    assert kernels["QLinearConv"] == 1 and network.decibels(runner) > 25


def test_a_kept_layer_gets_its_narrow_channels(tmp_path):
    graph = "(float[1,8,8,8] x) => (float[1,8,8,8] y) { a = Conv(x, first) b = Relu(a) y = ConvTranspose(b, kept) }"
    draw, ranges = np.random.default_rng(1).standard_normal, uneven(8).reshape(8, 1, 1, 1)
    network = Network(tmp_path, graph, {"first": draw((8, 8, 1, 1)) * ranges, "kept": draw((8, 8, 1, 1)) / ranges})
    network.quantize("onnxruntime-int8")
    runner, kernels = network.optimized()
    assert kernels["QLinearConv"] == 1 and network.decibels(runner) > 20


def test_the_tail_of_a_sigmoid_is_not_cut_off(tmp_path):
    graph = "(float[1,8,8,8] x) => (float[1,8,8,8] y) { a = Conv(x, w, bias) y = Sigmoid(a) }"
    network = Network(tmp_path, graph, {"w": (8, 8, 1, 1), "bias": np.full(8, -12)})
    network.quantize("onnxruntime-int8")
    assert network.decibels() > 15


def test_a_mask_in_a_bias_stays_a_mask(tmp_path):
    graph = """(float[2,5,16] x) => (float[2,5,4] y) {
        a = MatMul(x, first) b = Tanh(a) c = MatMul(b, last) masked = Add(c, mask) y = Softmax(masked)
    }"""
    mask = np.array([0, 0, np.finfo(np.float32).min, 0])
    network = Network(tmp_path, graph, {"first": (16, 16), "last": (16, 4), "mask": mask})
    assert [layer["kept"] for layer in network.quantize("onnxruntime-int8")["layers"]] == [None, "not-finite"]
    assert network.decibels() > 25


@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "float"), (np.float16, "float16")])
def test_a_table_of_masks_stays_finite(tmp_path, dtype, name):
    graph = f"(int64[4] places) => ({name}[4,512] y) {{ y = Gather(masks, places) }}"
    network = Network(tmp_path, graph, {"masks": np.triu(np.full((512, 512), np.finfo(dtype).min), 1)}, dtype)
    assert network.quantize("weights-int4", calibrate=False)["layers"][0]["kept"] == "not-finite"


def test_a_table_that_is_the_last_weight_too_is_not_left_in_float(tmp_path):
    graph = """(int64[1,24] tokens) => (float[1,24,512] y) {
        head = Transpose(table) e = Gather(table, tokens) t = Tanh(e) y = MatMul(t, head)
    }"""
    network = Network(tmp_path, graph, {"table": (512, 64)})
    assert network.quantize("onnxruntime-int8")["quantized_layers"] == 2
    assert network.result.stat().st_size < 0.6 * network.source.stat().st_size
    assert network.decibels(network.optimized()[0]) > 28


def test_a_name_that_survives_keeps_its_values(tmp_path):
    graph = """(float[2,5,16] x) => (float[2,5,4] y) {
        a = MatMul(x, first) b = Add(a, bias) c = Relu(b) y = MatMul(c, last)
    }"""
    draw = np.random.default_rng(1).standard_normal
    weights = {"first": draw((16, 32)) * uneven(32), "bias": (32,), "last": draw((32, 4)) / uneven(32)[:, None]}
    network = Network(tmp_path, graph, weights)
    assert "equalization" in methods(network.quantize("quantize"))[1]
    names = {node.output[0] for node in onnx.load(network.result).graph.node}
    assert {"a_scaled", "b_scaled", "c_scaled"} <= names and not {"a", "b", "c"} & names


def test_transposed_convolutions_and_shared_weights(tmp_path):
    graph = """(float[1,8,6] x) => (float[1,8,12] y) {
        a = ConvTranspose<strides=[2], group=2>(x, up, bias) b = Relu(a)
        c = MatMul(b, shared) d = Tanh(c) y = MatMul(d, shared)
    }"""
    network = Network(tmp_path, graph, {"up": (8, 4, 2), "bias": (8,), "shared": (12, 12)})
    assert network.quantize("tensorrt-int8")["quantized_layers"] == 3
    assert network.decibels() > 25
    assert [list(tensor.dims) for tensor in onnx.load(network.result).graph.initializer].count([12, 12]) == 1


@pytest.mark.parametrize(("pipeline", "name"), [("tensorrt-int8", "quantize"), ("weights-int4", "quantize-weights")])
def test_the_budget_leaves_the_worst_layers_in_float(transformer, pipeline, name):
    budget = transformer.quantize(pipeline)["error"] * 0.7
    report = transformer.quantize(pipeline, "--set", f"{name}.max_error={budget}")
    assert report["met"] and report["error"] <= budget and report["quantized_layers"] > 0
    kept = [layer["output_error"] for layer in report["layers"] if layer["kept"] == "error-budget"]
    assert min(kept) >= max(layer["output_error"] for layer in report["layers"] if not layer["kept"])


@pytest.mark.parametrize("pipeline", ["onnxruntime-int8", "weights-int4"])
def test_the_same_data_gives_the_same_bytes(transformer, pipeline):
    transformer.quantize(pipeline, "--threads", "1")
    first = transformer.result.read_bytes()
    transformer.quantize(pipeline, "--threads", "3")
    assert transformer.result.read_bytes() == first


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_an_asymmetric_model_is_quantized_again(tmp_path, form):
    from onnxruntime import quantization

    graph = """(float[1,4,8,8] x) => (float[1,8,2,2] y) {
        a = Conv(x, first, bias) b = Relu(a) c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b) y = Conv(c, second)
    }"""
    network = Network(tmp_path, graph, {"first": (8, 4, 3, 3), "bias": (8,), "second": (8, 8, 2, 2)})
    feeds = iter([network.feed() for _ in range(32)])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(network.source, network.source, Reader(), per_channel=True, **options)
    assert network.quantize("tensorrt-int8")["quantized_layers"] == 2
    assert network.decibels() > 28
    assert operators(network.result)["QuantizeLinear"] == 2 and "Round" not in operators(network.result)


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt-rtx"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("bits", "least"), [(4, 14), (8, 36)])
def test_weights_in_every_form(tmp_path, target, dtype, bits, least):
    """The table is the last weight too, and the first product reads a Gemm's transposed weight."""
    graph = """(int64[40] tokens) => (float[40,501] y) {
        e = Gather(table, tokens) a = Gemm<transB=1>(e, first, bias) b = Tanh(a) c = MatMul(b, second)
        head = Transpose(table) y = MatMul(c, head)
    }""".replace("float", "float16" if dtype == np.float16 else "float")
    weights = {"table": (501, 48), "first": (96, 48), "bias": np.full(96, 0.1), "second": (96, 48)}
    network = Network(tmp_path, graph, weights, dtype)
    flags = ["--target", target, "--set", f"quantize-weights.bits={bits}"]
    assert network.quantize("weights-int4", *flags, calibrate=False)["quantized_layers"] == 3
    assert network.decibels() > least
    assert network.result.stat().st_size < 1.6 * (501 + 2 * 96) * 48 * bits / 8
    assert ("MatMulNBits" in operators(network.result)) == (target == "onnxruntime")
    report = network.quantize("weights-int4", *flags)
    assert abs(report["decibels"] - network.decibels()) < 1.5


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt-rtx"])
def test_samples_make_weights_more_accurate(tmp_path, target):
    network = Network(tmp_path, "(float[50,80] x) => (float[50,33] y) { y = MatMul(x, w) }", {"w": (80, 33)})
    network.quantize("weights-int4", "--target", target, calibrate=False)
    plain = network.decibels()
    assert methods(network.quantize("weights-int4", "--target", target)) == [["range-search", "error-feedback"]]
    assert network.decibels() > plain + 6


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt-rtx"])
def test_a_large_weight_in_a_branch_is_rounded_piece_by_piece(tmp_path, target):
    graph = """(float[2,1056] x) => (float[2,2101] y) <bool always = {1}> {
        y = If(always) <then_branch = a () => (float[2,2101] p) { p = MatMul(x, w) },
                        else_branch = b () => (float[2,2101] q) { n = Neg(x) q = MatMul(n, w) }>
    }"""
    network = Network(tmp_path, graph, {"w": (1056, 2101)})
    assert network.quantize("weights-int4", "--target", target, calibrate=False)["quantized_layers"] == 1
    assert network.decibels() > 19
