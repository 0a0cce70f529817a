"""Comparing and reducing models, and the threads that run them."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _samples
from ._model import Model, model_of

if TYPE_CHECKING:
    from ._model import Source
    from ._samples import Samples


class Comparison:
    """What `compare` found. It is true if the models agree, and `print` shows the verdict."""

    error: float
    """The largest error on the samples that agree."""
    layers: list[dict[str, Any]]
    """With `layers=True`, each tensor that the models share by name, first where the error grows most."""
    report: dict[str, Any]
    """All of it, as the `comparison` of the command's JSON report."""

    def __init__(self, verdict: str, report: dict[str, Any]) -> None:
        self._verdict = verdict
        self.report = report
        self.error = math.inf if report["error"] is None else report["error"]
        self.layers = report.get("layers", [])

    def __bool__(self) -> bool:
        return self.report["mismatch"] is None

    def __repr__(self) -> str:
        return f"Same: {self._verdict}" if self else f"The model differs {self._verdict}"


def compare(
    reference: Source,
    model: Source,
    *,
    tolerance: float | None = None,
    layers: bool = False,
    samples: Samples | None = None,
    sample_dims: Mapping[str, int] | None = None,
    sample_shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
) -> Comparison:
    """Runs two models on the same samples, and compares their outputs. The keywords mean what they do for `compile`."""
    if tolerance is not None and not tolerance >= 0:
        raise _native.Error("the tolerance must be 0 or more")
    reference = model_of(reference)
    given = _samples.describe(reference, samples, sample_dims, sample_shapes, seed)
    verdict, report = _native.compare(reference._core, model_of(model)._core, given, tolerance, layers)
    return Comparison(verdict, json.loads(report))


def reduce(
    model: Source,
    still_fails: Callable[[Model], object],
    *,
    samples: Samples | None = None,
    sample_dims: Mapping[str, int] | None = None,
    sample_shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
) -> Model:
    """The smallest model found for which `still_fails(model)` is true. It must be true for the whole model.

    The first sample gives the tensors that are cut their shapes and values. An exception from `still_fails` ends the
    search. Each model for which it is true is the best so far, and it may keep or save that.
    """
    model = model_of(model)
    given = _samples.describe(model, samples, sample_dims, sample_shapes, seed)
    return Model._of(_native.reduce(model._core, given, lambda core: still_fails(Model._of(core))))


def set_threads(count: int) -> None:
    """Sets how many threads run models in this process. The default is one for each core, and results are the same.

    Call it early: once the threads have started, another count raises.
    """
    _native.set_threads(max(count, 0))
