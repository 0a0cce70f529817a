"""The operator table against ONNX's schemas, in every opset from 7 on."""

import functools
import re

import pytest
from onnx import defs
from oracle import surgec

MANY = 2**31 - 1
OPSETS = range(7, defs.onnx_opset_version() + 1)
KINDS = sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain})


def span(cell):
    numbers = [int(number) for number in re.findall(r"\d+", cell)]
    return numbers[0], MANY if "more" in cell else numbers[-1]


@functools.cache
def table():
    rows = re.findall(r"^\| (\w+) \| (\d+) \| (.*?) \| (.*?) \|", surgec("passes", "--operators"), re.MULTILINE)
    return {kind: (max(int(since), OPSETS[0]), span(inputs), span(outputs)) for kind, since, inputs, outputs in rows}


@pytest.mark.parametrize("kind", KINDS)
def test_first_opset_and_arity(kind):
    opsets = [opset for opset in OPSETS if defs.has(kind, opset)]
    schemas = [defs.get_schema(kind, opset) for opset in opsets]
    since, inputs, outputs = table()[kind]
    assert since == opsets[0]
    assert inputs[1] == max(schema.max_input for schema in schemas)
    assert outputs[1] == max(schema.max_output for schema in schemas)
    # A row may ask for fewer, where the schema counts some that can be left out.
    assert inputs[0] <= min(schema.min_input for schema in schemas)
    assert outputs[0] <= min(schema.min_output for schema in schemas)
