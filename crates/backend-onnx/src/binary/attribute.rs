use prost::Message as _;
use surgec_frontend_onnx::proto::{AttributeProto as Proto, attribute_type as kind};
use surgec_ir::{AttrValue, Attribute, GraphId};

use super::Message;
use super::tensor::TensorEncoder;
use super::types::declared_type;

/// The fields of an `AttributeProto`. `graph` writes those of a body.
pub(super) fn attribute(
    out: &mut Message,
    tensors: &mut TensorEncoder,
    attribute: &Attribute,
    graph: &dyn Fn(&mut Message, &mut TensorEncoder, GraphId),
) {
    if let AttrValue::Opaque(encoded) = &attribute.value {
        out.encoded(encoded);
        // An argument of a function is renamed when it is bound. Of two names, the last counts.
        if Proto::decode(&encoded[..]).is_ok_and(|proto| proto.name == attribute.name.as_bytes()) {
            return;
        }
    }
    out.bytes(Proto::NAME, attribute.name.as_bytes());
    let kind = match &attribute.value {
        AttrValue::Reference { name, kind } => {
            out.bytes(Proto::REF_ATTR_NAME, name.as_bytes());
            *kind
        }
        AttrValue::Int(value) => {
            out.int(Proto::I, *value);
            kind::INT
        }
        AttrValue::Float(value) => {
            out.float(Proto::F, *value);
            kind::FLOAT
        }
        AttrValue::Text(value) => {
            out.bytes(Proto::S, value.as_bytes());
            kind::STRING
        }
        AttrValue::Tensor(tensor) => {
            let (field, kind) = match tensor.as_sparse() {
                Some(_) => (Proto::SPARSE_TENSOR, kind::SPARSE_TENSOR),
                None => (Proto::T, kind::TENSOR),
            };
            out.nested(field, |out| tensors.as_stored(out, b"", tensor, None));
            kind
        }
        AttrValue::Graph(body) => {
            out.nested(Proto::G, |out| graph(out, tensors, *body));
            kind::GRAPH
        }
        AttrValue::Type(declared) => {
            declared_type(out, Proto::TP, declared);
            kind::TYPE_PROTO
        }
        AttrValue::Ints(values) => {
            for &value in values.iter() {
                out.int(Proto::INTS, value);
            }
            kind::INTS
        }
        AttrValue::Floats(values) => {
            for &value in values.iter() {
                out.float(Proto::FLOATS, value);
            }
            kind::FLOATS
        }
        AttrValue::Texts(values) => {
            for value in values.iter() {
                out.bytes(Proto::STRINGS, value.as_bytes());
            }
            kind::STRINGS
        }
        AttrValue::Tensors(list) if !list.is_empty() && list.iter().all(|tensor| tensor.as_sparse().is_some()) => {
            list.iter()
                .for_each(|each| out.nested(Proto::SPARSE_TENSORS, |out| tensors.as_stored(out, b"", each, None)));
            kind::SPARSE_TENSORS
        }
        AttrValue::Tensors(list) => {
            for each in list.iter() {
                out.nested(Proto::TENSORS, |out| tensors.dense(out, b"", each, None));
            }
            kind::TENSORS
        }
        AttrValue::Graphs(bodies) => {
            for &body in bodies.iter() {
                out.nested(Proto::GRAPHS, |out| graph(out, tensors, body));
            }
            kind::GRAPHS
        }
        AttrValue::Types(list) => {
            for declared in list.iter() {
                declared_type(out, Proto::TYPE_PROTOS, declared);
            }
            kind::TYPE_PROTOS
        }
        // An opaque attribute holds its own kind and doc string.
        _ => return,
    };
    if let Some(doc) = &attribute.doc {
        out.bytes(Proto::DOC_STRING, doc.as_bytes());
    }
    out.int(Proto::TYPE, kind.into());
}
