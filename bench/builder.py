"""Builds the graphs of generated models."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Shape = Sequence[int | str | None]


class Builder:
    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.graph = onnx.GraphProto(name="generated")
        self.numbers = numbers or itertools.count()
        self.random = np.random.default_rng(0)
        self.lists: dict[tuple[int, ...], str] = {}

    def body(self) -> "Builder":
        """A builder whose names differ from this one's."""
        return Builder(self.numbers)

    def name(self) -> str:
        return f"v{next(self.numbers)}"

    def input(self, shape: Shape, elem: int = TensorProto.FLOAT) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name := self.name(), elem, shape))
        return name

    def output(self, name: str, shape: Shape) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name := self.name()))
        return name

    def ints(self, *values: int) -> str:
        if values not in self.lists:
            self.lists[values] = self.constant(values, np.int64)
        return self.lists[values]

    def weight(self, *shape: int, spread: float = 0.02, mean: float = 0) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) * spread + mean)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        node = self.graph.node.add(op_type=kind, input=inputs, output=[name := self.name()])
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        return name

    def save(self, path: Path) -> None:
        """Any domain that a node names is imported."""
        domains = sorted({node.domain for node in self.graph.node} - {""})
        imports = [helper.make_opsetid("", 18), *(helper.make_opsetid(domain, 1) for domain in domains)]
        path.write_bytes(helper.make_model(self.graph, ir_version=8, opset_imports=imports).SerializeToString())
