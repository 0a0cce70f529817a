"""Measures whole processes of surgec, and prints a Markdown table. Ends with 1 if a run of surgec fails."""

import argparse
import itertools
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import models
import networks
import numpy as np
import onnx
import reducers
from builder import Builder
from graph_shapes import SHAPES
from processes import Command, Usage, measure, peer, surgec

PEERS = ("onnxsim", "onnxslim", "onnxruntime")
PIPELINES = {"simplify": [], "tensorrt": [], "profile": [], "partition": ["--target", "tensorrt-10"]}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def fastest(args: argparse.Namespace, command: Callable[[Path], Command]) -> tuple[Usage, int | None]:
    """The best of several runs, each into a new folder, and the nodes of the model that `command` is told to write."""
    usages, nodes = [], None
    for _ in range(args.runs):
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "output.onnx")
            usages.append(measure(command(output), args.timeout))
            if usages[-1].failure:
                return usages[-1], None
            if nodes is None and output.exists():
                nodes = models.count_nodes(output)
    return min(usages, key=lambda usage: usage.wall), nodes


def optimize(tool: str, model: Path, output: Path) -> Command:
    if tool == "cp":
        return ["cp", "--reflink=never", *models.files(model), output.parent]
    if tool in PEERS:
        return peer(tool, model, output)
    return surgec("-p", tool, *PIPELINES[tool], model, "-o", output)


def side_by_side(args: argparse.Namespace, named: dict[str, Path]) -> list[Usage]:
    others, rows = ["cp", *args.peers], []
    heading("Model", "Nodes", "surgec", *others)
    for name, model in named.items():
        results = [fastest(args, partial(optimize, tool, model)) for tool in ("simplify", *others)]
        cells = (usage if nodes is None else f"{usage}, {nodes} nodes" for usage, nodes in results)
        row(name, models.count_nodes(model), *cells)
        rows.append([usage for usage, _ in results])
    print()
    for column, tool in enumerate(others, 1):
        if pairs := [(each[0], each[column]) for each in rows if not each[0].failure and not each[column].failure]:
            time = statistics.geometric_mean(theirs.wall / ours.wall for ours, theirs in pairs)
            memory = statistics.geometric_mean(theirs.megabytes / ours.megabytes for ours, theirs in pairs)
            print(f"{tool}: {time:.2f} times surgec's time, {memory:.2f} its memory (geometric mean of {len(pairs)})")
    return [each[0] for each in rows]


def peers(args: argparse.Namespace) -> list[Usage]:
    """`simplify` beside other optimizers and a plain copy."""
    return side_by_side(args, {name: models.find(name) for name in args.models})


def scale(args: argparse.Namespace) -> list[Usage]:
    """`simplify` on very many nodes, and on gibibytes of weights."""
    writers = {f"{nodes}-nodes": partial(networks.deep, nodes=nodes) for nodes in args.nodes}
    writers |= {f"{size:g}-gib": partial(networks.heavy, gibibytes=size) for size in args.gib}
    return side_by_side(args, {name: models.generated(name, write) for name, write in writers.items()})


def write_shape(shape: str, nodes: int, path: Path) -> None:
    SHAPES[shape](graph := Builder(), nodes)
    graph.save(path)


def shapes(args: argparse.Namespace) -> list[Usage]:
    """User CPU time of each pipeline on graphs of extreme shapes. It should grow as the nodes do."""
    heading("Graph", "Pipeline", *(f"{nodes} nodes" for nodes in args.nodes))
    measured = []
    for shape in args.graphs:
        paths = [models.generated(f"{shape}-{nodes}", partial(write_shape, shape, nodes)) for nodes in args.nodes]
        for pipeline in args.pipelines:
            usages = [fastest(args, partial(optimize, pipeline, path))[0] for path in paths]
            row(shape, pipeline, *(each.failure or f"{each.user:.2f} s, {each.megabytes:.0f} MB" for each in usages))
            measured += usages
    return measured


def sample(model: Path, dims: dict[str, int]) -> dict[str, np.ndarray]:
    """Floats between 0 and 1, and integers that are all 1."""
    graph, random, inputs = onnx.load(model, load_external_data=False).graph, np.random.default_rng(0), {}
    weights = {weight.name for weight in graph.initializer}
    for value in (value for value in graph.input if value.name not in weights):
        declared = value.type.tensor_type
        shape = [dim.dim_value if dim.dim_value > 0 else dims.get(dim.dim_param, 1) for dim in declared.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        inputs[value.name] = np.asarray(random.random(shape) if dtype.kind == "f" else np.ones(shape), dtype)
    return inputs


def sizes(args: argparse.Namespace) -> dict[str, int]:
    return {name: int(size) for name, size in (dim.rsplit("=", 1) for dim in args.dim)}


def interpreter(args: argparse.Namespace) -> list[Usage]:
    """`surgec run` beside one inference of ONNX Runtime on one thread. Inputs of integers are all 1."""
    heading("Model", "surgec run", "ONNX Runtime, one inference", "Ratio")
    dims, measured = sizes(args), []
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            model, inputs = models.find(name), Path(folder, "inputs.npz")
            np.savez(inputs, allow_pickle=False, **sample(model, dims))
            ours, _ = fastest(args, partial(run_model, model, inputs))
            theirs = float(subprocess.check_output(peer("infer", model, inputs), timeout=args.timeout))
        row(name, ours, f"{theirs:.3f} s", "" if ours.failure else f"{ours.wall / theirs:.1f}")
        measured.append(ours)
    return measured


def run_model(model: Path, inputs: Path, output: Path) -> Command:
    return surgec("run", model, "--input", inputs, "-o", output.with_suffix(".npz"))


def reduce(args: argparse.Namespace) -> list[Usage]:
    """`surgec reduce` beside `polygraphy debug reduce`, on faults that are planted at random nodes."""
    heading("Model", "Nodes", "Fault", *reducers.TOOLS)
    measured = []
    for name, fault, seed in itertools.product(args.models, reducers.FAULTS, range(args.seeds)):
        model = models.find(name).resolve()
        results = [reducers.reduce(tool, model, sizes(args), fault, seed, args.timeout) for tool in reducers.TOOLS]
        row(name, models.count_nodes(model), fault, *results)
        measured.append(results[0].usage)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    commands, modes = parser.add_subparsers(required=True), {}
    for mode, runs in ((peers, 3), (scale, 3), (shapes, 1), (interpreter, 3), (reduce, None)):
        modes[mode] = commands.add_parser(mode.__name__, help=mode.__doc__, description=mode.__doc__)
        if runs:
            modes[mode].add_argument("--runs", type=int, default=runs, help="take the fastest of this many")
        modes[mode].add_argument("--timeout", type=int, default=600, help="seconds for one process")
        modes[mode].set_defaults(mode=mode)
    known = [*models.PUBLISHED, *models.GENERATED]
    for mode, default in ((peers, known), (interpreter, list(models.GENERATED)), (reduce, ["minilm"])):
        modes[mode].add_argument("models", nargs="*", default=default, help=f"files, or any of {', '.join(known)}")
    modes[peers].add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    modes[scale].add_argument("--peers", nargs="*", choices=PEERS, default=[], help="none by default: they take long")
    modes[scale].add_argument("--nodes", nargs="*", type=int, default=[100_000, 1_000_000])
    modes[scale].add_argument("--gib", nargs="*", type=float, default=[4])
    modes[shapes].add_argument("--nodes", nargs="+", type=int, default=[10_000, 100_000])
    modes[shapes].add_argument("--graphs", nargs="+", choices=SHAPES, default=SHAPES)
    modes[shapes].add_argument("--pipelines", nargs="+", choices=PIPELINES, default=PIPELINES)
    modes[reduce].add_argument("--seeds", type=int, default=1, help="faults of each kind")
    for mode in (interpreter, reduce):
        modes[mode].add_argument("--dim", action="append", default=[], metavar="NAME=N", help="other dims are 1")
    args = parser.parse_args()
    raise SystemExit(any(usage.failure for usage in args.mode(args)))


if __name__ == "__main__":
    main()
