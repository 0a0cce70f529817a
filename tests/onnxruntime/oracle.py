"""Judges surgec from outside: runs the binary, and compares models in ONNX Runtime."""

import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("SURGEC", str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "surgec"))
ort.set_default_logger_severity(4)


def surgec(*arguments: object, cwd: Path | None = None) -> str:
    """Runs the binary, which must succeed, and gives its standard output."""
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def session(model: onnx.ModelProto) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options)


def passes_checker(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def random_feed(model: onnx.ModelProto, seed: int, fixed: dict[str, int] | None = None) -> dict[str, Any]:
    """Normal floats and integers of 0 or 1. Every dynamic dim is 1 for seed 0, and odd seeds override defaults."""
    rng, feed = np.random.default_rng(seed), {}
    sizes: dict[Any, int] = dict(fixed or {})
    defaults = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name in defaults and (seed % 2 == 0 or model.ir_version < 4):
            continue
        is_sequence = value.type.HasField("sequence_type")
        tensor = (value.type.sequence_type.elem_type if is_sequence else value.type).tensor_type
        shape = [
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else sizes.setdefault(dim.dim_param.strip("?") or object(), int(rng.integers(2, 8)) if seed else 1)
            for dim in tensor.shape.dim
        ]
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        data = np.asarray(rng.integers(0, 2, shape) if dtype.kind in "iub" else rng.standard_normal(shape))
        feed[value.name] = [data.astype(dtype)] * 2 if is_sequence else data.astype(dtype)
    return feed


def assert_close(wanted: Any, got: Any, tolerance: float, name: str) -> None:
    if isinstance(wanted, list):
        for wanted_item, got_item in zip(wanted, got, strict=True):
            assert_close(wanted_item, got_item, tolerance, name)
    elif wanted is None or wanted.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted, err_msg=name, strict=True)
    else:
        largest = np.abs(wanted[np.isfinite(wanted)].astype(np.float64)).max(initial=0)
        slack = max(tolerance, 8 * float(np.finfo(wanted.dtype).eps)) * largest
        np.testing.assert_allclose(got, wanted, rtol=0, atol=slack, err_msg=name, strict=True)


def assert_same_results(
    before: onnx.ModelProto, after: onnx.ModelProto, tolerance: float = 1e-4, sizes: dict[str, int] | None = None
) -> None:
    """`after` is as valid as `before`, has its interface, and gives its results wherever `before` runs."""
    if passes_checker(before):
        onnx.checker.check_model(after, full_check=True)
    reference, candidate = session(before), session(after)
    names = [value.name for value in reference.get_outputs()]
    assert [value.name for value in candidate.get_outputs()] == names
    assert [value.name for value in candidate.get_inputs()] == [value.name for value in reference.get_inputs()]
    refusals = []
    for seed in range(8):
        # `after` may have pinned inputs.
        feed = random_feed(after, seed, sizes)
        try:
            wanted = reference.run(None, feed)
        except Exception as error:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
            refusals.append(error)
            continue
        for name, want, got in zip(names, wanted, candidate.run(None, feed), strict=True):
            assert_close(want, got, tolerance, name)
    assert len(refusals) < 8, f"the original ran on no input: {refusals[-1]}"
