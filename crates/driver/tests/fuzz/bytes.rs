//! Mutations that know nothing of ONNX: of fields, of tokens and of bytes.

use fastrand::Rng;

use crate::seeds::Seeds;
use crate::wire::Value;
use crate::{structure, values};

/// Pieces of the text syntax that the seeds have few of, and some that are no part of it.
const TOKENS: &str = r#"seq( map( optional( sparse_tensor( opaque( ) < > [ ] { } , : = => @ ? " \ # . - + "" "a\"b" nan -inf
    1e999 1e-999 0x10 99999999999999999999 string bool uint64 double float16 bfloat16 complex64 int4 uint2 float4e2m1
    float8e8m0 int ints floats strings tensor graph type_proto domain overload metadata_props ["location":"x"] é"#;

pub(crate) fn protobuf(seeds: &Seeds, rng: &mut Rng) -> Vec<u8> {
    let mut model = if rng.bool() { structure::model(seeds, rng) } else { seeds.model(rng).clone() };
    for _ in 0..rng.u8(..4) {
        let donor = seeds.model(rng).any(None, rng).and_then(|message| rng.choice(&message.fields)).cloned();
        let Some(fields) = model.any_mut(None, rng).map(|message| &mut message.fields) else { continue };
        let value = match rng.u8(..4) {
            0 => Value::Float(values::float(rng)),
            1 => Value::Bytes((0..rng.u8(..9)).map(|_| rng.u8(..)).collect()),
            _ => Value::Int(values::int(rng)),
        };
        match (rng.choice(0..fields.len()), rng.u8(..6)) {
            (Some(place), 0) => drop(fields.remove(place)),
            (Some(place), 1) => fields.push(fields[place].clone()),
            (Some(place), 2) => fields[place].0 = rng.u32(1..27),
            (Some(place), 3) => fields[place].1 = value,
            (_, 4) => fields.extend(donor),
            _ => fields.push((rng.u32(1..27), value)),
        }
    }
    let mut bytes = model.encode();
    damage(&mut bytes, rng);
    bytes
}

pub(crate) fn text(seeds: &Seeds, rng: &mut Rng) -> Vec<u8> {
    let (own, donor) = (seeds.text(rng), seeds.text(rng));
    let (mut tokens, donor, rare) = (split(&own), split(&donor), TOKENS.split_whitespace().collect::<Vec<_>>());
    for _ in 0..rng.u8(1..4) {
        let place = rng.usize(..tokens.len());
        let starts_with = |token: &[u8], class: fn(&u8) -> bool| token.first().is_some_and(class);
        let (old, other) = (tokens[place].clone(), rng.usize(..tokens.len()));
        tokens[place] = match rng.u8(..10) {
            0 => Vec::new(),
            1 => [&old, rare[rng.usize(..rare.len())].as_bytes()].concat(),
            2 => rare[rng.usize(..rare.len())].into(),
            3 => donor.iter().skip(rng.usize(..donor.len())).take(rng.usize(1..12)).flatten().copied().collect(),
            4 => tokens[place..]
                .iter()
                .take(rng.usize(1..12))
                .flatten()
                .copied()
                .collect::<Vec<_>>()
                .repeat(rng.usize(2..200)),
            _ if starts_with(&old, u8::is_ascii_digit) => values::int(rng).to_string().into(),
            _ if starts_with(&old, u8::is_ascii_alphabetic) => {
                tokens[other..].iter().find(|token| starts_with(token, u8::is_ascii_alphabetic)).unwrap_or(&old).clone()
            }
            _ => [&old[..], b" "].concat(),
        };
    }
    let mut bytes = tokens.concat();
    damage(&mut bytes, rng);
    bytes
}

/// Words, numbers and single other bytes, without the lines that are comments.
fn split(text: &str) -> Vec<Vec<u8>> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    let lines = text.split_inclusive('\n').filter(|line| !line.starts_with('#'));
    lines.flat_map(|line| line.as_bytes().chunk_by(|a, b| in_word(a) && in_word(b))).map(Vec::from).collect()
}

/// Changes the bytes of one input in four.
fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let Some(place) = rng.choice(0..bytes.len()) else { return };
    match rng.u8(..20) {
        0 => bytes.truncate(place),
        1 => drop(bytes.remove(place)),
        2 => bytes[place] = rng.u8(..),
        3 | 4 => bytes[place] ^= 1 << rng.u8(..8),
        _ => {}
    }
}
