"""A model with its samples, and whether some results are those of the model."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

Array = np.ndarray
Feed = dict[str, Array]
TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
FULL_PRECISION_TOLERANCE = 1e-3
ort.set_default_logger_severity(4)


@dataclass
class Sample:
    feed: Feed
    wanted: list[Array]
    # For each output, an error that rounding explains.
    slack: list[float] = field(default_factory=list)


@dataclass
class Model:
    name: str
    proto: onnx.ModelProto
    samples: list[Sample]
    # Whether the pipeline may have lowered the precision.
    lossy: bool = False

    def usable_samples(self) -> list[Sample]:
        """The printed sizes start at 1, so an empty input is outside what the engine is built for."""
        return [sample for sample in self.samples if all(array.size for array in sample.feed.values())]


def is_other_float(elem: np.dtype) -> bool:
    return elem.name in ("float16", "bfloat16", "float64")


def in_fp32(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with FP32 inputs and weights, for which ONNX Runtime has the most kernels."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for tensor in result.graph.initializer:
        if is_other_float((array := numpy_helper.to_array(tensor)).dtype):
            tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float32), tensor.name))
    for value in result.graph.input:
        if is_other_float(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))):
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for value in result.graph.output:
        value.ClearField("type")
    return result


def by_runtime(model: onnx.ModelProto, feed: Feed) -> list[Array]:
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    return list(ort.InferenceSession(model.SerializeToString(), settings).run(None, feed))


def by_runtime_in_fp32(model: onnx.ModelProto, feed: Feed) -> list[Array]:
    wide = {name: array.astype(np.float32) if is_other_float(array.dtype) else array for name, array in feed.items()}
    return by_runtime(in_fp32(model), wide)


def by_onnx(model: onnx.ModelProto, feed: Feed) -> list[Array]:
    return [np.asarray(result) for result in ReferenceEvaluator(model).run(None, feed)]


def references(model: onnx.ModelProto, feed: Feed) -> Iterator[list[Array]]:
    """The results of ONNX Runtime and of ONNX's own evaluator, where they have any. The two sometimes disagree."""
    feed = {value.name: feed[value.name] for value in model.graph.input if value.name in feed}
    for run in (by_runtime, by_runtime_in_fp32, by_onnx):
        results = None
        # Their errors share no base class.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            results = [np.asarray(result) for result in run(model, feed)]
        if results is not None:
            yield results


def difference(want: Array, got: Array, tolerance: float, slack: float) -> str | None:
    if want.dtype == np.float64:  # TensorRT computes doubles as floats
        with np.errstate(over="ignore"):
            want = want.astype(np.float32)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "iub":
        return None if np.array_equal(want, got) else "other integers"
    tolerance = max(tolerance, TOLERANCES.get(want.dtype.name, 0))
    want, got = want.astype(np.float64), got.astype(np.float64)
    allowed = max(tolerance * np.abs(want[np.isfinite(want)]).max(initial=1e-2), slack)
    return None if np.allclose(got, want, rtol=0, atol=allowed, equal_nan=True) else "other values"


def mismatch(model: Model, sample: Sample, results: list[Array], written: str) -> str | None:
    """How `results` differ from the sample's, unless a reference gives them too. `written` is what surgec wrote."""
    tolerance = 2 * TOLERANCES["float16"] if model.lossy else FULL_PRECISION_TOLERANCE

    def fault(wanted: list[Array]) -> str | None:
        slacks = sample.slack or [0.0] * len(wanted)
        typed = (want.astype(declared.dtype) for want, declared in zip(wanted, sample.wanted))
        faults = (difference(want, got, tolerance, slack) for want, got, slack in zip(typed, results, slacks))
        return next((f"output {index} has {how}" for index, how in enumerate(faults) if how), None)

    if not (first := fault(sample.wanted)):
        return None
    # What FP16 changes is no fault of the parser's.
    readings = [model.proto, onnx.load(written)] if model.lossy else [model.proto]
    return first if all(fault(wanted) for each in readings for wanted in references(each, sample.feed)) else None
