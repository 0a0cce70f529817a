"""Where ONNX Runtime 1.32 does not give what our interpreter gives on a random graph, and why.

A difference that is not named here fails `test_random_graphs.py`. None of them excuses other numbers.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

CRASH = "it crashes"


@dataclass
class Sample:
    """Inputs, our interpreter's results, and how far each of their elements may be off."""

    feed: dict[str, np.ndarray]
    outputs: list[np.ndarray]
    slacks: list[Any]

    @property
    def sizes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.feed.items()}


@dataclass
class Difference:
    name: str
    # What ONNX Runtime says, as a regular expression.
    message: str
    # What else must hold of the model.
    applies: Callable[[onnx.ModelProto], bool] = lambda _: True


def nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def has_disputed_size(model: onnx.ModelProto) -> bool:
    """Whether it has a node whose size ONNX's inference can get wrong, and declares no size for that node itself."""

    def is_disputed(node: onnx.NodeProto) -> bool:
        return node.op_type == "Resize" or any(own.name in ("ceil_mode", "output_padding") for own in node.attribute)

    declared = {value.name: value.type.tensor_type.shape.dim for value in model.graph.value_info}
    results = [node.output[0] for node in nodes(model.graph) if is_disputed(node)]
    return any(not declared.get(name) or not declared[name][-1].HasField("dim_value") for name in results)


WRONG_BUFFER = Difference(
    "it plans a buffer by a size that ONNX's inference gets wrong",
    "Shape mismatch attempting to re-use buffer",
    has_disputed_size,
)
OF_ORIGINALS = [
    Difference("it has no kernel for a type", "Could not find an implementation for"),
    Difference("its pools refuse an empty image", "Pool node.*Only N can be zero"),
    Difference(
        "it refuses to reflect an axis of under two elements, even by nothing",
        "Pad reflect requires axis length >= 2|Pad: invalid mode: . with zero effective input extent",
    ),
    WRONG_BUFFER,
]
# These can arise in a rewritten model although the original ran. docs/arithmetic.md and docs/shapes.md state them.
OF_RESULTS = [
    WRONG_BUFFER,
]


def explain(differences: list[Difference], model: onnx.ModelProto, fault: str) -> str | None:
    """The name of the difference that a fault is, if it is a known one."""
    return next((known.name for known in differences if re.search(known.message, fault) and known.applies(model)), None)
