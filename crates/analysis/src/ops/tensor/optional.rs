//! Optional, OptionalGetElement and OptionalHasElement.

use surgec_ir::{Array, AttrValue, Dim, ElemType};

use super::common::one;
use crate::fact::{Container, Datum, Fact};
use crate::operator::{Eval, Infer, OpResult, Operator};
use crate::ops::checks::missing;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("Optional", optional).inputs(0..=1).eval(|cx| Ok(vec![given(cx).clone()])),
        Operator::new("OptionalGetElement", get).eval(|cx| Ok(vec![given(cx).clone()])),
        Operator::new("OptionalHasElement", has)
            .inputs(0..=1)
            .eval(|cx| one(Array::of_bools(&[], [!matches!(given(cx), Datum::Absent)]))),
    ];
    rows.map(|row| row.since(15).free()).into()
}

fn given<'a>(cx: &Eval<'a>) -> &'a Datum {
    cx.datum(0).unwrap_or(&Datum::Absent)
}

fn optional(cx: &mut Infer) -> OpResult {
    let item = match (cx.input(0), cx.attr("type")) {
        (Ok(fact), _) => fact.clone(),
        (_, Some(AttrValue::Type(declared))) => Fact::of_type(declared, &mut |_, _| Dim::UNKNOWN),
        _ => return Err(missing("type")),
    };
    cx.set(0, Container::Optional { item, present: Some(cx.has_input(0)) }.into());
    Ok(())
}

/// The element of an optional, and whether it is there. A tensor or a sequence is its own element.
fn element(fact: &Fact) -> (&Fact, Option<bool>) {
    match fact.container() {
        Some(Container::Optional { item, present }) => (item, *present),
        container => (fact, (container.is_some() || fact.elem().is_some()).then_some(true)),
    }
}

fn get(cx: &mut Infer) -> OpResult {
    let (item, present) = element(cx.input(0)?);
    require!(present != Some(false), "the optional is empty");
    cx.set(0, item.clone());
    Ok(())
}

fn has(cx: &mut Infer) -> OpResult {
    cx.set(0, Fact::tensor(ElemType::Bool, []));
    if let Some(present) = cx.input(0).map_or(Some(false), |fact| element(fact).1) {
        cx.set_contents(0, [i64::from(present).into()]);
    }
    Ok(())
}
