//! Identity, Constant, Shape and Size.

use std::ops::Range;

use surgec_ir::{Array, AttrValue, Dim, ElemType, Tensor};

use super::common::{number, one};
use crate::fact::Fact;
use crate::operator::{Call, Eval, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::missing;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Identity", identity)
            .traits(Traits::RESHAPES)
            .bf16_since(13)
            .eval(|cx| Ok(vec![cx.datum(0)?.clone()]))
            .free(),
        Operator::new("Constant", constant).inputs(0..=0).eval(|cx| one(constant_value(cx)?.load()?)).free(),
        Operator::new("Shape", shape)
            .traits(Traits::SHAPE_ONLY | Traits::COMPARES)
            .eval(|cx| spell(cx, &shape_entries(cx)?))
            .free(),
        Operator::new("Size", size)
            .traits(Traits::SHAPE_ONLY | Traits::COMPARES)
            .eval(|cx| spell(cx, &[cx.count(0)?]))
            .free(),
    ]
}

impl Call<'_> {
    /// The axes whose sizes a Shape gives.
    #[doc(hidden)]
    pub fn shape_axes(&self) -> OpResult<Range<usize>> {
        let rank = self.rank(0)? as i64;
        let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let start = clamp(self.int("start").unwrap_or(0));
        Ok(start..clamp(self.int("end").unwrap_or(rank)).max(start))
    }
}

fn identity(cx: &mut Infer) -> OpResult {
    cx.set(0, cx.input(0)?.clone());
    Ok(())
}

/// A Constant is a node only in a function, where its value is an attribute of the caller.
fn constant_value(cx: &Call) -> OpResult<Tensor> {
    let tensor = |value: &AttrValue| match value {
        AttrValue::Tensor(tensor) => Some(tensor.clone()),
        AttrValue::Int(value) => Some(Tensor::scalar(*value)),
        AttrValue::Float(value) => Some(Tensor::scalar(*value)),
        AttrValue::Ints(values) => Some(Tensor::vector(values)),
        AttrValue::Floats(values) => Some(Tensor::vector(values)),
        AttrValue::Text(text) => Some(Array::of_texts(&[], vec![text.clone()]).into()),
        AttrValue::Texts(texts) => Some(Array::of_texts(&[texts.len()], texts.clone()).into()),
        _ => None,
    };
    cx.all_attrs().iter().find_map(|attribute| tensor(&attribute.value)).ok_or_else(|| missing("value"))
}

fn constant(cx: &mut Infer) -> OpResult {
    if !cx.all_attrs().iter().any(|attribute| matches!(attribute.value, AttrValue::Reference { .. })) {
        cx.set(0, Fact::of_constant(&constant_value(cx)?));
    }
    Ok(())
}

fn shape_entries(cx: &Call) -> OpResult<Vec<Dim>> {
    Ok(cx.shape(0)?[cx.shape_axes()?].to_vec())
}

fn shape(cx: &mut Infer) -> OpResult {
    let entries = shape_entries(cx);
    cx.set(0, Fact::tensor(ElemType::I64, [entries.as_ref().map_or(Dim::UNKNOWN, |entries| entries.len().into())]));
    cx.set_contents(0, entries?);
    Ok(())
}

fn size(cx: &mut Infer) -> OpResult {
    cx.set(0, Fact::tensor(ElemType::I64, []));
    cx.set_contents(0, [cx.count(0)?]);
    Ok(())
}

fn spell(cx: &Eval, dims: &[Dim]) -> Outputs {
    one(Array::new(&cx.output_sizes(0)?, dims.iter().map(|&dim| number(dim)).collect::<OpResult<_>>()?))
}
