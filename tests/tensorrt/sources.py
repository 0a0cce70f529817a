"""Where the models of a sweep come from."""

import json
import os
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import families  # noqa: F401 (it fills FAMILIES)
import numpy as np
import onnx
from drawing import FAMILIES, draw
from models import Array, Model, Sample
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
PARAMETER_ELEMENTS = 16
RANDOM = ("bernoulli", "random", "training_dropout", "multinomial")


def operators(seeds: range, home: Path, only: list[str]) -> Iterator[Model]:
    """For each seed, one node of each operator."""
    for kind in only or sorted(FAMILIES):
        yield from (draw(kind, seed) for seed in seeds)


def array(tensor: dict[str, Any]) -> Array:
    return np.array(tensor["values"]).astype(helper.tensor_dtype_to_np_dtype(tensor["type"])).reshape(tensor["shape"])


def without_overrides(model: Model) -> Model:
    """No input of an engine can override a default. So the first sample's values become the defaults, and it stays alone."""
    first = model.samples[0]
    defaults = [tensor for tensor in model.proto.graph.initializer if tensor.name in first.feed]
    for tensor in defaults:
        tensor.CopyFrom(numpy_helper.from_array(first.feed.pop(tensor.name), tensor.name))
    return Model(model.name, model.proto, [first]) if defaults else model


def graphs(seeds: range, home: Path, only: list[str]) -> Iterator[Model]:
    """The graphs of the Rust test `random_graphs`, with its samples."""
    folder, chosen = home / "graphs", [int(seed) for seed in only] or list(seeds)
    if missing := [seed for seed in chosen if not (folder / f"{seed}.original.onnx").exists()]:
        settings = {"SEED": min(missing), "COUNT": max(missing) - min(missing) + 1, "FOLDER": folder}
        environment = os.environ | {f"RANDOM_GRAPHS_{name}": str(value) for name, value in settings.items()}
        command = ["cargo", "test", "--quiet", "--workspace", "--test", "random_graphs", "--", "--ignored", "export"]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
    for seed in chosen:
        samples = [
            Sample(
                {name: array(each) for name, each in own["inputs"].items()}, [*map(array, own["outputs"])], own["slack"]
            )
            for own in json.loads((folder / f"{seed}.json").read_text())
        ]
        yield without_overrides(Model(str(seed), onnx.load(folder / f"{seed}.original.onnx"), samples))


def onnx_tests(seeds: range, home: Path, only: list[str]) -> Iterator[Model]:
    """ONNX's operator tests on tensors, with their small integer inputs as constants, as exporters write them."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases()
    for test in tests:
        if not test.model or not test.data_sets or any(word in test.name for word in RANDOM):
            continue
        graph, is_chosen = test.model.graph, not only or any(part in test.name for part in only)
        if not is_chosen or not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
            continue
        inputs, wanted = (
            [numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each) for each in arrays]
            for arrays in test.data_sets[0]
        )
        feed = {value.name: data for value, data in zip(graph.input, inputs)}
        test.model.ir_version = max(test.model.ir_version, 4)
        for value in list(graph.input)[1:]:
            if feed[value.name].size <= PARAMETER_ELEMENTS and feed[value.name].dtype.kind in "iub":
                graph.initializer.append(numpy_helper.from_array(feed.pop(value.name), value.name))
                graph.input.remove(value)
        yield Model(test.name, test.model, [Sample(feed, wanted)])


SOURCES = {"operators": operators, "graphs": graphs, "onnx-tests": onnx_tests}
