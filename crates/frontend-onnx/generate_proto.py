"""Writes src/proto.rs from the schema in the installed onnx package.

Usage: python crates/frontend-onnx/generate_proto.py
"""

from pathlib import Path

import onnx
from google.protobuf.descriptor import Descriptor, FieldDescriptor

ROOTS = [
    "ModelProto",
    "GraphProto",
    "FunctionProto",
    "NodeProto",
    "AttributeProto",
    "ValueInfoProto",
    "TensorProto",
    "SparseTensorProto",
    "TypeProto",
]
# Messages in opaque fields that refer to tensors by name.
REFERRING = ["TensorAnnotation", "NodeDeviceConfigurationProto"]
# Fields that surgec carries as they came, like those of a newer schema.
OPAQUE = {"configuration", "device_configurations", "quantization_annotation"}
# Besides the roots, these are declared as bytes inside their parents.
UNREAD = ["TrainingInfoProto", "IntIntListEntryProto", "ShardedDimProto"]
SCALARS = {
    FieldDescriptor.TYPE_DOUBLE: ("double", "f64"),
    FieldDescriptor.TYPE_FLOAT: ("float", "f32"),
    FieldDescriptor.TYPE_INT32: ("int32", "i32"),
    FieldDescriptor.TYPE_ENUM: ("int32", "i32"),
    FieldDescriptor.TYPE_INT64: ("int64", "i64"),
    FieldDescriptor.TYPE_UINT64: ("uint64", "u64"),
}
HEADER = f"""\
// @generated from onnx-ml.proto of onnx {onnx.__version__} by `python crates/frontend-onnx/generate_proto.py`.
//
// Copyright (c) ONNX Project Contributors
// SPDX-License-Identifier: Apache-2.0

//! ONNX's messages, for prost. Strings are bytes, and a oneof is its fields. The large messages stay encoded inside
//! their parents, so that they can be decoded one at a time. Each message names its field numbers as constants.

use bytes::Bytes;

/// A message that knows which fields it models.
pub trait Schema: prost::Message + Default {{
    /// The numbers of those fields.
    const FIELDS: &[u32];
}}
"""


def rust_name(message: Descriptor) -> str:
    """`TypeProto.Map` becomes `TypeProtoMap`."""
    return str(message.full_name).removeprefix("onnx.").replace(".", "")


def stays_encoded(field: FieldDescriptor) -> bool:
    """Whether a field of a message type is declared as bytes. It is then repeated, since occurrences merge."""
    within_type = field.containing_type.full_name.startswith("onnx.TypeProto")
    return field.message_type.name in ROOTS + UNREAD and not within_type


def declaration(field: FieldDescriptor) -> tuple[str, str]:
    """The prost attribute and the Rust type of a field."""
    if field.type in SCALARS:
        kind, rust = SCALARS[field.type]
        if field.is_repeated:
            return f'{kind}, repeated, packed = "{str(field.is_packed).lower()}"', f"Vec<{rust}>"
        return f"{kind}, optional", f"Option<{rust}>"
    if field.message_type is None and not field.is_repeated:
        return 'bytes = "bytes"', "Bytes"
    if field.message_type is None or stays_encoded(field):
        return 'bytes = "bytes", repeated', "Vec<Bytes>"
    rust = rust_name(field.message_type)
    if field.is_repeated:
        return "message, repeated", f"Vec<{rust}>"
    if rust == "TypeProto":
        return "message, optional, boxed", f"Option<Box<{rust}>>"
    return "message, optional", f"Option<{rust}>"


def definition(message: Descriptor, fields: list[FieldDescriptor]) -> list[str]:
    """The lines that define a message."""
    name = rust_name(message)
    lines = ["", "#[derive(prost::Message)]", "#[prost(skip_debug)]", f"pub struct {name} {{"]
    for field in fields:
        attribute, rust = declaration(field)
        member = "r#type" if field.name == "type" else field.name
        lines += [f'    #[prost({attribute}, tag = "{field.number}")]', f"    pub {member}: {rust},"]
    lines += ["}", "", f"impl {name} {{"]
    lines += [f"    pub const {field.name.upper()}: u32 = {field.number};" for field in message.fields]
    lines += ["}"]
    if message.name in ROOTS:
        numbers = [field.number for field in fields]
        lines += ["", f"impl Schema for {name} {{", f"    const FIELDS: &[u32] = &{numbers};", "}"]
    return lines


def main() -> None:
    """Write the roots, the messages that they decode in place, and the kinds of attributes."""
    messages = [getattr(onnx, name).DESCRIPTOR for name in ROOTS + REFERRING]
    lines = []
    for message in messages:
        fields = [field for field in message.fields if field.name not in OPAQUE]
        lines += definition(message, fields)
        for field in fields:
            if field.message_type and not stays_encoded(field) and field.message_type not in messages:
                messages.append(field.message_type)
    kinds = onnx.AttributeProto.AttributeType.items()
    lines += ["", "/// The `data_location` of a tensor in another file."]
    lines += [f"pub const EXTERNAL: i32 = {onnx.TensorProto.EXTERNAL};"]
    lines += ["", "pub mod attribute_type {"]
    lines += [f"    pub const {name}: i32 = {code};" for name, code in kinds]
    lines += ["", "    /// Each kind as the text syntax spells it.", "    pub const NAMES: &[(&str, i32)] = &["]
    lines += [f'        ("{name.lower()}", {name}),' for name, code in kinds if code]
    lines += ["    ];", "}", ""]
    (Path(__file__).parent / "src" / "proto.rs").write_text(HEADER + "\n".join(lines))


if __name__ == "__main__":
    main()
