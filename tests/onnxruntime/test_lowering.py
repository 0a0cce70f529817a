"""ONNX's own operator tests in older opsets: each is refused, or valid and right in ONNX Runtime."""

import runpy
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from oracle import BINARY, ROOT, assert_close, session
from test_operators import CASES, RANDOM, as_array

# The IR version of each opset's day, and the share of the tests that must reach it.
OPSETS = {9: (4, 0.6), 11: (6, 0.75), 13: (7, 0.8)}
LOWERING = ROOT / "crates/passes/src/versions/lowering"


def test_the_history_of_operators_is_that_of_onnx():
    assert (LOWERING / "history.txt").read_text() == runpy.run_path(LOWERING / "generate_history.py")["history"]()


def with_constant_settings(case):
    """The model with its small integer inputs and scales as constants, and what is left to feed."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    feed = {}
    for value, data in list(zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=True)):
        is_setting = data.dtype.kind == "i" or model.graph.node[0].op_type == "Resize"
        if is_setting and data.size <= 16 and feed:
            model.graph.initializer.append(numpy_helper.from_array(data, value.name))
            model.graph.input.remove(value)
        else:
            feed[value.name] = data
    return model, feed


def runs(model, feed):
    try:
        return session(model).run(None, feed)
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
        return None


def lowers(name, opset, folder):
    """Whether the test reaches the opset; None if it says nothing about that."""
    model, feed = with_constant_settings(CASES[name])
    is_plain = all(np.dtype(data.dtype).isbuiltin == 1 for data in feed.values())
    if model.opset_import[0].version <= opset or not is_plain or (wanted := runs(model, feed)) is None:
        return None
    onnx.save(model, folder / "in.onnx")
    command = [BINARY, "in.onnx", "--opset", str(opset), "-o", "out.onnx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        assert f"opset {opset} has no exact form of" in done.stderr, name
        return False
    result = onnx.load(folder / "out.onnx")
    assert (result.opset_import[0].version, result.ir_version) == (opset, OPSETS[opset][0]), name
    onnx.checker.check_model(result, full_check=True)
    for want, got in zip(wanted, session(result).run(None, feed), strict=True):
        assert_close(want, got, 1e-3, name)
    return True


@pytest.mark.parametrize("opset", OPSETS)
def test_operators(opset, tmp_path):
    names = [name for name in CASES if "expanded" not in name and not any(word in name for word in RANDOM)]
    share = names[list(OPSETS).index(opset) :: len(OPSETS)]
    verdicts = [verdict for name in share if (verdict := lowers(name, opset, tmp_path)) is not None]
    assert sum(verdicts) >= OPSETS[opset][1] * len(verdicts) > 0
