//! The range of an integer input, from what the graph does with it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{ElemType, Symbol};

use crate::operator::Traits;
use crate::view::ValueRef;

/// How many values the search follows an input through.
const MAX_FOLLOWED: usize = 256;

/// An index stays inside what it indexes, a selector takes the values that it is compared with, pixels fill their
/// byte, and what becomes a float or a boolean is taken for a mask.
pub(super) fn range(input: ValueRef, sizes: &FxHashMap<Symbol, i64>, variant: usize, positive: bool) -> Range<i64> {
    let (mut pending, mut seen) = (vec![input], FxHashSet::default());
    let (mut indexed, mut compared, mut converted) = (Vec::new(), None, false);
    while let Some(value) = pending.pop().filter(|_| seen.len() < MAX_FOLLOWED) {
        for user in value.users().take(MAX_FOLLOWED) {
            let is_first = user.input(0) == Some(value);
            let keeps_values = user.is(Traits::RESHAPES | Traits::SELECTS) || matches!(user.kind(), "Cast" | "Concat");
            match user.kind() {
                "Gather" | "GatherElements" | "ScatterElements" if !is_first => {
                    let size = user.call().axis(0).ok().and_then(|axis| user.input(0)?.shape()?.get(axis).copied());
                    indexed.extend(size.and_then(|size| size.evaluate(&|symbol| sizes.get(&symbol).copied())));
                }
                "Equal" if input.fact().count().is_some_and(|count| count == 1) => {
                    compared = compared.or_else(|| user.inputs().find_map(ValueRef::uniform));
                }
                "Cast" if !user.output(0).and_then(ValueRef::elem).is_some_and(ElemType::is_int) => converted = true,
                _ if keeps_values && is_first => {
                    pending.extend(user.outputs().filter(|output| seen.insert(output.id())))
                }
                _ => {}
            }
        }
    }
    match (indexed.into_iter().min(), compared) {
        (Some(size), _) => i64::from(positive && size > 1)..if positive { size.clamp(1, 2) } else { size.max(1) },
        (_, Some(constant)) if variant == 0 && constant.abs() < 1e15 => constant as i64..constant as i64 + 1,
        _ if positive => 1..2,
        _ if input.elem() == Some(ElemType::U8) => 0..256,
        _ if converted || input.elem() == Some(ElemType::Bool) => 0..2,
        _ => 0..8,
    }
}
