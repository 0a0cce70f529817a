"""Measures `--verify`: plants one wrong edit at a time, and counts how many of those that matter it finds.

    mutations.py [--edits N] [--seed S] [--graphs FOLDER] [--models FILE.json]

FOLDER holds random graphs, as RANDOM_GRAPHS_FOLDER leaves them; each gets one edit. FILE maps the path of each real
model to a list of .npz files of inputs; each gets N edits. ONNX Runtime judges on those inputs whether an edit changes
the results. surgec never sees them: `surgec compare`, which is the comparison of `--verify`, draws its own.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from oracle import BINARY, session

Feed = dict[str, np.ndarray]
Edit = Callable[[], None]
ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "Erf", "HardSigmoid", "LeakyRelu", "Elu", "Softplus", "Abs", "Neg", "Sin"]
REPLACED = {*ACTIVATIONS, "HardSwish", "Gelu", "Cos", "Exp", "Sqrt"}
ORDERED = {"Sub", "Div", "Pow", "MatMul", "Concat", "Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Where", "Mod"}
# An element has changed if it is off by more than this share of itself plus ABSOLUTE.
RELATIVE = 1e-3
# A share of its output's largest value, or of 1 if that is less.
ABSOLUTE = 1e-3


@dataclass
class Result:
    source: str
    edit: str
    caught: bool
    # How many times the worst element exceeds what counts as a change.
    excess: float


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_in(attribute.g)


def other_activation(node: onnx.NodeProto, rng: random.Random) -> Edit | None:
    def edit() -> None:
        node.op_type = rng.choice([kind for kind in ACTIVATIONS if kind != node.op_type])
        del node.attribute[:]

    return edit if node.op_type in REPLACED else None


def other_axis(node: onnx.NodeProto, rng: random.Random) -> Edit | None:
    attribute = next((own for own in node.attribute if own.name in ("axis", "axes", "perm")), None)
    if attribute is None:
        return None

    def edit() -> None:
        if attribute.name == "axis":
            attribute.i += rng.choice([-1, 1])
        elif attribute.name == "perm":
            attribute.ints[:] = rng.sample(list(attribute.ints), len(attribute.ints))
        else:
            attribute.ints[0] += rng.choice([-1, 1])

    return edit


def other_order(node: onnx.NodeProto, _: random.Random) -> Edit | None:
    def edit() -> None:
        node.input[-2], node.input[-1] = node.input[-1], node.input[-2]

    return edit if node.op_type in ORDERED and len(node.input) > 1 else None


def other_constant(tensor: onnx.TensorProto, rng: random.Random) -> Edit:
    def edit() -> None:
        values = numpy_helper.to_array(tensor).copy()
        if values.dtype.kind == "f":
            values = np.where(values == 0, 0.25, values * 1.25).astype(values.dtype)
        elif values.size and values.dtype.kind in "iu":
            values.flat[rng.randrange(values.size)] ^= 1
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

    return edit


def plant(model: onnx.ModelProto, rng: random.Random) -> str | None:
    """Makes one edit, of a kind that is drawn first, and says which."""
    places: dict[str, list[tuple[str, Edit]]] = {}
    for graph in graphs_in(model.graph):
        # An edit may change shapes, which the old declarations would contradict.
        del graph.value_info[:]
        constants = [(tensor.name, tensor) for tensor in graph.initializer]
        for node in graph.node:
            constants += [(node.output[0], own.t) for own in node.attribute if own.HasField("t")]
            for kind in (other_activation, other_axis, other_order):
                if edit := kind(node, rng):
                    places.setdefault(kind.__name__, []).append((f"{node.op_type} {node.output[0]}", edit))
        for name, tensor in constants:
            places.setdefault(other_constant.__name__, []).append((name, other_constant(tensor, rng)))
    if not places:
        return None
    chosen = rng.choice(sorted(places))
    place, edit = rng.choice(places[chosen])
    edit()
    return f"{chosen} at {place}"


def excess(wanted: np.ndarray, got: np.ndarray) -> float:
    if wanted.shape != got.shape or wanted.dtype.kind != "f":
        return 0.0 if np.array_equal(wanted, got) else np.inf
    rounding = 16 * float(np.finfo(wanted.dtype).eps)
    wanted, got = wanted.astype(np.float64), got.astype(np.float64)
    finite = np.isfinite(wanted)
    if not np.array_equal(wanted[~finite], got[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return np.inf
    size = np.abs(wanted[finite])
    allowed = max(RELATIVE, rounding) * size + max(ABSOLUTE, rounding) * min(size.max(initial=0), 1) + 1e-30
    return float((np.abs(wanted[finite] - got[finite]) / allowed).max(initial=0))


def outputs(model: onnx.ModelProto, feeds: list[Feed]) -> list[Any] | None:
    try:
        runner = session(model)
        return [output for feed in feeds for output in runner.run(None, feed)]
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
        return None


def measure(path: Path, feeds: list[Feed], edits: int, rng: random.Random) -> Iterator[Result]:
    """Up to `edits` edits that change the results. One that ONNX Runtime refuses is too easy, and does not count."""
    original = onnx.load(path)
    wanted = outputs(original, feeds)
    tried = set()
    for _ in range(4 * edits if wanted else 0):
        mutant = onnx.ModelProto()
        mutant.CopyFrom(original)
        edit = plant(mutant, rng)
        if edit is None or edit in tried or not (got := outputs(mutant, feeds)):
            continue
        tried.add(edit)
        worst = max(map(excess, wanted or [], got))
        if worst <= 1:
            continue
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(mutant, written := Path(folder, "mutant.onnx"))
            done = subprocess.run([BINARY, "compare", path, written], capture_output=True, text=True, check=False)
        # A refusal to compare is no false word, but it has not found the edit either.
        yield Result(path.name, edit, done.returncode == 1 and " differs " in done.stderr, worst)
        edits -= 1
        if edits == 0:
            return


def measure_random_graphs(folder: Path, rng: random.Random) -> Iterator[Result]:
    def array(tensor: dict[str, Any]) -> np.ndarray:
        values = np.array(tensor["values"], np.float64).astype(helper.tensor_dtype_to_np_dtype(tensor["type"]))
        return values.reshape(tensor["shape"])

    for path in sorted(folder.glob("*.original.onnx")):
        samples = json.loads(path.with_name(path.name.replace("original.onnx", "json")).read_text())
        feeds = [{name: array(tensor) for name, tensor in sample["inputs"].items()} for sample in samples]
        yield from measure(path, feeds, 1, rng)


def measure_models(listing: Path, edits: int, rng: random.Random) -> Iterator[Result]:
    for path, files in json.loads(listing.read_text()).items():
        yield from measure(Path(path), [dict(np.load(file)) for file in files], edits, rng)


def summarize(label: str, results: Iterator[Result]) -> None:
    caught = total = 0
    for result in results:
        caught += result.caught
        total += 1
        if not result.caught:
            print(f"missed in {result.source}: {result.edit}, {result.excess:.3g} times the threshold", flush=True)
    print(f"{label}: {caught} of {total} edits caught ({100 * caught / max(total, 1):.1f}%)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edits", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--graphs", type=Path)
    parser.add_argument("--models", type=Path)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    if args.graphs:
        summarize("random graphs", measure_random_graphs(args.graphs, rng))
    if args.models:
        summarize("real models", measure_models(args.models, args.edits, rng))


if __name__ == "__main__":
    main()
