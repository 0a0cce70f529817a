"""Random graphs in ONNX Runtime: what was valid stays valid, and gives the same results element by element.

The Rust test `random_graphs` writes the models, their inputs, our interpreter's results and the error to allow.
Its `RANDOM_GRAPHS_*` variables choose other graphs, or another build of surgec.
"""

import json
import os
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
from known_differences import Sample, explain, explain_result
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


def loaded(model, start):
    """The session, or why there is none."""
    try:
        return start(model)
    except Exception as error:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
        return " ".join(str(error).split())


def fault(runner, sample):
    """How a run differs from our interpreter's run of the original."""
    if isinstance(runner, str):
        return runner
    try:
        results = runner.run(None, sample.feed)
    except Exception as error:  # noqa: BLE001
        return " ".join(str(error).split())
    for index, (want, got, slack) in enumerate(zip(sample.outputs, results, sample.slacks, strict=True)):
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"other results: y{index} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        wrong = ~(np.abs(want.astype(np.float64) - got.astype(np.float64)).ravel() <= slack)
        if wrong.any():
            return f"other results: y{index} has {got.ravel()[wrong][0]}, not {want.ravel()[wrong][0]}"
    return None


def read_samples(path):
    return [
        Sample(
            feed={name: array(tensor) for name, tensor in sample["inputs"].items()},
            outputs=[array(tensor) for tensor in sample["outputs"]],
            slacks=sample["slacks"],
        )
        for sample in json.loads(path.read_text())
    ]


def judge(folder, seed, tally):
    """Yields the faults of one graph. `tally` counts its samples: as compared, or by their known difference."""
    original, samples = onnx.load(folder / f"{seed}.original.onnx"), read_samples(folder / f"{seed}.json")
    paths = [path for path in sorted(folder.glob(f"{seed}.*.onnx")) if path.suffixes[0] != ".original"]
    results = {path.suffixes[0][1:]: onnx.load(path) for path in paths}
    if passes_checker(original):
        yield from (f"{name}: ONNX's full check fails" for name in results if not passes_checker(results[name]))

    plain, usable = loaded(original, session), []
    for sample in samples:
        if not (found := fault(plain, sample)):
            usable.append(sample)
        elif known := explain(original, sample, found):
            tally[known] += 1
        else:
            yield f"our interpreter and ONNX Runtime disagree at {sample.sizes}: {found}"
    tally["compared"] += len(usable)

    # ONNX Runtime's optimizer has faults of its own, so it is held only to what it gets right in the original.
    optimizing = loaded(original, optimizing_session)
    usable_when_optimizing = [sample for sample in usable if not fault(optimizing, sample)]
    for level, start, chosen in [("", session, usable), (", optimizing", optimizing_session, usable_when_optimizing)]:
        for name, result in results.items() if chosen else ():
            runner = loaded(result, start)
            for sample in chosen:
                if not (found := fault(runner, sample)):
                    continue
                if known := explain_result(result, sample, found, optimizing=bool(level)):
                    tally[f"in a result, {known}"] += 1
                else:
                    yield f"{name}{level}, at {sample.sizes}: {found}"
                    break


def test_same_results(tmp_path):
    settings = {"RANDOM_GRAPHS_COUNT": COUNT, "RANDOM_GRAPHS_SEED": FIRST, "RANDOM_GRAPHS_FOLDER": tmp_path}
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    subprocess.run(["cargo", "test", "--quiet", "--test", "random_graphs"], cwd=ROOT, env=environment, check=True)
    tally = Counter()
    seeds = range(FIRST, FIRST + COUNT)
    faults = [f"seed {seed}: {found[:400]}" for seed in seeds for found in judge(tmp_path, seed, tally)]
    print(*(f"{count:6} {what}" for what, count in tally.most_common()), sep="\n")
    assert not faults, "\n".join([f"the models are in {tmp_path}", *faults])
    assert tally["compared"] >= 0.75 * tally.total()
