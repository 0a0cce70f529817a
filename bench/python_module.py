"""The Python module beside the Python libraries that it replaces: `bench/run python [MODEL ...]`.

Each measurement is a process of its own. Its imports, and loading a ModelProto for `simplify`, are not timed.
"""

import argparse
import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def simplify(tool: Any, model: str, output: str) -> Callable[[], object]:
    """From a ModelProto to a ModelProto."""
    import onnx

    proto = onnx.load(model)
    return lambda: (tool.slim if tool.__name__ == "onnxslim" else tool.simplify)(proto)


def edit(tool: Any, model: str, output: str) -> Callable[[], object]:
    """From file to file: puts an Identity behind each MatMul and Conv."""

    def with_surgec() -> None:
        graph = tool.load(model)
        for node in graph.nodes:
            if node.op_type in ("MatMul", "Conv"):
                node.outputs[0].replace_with(graph.op.Identity(node.outputs[0]))
        graph.cleanup().save(output)

    def with_graphsurgeon() -> None:
        import onnx

        graph = tool.import_onnx(onnx.load(model))
        for index, node in enumerate(list(graph.nodes)):
            if node.op in ("MatMul", "Conv"):
                result, node.outputs[0] = node.outputs[0], tool.Variable(f"inner_{index}")
                graph.layer(op="Identity", inputs=[node.outputs[0]], outputs=[result])
        onnx.save(tool.export_onnx(graph.cleanup().toposort()), output)

    return with_surgec if tool.__name__ == "surgec" else with_graphsurgeon


def tensorrt(tool: Any, model: str, output: str) -> Callable[[], object]:
    """From file to file, through the TensorRT pipeline."""
    return lambda: tool.compile(model, "tensorrt").model.save(output)


JOBS = {"simplify": simplify, "edit": edit, "tensorrt": tensorrt}
PEERS = {"simplify": ["onnxsim", "onnxslim"], "edit": ["onnx_graphsurgeon"], "tensorrt": []}


def measure_here(job: str, tool: str, model: str) -> None:
    """Prints the seconds, the seconds of processor time and the process's peak in MB."""
    with tempfile.TemporaryDirectory() as folder:
        work = JOBS[job](importlib.import_module(tool), model, f"{folder}/out.onnx")
        wall, processor = time.perf_counter(), time.process_time()
        work()
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
    # Unlike `getrusage`, this does not start from the parent's peak.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(wall, processor, int(peak) / 1024)


def measure(job: str, tool: str, model: Path, runs: int, clock: int) -> tuple[float, float]:
    """The seconds and the MB of the fastest run."""
    command = [sys.executable, __file__, "--measure", job, tool, str(model)]
    lines = (subprocess.check_output(command, text=True).splitlines()[-1].split() for _ in range(runs))
    return min((float(line[clock]), float(line[2])) for line in lines)


def main() -> None:
    import models

    known = [*models.PUBLISHED, *models.GENERATED]
    parser = argparse.ArgumentParser(prog="bench/run python", description=__doc__)
    parser.add_argument("models", nargs="*", default=known, help=f"files, or any of {', '.join(known)}")
    parser.add_argument("--runs", type=int, default=3, help="take the fastest of this many")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--processor-time", action="store_true", help="in place of wall time, for a busy machine")
    args = parser.parse_args()
    for job in args.jobs:
        tools, rows = ["surgec", *PEERS[job]], []
        print(f"\n{job}: {JOBS[job].__doc__}\n\n| Model | {' | '.join(tools)} |\n|{'---|' * (len(tools) + 1)}")
        for name in args.models:
            rows.append([measure(job, tool, models.find(name), args.runs, int(args.processor_time)) for tool in tools])
            cells = " | ".join(f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in rows[-1])
            print(f"| {Path(name).stem} | {cells} |", flush=True)
        for column, tool in enumerate(PEERS[job], 1):
            ratio = statistics.geometric_mean(row[column][0] / row[0][0] for row in rows)
            print(f"\n{tool}: {ratio:.1f} times surgec's time (geometric mean of {len(rows)})")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_here(*sys.argv[2:])
    else:
        main()
