"""A mutated model that ONNX's checker and ONNX Runtime accept is as valid after a pipeline, and gives the same results.

The fuzzer's `pipeline` target writes the models. `FUZZ_SECONDS` and `FUZZ_SEED` choose more of them, or others.
"""

import multiprocessing
import os
import resource
import subprocess

import numpy as np
import onnx
from oracle import ROOT, assert_same_results, passes_checker, random_feed, session

# Rewrites take numbers to be of ordinary size, and the fuzzer likes those that are not.
ORDINARY = 1e6
TOLERANCES = {"simplify": 1e-3, "modernize": 1e-3}


def is_ordinary(result):
    if isinstance(result, list):
        return all(map(is_ordinary, result))
    return result is None or result.dtype.kind != "f" or bool(np.all(np.abs(result.astype(np.float64)) < ORDINARY))


def is_usable(model):
    """Whether it is valid, and gives ordinary results that do not change from run to run."""
    if not passes_checker(model):
        return False
    try:
        runner, feed = session(model), random_feed(model, 1)
        results = runner.run(None, feed)
        np.testing.assert_equal(results, runner.run(None, feed))
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
        return False
    return is_ordinary(results)


def judge(path, pipe):
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    case, pipeline, _ = path.name.split(".")
    original = onnx.load(path.with_name(f"{case}.original.onnx"))
    if not is_usable(original):
        return
    pipe.send("usable")
    try:
        assert_same_results(original, onnx.load(path), TOLERANCES[pipeline])
        pipe.send("same")
    except Exception as error:  # noqa: BLE001
        pipe.send(" ".join(str(error).split())[:300])


def verdict(path):
    """None if the original is not usable. It takes a process of its own, since a mutant can crash ONNX Runtime."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=judge, args=(path, sender))
    child.start()
    child.join(timeout=20)
    child.kill()
    said = []
    while receiver.poll():
        said.append(receiver.recv())
    return [*said, "ONNX Runtime crashed or hung"][1] if said else None


def test_same_results(tmp_path):
    command = ["cargo", "test", "--quiet", "--test", "fuzz", "--", "pipeline"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"FUZZ_FOLDER": str(tmp_path)}, check=True)
    verdicts = {path: verdict(path) for name in TOLERANCES for path in sorted(tmp_path.glob(f"*.{name}.onnx"))}
    faults = [f"{path}: {said}" for path, said in verdicts.items() if said not in (None, "same")]
    assert not faults, "\n".join(faults)
    assert "same" in verdicts.values()
