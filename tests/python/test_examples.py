"""GraphSurgeon's twelve tasks, judged by ONNX Runtime, and the Python in the manual."""

import re
import runpy
import shutil

import numpy as np
import pytest
import surgec
from support import CLASSIFIER, ROOT, in_runtime, operators

EXAMPLES = ROOT / "examples/python"
ROW = np.array([[-2, 0.25, 3, 9]], np.float32)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def attention(x):
    weights = np.exp(0.5 * x @ x.transpose(0, 2, 1))
    return weights / weights.sum(-1, keepdims=True) @ x


# The input, the operators, and the result.
TASKS = {
    "e01": (noise(1, 3, 5, 5), "GlobalLpPool", lambda x: np.sqrt((x * x).sum((2, 3), keepdims=True))),
    "e02": (np.ones((1, 3, 8, 8), np.float32), "Conv", lambda x: np.full((1, 5, 6, 6), 27)),
    "e03": (ROW, "Mul Add", lambda x: 2 * x - 1),
    "e04": (ROW, "Mul LeakyRelu Identity", lambda x: np.maximum(2 * x, 0.04 * x)),
    "e05": (ROW, "Add", lambda x: x + 6),
    "e06": (ROW, "Neg Relu", lambda x: np.maximum(-x, 0)),
    "e07": (noise(3, 2), "Gemm Relu Add", lambda x: np.maximum(x @ [[1, -3], [2, -4]], 0) + 0.5),
    "e08": (ROW, "Clip", lambda x: x.clip(0, 6)),
    "e09": (noise(2, 3, 4, 5), "Shape Gather ReduceProd Gather Concat Reshape", lambda x: x.reshape(2, 3, 20)),
    "e10": (noise(3, 2, 2), None, lambda x: np.maximum(x, 0).reshape(3, 4)),
    "e11": (noise(2, 3, 4), "SelfAttention SelfAttention", lambda x: attention(attention(x))),
    "e12": (noise(2), "Cast Mul Cast Mul", lambda x: x * [1, 3.09375 * 3]),
}


@pytest.mark.parametrize("number", TASKS)
def test_task(number, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (script,) = tmp_path.glob(f"{number}_*.py")
    runpy.run_path(str(script))
    model = surgec.load("out.onnx")
    x, kinds, result = TASKS[number]
    (only_input,) = model.inputs
    assert kinds is None or operators(model) == kinds.split()
    np.testing.assert_allclose(in_runtime(model, **{only_input.name: x})[0], result(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_manual(page, tmp_path, monkeypatch):
    """A page's blocks run one after the other, in a folder where the example model is `model.onnx`."""
    monkeypatch.chdir(tmp_path)
    surgec.load(CLASSIFIER).save("model.onnx")
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path("page.py")
