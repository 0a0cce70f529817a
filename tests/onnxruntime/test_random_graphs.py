"""Random graphs in ONNX Runtime: what was valid stays valid, and gives the same results element by element.

The Rust test `random_graphs` writes the models, their inputs, our interpreter's results and the error to allow.
Its `RANDOM_GRAPHS_*` variables choose other graphs, or another build of surgec.
"""

import json
import os
import subprocess
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import onnx
import onnxruntime as ort
from known_differences import CRASH, OF_ORIGINALS, OF_RESULTS, Sample, explain
from oracle import ROOT, passes_checker, session

COUNT = int(os.environ.get("RANDOM_GRAPHS_COUNT", "150"))
FIRST = int(os.environ.get("RANDOM_GRAPHS_SEED", "1000"))


def array(tensor):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor["type"])
    return np.array(tensor["values"]).astype(dtype).reshape(tensor["shape"])


def optimizing_session(model):
    """A session at ONNX Runtime's default level, which is what users get."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options)


def message(error):
    return " ".join(str(error).split())


def fault(runner, sample):
    """How a run differs from our interpreter's run of the original."""
    try:
        results = runner.run(None, sample.feed)
    except Exception as error:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
        return message(error)
    for index, (want, got, slack) in enumerate(zip(sample.outputs, results, sample.slacks, strict=True)):
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"other results: y{index} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        wrong = ~(np.abs(want.astype(np.float64) - got.astype(np.float64)).ravel() <= slack)
        if wrong.any():
            return f"other results: y{index} has {got.ravel()[wrong][0]}, not {want.ravel()[wrong][0]}"
    return None


def faults(model, start, samples):
    try:
        runner = start(model)
    except Exception as error:  # noqa: BLE001
        return [message(error)] * len(samples)
    return [fault(runner, sample) for sample in samples]


class Runtime:
    """ONNX Runtime in a process of its own, since some valid models crash it."""

    def __init__(self):
        self.worker = ProcessPoolExecutor(1)

    def run(self, model, start, samples):
        """Each sample with its fault, or with None."""
        try:
            found = self.worker.submit(faults, model, start, samples).result() if samples else []
        except BrokenProcessPool:
            self.worker = ProcessPoolExecutor(1)
            if len(samples) > 1:
                return [pair for sample in samples for pair in self.run(model, start, [sample])]
            found = [CRASH]
        return list(zip(samples, found, strict=True))


def read_samples(path):
    return [
        Sample(
            feed={name: array(tensor) for name, tensor in sample["inputs"].items()},
            outputs=[array(tensor) for tensor in sample["outputs"]],
            slacks=sample["slacks"],
        )
        for sample in json.loads(path.read_text())
    ]


def judge(runtime, folder, seed, tally):
    """Yields the faults of one graph. `tally` counts its samples: as compared, or by their known difference."""
    original, samples = onnx.load(folder / f"{seed}.original.onnx"), read_samples(folder / f"{seed}.json")
    paths = [path for path in sorted(folder.glob(f"{seed}.*.onnx")) if path.suffixes[0] != ".original"]
    results = {path.suffixes[0][1:]: onnx.load(path) for path in paths}
    if passes_checker(original):
        yield from (f"{name}: ONNX's full check fails" for name in results if not passes_checker(results[name]))

    usable = []
    for sample, found in runtime.run(original, session, samples):
        if not found:
            usable.append(sample)
        elif known := explain(OF_ORIGINALS, original, found):
            tally[known] += 1
        else:
            yield f"our interpreter and ONNX Runtime disagree at {sample.sizes}: {found}"
    tally["compared"] += len(usable)

    # ONNX Runtime's optimizer has faults of its own, so it is held only to what it gets right in the original.
    usable_when_optimizing = [
        sample for sample, found in runtime.run(original, optimizing_session, usable) if not found
    ]
    for level, start, chosen in [("", session, usable), (", optimizing", optimizing_session, usable_when_optimizing)]:
        for name, result in results.items():
            for sample, found in runtime.run(result, start, chosen):
                if not found:
                    continue
                if known := explain(OF_RESULTS, result, found):
                    tally[f"in a result, {known}"] += 1
                else:
                    yield f"{name}{level}, at {sample.sizes}: {found}"
                    break


def test_same_results(tmp_path):
    settings = {"RANDOM_GRAPHS_COUNT": COUNT, "RANDOM_GRAPHS_SEED": FIRST, "RANDOM_GRAPHS_FOLDER": tmp_path}
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    command = ["cargo", "test", "--quiet", "--workspace", "--test", "random_graphs"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    runtime = Runtime()
    tally = Counter()
    seeds = range(FIRST, FIRST + COUNT)
    failures = [f"seed {seed}: {found[:400]}" for seed in seeds for found in judge(runtime, tmp_path, seed, tally)]
    print(*(f"{count:6} {what}" for what, count in tally.most_common()), sep="\n")
    assert not failures, "\n".join([f"the models are in {tmp_path}", *failures])
    assert tally["compared"] >= 0.75 * tally.total()
