"""What a model is run on, in the form that the native module takes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ._native import Error

if TYPE_CHECKING:
    from ._model import Model

Samples: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]]


def _size(what: str, size: Any) -> int:
    if not hasattr(size, "__index__") or not 0 <= size < 2**32:
        raise Error(f"{size!r} is no size for `{what}`")
    return int(size)


def sizes(dims: Mapping[str, int] | None) -> list[tuple[str, int]]:
    return [(name, _size(name, size)) for name, size in (dims or {}).items()]


def shapes(given: Mapping[str, Sequence[int]] | None) -> list[tuple[str, list[int]]]:
    return [(name, [_size(name, size) for size in shape]) for name, shape in (given or {}).items()]


def _restartable(model: Model, samples: Samples) -> Callable[[], Iterator[object]]:
    """surgec goes through the samples several times. So what an iterator has given is kept, and only that."""
    if isinstance(samples, str | os.PathLike):
        raise TypeError("samples are a dict of arrays or an iterable of such dicts, not a path")
    iterable: Iterable[Any] = [samples] if isinstance(samples, Mapping) else samples
    if not isinstance(iterable, Iterator):
        return lambda: map(model._sample, iterable)
    (unread,) = itertools.tee(map(model._sample, iterable), 1)
    return unread.__copy__  # type: ignore[attr-defined,no-any-return]


def describe(
    model: Model,
    samples: Samples | None,
    sample_dims: Mapping[str, int] | None,
    sample_shapes: Mapping[str, Sequence[int]] | None,
    seed: int,
) -> dict[str, Any]:
    start = None if samples is None else _restartable(model, samples)
    return {"start": start, "dims": sizes(sample_dims), "shapes": shapes(sample_shapes), "seed": seed}
