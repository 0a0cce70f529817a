"""Draws a model of one node: its opset, types, ranks, attributes, dynamic dims, and which inputs are constants."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from models import Array, Model, Sample, references
from onnx import helper, numpy_helper

T = TypeVar("T")
OPSETS = [11, 13, 17, 18, 20, 21, 23]
# As often as each is drawn.
TYPES = {"FLOAT": 5, "FLOAT16": 4, "BFLOAT16": 2, "DOUBLE": 1, "INT64": 2, "INT32": 2, "INT8": 1, "UINT8": 1, "BOOL": 1}
ATTEMPTS = 200
# Attribute values of None are left out.
Attributes = dict[str, Any]


@dataclass
class Operand:
    array: Array
    is_constant: bool
    may_be_dynamic: bool = True


class Draw:
    """What a family needs to describe a node. It appends to `inputs`, and returns the attributes."""

    def __init__(self, kind: str, rng: random.Random) -> None:
        self.kind, self.rng = kind, rng
        self.opset = rng.choice([opset for opset in OPSETS if onnx.defs.has(kind, opset)] or [24])
        self.schema = onnx.defs.get_schema(kind, self.opset)
        self.inputs: list[Operand | None] = []
        self.outputs = [True]
        self.elem = self.type_of(0) if self.schema.inputs else np.dtype(np.float32)

    def type_of(self, index: int) -> np.dtype:
        """A type that an input may have."""
        names = [name for name in TYPES if f"tensor({name.lower()})" in self.schema.inputs[index].types]
        (name,) = self.rng.choices(names, [TYPES[name] for name in names])
        return np.dtype(helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name)))

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def chance(self, share: float = 0.5) -> bool:
        return self.rng.random() < share

    def flag(self) -> int | None:
        return self.pick(None, 0, 1)

    def shape(self, least: int = 0, most: int = 5) -> list[int]:
        return [self.pick(1, 2, 3, 4, 5) for _ in range(self.rng.randint(least, most))]

    def broadcast(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to this one."""
        return [self.pick(size, size, 1) for size in shape[self.pick(0, self.rng.randint(0, len(shape))) :]]

    def axis(self, rank: int) -> int:
        return self.rng.randrange(-rank, rank)

    def axes(self, rank: int) -> list[int]:
        return [axis - self.pick(0, rank) for axis in self.rng.sample(range(rank), self.rng.randint(1, rank))]

    def numbers(self, shape: Sequence[int], low: float, high: float, elem: Any) -> Array:
        values = np.random.default_rng(self.rng.getrandbits(32)).uniform(low, high, shape)
        if np.dtype(elem).kind == "b":
            return np.asarray(values > (low + high) / 2)
        if np.dtype(elem).kind in "iu":
            values = np.floor(values) if np.dtype(elem).kind == "i" else np.floor(np.abs(values))
        return np.asarray(values).astype(elem)

    def data(self, shape: Sequence[int], low: float = -4, high: float = 4, elem: Any = None) -> None:
        """An input of the model, or sometimes a constant if it is not the first."""
        array = self.numbers(shape, low, high, elem or self.elem)
        self.inputs.append(Operand(array, bool(self.inputs) and self.chance(0.3)))

    def weight(self, shape: Sequence[int], low: float = -1, high: float = 1, elem: Any = None) -> None:
        self.inputs.append(
            Operand(self.numbers(shape, low, high, elem or self.elem), self.chance(0.7), self.chance(0.2))
        )

    def parameter(self, values: Any, elem: Any = np.int64) -> None:
        """Mostly a constant. `None` leaves the input out."""
        self.inputs.append(None if values is None else Operand(np.array(values, elem), self.chance(0.85), False))

    def maybe_weight(self, shape: Sequence[int], low: float = -1, high: float = 1, elem: Any = None) -> None:
        if self.chance():
            self.weight(shape, low, high, elem)
        else:
            self.inputs.append(None)

    def listed(self, name: str, values: list[int] | None) -> Attributes:
        """A list that is an attribute in old opsets, and the next input in new ones."""
        if name in self.schema.attributes:
            return {name: values}
        self.parameter(values)
        return {}


Family = Callable[[Draw], Attributes | None]
FAMILIES: dict[str, Family] = {}


def family(kinds: str) -> Callable[[Family], Family]:
    def register(function: Family) -> Family:
        FAMILIES.update(dict.fromkeys(kinds.split(), function))
        return function

    return register


def assemble(d: Draw, attributes: Attributes) -> tuple[onnx.ModelProto, dict[str, Array]]:
    inputs = list(d.inputs)
    while inputs and inputs[-1] is None and d.chance(0.8):
        inputs.pop()
    # Equal sizes get one name, so that the node stays valid.
    dynamic = {size for size in range(2, 13) if d.chance()} if d.chance(0.4) else set()
    declared, constants, feed = [], [], {}
    for index, operand in enumerate(inputs):
        if operand and operand.is_constant:
            constants.append(numpy_helper.from_array(operand.array, f"x{index}"))
        elif operand:
            dims = [f"D{size}" if size in dynamic and operand.may_be_dynamic else size for size in operand.array.shape]
            elem = helper.np_dtype_to_tensor_dtype(operand.array.dtype)
            declared.append(helper.make_tensor_value_info(f"x{index}", elem, dims))
            feed[f"x{index}"] = operand.array
    names = [f"x{index}" if operand else "" for index, operand in enumerate(inputs)]
    outputs = [f"y{index}" if wanted else "" for index, wanted in enumerate(d.outputs)]
    known = {name: value for name, value in attributes.items() if name in d.schema.attributes}
    node = helper.make_node(d.kind, names, outputs, **known)
    results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
    graph = helper.make_graph([node], d.kind, declared, results, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", d.opset)]), feed


def draw(kind: str, seed: int) -> Model:
    """The first draw of a seed that is valid and runs."""
    rng = random.Random(f"{kind} {seed}")
    for _ in range(ATTEMPTS):
        d = Draw(kind, rng)
        proto, feed = assemble(d, FAMILIES[kind](d) or {})
        try:
            inferred = onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
        except onnx.shape_inference.InferenceError:
            continue
        wanted = next(references(proto, feed), None)
        if wanted is None:
            continue
        for index, (output, typed) in enumerate(zip(proto.graph.output, inferred.graph.output)):
            elem = typed.type.tensor_type.elem_type or helper.np_dtype_to_tensor_dtype(wanted[index].dtype)
            wanted[index] = wanted[index].astype(helper.tensor_dtype_to_np_dtype(elem))
            output.type.CopyFrom(helper.make_tensor_type_proto(elem, [None] * wanted[index].ndim))
        return Model(f"{kind}-{seed}", proto, [Sample(feed, wanted)])
    raise RuntimeError(f"no valid {kind} was drawn for the seed {seed}")
