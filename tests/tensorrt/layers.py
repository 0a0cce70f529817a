"""What each layer of TensorRT computes, by its reference, in NumPy and in double precision."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import tensorrt_rtx_bindings as trt
from onnx.reference import ReferenceEvaluator

Array = np.ndarray
TYPES = {
    "FLOAT": np.float32,
    "HALF": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP8": ml_dtypes.float8_e4m3fn,
    "FP4": ml_dtypes.float4_e2m1fn,
    "INT64": np.int64,
    "INT32": np.int32,
    "INT8": np.int8,
    "INT4": ml_dtypes.int4,
    "UINT8": np.uint8,
    "BOOL": np.bool_,
}
LAYERS: dict[str, Callable[..., Any]] = {}


class NotJudged(Exception):
    """The network holds something whose meaning is not known here."""


class Fails(Exception):
    """A layer cannot run on its inputs."""


def evaluates(*kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function that takes the layer, as the class that it is annotated with, and then the layer's inputs."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        LAYERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def type_of(tensor: trt.ITensor) -> Any:
    if tensor.dtype.name not in TYPES:
        raise NotJudged(f"a tensor of {tensor.dtype.name}")
    return TYPES[tensor.dtype.name]


def widened(x: Array) -> Array:
    return x if x.dtype.kind in "iub" else x.astype(np.float64)


def weights(stored: Array | trt.Weights) -> Array:
    values = stored if isinstance(stored, Array) else stored.numpy()
    if not isinstance(values, Array):
        raise NotJudged(f"weights of {stored.dtype.name}, which Python cannot read")
    return widened(values)


def total(arrays: Iterator[Array]) -> Array:
    return np.asarray(sum(arrays))


def axes_of(mask: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(mask.bit_length()) if mask >> axis & 1)


def along(vector: Array, axis: int, rank: int) -> Array:
    """The vector, shaped so that it broadcasts along one axis."""
    return vector.reshape([-1 if other == axis % rank else 1 for other in range(rank)])


# Values


@evaluates("CONSTANT")
def constant(layer: trt.IConstantLayer) -> Array:
    return weights(layer.weights).reshape(tuple(layer.shape))


@evaluates("IDENTITY", "CAST")
def identity(layer: trt.ILayer, x: Array) -> Array:
    return x


@evaluates("SHAPE")
def shape_of(layer: trt.IShapeLayer, x: Array) -> Array:
    return np.array(x.shape, np.int64)


@evaluates("ASSERTION")
def assertion(layer: trt.IAssertionLayer, holds: Array) -> tuple[()]:
    if not holds.all():
        raise Fails(layer.message)
    return ()


@evaluates("FILL")
def fill(
    layer: trt.IFillLayer, shape: Array | None = None, start: Array | None = None, steps: Array | None = None
) -> Array:
    if layer.operation.name != "LINSPACE":
        raise NotJudged("random numbers")
    positions = np.indices(tuple(layer.shape if shape is None else shape))
    return (layer.alpha if start is None else start) + np.tensordot(
        [layer.beta] if steps is None else steps, positions, 1
    )


@evaluates("ONE_HOT")
def one_hot(layer: trt.IOneHotLayer, indices: Array, off_and_on: Array, depth: Array) -> Array:
    hot = np.where(indices < 0, indices + depth, indices)[..., None] == np.arange(depth.item())
    return np.moveaxis(off_and_on[hot.astype(int)], -1, layer.axis)


# Arithmetic

erf = np.vectorize(math.erf, otypes=[float])


def divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def power(a: Array, b: Array) -> Array:
    return a.astype(np.float64) ** b


BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "SUM": np.add,
    "SUB": np.subtract,
    "PROD": np.multiply,
    "DIV": divide,
    "FLOOR_DIV": np.floor_divide,
    "POW": power,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "XOR": np.logical_xor,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "LESS": np.less,
}
UNARY_NAMED_OTHERWISE: dict[str, Callable[[Array], Array]] = {
    "RECIP": np.reciprocal,
    "NEG": np.negative,
    "ERF": erf,
    "NOT": np.logical_not,
}
ACTIVATIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "RELU": lambda x, alpha, beta: np.maximum(x, 0),
    "LEAKY_RELU": lambda x, alpha, beta: np.where(x >= 0, x, alpha * x),
    "THRESHOLDED_RELU": lambda x, alpha, beta: np.where(x > alpha, x, 0),
    "CLIP": lambda x, alpha, beta: np.maximum(alpha, np.minimum(beta, x)),
    "ELU": lambda x, alpha, beta: np.where(x >= 0, x, alpha * np.expm1(x)),
    "SELU": lambda x, alpha, beta: beta * np.where(x > 0, x, alpha * np.expm1(x)),
    "SIGMOID": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "HARD_SIGMOID": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "TANH": lambda x, alpha, beta: np.tanh(x),
    "SCALED_TANH": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "SOFTSIGN": lambda x, alpha, beta: x / (1 + abs(x)),
    "SOFTPLUS": lambda x, alpha, beta: alpha * np.logaddexp(beta * x, 0),
    "GELU_ERF": lambda x, alpha, beta: x / 2 * (1 + erf(x / math.sqrt(2))),
    "GELU_TANH": lambda x, alpha, beta: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


@evaluates("ELEMENTWISE")
def elementwise(layer: trt.IElementWiseLayer, a: Array, b: Array) -> Array:
    return BINARY[layer.op.name](a, b)


@evaluates("UNARY")
def unary(layer: trt.IUnaryLayer, x: Array) -> Array:
    return (UNARY_NAMED_OTHERWISE.get(layer.op.name) or getattr(np, layer.op.name.lower()))(x)


@evaluates("ACTIVATION")
def activation(layer: trt.IActivationLayer, x: Array) -> Array:
    return ACTIVATIONS[layer.type.name](x, layer.alpha, layer.beta)


@evaluates("PARAMETRIC_RELU")
def parametric_relu(layer: trt.IParametricReLULayer, x: Array, slope: Array) -> Array:
    return np.where(x > 0, x, slope * x)


@evaluates("SELECT")
def select(layer: trt.ISelectLayer, condition: Array, then: Array, otherwise: Array) -> Array:
    return np.where(condition, then, otherwise)


@evaluates("SCALE")
def scale(layer: trt.IScaleLayer, x: Array) -> Array:
    def term(stored: Array, default: int) -> Array | int:
        values = weights(stored)
        if not values.size:
            return default
        if layer.mode.name == "ELEMENTWISE":
            return values.reshape(x.shape[layer.channel_axis :])
        return along(values, layer.channel_axis, x.ndim)

    return (x * term(layer.scale, 1) + term(layer.shift, 0)) ** term(layer.power, 1)


def spread(step: Array, axis: int, x: Array) -> Array:
    """The step of each element of `x`, from one for the tensor, for each channel or for each block."""
    if step.size == 1:
        return step.reshape(())
    if step.ndim == 1 and x.ndim > 1:
        return along(step, axis, x.ndim)
    return np.kron(step, np.ones([size // blocks for size, blocks in zip(x.shape, step.shape)]))


@evaluates("QUANTIZE")
def quantize(layer: trt.IQuantizeLayer, x: Array, step: Array, zero_point: Array | None = None) -> Array:
    steps, to = x / spread(step, layer.axis, x), type_of(layer.get_output(0))
    if layer.get_output(0).dtype.name.startswith("FP"):
        return np.clip(steps, float(ml_dtypes.finfo(to).min), float(ml_dtypes.finfo(to).max))
    return np.clip(np.rint(steps), ml_dtypes.iinfo(to).min, ml_dtypes.iinfo(to).max)


@evaluates("DEQUANTIZE")
def dequantize(layer: trt.IDequantizeLayer, x: Array, step: Array, zero_point: Array | None = None) -> Array:
    return x * spread(step, layer.axis, x)


# Along axes


@evaluates("REDUCE")
def reduce(layer: trt.IReduceLayer, x: Array) -> Array:
    if not x.size and layer.op.name not in ("SUM", "PROD"):
        raise NotJudged("a reduction of nothing")
    function = getattr(np, "mean" if layer.op.name == "AVG" else layer.op.name.lower())
    return function(x, axes_of(layer.axes), keepdims=layer.keep_dims)


@evaluates("CUMULATIVE")
def cumulative(layer: trt.ICumulativeLayer, x: Array, axis: Array) -> Array:
    sums = np.flip(np.cumsum(np.flip(x, int(axis)), int(axis)), int(axis)) if layer.reverse else np.cumsum(x, int(axis))
    return sums - x if layer.exclusive else sums


@evaluates("SOFTMAX")
def softmax(layer: trt.ISoftMaxLayer, x: Array) -> Array:
    powers = np.exp(x - x.max(axes_of(layer.axes), keepdims=True, initial=-np.inf))
    return powers / powers.sum(axes_of(layer.axes), keepdims=True)


@evaluates("TOPK")
def top_k(layer: trt.ITopKLayer, x: Array, k: Array | None = None) -> tuple[Array, Array]:
    (axis,) = axes_of(layer.axes)
    order = np.argsort(-x.astype(np.float64) if layer.op.name == "MAX" else x, axis, kind="stable")
    indices = order.take(np.arange(layer.k if k is None else k.item()), axis)
    return np.take_along_axis(x, indices, axis), indices


@evaluates("NORMALIZATION")
def normalization(layer: trt.INormalizationLayer, x: Array, gain: Array, bias: Array) -> Array:
    groups = layer.num_groups
    grouped, axes = (x, axes_of(layer.axes)) if groups == 1 else (x.reshape(len(x), groups, -1), (2,))
    normal = (grouped - grouped.mean(axes, keepdims=True)) / np.sqrt(grouped.var(axes, keepdims=True) + layer.epsilon)
    if groups > 1 and gain.shape[1] == groups:
        gain, bias = gain.repeat(x.shape[1] // groups, 1), bias.repeat(x.shape[1] // groups, 1)
    return normal.reshape(x.shape) * gain + bias


@evaluates("MATRIX_MULTIPLY")
def matrix_multiply(layer: trt.IMatrixMultiplyLayer, a: Array, b: Array) -> Array:
    left = {"NONE": "ik", "TRANSPOSE": "ki", "VECTOR": "k"}[layer.op0.name]
    right = {"NONE": "kj", "TRANSPOSE": "jk", "VECTOR": "k"}[layer.op1.name]
    return np.einsum(f"...{left},...{right}->...{(left + right).replace('k', '')}", a, b, optimize=True)


@evaluates("EINSUM")
def einsum(layer: trt.IEinsumLayer, *operands: Array) -> Array:
    return np.einsum(layer.equation, *operands)


# Moving data


@evaluates("SQUEEZE")
def squeeze(layer: trt.ISqueezeLayer, x: Array, axes: Array | None = None) -> Array:
    return np.squeeze(x, None if axes is None else tuple(axes.ravel()))


@evaluates("UNSQUEEZE")
def unsqueeze(layer: trt.IUnsqueezeLayer, x: Array, axes: Array) -> Array:
    return np.expand_dims(x, tuple(axes.ravel()))


@evaluates("CONCATENATION")
def concatenation(layer: trt.IConcatenationLayer, *pieces: Array) -> Array:
    return np.concatenate(pieces, layer.axis)


@evaluates("SHUFFLE")
def shuffle(layer: trt.IShuffleLayer, x: Array, shape: Array | None = None) -> Array:
    x = x.transpose([layer.first_transpose[axis] for axis in range(x.ndim)])
    dims = layer.reshape_dims if shape is None else shape
    if dims is not None:
        x = x.reshape(
            [x.shape[axis] if dim == 0 and layer.zero_is_placeholder else dim for axis, dim in enumerate(dims)]
        )
    return x.transpose([layer.second_transpose[axis] for axis in range(x.ndim)])


def sampled(x: Array, axis: int, indices: Array, mode: str, filler: Array | int) -> Array:
    length = x.shape[axis]
    inside = (indices >= 0) & (indices < length)
    if inside.all():
        return x.take(indices, axis)
    if mode == "STRICT_BOUNDS":
        raise Fails(f"it reads from {indices.min()} to {indices.max()} along an axis of {length}")
    if mode == "FILL":
        extended = np.insert(x, length, np.ravel(filler)[0], axis)
        return extended.take(np.where(inside, indices, length), axis)
    if mode == "REFLECT":
        indices = length - 1 - abs(indices % max(2 * length - 2, 1) - (length - 1))
    return x.take(indices, axis, mode="wrap" if mode == "WRAP" else "clip")


@evaluates("SLICE")
def sliced(
    layer: trt.ISliceLayer,
    x: Array,
    starts: Array | None = None,
    sizes: Array | None = None,
    strides: Array | None = None,
    filler: Array | None = None,
    axes: Array | None = None,
) -> Array:
    starts = layer.start if starts is None else starts
    sizes = layer.shape if sizes is None else sizes
    strides = layer.stride if strides is None else strides
    sliced_axes = list(layer.axes or range(x.ndim)) if axes is None else list(axes)
    for axis, start, size, stride in zip(sliced_axes, starts, sizes, strides, strict=True):
        x = sampled(x, axis, start + stride * np.arange(size), layer.mode.name, 0 if filler is None else filler)
    return x


@evaluates("REVERSE_SEQUENCE")
def reverse_sequence(layer: trt.IReverseSequenceLayer, x: Array, lengths: Array) -> Array:
    axes = (layer.batch_axis, layer.sequence_axis)
    rows = np.moveaxis(x, axes, (0, 1)).copy()
    for row, length in zip(rows, lengths):
        row[:length] = row[:length][::-1].copy()
    return np.moveaxis(rows, (0, 1), axes)


def elements(indices: Array, axis: int) -> tuple[Array, ...]:
    """An index that goes where `indices` says along one axis, and stays in place along the others."""
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


@evaluates("GATHER")
def gather(layer: trt.IGatherLayer, x: Array, indices: Array) -> Array:
    if layer.mode.name == "ELEMENT":
        return x[elements(indices, layer.axis)]
    if layer.mode.name == "ND":
        batch = np.indices(indices.shape[:-1])[: layer.num_elementwise_dims]
        return x[(*batch, *np.moveaxis(indices, -1, 0))]
    return x.take(indices, layer.axis)


@evaluates("SCATTER")
def scatter(layer: trt.IScatterLayer, x: Array, indices: Array, updates: Array) -> Array:
    result = x.copy()
    result[tuple(np.moveaxis(indices, -1, 0)) if layer.mode.name == "ND" else elements(indices, layer.axis)] = updates
    return result


# Windows


def margins(layer: Any, same: list[int]) -> list[tuple[int, int]]:
    """The padding before and after each spatial axis. `same` is the sum of both in the SAME modes."""
    if layer.padding_mode.name == "SAME_UPPER":
        return [(both // 2, both - both // 2) for both in same]
    if layer.padding_mode.name == "SAME_LOWER":
        return [(both - both // 2, both // 2) for both in same]
    return list(zip(layer.pre_padding, layer.post_padding))


def windows(
    layer: Any, x: Array, window: tuple[int, ...], dilations: tuple[int, ...], padding: float, beyond: float
) -> Iterator[Array]:
    """What each place of the window sees as it slides over the last axes. `beyond` lies past the padding, if sizes round up."""
    lengths, strides = np.array(x.shape[-len(window) :]), np.array(tuple(layer.stride_nd))
    spans = (np.array(window) - 1) * dilations + 1
    pads = margins(layer, list(np.maximum((lengths - 1) // strides * strides + spans - lengths, 0)))
    room = lengths + np.sum(pads, 1) - spans
    counts = 1 + (-(-room // strides) if layer.padding_mode.name == "EXPLICIT_ROUND_UP" else room // strides)
    if (counts < 1).any():
        raise NotJudged("a window larger than its input")
    leading = [(0, 0)] * (x.ndim - len(window))
    x = np.pad(x, leading + pads, constant_values=padding)
    x = np.pad(x, leading + [(0, stride) for stride in strides], constant_values=beyond)
    for place in np.ndindex(window):
        yield x[strided(place, dilations, counts, strides)]


def strided(place: tuple[int, ...], dilations: Any, counts: Any, strides: Any) -> tuple[Any, ...]:
    """The index of what one place of a window sees along the last axes."""
    slices = [
        slice(at * dilation, at * dilation + (count - 1) * stride + 1, stride)
        for at, dilation, count, stride in zip(place, dilations, counts, strides)
    ]
    return (..., *slices)


@evaluates("POOLING")
def pooling(layer: trt.IPoolingLayer, x: Array) -> Array:
    window = tuple(layer.window_size_nd)
    dense = (1,) * len(window)
    if layer.type.name == "MAX":
        return np.max(list(windows(layer, x.astype(np.float64), window, dense, -np.inf, -np.inf)), 0)
    counted = windows(layer, np.ones(x.shape), window, dense, float(not layer.average_count_excludes_padding), 0)
    return total(windows(layer, x, window, dense, 0, 0)) / total(counted)


def biased(layer: Any, x: Array, bias: Array | None) -> Array:
    bias = weights(layer.bias) if bias is None else bias
    return x + along(bias, 1, x.ndim) if bias.size else x


@evaluates("CONVOLUTION")
def convolution(
    layer: trt.IConvolutionLayer, x: Array, kernel: Array | None = None, bias: Array | None = None
) -> Array:
    window, groups = tuple(layer.kernel_size_nd), layer.num_groups
    kernel = (weights(layer.kernel) if kernel is None else kernel).reshape(
        groups, -1, x.shape[1] // groups, math.prod(window)
    )
    grouped = x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])
    seen = windows(layer, grouped, window, tuple(layer.dilation_nd), 0, 0)
    result = total(
        np.einsum("goi,ngi...->ngo...", kernel[..., place], part, optimize=True) for place, part in enumerate(seen)
    )
    return biased(layer, result.reshape(len(x), layer.num_output_maps, *result.shape[3:]), bias)


@evaluates("DECONVOLUTION")
def deconvolution(
    layer: trt.IDeconvolutionLayer, x: Array, kernel: Array | None = None, bias: Array | None = None
) -> Array:
    window, dilations, strides = tuple(layer.kernel_size_nd), tuple(layer.dilation_nd), np.array(tuple(layer.stride_nd))
    kernel = weights(layer.kernel) if kernel is None else kernel
    kernel = kernel.reshape(layer.num_groups, x.shape[1] // layer.num_groups, -1, *window)
    grouped, lengths = x.reshape(len(x), *kernel.shape[:2], *x.shape[2:]), np.array(x.shape[2:])
    spans = (np.array(window) - 1) * dilations + 1
    result = np.zeros((len(x), layer.num_output_maps, *(lengths - 1) * strides + spans))
    for place in np.ndindex(window):
        part = np.einsum("gio,ngi...->ngo...", kernel[(..., *place)], grouped, optimize=True)
        result[strided(place, dilations, lengths, strides)] += part.reshape(len(x), layer.num_output_maps, *lengths)
    for axis, (before, after) in enumerate(margins(layer, list(np.maximum(spans - strides, 0))), 2):
        result = sampled(result, axis, np.arange(before, result.shape[axis] - after), "FILL", 0)
    return biased(layer, result, bias)


def source_positions(layer: trt.IResizeLayer, old: int, new: int) -> Array:
    if new == 1 and layer.selector_for_single_pixel.name == "UPPER":
        return np.zeros(1)
    if layer.coordinate_transformation.name == "ALIGN_CORNERS":
        return np.arange(new) * (old - 1) / max(new - 1, 1)
    offset = 0.5 if layer.coordinate_transformation.name == "HALF_PIXEL" else 0
    return (np.arange(new) + offset) * old / new - offset


def interpolated(layer: trt.IResizeLayer, x: Array, axis: int, positions: Array) -> Array:
    if layer.resize_mode.name == "NEAREST":
        rounded = {
            "FLOOR": np.floor(positions),
            "CEIL": np.ceil(positions),
            "HALF_UP": np.floor(positions + 0.5),
            "HALF_DOWN": np.ceil(positions - 0.5),
        }
        return x.take(rounded[layer.nearest_rounding.name].astype(int), axis, mode="clip")
    neighbours = np.floor(positions).astype(int) + np.arange(-1, 3)[:, None]
    d, a = abs(neighbours - positions), layer.cubic_coeff
    if layer.resize_mode.name == "LINEAR":
        shares = np.maximum(1 - d, 0)
    else:
        shares = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))
    if layer.exclude_outside:
        shares *= (neighbours >= 0) & (neighbours < x.shape[axis])
        shares /= shares.sum(0)
    return total(
        x.take(indices, axis, mode="clip") * along(share, axis, x.ndim) for indices, share in zip(neighbours, shares)
    )


@evaluates("RESIZE")
def resize(layer: trt.IResizeLayer, x: Array, shape: Array | None = None) -> Array:
    if shape is None:
        shape = np.multiply(x.shape, layer.scales) if layer.scales else np.array(tuple(layer.shape))
    if (shape % 1).any():
        raise NotJudged("a resize to a fractional size, where TensorRT may follow the scale or the rounded size")
    for axis, (old, new) in enumerate(zip(x.shape, shape.astype(int))):
        if old != new:
            x = interpolated(layer, x, axis, source_positions(layer, old, new))
    return x


@evaluates("GRID_SAMPLE")
def grid_sample(layer: trt.IGridSampleLayer, x: Array, grid: Array) -> Array:
    """The layer samples as ONNX does, so what is judged is the modes that the parser sets."""
    modes = {
        "mode": layer.interpolation_mode.name.lower(),
        "padding_mode": {"FILL": "zeros", "CLAMP": "border", "REFLECT": "reflection"}[layer.sample_mode.name],
        "align_corners": int(layer.align_corners),
    }
    node = onnx.helper.make_node("GridSample", ["x", "grid"], ["y"], **modes)
    (result,) = ReferenceEvaluator(node).run(None, {"x": x, "grid": grid})
    return np.asarray(result)


@evaluates("LRN")
def local_response(layer: trt.ILRNLayer, x: Array) -> Array:
    squares, reach = np.moveaxis(x * x, -3, 0), layer.window_size // 2
    sums = np.stack([squares[max(at - reach, 0) : at + reach + 1].sum(0) for at in range(len(squares))], -3)
    return x / (layer.k + layer.alpha / layer.window_size * sums) ** layer.beta
