//! Casts, comparisons and selections.

use surgec_ir::ElemType::{self, Bool, F16, F32, F64, I8, I32, I64, U8};

use super::{Motif, require};
use crate::builder::Val;
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] = &[casts, casts, selection, selection];

fn cast(x: Val, to: ElemType) -> Option<Val> {
    // A negative float has no defined value as an unsigned integer.
    require(to.is_float() || (x.is_exact() && !(x.is_float() && to.bits() == 8 && to != Bool)))?;
    match x.g.opset >= 15 && x.g.chance(0.2) {
        true => x.with("CastLike", x.g.find(|like| like.elem() == to).unwrap_or(x.g.filled(to, &[], 1.0))),
        false => x.cast(to),
    }
}

fn casts(x: Val) -> Option<Val> {
    let between = |y, _| cast(y, x.g.pick(&[F16, F32, F32, F64, I64, I32, I8, U8, Bool]));
    cast((0..x.g.below(3)).try_fold(x, between)?, if x.elem().bits() > 8 { x.g.pick(&[x.elem(), F32]) } else { F32 })
}

pub(super) fn compare<'a>(a: Val<'a>, b: Val<'a>) -> Option<Val<'a>> {
    let (g, has_equal) = (a.g, !a.is_float() || a.g.opset >= 11);
    require(a.is_exact() && b.is_exact() && a.elem().bits() > 8)?;
    let holds = match g.below(6) {
        0 | 1 if has_equal => a.with("Equal", b),
        2 if has_equal => a.with(g.pick(&["Less", "Greater"]), b)?.with("Or", a.with("Equal", b)?),
        3 if g.opset >= 12 => a.with(g.pick(&["LessOrEqual", "GreaterOrEqual"]), b),
        _ => a.with(g.pick(&["Less", "Greater"]), b),
    };
    (0..g.pick(&[0, 0, 1, 1, 2])).try_fold(holds?, |holds, _| holds.unary("Not"))
}

fn selection(x: Val) -> Option<Val> {
    let g = x.g;
    let exact = g.find(|other| other.is_exact() && other.shapes() == x.shapes())?;
    let mut mask = match exact.elem() {
        Bool => exact,
        _ => compare(exact, g.pick(&[exact.partner(), exact.operand(Numbers::Any)]))?,
    };
    if g.chance(0.4) {
        mask = mask.with(g.pick(&["And", "Or", "Xor"]), g.pick(&[mask, mask.partner(), mask.operand(Numbers::Any)]))?;
    }
    if x.elem().bits() == 8 || g.chance(0.15) {
        return mask.cast(g.pick(&[F32, I64]));
    }
    let sides = g.shuffled([x, g.pick(&[x, x.partner(), x.operand(Numbers::Any), x.operand(Numbers::Any)])]);
    g.node("Where", &[if g.chance(0.2) { mask.operand(Numbers::Any) } else { mask }, sides[0], sides[1]]).one()
}
