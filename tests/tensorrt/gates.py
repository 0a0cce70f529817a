"""The three gates of TensorRT for RTX, which needs no GPU to build: its parser, its builder, and the parser's reading."""

import argparse
import shlex
from functools import cache
from typing import Any

import tensorrt_rtx_bindings as trt
from layers import Fails, NotJudged
from models import Model, mismatch
from network import Evaluator, inputs_of, outputs_of


class Refused(Exception):
    """The command does not give an engine."""


class Errors(trt.ILogger):
    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.lines: list[str] = []

    def log(self, severity: trt.ILogger.Severity, message: str) -> None:
        if severity <= trt.ILogger.Severity.ERROR:
            self.lines.append(message)

    def first(self) -> str:
        return self.lines[0] if self.lines else "no reason is given"


@cache
def tensorrt() -> tuple[trt.Builder, Errors]:
    errors = Errors()
    return trt.Builder(errors), errors


def shapes(text: str) -> dict[str, list[int]]:
    entries = (entry.rpartition(":") for entry in text.split(","))
    return {
        name.replace("'", ""): [] if dims == "scalar" else [int(dim) for dim in dims.split("x")]
        for name, _, dims in entries
    }


def options(command: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--onnx", required=True)
    parser.add_argument("--saveEngine")
    for flag in ("--minShapes", "--optShapes", "--maxShapes"):
        parser.add_argument(flag, type=shapes, default={})
    return parser.parse_args(shlex.split(command)[1:])


def add_profile(network: trt.INetworkDefinition, config: trt.IBuilderConfig, given: argparse.Namespace) -> None:
    """As in trtexec, a shape tensor gets values, and an input that is not named gets ones."""
    inputs = inputs_of(network)
    if unknown := set(given.optShapes) - {tensor.name for tensor in inputs}:
        raise Refused(f"profile: the network has no input {min(unknown)}")
    if not any(tensor.is_shape_tensor or -1 in tuple(tensor.shape) for tensor in inputs + outputs_of(network)):
        if given.optShapes:
            raise Refused("profile: a static model does not take shapes")
        return
    profile = tensorrt()[0].create_optimization_profile()
    for tensor in inputs:
        dims = tuple(tensor.shape)
        if tensor.is_shape_tensor:
            setter, ones = profile.set_shape_input, [1] * (dims[0] if dims else 1)
        elif -1 in dims:
            setter, ones = profile.set_shape, [max(dim, 1) for dim in dims]
        else:
            continue
        sizes = [bound.get(tensor.name, ones) for bound in (given.minShapes, given.optShapes, given.maxShapes)]
        try:
            setter(tensor.name, *sizes)
        except (ValueError, RuntimeError) as error:
            raise Refused(f"profile: {tensor.name} cannot be {sizes}: {error}") from error
    config.add_optimization_profile(profile)


def build(command: str) -> tuple[trt.INetworkDefinition, Any]:
    """Carries out a printed command for compute capability 8.9. The parser that is returned owns the weights."""
    given, (builder, errors) = options(command), tensorrt()
    errors.lines.clear()
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, errors)
    if not parser.parse_from_file(given.onnx):
        error = parser.get_error(0) if parser.num_errors else None
        raise Refused(f"parser: {error.node_operator()}: {error.desc()}" if error else "parser: unreadable")
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    try:
        add_profile(network, config, given)
    except RuntimeError as error:  # a layer's shape cannot be inferred
        raise Refused(f"network: {errors.first()}") from error
    if builder.build_serialized_network(network, config) is None:
        raise Refused(f"builder: {errors.first()}")
    return network, parser


def judge(command: str, model: Model | None) -> tuple[str, str]:
    """The outcome of a command, and its reason. Without a model, as for a part, the reading is not judged."""
    try:
        network, _parser = build(command)
        if model is None:
            return "built", "it is a part"
        evaluator = Evaluator(network)
        for sample in model.usable_samples():
            fault = mismatch(model, sample, evaluator.outputs(sample.feed), options(command).onnx)
            if fault:
                return "wrong", f"misread: {fault}"
    except Refused as refusal:
        return "wrong", str(refusal)
    except Fails as fault:
        return "wrong", f"misread: {fault}"
    except NotJudged as reason:
        return "built", str(reason)
    return "right", ""
