//! Arithmetic whose rounding matters, on inputs that show it: buckets, masks, large means, guards and tests for NaN.
//! Each motif starts at new inputs, and keeps what it computes on the way from the others.

use surgec_ir::ElemType::{self, F16, F32, F64, I8, I32, I64, U8};
use surgec_ir::Extent;

use super::arithmetic::clip;
use super::layout::moves;
use super::spelled::reduced;
use super::{Motif, require};
use crate::builder::{Builder, Val};
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] =
    &[bucket, bucket, bucket, mask, mask, centring, centring, guard, magic, fallback, quantized];

/// A new input of two columns.
fn rows(g: &Builder, elem: ElemType, numbers: Numbers) -> Val<'_> {
    g.input(elem, &[Extent::Named("M".into()), Extent::Fixed(2)], numbers, false)
}

/// Applies an operator to a value and a number. No rewrite may change the result.
fn exactly<'a>(x: Val<'a>, kind: &'static str, number: f64) -> Option<Val<'a>> {
    Some(x.with(kind, x.g.filled(x.elem(), &[], number))?.vouched())
}

/// Weights that swap the two columns.
fn swap(x: Val) -> Val {
    x.g.tensor(x.elem(), &[2, 2], &[0, 1, 1, 0])
}

/// Whole numbers, computed from multiples by steps that are exact only in this order.
fn quotient(g: &Builder, elem: ElemType) -> Option<Val<'_>> {
    let (size, parts) = (g.pick(&[41, 47, 55, 61, 97]), g.pick(&[1, 2, 3]));
    let x = rows(g, elem, Numbers::Multiples(size * parts));
    let (size, parts) = (f64::from(size), f64::from(parts));
    let divided = match g.below(6) {
        0 => exactly(exactly(x, "Div", size)?, "Div", parts),
        1 => exactly(g.node("Gemm", &[x, swap(x), g.filled(elem, &[2], size)]).one()?, "Div", size),
        2 => exactly(x, "Div", size)?.with("MatMul", swap(x)),
        3 => exactly(exactly(exactly(x, "Add", size)?, "Div", size)?, "Sub", 2.0),
        4 => exactly(exactly(clip(x, Some(0.0), Some(8.0 * size))?, "Div", 8.0 * size)?, "Mul", 8.0),
        _ => x.with("Mul", rows(g, elem, Numbers::Always(size as i32)).unary("Reciprocal")?.vouched()),
    };
    Some(divided?.vouched())
}

fn bucket(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let whole = quotient(g, if g.opset >= 13 { g.mostly(F32, F64) } else { F32 })?;
        let handed_on = (0..g.below(3)).try_fold(whole, |y, _| {
            let next = match g.below(5) {
                0 => y.unary("Relu"),
                1 => y.unary("Abs"),
                2 => y.with("MatMul", swap(y)),
                3 => g.node("Where", &[rows(g, ElemType::Bool, Numbers::Any), y, g.filled(y.elem(), &[], 0.0)]).one(),
                _ => y.with("Max", g.filled(y.elem(), &[], -3.0)),
            };
            Some(next?.vouched())
        })?;
        let decided = match g.below(6) {
            0 => handed_on.unary("Floor"),
            1 => handed_on.unary("Ceil"),
            2 => handed_on.cast(g.pick(&[I32, I64])),
            3 => exactly(handed_on, g.pick(&["Less", "Greater"]), g.pick(&[1.0, 2.0, 4.0]))?.cast(F32),
            4 => exactly(handed_on, "Sub", 1.0)?.unary("Sign"),
            _ => quantize(handed_on, 2.0)?.0.cast(F32),
        };
        Some(decided?.vouched())
    })
}

/// Small numbers, to which a mask adds exactly 0 where they are visible.
fn mask(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let (visible, far) = (rows(g, F32, Numbers::Mask), g.pick(&[1e3, 1e4, 5e4, -1e4, -1e9]));
        let penalty = match g.below(3) {
            0 => exactly(g.filled(F32, &[], 1.0).with("Sub", visible)?.vouched(), "Mul", far)?,
            1 => exactly(exactly(visible, "Sub", 1.0)?, "Mul", far)?,
            _ => exactly(exactly(visible, "Mul", far)?, "Sub", far)?,
        };
        let masked = penalty.with("Add", rows(g, F32, Numbers::Small))?;
        masked.with(g.pick(&["Add", "Add", "Sub", "Mul"]), g.filled(F32, &[], g.pick(&[0.01, 0.3])))
    })
}

/// Features far from 0, which are centred before or behind a layer.
fn centring(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let elem = g.pick(&[F32, F32, F16]);
        let mean = if elem == F16 { g.pick(&[3, 500, 2010]) } else { g.pick(&[100, 5000, 60000, 1_000_000]) };
        let features = rows(g, elem, Numbers::Around(mean));
        let is_behind = g.chance(0.3);
        let features = if is_behind { features.with("MatMul", swap(features))?.vouched() } else { features };
        let means = g.filled(elem, &[2], mean.into());
        let centred = features.with("Sub", means)?.vouched();
        let standardized = centred.with("Div", g.filled(elem, &[2], g.pick(&[0.7, 5.0, 7.0])))?;
        if is_behind {
            return Some(standardized);
        }
        g.pick(&[centred, standardized, standardized]).with("MatMul", g.random(elem, &[2, 3], Numbers::Weights))
    })
    .or_else(|| constant_feature(x))
    .and_then(|y| if g.chance(0.4) { constant_feature(y) } else { Some(y) })
}

/// A BatchNormalization of features that did not vary in training.
fn constant_feature(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let mean = g.pick(&[3, 50, 5000]);
        let [one, zero, means] = [1.0, 0.0, mean.into()].map(|number| g.filled(F32, &[2], number));
        let features = rows(g, F32, Numbers::Always(mean));
        let normalized = g.node("BatchNormalization", &[features, one, zero, means, zero]).one()?;
        normalized.with("MatMul", g.random(F32, &[2, 3], Numbers::Weights))
    })
}

/// `Log(1 - p + epsilon)`, where `p` may be 1.
fn guard(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let rest = g.filled(F32, &[], 1.0).with("Sub", rows(g, F32, Numbers::Mask))?.vouched();
        exactly(rest, "Add", g.pick(&[1e-7, 1e-5, 1e-3]))?.unary("Log")
    })
}

/// A large constant that is added and taken away in order to round.
fn magic(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let large = g.pick(&[6144.0, 49152.0, 12_582_912.0]);
        exactly(exactly(rows(g, F32, Numbers::Any), "Add", large)?, "Sub", large)?.unary("Tanh")
    })
}

/// What is no number, or infinite, gives way to 0.
fn fallback(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let (result, test) = if g.chance(0.6) {
            let powers = exactly(rows(g, F32, Numbers::Mask), "Mul", -1e9)?.unary("Exp")?;
            (powers.with("Div", reduced(powers, "ReduceSum", &[1], true)?)?, "IsNaN")
        } else {
            let powers = exactly(rows(g, F32, Numbers::Mask), "Mul", 100.0)?.unary("Exp")?;
            (powers.with("Add", g.filled(F32, &[], 1.0))?.unary("Log")?, "IsInf")
        };
        g.node("Where", &[result.unary(test)?, g.filled(F32, &[], 0.0), result]).one()
    })
}

/// The integers, their scale and their zero point.
fn quantize(x: Val, step: f64) -> Option<(Val, Val, Val)> {
    require(x.elem() == F32 && x.is_exact())?;
    let scale = x.g.filled(F32, &[], step);
    let zero = if x.g.chance(0.6) { x.g.filled(I8, &[], 0.0) } else { x.g.filled(U8, &[], 128.0) };
    Some((x.g.node("QuantizeLinear", &[x, scale, zero]).one()?, scale, zero))
}

fn quantized(x: Val) -> Option<Val> {
    let g = x.g;
    let source = if x.elem() == F32 && x.is_exact() { x } else { rows(g, F32, Numbers::Any) };
    let restored = g.apart(|| {
        let (integers, scale, zero) = quantize(source, 0.0625)?;
        g.node("DequantizeLinear", &[integers, scale, zero]).one()
    })?;
    moves(restored).or(Some(restored))
}
