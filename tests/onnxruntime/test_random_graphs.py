"""ONNX Runtime gives the same results for random graphs before and after `simplify` and `modernize`.

The Rust test `random_graphs` writes the models, their inputs and the error to allow. `RANDOM_GRAPHS_COUNT` and
`RANDOM_GRAPHS_SEED` choose other graphs.
"""

import json
import os
import re
import subprocess

import numpy as np
import onnx
from oracle import ROOT, passes_checker, session

COUNT = int(os.environ.get("RANDOM_GRAPHS_COUNT", "150"))
FIRST = int(os.environ.get("RANDOM_GRAPHS_SEED", "1000"))


def array(tensor):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor["type"])
    return np.array(tensor["values"]).astype(dtype).reshape(tensor["shape"])


def agree(wanted, got, slack):
    return all(
        (want.dtype, want.shape) == (have.dtype, have.shape)
        and np.all(np.abs(want.astype(np.float64) - have.astype(np.float64)) <= allowed)
        for want, have, allowed in zip(wanted, got, slack, strict=True)
    )


def usable_samples(model, samples):
    """Those on which ONNX Runtime has the kernels, accepts the empty tensors, and follows the specification."""
    usable = []
    for sample in samples:
        feed = {name: array(tensor) for name, tensor in sample["inputs"].items()}
        try:
            wanted = session(model).run(None, feed)
        except Exception:  # noqa: BLE001, S112 (ONNX Runtime's errors share no base class)
            continue
        if agree(map(array, sample["outputs"]), wanted, sample["slack"]):
            usable.append((feed, wanted, sample["slack"]))
    return usable


def fault(model, samples, raised=None):
    """`raised` is the text of the original, if the opset was raised."""
    try:
        onnx.checker.check_model(model, full_check=True)
        runner = session(model)
        for feed, wanted, slack in samples:
            if not agree(wanted, runner.run(None, feed), slack):
                return f"other results for {[value.shape for value in feed.values()]}"
    except Exception as error:  # noqa: BLE001
        # ONNX Runtime runs some operators on doubles only in some opsets.
        lacking = re.search(r"Could not find an implementation for (\w+)", str(error))
        if lacking and raised and f"= {lacking[1]} " in raised and "double" in raised:
            return None
        return " ".join(str(error).split())[:300]
    return None


def test_same_results(tmp_path):
    settings = {"RANDOM_GRAPHS_COUNT": COUNT, "RANDOM_GRAPHS_SEED": FIRST, "RANDOM_GRAPHS_FOLDER": tmp_path}
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    subprocess.run(["cargo", "test", "--quiet", "--test", "random_graphs"], cwd=ROOT, env=environment, check=True)
    faults, compared = [], 0
    for seed in range(FIRST, FIRST + COUNT):
        original = onnx.load(tmp_path / f"{seed}.original.onnx")
        if not passes_checker(original):
            continue
        samples = usable_samples(original, json.loads((tmp_path / f"{seed}.json").read_text()))
        compared += bool(samples)
        for pipeline in ("simplify", "modernize") if samples else ():
            result, text = onnx.load(tmp_path / f"{seed}.{pipeline}.onnx"), onnx.printer.to_text(original)
            if found := fault(result, samples, text if pipeline == "modernize" else None):
                faults.append(f"seed {seed}, {pipeline}: {found}\n{text}")
    assert not faults, "\n".join(faults)
    assert compared >= 0.8 * COUNT
