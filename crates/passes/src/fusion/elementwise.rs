//! Short elementwise and logical patterns.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ElemType;

use super::norms::Norm;
use super::operands::{inverted, is_single_or_half, scalar, with_scalar};
use crate::framework::Patch;
use crate::matching::fed_by;

/// `x`, if `sum` is `1 + kind(x)` and only `node` reads it.
fn one_plus<'a>(node: NodeRef<'a>, sum: ValueRef<'a>, kind: &str) -> Option<ValueRef<'a>> {
    let add = fed_by(node, sum, "Add")?;
    let (term, _) = with_scalar(add).filter(|&(term, one)| one == 1.0 && is_single_or_half(term))?;
    term.made_by(kind)?.input(0)
}

pub(super) fn softplus(node: NodeRef) -> Option<Patch> {
    Patch::single(node, "Softplus", [one_plus(node, node.input(0)?, "Exp")?])
}

pub(super) fn sigmoid(node: NodeRef) -> Option<Patch> {
    Patch::single(node, "Sigmoid", [one_plus(node, inverted(node)?, "Exp")?.made_by("Neg")?.input(0)?])
}

pub(super) fn softsign(node: NodeRef) -> Option<Patch> {
    let [x, divisor] = node.operands()?;
    (one_plus(node, divisor, "Abs")? == x).then(|| Patch::single(node, "Softsign", [x]))?
}

pub(super) fn leaky_relu(node: NodeRef) -> Option<Patch> {
    let slope = |x, scaled| with_scalar(fed_by(node, scaled, "Mul")?).filter(|&(input, _)| input == x);
    let (x, alpha) = if node.kind() == "Max" {
        node.either_order(slope).filter(|&(_, alpha)| alpha > 0.0 && alpha <= 1.0)?
    } else {
        let [condition, then, otherwise] = node.operands()?;
        let test = condition.producer()?;
        let [x, zero] = test.operands().filter(|&[x, zero]| scalar(zero, x) == Some(0.0))?;
        let (positive, negative) = match test.kind() {
            "Greater" | "GreaterOrEqual" => (then, otherwise),
            "Less" | "LessOrEqual" => (otherwise, then),
            _ => return None,
        };
        slope(x, negative).filter(|&(_, alpha)| positive == x && zero.elem() == x.elem() && alpha > 0.0)?
    };
    node.require(is_single_or_half(x) && alpha.is_finite(), "runtimes have no LeakyRelu for this type or slope")?;
    let mut patch = Patch::new(node);
    let fused = patch.node("LeakyRelu", [x]).attr("alpha", alpha as f32).one();
    patch.finish(fused)
}

pub(super) fn reciprocal_operand(node: NodeRef) -> Option<Patch> {
    let over = |x, inverse| Some([x, inverted(node.feeder(inverse)?)?]);
    let norm = |inverse| Norm::around(inverted(node.feeder(inverse)?)?.producer()?);
    node.require(
        !node.inputs().filter_map(norm).any(|norm| norm.is_over_all_axes()),
        "ONNX Runtime would fuse this norm over all axes, and take its input for its gain",
    )?;
    let (kind, operands) = match node.operands()? {
        _ if node.kind() == "Mul" => ("Div", node.either_order(over)?),
        [x, inverse] => ("Mul", over(x, inverse)?),
    };
    Patch::single(node, kind, operands)
}

pub(super) fn or_equal(node: NodeRef) -> Option<Patch> {
    node.either_order(|strict, equal| {
        let strict = node.feeder(strict)?;
        let [c, d] = equal.made_by("Equal")?.operands()?;
        let [a, b] = strict.operands().filter(|&pair| pair == [c, d] || pair == [d, c])?;
        (node.opset() >= 12 && matches!(strict.kind(), "Less" | "Greater") && a.elem()? != ElemType::BF16)
            .then(|| Patch::single(node, &format!("{}OrEqual", strict.kind()), [a, b]))?
    })
}
