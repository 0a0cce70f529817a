//! Identities of booleans and of Where.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ElemType;

use crate::framework::{Patch, Rule};

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("double-negation", "Not(Not(x)) = x", double_negation).on(&["Not"]),
        Rule::new("negated-comparison", "Not(Less(a, b)) = GreaterOrEqual(a, b), for integers", negated_comparison)
            .on(&["Not"]),
        Rule::new("neutral-boolean", "And(x, true) = Or(x, false) = And(x, x) = x", neutral).on(&["And", "Or", "Xor"]),
        Rule::new("decided-where", "Where(true, a, b) = Where(c, a, a) = a", decided_where).on(&["Where"]),
        Rule::new("negated-condition", "Where(Not(c), a, b) = Where(c, b, a)", negated_condition).on(&["Where"]),
    ]
}

/// Puts `value` in the node's place, unless the node broadcasts it.
fn forward(node: NodeRef, value: ValueRef) -> Option<Patch> {
    node.require(value.same_shape(node.output(0)?), "another operand may broadcast the result")?;
    Patch::forward(node, value)
}

fn double_negation(node: NodeRef) -> Option<Patch> {
    Patch::forward(node, node.input(0)?.made_by("Not")?.input(0)?)
}

fn negated_comparison(node: NodeRef) -> Option<Patch> {
    let comparison = node.input(0).filter(|input| input.use_count() == 1)?.producer()?;
    let opposite = match comparison.kind() {
        "Less" => "GreaterOrEqual",
        "Greater" => "LessOrEqual",
        "LessOrEqual" => "Greater",
        "GreaterOrEqual" => "Less",
        _ => return None,
    };
    let operands @ [first, _] = comparison.operands()?;
    node.require(matches!(first.elem()?, ElemType::I32 | ElemType::I64), "NaN fails both comparisons")?;
    node.require(node.opset() >= 12, "the opset has no such comparison")?;
    Patch::single(node, opposite, operands)
}

fn neutral(node: NodeRef) -> Option<Patch> {
    let neutral = f64::from(node.kind() == "And");
    node.either_order(|x, other| {
        (other.uniform() == Some(neutral) || (x == other && node.kind() != "Xor")).then(|| forward(node, x))?
    })
}

fn decided_where(node: NodeRef) -> Option<Patch> {
    let [condition, yes, no] = node.operands()?;
    forward(node, if yes == no || condition.uniform()? != 0.0 { yes } else { no })
}

fn negated_condition(node: NodeRef) -> Option<Patch> {
    let [condition, yes, no] = node.operands()?;
    Patch::single(node, "Where", [condition.made_by("Not")?.input(0)?, no, yes])
}
