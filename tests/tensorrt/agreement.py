"""Compare `surgec check --target tensorrt-rtx` with the parser of TensorRT for RTX, on ONNX's operator tests.

Each test is tried as published, where every operand is an input, and with its small parameters made constants, as
exporters write them. No GPU is needed. Where only surgec refuses a test, the builder is asked too. The models and
TensorRT's verdicts are kept in the temporary folder.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

GOAL = 0.97
PARAMETER_ELEMENTS = 16
SECONDS_PER_MODEL = 120
ACCEPTED = ""


def with_constant_parameters(model: onnx.ModelProto, feed: list[Any]) -> onnx.ModelProto | None:
    """The model with each small input after the first as an initializer, if it has any."""
    frozen = onnx.ModelProto()
    frozen.CopyFrom(model)
    frozen.ir_version = max(frozen.ir_version, 4)
    for value, data in list(zip(frozen.graph.input, feed))[1:]:
        if value.type.HasField("tensor_type"):
            array = numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)
            if array.size <= PARAMETER_ELEMENTS:
                frozen.graph.initializer.append(numpy_helper.from_array(array, value.name))
                frozen.graph.input.remove(value)
    return frozen if len(frozen.graph.input) < len(model.graph.input) else None


def write_models(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases()
    staging = Path(tempfile.mkdtemp(dir=folder.parent))
    for test in tests:
        if test.model and test.data_sets:
            onnx.save(test.model, staging / f"{test.name}.onnx")
            if frozen := with_constant_parameters(test.model, list(test.data_sets[0][0])):
                onnx.save(frozen, staging / f"{test.name}.constants.onnx")
    staging.rename(folder)


@cache
def tensorrt() -> tuple[Any, Any, Any]:
    import tensorrt_rtx_bindings as trt

    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    return trt, logger, trt.Builder(logger)


def refusal(model: Path, build: bool) -> str:
    """Why TensorRT refuses a model. It runs in a process of its own, which the alarm ends if it hangs."""
    signal.alarm(SECONDS_PER_MODEL)
    trt, logger, builder = tensorrt()
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(model)):
        error = parser.get_error(0) if parser.num_errors else None
        return " ".join(f"{error.node_operator()}: {error.desc()}".split()) if error else "unreadable"
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    # Those inputs would need a profile of sizes, without which the builder refuses any model.
    if not build or any(tensor.is_shape_tensor or -1 in tuple(tensor.shape) for tensor in inputs):
        return ACCEPTED
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    return "no engine is built" if builder.build_serialized_network(network, config) is None else ACCEPTED


def tensorrt_verdicts(models: list[Path], home: Path, build: bool) -> dict[str, str]:
    store = home / f"{'builder' if build else 'parser'}-{version('tensorrt-rtx-cu13-bindings')}.json"
    verdicts: dict[str, str] = json.loads(store.read_text()) if store.exists() else {}
    pool = ProcessPoolExecutor(1)
    try:
        for model in (model for model in models if model.stem not in verdicts):
            try:
                verdicts[model.stem] = pool.submit(refusal, model, build).result()
            except BrokenProcessPool:
                verdicts[model.stem] = "TensorRT crashed or hung"
                pool = ProcessPoolExecutor(1)
    finally:
        pool.shutdown()
        store.write_text(json.dumps(verdicts, indent=0))
    return verdicts


def surgec_verdict(surgec: str, model: Path) -> str:
    command = [surgec, "check", str(model), "--target", "tensorrt-rtx", "--no-repair"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode not in (0, 1) or (run.returncode == 1 and not run.stdout):
        sys.exit(f"surgec failed on {model}: {run.stderr}")
    return " ".join(run.stdout.split()) if run.returncode else ACCEPTED


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("name", nargs="?", default="", help="only the tests whose name holds this")
    surgec = os.environ.get("SURGEC", str(Path(__file__).parents[2] / "target/release/surgec"))
    home = Path(tempfile.gettempdir()) / f"surgec-agreement-{onnx.__version__}"
    name = options.parse_args().name
    home.mkdir(exist_ok=True)
    if not (home / "models").exists():
        write_models(home / "models")
    models = sorted(model for model in (home / "models").iterdir() if name in model.stem)
    if not models:
        sys.exit(f"no test is named like {name}")
    theirs = tensorrt_verdicts(models, home, build=False)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        ours = dict(zip((model.stem for model in models), pool.map(lambda m: surgec_verdict(surgec, m), models)))
    too_lax = [test for test, verdict in ours.items() if theirs[test] and not verdict]
    too_strict = [test for test, verdict in ours.items() if verdict and not theirs[test]]
    for test in too_lax:
        print(f"wrongly accepted {test}: {theirs[test][:240]}")
    built = tensorrt_verdicts([model for model in models if model.stem in too_strict], home, build=True)
    unbuildable = sum(bool(built[test]) for test in too_strict)
    for test in (test for test in too_strict if not built[test]):
        print(f"wrongly refused {test}: {ours[test][:240]}")
    share = 1 - (len(too_lax) + len(too_strict)) / len(ours)
    accepted = sum(not theirs[test] for test in ours)
    print(f"{share:.2%} of {len(ours)} verdicts agree (the parser accepts {accepted}): ", end="")
    print(f"{len(too_lax)} wrongly accepted, and {len(too_strict)} refused against the parser, ", end="")
    print(f"of which the builder refuses {unbuildable} too")
    return int(share < GOAL)


if __name__ == "__main__":
    sys.exit(main())
