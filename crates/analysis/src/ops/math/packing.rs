//! `Pack` and `Unpack`: small codes in a stream of bits.

use surgec_ir::{Array, Dim, ElemType};

use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::single_entry;
use crate::ops::costs::{per_input, per_output};
use crate::ops::lines::{axes_last, from_lines};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, shape| Operator::new(kind, shape).since(29).traits(Traits::FALLIBLE);
    vec![
        row("Pack", pack_shape).cost(per_input::<1>).eval(pack),
        row("Unpack", unpack_shape).inputs(2..=2).cost(per_output).eval(unpack),
    ]
}

/// Each `group` codes are the digits of one number in base `radix`, which is below `limit` and takes `width` bits.
struct PackingScheme {
    radix: u64,
    group: usize,
    limit: u64,
    width: usize,
}

impl PackingScheme {
    fn of(cx: &Call) -> OpResult<Self> {
        let invalid = |cause: &str| OpError::Invalid(cause.into());
        let (radix, group) = match (cx.int("bits"), cx.int("radix"), cx.int("group_size")) {
            (Some(bits @ 1..=8), None, None) => (1i64 << bits, 1),
            (None, Some(radix @ 2..=256), Some(group @ 1..64)) => (radix, group as u32),
            _ => return Err(invalid("it needs either `bits` from 1 to 8, or `radix` from 2 to 256 and `group_size`")),
        };
        let limit = radix.checked_pow(group).ok_or_else(|| invalid("a group needs more than 63 bits"))? as u64;
        Ok(Self { radix: radix as u64, group: group as usize, limit, width: (limit - 1).ilog2() as usize + 1 })
    }

    fn words(&self, codes: Dim, word: ElemType) -> OpResult<Dim> {
        require!(matches!(word, ElemType::U8 | ElemType::U32), "its words must be uint8 or uint32, not {word}");
        Ok((codes.ceil_div(self.group) * self.width).ceil_div(word.bits()))
    }
}

fn pack_shape(cx: &mut Infer) -> OpResult {
    let word = cx.elem_attr("output_type")?.unwrap_or(ElemType::U8);
    cx.set_elem(0, word);
    let mut shape = cx.shape(0)?;
    let axis = cx.axis(-1)?;
    shape[axis] = PackingScheme::of(cx)?.words(shape[axis], word)?;
    cx.set_shape(0, shape);
    Ok(())
}

fn unpack_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::U8);
    let mut shape = cx.shape(0)?;
    let axis = cx.axis(-1)?;
    let count = single_entry(cx, 1)?;
    let words = std::mem::replace(&mut shape[axis], count);
    cx.set_shape(0, shape);
    let needed = PackingScheme::of(cx)?.words(count, cx.elem(0)?)?;
    require!(!words.differs_from(needed), "{count} codes take {needed} words, not {words}");
    Ok(())
}

/// Runs `convert` on each line of the input, with the line of the output that it fills.
fn convert_lines(cx: &Eval, convert: &dyn Fn(&[u64], &mut [u64]) -> OpResult) -> Outputs {
    let array = cx.array(0)?;
    let axis = cx.axis(-1)?;
    let elem = cx.output_elem(0)?;
    let shape = cx.output_sizes(0)?;
    if array.is_empty() || shape.contains(&0) {
        return Ok(vec![Array::zeros(elem, &shape).into()]);
    }
    let (lines, mut results) = (axes_last(array, &[axis])?, vec![0; shape.iter().product()]);
    for (line, result) in lines.values()?.chunks_exact(array.shape()[axis]).zip(results.chunks_exact_mut(shape[axis])) {
        convert(line, result)?;
    }
    Ok(vec![from_lines(elem, &shape, &[axis], results)?.into()])
}

fn pack(cx: &mut Eval) -> Outputs {
    let PackingScheme { radix, group, width, .. } = PackingScheme::of(cx)?;
    let word = cx.output_elem(0)?.bits();
    convert_lines(cx, &|codes, words| {
        require!(codes.iter().all(|&code| code < radix), "a code is not below {radix}");
        for (index, digits) in codes.chunks(group).enumerate() {
            let number = digits.iter().rev().fold(0, |number, digit| number * radix + digit);
            for (bit, at) in (index * width..).take(width).enumerate() {
                words[at / word] |= (number >> bit & 1) << (at % word);
            }
        }
        Ok(())
    })
}

fn unpack(cx: &mut Eval) -> Outputs {
    let PackingScheme { radix, group, limit, width } = PackingScheme::of(cx)?;
    let word = cx.elem(0)?.bits();
    convert_lines(cx, &|words, codes| {
        for (index, digits) in codes.chunks_mut(group).enumerate() {
            let bits = (index * width..).take(width).map(|at| words[at / word] >> (at % word) & 1);
            let mut number: u64 = bits.enumerate().map(|(place, bit)| bit << place).sum();
            require!(number < limit, "a group of codes is not below {limit}");
            for digit in digits {
                (*digit, number) = (number % radix, number / radix);
            }
        }
        Ok(())
    })
}
