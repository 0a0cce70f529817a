"""Comparing two models."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _samples
from ._model import model_of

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
