use std::sync::Arc;

use surgec_ir::{DeclaredDim, ElemType, Extent, Type, TypeKind};

use super::printer::TextPrinter;
use crate::error::Result;

pub(super) fn declared_type(out: &mut TextPrinter, declared: &Type) -> Result<()> {
    match &declared.kind {
        TypeKind::Tensor { elem, shape } => return tensor(out, *elem, shape.as_deref()),
        TypeKind::SparseTensor { elem, shape } => tensor(out.put("sparse_tensor("), *elem, shape.as_deref())?,
        TypeKind::Sequence(item) => inner(out.put("seq("), item)?,
        TypeKind::Optional(item) => inner(out.put("optional("), item)?,
        TypeKind::Map { key, value } => inner(out.put("map(").put(elem_name(*key)).put(", "), value)?,
        TypeKind::Opaque { domain, name } => {
            out.list(["opaque(", ""], [domain, name], |out, part| out.name(part.as_bytes()))?;
        }
        _ => return out.inexpressible(format_args!("the type {declared}")),
    }
    out.value(")")
}

fn elem_name(elem: Option<ElemType>) -> &'static str {
    elem.map_or("undefined", ElemType::name)
}

fn inner(out: &mut TextPrinter, inner: &Option<Arc<Type>>) -> Result<()> {
    inner.as_ref().map_or(Ok(()), |inner| declared_type(out, inner))
}

/// No brackets mean a scalar, and empty ones an unknown rank.
fn tensor(out: &mut TextPrinter, elem: Option<ElemType>, shape: Option<&[DeclaredDim]>) -> Result<()> {
    out.put(elem_name(elem));
    if shape.is_some_and(<[_]>::is_empty) {
        return Ok(());
    }
    out.put("[");
    for (axis, dim) in shape.unwrap_or_default().iter().enumerate() {
        out.put(if axis > 0 { "," } else { "" });
        match &dim.extent {
            Extent::Named(name) => out.name(name.as_bytes())?,
            extent => out.value(extent)?,
        }
    }
    out.value("]")
}
