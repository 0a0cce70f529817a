"""What the tests of the Python module share."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import surgec

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("SURGEC", str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "surgec"))
CLASSIFIER = ROOT / "examples/models/classifier.onnxtxt"


def parse(graph: str) -> surgec.Model:
    return surgec.parse(f'<ir_version: 8, opset_import: ["": 18]> main {graph}')


def operators(model: surgec.Graph) -> list[str]:
    return [node.op_type for node in model.nodes]


def in_runtime(model: surgec.Model, **inputs: Any) -> list[Any]:
    """The outputs in ONNX Runtime, of a model that must pass ONNX's full check."""
    onnx.checker.check_model(model.to_onnx(), full_check=True)
    return list(onnxruntime.InferenceSession(model.to_bytes()).run(None, inputs))


def python(*arguments: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, check=False)
