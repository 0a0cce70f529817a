//! Comparisons, boolean and bitwise operators, and `Where`.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use surgec_ir::{Array, Dim, ElemType, Text};

use super::contents::{self, decided};
use super::elementwise::{binary, broadcast_shape, map, pairs, predicate, row, same_type, unary, zip};
use super::lanes::output;
use crate::operator::{Call, Eval, FloatForms, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::same_elem;
use crate::require;

/// The evaluator that applies a comparison to two inputs.
macro_rules! compare {
    ($operator:tt) => {
        |cx| by_number!(cx.elem(0)?, T => truths(cx, pairs(cx, |a: T, b: T| a $operator b)?))
    };
}

pub(super) fn rows() -> Vec<Operator> {
    let symmetric = |kind, shape| binary(kind, shape).traits(Traits::COMMUTATIVE);
    let comparing = |kind, shape| binary(kind, shape).traits(Traits::DISCONTINUOUS | Traits::COMPARES);
    vec![
        comparing("Equal", |cx| comparison(cx, |a, b| decided(a == b, a.differs_from(b))))
            .traits(Traits::COMMUTATIVE)
            .bf16_since(13)
            .eval(equal),
        comparing("Less", |cx| comparison(cx, |a, b| at_least(b, a + 1))).bf16_since(13).eval(compare!(<)),
        comparing("Greater", |cx| comparison(cx, |a, b| at_least(a, b + 1))).bf16_since(13).eval(compare!(>)),
        comparing("LessOrEqual", |cx| comparison(cx, |a, b| at_least(b, a)))
            .since(12)
            .bf16_since(16)
            .eval(compare!(<=)),
        comparing("GreaterOrEqual", |cx| comparison(cx, at_least)).since(12).bf16_since(16).eval(compare!(>=)),
        row("IsNaN", predicate).since(9).bf16_since(13).eval(|cx| test(cx, &f64::is_nan)),
        row("IsInf", predicate).since(10).floats(FloatForms::bf16_since(20).f16_since(20)).eval(is_inf),
        row("Not", not_shape).eval(|cx| test(cx, &|x| x == 0.0)),
        symmetric("And", |cx| connective(cx, |a, b| absorbing(a, b, 0))).eval(|cx| bitwise(cx, BitAnd::bitand)),
        symmetric("Or", |cx| connective(cx, |a, b| absorbing(a, b, 1))).eval(|cx| bitwise(cx, BitOr::bitor)),
        symmetric("Xor", |cx| connective(cx, |a, b| decided(a.differs_from(b), a == b)))
            .eval(|cx| bitwise(cx, BitXor::bitxor)),
        unary("BitwiseNot").since(18).eval(|cx| map::<i64>(cx, Not::not)),
        symmetric("BitwiseAnd", same_type).since(18).eval(|cx| bitwise(cx, BitAnd::bitand)),
        symmetric("BitwiseOr", same_type).since(18).eval(|cx| bitwise(cx, BitOr::bitor)),
        symmetric("BitwiseXor", same_type).since(18).eval(|cx| bitwise(cx, BitXor::bitxor)),
        binary("BitShift", |cx| shifts_left(cx).and_then(|_| same_type(cx)))
            .since(11)
            .traits(Traits::FALLIBLE)
            .eval(bit_shift),
        row("Where", where_shape).since(9).inputs(3..=3).traits(Traits::CHOOSES).bf16_since(16).eval(select),
    ]
}

fn at_least(a: Dim, b: Dim) -> Option<Dim> {
    decided(a.at_least(b), b.at_least(a + 1))
}

fn comparison(cx: &mut Infer, rule: fn(Dim, Dim) -> Option<Dim>) -> OpResult {
    predicate(cx)?;
    contents::derive_unwrapped(cx, &|x| rule(x[0], x[1]))
}

fn connective(cx: &mut Infer, rule: fn(Dim, Dim) -> Option<Dim>) -> OpResult {
    predicate(cx)?;
    contents::derive(cx, &|x| rule(x[0], x[1]))
}

/// `And` or `Or`, where one operand of the value `winner` decides.
fn absorbing(a: Dim, b: Dim, winner: i64) -> Option<Dim> {
    let yields = |other: Dim, to: Dim| to == winner || other == 1 - winner || other == to;
    if yields(b, a) { Some(a) } else { yields(a, b).then_some(b) }
}

fn not_shape(cx: &mut Infer) -> OpResult {
    predicate(cx)?;
    contents::derive(cx, &|x| decided(x[0] == 0, x[0] == 1))
}

fn where_shape(cx: &mut Infer) -> OpResult {
    same_elem(cx, 1..3)?;
    require!(cx.elem(0).ok().is_none_or(|elem| elem == ElemType::Bool), "its condition must be bool");
    broadcast_shape(cx)?;
    contents::derive(cx, &|x| match x[0].as_int() {
        Some(0) => Some(x[2]),
        Some(_) => Some(x[1]),
        None => (x[1] == x[2]).then_some(x[1]),
    })
}

fn truths(cx: &Eval, values: Vec<bool>) -> Outputs {
    Ok(vec![Array::of_bools(&cx.output_sizes(0)?, values).into()])
}

fn test(cx: &Eval, holds: &dyn Fn(f64) -> bool) -> Outputs {
    truths(cx, cx.array(0)?.values()?.iter().map(|&x| holds(x)).collect())
}

fn is_inf(cx: &mut Eval) -> Outputs {
    let [negative, positive] = ["detect_negative", "detect_positive"].map(|name| cx.int(name) != Some(0));
    test(cx, &|x| x.is_infinite() && if x < 0.0 { negative } else { positive })
}

fn equal(cx: &mut Eval) -> Outputs {
    if cx.elem(0)? != ElemType::String {
        return by_number!(cx.elem(0)?, T => truths(cx, pairs(cx, |a: T, b: T| a == b)?));
    }
    let shape = cx.output_sizes(0)?;
    let (a, b) = (cx.array(0)?.broadcast_to(&shape)?, cx.array(1)?.broadcast_to(&shape)?);
    let [a, b]: [&[Text]; 2] = [&a, &b].map(|array| array.as_texts().unwrap_or_default());
    truths(cx, a.iter().zip(b).map(|(a, b)| a == b).collect())
}

/// Every integer type keeps its bits on the way through `i64`.
fn bitwise(cx: &Eval, combine: fn(i64, i64) -> i64) -> Outputs {
    output(cx, pairs(cx, combine)?)
}

fn shifts_left(cx: &Call) -> OpResult<bool> {
    match cx.text("direction") {
        Some("LEFT") => Ok(true),
        Some("RIGHT") => Ok(false),
        _ => Err(OpError::Invalid("`direction` must be \"LEFT\" or \"RIGHT\"".into())),
    }
}

fn bit_shift(cx: &mut Eval) -> Outputs {
    let elem = cx.elem(0)?;
    let left = shifts_left(cx)?;
    let amounts = 0..elem.bits() as i64;
    if cx.opset() < 28 && !cx.array(1)?.values::<i64>()?.iter().all(|amount| amounts.contains(amount)) {
        return Err(OpError::Unsupported("a shift by the type's width or more is undefined before opset 28".into()));
    }
    let shift = |x: i64, amount: i64| match (amounts.contains(&amount), left, elem.is_signed_int()) {
        (true, true, _) => x << amount,
        (true, false, true) => x >> amount,
        (true, false, false) => (x as u64 >> amount) as i64,
        (false, false, true) => x >> 63,
        (false, ..) => 0,
    };
    output(cx, pairs(cx, shift)?)
}

fn select(cx: &mut Eval) -> Outputs {
    let shape = cx.output_sizes(0)?;
    let condition = cx.array(0)?.broadcast_to(&shape)?;
    let x = cx.array(1)?;
    let y = cx.array(2)?;
    let condition = condition.as_bytes();
    if x.elem() == ElemType::F32 {
        let (x, y) = (x.broadcast_to(&shape)?, y.broadcast_to(&shape)?);
        let (x, y) = (x.values::<f32>()?, y.values::<f32>()?);
        let choices = x.iter().zip(y.iter()).zip(condition);
        return output(cx, choices.map(|((&x, &y), &holds)| if holds != 0 { x } else { y }).collect());
    }
    // Any other type is gathered from the elements of both sides, laid end to end.
    let both = Array::concat(&[&x.reshaped(&[x.len()])?, &y.reshaped(&[y.len()])?], 0)?;
    let positions: Vec<usize> = (0..both.len()).collect();
    let (of_x, of_y) = positions.split_at(x.len());
    let choices = zip((of_x, x.shape()), (of_y, y.shape()), &shape, |x, y| [y, x]);
    let chosen: Vec<usize> = choices.iter().zip(condition).map(|(two, &holds)| two[usize::from(holds != 0)]).collect();
    Ok(vec![both.gathered(&shape, &chosen, 1)?.into()])
}
