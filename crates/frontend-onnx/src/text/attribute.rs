//! Attributes: `axis = 1`, `pads: ints = []`, `alpha: float = @slope`.

use bytes::Bytes;

use super::cursor::{Cursor, encoded};
use super::tensor::tensor;
use super::types::{at_type, declared_type};
use crate::error::Result;
use crate::proto::{AttributeProto, attribute_type as kind};

/// Parses a graph, which holds attributes in turn.
pub(super) type ParseGraph = fn(&mut Cursor) -> Result<Bytes>;

/// Each kind of value with the kind of a list of such values.
const LISTS: [(i32, i32); 7] = [
    (kind::FLOAT, kind::FLOATS),
    (kind::INT, kind::INTS),
    (kind::STRING, kind::STRINGS),
    (kind::TENSOR, kind::TENSORS),
    (kind::GRAPH, kind::GRAPHS),
    (kind::SPARSE_TENSOR, kind::SPARSE_TENSORS),
    (kind::TYPE_PROTO, kind::TYPE_PROTOS),
];

/// What follows the name of an attribute.
pub(super) fn attribute(cursor: &mut Cursor, name: Bytes, graph: ParseGraph) -> Result<Bytes> {
    let mut proto = AttributeProto { name, ..Default::default() };
    if cursor.eat(":") {
        let stated = kind::NAMES.iter().find(|(name, _)| *name == cursor.peek_word());
        proto.r#type = Some(stated.ok_or_else(|| cursor.expected("a kind of attribute, such as `ints`"))?.1);
        cursor.word();
    }
    cursor.expect("=")?;
    if cursor.eat("@") {
        proto.ref_attr_name = cursor.name()?;
    } else if cursor.at("[") {
        list(cursor, &mut proto, graph)?;
    } else {
        proto.r#type = Some(value(cursor, proto.r#type, &mut proto, graph)?);
        (proto.f, proto.i, proto.s) = (proto.floats.pop(), proto.ints.pop(), proto.strings.pop().unwrap_or_default());
        proto.t = std::mem::take(&mut proto.tensors);
        proto.g = std::mem::take(&mut proto.graphs);
        proto.tp = std::mem::take(&mut proto.type_protos);
    }
    Ok(encoded(&proto))
}

fn list(cursor: &mut Cursor, proto: &mut AttributeProto, graph: ParseGraph) -> Result<()> {
    let start = *cursor;
    let mut item = LISTS.iter().find(|(_, list)| Some(*list) == proto.r#type).map(|&(item, _)| item);
    if item.is_none() && proto.r#type.is_some() {
        return Err(cursor.fault("an attribute of this kind cannot be a list"));
    }
    cursor.each("[", "]", |cursor| value(cursor, item, proto, graph).map(|found| item = Some(found)))?;
    let list = LISTS.iter().find(|(own, _)| Some(*own) == item);
    proto.r#type = Some(list.ok_or_else(|| start.fault("an empty list needs a kind, as in `axes: ints = []`"))?.1);
    Ok(())
}

/// Appends one value to the list of its kind, and returns that kind.
fn value(cursor: &mut Cursor, wanted: Option<i32>, proto: &mut AttributeProto, graph: ParseGraph) -> Result<i32> {
    let start = *cursor;
    let digits = cursor.peek_number().trim_start_matches('-');
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let found = if at_type(cursor) {
        let declared = declared_type(cursor)?;
        if cursor.at("{") || cursor.at("=") || cursor.at_name() {
            let name = cursor.optional_name()?;
            cursor.eat("=");
            proto.tensors.push(encoded(&tensor(cursor, name, Some(&declared))?));
            kind::TENSOR
        } else {
            proto.type_protos.push(encoded(&declared));
            kind::TYPE_PROTO
        }
    } else if cursor.at_name_before(&["(", "=>"]) {
        proto.graphs.push(cursor.nested(graph)?);
        kind::GRAPH
    } else if cursor.at("\"") {
        proto.strings.push(cursor.string()?);
        kind::STRING
    } else if is_integer && wanted != Some(kind::FLOAT) {
        proto.ints.push(cursor.number("an int64")?);
        kind::INT
    } else {
        proto.floats.push(cursor.float()?);
        kind::FLOAT
    };
    match kind::NAMES.iter().find(|&&(_, code)| Some(code) == wanted && code != found) {
        Some((name, _)) => Err(start.expected(format_args!("a value of the kind `{name}`"))),
        None => Ok(found),
    }
}
