//! Types: `float[N, 3]`, `seq(int64)`, `map(string, float[])`.

use bytes::Bytes;
use surgec_ir::ElemType;

use super::cursor::Cursor;
use crate::error::Result;
use crate::proto::{
    TensorShapeProto, TensorShapeProtoDimension, TypeProto, TypeProtoMap, TypeProtoOpaque, TypeProtoOptional,
    TypeProtoSequence, TypeProtoSparseTensor, TypeProtoTensor,
};

/// Whether a word starts a type, so that it must be quoted to be a name.
pub fn is_type_keyword(word: &str) -> bool {
    matches!(word, "seq" | "map" | "optional" | "sparse_tensor" | "opaque") || elem_code(word).is_some()
}

fn elem_code(word: &str) -> Option<i32> {
    let elem = ElemType::ALL.iter().find(|elem| elem.name() == word);
    elem.map(|elem| elem.code() as i32).or((word == "undefined").then_some(0))
}

pub(super) fn at_type(cursor: &Cursor) -> bool {
    is_type_keyword(cursor.peek_word())
}

pub(super) fn declared_type(cursor: &mut Cursor) -> Result<TypeProto> {
    let mut proto = TypeProto::default();
    if !at_type(cursor) {
        return Err(cursor.expected("a type"));
    }
    if elem_code(cursor.peek_word()).is_some() {
        proto.tensor_type = Some(TypeProtoTensor { elem_type: elem(cursor)?, shape: shape(cursor)? });
        return Ok(proto);
    }
    let keyword = cursor.word();
    cursor.expect("(")?;
    match keyword {
        "seq" => proto.sequence_type = Some(TypeProtoSequence { elem_type: inner(cursor)? }),
        "optional" => proto.optional_type = Some(TypeProtoOptional { elem_type: inner(cursor)? }),
        "map" => {
            let key_type = elem(cursor)?;
            cursor.expect(",")?;
            proto.map_type = Some(TypeProtoMap { key_type, value_type: inner(cursor)? });
        }
        "sparse_tensor" => {
            proto.sparse_tensor_type = Some(TypeProtoSparseTensor { elem_type: elem(cursor)?, shape: shape(cursor)? });
        }
        _ => {
            let first = dotted(cursor)?;
            let (domain, name) = if cursor.eat(",") { (first, dotted(cursor)?) } else { (Bytes::new(), first) };
            proto.opaque_type = Some(TypeProtoOpaque { domain, name });
        }
    }
    cursor.expect(")").map(|()| proto)
}

fn inner(cursor: &mut Cursor) -> Result<Option<Box<TypeProto>>> {
    (!cursor.at(")")).then(|| cursor.nested(declared_type).map(Box::new)).transpose()
}

fn dotted(cursor: &mut Cursor) -> Result<Bytes> {
    let mut parts = vec![cursor.optional_name()?];
    while cursor.eat(".") {
        parts.push(cursor.name()?);
    }
    Ok(parts.join(&b'.').into())
}

fn elem(cursor: &mut Cursor) -> Result<Option<i32>> {
    let code = elem_code(cursor.peek_word()).ok_or_else(|| cursor.expected("an element type"))?;
    cursor.word();
    Ok(Some(code))
}

/// No brackets mean a scalar, and empty ones an unknown rank.
fn shape(cursor: &mut Cursor) -> Result<Option<TensorShapeProto>> {
    if !cursor.at("[") {
        return Ok(Some(TensorShapeProto::default()));
    }
    let dim = cursor.list("[", "]", |cursor| {
        let mut dim = TensorShapeProtoDimension::default();
        if cursor.at_name() {
            dim.dim_param = cursor.name()?;
        } else if !cursor.eat("?") {
            dim.dim_value = Some(cursor.number("a size, a name or `?`")?);
        }
        Ok(dim)
    })?;
    Ok((!dim.is_empty()).then_some(TensorShapeProto { dim }))
}
