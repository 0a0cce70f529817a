//! A protobuf message as a tree of fields, which can hold what no valid model would.

use fastrand::Rng;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use surgec_frontend_onnx::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TypeProto, ValueInfoProto,
};

/// The fields of ONNX's `TypeProto.Tensor`, and the only one of its shape.
pub(crate) const ELEM_TYPE: u32 = 1;
pub(crate) const SHAPE: u32 = 2;
pub(crate) const DIM: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Model,
    Opset,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    Sparse,
    ValueInfo,
    Type,
    TensorType,
    Shape,
    Dim,
}

impl Kind {
    fn of_field(self, field: u32) -> Option<Self> {
        use Kind::*;
        Some(match (self, field) {
            (Model, ModelProto::OPSET_IMPORT) | (Function, FunctionProto::OPSET_IMPORT) => Opset,
            (Model, ModelProto::FUNCTIONS) => Function,
            (Model, ModelProto::GRAPH) | (Attribute, AttributeProto::G) => Graph,
            (Graph, GraphProto::NODE) | (Function, FunctionProto::NODE) => Node,
            (Node, NodeProto::ATTRIBUTE) | (Function, FunctionProto::ATTRIBUTE_PROTO) => Attribute,
            (Graph, GraphProto::INITIALIZER) | (Attribute, AttributeProto::T) => Tensor,
            (Sparse, SparseTensorProto::VALUES | SparseTensorProto::INDICES) => Tensor,
            (Graph, GraphProto::SPARSE_INITIALIZER) | (Attribute, AttributeProto::SPARSE_TENSOR) => Sparse,
            (Graph, GraphProto::INPUT | GraphProto::OUTPUT | GraphProto::VALUE_INFO) => ValueInfo,
            (ValueInfo, ValueInfoProto::TYPE) | (Attribute, AttributeProto::TP) => Type,
            (Type, TypeProto::TENSOR_TYPE) => TensorType,
            (TensorType, SHAPE) => Shape,
            (Shape, DIM) => Dim,
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub(crate) enum Value {
    Int(i64),
    Float(f32),
    Bytes(Vec<u8>),
    Message(Message),
}

#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) kind: Kind,
    pub(crate) fields: Vec<(u32, Value)>,
}

impl Message {
    pub(crate) fn new(kind: Kind, fields: impl IntoIterator<Item = (u32, Value)>) -> Self {
        Self { kind, fields: fields.into_iter().collect() }
    }

    pub(crate) fn decode(kind: Kind, mut bytes: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let (field, wire_type) = decode_key(&mut bytes).ok()?;
            let value = match wire_type {
                WireType::Varint => Value::Int(decode_varint(&mut bytes).ok()? as i64),
                WireType::ThirtyTwoBit => Value::Float(f32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?)),
                WireType::LengthDelimited => {
                    let length = decode_varint(&mut bytes).ok()? as usize;
                    match (kind.of_field(field), bytes.split_off(..length)?) {
                        (Some(inner), content) => Value::Message(Self::decode(inner, content)?),
                        (None, content) => Value::Bytes(content.to_vec()),
                    }
                }
                _ => return None,
            };
            fields.push((field, value));
        }
        Some(Self { kind, fields })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (field, value) in &self.fields {
            let mut delimited = |content: &[u8]| prost::encoding::bytes::encode(*field, &content.to_vec(), &mut out);
            match value {
                Value::Bytes(content) => delimited(content),
                Value::Message(inner) => delimited(&inner.encode()),
                Value::Float(number) => prost::encoding::float::encode(*field, number, &mut out),
                Value::Int(number) => {
                    encode_key(*field, WireType::Varint, &mut out);
                    encode_varint(*number as u64, &mut out);
                }
            }
        }
        out
    }

    pub(crate) fn all(&self, field: u32) -> impl Iterator<Item = &Value> {
        self.fields.iter().filter(move |(own, _)| *own == field).map(|(_, value)| value)
    }

    pub(crate) fn ints(&self, field: u32) -> std::vec::IntoIter<i64> {
        let number = |value: &Value| if let Value::Int(number) = value { Some(*number) } else { None };
        self.all(field).filter_map(number).collect::<Vec<_>>().into_iter()
    }

    pub(crate) fn children(&self, field: u32) -> impl Iterator<Item = &Self> {
        self.all(field).filter_map(|value| if let Value::Message(inner) = value { Some(inner) } else { None })
    }

    pub(crate) fn clear(&mut self, field: u32) {
        self.fields.retain(|(own, _)| *own != field);
    }

    pub(crate) fn set(&mut self, field: u32, value: Value) {
        self.clear(field);
        self.fields.push((field, value));
    }

    /// The place in `fields` of a random occurrence of a field.
    pub(crate) fn place_of(&self, field: u32, rng: &mut Rng) -> Option<usize> {
        rng.choice((0..self.fields.len()).filter(|&place| self.fields[place].0 == field).collect::<Vec<_>>())
    }

    /// Drops, adds, replaces or moves one entry of a repeated field.
    pub(crate) fn edit_list(&mut self, field: u32, entry: Value, rng: &mut Rng) {
        match (self.place_of(field, rng).zip(self.place_of(field, rng)), rng.u8(..6)) {
            (Some((place, _)), 0) => drop(self.fields.remove(place)),
            (Some((place, other)), 1) => self.fields.swap(place, other),
            (Some((place, _)), 2..5) => self.fields[place].1 = entry,
            _ => self.fields.push((field, entry)),
        }
    }

    /// The way to a random message in this tree, of that kind if one is given.
    fn choose(&self, kind: Option<Kind>, rng: &mut Rng) -> Option<Vec<usize>> {
        let (mut found, mut open) = (Vec::new(), vec![(self, Vec::new())]);
        while let Some((message, way)) = open.pop() {
            for (place, (_, value)) in message.fields.iter().enumerate() {
                if let Value::Message(inner) = value {
                    open.push((inner, [&way[..], &[place]].concat()));
                }
            }
            found.extend(kind.is_none_or(|kind| kind == message.kind).then_some(way));
        }
        rng.choice(found)
    }

    pub(crate) fn any(&self, kind: Option<Kind>, rng: &mut Rng) -> Option<&Self> {
        self.choose(kind, rng)?.into_iter().try_fold(self, |message, place| match &message.fields[place].1 {
            Value::Message(inner) => Some(inner),
            _ => None,
        })
    }

    pub(crate) fn any_mut(&mut self, kind: Option<Kind>, rng: &mut Rng) -> Option<&mut Self> {
        self.choose(kind, rng)?.into_iter().try_fold(self, Self::child_mut)
    }

    pub(crate) fn child_mut(&mut self, place: usize) -> Option<&mut Self> {
        if let Value::Message(inner) = &mut self.fields[place].1 { Some(inner) } else { None }
    }
}
