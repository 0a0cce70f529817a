// @generated from onnx-ml.proto of onnx 1.24.0 by `python crates/frontend-onnx/generate_proto.py`.
//
// Copyright (c) ONNX Project Contributors
// SPDX-License-Identifier: Apache-2.0

//! ONNX's messages, for prost. Strings are bytes, and a oneof is its fields. The large messages stay encoded inside
//! their parents, so that they can be decoded one at a time. Each message names its field numbers as constants.

use bytes::Bytes;

/// A message that knows which fields it models.
pub trait Schema: prost::Message + Default {
    /// The numbers of those fields.
    const FIELDS: &[u32];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct ModelProto {
    #[prost(int64, optional, tag = "1")]
    pub ir_version: Option<i64>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSetIdProto>,
    #[prost(bytes = "bytes", tag = "2")]
    pub producer_name: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub producer_version: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    pub domain: Bytes,
    #[prost(int64, optional, tag = "5")]
    pub model_version: Option<i64>,
    #[prost(bytes = "bytes", tag = "6")]
    pub doc_string: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub graph: Vec<Bytes>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<StringStringEntryProto>,
    #[prost(bytes = "bytes", repeated, tag = "20")]
    pub training_info: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "25")]
    pub functions: Vec<Bytes>,
}

impl ModelProto {
    pub const IR_VERSION: u32 = 1;
    pub const OPSET_IMPORT: u32 = 8;
    pub const PRODUCER_NAME: u32 = 2;
    pub const PRODUCER_VERSION: u32 = 3;
    pub const DOMAIN: u32 = 4;
    pub const MODEL_VERSION: u32 = 5;
    pub const DOC_STRING: u32 = 6;
    pub const GRAPH: u32 = 7;
    pub const METADATA_PROPS: u32 = 14;
    pub const TRAINING_INFO: u32 = 20;
    pub const FUNCTIONS: u32 = 25;
    pub const CONFIGURATION: u32 = 26;
}

impl Schema for ModelProto {
    const FIELDS: &[u32] = &[1, 8, 2, 3, 4, 5, 6, 7, 14, 20, 25];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct GraphProto {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub node: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    pub name: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub sparse_initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "10")]
    pub doc_string: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    pub input: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "12")]
    pub output: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "13")]
    pub value_info: Vec<Bytes>,
    #[prost(message, repeated, tag = "16")]
    pub metadata_props: Vec<StringStringEntryProto>,
}

impl GraphProto {
    pub const NODE: u32 = 1;
    pub const NAME: u32 = 2;
    pub const INITIALIZER: u32 = 5;
    pub const SPARSE_INITIALIZER: u32 = 15;
    pub const DOC_STRING: u32 = 10;
    pub const INPUT: u32 = 11;
    pub const OUTPUT: u32 = 12;
    pub const VALUE_INFO: u32 = 13;
    pub const QUANTIZATION_ANNOTATION: u32 = 14;
    pub const METADATA_PROPS: u32 = 16;
}

impl Schema for GraphProto {
    const FIELDS: &[u32] = &[1, 2, 5, 15, 10, 11, 12, 13, 16];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct FunctionProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub input: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub output: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub attribute: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    pub attribute_proto: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub node: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "8")]
    pub doc_string: Bytes,
    #[prost(message, repeated, tag = "9")]
    pub opset_import: Vec<OperatorSetIdProto>,
    #[prost(bytes = "bytes", tag = "10")]
    pub domain: Bytes,
    #[prost(bytes = "bytes", tag = "13")]
    pub overload: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "12")]
    pub value_info: Vec<Bytes>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<StringStringEntryProto>,
}

impl FunctionProto {
    pub const NAME: u32 = 1;
    pub const INPUT: u32 = 4;
    pub const OUTPUT: u32 = 5;
    pub const ATTRIBUTE: u32 = 6;
    pub const ATTRIBUTE_PROTO: u32 = 11;
    pub const NODE: u32 = 7;
    pub const DOC_STRING: u32 = 8;
    pub const OPSET_IMPORT: u32 = 9;
    pub const DOMAIN: u32 = 10;
    pub const OVERLOAD: u32 = 13;
    pub const VALUE_INFO: u32 = 12;
    pub const METADATA_PROPS: u32 = 14;
}

impl Schema for FunctionProto {
    const FIELDS: &[u32] = &[1, 4, 5, 6, 11, 7, 8, 9, 10, 13, 12, 14];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct NodeProto {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub input: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub output: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "3")]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    pub op_type: Bytes,
    #[prost(bytes = "bytes", tag = "7")]
    pub domain: Bytes,
    #[prost(bytes = "bytes", tag = "8")]
    pub overload: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub attribute: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "6")]
    pub doc_string: Bytes,
    #[prost(message, repeated, tag = "9")]
    pub metadata_props: Vec<StringStringEntryProto>,
}

impl NodeProto {
    pub const INPUT: u32 = 1;
    pub const OUTPUT: u32 = 2;
    pub const NAME: u32 = 3;
    pub const OP_TYPE: u32 = 4;
    pub const DOMAIN: u32 = 7;
    pub const OVERLOAD: u32 = 8;
    pub const ATTRIBUTE: u32 = 5;
    pub const DOC_STRING: u32 = 6;
    pub const METADATA_PROPS: u32 = 9;
    pub const DEVICE_CONFIGURATIONS: u32 = 10;
}

impl Schema for NodeProto {
    const FIELDS: &[u32] = &[1, 2, 3, 4, 7, 8, 5, 6, 9];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct AttributeProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = "21")]
    pub ref_attr_name: Bytes,
    #[prost(bytes = "bytes", tag = "13")]
    pub doc_string: Bytes,
    #[prost(int32, optional, tag = "20")]
    pub r#type: Option<i32>,
    #[prost(float, optional, tag = "2")]
    pub f: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
    #[prost(bytes = "bytes", tag = "4")]
    pub s: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub t: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub g: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "22")]
    pub sparse_tensor: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "14")]
    pub tp: Vec<Bytes>,
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub strings: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "10")]
    pub tensors: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    pub graphs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "23")]
    pub sparse_tensors: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub type_protos: Vec<Bytes>,
}

impl AttributeProto {
    pub const NAME: u32 = 1;
    pub const REF_ATTR_NAME: u32 = 21;
    pub const DOC_STRING: u32 = 13;
    pub const TYPE: u32 = 20;
    pub const F: u32 = 2;
    pub const I: u32 = 3;
    pub const S: u32 = 4;
    pub const T: u32 = 5;
    pub const G: u32 = 6;
    pub const SPARSE_TENSOR: u32 = 22;
    pub const TP: u32 = 14;
    pub const FLOATS: u32 = 7;
    pub const INTS: u32 = 8;
    pub const STRINGS: u32 = 9;
    pub const TENSORS: u32 = 10;
    pub const GRAPHS: u32 = 11;
    pub const SPARSE_TENSORS: u32 = 23;
    pub const TYPE_PROTOS: u32 = 15;
}

impl Schema for AttributeProto {
    const FIELDS: &[u32] = &[1, 21, 13, 20, 2, 3, 4, 5, 6, 22, 14, 7, 8, 9, 10, 11, 23, 15];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct ValueInfoProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub r#type: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "3")]
    pub doc_string: Bytes,
    #[prost(message, repeated, tag = "4")]
    pub metadata_props: Vec<StringStringEntryProto>,
}

impl ValueInfoProto {
    pub const NAME: u32 = 1;
    pub const TYPE: u32 = 2;
    pub const DOC_STRING: u32 = 3;
    pub const METADATA_PROPS: u32 = 4;
}

impl Schema for ValueInfoProto {
    const FIELDS: &[u32] = &[1, 2, 3, 4];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TensorProto {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, optional, tag = "2")]
    pub data_type: Option<i32>,
    #[prost(message, optional, tag = "3")]
    pub segment: Option<TensorProtoSegment>,
    #[prost(float, repeated, packed = "true", tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, packed = "true", tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub string_data: Vec<Bytes>,
    #[prost(int64, repeated, packed = "true", tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(bytes = "bytes", tag = "8")]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = "12")]
    pub doc_string: Bytes,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Bytes,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<StringStringEntryProto>,
    #[prost(int32, optional, tag = "14")]
    pub data_location: Option<i32>,
    #[prost(double, repeated, packed = "true", tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, packed = "true", tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "16")]
    pub metadata_props: Vec<StringStringEntryProto>,
}

impl TensorProto {
    pub const DIMS: u32 = 1;
    pub const DATA_TYPE: u32 = 2;
    pub const SEGMENT: u32 = 3;
    pub const FLOAT_DATA: u32 = 4;
    pub const INT32_DATA: u32 = 5;
    pub const STRING_DATA: u32 = 6;
    pub const INT64_DATA: u32 = 7;
    pub const NAME: u32 = 8;
    pub const DOC_STRING: u32 = 12;
    pub const RAW_DATA: u32 = 9;
    pub const EXTERNAL_DATA: u32 = 13;
    pub const DATA_LOCATION: u32 = 14;
    pub const DOUBLE_DATA: u32 = 10;
    pub const UINT64_DATA: u32 = 11;
    pub const METADATA_PROPS: u32 = 16;
}

impl Schema for TensorProto {
    const FIELDS: &[u32] = &[1, 2, 3, 4, 5, 6, 7, 8, 12, 9, 13, 14, 10, 11, 16];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct SparseTensorProto {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub values: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub indices: Vec<Bytes>,
    #[prost(int64, repeated, packed = "false", tag = "3")]
    pub dims: Vec<i64>,
}

impl SparseTensorProto {
    pub const VALUES: u32 = 1;
    pub const INDICES: u32 = 2;
    pub const DIMS: u32 = 3;
}

impl Schema for SparseTensorProto {
    const FIELDS: &[u32] = &[1, 2, 3];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProto {
    #[prost(message, optional, tag = "1")]
    pub tensor_type: Option<TypeProtoTensor>,
    #[prost(message, optional, tag = "4")]
    pub sequence_type: Option<TypeProtoSequence>,
    #[prost(message, optional, tag = "5")]
    pub map_type: Option<TypeProtoMap>,
    #[prost(message, optional, tag = "9")]
    pub optional_type: Option<TypeProtoOptional>,
    #[prost(message, optional, tag = "8")]
    pub sparse_tensor_type: Option<TypeProtoSparseTensor>,
    #[prost(message, optional, tag = "7")]
    pub opaque_type: Option<TypeProtoOpaque>,
    #[prost(bytes = "bytes", tag = "6")]
    pub denotation: Bytes,
}

impl TypeProto {
    pub const TENSOR_TYPE: u32 = 1;
    pub const SEQUENCE_TYPE: u32 = 4;
    pub const MAP_TYPE: u32 = 5;
    pub const OPTIONAL_TYPE: u32 = 9;
    pub const SPARSE_TENSOR_TYPE: u32 = 8;
    pub const OPAQUE_TYPE: u32 = 7;
    pub const DENOTATION: u32 = 6;
}

impl Schema for TypeProto {
    const FIELDS: &[u32] = &[1, 4, 5, 9, 8, 7, 6];
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TensorAnnotation {
    #[prost(bytes = "bytes", tag = "1")]
    pub tensor_name: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub quant_parameter_tensor_names: Vec<StringStringEntryProto>,
}

impl TensorAnnotation {
    pub const TENSOR_NAME: u32 = 1;
    pub const QUANT_PARAMETER_TENSOR_NAMES: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct NodeDeviceConfigurationProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub configuration_id: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub sharding_spec: Vec<ShardingSpecProto>,
    #[prost(int32, optional, tag = "3")]
    pub pipeline_stage: Option<i32>,
}

impl NodeDeviceConfigurationProto {
    pub const CONFIGURATION_ID: u32 = 1;
    pub const SHARDING_SPEC: u32 = 2;
    pub const PIPELINE_STAGE: u32 = 3;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct OperatorSetIdProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub domain: Bytes,
    #[prost(int64, optional, tag = "2")]
    pub version: Option<i64>,
}

impl OperatorSetIdProto {
    pub const DOMAIN: u32 = 1;
    pub const VERSION: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct StringStringEntryProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

impl StringStringEntryProto {
    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TensorProtoSegment {
    #[prost(int64, optional, tag = "1")]
    pub begin: Option<i64>,
    #[prost(int64, optional, tag = "2")]
    pub end: Option<i64>,
}

impl TensorProtoSegment {
    pub const BEGIN: u32 = 1;
    pub const END: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProtoTensor {
    #[prost(int32, optional, tag = "1")]
    pub elem_type: Option<i32>,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
}

impl TypeProtoTensor {
    pub const ELEM_TYPE: u32 = 1;
    pub const SHAPE: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProtoSequence {
    #[prost(message, optional, boxed, tag = "1")]
    pub elem_type: Option<Box<TypeProto>>,
}

impl TypeProtoSequence {
    pub const ELEM_TYPE: u32 = 1;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProtoMap {
    #[prost(int32, optional, tag = "1")]
    pub key_type: Option<i32>,
    #[prost(message, optional, boxed, tag = "2")]
    pub value_type: Option<Box<TypeProto>>,
}

impl TypeProtoMap {
    pub const KEY_TYPE: u32 = 1;
    pub const VALUE_TYPE: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProtoOptional {
    #[prost(message, optional, boxed, tag = "1")]
    pub elem_type: Option<Box<TypeProto>>,
}

impl TypeProtoOptional {
    pub const ELEM_TYPE: u32 = 1;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProtoSparseTensor {
    #[prost(int32, optional, tag = "1")]
    pub elem_type: Option<i32>,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShapeProto>,
}

impl TypeProtoSparseTensor {
    pub const ELEM_TYPE: u32 = 1;
    pub const SHAPE: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TypeProtoOpaque {
    #[prost(bytes = "bytes", tag = "1")]
    pub domain: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub name: Bytes,
}

impl TypeProtoOpaque {
    pub const DOMAIN: u32 = 1;
    pub const NAME: u32 = 2;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct ShardingSpecProto {
    #[prost(bytes = "bytes", tag = "1")]
    pub tensor_name: Bytes,
    #[prost(int64, repeated, packed = "false", tag = "2")]
    pub device: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub index_to_device_group_map: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub sharded_dim: Vec<Bytes>,
}

impl ShardingSpecProto {
    pub const TENSOR_NAME: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const INDEX_TO_DEVICE_GROUP_MAP: u32 = 3;
    pub const SHARDED_DIM: u32 = 4;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TensorShapeProto {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<TensorShapeProtoDimension>,
}

impl TensorShapeProto {
    pub const DIM: u32 = 1;
}

#[derive(prost::Message)]
#[prost(skip_debug)]
pub struct TensorShapeProtoDimension {
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
    #[prost(bytes = "bytes", tag = "2")]
    pub dim_param: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub denotation: Bytes,
}

impl TensorShapeProtoDimension {
    pub const DIM_VALUE: u32 = 1;
    pub const DIM_PARAM: u32 = 2;
    pub const DENOTATION: u32 = 3;
}

/// The `data_location` of a tensor in another file.
pub const EXTERNAL: i32 = 1;

pub mod attribute_type {
    pub const UNDEFINED: i32 = 0;
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const TENSOR: i32 = 4;
    pub const GRAPH: i32 = 5;
    pub const SPARSE_TENSOR: i32 = 11;
    pub const TYPE_PROTO: i32 = 13;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const STRINGS: i32 = 8;
    pub const TENSORS: i32 = 9;
    pub const GRAPHS: i32 = 10;
    pub const SPARSE_TENSORS: i32 = 12;
    pub const TYPE_PROTOS: i32 = 14;

    /// Each kind as the text syntax spells it.
    pub const NAMES: &[(&str, i32)] = &[
        ("float", FLOAT),
        ("int", INT),
        ("string", STRING),
        ("tensor", TENSOR),
        ("graph", GRAPH),
        ("sparse_tensor", SPARSE_TENSOR),
        ("type_proto", TYPE_PROTO),
        ("floats", FLOATS),
        ("ints", INTS),
        ("strings", STRINGS),
        ("tensors", TENSORS),
        ("graphs", GRAPHS),
        ("sparse_tensors", SPARSE_TENSORS),
        ("type_protos", TYPE_PROTOS),
    ];
}
