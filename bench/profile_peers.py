"""Compares `surgec -p profile` with onnx-tool in time, and its arena with those of onnx-tool and onnxsim.

    pip install --requirement bench/requirements.txt
    python bench/profile_peers.py time bert_base.onnx --dim batch=1 --dim seq=128
    python bench/profile_peers.py arena resnet50.onnx bert_base.onnx --dim batch=1 --dim seq=128

A dynamic dim that no `--dim` names is 1. `SURGEC` names the binary; the default is the release build.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx

SURGEC = os.environ.get("SURGEC", str(Path(__file__).parent.parent / "target" / "release" / "surgec"))
Inputs = dict[str, np.ndarray]

# onnx-tool stops at IsNaN, which exports of BERT contain, so its registry of custom operators gets that one.
IS_NAN = """
import onnx_tool

@onnx_tool.NODE_REGISTRY.register()
class IsNaNNode(onnx_tool.Node):
    def shape_infer(self, intensors, outtensors):
        outtensors[0].update_shape(intensors[0].get_shape())
        outtensors[0].update_dtype(bool)
"""


def pin(path: Path, dims: dict[str, int]) -> tuple[onnx.ModelProto, Inputs]:
    """The model with numbers for its inputs' dims, and inputs of those shapes."""
    model = onnx.load(path)
    weights, inputs = {tensor.name for tensor in model.graph.initializer}, {}
    for value in (value for value in model.graph.input if value.name not in weights):
        declared = value.type.tensor_type
        for dim in declared.shape.dim:
            dim.dim_value = dim.dim_value if dim.dim_value > 0 else dims.get(dim.dim_param, 1)
        shape = [dim.dim_value for dim in declared.shape.dim]
        inputs[value.name] = np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    del model.graph.value_info[:]
    return model, inputs


def spelled(array: np.ndarray) -> str:
    return "x".join(map(str, array.shape))


def clock(command: list[str], runs: int) -> tuple[float, float]:
    """The median seconds of a whole process, on the wall and in the CPU."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def once() -> tuple[float, float]:
        started, used = time.perf_counter(), cpu()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started, cpu() - used

    walls, cpus = zip(*(once() for _ in range(runs)), strict=True)
    return statistics.median(walls), statistics.median(cpus)


def compare_time(paths: list[Path], dims: dict[str, int], runs: int, folder: Path) -> None:
    """Both tools get the same command line, and write a CSV table."""
    print("| Model | Clock | onnx-tool, ms | surgec, ms | Ratio |\n|---|---|--:|--:|--:|")
    for path in paths:
        inputs = pin(path, dims)[1].items()
        typed = [f"{name}:{'f32' if array.dtype.kind == 'f' else 'int32'}:{spelled(array)}" for name, array in inputs]
        flags = ["-i", str(path), "-f", str(folder / "table.csv"), "-d", *typed]
        theirs = clock([sys.executable, "-c", f"{IS_NAN}\nimport onnx_tool.__main__", *flags], runs)
        ours = clock([SURGEC, "onnx-tool", *flags], runs)
        for name, slow, fast in zip(("wall", "CPU"), theirs, ours, strict=True):
            print(f"| {path.stem} | {name} | {1e3 * slow:,.0f} | {1e3 * fast:,.0f} | {slow / fast:.0f} |")


def surgec_memory(path: Path, folder: Path, *flags: str) -> dict[str, Any]:
    command = [SURGEC, "-p", "profile", str(path), *flags, "--report", str(folder / "report.json")]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))["memory"]


def onnx_tool_arena(model: onnx.ModelProto, inputs: Inputs) -> int:
    import onnx_tool

    with contextlib.redirect_stdout(io.StringIO()):
        graph = onnx_tool.Model(model).graph
        graph.shape_infer(inputs)
        return graph.compress_memory()[1]


def onnxsim_arena(shaped: Path) -> str:
    """onnxsim leaves out each tensor whose shape ONNX cannot infer, so it gets a model with surgec's shapes."""
    from onnxsim.memory_planning import plan_activation_memory

    plan = plan_activation_memory(onnx.load(shaped), run_shape_inference=False)
    return f"{plan.arena_bytes:,}" + (f", without {len(plan.unplanned)} tensors" if plan.unplanned else "")


def compare_arena(paths: list[Path], dims: dict[str, int], folder: Path) -> None:
    """onnx-tool never works in place and onnxsim does for some operators, so surgec plans both ways."""
    exec(IS_NAN, {})  # noqa: S102
    print("| Model | Peak | surgec | onnx-tool | surgec, in place | onnxsim, in place |\n|---|--:|--:|--:|--:|--:|")
    for path in paths:
        model, inputs = pin(path, dims)
        shapes = [f"--input-shape={name}:{spelled(array)}" for name, array in inputs.items()]
        plain = surgec_memory(path, folder, *shapes, "-o", str(shaped := folder / "shaped.onnx"))
        in_place = surgec_memory(path, folder, *shapes, "--set", "plan-memory.in_place=true")
        sizes = [plain["peak_bytes"], plain["arena_bytes"], onnx_tool_arena(model, inputs), in_place["arena_bytes"]]
        print(f"| {path.stem} | {' | '.join(f'{size:,}' for size in sizes)} | {onnxsim_arena(shaped)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["time", "arena"])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    dims = {name: int(size) for name, _, size in (pair.rpartition("=") for pair in arguments.dim)}
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "time":
            compare_time(arguments.models, dims, arguments.runs, Path(folder))
        else:
            compare_arena(arguments.models, dims, Path(folder))


if __name__ == "__main__":
    main()
