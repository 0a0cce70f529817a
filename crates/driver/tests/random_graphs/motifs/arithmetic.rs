//! Chains and trees of elementwise arithmetic.

use super::{Motif, require};
use crate::builder::Val;
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] =
    &[chain, chain, chain, bounds, terms, common_factor, quotient, activation, variadic, power];

pub(super) fn with_constant(x: Val) -> Option<Val> {
    match x.g.below(9) {
        0 | 1 => x.with("Add", x.operand(Numbers::Any)),
        2 => x.with("Sub", x.operand(Numbers::Any)),
        3 => x.operand(Numbers::Any).with("Sub", x),
        4..7 => x.with("Mul", x.operand(Numbers::Any)),
        7 => x.with("Div", x.operand(Numbers::NonZero)),
        _ => x.unary("Neg"),
    }
}

pub(super) fn chain(x: Val) -> Option<Val> {
    (0..1 + x.g.below(4)).try_fold(x, |x, _| with_constant(x))
}

fn perhaps_chain(x: Val) -> Option<Val> {
    (0..x.g.below(3)).try_fold(x, |x, _| with_constant(x))
}

pub(super) fn clip(x: Val, low: Option<f64>, high: Option<f64>) -> Option<Val> {
    let (mut node, bound) = (x.node("Clip"), |bound| x.g.filled(x.elem(), &[], bound));
    for (name, limit) in [("min", low), ("max", high)] {
        node = match limit {
            Some(limit) if x.g.opset < 11 => node.attr(name, limit as f32),
            _ => node.input(limit.map(bound)),
        };
    }
    node.one()
}

fn bounds(x: Val) -> Option<Val> {
    let g = x.g;
    require(x.is_float() || g.opset >= 12)?;
    let limit = || g.chance(0.8).then(|| g.pick(&[-2.0, -1.0, 0.0, 0.5, 1.0, 6.0]));
    (0..1 + g.below(3)).try_fold(x, |x, _| match g.below(7) {
        0 if x.is_float() => x.unary("Relu"),
        1 => clip(x, limit(), limit()),
        2 => with_constant(x),
        3 | 4 => {
            x.with(g.pick(&["Max", "Min"]), x.number(limit().unwrap_or(g.pick(&[f64::INFINITY, f64::NEG_INFINITY]))))
        }
        _ => x.with(g.pick(&["Max", "Min"]), x.operand(Numbers::Any)),
    })
}

pub(super) fn terms(x: Val) -> Option<Val> {
    let other = x.g.pick(&[x, x.partner(), x.partner()]);
    perhaps_chain(perhaps_chain(x)?.with(x.g.pick(&["Add", "Add", "Sub", "Mul"]), perhaps_chain(other)?)?)
}

/// A value that is safe to divide by.
pub(super) fn positive(x: Val) -> Option<Val> {
    x.unary("Abs")?.with("Add", x.operand(Numbers::Positive))
}

fn common_factor(x: Val) -> Option<Val> {
    let (g, y) = (x.g, x.partner());
    let (kind, z) = if g.chance(0.6) { ("Mul", x.partner()) } else { ("Div", positive(x.partner())?) };
    let z = if g.chance(0.3) { x.operand(Numbers::NonZero) } else { z };
    x.with(kind, z)?.with(g.pick(&["Add", "Sub"]), y.with(g.mostly(kind, "Mul"), z)?)
}

fn quotient(x: Val) -> Option<Val> {
    let (g, divisor) = (x.g, positive(x.partner())?);
    let inverse =
        || if x.is_float() && g.chance(0.5) { divisor.unary("Reciprocal") } else { x.number(1.0).with("Div", divisor) };
    perhaps_chain(match g.below(3) {
        0 => x.operand(Numbers::Any).with("Div", divisor)?,
        1 => x.with(g.pick(&["Mul", "Div"]), inverse()?)?,
        _ => perhaps_chain(x)?.with("Div", divisor.with("Mul", x.operand(Numbers::NonZero))?)?,
    })
}

pub(super) fn activation(x: Val) -> Option<Val> {
    let kinds = ["Relu", "Relu", "Tanh", "Sigmoid", "Abs", "Neg", "LeakyRelu", "Identity", "Dropout", "Sin"];
    x.unary(x.g.pick(if x.is_float() { &kinds } else { &kinds[4..6] }))
}

fn variadic(x: Val) -> Option<Val> {
    require(x.is_float())?;
    let inputs = [x, x.g.pick(&[x.partner(), x.operand(Numbers::Any)]), x.operand(Numbers::Any)];
    x.g.node(x.g.pick(&["Sum", "Mean", "Max", "Min"]), &inputs[..1 + x.g.below(3)]).one()
}

fn power(x: Val) -> Option<Val> {
    require(x.is_float())?;
    let base = if x.g.chance(0.5) { x } else { positive(x)? };
    base.with("Pow", x.number(x.g.pick(if base.id == x.id { &[1.0, 2.0, 3.0] } else { &[0.0, 0.5, -0.5, -1.0] })))
}
