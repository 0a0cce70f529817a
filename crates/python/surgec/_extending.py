"""Passes, rules and operators written in Python. They are registered for the whole process."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, overload

from . import _arrays, _attributes, _native
from ._graph import Builder, Node, Value, operand
from ._model import Model, listed, to_json
from ._native import Core, Dim, Error, NodeId

if TYPE_CHECKING:
    from ._native import _Inferred, _RawArray, _RawAttribute

    _RawAttributes = list[tuple[str, _RawAttribute]]

_Effect = Literal["annotates", "exact", "rounding", "lossy", "meaning"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_NAMES: dict[Callable[..., Any], str] = {}


def name_of(function: Callable[..., Any]) -> str:
    """The name under which a function is a pass."""
    if function not in _NAMES:
        raise Error(f"{function!r} is no pass: decorate it with `register_pass` or `register_rule`")
    return _NAMES[function]


def _describe(function: Callable[..., Any], name: str | None) -> tuple[str, str]:
    """The name and the one line that `surgec passes` shows."""
    name = name or getattr(function, "__name__", "").strip("_").lower().replace("_", "-")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise Error(f"the name of a pass is lower-case with hyphens, not {name!r}")
    # A notebook defines its own again and again, but no one means to replace a built-in one in every pipeline.
    if _native.is_pass(name) and name not in _NAMES.values():
        raise Error(f"surgec has a pass `{name}` already: give yours another `name`")
    return name, (function.__doc__ or "Written in Python").strip().partition("\n")[0].rstrip(".")


@overload
def register_pass(function: _Function, /, *, name: str | None = None, effect: _Effect = "rounding") -> _Function: ...
@overload
def register_pass(*, name: str | None = None, effect: _Effect = "rounding") -> Callable[[_Function], _Function]: ...
def register_pass(function: Any = None, /, *, name: str | None = None, effect: _Effect = "rounding") -> Any:
    """Decorates `function(model, option=default, ...)`, which edits the model in place, as a pass.

    Its name in pipelines is the function's, with hyphens. `effect` says how far it may change results, from which
    `verify` takes its tolerance. The model and its handles are good until the function returns.
    """
    import inspect

    if function is None:
        return lambda function: register_pass(function, name=name, effect=effect)
    name, description = _describe(function, name)
    defaults = {}
    for option in list(inspect.signature(function).parameters.values())[1:]:
        if option.default is option.empty or option.name in ("pass", "float"):
            raise Error(f"`{name}`: the option `{option.name}` needs a default, and cannot be called pass or float")
        defaults[option.name] = option.default

    def run(core: Core, options: str) -> None:
        model = Model._of(core)
        result = function(model, **json.loads(options))
        if isinstance(result, Model) and result != model:
            raise Error(f"the pass `{name}` returned another model, but must edit the one that it is given")

    _native.register_pass(name, description, effect, to_json(defaults), run)
    _NAMES[function] = name
    return function


class _Planned(Value):
    """A result of a node that a rule has not added yet. Its id counts the results of the plan."""

    __slots__ = ("_guessed_code",)

    def __init__(self, core: Core, index: int, guessed_code: int | None) -> None:
        super().__init__(core, index)
        self._guessed_code = guessed_code

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            raise Error(f"a value that a rule has built has no `{name}` until the rule returns")
        return super().__getattribute__(name)

    def _type_code(self) -> int | None:
        return self._guessed_code

    def _describe(self) -> str:
        return "of a rule"


class _Planner(Builder):
    """Notes the nodes of a replacement. Nothing changes unless the rule returns it."""

    def __init__(self, root: Node) -> None:
        super().__init__(root.graph)
        self._nodes: list[tuple[str, list[Any], _RawAttributes, int]] = []

    def _add(
        self, op: str, inputs: Sequence[Any], operands: list[Any], attributes: _RawAttributes, name: str, outputs: int
    ) -> Sequence[Value]:
        if name:
            raise Error("a rule's nodes take their names from those that they replace, so they have no `_name`")
        first = sum(count for *_, count in self._nodes)
        self._nodes.append((op, operands, attributes, outputs))
        guessed = _guess_type(op, inputs, dict(attributes))
        return [_Planned(self._graph._core, first + index, guessed) for index in range(outputs)]


def _guess_type(op: str, inputs: Sequence[Any], attributes: dict[str, _RawAttribute]) -> int | None:
    """The type that a literal takes beside a result which inference has not seen yet."""
    if op == "Cast" and "to" in attributes:
        return int(attributes["to"][1][0])
    if op in ("Shape", "Size", "ArgMax", "ArgMin", "NonZero"):
        return _arrays.code_of("int64")
    typed = inputs[1:] if op in ("CastLike", "Where", "DequantizeLinear") else inputs
    return next((given._type_code() for given in typed if isinstance(given, Value)), None)


def register_rule(
    on: str | Iterable[str], /, *, name: str | None = None, effect: _Effect = "rounding"
) -> Callable[[_Function], _Function]:
    """Decorates `function(op, node)` as a rule, and as a pass of the same name that applies it until it declines.

    It is called for each node of the operators `on`, in bodies too. It reads around `node`, builds with the `Builder`
    `op`, and returns what stands in for the node's output (a tuple for several), or `None` to decline.
    """
    if callable(on):
        raise TypeError('say which operators the rule is for: @register_rule("Pow")')

    def decorate(function: _Function) -> _Function:
        def apply(core: Core, root: NodeId) -> object:
            node = Node(core, root)
            op = _Planner(node)
            result = function(op, node)
            if result is None:
                return None
            results = result if isinstance(result, tuple) else (result,)
            if len(results) > len(node.outputs):
                raise Error(f"the rule `{own_name}` gives {len(results)} values for {node!r}")
            pairs = zip(results, node.outputs, strict=False)
            return op._nodes, [operand(core, new, [old], widen_ints=True) for new, old in pairs]

        own_name, description = _describe(function, name)
        _native.register_rule(own_name, description, effect, listed(on), apply)
        _NAMES[function] = own_name
        return function

    return decorate


class TensorType(NamedTuple):
    """The element type and the shape of a tensor, for the rules of `register_operator`. `None` is an unknown size."""

    dtype: Any
    shape: tuple[Any, ...]


def _size(size: Any) -> int | Dim | None:
    return size if size is None or isinstance(size, Dim) else operator.index(size)


def _keywords(attributes: _RawAttributes) -> dict[str, Any]:
    return {name: _attributes.decode(raw) for name, raw in attributes}


def _types(inputs: list[Any]) -> list[TensorType | None]:
    return [given and TensorType(_arrays.dtype_of(given[0]), tuple(given[1])) for given in inputs]


def register_operator(
    name: str,
    /,
    *,
    infer: Callable[..., TensorType | Sequence[TensorType]],
    evaluate: Callable[..., Any] | None = None,
    flops: Callable[..., int | Dim | None] | None = None,
) -> None:
    """Teaches surgec the operator `domain::Name`. Each function is called with the inputs, and attributes as keywords.

    `infer` takes `TensorType`s and gives one, or a list for several outputs. `evaluate` takes arrays and gives one, or
    a tuple; with it, the operator is folded, run and verified. `flops` takes `TensorType`s and counts the arithmetic.
    """
    if not callable(infer) or not all(own is None or callable(own) for own in (evaluate, flops)):
        raise TypeError("`infer`, `evaluate` and `flops` are functions")

    def infer_raw(inputs: list[_Inferred | None], attributes: _RawAttributes) -> list[_Inferred]:
        result = infer(*_types(inputs), **_keywords(attributes))
        results = [result] if isinstance(result, TensorType) else list(result)
        if not all(isinstance(each, TensorType) for each in results):
            raise TypeError(f"`infer` of {name} must give a TensorType or a list of them, not {result!r}")
        return [(_arrays.code_of(dtype), [_size(size) for size in shape]) for dtype, shape in results]

    def evaluate_raw(inputs: list[_RawArray | None], attributes: _RawAttributes) -> list[_RawArray]:
        assert evaluate is not None
        result = evaluate(*(raw and _arrays.from_raw(raw) for raw in inputs), **_keywords(attributes))
        return [_arrays.to_raw(array) for array in (result if isinstance(result, tuple) else [result])]

    def flops_raw(inputs: list[_Inferred | None], attributes: _RawAttributes) -> int | Dim | None:
        assert flops is not None
        return _size(flops(*_types(inputs), **_keywords(attributes)))

    _native.register_operator(name, infer_raw, evaluate_raw if evaluate else None, flops_raw if flops else None)
