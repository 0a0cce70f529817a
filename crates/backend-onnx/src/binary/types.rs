use std::sync::Arc;

use surgec_frontend_onnx::proto::{
    TensorShapeProto, TensorShapeProtoDimension as Dimension, TypeProto, TypeProtoMap, TypeProtoOpaque,
    TypeProtoOptional, TypeProtoSequence, TypeProtoTensor,
};
use surgec_ir::{DeclaredDim, ElemType, Extent, Type, TypeKind};

use super::Message;

pub(super) fn declared_type(out: &mut Message, field: u32, declared: &Type) {
    out.nested(field, |out| {
        match &declared.kind {
            TypeKind::Tensor { elem, shape } => tensor(out, TypeProto::TENSOR_TYPE, *elem, shape.as_deref()),
            TypeKind::SparseTensor { elem, shape } => {
                tensor(out, TypeProto::SPARSE_TENSOR_TYPE, *elem, shape.as_deref());
            }
            TypeKind::Sequence(item) => {
                out.nested(TypeProto::SEQUENCE_TYPE, |out| inner(out, TypeProtoSequence::ELEM_TYPE, item));
            }
            TypeKind::Optional(item) => {
                out.nested(TypeProto::OPTIONAL_TYPE, |out| inner(out, TypeProtoOptional::ELEM_TYPE, item));
            }
            TypeKind::Map { key, value } => out.nested(TypeProto::MAP_TYPE, |out| {
                if let Some(key) = key {
                    out.int(TypeProtoMap::KEY_TYPE, key.code());
                }
                inner(out, TypeProtoMap::VALUE_TYPE, value);
            }),
            TypeKind::Opaque { domain, name } => out.nested(TypeProto::OPAQUE_TYPE, |out| {
                out.optional(TypeProtoOpaque::DOMAIN, domain.as_bytes());
                out.optional(TypeProtoOpaque::NAME, name.as_bytes());
            }),
            _ => {}
        }
        out.optional(TypeProto::DENOTATION, declared.denotation.as_bytes());
    });
}

fn inner(out: &mut Message, field: u32, inner: &Option<Arc<Type>>) {
    if let Some(inner) = inner {
        declared_type(out, field, inner);
    }
}

/// A dense or a sparse tensor type, which number their fields alike.
fn tensor(out: &mut Message, field: u32, elem: Option<ElemType>, shape: Option<&[DeclaredDim]>) {
    out.nested(field, |out| {
        if let Some(elem) = elem {
            out.int(TypeProtoTensor::ELEM_TYPE, elem.code());
        }
        if let Some(shape) = shape {
            out.nested(TypeProtoTensor::SHAPE, |out| shape.iter().for_each(|each| dim(out, each)));
        }
    });
}

fn dim(out: &mut Message, dim: &DeclaredDim) {
    out.nested(TensorShapeProto::DIM, |out| {
        match &dim.extent {
            Extent::Fixed(size) => out.int(Dimension::DIM_VALUE, *size),
            Extent::Named(name) => out.bytes(Dimension::DIM_PARAM, name.as_bytes()),
            Extent::Unknown => {}
        }
        out.optional(Dimension::DENOTATION, dim.denotation.as_bytes());
    });
}
