"""Shrinks a model on which a check fails, with `surgec reduce` and with `polygraphy debug reduce`.

A fault is a few nodes chosen at random. They get marks as names, and the check fails while all the marks are there.
"""

import contextlib
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import models
import onnx
from processes import Command, Usage, measure, surgec

FAULTS = ("one node", "a path of three", "a path of five", "two nodes apart")
TOOLS = ("surgec", "polygraphy")


@dataclass
class Reduction:
    usage: Usage
    tries: int
    nodes: int
    kilobytes: float

    def __str__(self) -> str:
        result = f"{self.nodes} nodes, {self.kilobytes:,.1f} kB, {self.tries} tries, {self.usage.user:.1f} s"
        return self.usage.failure or result


def choose(graph: onnx.GraphProto, fault: str, chance: random.Random) -> list[onnx.NodeProto]:
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    if fault == "two nodes apart":
        return chance.sample(nodes, 2)
    length = {"one node": 1, "a path of three": 3, "a path of five": 5}[fault]
    producers = {output: node for node in nodes for output in node.output}
    for last in chance.sample(nodes, len(nodes)):
        path = [last]
        while len(path) < length and (sources := [producers[name] for name in path[-1].input if name in producers]):
            path.append(sources[0])
        if len(path) == length:
            return path
    raise SystemExit(f"the model does not have {fault}")


def plant(source: Path, dims: dict[str, int], fault: str, seed: int, folder: Path) -> None:
    """Writes model.onnx and check.sh. The inputs are pinned, as Polygraphy advises."""
    model = onnx.load(source)
    for dim in (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim):
        dim.dim_value = dim.dim_value if dim.dim_value > 0 else dims.get(dim.dim_param, 1)
    tests = []
    for index, node in enumerate(choose(model.graph, fault, random.Random(f"{fault} {seed}"))):
        node.name = f"planted-fault-{index}"
        tests.append(f'grep -qF {node.name} "$1"')
    onnx.save(model, folder / "model.onnx")
    (folder / "check.sh").write_text(f"echo >> tries\n! ({' && '.join(tests)})\n")


def command(tool: str) -> Command:
    if tool == "surgec":
        return surgec("reduce", "model.onnx", "-o", "out.onnx", "--check", "sh check.sh {}")
    polygraphy: Command = [sys.executable, Path(sys.executable).with_name("polygraphy"), "debug", "reduce"]
    return [*polygraphy, "model.onnx", "-o", "out.onnx", "--check", "sh", "check.sh", "polygraphy_debug.onnx"]


def reduce(tool: str, source: Path, dims: dict[str, int], fault: str, seed: int, timeout: int) -> Reduction:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plant(source, dims, fault, seed, folder)
        with contextlib.chdir(folder):
            usage = measure(command(tool), timeout)
        output = folder / "out.onnx"
        if usage.failure or not output.exists():
            usage.failure = usage.failure or "no result"
            return Reduction(usage, 0, 0, 0)
        tries = len((folder / "tries").read_text())
        return Reduction(usage, tries, models.count_nodes(output), output.stat().st_size / 1000)
