"""Handles to graphs, nodes and values. Each is a core and an id; all state is in the native module."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, overload

from . import _arrays, _attributes, _native
from ._native import Core, Dim, Error, GraphId, NodeId, ValueId

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from ._native import _Declared, _RawAttribute

    Shape = Sequence[int | str | Dim | None]


def _declared(dtype: DTypeLike | int, shape: Shape | None) -> _Declared:
    def size(entry: int | str | Dim | None) -> int | str | None:
        if entry is None:
            return None
        return str(entry) if isinstance(entry, str | Dim) else operator.index(entry)

    if isinstance(shape, str):
        raise TypeError(f"a shape is a list of sizes, not {shape!r}")
    return _arrays.code_of(dtype), None if shape is None else [size(entry) for entry in shape]


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)


class _Handle:
    __slots__ = ("_core", "_id")
    _core: Core
    _id: Any

    def __init__(self, core: Core, id: object) -> None:
        self._core = core
        self._id = id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handle) and self._core is other._core and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        try:
            return f"<{type(self).__name__} {self._describe()}>"
        except Error as error:
            return f"<{type(self).__name__}: {error}>"

    def _describe(self) -> str:
        raise NotImplementedError


class Value(_Handle):
    """A tensor in a graph: an input, a constant, or an output of a node."""

    __slots__ = ()
    _id: ValueId

    @property
    def name(self) -> str:
        """Its name, which may be empty. Saving makes names unique. Setting it renames an input or output too."""
        return _native.value_name(self._core, self._id)

    @name.setter
    def name(self, name: str) -> None:
        _native.rename_value(self._core, self._id, name)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The inferred type of its elements, if that is known."""
        code = self._type_code()
        return None if code is None else _arrays.dtype_of(code)

    @property
    def shape(self) -> tuple[int | Dim | None, ...] | None:
        """The inferred shape, if the rank is known."""
        shape = _native.value_type(self._core, self._id)[1]
        return None if shape is None else tuple(shape)

    @property
    def producer(self) -> Node | None:
        """The node that computes it; `None` for an input or a constant."""
        node = _native.producer(self._core, self._id)
        return None if node is None else Node(self._core, node)

    @property
    def users(self) -> list[Node]:
        """The nodes that read it, each once. They may be in bodies."""
        return _Nodes(Node(self._core, node) for node in _native.users(self._core, self._id)[0])

    @property
    def is_output(self) -> bool:
        """Whether a graph gives it as an output."""
        return _native.users(self._core, self._id)[1]

    @property
    def is_constant(self) -> bool:
        """Whether it is an initializer or a Constant. Asking reads no weights."""
        return _native.is_constant(self._core, self._id)

    @property
    def array(self) -> NDArray[Any] | None:
        """A read-only copy of a constant's elements; `None` for any other value. Assign to it to change them."""
        raw = _native.constant(self._core, self._id)
        return None if raw is None else _arrays.from_raw(raw, writable=False)

    @array.setter
    def array(self, array: ArrayLike) -> None:
        _native.set_constant(self._core, self._id, _arrays.to_raw(array, self._type_code(), widen_ints=True))

    def replace_with(self, new: Value | ArrayLike) -> None:
        """Makes the nodes and outputs that read this value read `new`.

        The nodes that `new` is computed from keep reading this one, so `x.replace_with(op.Relu(x))` inserts a node.
        What is left unused stays until `Model.cleanup`.
        """
        _native.replace(self._core, self._id, operand(self._core, new, [self], widen_ints=True))

    def declare(self, dtype: DTypeLike | int, shape: Shape | None) -> None:
        """Sets the type of an input, or of the result of an operator that surgec does not know."""
        _native.declare(self._core, self._id, _declared(dtype, shape))

    def _type_code(self) -> int | None:
        return _native.value_type(self._core, self._id)[0]

    def _describe(self) -> str:
        code, shape = _native.value_type(self._core, self._id)
        sizes = "..." if shape is None else ", ".join("?" if size is None else str(size) for size in shape)
        typed = f"{'?' if code is None else _arrays.NAMES[code]}[{sizes}]"
        return f"{_shown(self.name)}: {typed}" if self.name else typed


def operand(core: Core, given: Any, peers: Sequence[Any], *, widen_ints: bool) -> Any:
    """What the native module takes for an input. A literal takes its type from the values among `peers`."""
    if given is None:
        return None
    if isinstance(given, Value):
        if given._core is not core:
            raise Error(f"{given!r} belongs to another model")
        return given._id
    if isinstance(given, _Handle) or (isinstance(given, list | tuple) and any(isinstance(x, _Handle) for x in given)):
        raise TypeError(f"an input is one Value or an array, not {given!r}")
    like = None
    if _arrays.is_literal(given):
        known = (peer._type_code() for peer in peers if isinstance(peer, Value))
        codes = [code for code in known if code is not None and _arrays.NAMES[code] != "bool"]
        like = next(filter(_arrays.is_float, codes), codes[0] if codes else None)
    return _arrays.to_raw(given, like, widen_ints=widen_ints)


def _shares_one_type(op: str) -> bool:
    """Whether `2` among the inputs means a number of the other inputs' type, and not an index or a size."""
    return op in ("Clip", "Concat", "PRelu", "Range") or _native.is_elementwise(op)


class Node(_Handle):
    """An application of an operator. A Constant is no node, but a `Value`."""

    __slots__ = ()
    _id: NodeId

    @property
    def op_type(self) -> str:
        """The operator's name within its domain. Set it to `Name` or `domain::Name`; all else about the node stays."""
        return _native.node_op(self._core, self._id)[1]

    @op_type.setter
    def op_type(self, op: str) -> None:
        _native.set_op(self._core, self._id, op)

    @property
    def domain(self) -> str:
        """The operator's domain; empty for ONNX's own."""
        return _native.node_op(self._core, self._id)[0]

    @property
    def name(self) -> str:
        """Its name, which may be empty."""
        return _native.node_name(self._core, self._id)

    @name.setter
    def name(self, name: str) -> None:
        _native.rename_node(self._core, self._id, name)

    @property
    def inputs(self) -> tuple[Value | Any, ...]:
        """What it reads; `None` stands for an optional input that is left out. See `set_input`."""
        return tuple(value and Value(self._core, value) for value in _native.node_inputs(self._core, self._id))

    @property
    def outputs(self) -> tuple[Value | Any, ...]:
        """What it computes; `None` stands for an optional output that is left out."""
        return tuple(value and Value(self._core, value) for value in _native.node_outputs(self._core, self._id))

    @property
    def attributes(self) -> MutableMapping[str, Any]:
        """Its attributes, for reading and writing: numbers, strings, arrays and tuples of them, and `Graph`s."""
        return _Attributes(self)

    @property
    def graph(self) -> Graph:
        """The graph that holds it."""
        return Graph(self._core, _native.node_graph(self._core, self._id))

    def set_input(self, index: int, value: Value | ArrayLike | None) -> None:
        """Sets one input. An array becomes a constant, and `None` leaves the input out."""
        inputs = self.inputs
        if index < -len(inputs):
            raise IndexError(f"{self!r} has no input {index}")
        index = index + len(inputs) if index < 0 else index
        new = operand(self._core, value, inputs, widen_ints=_shares_one_type(self._kind()))
        _native.set_input(self._core, self._id, index, new)

    def remove(self) -> None:
        """Removes it. What reads its first output reads its first input instead; nothing may read the others."""
        _native.remove_node(self._core, self._id)

    def add_body(self, attribute: str) -> Graph:
        """Gives it an empty graph in this attribute, such as "then_branch". A body may read the values around it."""
        return Graph(self._core, _native.add_body(self._core, self._id, attribute))

    def _bodies(self) -> list[Graph]:
        return [Graph(self._core, body) for body in _native.bodies(self._core, self._id)]

    def _kind(self) -> str:
        return f"{self.domain}::{self.op_type}" if self.domain else self.op_type

    def _describe(self) -> str:
        def names(values: Sequence[Value | None]) -> list[str]:
            return ["None" if value is None else _shown(value.name) or "_" for value in values]

        def brief(value: object) -> str:
            text = " ".join(repr(value).split())
            return text if len(text) <= 40 else f"{text[:37]}..."

        arguments = names(self.inputs) + [f"{_shown(name)}={brief(own)}" for name, own in self.attributes.items()]
        call = f"{', '.join(names(self.outputs))} = {_shown(self._kind())}({', '.join(arguments)})"
        return f"{_shown(self.name)}: {call}" if self.name else call


class _Attributes(MutableMapping[str, Any]):
    def __init__(self, node: Node) -> None:
        self._core = node._core
        self._node = node._id

    def __getitem__(self, name: str) -> Any:
        raw = _native.attribute(self._core, self._node, name)
        if raw is None:
            raise KeyError(name)
        return _attributes.decode(raw, lambda body: Graph(self._core, body))

    def __setitem__(self, name: str, value: Any) -> None:
        old = _native.attribute(self._core, self._node, name)
        was_float = old is not None and old[0].startswith("float")
        as_float = was_float or _attributes.holds_floats(Node(self._core, self._node)._kind(), name)
        _native.set_attribute(self._core, self._node, name, _attributes.encode(value, as_float=as_float))

    def __delitem__(self, name: str) -> None:
        if name not in list(self):
            raise KeyError(name)
        _native.set_attribute(self._core, self._node, name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(_native.attribute_names(self._core, self._node))

    def __len__(self) -> int:
        return len(_native.attribute_names(self._core, self._node))

    def __repr__(self) -> str:
        return repr(dict(self))


class _Nodes(list[Node]):
    """A list whose iteration skips the nodes that have been removed meanwhile. No node can be put in or taken out."""

    def __iter__(self) -> Iterator[Node]:
        return (node for node in super().__iter__() if not _native.is_removed(node._core, node._id))

    def __reversed__(self) -> Iterator[Node]:
        return iter(_Nodes(super().__reversed__()))

    def __copy__(self) -> list[Node]:
        return list(self)

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise TypeError("changing this list would not change the graph: use `graph.op` or `node.remove()`, or copy it")

    append = clear = extend = insert = pop = remove = __delitem__ = __iadd__ = __setitem__ = _refuse


class _Operator(Protocol):
    @overload
    def __call__(self, *inputs: Any, _outputs: None = None, _name: str = "", **attributes: Any) -> Value: ...
    @overload
    def __call__(self, *inputs: Any, _outputs: int, _name: str = "", **attributes: Any) -> tuple[Value, ...]: ...


class Builder:
    """Adds nodes: `op.Conv(x, w, strides=[2, 2])`, or `op["com.microsoft::Gelu"](x)`.

    An input is a `Value`, an array, a number or list, or `None` to leave it out. Keywords are attributes, but `_name`
    names the node and its first output, and `_outputs=N` gives a tuple of N values.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __getattr__(self, op: str) -> _Operator:
        if op.startswith("_"):
            raise AttributeError(op)
        return self[op]

    def __getitem__(self, op: str) -> _Operator:
        def add(*inputs: Any, _outputs: int | None = None, _name: str = "", **attributes: Any) -> Any:
            if op == "Constant":
                raise Error("a constant is no node: give the array itself as an input, or call `add_constant`")
            widen_ints = _shares_one_type(op)
            operands = [operand(self._graph._core, given, inputs, widen_ints=widen_ints) for given in inputs]
            count = 1 if _outputs is None else _outputs
            results = self._add(op, inputs, operands, _attributes.encode_all(op, attributes), _name, count)
            return results[0] if _outputs is None else tuple(results)

        return add

    def _add(
        self,
        op: str,
        inputs: Sequence[Any],
        operands: list[Any],
        attributes: list[tuple[str, _RawAttribute]],
        name: str,
        outputs: int,
    ) -> Sequence[Value]:
        core = self._graph._core
        added = _native.add_node(core, self._graph._id, op, operands, attributes, name, outputs)
        return [Value(core, value) for value in added]


class Match(Mapping[str, Value]):
    """One place where `Graph.find` found its pattern. It maps each tensor's name in the pattern to a value."""

    nodes: tuple[Node, ...]
    """The nodes, in the order of the pattern's."""
    attributes: dict[str, Any]
    """What each `@name` in the pattern stands for."""

    def __init__(self, values: dict[str, Value], nodes: tuple[Node, ...], attributes: dict[str, Any]) -> None:
        self._values = values
        self.nodes = nodes
        self.attributes = attributes

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Match {self._values}>"


class Graph(_Handle):
    """The graph of a `Model`, or a body of a node such as If or Loop. It keeps its nodes in an order that runs."""

    __slots__ = ()
    _id: GraphId

    @property
    def inputs(self) -> tuple[Value, ...]:
        """Its inputs, in order."""
        return tuple(Value(self._core, value) for value in _native.graph_inputs(self._core, self._id))

    @property
    def outputs(self) -> tuple[Value, ...]:
        """Its outputs, in order."""
        return tuple(Value(self._core, value) for _, value in _native.graph_outputs(self._core, self._id))

    @property
    def nodes(self) -> list[Node]:
        """Its nodes as they are now. A loop over them may edit: it skips removed nodes, and does not see new ones."""
        return _Nodes(Node(self._core, node) for node in _native.nodes(self._core, self._id, False))

    @property
    def all_nodes(self) -> list[Node]:
        """Like `nodes`, with those of each body after its node."""
        return _Nodes(Node(self._core, node) for node in _native.nodes(self._core, self._id, True))

    @property
    def constants(self) -> list[Value]:
        """The weights and other constants that its nodes, bodies and outputs read, each once."""
        nodes = self.all_nodes
        graphs = dict.fromkeys([self, *(body for node in nodes for body in node._bodies())])
        read = [value for node in nodes for value in node.inputs] + [own for graph in graphs for own in graph.outputs]
        return [value for value in dict.fromkeys(read) if value is not None and value.is_constant]

    @property
    def op(self) -> Builder:
        """Adds nodes to this graph, with operators as calls."""
        return Builder(self)

    def node(self, name: str) -> Node:
        """The node of this name, or else the one with an output of this name."""
        return Node(self._core, _native.find_node(self._core, self._id, name))

    def value(self, name: str) -> Value:
        """The input, output, constant or other tensor of this name."""
        return Value(self._core, _native.find_value(self._core, self._id, name))

    def find(self, pattern: str) -> list[Match]:
        """Each match of a pattern in ONNX text, such as `(x, w) => (y) { t = MatMul(x, w) y = Relu(t) }`.

        Matches may overlap. The last comes first, so that each can be replaced in turn.
        """
        return [
            Match(
                {name: Value(self._core, value) for name, value in values},
                tuple(Node(self._core, node) for node in nodes),
                {name: _attributes.decode(raw) for name, raw in attributes},
            )
            for nodes, values, attributes in _native.find(self._core, self._id, pattern)
        ]

    def add_input(self, name: str, dtype: DTypeLike | int | None = None, shape: Shape | None = None) -> Value:
        """Adds an input. A type is NumPy's or a code of `onnx.TensorProto`, and a size a number, a name or `None`.

        Only an input of a function or a body can do without a type.
        """
        declared = None if dtype is None and shape is None else _declared(dtype, shape)  # type: ignore[arg-type]
        return Value(self._core, _native.add_input(self._core, self._id, name, declared))

    def add_output(self, value: Value, name: str | None = None) -> None:
        """Makes a value an output, under its own name unless it is given another. Its type is inferred."""
        own = self._own(value)
        if name is None and not value.name:
            taken = {other.name for other in self.inputs + self.outputs}
            name = next(free for number in range(len(taken) + 1) if (free := f"output_{number}") not in taken)
        _native.add_output(self._core, self._id, value.name if name is None else name, own)

    def add_constant(self, array: ArrayLike, name: str = "") -> Value:
        """Adds a constant that has a name or several readers. Any other can be given to a node as an array."""
        return Value(self._core, _native.add_constant(self._core, name, _arrays.to_raw(array)))

    def remove_input(self, value: Value | str) -> None:
        """Removes an input that nothing reads."""
        _native.remove_input(self._core, self._own(self.value(value) if isinstance(value, str) else value))

    def remove_output(self, value: Value | str) -> None:
        """Removes an output. What it was computed from stays until `Model.cleanup`."""
        if not isinstance(value, str):
            own = self._own(value)
            outputs = _native.graph_outputs(self._core, self._id)
            value = next((name for name, output in outputs if output == own), value.name)
        _native.remove_output(self._core, self._id, value)

    def _own(self, value: Value) -> ValueId:
        if not isinstance(value, Value):
            raise TypeError(f"a Value is needed, not {value!r}")
        return operand(self._core, value, [], widen_ints=False)  # type: ignore[no-any-return]

    def _describe(self) -> str:
        inputs = ", ".join(value._describe() for value in self.inputs)
        outputs = ", ".join(value._describe() for value in self.outputs)
        count = len(self.nodes)
        return f"({inputs}) -> ({outputs}), {count} node{'' if count == 1 else 's'}"
