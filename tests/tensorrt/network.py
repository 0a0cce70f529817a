"""Evaluates the network that NVIDIA's parser has made of a model. This judges its reading, not the GPU's kernels."""

from collections import ChainMap, defaultdict
from itertools import count
from typing import Any

import numpy as np
import tensorrt_rtx_bindings as trt
from layers import LAYERS, Array, Fails, NotJudged, type_of, widened

MOST_TRIPS = 2000
BOUNDARIES = {
    "CONDITION": trt.IConditionLayer,
    "CONDITIONAL_OUTPUT": trt.IIfConditionalOutputLayer,
    "TRIP_LIMIT": trt.ITripLimitLayer,
    "RECURRENCE": trt.IRecurrenceLayer,
    "ITERATOR": trt.IIteratorLayer,
    "LOOP_OUTPUT": trt.ILoopOutputLayer,
}
Scope = ChainMap[str, Array]


def kind_of(layer: trt.ILayer) -> str:
    """Activations and pools have a `type` of their own."""
    return str(trt.ILayer.type.fget(layer).name)


def inputs_of(owner: Any) -> list[trt.ITensor]:
    return [owner.get_input(index) for index in range(owner.num_inputs)]


def outputs_of(owner: Any) -> list[trt.ITensor]:
    return [owner.get_output(index) for index in range(owner.num_outputs)]


class Evaluator:
    """Computes tensors on demand, so that a branch which is not taken does not run."""

    def __init__(self, network: trt.INetworkDefinition) -> None:
        self.network = network
        self.layers = [network.get_layer(index) for index in range(network.num_layers)]
        self.writers = {tensor.name: layer for layer in self.layers for tensor in outputs_of(layer)}
        # The boundary layers of each loop and conditional, by their kind.
        self.members: dict[Any, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for layer in self.layers:
            if (kind := kind_of(layer)) in BOUNDARIES:
                layer.__class__ = BOUNDARIES[kind]  # how the bindings are downcast
                self.members[layer.conditional if "CONDITION" in kind else layer.loop][kind].append(layer)

    def outputs(self, feed: dict[str, Array]) -> list[Array]:
        scope: Scope = ChainMap()
        for tensor in inputs_of(self.network):
            # The parser renames an input that is also an output.
            name = tensor.name if tensor.name in feed else tensor.name.removeprefix("__")
            scope[tensor.name] = feed[name].astype(type_of(tensor))
        return [self.value(tensor, scope) for tensor in outputs_of(self.network)]

    def value(self, tensor: trt.ITensor, scope: Scope) -> Array:
        if tensor.name not in scope:
            layer = self.writers[tensor.name]
            match kind_of(layer):
                case "CONDITIONAL_INPUT":
                    scope[tensor.name] = self.value(layer.get_input(0), scope)
                case "CONDITIONAL_OUTPUT":
                    (condition,) = self.members[layer.conditional]["CONDITION"]
                    holds = self.value(condition.get_input(0), scope)
                    scope[tensor.name] = self.value(layer.get_input(0 if holds else 1), scope)
                case "LOOP_OUTPUT":
                    self.run_loop(self.members[layer.loop], scope)
                case _:
                    self.run_layer(layer, scope)
        return scope[tensor.name]

    def run_layer(self, layer: trt.ILayer, scope: Scope) -> None:
        if not (function := LAYERS.get(kind_of(layer))):
            raise NotJudged(f"a layer of kind {kind_of(layer)}")
        layer.__class__ = function.__annotations__["layer"]
        operands = [widened(self.value(tensor, scope)) if tensor else None for tensor in inputs_of(layer)]
        try:
            with np.errstate(all="ignore"):
                results = function(layer, *operands)
                for tensor, result in zip(outputs_of(layer), results if isinstance(results, tuple) else (results,)):
                    scope[tensor.name] = np.asarray(result).astype(type_of(tensor))
        except (IndexError, ValueError) as error:
            raise Fails(f"a {kind_of(layer)} layer fails: {error}") from error

    def run_loop(self, members: dict[str, list[Any]], scope: Scope) -> None:
        limits = {layer.kind.name: layer.get_input(0) for layer in members["TRIP_LIMIT"]}
        trips = int(self.value(limits["COUNT"], scope)) if "COUNT" in limits else MOST_TRIPS + 1
        carried = {layer.get_output(0).name: self.value(layer.get_input(0), scope) for layer in members["RECURRENCE"]}
        scans = [layer for layer in members["LOOP_OUTPUT"] if layer.kind.name != "LAST_VALUE"]
        rows: dict[str, list[Array]] = defaultdict(list)
        for trip in count():
            body = scope.new_child(dict(carried))
            if trip >= trips or ("WHILE" in limits and not self.value(limits["WHILE"], body)):
                break
            if trip == MOST_TRIPS:
                raise Fails("a loop does not end")
            for layer in members["ITERATOR"]:
                whole = self.value(layer.get_input(0), scope)
                body[layer.get_output(0).name] = whole.take(-1 - trip if layer.reverse else trip, layer.axis)
            for layer in scans:
                rows[layer.get_output(0).name].append(self.value(layer.get_input(0), body))
            carried = {each.get_output(0).name: self.value(each.get_input(1), body) for each in members["RECURRENCE"]}
        for layer in members["LOOP_OUTPUT"]:
            name = layer.get_output(0).name
            if layer.kind.name == "LAST_VALUE":
                scope[name] = carried[layer.get_input(0).name]
            else:
                scope[name] = stacked(layer, rows[name], int(self.value(layer.get_input(1), scope)))


def stacked(layer: trt.ILoopOutputLayer, rows: list[Array], length: int) -> Array:
    """A scan output has the length that it was given, however many trips there were."""
    if length != len(rows):
        raise Fails(f"a scan output has {length} rows after {len(rows)} trips")
    if not rows:
        raise NotJudged("a scan output of no trips")
    return np.stack(rows[::-1] if layer.kind.name == "REVERSE" else rows, layer.axis)
