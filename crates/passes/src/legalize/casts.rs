//! Removing the Casts to and from refused types that models have, and that other repairs leave where they end.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Array, ElemType};

use super::ranges::Range;
use super::repair::{Case, Repair, Stage};
use crate::framework::{Operand, Patch};
use crate::shape_arithmetic::{cast_like, same_type};

pub(super) fn repairs() -> Vec<Repair> {
    let repair = |name, summary, kinds, patch| Repair::patching(name, summary, kinds, patch).for_types(Stage::Types);
    vec![
        repair("explicit-cast", "CastLike(x, y) = Cast(x), if the type of y is known", "CastLike", explicit),
        repair("cast-constant", "a Cast of a constant is a constant", "Cast", of_constant),
        repair(
            "bypassed-type",
            "Cast(Cast<uint8>(x)) = Cast(x), wrapped into 0..255 unless it lies there",
            "Cast",
            bypassed,
        ),
        repair(
            "cast-by-quantization",
            "a Cast next to int8 quantization is quantization with a scale of 1",
            "Cast",
            by_quantization,
        ),
    ]
}

/// Whether this is an integer type other than the two that every target has.
pub(super) fn is_narrow(elem: ElemType) -> bool {
    elem.is_int() && !matches!(elem, ElemType::I32 | ElemType::I64)
}

/// Whether a Cast is one that repairs leave between a type that a target may lack and another. It goes away once
/// the node on its other side is repaired. If that never is, the Cast is all that stays outside the target with it.
pub(super) fn is_seam(cast: NodeRef) -> bool {
    let is_odd = |elem: ElemType| is_narrow(elem) || matches!(elem, ElemType::F16 | ElemType::BF16 | ElemType::F64);
    cast.inputs().chain(cast.outputs()).filter_map(ValueRef::elem).any(is_odd)
}

pub(super) fn cast(patch: &mut Patch, value: Operand, from: ElemType, to: ElemType) -> Operand {
    if from == to { value } else { patch.node("Cast", [value]).attr("to", to).one() }
}

/// Integers of the type `wide`, brought into the range of `narrow` as overflow does.
pub(super) fn wrapped(patch: &mut Patch, value: Operand, wide: ElemType, narrow: ElemType) -> Option<Operand> {
    if narrow.bits() == wide.bits() {
        return Some(value);
    }
    let (low, high) = narrow.int_range().filter(|_| patch.opset() >= 10)?;
    let number = |number: i128| Array::from_values(wide, &[], vec![number as i64]).ok();
    let shifted = if low < 0 { patch.op("Sub", (value, number(low)?)) } else { value };
    let reduced = patch.op("Mod", (shifted, number(high - low + 1)?));
    Some(if low < 0 { patch.op("Add", (reduced, number(low)?)) } else { reduced })
}

fn explicit(Case { node, .. }: Case) -> Option<Patch> {
    same_type(node).or_else(|| cast_like(node))
}

fn of_constant(Case { node, converted, .. }: Case) -> Option<Patch> {
    let (x, to) = (node.input(0)?, node.output(0)?.elem()?);
    let tensor = x.stored().filter(|_| matches!(to, ElemType::F32 | ElemType::I32 | ElemType::I64) && is_seam(node))?;
    node.require(
        tensor.elem().is_int() || (tensor.elem().is_float() && to.is_float()),
        "runtimes differ about this conversion",
    )?;
    Patch::forward(node, converted.borrow_mut().entry((x.id(), to)).or_insert(tensor.cast(to).ok()?).clone())
}

fn bypassed(case: Case) -> Option<Patch> {
    let (node, between) = (case.node, case.node.input(0)?);
    let x = between.made_by("Cast")?.input(0)?;
    let (from, through, to) = (x.elem()?, between.elem()?, node.output(0)?.elem()?);
    node.require(
        case.refused_types().any(|refused| refused == through) && from.bits() > 0 && node.all_attrs().len() == 1,
        "the type between the Casts is not what is refused, or cannot be left out",
    )?;
    let mut patch = Patch::new(node);
    let (value, elem) = if through.is_float() {
        let holds = through == ElemType::F64 && (from.bits() <= 32 || to == ElemType::F32);
        holds.then_some((x.into(), from))?
    } else if is_narrow(through) && Range::of(x).fits(through) {
        (x.into(), from)
    } else {
        node.require(
            is_narrow(through) && through.bits() >= 8 && (through != ElemType::U64 || (from.is_int() && to.is_int())),
            "no other type does what this one does",
        )?;
        let wide = if from == ElemType::I64 || through.bits() >= 32 { ElemType::I64 } else { ElemType::I32 };
        let whole = cast(&mut patch, x.into(), from, wide);
        (wrapped(&mut patch, whole, wide, through)?, wide)
    };
    let result = cast(&mut patch, value, elem, to);
    patch.finish(result)
}

fn by_quantization(Case { node, target, .. }: Case) -> Option<Patch> {
    // Quantization that the target refuses is about to become Casts.
    let stays = |other: NodeRef, kind: &str| other.kind() == kind && target.own_refusals(other).is_empty();
    node.require(
        target.has_operator("QuantizeLinear") && target.has_operator("DequantizeLinear"),
        "the target does not quantize",
    )?;
    let (x, result) = (node.input(0)?, node.output(0)?);
    let mut patch = Patch::new(node);
    if x.elem() == Some(ElemType::I8) && x.producer().is_some_and(|maker| stays(maker, "QuantizeLinear")) {
        let floats = patch.op("DequantizeLinear", (x, Array::scalar(1f32)));
        let converted = cast(&mut patch, floats, ElemType::F32, result.elem()?);
        return patch.finish(converted);
    }
    let is_dequantized = !result.is_output() && result.users().all(|user| stays(user, "DequantizeLinear"));
    node.require(result.elem() == Some(ElemType::I8), "it casts to another type than int8")?;
    node.require(result.use_count() > 0 && is_dequantized, "its result is not only dequantized")?;
    node.require(Range::of(x).fits(ElemType::I8), "its input may not fit in int8")?;
    let floats = cast(&mut patch, x.into(), x.elem()?, ElemType::F32);
    let integers = patch.op("QuantizeLinear", (floats, Array::scalar(1f32), Array::scalar(0i8)));
    patch.finish(integers)
}
