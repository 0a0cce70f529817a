//! Symbolic contents through integer and boolean operators.
//!
//! Sums and products of formulas are right even if the tensor's type wraps, up to that wrapping. Whatever compares,
//! divides or widens asks [`unwrapped`] first.

use surgec_ir::{Dim, ElemType, element_count};

use super::elementwise::zip;
use crate::fact::{Fact, MAX_CONTENTS};
use crate::operator::{Call, Infer, OpResult};

/// A formula of sizes that can overflow when no axis is longer than this is no size: it is meant to wrap.
const SHORT_AXIS: i64 = 64;

/// The shape of output 0, if its elements are worth following. Constants are left to the evaluator.
pub(super) fn followed_sizes(cx: &Call) -> Option<Vec<usize>> {
    let sizes = cx.output(0).ok()?.sizes()?;
    let constant = cx.inputs.iter().flatten().all(|input| input.constant().is_some());
    (!constant && (1..=MAX_CONTENTS).contains(&element_count(&sizes)?)).then_some(sizes)
}

/// An input's entries, repeated as its shape broadcasts to `sizes`.
pub(super) fn spread<T: Copy>(entries: &[T], input: &Fact, sizes: &[usize]) -> Option<Vec<T>> {
    Some(zip((entries, &input.sizes()?), (&[()], &[]), sizes, |entry, ()| entry))
}

/// Whether the formula's value is in the type's range. A formula of sizes is taken to fit 32 bits.
pub(super) fn fits(formula: Dim, elem: ElemType) -> bool {
    let Some((least, most)) = elem.int_range() else { return false };
    let within = |(low, high)| least <= low && high <= most;
    let ordinary = || formula.bounds_up_to(SHORT_AXIS).is_some_and(within);
    within(formula.bounds()) || (matches!(elem, ElemType::I32 | ElemType::I64) && ordinary())
}

/// An entry of a tensor of this type, if it is the element's very value.
pub(in crate::ops) fn unwrapped(entry: Dim, elem: ElemType) -> Option<Dim> {
    (entry.as_symbol().is_some() || fits(entry, elem)).then_some(entry)
}

/// Sets the contents of output 0, except the entries that its type cannot hold.
pub(super) fn set(cx: &mut Infer, entries: impl Iterator<Item = Option<Dim>>) {
    let elem = cx.output(0).ok().and_then(Fact::elem);
    let Some(elem) = elem.filter(|&elem| elem.int_range().is_some() && elem != ElemType::U64) else { return };
    let may_wrap = |entry: Dim| matches!(elem, ElemType::I32 | ElemType::I64) && !entry.symbols().is_empty();
    let kept = |entry: Dim| if may_wrap(entry) { Some(entry) } else { unwrapped(entry, elem) };
    let entries: Vec<Dim> = entries.map(|entry| entry.and_then(kept).unwrap_or(Dim::UNKNOWN)).collect();
    if entries.iter().any(|entry| entry.is_known()) {
        cx.set_contents(0, entries);
    }
}

/// Gives each entry of output 0 as `rule` of the inputs' entries at its position. Those may be [`Dim::UNKNOWN`].
pub(super) fn derive(cx: &mut Infer, rule: &dyn Fn(&[Dim]) -> Option<Dim>) -> OpResult {
    let Some(sizes) = followed_sizes(cx) else { return Ok(()) };
    let column = |input: &Option<Fact>| {
        let input = input.as_ref().filter(|input| input.elem().is_some_and(|elem| !elem.is_float()))?;
        spread(input.contents()?, input, &sizes)
    };
    let columns: Vec<Option<Vec<Dim>>> = cx.inputs.iter().map(column).collect();
    if let Some(count) = columns.iter().flatten().map(Vec::len).next() {
        let operands = |at: usize| columns.iter().map(move |column| column.as_ref().map_or(Dim::UNKNOWN, |c| c[at]));
        set(cx, (0..count).map(|at| rule(&operands(at).collect::<Vec<_>>())));
    }
    Ok(())
}

/// [`derive`] for a rule that needs the very value of each operand.
pub(super) fn derive_unwrapped(cx: &mut Infer, rule: &dyn Fn(&[Dim]) -> Option<Dim>) -> OpResult {
    let elem = cx.elem(0)?;
    derive(cx, &|operands| operands.iter().all(|&entry| unwrapped(entry, elem).is_some()).then(|| rule(operands))?)
}

/// Division that rounds toward zero.
pub(super) fn truncated_quotient(a: Dim, b: Dim) -> Option<Dim> {
    let by_positive = |b: Dim| a.max(0).floor_div(b) - (-a).max(0).floor_div(b);
    match b {
        _ if b == 0 => None,
        _ if b.at_least(0) => Some(a.exact_div(b).unwrap_or_else(|| by_positive(b))),
        _ if b.at_most(0) => truncated_quotient(-a, -b),
        _ => a.exact_div(b),
    }
}

/// A truth value, if it or its opposite is proved.
pub(super) fn decided(holds: bool, fails: bool) -> Option<Dim> {
    (holds || fails).then(|| i64::from(holds).into())
}
