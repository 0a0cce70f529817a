"""ONNX's own operator tests, through `surgec run`."""

import re
import subprocess
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from oracle import BINARY, surgec

RANDOM = ("bernoulli", "training_dropout")


def all_tensors(case):
    graph = case.model.graph
    tensors = all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))
    return tensors and not any(node.domain for node in graph.node)


with warnings.catch_warnings(action="ignore"):
    CASES = {case.name: case for case in collect_testcases() if all_tensors(case)}


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def is_unsupported(case):
    opset = max(entry.version for entry in case.model.opset_import if entry.domain in ("", "ai.onnx"))
    # These cast floats that are out of range, which the spec leaves undefined.
    undefined = re.match(r"test_cast(like)?_FLOAT(16)?_to_U?INT[24]", case.name)
    return opset < 7 or undefined or case.model.graph.node[0].op_type == "ImageDecoder"


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    case = CASES[name]
    inputs, outputs = case.data_sets[0]
    onnx.save(case.model, tmp_path / "model.onnx")
    for index, (value, data) in enumerate(zip(case.model.graph.input, inputs, strict=True)):
        onnx.save_tensor(numpy_helper.from_array(as_array(data), value.name), tmp_path / f"input_{index}.pb")
    arguments = ["run", tmp_path / "model.onnx", "--input", tmp_path, "-o", tmp_path]
    if is_unsupported(case):
        done = subprocess.run([BINARY, *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 1 and done.stderr.startswith("error: ")
        return
    surgec(*arguments)
    for index, wanted in enumerate(map(as_array, outputs)):
        got = numpy_helper.to_array(onnx.load_tensor(tmp_path / f"output_{index}.pb"))
        assert got.shape == wanted.shape
        if any(word in name for word in RANDOM):
            continue
        if wanted.dtype.kind in "OUSiub":
            np.testing.assert_array_equal(got.astype(wanted.dtype), wanted)
        else:
            assert got.dtype == wanted.dtype
            slack = 2e-2 if wanted.dtype.itemsize == 2 else case.rtol
            np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), slack, slack / 100)
