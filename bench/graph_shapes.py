"""Graphs of extreme shapes, on which an algorithm that is quadratic or recursive shows. Each has about `nodes` nodes."""

from collections.abc import Callable
from functools import reduce

from builder import Builder
from onnx import TensorProto

SHAPE: list[int | str] = ["batch", 8]


def chain(g: Builder, nodes: int) -> None:
    """Arithmetic and movement, which several passes try to merge."""
    x = g.input(SHAPE)
    for _ in range(nodes // 4):
        x = g.op("Transpose", g.op("Mul", g.op("Transpose", g.op("Add", x, g.weight(8))), g.weight(8, 1, mean=1)))
    g.output(x, SHAPE)


def users(g: Builder, nodes: int) -> None:
    """An input and a constant that every node reads."""
    x, shared = g.input(SHAPE), g.weight(8)
    g.output(reduce(lambda y, _: g.op("Sum", y, x, shared), range(nodes), x), SHAPE)


def concat(g: Builder, nodes: int) -> None:
    """One value with all nodes as its users, and a Concat of them all."""
    x = g.input(SHAPE)
    g.output(g.op("Concat", *(g.op("Mul", x, g.weight(8)) for _ in range(nodes)), axis=1), ["batch", 8 * nodes])


def slices(g: Builder, nodes: int) -> None:
    """A Concat whose inputs all vanish or merge: each is an Identity of a column of the input."""
    x = g.input(["batch", nodes // 2])
    columns = (g.op("Slice", x, g.ints(at), g.ints(at + 1), g.ints(1)) for at in range(nodes // 2))
    g.output(g.op("Concat", *(g.op("Identity", column) for column in columns), axis=1), ["batch", nodes // 2])


def bodies(g: Builder, nodes: int) -> None:
    """Ifs in a row, whose branches read the outer graph."""
    x, condition, shared = g.input(SHAPE), g.input([], TensorProto.BOOL), g.weight(8)
    for _ in range(nodes // 5):
        branches = {"then_branch": g.body(), "else_branch": g.body()}
        for body, kind in zip(branches.values(), ("Add", "Mul"), strict=True):
            body.output(body.op("Tanh", body.op(kind, x, shared)), SHAPE)
        x = g.op("If", condition, **{key: body.graph for key, body in branches.items()})
    g.output(x, SHAPE)


def parts(g: Builder, nodes: int) -> None:
    """One node in 50 has an operator that no target knows."""
    x = g.input(SHAPE)
    for _ in range(nodes // 50):
        x = g.op("Opaque", reduce(lambda y, _: g.op("Tanh", y), range(49), x))
        g.graph.node[-1].domain = "example"
        g.output(x, SHAPE)
        g.graph.value_info.append(g.graph.output.pop())
    g.output(g.op("Tanh", x), SHAPE)


def interface(g: Builder, nodes: int) -> None:
    """An input and an output for each node."""
    for _ in range(nodes):
        g.output(g.op("Tanh", g.input(SHAPE)), SHAPE)


SHAPES: dict[str, Callable[[Builder, int], None]] = {
    build.__name__: build for build in (chain, users, concat, slices, bodies, parts, interface)
}
