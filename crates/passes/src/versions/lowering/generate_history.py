"""Writes history.txt from the schemas of the installed onnx package.

Usage: python crates/passes/src/versions/lowering/generate_history.py
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from onnx import defs, helper

OLDEST_OPSET = 9
HEADER = "# What each version of an operator added. generate_history.py writes this file.\n"


def port_types(schema: defs.OpSchema) -> dict[str, set[str]]:
    """The types of each input and output. A port that repeats ends in `+`."""
    constraints = {entry.type_param_str: entry.allowed_type_strs for entry in schema.type_constraints}
    types = {}
    for side, ports in (("i", schema.inputs), ("o", schema.outputs)):
        for index, port in enumerate(ports):
            repeats = "+" if port.option == defs.OpSchema.FormalParameterOption.Variadic else ""
            allowed = constraints.get(port.type_str, [port.type_str])
            types[f"{side}{index}{repeats}"] = {
                name.removeprefix("tensor(").split("(")[0].rstrip(")") for name in allowed
            }
    return types


def default_of(attribute: defs.OpSchema.Attribute) -> str:
    if not attribute.default_value.type:
        return ""
    value = helper.get_attribute_value(attribute.default_value)
    return value.decode() if isinstance(value, bytes) else str(value)


def additions(old: defs.OpSchema, new: defs.OpSchema) -> Iterator[str]:
    for name in sorted(new.attributes.keys() - old.attributes.keys()):
        yield f"attribute {name} {default_of(new.attributes[name])}".rstrip()
    before, ports_by_types = port_types(old), defaultdict(list)
    for port, types in port_types(new).items():
        if port not in before:
            yield f"port {port}"
        elif gained := types - before[port]:
            ports_by_types[",".join(sorted(gained))].append(port)
    for names, ports in ports_by_types.items():
        yield f"types {','.join(ports)} {names}"


def history() -> str:
    schemas = [schema for schema in defs.get_all_schemas_with_history() if not schema.domain]
    schemas.sort(key=lambda schema: (schema.name, schema.since_version))
    steps = [(old, new) for old, new in pairwise(schemas) if old.name == new.name and new.since_version > OLDEST_OPSET]
    lines = (f"{new.name} {new.since_version} {line}\n" for old, new in steps for line in additions(old, new))
    return HEADER + "".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("history.txt").write_text(history())
