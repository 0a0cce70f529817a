"""A compiler for ONNX graphs: simplify, edit, check, profile and split models.

>>> import surgec
>>> model = surgec.load("model.onnx")
>>> result = surgec.compile(model, "tensorrt", dims={"batch": 1}, verify=True)
>>> result.model.save("out.onnx")
"""

import os as _os

from . import _native
from ._attributes import Reference
from ._comparing import Comparison, compare, reduce, set_threads
from ._compiling import Result, check, compile, merge, partition, profile, simplify
from ._extending import TensorType, register_operator, register_pass, register_rule
from ._graph import Builder, Graph, Match, Node, Value
from ._model import Model, load, parse
from ._native import Dim, Error

__version__: str = _native.VERSION

__all__ = [
    "Builder",
    "Comparison",
    "Dim",
    "Error",
    "Graph",
    "Match",
    "Model",
    "Node",
    "Reference",
    "Result",
    "TensorType",
    "Value",
    "check",
    "compare",
    "compile",
    "load",
    "merge",
    "parse",
    "partition",
    "profile",
    "reduce",
    "register_operator",
    "register_pass",
    "register_rule",
    "set_threads",
    "simplify",
]

if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(after_in_child=_native.after_fork)

# Tracebacks, `help` and pickles then show the public names.
for _name in set(__all__) - {"Dim", "Error"}:
    globals()[_name].__module__ = __name__
