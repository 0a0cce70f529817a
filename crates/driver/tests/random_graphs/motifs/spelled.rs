//! Norms, activations and reductions as exporters spell them out, with near misses.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use surgec_ir::Array;

use super::arithmetic::{clip, positive};
use super::layout::{squeeze, unsqueeze};
use super::{Motif, require};
use crate::builder::Val;
use crate::constants::Numbers;
use crate::expectation::values;

pub(super) const ALL: &[Motif] =
    &[norm, norm, norm, gelu, gelu, hard, smooth, leaky, reduction, reductions, reductions, softmax, spelled_softmax];

pub(super) fn reduced<'a>(x: Val<'a>, kind: &'static str, axes: &[usize], keeps: bool) -> Option<Val<'a>> {
    let (axes, since) =
        (axes.iter().map(|&axis| x.spell(axis)).collect::<Vec<_>>(), if kind == "ReduceSum" { 13 } else { 18 });
    let node = x.node(kind).attr("keepdims", i64::from(keeps));
    if axes.len() == x.rank() && x.g.chance(0.3) { node } else { node.list("axes", since, &axes) }.one()
}

fn some_axes(x: Val) -> Option<Vec<usize>> {
    let axis = x.axis()?;
    Some(match x.g.below(5) {
        0 => vec![x.rank() - 1],
        1 if x.rank() > 2 => (2..x.rank()).collect(),
        2 => (axis..x.rank()).collect(),
        3 => x.g.shuffled(0..x.rank())[axis..].to_vec(),
        _ => vec![axis],
    })
}

/// Applies an operator to a value and a number, or to a slightly different one.
fn by<'a>(x: Val<'a>, kind: &'static str, number: f64) -> Option<Val<'a>> {
    x.with(kind, x.number(x.g.mostly(number, number * x.g.pick(&[1.05, 2.0, -1.0]))))
}

fn square(x: Val) -> Option<Val> {
    if x.g.chance(0.5) { x.with("Mul", x) } else { x.with("Pow", x.number(x.g.mostly(2.0, 4.0))) }
}

fn norm(x: Val) -> Option<Val> {
    let (g, last) = (x.g, x.axis().filter(|_| x.is_float()).map(|_| x.rank() - 1)?);
    let axes = if g.chance(0.5) { vec![last] } else { some_axes(x)? };
    let mean = |y| {
        reduced(y, g.mostly("ReduceMean", "ReduceSum"), &g.mostly(axes.clone(), some_axes(x)?), g.mostly(true, false))
    };
    let centred = if g.chance(0.7) { g.mostly(x, x.partner()).with("Sub", mean(x)?)? } else { x };
    let variance = mean(square(g.mostly(centred, x))?)?.with("Add", x.number(g.pick(&[1e-2, 0.1, 0.5])))?;
    let mut y = match g.below(4) {
        0 => centred.with("Mul", variance.unary("Sqrt")?.unary("Reciprocal")?),
        1 => centred.with("Mul", x.number(1.0).with("Div", variance.unary("Sqrt")?)?),
        _ => centred.with("Div", variance.unary("Sqrt")?),
    }?;
    for kind in ["Mul", "Add"].into_iter().filter(|_| g.chance(0.7)) {
        y = y.with(
            kind,
            y.along(g.pick(&[last, last, 1]), Numbers::Any)
                .filter(|_| g.chance(0.8))
                .unwrap_or(y.operand(Numbers::Any)),
        )?;
    }
    Some(y)
}

fn product<'a>(factors: [Val<'a>; 3]) -> Option<Val<'a>> {
    let factors = factors[0].g.shuffled(factors);
    factors[0].with("Mul", factors[1])?.with("Mul", factors[2])
}

fn gelu(x: Val) -> Option<Val> {
    let g = x.g;
    require(x.is_float())?;
    let curve = match g.below(3) {
        0 => by(x, "Div", SQRT_2)?.unary("Erf"),
        1 => by(x, "Mul", FRAC_1_SQRT_2)?.unary(g.mostly("Erf", "Tanh")),
        _ => {
            let cube = if g.chance(0.5) { x.with("Pow", x.number(3.0)) } else { product([x; 3]) };
            by(x.with("Add", by(cube?, "Mul", 0.044715)?)?, "Mul", 0.797_884_560_8)?.unary("Tanh")
        }
    };
    product([g.mostly(x, x.partner()), by(curve?, "Add", 1.0)?, x.number(g.mostly(0.5, 0.6))])
}

fn hard(x: Val) -> Option<Val> {
    let g = x.g;
    require(x.is_float())?;
    let step = || clip(by(x, "Add", 3.0)?, Some(g.mostly(0.0, 1.0)), Some(g.mostly(6.0, 4.0)));
    let gate = match g.below(4) {
        0 => return by(x.with("Mul", step()?)?, "Div", 6.0),
        1 => by(step()?, "Mul", 1.0 / 6.0),
        2 => clip(by(by(x, "Mul", 0.2)?, "Add", 0.5)?, Some(0.0), Some(1.0)),
        _ => x.node("HardSigmoid").attr("alpha", g.mostly(1.0f32 / 6.0, 0.2)).one(),
    }?;
    if g.chance(0.6) { x.with("Mul", gate) } else { Some(gate) }
}

fn one_plus(x: Option<Val>) -> Option<Val> {
    x?.with("Add", x?.number(x?.g.mostly(1.0, 1.5)))
}

fn smooth(x: Val) -> Option<Val> {
    let (g, same) = (x.g, x.g.mostly(x, x.partner()));
    require(x.is_float())?;
    let softplus = || if g.chance(0.5) { x.unary("Softplus") } else { one_plus(x.unary("Exp"))?.unary("Log") };
    match g.below(6) {
        0 => same.with("Mul", x.unary("Sigmoid")?),
        1 => same.with("Mul", by(x, "Mul", 1.702)?.unary("Sigmoid")?),
        2 => same.with("Mul", softplus()?.unary("Tanh")?),
        3 => softplus(),
        4 => x.number(g.mostly(1.0, 2.0)).with("Div", one_plus(x.unary("Neg")?.unary("Exp"))?),
        _ => same.with("Div", one_plus(x.unary("Abs"))?),
    }
}

fn leaky(x: Val) -> Option<Val> {
    let g = x.g;
    require(x.is_float())?;
    let sloped = x.with("Mul", x.number(g.pick(&[0.1, 0.2, 1.5, -0.5])))?;
    if g.chance(0.5) {
        return x.with(g.mostly("Max", "Min"), sloped);
    }
    // With a threshold other than 0 the result jumps.
    let (threshold, sides) = (if x.is_exact() { g.mostly(0.0, 0.5) } else { 0.0 }, g.shuffled([x, sloped]));
    g.node("Where", &[x.with(g.pick(&["Greater", "Less"]), x.number(threshold))?, sides[0], sides[1]]).one()
}

pub(super) fn reduction(x: Val) -> Option<Val> {
    let (g, axes, keeps) = (x.g, some_axes(x)?, x.g.chance(0.6));
    let kinds =
        ["ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare"];
    let y = reduced(x, g.pick(if x.is_float() { &kinds } else { &kinds[..3] }), &axes, keeps)?;
    match g.chance(0.3) {
        true if keeps => squeeze(y, axes[0]),
        true => unsqueeze(y, axes[0].min(y.rank())),
        false => Some(y),
    }
}

fn reductions(x: Val) -> Option<Val> {
    let (g, axes) = (x.g, some_axes(x)?);
    let sum = |y| reduced(y, g.mostly("ReduceSum", "ReduceMax"), &axes, g.chance(0.5));
    let count = || axes.iter().map(|&axis| x.sizes()[axis]).product::<Option<usize>>().filter(|&count| count > 0);
    match g.below(if x.is_float() { 8 } else { 4 }) {
        0 => sum(x.unary("Abs")?),
        1 => sum(x.with("Mul", x)?),
        2 => by(sum(x)?, "Div", count()? as f64),
        3 => {
            let kind = g.pick(&["ReduceSum", "ReduceMax", "ReduceMean"]);
            let y = reduced(x, kind, &axes, g.chance(0.5))?;
            reduced(y, g.mostly(kind, "ReduceMin"), &some_axes(y)?, g.chance(0.5))
        }
        4 => sum(square(x)?)?.unary("Sqrt"),
        5 => sum(x.unary("Exp")?)?.unary("Log"),
        6 => sum(positive(x)?)?.unary("Log"),
        _ => x.with("Sub", reduced(x.unary("Exp")?, "ReduceSum", &axes, true)?.unary("Log")?),
    }
}

pub(super) fn softmax(x: Val) -> Option<Val> {
    let (g, axis) = (x.g, x.axis().filter(|_| x.is_float())?);
    let x = if g.chance(0.3) {
        x.with("Sub", reduced(x, "ReduceMax", &[g.mostly(axis, 0)], g.mostly(true, false))?)?
    } else {
        x
    };
    let y = x.node(g.pick(&["Softmax", "Softmax", "LogSoftmax"])).attr("axis", x.spell(axis)).one()?;
    // The logarithm of a subnormal number has few digits.
    let is_normal = |array: &Array| values(array).iter().all(|share| share.abs() > 1e-4);
    let takes_log = g.chance(0.3) && g.known.borrow()[y.id].arrays.iter().flatten().all(is_normal);
    takes_log.then(|| y.unary("Log")).flatten().or(Some(y))
}

fn spelled_softmax(x: Val) -> Option<Val> {
    let (g, axes) = (x.g, some_axes(x).filter(|_| x.is_float())?);
    let powers = if g.chance(0.5) { x.with("Sub", reduced(x, "ReduceMax", &axes, true)?)? } else { x }.unary("Exp")?;
    powers.with("Div", reduced(powers, "ReduceSum", &axes, g.mostly(true, false))?)
}
