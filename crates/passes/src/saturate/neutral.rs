//! Operands that change nothing.

use surgec_analysis::{NodeRef, Traits, ValueRef};

use crate::framework::Patch;
use crate::fusion::RuntimePatterns;

/// The input that the node hands on if `is_neutral` holds for its constant's one number and it does not broadcast.
fn unchanged(node: NodeRef, patterns: &RuntimePatterns, is_neutral: impl Fn(f64, ValueRef) -> bool) -> Option<Patch> {
    let [a, b] = node.operands()?;
    let commutes = node.is(Traits::COMMUTATIVE);
    let (x, constant) = if commutes && b.stored().is_none() { (b, a) } else { (a, b) };
    let tensor = constant.stored()?;
    node.require(is_neutral(constant.uniform()?, x), "its constant changes the input")?;
    let is_scalar = tensor.len() == 1 && tensor.rank() <= x.rank().unwrap_or(0);
    node.require(is_scalar || node.output(0)?.same_shape(x), "the constant may enlarge the input")?;
    patterns.spare(node)?;
    Patch::forward(node, x)
}

pub(super) fn neutral_operand(node: NodeRef, patterns: &RuntimePatterns) -> Option<Patch> {
    unchanged(node, patterns, |number, x| match node.kind() {
        "Mul" | "Div" | "Pow" => number == 1.0,
        "Max" => number == f64::NEG_INFINITY,
        "Min" => number == f64::INFINITY,
        // In floats -0 + 0 is 0, so only the other zero leaves every bit.
        kind => number == 0.0 && (x.elem().is_some_and(|x| x.is_int()) || number.is_sign_negative() != (kind == "Sub")),
    })
}

pub(super) fn zero_addend(node: NodeRef, patterns: &RuntimePatterns) -> Option<Patch> {
    unchanged(node, patterns, |number, _| number == 0.0)
}
