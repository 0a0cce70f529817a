"""NumPy's arrays and types, to and from ONNX's. NumPy is imported late, since the command starts faster without it."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from ._native import Error

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    from ._native import _RawArray

_STRING = 8
# By ONNX's code of the type.
_IN_NUMPY = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    _STRING: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
}
_IN_ML_DTYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
NAMES = _IN_NUMPY | _IN_ML_DTYPES
_CODES = {name: code for code, name in NAMES.items()}


def is_float(code: int) -> bool:
    return "float" in NAMES[code]


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    import numpy as np

    if code in _IN_NUMPY:
        return np.dtype(_IN_NUMPY[code])
    try:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, NAMES[code]))
    except (ImportError, AttributeError):
        raise Error(f"NumPy has no {NAMES[code]}: `pip install --upgrade ml_dtypes` adds it") from None


def code_of(dtype: DTypeLike | int) -> int:
    import numpy as np

    if isinstance(dtype, int):
        if dtype not in NAMES:
            raise Error(f"ONNX has no type with the code {dtype}")
        return dtype
    if isinstance(dtype, str) and dtype in _CODES:
        return _CODES[dtype]
    # In ONNX that is float32, and in NumPy float64.
    if dtype is None or dtype is float or (isinstance(dtype, str) and dtype == "float"):
        raise Error(f"{dtype!r} is ambiguous as a type: write float32 or float64")
    own = np.dtype(dtype)
    if own.kind in "OSUT":
        return _STRING
    if own.name not in _CODES:
        raise Error(f"ONNX has no type {own}")
    return _CODES[own.name]


def encode_text(text: object) -> bytes:
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if isinstance(text, bytes):
        return text
    raise TypeError(f"a tensor holds numbers or strings, not {type(text).__name__}")


def decode_text(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def is_literal(data: object) -> bool:
    """Whether it is a number or a list of Python's, which says nothing of its width. `np.sqrt(2)` is a float too."""
    return isinstance(data, int | float | list | tuple | range)


def to_raw(data: Any, like: int | None = None, *, widen_ints: bool = False) -> _RawArray:
    """Literal floats take the float type `like`, or float32. With `widen_ints`, literal integers take `like` too."""
    import numpy as np

    array = np.asarray(data)
    if is_literal(data) and array.dtype == np.float64 and array.size > 0:
        array = array.astype(dtype_of(like) if like is not None and is_float(like) else np.float32)
    elif is_literal(data) and (array.dtype.kind == "i" or array.size == 0):
        array = np.asarray(data, dtype_of(like) if like is not None and widen_ints else np.int64)
    code = code_of(array.dtype)
    if code == _STRING:
        return code, array.shape, [encode_text(text) for text in array.flat]
    return code, array.shape, array.astype(dtype_of(code), copy=False).tobytes()


def from_raw(raw: _RawArray, *, writable: bool = True) -> NDArray[Any]:
    import numpy as np

    code, shape, elements = raw
    if isinstance(elements, list):
        array = np.array([decode_text(text) for text in elements], dtype=object)
    else:
        array = np.frombuffer(elements, dtype_of(code))
    array.flags.writeable = writable
    return array.reshape(shape)
