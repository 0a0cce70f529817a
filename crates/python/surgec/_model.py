"""The model, and its ways in and out."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _arrays, _native
from ._graph import Graph, Node, Value
from ._native import Core, Error

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike, NDArray

    Path = str | os.PathLike[str]
    Source: TypeAlias = "Model | onnx.ModelProto | bytes | Path"


def to_json(options: object) -> str:
    """Options may hold NumPy's numbers and arrays, paths and sets."""

    def plain(value: Any) -> object:
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, set | frozenset):
            return sorted(value)
        raise TypeError(f"an option cannot hold a {type(value).__name__}")

    return json.dumps(options, default=plain, allow_nan=False)


class _Metadata(MutableMapping[str, str]):
    def __init__(self, core: Core) -> None:
        self._core = core

    def _entries(self) -> dict[str, str]:
        return dict(_native.metadata(self._core))

    def __getitem__(self, key: str) -> str:
        return self._entries()[key]

    def __setitem__(self, key: str, value: str) -> None:
        if not isinstance(value, str):
            raise TypeError(f"metadata holds strings, not a {type(value).__name__}")
        _native.set_metadata(self._core, key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        _native.set_metadata(self._core, key, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def __repr__(self) -> str:
        return repr(self._entries())


class Model(Graph):
    """An ONNX model, with the methods of its main `Graph`. `Model(opset)` is an empty one; see `load` too.

    A call that raises leaves it as it was. `repr` shows its interface, and `str` its nodes.
    """

    __slots__ = ("__weakref__",)

    def __init__(self, opset: int = 21) -> None:
        core = _native.new_model(opset)
        super().__init__(core, _native.main_graph(core))

    @classmethod
    def _of(cls, core: Core) -> Model:
        model = cls.__new__(cls)
        Graph.__init__(model, core, _native.main_graph(core))
        return model

    @property
    def opsets(self) -> Mapping[str, int]:
        """A read-only copy of the version of each imported domain. ONNX's own is "". See `set_opset`."""
        return MappingProxyType(dict(_native.opsets(self._core)))

    @property
    def metadata(self) -> MutableMapping[str, str]:
        """Its `metadata_props`, for reading and writing."""
        return _Metadata(self._core)

    def set_opset(self, domain: str, version: int) -> None:
        """Imports a domain at this version. It converts no node; `compile` with `opset` does that."""
        _native.set_opset(self._core, domain, version)

    def add_function(self, name: str, body: Source) -> None:
        """Defines the local function `domain::Name` as a copy of another model's graph. `op[name]` then calls it."""
        _native.add_function(self._core, name, model_of(body)._core)

    def run_pass(self, name: str, /, **options: Any) -> Model:
        """Runs one pass on this model itself, and returns it. Handles to what the pass keeps stay good."""
        _native.run_pass(self._core, name, to_json(options))
        return self

    def cleanup(self) -> Model:
        """Removes the nodes, weights and functions that no output depends on, and returns this model."""
        return self.run_pass("dead-code")

    def extract(self, inputs: Iterable[Value | str] = (), outputs: Iterable[Value | str] = ()) -> Model:
        """A new model of what lies between these tensors. A list that is empty keeps this model's own."""
        part = self.copy()

        def name_of(given: Value | str) -> str:
            if isinstance(given, str):
                return given
            value = Value(part._core, self._own(given))
            if not value.name or part.value(value.name) != value:
                value.name = f"{value.name or 'tensor'}_{next(numbers)}"
            return value.name

        numbers = itertools.count()
        new_inputs = [name_of(given) for given in listed(inputs)]
        return part.run_pass("extract", inputs=new_inputs, outputs=[name_of(given) for given in listed(outputs)])

    def permit(self, rule: str, node: Node) -> bool:
        """In a pass, asks leave for one rewrite at a node: edit only if it gives `True`.

        The rewrite is then counted and logged under this name, and `verify` can blame it.
        """
        if node._core is not self._core:
            raise Error(f"{node!r} belongs to another model")
        return _native.permit(self._core, rule, node._id)

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Runs it in surgec's interpreter: arrays by name, in and out. An input with a default may be left out."""
        outputs = _native.run(self._core, self._sample(inputs))
        names = [name for name, _ in _native.graph_outputs(self._core, self._id)]
        return {name: _arrays.from_raw(raw) for name, raw in zip(names, outputs, strict=True)}

    def _sample(self, inputs: Mapping[str, ArrayLike]) -> list[tuple[str, _native._RawArray]]:
        def raw(name: str, data: ArrayLike) -> _native._RawArray:
            like = self.value(name)._type_code() if _arrays.is_literal(data) else None
            return _arrays.to_raw(data, like, widen_ints=True)

        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs are a dict of arrays by name, not a {type(inputs).__name__}")
        return [(name, raw(name, data)) for name, data in inputs.items()]

    def save(self, path: Path) -> None:
        """Writes it, as text if the name ends in `.onnxtxt`. The file may be the one that it was loaded from."""
        _native.save(self._core, path)

    def to_bytes(self) -> bytes:
        """It as an encoded `ModelProto` with all its weights, which ONNX Runtime takes. It must be below 2 GB."""
        return _native.to_bytes(self._core)

    def to_onnx(self) -> onnx.ModelProto:
        """It as an `onnx.ModelProto` with all its weights. It must be below 2 GB."""
        import onnx

        return onnx.ModelProto.FromString(self.to_bytes())

    def to_text(self) -> str:
        """It in ONNX's text syntax with all its weights, which `parse` reads."""
        return _native.to_text(self._core)

    def copy(self) -> Model:
        """Another model, with handles of its own. It shares the weights, and so is cheap."""
        return Model._of(_native.copy(self._core))

    def __copy__(self) -> Model:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Model:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(),)

    def __str__(self) -> str:
        return _native.summary(self._core)


def listed(given: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    return [given] if isinstance(given, str | os.PathLike | Value) else list(given)


def is_proto(source: object) -> bool:
    return getattr(getattr(source, "DESCRIPTOR", None), "name", None) == "ModelProto"


def load(source: Path | bytes | onnx.ModelProto) -> Model:
    """Reads a model from a path, from encoded bytes or from an `onnx.ModelProto`. A file's weights stay on disk."""
    if isinstance(source, str | os.PathLike):
        return Model._of(_native.load(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model._of(_native.from_bytes(bytes(source)))
    if is_proto(source):
        return Model._of(_native.from_bytes(source.SerializeToString()))
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not a {type(source).__name__}")


def parse(text: str) -> Model:
    """Reads a model in ONNX's text syntax."""
    return Model._of(_native.parse(text))


def model_of(source: Source) -> Model:
    return source if isinstance(source, Model) else load(source)
