"""The values of attributes, to and from the native module's pairs of a kind and a list."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _arrays
from ._native import Error

if TYPE_CHECKING:
    from ._native import GraphId, _RawAttribute

# ONNX's codes of the kinds of attribute.
_KINDS = {"float": 1, "int": 2, "string": 3, "tensor": 4, "floats": 6, "ints": 7, "strings": 8}
# The attributes of ONNX's own operators that hold floats. A test compares this with the schemas.
_FLOATS = {
    *("activation_alpha", "activation_beta", "alpha", "beta", "bias", "clip", "cubic_coeff_a", "epsilon"),
    *("extrapolation_value", "gamma", "height_scale", "high", "lambd", "low", "max", "mean", "min", "momentum"),
    *("ratio", "scale", "scales", "seed", "softcap", "spatial_scale", "value", "weights", "width_scale"),
}


class Reference(NamedTuple):
    """As an attribute in the body of a function: the caller's attribute `name`.

    `kind` is "float", "int", "string", "tensor", "floats", "ints" or "strings".
    """

    name: str
    kind: str


def _entry(value: Any) -> tuple[str, Any]:
    import numpy as np

    if isinstance(value, numbers.Integral | np.bool_):
        return "int", int(value)
    if isinstance(value, numbers.Real):
        return "float", float(value)
    if isinstance(value, str | bytes):
        return "text", _arrays.encode_text(value)
    if isinstance(value, np.dtype | type):
        return "int", _arrays.code_of(value)
    if hasattr(value, "__array__"):
        return "tensor", _arrays.to_raw(value)
    raise TypeError(f"an attribute cannot hold a {type(value).__name__}; `add_body` gives a node a graph")


def encode(value: Any, *, as_float: bool = False) -> _RawAttribute:
    """With `as_float`, integers become floats."""
    if isinstance(value, Reference):
        if value.kind not in _KINDS:
            raise Error(f"the kind of a reference is one of {', '.join(_KINDS)}, not {value.kind!r}")
        return "reference", [(value.name, _KINDS[value.kind])]
    is_list = isinstance(value, list | tuple | range)
    entries = [_entry(entry) for entry in (value if is_list else [value])]
    kinds = {kind for kind, _ in entries} or {"int"}
    if kinds == {"int", "float"} or (kinds == {"int"} and as_float):
        kinds = {"float"}
    if len(kinds) > 1:
        raise TypeError(f"the entries of an attribute must be of one kind, not {' and '.join(sorted(kinds))}")
    return kinds.pop() + ("s" if is_list else ""), [entry for _, entry in entries]


def holds_floats(op: str, name: str) -> bool:
    """Whether ONNX says so. An integer there would make the model invalid."""
    return "::" not in op and name in _FLOATS and (op, name) != ("Dropout", "seed")


def encode_all(op: str, attributes: Mapping[str, Any]) -> list[tuple[str, _RawAttribute]]:
    """An attribute that is `None` is left out."""
    given = ((name, value) for name, value in attributes.items() if value is not None)
    return [(name, encode(value, as_float=holds_floats(op, name))) for name, value in given]


def decode(raw: _RawAttribute, graph: Callable[[GraphId], object] = repr) -> Any:
    kind, entries = raw
    if kind.startswith("text"):
        entries = [_arrays.decode_text(entry) for entry in entries]
    elif kind.startswith("tensor"):
        entries = [_arrays.from_raw(entry, writable=False) for entry in entries]
    elif kind.startswith("graph"):
        entries = [graph(entry) for entry in entries]
    elif kind == "reference":
        words = {code: word for word, code in _KINDS.items()}
        entries = [Reference(name, words.get(code, str(code))) for name, code in entries]
    # A tuple, since a change to a list would not reach the node.
    return tuple(entries) if kind.endswith("s") else entries[0]
