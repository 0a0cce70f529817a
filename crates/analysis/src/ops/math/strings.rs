//! String operators, and `ImageDecoder`, of which only the shape is known.

use regex_lite::Regex;
use rustc_hash::FxHashSet;
use surgec_ir::{Array, Dim, ElemType, Text};

use super::elementwise::{binary, predicate, row, same_type};
use crate::operator::{Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::costs::per_input;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let sized_by_data =
        |kind, shape| Operator::new(kind, shape).traits(Traits::DATA_DEPENDENT | Traits::FALLIBLE).cost(per_input::<1>);
    vec![
        binary("StringConcat", same_type).since(20).eval(concat),
        row("RegexFullMatch", predicate).since(20).traits(Traits::FALLIBLE).eval(full_match),
        sized_by_data("StringSplit", split_shape).since(20).outputs(2..=2).eval(split),
        sized_by_data("StringNormalizer", normalizer_shape).since(10).eval(normalize),
        sized_by_data("ImageDecoder", image_shape).since(20),
    ]
}

pub(super) fn texts(array: &Array) -> OpResult<&[Text]> {
    array.as_texts().ok_or_else(|| OpError::Invalid(format!("it needs strings, not {}", array.elem())))
}

fn utf8(array: &Array) -> OpResult<Vec<&str>> {
    let invalid = |text: &Text| OpError::Unsupported(format!("{text:?} is not UTF-8"));
    texts(array)?.iter().map(|text| str::from_utf8(text.as_bytes()).map_err(|_| invalid(text))).collect()
}

fn total_bytes(array: &Array) -> OpResult<usize> {
    Ok(texts(array)?.iter().map(|text| text.as_bytes().len()).sum())
}

fn concat(cx: &mut Eval) -> Outputs {
    let shape = cx.output_sizes(0)?;
    let (heads, tails) = (cx.array(0)?.broadcast_to(&shape)?, cx.array(1)?.broadcast_to(&shape)?);
    // A chain of these doubles a string each time.
    cx.reserve(&[total_bytes(&heads)? + total_bytes(&tails)?])?;
    let join = |(head, tail): (&Text, &Text)| Text::from(&[head.as_bytes(), tail.as_bytes()].concat()[..]);
    Ok(vec![Array::of_texts(&shape, texts(&heads)?.iter().zip(texts(&tails)?).map(join).collect()).into()])
}

fn full_match(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let pattern = cx.text("pattern").unwrap_or_default().to_owned();
    let strings = utf8(array)?;
    cx.spend((total_bytes(array)? as u64).saturating_mul(pattern.len() as u64))?;
    let has_flags = pattern.match_indices("(?").any(|(at, _)| !pattern[at + 2..].starts_with([':', 'P']));
    if has_flags && !(pattern.is_ascii() && strings.iter().all(|string| string.is_ascii())) {
        return Err(OpError::Unsupported("only ASCII can be matched with flags such as `(?i)`".into()));
    }
    // Alone first, since the brackets around it could complete a broken pattern.
    let regex = Regex::new(&pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    let regex = regex.map_err(|error| OpError::Unsupported(format!("its pattern cannot be read: {error}")))?;
    Ok(vec![Array::of_bools(array.shape(), strings.iter().map(|string| regex.is_match(string))).into()])
}

fn split_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(1, ElemType::I64);
    let shape = cx.shape(0)?;
    let most = if shape.contains(&Dim::ZERO) { Dim::ZERO } else { Dim::UNKNOWN };
    cx.set_shape(0, [&shape[..], &[most]].concat());
    cx.set_shape(1, shape);
    Ok(())
}

/// At most `most` words, the last of which is the rest of the string. Only spaces part them, as in ONNX Runtime.
fn words(string: &str, most: usize) -> Vec<&str> {
    let mut rest = string.trim_matches(' ');
    let mut words = Vec::new();
    while !rest.is_empty() {
        let (word, after) = rest.split_once(' ').filter(|_| words.len() + 1 < most).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start_matches(' ');
    }
    words
}

fn split(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let delimiter = cx.text("delimiter").unwrap_or_default();
    let most = cx.int("maxsplit").and_then(|splits| usize::try_from(splits).ok()).map_or(usize::MAX, |n| n + 1);
    let strings = utf8(array)?;
    // ONNX Runtime and ONNX's reference disagree on these.
    let disputed = |string: &&str| match delimiter {
        "" => string.contains(|c: char| c.is_whitespace() && c != ' '),
        _ => string.is_empty(),
    };
    if let Some(string) = strings.iter().copied().find(disputed) {
        return Err(OpError::Unsupported(format!("runtimes split {string:?} in different ways")));
    }
    let pieces =
        |string| if delimiter.is_empty() { words(string, most) } else { string.splitn(most, delimiter).collect() };
    let rows: Vec<Vec<&str>> = strings.into_iter().map(pieces).collect();
    let widest = rows.iter().map(Vec::len).max().unwrap_or(0);
    let shape = [array.shape(), &[widest]].concat();
    cx.reserve(&shape)?;
    let padded = rows.iter().flat_map(|row| (0..widest).map(|at| row.get(at).copied().unwrap_or_default().into()));
    let counts = Array::new(array.shape(), rows.iter().map(|row| row.len() as i64).collect());
    Ok(vec![Array::of_texts(&shape, padded.collect()).into(), counts.into()])
}

fn normalizer_shape(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    let filters = cx.texts("stopwords").is_some_and(|words| !words.is_empty());
    match &mut shape[..] {
        [count] => *count = if filters { Dim::UNKNOWN } else { count.max(1) },
        [rows, count] if !rows.differs_from(1) => *count = if filters { Dim::UNKNOWN } else { count.max(1) },
        _ => return Err(OpError::Invalid(format!("its input has the shape {shape:?}, not [C] or [1, C]"))),
    }
    cx.set_shape(0, shape);
    Ok(())
}

fn normalize(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let stopwords = cx.texts("stopwords").unwrap_or_default();
    let action = cx.text("case_change_action").unwrap_or("NONE");
    let sensitive = cx.flag("is_case_sensitive");
    let change: fn(&[u8]) -> Vec<u8> = match action {
        "LOWER" => <[u8]>::to_ascii_lowercase,
        "UPPER" => <[u8]>::to_ascii_uppercase,
        "NONE" => <[u8]>::to_vec,
        other => return Err(OpError::Invalid(format!("`case_change_action` cannot be {other:?}"))),
    };
    let plain = texts(array)?.iter().chain(stopwords).all(|text| text.as_bytes().is_ascii())
        && cx.text("locale").is_none_or(|locale| locale.is_empty() || locale.starts_with("en"));
    if !plain && (action != "NONE" || !(sensitive || stopwords.is_empty())) {
        return Err(OpError::Unsupported("the letter case of its strings depends on the locale".into()));
    }
    let key = |text: &Text| if sensitive { text.as_bytes().to_vec() } else { text.as_bytes().to_ascii_lowercase() };
    let stopwords: FxHashSet<Vec<u8>> = stopwords.iter().map(key).collect();
    let kept = texts(array)?.iter().filter(|text| !stopwords.contains(&key(text)));
    let mut kept: Vec<Text> = kept.map(|text| Text::from(&change(text.as_bytes())[..])).collect();
    kept.resize(kept.len().max(1), Text::default());
    Ok(vec![Array::of_texts(&[1, kept.len()][2 - array.rank()..], kept).into()])
}

fn image_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::U8);
    let format = cx.text("pixel_format").unwrap_or("RGB");
    require!(matches!(format, "RGB" | "BGR" | "Grayscale"), "`pixel_format` cannot be {format:?}");
    let channels = if format == "Grayscale" { 1 } else { 3 };
    cx.set_shape(0, [Dim::UNKNOWN, Dim::UNKNOWN, channels.into()]);
    Ok(())
}
