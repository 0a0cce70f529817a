//! Declared types.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;
use surgec_ir::{DeclaredDim, ElemType, Extent, Type, TypeKind, limits};

use super::notes::text;
use crate::error::{Result, refuse};
use crate::proto::{TensorShapeProto, TensorShapeProtoDimension, TypeProto};

/// Decodes each distinct type once, so that all values of that type share it.
#[derive(Default)]
pub(super) struct TypeDecoder(FxHashMap<Vec<u8>, Option<Arc<Type>>>);

impl TypeDecoder {
    pub(super) fn read(&mut self, occurrences: &[Bytes]) -> Result<Option<Arc<Type>>> {
        let encoded: Cow<[u8]> = if let [only] = occurrences { only[..].into() } else { occurrences.concat().into() };
        if let Some(known) = self.0.get(&*encoded) {
            return Ok(known.clone());
        }
        let declared = convert(&TypeProto::decode(&encoded[..])?)?;
        self.0.insert(encoded.into_owned(), declared.clone());
        Ok(declared)
    }
}

/// The element type with this code; `None` if it is left undefined.
pub(super) fn elem(code: Option<i32>) -> Result<Option<ElemType>> {
    let Some(code) = code.filter(|&code| code != 0) else { return Ok(None) };
    match ElemType::from_code(code.into()) {
        None => refuse!("the element type {code} is unknown"),
        known => Ok(known),
    }
}

pub(super) fn check_rank(rank: usize) -> Result<()> {
    if rank > limits::RANK {
        refuse!("it has {rank} axes, and the limit is {}", limits::RANK);
    }
    Ok(())
}

fn convert(proto: &TypeProto) -> Result<Option<Arc<Type>>> {
    let inner = |inner: &Option<Box<TypeProto>>| inner.as_deref().map_or(Ok(None), convert);
    let kind = if let Some(tensor) = &proto.tensor_type {
        TypeKind::Tensor { elem: elem(tensor.elem_type)?, shape: tensor.shape.as_ref().map(shape).transpose()? }
    } else if let Some(sparse) = &proto.sparse_tensor_type {
        TypeKind::SparseTensor { elem: elem(sparse.elem_type)?, shape: sparse.shape.as_ref().map(shape).transpose()? }
    } else if let Some(sequence) = &proto.sequence_type {
        TypeKind::Sequence(inner(&sequence.elem_type)?)
    } else if let Some(optional) = &proto.optional_type {
        TypeKind::Optional(inner(&optional.elem_type)?)
    } else if let Some(map) = &proto.map_type {
        TypeKind::Map { key: elem(map.key_type)?, value: inner(&map.value_type)? }
    } else if let Some(opaque) = &proto.opaque_type {
        TypeKind::Opaque { domain: text(&opaque.domain), name: text(&opaque.name) }
    } else {
        return Ok(None);
    };
    let mut declared = Type::from(kind);
    declared.denotation = text(&proto.denotation);
    Ok(Some(Arc::new(declared)))
}

fn shape(proto: &TensorShapeProto) -> Result<Vec<DeclaredDim>> {
    check_rank(proto.dim.len())?;
    Ok(proto.dim.iter().map(dim).collect())
}

fn dim(proto: &TensorShapeProtoDimension) -> DeclaredDim {
    let mut dim = DeclaredDim::from(match proto.dim_value {
        Some(size) => Extent::Fixed(size),
        None if proto.dim_param.is_empty() => Extent::Unknown,
        None => Extent::Named(text(&proto.dim_param)),
    });
    dim.denotation = text(&proto.denotation);
    dim
}
