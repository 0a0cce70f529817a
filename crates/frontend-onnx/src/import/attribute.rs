//! Attributes, and the tensor that a Constant node's attribute stands for.

use std::slice::from_ref;

use bytes::Bytes;
use smallvec::SmallVec;
use surgec_ir::{Array, AttrValue, Attribute, Tensor, limits};

use super::notes::text;
use super::tensor::TensorDecoder;
use super::types::TypeDecoder;
use crate::error::{Result, refuse};
use crate::proto::{AttributeProto, attribute_type as kind};

/// The kind of an attribute. The oldest models leave it out, and the field that is set tells.
fn kind_of(proto: &AttributeProto) -> i32 {
    let set = [
        (proto.f.is_some(), kind::FLOAT),
        (proto.i.is_some(), kind::INT),
        (!proto.s.is_empty(), kind::STRING),
        (!proto.t.is_empty(), kind::TENSOR),
        (!proto.g.is_empty(), kind::GRAPH),
        (!proto.floats.is_empty(), kind::FLOATS),
        (!proto.ints.is_empty(), kind::INTS),
        (!proto.strings.is_empty(), kind::STRINGS),
        (!proto.tensors.is_empty(), kind::TENSORS),
        (!proto.graphs.is_empty(), kind::GRAPHS),
    ];
    let stated = proto.r#type.filter(|&stated| stated != kind::UNDEFINED);
    stated.or_else(|| set.into_iter().find_map(|(is_set, kind)| is_set.then_some(kind))).unwrap_or(kind::UNDEFINED)
}

/// The graphs that an attribute holds, each as the occurrences that make it up.
pub(super) fn bodies(proto: &AttributeProto) -> Vec<&[Bytes]> {
    match kind_of(proto) {
        _ if !proto.ref_attr_name.is_empty() => Vec::new(),
        kind::GRAPH => vec![&proto.g],
        kind::GRAPHS => proto.graphs.iter().map(from_ref).collect(),
        _ => Vec::new(),
    }
}

/// Reads an attribute. A body can only be added once its node exists, so a stand-in keeps its place.
pub(super) fn read(
    proto: &AttributeProto,
    encoded: &Bytes,
    tensors: &mut TensorDecoder,
    types: &mut TypeDecoder,
) -> Result<Attribute> {
    let opaque = || AttrValue::Opaque(encoded[..].into());
    let value = match kind_of(proto) {
        kind if !proto.ref_attr_name.is_empty() => AttrValue::Reference { name: text(&proto.ref_attr_name), kind },
        kind::FLOAT => AttrValue::Float(proto.f.unwrap_or(0.0)),
        kind::INT => AttrValue::Int(proto.i.unwrap_or(0)),
        kind::STRING => AttrValue::Text(text(&proto.s)),
        kind::TENSOR => AttrValue::Tensor(tensors.dense(&proto.t)?.tensor),
        kind::SPARSE_TENSOR => AttrValue::Tensor(tensors.sparse(&proto.sparse_tensor)?.tensor),
        kind::TYPE_PROTO => types.read(&proto.tp)?.map_or_else(opaque, AttrValue::Type),
        kind::FLOATS => AttrValue::Floats(proto.floats.clone()),
        kind::INTS => AttrValue::Ints(proto.ints.clone()),
        kind::STRINGS => AttrValue::Texts(proto.strings.iter().map(text).collect()),
        kind::TENSORS => {
            let each = proto.tensors.iter().map(|tensor| Ok(tensors.dense(from_ref(tensor))?.tensor));
            AttrValue::Tensors(each.collect::<Result<_>>()?)
        }
        kind::SPARSE_TENSORS if !proto.sparse_tensors.is_empty() => {
            let each = proto.sparse_tensors.iter().map(|tensor| Ok(tensors.sparse(from_ref(tensor))?.tensor));
            AttrValue::Tensors(each.collect::<Result<_>>()?)
        }
        kind::TYPE_PROTOS => {
            let each = proto.type_protos.iter().map(|declared| types.read(from_ref(declared)));
            each.collect::<Result<Option<_>>>()?.map_or_else(opaque, AttrValue::Types)
        }
        kind::GRAPHS => AttrValue::Graphs(Vec::new()),
        kind::GRAPH => AttrValue::Int(0),
        _ => opaque(),
    };
    let mut attribute = Attribute::new(text(&proto.name), value);
    attribute.doc = (!proto.doc_string.is_empty()).then(|| Box::new(text(&proto.doc_string)));
    Ok(attribute)
}

pub(super) fn check_list(attributes: &[Attribute]) -> Result<()> {
    if attributes.len() > limits::ATTRIBUTES {
        refuse!("it has {} attributes, and the limit is {}", attributes.len(), limits::ATTRIBUTES);
    }
    if attributes.len() > 1 {
        let mut names: SmallVec<[_; 8]> = attributes.iter().map(|attribute| &attribute.name).collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            refuse!("the attribute `{}` is given twice", pair[0]);
        }
    }
    Ok(())
}

/// What a Constant node with this attribute gives, unless that depends on a function's caller.
pub(super) fn constant(attribute: &Attribute) -> Option<Tensor> {
    Some(match (attribute.name.as_bytes(), &attribute.value) {
        (b"value" | b"sparse_value", AttrValue::Tensor(tensor)) => tensor.clone(),
        (b"value_int", AttrValue::Int(value)) => Tensor::scalar(*value),
        (b"value_ints", AttrValue::Ints(values)) => Tensor::vector(values),
        (b"value_float", AttrValue::Float(value)) => Tensor::scalar(*value),
        (b"value_floats", AttrValue::Floats(values)) => Tensor::vector(values),
        (b"value_string", AttrValue::Text(value)) => Array::of_texts(&[], vec![value.clone()]).into(),
        (b"value_strings", AttrValue::Texts(values)) => Array::of_texts(&[values.len()], values.clone()).into(),
        _ => return None,
    })
}
