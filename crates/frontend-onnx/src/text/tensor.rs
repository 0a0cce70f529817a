//! The elements of a tensor: `{1, 2, 3}`, or `["location": "weights.bin"]`.

use bytes::Bytes;
use surgec_ir::ElemType;

use super::cursor::Cursor;
use crate::error::Result;
use crate::proto::{EXTERNAL, StringStringEntryProto, TensorProto, TypeProto};

pub(super) fn entries(cursor: &mut Cursor) -> Result<Vec<StringStringEntryProto>> {
    cursor.list("[", "]", |cursor| {
        let key = cursor.string()?;
        cursor.expect(":")?;
        Ok(StringStringEntryProto { key, value: cursor.string()? })
    })
}

pub(super) fn tensor(cursor: &mut Cursor, name: Bytes, declared: Option<&TypeProto>) -> Result<TensorProto> {
    let fixed = declared.and_then(|declared| {
        let dense = declared.tensor_type.as_ref()?;
        let dims: Option<Vec<i64>> = dense.shape.as_ref()?.dim.iter().map(|dim| dim.dim_value).collect();
        Some((ElemType::from_code(dense.elem_type?.into())?, dims?))
    });
    let (elem, dims) = fixed.ok_or_else(|| cursor.fault("a tensor with values needs a type and a fixed shape"))?;
    let mut proto = TensorProto { name, dims, data_type: Some(elem.code() as i32), ..Default::default() };
    if cursor.at("[") {
        (proto.data_location, proto.external_data) = (Some(EXTERNAL), entries(cursor)?);
    } else {
        cursor.each("{", "}", |cursor| element(cursor, elem, &mut proto))?;
    }
    Ok(proto)
}

fn element(cursor: &mut Cursor, elem: ElemType, proto: &mut TensorProto) -> Result<()> {
    match elem {
        ElemType::F32 | ElemType::Complex64 => proto.float_data.push(cursor.float()?),
        ElemType::F64 | ElemType::Complex128 => proto.double_data.push(cursor.float()?),
        ElemType::String => proto.string_data.push(cursor.string()?),
        ElemType::I64 => proto.int64_data.push(cursor.number("an int64")?),
        ElemType::U32 | ElemType::U64 => proto.uint64_data.push(cursor.number("an unsigned integer")?),
        _ if elem.is_float() => {
            proto.int32_data.push(cursor.number(format_args!("the bits of a {elem}, as an integer"))?);
        }
        _ => proto.int32_data.push(cursor.number("an integer of 32 bits or fewer")?),
    }
    Ok(())
}
