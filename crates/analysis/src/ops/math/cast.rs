//! Conversions between element types.

use surgec_ir::{Array, ElemType, Text};

use super::contents::{self, decided, fits, followed_sizes, unwrapped};
use super::fraction::{self, Fraction};
use super::lanes::require_defined;
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::missing;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Cast", |cx| cast_shape(cx, Some(target(cx)?)))
            .traits(Traits::ELEMENTWISE | Traits::FALLIBLE | Traits::TYPED)
            .bf16_since(13)
            .eval(cast)
            .free(),
        Operator::new("CastLike", |cx| cast_shape(cx, cx.elem(1).ok()))
            .since(15)
            .inputs(2..=2)
            .traits(Traits::FALLIBLE | Traits::TYPED)
            .bf16_since(15)
            .eval(cast)
            .free(),
        Operator::new("BitCast", bit_cast_shape)
            .since(26)
            .traits(Traits::ELEMENTWISE | Traits::TYPED | Traits::DISCONTINUOUS)
            .eval(|cx| Ok(vec![cx.array(0)?.reinterpreted(target(cx)?)?.into()]))
            .free(),
    ]
}

fn target(cx: &Call) -> OpResult<ElemType> {
    cx.elem_attr("to")?.ok_or_else(|| missing("to"))
}

fn bit_cast_shape(cx: &mut Infer) -> OpResult {
    let to = target(cx)?;
    cx.set_elem(0, to);
    require!(to != ElemType::String, "strings have no bits to reinterpret");
    if let Ok(from) = cx.elem(0) {
        require!(from.bits() == to.bits(), "{from} and {to} differ in width");
    }
    cx.same_shape()
}

fn cast_shape(cx: &mut Infer, to: Option<ElemType>) -> OpResult {
    cx.set_elem(0, to);
    cx.same_shape()?;
    follow_sizes(cx, to);
    Ok(())
}

/// Carries symbolic contents over where the conversion keeps their value.
fn follow_sizes(cx: &mut Infer, to: Option<ElemType>) -> Option<()> {
    let (from, to, input) = (cx.elem(0).ok()?, to?, cx.input(0).ok()?.clone());
    followed_sizes(cx)?;
    let fractions = fraction::computed(&input)?.into_iter();
    let very_value = |&entry| if from.is_float() { Some(entry) } else { unwrapped(entry, from) };
    let wholes = input.contents().map(|entries| entries.iter().map(very_value));
    if from == to {
        cx.set(0, input.clone());
    } else if to == ElemType::Bool {
        contents::set(cx, wholes?.map(|entry| decided(entry?.differs_from(0), entry? == 0)));
    } else if from.is_float() && to.is_float() {
        return fraction::set(cx, fractions.map(Fraction::exact));
    } else if from.is_float() {
        contents::set(cx, fractions.map(|entry| entry.truncated().filter(|&whole| fits(whole, to))));
    } else if to.is_float() {
        return fraction::set(cx, wholes?.map(|entry| entry.map(Fraction::from)));
    } else {
        let (source, target) = from.int_range().zip(to.int_range())?;
        let widens = target.0 <= source.0 && source.1 <= target.1;
        contents::set(cx, wholes?.map(|entry| entry.filter(|&entry| widens || fits(entry, to))));
    }
    Some(())
}

fn cast(cx: &mut Eval) -> Outputs {
    Ok(vec![convert(cx, cx.array(0)?, cx.output_elem(0)?)?.into()])
}

fn convert(cx: &Call, array: &Array, to: ElemType) -> OpResult<Array> {
    let saturate = cx.int("saturate") != Some(0);
    match (array.as_texts(), to) {
        _ if array.elem() == to => Ok(array.clone()),
        (Some(texts), _) => convert(cx, &parse(texts, to)?.reshaped(array.shape())?, to),
        (None, ElemType::String) => Ok(Array::of_texts(array.shape(), print(array)?)),
        (None, ElemType::F8E8M0) => to_exponents(array, cx.text("round_mode").unwrap_or("up"), saturate),
        (None, _) => {
            if array.elem().is_float() && to.is_int() {
                require_defined(&array.values::<f64>()?, to)?;
            }
            Ok(array.cast_with(to, saturate)?)
        }
    }
}

fn to_exponents(array: &Array, mode: &str, saturate: bool) -> OpResult<Array> {
    // The least significand, in 0.5..1, that goes to the next power of two.
    let threshold = match mode {
        "up" => 0.5f64.next_up(),
        "nearest" => 0.75,
        "down" => 1.0,
        _ => return Err(OpError::Invalid(format!("`round_mode` is {mode:?}, not \"up\", \"nearest\" or \"down\""))),
    };
    let encode = |&x: &f64| {
        let (significand, exponent) = libm::frexp(x.abs());
        let biased = match x {
            0.0 => -1,
            _ if x.is_infinite() => 255,
            _ => exponent + 126 + i32::from(significand >= threshold),
        };
        let representable = !x.is_nan() && (saturate || (0..255).contains(&biased));
        if representable { biased.clamp(0, 254) as u8 } else { u8::MAX }
    };
    let bits = Array::new(array.shape(), array.values()?.iter().map(encode).collect());
    Ok(bits.reinterpreted(ElemType::F8E8M0)?)
}

/// The numbers that strings spell, in the widest type of `to`'s kind.
fn parse(texts: &[Text], to: ElemType) -> OpResult<Array> {
    fn each<T: surgec_ir::Element + std::str::FromStr>(texts: &[Text], to: ElemType) -> OpResult<Array> {
        let undefined = |text: &Text| OpError::Unsupported(format!("the conversion of {text:?} to {to} is undefined"));
        let numbers = texts.iter().map(|text| text.to_str().trim().parse::<T>().map_err(|_| undefined(text)));
        Ok(Array::new(&[texts.len()], numbers.collect::<OpResult<_>>()?))
    }
    match to {
        ElemType::U64 => each::<u64>(texts, to),
        _ if to.is_float() => each::<f64>(texts, to),
        _ => each::<i64>(texts, to),
    }
}

fn print(array: &Array) -> OpResult<Vec<Text>> {
    Ok(match array.elem() {
        elem if elem.is_float() => array.values()?.iter().map(|&x| print_float(x).into()).collect(),
        elem => by_integer!(elem, T => array.values::<T>()?.iter().map(|x| x.to_string().into()).collect()),
    })
}

/// C's `%.8g`, which is what ONNX Runtime writes. The spec fixes no number of digits.
fn print_float(x: f64) -> String {
    let trimmed = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    let scientific = format!("{x:.7e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, exponent @ -4..8)) => trimmed(&format!("{x:.*}", (7 - exponent) as usize)),
        Some((digits, exponent)) => format!("{}e{exponent:+03}", trimmed(digits)),
        None => scientific.replace("inf", "INF"),
    }
}
