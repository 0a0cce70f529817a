"""Running pipelines, and the commands that are built on that."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from . import _native, _samples
from ._extending import name_of
from ._model import Model, is_proto, listed, model_of, to_json

if TYPE_CHECKING:
    import onnx

    from ._model import Path, Source
    from ._samples import Samples

    Step = Path | Callable[..., Any] | Mapping[str, Any]


class Result:
    """What `compile` gives. `print` shows what the command would, and a notebook shows the HTML report."""

    model: Model
    """The whole resulting model."""
    parts: list[Model]
    """The parts that the pass `partition` found, in an order that runs; none if it did not run."""

    def __init__(self, model: Model, parts: list[Model], report: _native.Report) -> None:
        self.model = model
        self.parts = parts
        self._report = report

    @cached_property
    def report(self) -> dict[str, Any]:
        """The JSON report."""
        return dict(json.loads(self._report.json()))

    def to_html(self) -> str:
        """The HTML report, a page that needs no other file."""
        return self._report.html()

    def __repr__(self) -> str:
        return self._report.summary().rstrip()

    def _repr_html_(self) -> str:
        import html

        # A frame keeps the page's styles and scripts apart from the notebook's.
        page = html.escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'


def _entry(step: Step) -> object:
    """A step as an entry of a pipeline file."""
    if callable(step):
        return name_of(step)
    if isinstance(step, Mapping):
        entry = dict(step)
        if callable(entry.get("pass")):
            entry["pass"] = name_of(entry["pass"])
        if "repeat" in entry:
            entry["repeat"] = [_entry(inner) for inner in entry["repeat"]]
        return entry
    name = os.fspath(step)
    return name if _native.is_pass(name) else {"include": name}


def _document(pipeline: Step | Sequence[Step]) -> object:
    if isinstance(pipeline, Mapping) and "passes" in pipeline:
        return {"version": 1, **pipeline, "passes": [_entry(step) for step in pipeline["passes"]]}
    steps: Any = pipeline if isinstance(pipeline, list | tuple) else [pipeline]
    return {"version": 1, "passes": [_entry(step) for step in steps]}


def compile(
    model: Source,
    pipeline: Step | Sequence[Step] = "simplify",
    *,
    target: Path | None = None,
    opset: int | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    options: Mapping[str, Any] | None = None,
    skip: Iterable[str] = (),
    stop_after: str | None = None,
    protect: Iterable[str] = (),
    verify: bool = False,
    tolerance: float | None = None,
    samples: Samples | None = None,
    calibrate: Samples | None = None,
    sample_dims: Mapping[str, int] | None = None,
    sample_shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    output: Path | None = None,
    reports: Path | Iterable[Path] = (),
    dump_dir: Path | None = None,
) -> Result:
    """Runs a pipeline on a copy of a model, as the `surgec` command does. It writes only the files that it is given.

    Args:
        model: A `Model`, or anything that `load` takes.
        pipeline: The name of a built-in pipeline or of a pass, a file, or a registered function. Or a list of those
            and of entries such as `{"pass": "rename", "tensors": {"a": "b"}}`; or a whole pipeline as a dict.
        target: Replaces the pipeline's target: a built-in one such as "tensorrt-rtx", or a file.
        opset: Converts the result to this opset, newer or older, and to the oldest IR version that serves.
        dims: Pins named dims.
        input_shapes: Pins the shapes of inputs, or replaces those that they have.
        options: Options by "PASS.OPTION", and "float": "exact" to forbid any change in rounding.
        skip: Passes and rules to leave out.
        stop_after: The pass after whose first run to end.
        protect: Nodes to leave as they are, by their own name or that of an output.
        verify: Runs the model before and after. A mismatch raises, and names the pass and the rewrite.
        tolerance: The error that `verify` allows, in place of what the passes call for.
        samples: What `verify`, and passes that measure, run the model on: a dict of arrays by name, or any iterable of
            such dicts. What they leave open is generated.
        calibrate: Real inputs to calibrate quantization on, in the same forms. They also stand in for `samples`. What
            a generator gives is kept in memory; an iterable that can start again, such as a data loader, is streamed.
        sample_dims: The sizes of named dims in generated samples. The model keeps them dynamic.
        sample_shapes: The shapes of inputs in generated samples.
        seed: The seed of generated samples and of random operators.
        output: Where to write the model and, if it is split, the folder of its parts.
        reports: Reports to write: `.json`, `.csv`, `.txt` or `.html`.
        dump_dir: A folder that gets the model after each pass that changes it.
    """
    model = model_of(model)
    name = os.fspath(pipeline) if isinstance(pipeline, str | os.PathLike) else None
    arguments = {
        "pipeline": name,
        "document": to_json(_document(pipeline) if name is None else None),
        "target": None if target is None else os.fspath(target),
        "opset": opset,
        "dims": _samples.sizes(dims),
        "input_shapes": _samples.shapes(input_shapes),
        "options": [(option, to_json(value)) for option, value in (options or {}).items()],
        "skip": listed(skip),
        "stop_after": stop_after,
        "protect": listed(protect),
        "verify": bool(verify),
        "tolerance": tolerance,
        "samples": _samples.describe(model, samples, sample_dims, sample_shapes, seed),
        "calibrate": None if calibrate is None else _samples.describe(model, calibrate, None, None, seed),
        "output": output,
        "reports": listed(reports),
        "dump_dir": dump_dir,
    }
    whole, parts, report = _native.compile(model._core, arguments)
    return Result(Model._of(whole), [Model._of(part) for part in parts], report)


@overload
def simplify(model: Model | Path, **arguments: Any) -> Model: ...
@overload
def simplify(model: bytes, **arguments: Any) -> bytes: ...
@overload
def simplify(model: onnx.ModelProto, **arguments: Any) -> onnx.ModelProto: ...
def simplify(model: Any, **arguments: Any) -> Any:
    """A smaller model that computes the same. It takes the keywords of `compile`.

    An `onnx.ModelProto` gives one back, bytes give bytes, and a `Model` or a path gives a `Model`.
    """
    if is_proto(model):
        # Imported late, since the command starts faster without `tempfile`.
        from . import _protos

        return _protos.changed(model, lambda loaded: simplify(loaded, **arguments))
    small = compile(model, "simplify", **arguments).model
    return small.to_bytes() if isinstance(model, bytes | bytearray | memoryview) else small


def profile(model: Source, **arguments: Any) -> Result:
    """Counts arithmetic and memory: see `report["profile"]` and `report["memory"]`. It takes `compile`'s keywords."""
    return compile(model, "profile", **arguments)


def partition(
    model: Source,
    *,
    unsupported: Iterable[str] = (),
    parts: int | None = None,
    max_bytes: float | None = None,
    **arguments: Any,
) -> Result:
    """Splits a model around the operators `unsupported` and all that a `target` refuses, or across devices.

    For devices, give the number of `parts`, or the `max_bytes` of weights in each, or both. It takes the keywords of
    `compile`.
    """
    wishes = {"unsupported": listed(unsupported) or None, "parts": parts, "max_bytes": max_bytes}
    options = {f"partition.{name}": value for name, value in wishes.items() if value is not None}
    arguments["options"] = {**options, **(arguments.get("options") or {})}
    return compile(model, "partition", **arguments)


def merge(
    first: Source,
    second: Source,
    /,
    *others: Source,
    connect: Mapping[str, str] | None = None,
    keep: Iterable[str] = (),
    side_by_side: bool = False,
    separate_inputs: bool = False,
    opset: int | None = None,
) -> Model:
    """A new model that joins these in a row, where each reads the outputs of those before it.

    Args:
        connect: Inputs of `second`, each with the tensor of `first` that it reads. Equal names connect anyway, and
            without any the order decides.
        keep: Outputs of `first` that stay outputs although `second` reads them.
        side_by_side: Puts the models beside each other instead. They share the inputs of the same name.
        separate_inputs: With `side_by_side`, renames such inputs.
        opset: The opset of the result, in place of the newest of the models'.
    """
    kept = listed(keep)
    if (connect or kept) and (others or side_by_side):
        raise _native.Error("`connect` and `keep` are for two models in a row")
    if separate_inputs and not side_by_side:
        raise _native.Error("`separate_inputs` is for models `side_by_side`")
    whole = model_of(first).copy()
    for later in map(model_of, (second, *others)):
        if side_by_side:
            _native.merge_beside(whole._core, later._core, bool(separate_inputs))
        else:
            _native.append(whole._core, later._core, list((connect or {}).items()), kept)
    return whole if opset is None else whole.run_pass("fit-opset", to=opset)


def check(
    model: Source,
    target: Path = "tensorrt-11",
    *,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    repair: bool = True,
) -> list[dict[str, Any]]:
    """What a target refuses in a model: an empty list if it accepts it.

    Each entry has `node`, `operator`, `kind`, `reason` and `repairable`. The last is `None` unless `repair` lets surgec
    try its repairs on a copy.
    """
    if dims or input_shapes:
        model = compile(model, [], dims=dims, input_shapes=input_shapes).model
    return list(json.loads(_native.check(model_of(model)._core, os.fspath(target), repair)))
