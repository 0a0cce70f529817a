"""How the nodes of each operator are drawn. An invalid draw is tried again, so a family may be careless."""

import math

import numpy as np
import onnx.parser
from drawing import TYPES, Attributes, Draw, Operand, family
from onnx import helper, numpy_helper

# Elementwise


@family("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsNaN Mish Neg Not Relu Round Sigmoid Sign Sin")
@family("Sinh Softplus Softsign Tanh Celu Elu Gelu HardSigmoid LeakyRelu Selu Shrink Swish ThresholdedRelu BitwiseNot")
def unary(d: Draw) -> Attributes:
    d.data(d.shape())
    numbers = {name: d.pick(None, 0.3, 2.0) for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    return numbers | {"approximate": d.pick(None, "tanh")}


@family("Acos Asin Atanh Log Reciprocal Sqrt Tan Acosh")
def partial(d: Draw) -> None:
    d.data(d.shape(), *((1.1, 3) if d.kind == "Acosh" else (0.1, 0.9)))


@family("IsInf")
def is_inf(d: Draw) -> Attributes:
    d.parameter([np.inf, 1, -np.inf], d.elem)
    return {"detect_negative": d.flag(), "detect_positive": d.flag()}


@family("Add And Equal Greater GreaterOrEqual Less LessOrEqual Mul Or PRelu Sub Xor")
def binary(d: Draw) -> None:
    d.data(shape := d.shape())
    d.data(d.broadcast(shape))


@family("Div Mod")
def quotient(d: Draw) -> Attributes:
    d.data(shape := d.shape(), -9, 9)
    d.data(d.broadcast(shape), *d.pick((1, 4), (-4, -1)))
    return {"fmod": d.flag() if d.elem.kind in "iu" else 1}


@family("Pow")
def power(d: Draw) -> None:
    d.data(shape := d.shape(), 1, 4)
    d.data(d.broadcast(shape), 0, 3, d.pick(d.elem, d.type_of(1)))


@family("Max Mean Min Sum")
def variadic(d: Draw) -> None:
    d.data(shape := d.shape())
    for _ in range(d.pick(0, 1, 1, 2)):
        d.data(d.broadcast(shape))


@family("Where")
def where(d: Draw) -> None:
    shape, elem = d.shape(), d.type_of(1)
    for each in (np.dtype(bool), elem, elem):
        d.data(d.broadcast(shape), elem=each)


@family("Clip")
def clip(d: Draw) -> None:
    d.data(d.shape())
    d.parameter(d.pick(None, 0, 1, 3), d.elem)
    d.parameter(d.pick(None, 2, 6), d.elem)


@family("Cast")
def cast(d: Draw) -> Attributes:
    d.data(d.shape(), 0, 5)
    return {"to": getattr(onnx.TensorProto, d.pick(*TYPES))}


@family("Dropout")
def dropout(d: Draw) -> None:
    d.data(d.shape())
    d.outputs = [True] * (d.pick(1, 2) if d.opset >= 12 else 1)


@family("QuantizeLinear DequantizeLinear")
def quantization(d: Draw) -> Attributes:
    shape, quantizes = d.shape(0, 4), d.kind == "QuantizeLinear"
    axis = d.axis(len(shape)) if shape and d.chance() else None
    along = d.pick([], [1]) if len(shape) < 2 or d.chance() else [shape[1 if axis is None else axis]]
    (d.weight if not quantizes and d.chance(0.3) else d.data)(shape, -9, 9)
    d.weight(along, 0.1, 0.5, d.elem if quantizes and d.elem.kind != "i" else np.float32 if quantizes else d.type_of(1))
    zero = np.full(along, d.pick(0, 0, 0, 3))
    d.parameter(d.pick(None, zero, zero), d.pick(np.int8, np.int8, np.uint8) if quantizes else d.elem)
    return {"axis": axis}


# Along axes


@family("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
@family("ReduceSumSquare")
def reduction(d: Draw) -> Attributes:
    d.data(shape := d.shape(0, 4), *{"ReduceLogSum": (1, 3), "ReduceProd": (-1, 2)}.get(d.kind, (-4, 4)))
    axes = d.axes(len(shape)) if shape and d.chance(0.7) else None
    return d.listed("axes", axes) | {"keepdims": d.flag(), "noop_with_empty_axes": d.flag()}


@family("ArgMax ArgMin Hardmax LogSoftmax Softmax LpNormalization Flatten")
def along_axis(d: Draw) -> Attributes:
    d.data(shape := d.shape(1))
    axis = d.pick(None, d.axis(len(shape)), d.axis(len(shape)))
    return {"axis": axis, "keepdims": d.flag(), "select_last_index": d.flag(), "p": d.pick(None, 1, 2)}


@family("TopK")
def top_k(d: Draw) -> Attributes:
    d.data(shape := d.shape(1))
    d.parameter([d.rng.randint(1, shape[axis := d.axis(len(shape))])])
    d.outputs = [True, True]
    return {"axis": axis, "largest": d.flag()}


@family("CumSum")
def cumulative(d: Draw) -> Attributes:
    d.data(shape := d.shape(1))
    d.parameter(d.axis(len(shape)), d.pick(np.int64, np.int32))
    return {"exclusive": d.flag(), "reverse": d.flag()}


# Moving data


@family("Transpose Shape Size")
def whole(d: Draw) -> Attributes:
    d.data(shape := d.shape())
    perm = d.rng.sample(range(len(shape)), len(shape))
    return {"perm": d.pick(None, perm or None), "start": d.pick(None, 1, -1), "end": d.pick(None, 2, -1)}


@family("Reshape")
def reshape(d: Draw) -> Attributes:
    d.data(shape := d.shape())
    d.parameter(d.pick([-1], [0, -1], [1, math.prod(shape)], shape[::-1]))
    return {"allowzero": d.pick(None, 0)}


@family("Squeeze Unsqueeze")
def squeeze(d: Draw) -> Attributes:
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    d.data(shape if d.kind == "Squeeze" else shape[len(axes) :])
    return d.listed("axes", None if d.kind == "Squeeze" and d.chance(0.3) else axes)


@family("Expand Tile")
def repeat(d: Draw) -> None:
    shape = d.shape(0, 4)
    d.data(d.broadcast(shape) if d.kind == "Expand" else shape)
    d.parameter(shape if d.kind == "Expand" else [d.pick(1, 2, 3) for _ in shape])


@family("Concat")
def concat(d: Draw) -> Attributes:
    d.data(shape := d.shape(1))
    axis = d.axis(len(shape))
    for _ in range(d.pick(0, 1, 2)):
        shape[axis] = d.pick(0, 1, 2, 3)
        d.data(shape)
    return {"axis": axis}


@family("Split")
def split(d: Draw) -> Attributes:
    shape, sizes = d.shape(1), d.pick([2, 2], [1, 3], [3, 0, 2], [4], [2, 2, 1])
    shape[axis := d.axis(len(shape))] = sum(sizes)
    d.data(shape)
    d.outputs = [True] * len(sizes)
    return {"axis": axis} | (d.listed("split", sizes) if d.chance(0.7) else {"num_outputs": len(sizes)})


@family("Slice")
def slices(d: Draw) -> None:
    d.data(shape := d.shape(1))
    axes = d.axes(len(shape))
    elem = d.pick("int64", "int64", "int32")
    steps, limits = [d.pick(1, 1, 2, -1, -2) for _ in axes], np.iinfo(elem)
    d.parameter([d.pick(0, 1, -2, -9) if step > 0 else d.pick(-1, 2, limits.max) for step in steps], elem)
    d.parameter([d.pick(2, -1, 9, limits.max) if step > 0 else d.pick(0, -9, limits.min) for step in steps], elem)
    d.parameter(d.pick(None, axes, axes), elem)
    d.parameter(None if set(steps) == {1} else steps, elem)


@family("Pad")
def pad(d: Draw) -> Attributes:
    d.data(shape := [size + 2 for size in d.shape(1, 4)])
    axes = d.axes(len(shape)) if d.opset >= 18 and d.chance() else None
    d.parameter([d.pick(0, 0, 1, 2, -1) for _ in (axes or shape) * 2])
    d.parameter(d.pick(None, 0, 1, [1]), d.elem)
    if axes:
        d.parameter(axes)
    return {"mode": d.pick(None, "constant", "reflect", "edge", "wrap" if d.opset >= 19 else None)}


@family("Gather")
def gather(d: Draw) -> Attributes:
    d.data(shape := d.shape(1, 4))
    size = shape[axis := d.axis(len(shape))]
    d.data(d.shape(0, 2), d.pick(0, -size), size, d.type_of(1))
    return {"axis": axis}


@family("GatherElements ScatterElements")
def by_elements(d: Draw) -> Attributes:
    d.data(shape := d.shape(1, 4))
    size = shape[axis := d.axis(len(shape))]
    places = [d.pick(own, d.rng.randint(1, own)) for own in shape]
    places[axis] = d.pick(1, size, size + 2)
    d.data(places, d.pick(0, -size), size, d.type_of(1))
    if d.kind == "ScatterElements":
        d.data(places)
    return {"axis": axis, "reduction": d.pick(None, None, "none", "add", "mul")}


@family("GatherND ScatterND")
def by_tuples(d: Draw) -> Attributes:
    d.data(shape := d.shape(1, 4))
    batch = d.rng.randrange(len(shape)) if d.kind == "GatherND" and d.opset >= 12 else 0
    depth, outer = d.rng.randint(1, len(shape) - batch), shape[:batch] + d.shape(0, 2)
    d.data([*outer, depth], d.pick(0, -1), min(shape), np.int64)
    if d.kind == "ScatterND":
        d.data(outer + shape[depth:])
    return {"batch_dims": batch, "reduction": d.pick(None, None, "none", "add")}


@family("OneHot")
def one_hot(d: Draw) -> Attributes:
    # Whole numbers, since ONNX's evaluator does not truncate an index as the operator's definition asks.
    shape = d.shape(0, 3)
    indices = d.numbers(shape, -4 if d.elem.kind == "i" else 0, 4, np.int64)
    d.inputs.append(Operand(indices.astype(d.elem), is_constant=False))
    d.parameter(d.pick(4, [4]), d.pick(np.int64, np.int32, np.float32))
    d.parameter([0, 1], d.type_of(2))
    return {"axis": d.pick(None, d.axis(len(shape) + 1))}


@family("Trilu EyeLike")
def triangle(d: Draw) -> Attributes:
    d.data(d.shape(2, 4 if d.kind == "Trilu" else 2))
    if d.kind == "Trilu":
        d.parameter(d.pick(None, 0, 1, -1))
    return {"upper": d.flag(), "k": d.pick(None, 1), "dtype": d.pick(None, 1, 7, 10)}


@family("ReverseSequence")
def reverse_sequence(d: Draw) -> Attributes:
    d.data(shape := d.shape(2, 4))
    batch = d.pick(0, 1)
    d.data([shape[batch]], 1, shape[1 - batch] + 1, np.int64)
    return {"batch_axis": batch, "time_axis": 1 - batch}


@family("DepthToSpace SpaceToDepth")
def blocks(d: Draw) -> Attributes:
    d.data([d.pick(1, 3), d.pick(4, 8), d.pick(2, 6), 2])
    return {"blocksize": 2, "mode": d.pick(None, "CRD")}


@family("Range")
def ranges(d: Draw) -> None:
    for bound in d.pick((0, 5, 1), (1, 8, 3), (5, 0, -2)):
        d.parameter(bound, d.elem)


@family("ConstantOfShape")
def constant_of_shape(d: Draw) -> Attributes:
    d.data([d.pick(1, 2)], 1, 4)
    elem = helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, d.pick(*TYPES)))
    return {"value": d.pick(None, numpy_helper.from_array(np.ones(1, elem)))}


# Layers


@family("MatMul")
def matmul(d: Draw) -> None:
    batch, inner = d.shape(0, 2), d.pick(1, 3, 8)
    d.data(d.pick([inner], [*batch, 2, inner], [*batch, 4, inner]))
    d.data(d.pick([inner], [inner, 5], [*d.broadcast(batch), inner, 5]))


@family("Gemm")
def gemm(d: Draw) -> Attributes:
    flips = {"transA": d.flag(), "transB": d.flag()}
    d.data([3, 2] if flips["transA"] else [2, 3])
    d.weight([4, 3] if flips["transB"] else [3, 4])
    d.maybe_weight(d.broadcast([2, 4]))
    return flips | {"alpha": d.pick(None, 2.0), "beta": d.pick(None, 3.0)}


EQUATIONS = [
    "ij,jk->ik",
    "ij,jk",
    "ii->i",
    "ii",
    "ij->",
    "ji",
    "i,i",
    "i,j->ij",
    "...ij,...jk->...ik",
    "...i->...",
    ",i->i",
]
EQUATIONS += ["ij,jk,kl->il", "bij, bkj -> bik", "ijk,ik->j", "iij,jk->ik", "ij,ij,ij->i", "i...,i...", "...ii->...i"]


@family("Einsum")
def einsum(d: Draw) -> Attributes:
    equation = d.pick(*EQUATIONS)
    sizes = {label: d.pick(2, 3, 4) for label in "bijklxy"}
    for labels in equation.split("->")[0].split(","):
        own = labels.strip().replace("...", d.pick("xy", "xy", "y"))
        d.data([1 if own.count(label) == 1 and d.chance(0.05) else sizes[label] for label in own])
    return {"equation": equation}


def window(d: Draw, axes: int) -> Attributes:
    kernel, auto_pad = (
        [d.pick(1, 2, 3) for _ in range(axes)],
        d.pick(None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"),
    )
    return {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "pads": None if auto_pad or d.chance(0.3) else [d.rng.randrange(size) for size in kernel * 2],
        "strides": d.pick(None, [d.pick(1, 2, 3) for _ in kernel]),
        "dilations": [d.pick(1, 2) for _ in kernel] if not auto_pad and d.chance(0.3) else None,
    }


@family("Conv ConvTranspose")
def convolution(d: Draw) -> Attributes:
    axes, group = d.pick(1, 2, 2, 2, 3, 4), d.pick(1, 1, 2)
    attributes, image = window(d, axes), [d.pick(5, 6, 7) for _ in range(axes)]
    d.data([d.pick(1, 3), 2 * group, *image])
    d.weight([*([4, 2] if d.kind == "Conv" else [2 * group, 4 // group]), *attributes["kernel_shape"]])
    d.maybe_weight([4])
    strides = attributes["strides"] or [1] * axes
    attributes["output_padding"] = d.pick(None, [d.rng.randrange(stride) for stride in strides])
    if not attributes["pads"] and d.chance(0.3):
        attributes["output_shape"] = [size * stride for size, stride in zip(image, strides)]
    return attributes | {"group": group, "kernel_shape": d.pick(None, attributes["kernel_shape"])}


@family("AveragePool LpPool MaxPool")
def pool(d: Draw) -> Attributes:
    axes = d.pick(1, 2, 2, 2, 3, 4)
    d.data([d.pick(1, 3), 2, *(d.pick(5, 6, 7) for _ in range(axes))])
    attributes = window(d, axes)
    ceil_mode = None if attributes["auto_pad"] else d.flag()
    return attributes | {"ceil_mode": ceil_mode, "count_include_pad": d.flag(), "p": d.pick(None, 1, 3)}


@family("GlobalAveragePool GlobalLpPool GlobalMaxPool MeanVarianceNormalization")
def over_images(d: Draw) -> Attributes:
    d.data(shape := [size + 1 for size in d.shape(3)])
    return {"p": d.pick(None, 1, 3), "axes": d.pick(None, sorted(axis % len(shape) for axis in d.axes(len(shape))))}


@family("LRN")
def local_response(d: Draw) -> Attributes:
    d.data([5, 5, *d.shape(1, 3)])
    return {"size": d.pick(1, 2, 3, 5, 17), "alpha": d.pick(None, 0.5), "beta": d.pick(None, 0.005, 2.0)}


@family("BatchNormalization InstanceNormalization GroupNormalization")
def channel_norm(d: Draw) -> Attributes:
    d.data([d.pick(1, 3), 4, *(size + 1 for size in d.shape(0, 4))])
    groups = d.pick(1, 2, 4)
    for _ in range(4 if d.kind == "BatchNormalization" else 2):
        d.weight([groups if d.kind == "GroupNormalization" and d.opset < 21 else 4], 0.5, 2)
    return {"num_groups": groups, "epsilon": d.pick(None, 0.1)}


@family("LayerNormalization RMSNormalization")
def layer_norm(d: Draw) -> Attributes:
    d.data(shape := [size + 1 for size in d.shape(1, 4)])
    axis = d.pick(-1, d.axis(len(shape)))
    d.weight(d.pick(shape[axis:], shape[axis:], d.broadcast(shape)))
    if d.kind == "LayerNormalization":
        d.maybe_weight(shape[axis:])
    return {"axis": axis, "epsilon": d.pick(None, 0.1)}


@family("Resize")
def resize(d: Draw) -> Attributes:
    d.data(shape := [d.pick(2, 4, 6) for _ in range(d.pick(1, 2, 3, 4, 4, 4, 5))])
    resized = d.pick(1, 2, 2, 3, 4)
    axes = list(range(len(shape)))[-resized:] if d.opset >= 18 and d.chance(0.3) else None
    scales = [d.pick(0.5, 1.5, 2, 2, 1.3) if axis >= len(shape) - resized else 1 for axis in axes or range(len(shape))]
    sizes = [int(shape[axis] * scale) for axis, scale in zip(axes or range(len(shape)), scales)]
    by_sizes = d.chance()
    unused: list[float] | None = [] if d.opset < 13 else None
    d.parameter(unused, np.float32)
    d.parameter(unused if by_sizes else scales, np.float32)
    d.parameter(sizes if by_sizes else None)
    return {
        "axes": axes,
        "mode": d.pick(None, "linear", "linear", "cubic") if d.elem.kind not in "iub" else None,
        "coordinate_transformation_mode": d.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel"),
        "nearest_mode": d.pick(None, "floor", "ceil", "round_prefer_ceil"),
    }


@family("GridSample")
def grid_sample(d: Draw) -> Attributes:
    axes = d.pick(2, 2, 2, 1, 3)
    d.data([2, 3, *[4] * axes])
    d.data([2, *[2] * axes, axes], -1.2, 1.2, d.pick(d.elem, d.type_of(1)))
    modes = ("linear", "cubic") if d.opset >= 20 else ("bilinear", "bicubic")
    padding = d.pick(None, "border", "reflection")
    return {"mode": d.pick(None, "nearest", *modes), "padding_mode": padding, "align_corners": d.flag()}


@family("GRU LSTM RNN")
def recurrence(d: Draw) -> Attributes:
    direction, gates = d.pick(None, "reverse", "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[d.kind]
    ways, states = 2 if direction == "bidirectional" else 1, 2 if d.kind == "LSTM" else 1
    d.data([5, 2, 3])
    d.weight([ways, gates * 4, 3])
    d.weight([ways, gates * 4, 4])
    d.maybe_weight([ways, gates * 8])
    d.maybe_weight([2], 1, 6, np.int32)
    for _ in range(states):
        d.maybe_weight([ways, 2, 4])
    if d.kind == "LSTM":
        d.maybe_weight([ways, 12])
    d.outputs = [*(d.chance(0.7) for _ in range(d.rng.randint(0, states))), True]
    return {"hidden_size": 4, "direction": direction, "linear_before_reset": d.flag(), "clip": d.pick(None, None, 0.5)}


@family("RotaryEmbedding")
def rotary(d: Draw) -> Attributes:
    is_split, turned, has_positions = d.chance(), d.pick(None, 4), d.chance()
    d.data([2, 3, 5, 8] if is_split else [2, 5, 24])
    for _ in range(2):
        d.weight([*([6] if has_positions else [2, 5]), (turned or 8) // 2])
    if has_positions:
        d.data([2, 5], 0, 6, np.int64)
    return {"num_heads": None if is_split else 3, "rotary_embedding_dim": turned, "interleaved": d.flag()}


@family("STFT")
def short_time_fourier(d: Draw) -> Attributes:
    d.data([d.pick(1, 2), 12, 1])
    d.parameter(2, d.pick(np.int64, np.int32))
    d.maybe_weight([4])
    d.parameter(4, d.inputs[1].array.dtype if d.inputs[1] else np.int64)
    return {"onesided": d.flag()}


# Bodies


def body(text: str, d: Draw) -> onnx.GraphProto:
    elem = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(d.elem)).lower()
    return onnx.parser.parse_graph(text.replace("T[]", f"{elem}[]"))


@family("If")
def branches(d: Draw) -> Attributes:
    d.data(d.pick([], [1]))
    results = ["Constant<value = float[2] {1, 2}>()", "Constant<value = float[3] {1, 2, 3}>()", "Cast<to = 1>(x0)"]
    return {
        name: body(f"g () => (float[] r) {{ r = {d.pick(*results)} }}", d) for name in ("then_branch", "else_branch")
    }


@family("Loop")
def loop(d: Draw) -> Attributes:
    count = d.pick(None, 0, 3, 3, 2**63 - 1)
    ends_early = count in (None, 2**63 - 1) or d.chance()
    d.parameter(count)
    d.parameter(True if ends_early or d.chance() else None, bool)
    d.elem = np.dtype(d.pick(np.float32, np.float16, np.int64, np.int32))
    d.data(d.shape(0, 2))
    d.outputs = [True] * d.pick(1, 2)
    goes_on = "one = Constant<value = int64 {1}>() more = Less(i, one)" if ends_early else "more = Identity(c)"
    rows = (", T[] row", "row = Neg(a)") if len(d.outputs) > 1 else ("", "")
    text = f"g (int64 i, bool c, T[] a) => (bool more, T[] b{rows[0]}) {{ {goes_on} b = Add(a, a) {rows[1]} }}"
    return {"body": body(text, d)}


@family("Scan")
def scan(d: Draw) -> Attributes:
    d.elem = np.dtype(d.pick(np.float32, np.float16, np.int64, np.int32))
    shape, has_state = d.shape(1, 3), d.chance(0.7)
    axis = d.axis(len(shape))
    if has_state:
        d.data(list(np.delete(shape, axis)))
    d.data(shape)
    d.outputs = [True] * len(d.inputs)
    with_state = "g (T[] s, T[] x) => (T[] t, T[] y) { t = Add(s, x) y = Neg(t) }"
    return {
        "body": body(with_state if has_state else "g (T[] x) => (T[] y) { y = Neg(x) }", d),
        "num_scan_inputs": 1,
        "scan_input_axes": [axis],
        "scan_output_axes": d.pick(None, [d.axis(len(shape))]),
        "scan_input_directions": d.pick(None, [1]),
        "scan_output_directions": d.pick(None, [1]),
    }
