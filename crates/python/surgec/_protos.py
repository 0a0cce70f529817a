"""A large `ModelProto` on its way through a temporary folder.

Serializing one in memory, reading it, and the same again on the way back, copies all weights six times. Through files
they stream instead.
"""

from __future__ import annotations

import math
import mmap
import os
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

from ._model import Model, load
from ._native import Error

if TYPE_CHECKING:
    import onnx

# Fewer weights than this are not worth a file.
_MANY_ELEMENTS = 1 << 20
# The numbers of `ModelProto.graph`, `GraphProto.initializer` and `TensorProto.raw_data`.
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9


def _header(field: int, length: int) -> bytes:
    """What stands before a field of this many bytes."""
    encoded = bytearray([field << 3 | 2])
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(encoded) + bytes([length])


def _without(message: Any, name: str) -> bytes:
    """A message's encoding without one field, which is not read."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    if len(UnknownFieldSet(message)):
        raise NotImplementedError("only serializing the whole message keeps a field that `onnx` does not know")
    fields = (field for field in message.DESCRIPTOR.fields if field.name != name)
    present = [field.name for field in fields if not field.has_presence or message.HasField(field.name)]
    return bytes(type(message)(**{own: getattr(message, own) for own in present}).SerializeToString())


def _write(proto: onnx.ModelProto, file: BinaryIO) -> None:
    """Protobuf merges the occurrences of a field, so each weight goes in a graph of its own."""
    graph = _without(proto.graph, "initializer")
    file.write(_without(proto, "graph") + _header(_GRAPH, len(graph)) + graph)
    for tensor in proto.graph.initializer:
        data = tensor.raw_data
        start = _without(tensor, "raw_data") + _header(_RAW_DATA, len(data)) if data else tensor.SerializeToString()
        start = _header(_INITIALIZER, len(start) + len(data)) + start
        file.write(_header(_GRAPH, len(start) + len(data)) + start)
        file.write(data)


def _through_files(proto: onnx.ModelProto, change: Callable[[Model], Model], folder: str) -> onnx.ModelProto:
    source, target = os.path.join(folder, "model.onnx"), os.path.join(folder, "result.onnx")
    try:
        with open(source, "wb") as writable:
            _write(proto, writable)
        model = load(source)
    except (Error, ImportError, NotImplementedError, OSError):
        # If the model is at fault, this says so without naming the file.
        model = load(proto)
    result = change(model)
    try:
        result.save(target)
    except Error:
        return type(proto).FromString(result.to_bytes())
    if os.path.exists(f"{target}.data"):
        # It is too large for one message, and `to_bytes` says so.
        return type(proto).FromString(result.to_bytes())
    with (
        open(target, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
        memoryview(mapped) as encoded,
    ):
        return type(proto).FromString(encoded)  # type: ignore[arg-type]


def changed(proto: onnx.ModelProto, change: Callable[[Model], Model]) -> onnx.ModelProto:
    """What `change` makes of a model. Neither of the two `Model`s may outlive it."""
    if sum(math.prod(tensor.dims) for tensor in proto.graph.initializer) >= _MANY_ELEMENTS:
        try:
            folder = tempfile.TemporaryDirectory(prefix="surgec-", ignore_cleanup_errors=True)
        except OSError:
            pass
        else:
            with folder:
                return _through_files(proto, change, folder.name)
    return type(proto).FromString(change(load(proto)).to_bytes())
