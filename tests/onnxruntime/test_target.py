"""The target `onnxruntime` says what the installed runtime's CPU provider registers. BLESS=1 writes it anew."""

import json
import os
import textwrap
from collections import defaultdict

import onnx
import onnxruntime as ort
from onnxruntime.capi import _pybind_state as registry
from oracle import ROOT, session

TARGET = ROOT / "pipelines" / "targets" / "onnxruntime.json"
DOMAINS = ("", "ai.onnx.ml", "com.microsoft")


def loads(opset):
    text = f'<ir_version: 10, opset_import: ["": {opset}]> g (float[1] x) => (float[1] y) {{ y = Neg(x) }}'
    try:
        session(onnx.parser.parse_model(text))
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no base class)
        return False
    return True


def kind_of(domain, name):
    return f"{domain}::{name}" if domain else name if onnx.defs.has(name) else f"ai.onnx::{name}"


def first_input_types(kernel, schema):
    """None where the kernel sets no limit, or takes more than tensors."""
    listed = kernel.type_constraints.get(schema.inputs[0].type_str) if schema.inputs else None
    if not listed or not all(name.startswith("tensor(") for name in listed):
        return None
    types = {name.removeprefix("tensor(").removesuffix(")").lower() for name in listed}
    # The runtime puts Casts around a kernel that has only single precision.
    return types | {"float16"} if "float" in types else types


def lines(words):
    return textwrap.wrap(" ".join(sorted(words)), 110)


def described():
    newest = max(opset for opset in range(7, onnx.defs.onnx_opset_version() + 1) if loads(opset))
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    inlined = {
        s.name for s in schemas if s.since_version <= newest and (s.has_function or s.has_context_dependent_function)
    }
    supported, types = {"Constant"} | inlined, defaultdict(list)
    last_opsets = defaultdict(int)
    for kernel in registry.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain in DOMAINS:
            supported.add(kind_of(kernel.domain, kernel.op_name))
            if not kernel.domain and kernel.op_name not in inlined:
                first, last = kernel.version_range
                # A kernel without an end serves the operator until its next version.
                later = [s.since_version for s in schemas if s.name == kernel.op_name and s.since_version > first]
                last = min([newest + 1, *later]) - 1 if last > newest else last
                last_opsets[kernel.op_name] = max(last_opsets[kernel.op_name], last)
                versions = [s for s in schemas if s.name == kernel.op_name and s.since_version == first]
                types[kernel.op_name] += [first_input_types(kernel, schema) for schema in versions]
    groups = defaultdict(list)
    for name, last in last_opsets.items():
        if last < newest and types[name]:
            groups[json.dumps({"opset": {"max": last}})].append(name)
    for name, each in types.items():
        if each and None not in each and len(union := set().union(*each)) < 12:
            groups[json.dumps({"types": " ".join(sorted(union))})].append(name)
    conditions = defaultdict(dict)
    for condition, names in sorted(groups.items()):
        for line in lines(names):
            conditions[line] |= json.loads(condition)
    version = ".".join(ort.__version__.split(".")[:2])
    return {
        "version": 1,
        "description": f"ONNX Runtime {version} on a CPU: its operators, and the types of their first inputs",
        "opset": {"min": 7, "max": newest},
        "supported": lines(supported),
        "conditions": conditions,
    }


def test_the_target_lists_the_kernels_of_the_runtime():
    # The registry of kernels does not say which quantized forms are fused.
    wanted = described() | {"quantization": json.loads(TARGET.read_text())["quantization"]}
    if os.environ.get("BLESS"):
        TARGET.write_text(json.dumps(wanted, indent=2) + "\n")
    assert json.loads(TARGET.read_text()) == wanted
