"""Networks as exporters write them, with random weights."""

from pathlib import Path

import numpy as np
from builder import Builder
from onnx import TensorProto


def normalized_conv(g: Builder, x: str, channels: int, filters: int, kernel: int, stride: int = 1) -> str:
    weight = g.weight(filters, channels, kernel, kernel, spread=(channels * kernel**2) ** -0.5)
    x = g.op("Conv", x, weight, pads=[kernel // 2] * 4, strides=[stride] * 2)
    return g.op("BatchNormalization", x, *(g.weight(filters, mean=mean) for mean in (1, 0, 0, 1)))


def resnet50(path: Path) -> None:
    g, channels = Builder(), 64
    x = g.op("Relu", normalized_conv(g, g.input([1, 3, 224, 224]), 3, channels, 7, 2))
    x = g.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.op("Relu", normalized_conv(g, x, channels, width, 1))
            y = g.op("Relu", normalized_conv(g, y, width, width, 3, stride))
            shortcut = x if block else normalized_conv(g, x, channels, 4 * width, 1, stride)
            x, channels = g.op("Relu", g.op("Add", normalized_conv(g, y, width, 4 * width, 1), shortcut)), 4 * width
    x = g.op("Flatten", g.op("GlobalAveragePool", x))
    g.output(g.op("Gemm", x, g.weight(1000, channels), g.weight(1000), transB=1), [1, 1000])
    g.save(path)


def encoder_layer(g: Builder, x: str, width: int, heads: int) -> str:
    def linear(x: str, rows: int, columns: int) -> str:
        return g.op("Add", g.op("MatMul", x, g.weight(rows, columns)), g.weight(columns))

    def reshaped(x: str, *tail: int) -> str:
        sizes = [g.op("Gather", g.op("Shape", x), g.constant(axis, np.int64)) for axis in (0, 1)]
        lead = [g.op("Unsqueeze", size, g.ints(0)) for size in sizes]
        return g.op("Reshape", x, g.op("Concat", *lead, g.ints(*tail), axis=0))

    def add_and_normalize(x: str, y: str) -> str:
        return g.op("LayerNormalization", g.op("Add", x, y), g.weight(width, mean=1), g.weight(width))

    query, key, value = (
        g.op("Transpose", reshaped(linear(x, width, width), heads, width // heads), perm=perm)
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = g.op("Softmax", g.op("Div", g.op("MatMul", query, key), g.constant((width / heads) ** 0.5)))
    context = reshaped(g.op("Transpose", g.op("MatMul", scores, value), perm=[0, 2, 1, 3]), width)
    x = add_and_normalize(x, linear(context, width, width))
    y = linear(x, width, 4 * width)
    gate = g.op("Add", g.op("Erf", g.op("Div", y, g.constant(2**0.5))), g.constant(1))
    return add_and_normalize(x, linear(g.op("Mul", g.op("Mul", y, gate), g.constant(0.5)), 4 * width, width))


def bert_base(path: Path) -> None:
    g = Builder()
    x = g.op("Gather", g.weight(30522, 768, spread=1), g.input(["batch", 128], TensorProto.INT64))
    x = g.op("Add", x, g.weight(128, 768))
    for _ in range(12):
        x = encoder_layer(g, x, 768, 12)
    g.output(x, ["batch", 128, 768])
    g.save(path)


def deep(path: Path, nodes: int) -> None:
    """A very narrow encoder with dynamic shapes."""
    g = Builder()
    x = g.input(["batch", "seq", 4])
    while len(g.graph.node) < nodes:
        x = encoder_layer(g, x, 4, 2)
    g.output(x, ["batch", "seq", 4])
    g.save(path)


def heavy(path: Path, gibibytes: float) -> None:
    """Convolutions of 16 MiB in an external file. A BatchNorm follows every other one, so half are rewritten."""
    g, width = Builder(), 2048
    kernel = g.random.standard_normal(width * width, np.float32) / np.float32(width**0.5)
    x, location = g.input(["batch", width, 2]), f"{path.name}.data"
    with path.with_name(location).open("wb") as data:
        for layer in range(int(gibibytes * 2**30 / kernel.nbytes)):
            weight = g.graph.initializer.add(name=g.name(), dims=[width, width, 1], data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": location, "offset": data.tell(), "length": kernel.nbytes}.items():
                weight.external_data.add(key=key, value=str(value))
            data.write(np.roll(kernel, layer).tobytes())
            x = g.op("Conv", x, weight.name)
            if layer % 2:
                x = g.op("BatchNormalization", x, *(g.weight(width, mean=mean) for mean in (1, 0, 0, 1)))
            x = g.op("Tanh", x)
    g.output(x, ["batch", width, 2])
    g.save(path)
