//! Activations that multiply their input by a gate: GELU, Swish, Mish and HardSwish.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use surgec_analysis::NodeRef;
use surgec_ir::ElemType;

use super::clip::Clamp;
use super::formula::{Composition, Cubic, Formula};
use super::operands::is_single_or_half;
use crate::framework::{Operand, Patch};
use crate::matching::fed_by;

const NOTHING: Cubic = [0.0; 4];
const X: Cubic = [0.0, 1.0, 0.0, 0.0];

/// The GELU around an Erf or a Tanh. Both are odd, so the signs inside and outside may be flipped together.
pub(super) fn find_gelu(core: NodeRef<'_>) -> Option<Composition<'_>> {
    let slope = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let inner = if core.kind() == "Erf" { [0.0, FRAC_1_SQRT_2, 0.0, 0.0] } else { [0.0, slope, 0.0, slope * 0.044715] };
    core.follower()?;
    let signed = |found: &Composition, sign: f64| {
        let outer = Formula { plain: X.map(|term| term / 2.0), gated: X.map(|term| sign * term / 2.0) };
        found.is(inner.map(|term| sign * term), outer)
    };
    let (found, _sign) = Composition::around(core, |found| [1.0, -1.0].into_iter().find(|&sign| signed(found, sign)))?;
    Some(found)
}

/// `x * Sigmoid(alpha * x)`, and that alpha.
pub(super) fn find_swish(core: NodeRef<'_>) -> Option<(Composition<'_>, f64)> {
    core.follower()?;
    Composition::around(core, |found| {
        let [_, alpha, ..] = found.inner.plain;
        found.is([0.0, alpha, 0.0, 0.0], Formula { plain: NOTHING, gated: X }).then_some(alpha)
    })
}

fn replacing(core: NodeRef, found: &Composition, emit: impl FnOnce(&mut Patch) -> Operand) -> Option<Patch> {
    let mut patch = Patch::new(core);
    let fused = emit(&mut patch);
    patch.replace(found.output, fused);
    Some(patch)
}

pub(super) fn gelu(core: NodeRef) -> Option<Patch> {
    core.require(core.opset() >= 20, "Gelu needs opset 20")?;
    let found = find_gelu(core)?;
    core.require(found.x.elem()? != ElemType::F64, "runtimes have no Gelu in double precision")?;
    replacing(core, &found, |patch| {
        let gelu = patch.node("Gelu", [found.x]);
        if core.kind() == "Tanh" { gelu.attr("approximate", "tanh") } else { gelu }.one()
    })
}

pub(super) fn swish(core: NodeRef) -> Option<Patch> {
    // ONNX Runtime has no kernel for it, and finds its function body only in the opset that brought it.
    core.require(core.opset() == 24, "Swish runs only in opset 24")?;
    core.require(is_single_or_half(core.input(0)?), "runtimes have no Swish for this type")?;
    let (found, alpha) = find_swish(core)?;
    replacing(core, &found, |patch| patch.node("Swish", [found.x]).attr("alpha", alpha as f32).one())
}

pub(super) fn mish(core: NodeRef) -> Option<Patch> {
    let x = fed_by(core, core.input(0)?, "Softplus")?.input(0)?;
    let product =
        core.follower().filter(|product| product.kind() == "Mul" && product.inputs().any(|input| input == x))?;
    core.require(core.opset() >= 18, "Mish needs opset 18")?;
    core.require(is_single_or_half(x), "runtimes have no Mish for this type")?;
    let mut patch = Patch::new(core);
    let fused = patch.op("Mish", [x]);
    patch.replace(product.output(0)?, fused);
    Some(patch)
}

/// `HardSigmoid<alpha, beta>(x)`, times `x` if it gates.
struct HardGate {
    alpha: f64,
    beta: f64,
    gates: bool,
}

fn find_hard_gate(core: NodeRef<'_>, gates: bool) -> Option<(Composition<'_>, HardGate)> {
    core.require(is_single_or_half(core.input(0)?), "runtimes have no HardSigmoid for this type")?;
    // The core is `clamp(gain * argument + offset, low, high)`.
    let (gain, offset, low, high) = match core.kind() {
        "Clip" => Clamp::of(core).map(|clamp| (1.0, 0.0, clamp.low, clamp.high))?,
        _ => (core.float("alpha").unwrap_or(0.2).into(), core.float("beta").unwrap_or(0.5).into(), 0.0, 1.0),
    };
    Composition::around(core, |found| {
        // The argument is `a*x + b`, and the result `(p + q*core) * x^power`.
        let power = usize::from(gates);
        let [b, a, ..] = found.inner.plain;
        let p = found.outer.plain[power];
        let q = found.outer.gated[power];
        let mut outer = Formula::default();
        outer.plain[power] = p;
        outer.gated[power] = q;
        // Far from 0, the first test alone would let the lower end be off by much of the range.
        let spans_unit =
            found.is_near(-p, q * low) && found.is_near(p + q * high, 1.0) && found.is_near(q * (high - low), 1.0);
        // Only a factor such as 1/6 is written roughly. Any other end just short of 1 is there to stay short of it.
        let is_rough = gates || (high - low > 1.0 && (high - low).fract() == 0.0);
        let reaches_one = is_rough || (p + q * high - 1.0).abs() < f64::from(f32::EPSILON) / 4.0;
        let gate = HardGate { alpha: q * gain * a, beta: q * (gain * b + offset) + p, gates };
        (spans_unit && reaches_one && found.is([b, a, 0.0, 0.0], outer)).then_some(gate)
    })
}

pub(super) fn hard_swish(core: NodeRef) -> Option<Patch> {
    core.require(core.opset() >= 14, "HardSwish needs opset 14")?;
    let (found, gate) = find_hard_gate(core, true)?;
    core.require(
        found.is_near(gate.alpha, 1.0 / 6.0) && found.is_near(gate.beta, 0.5),
        "its gate has another slope or offset than HardSwish's",
    )?;
    replacing(core, &found, |patch| patch.op("HardSwish", [found.x]))
}

pub(super) fn hard_sigmoid(core: NodeRef) -> Option<Patch> {
    let (found, gate) = find_hard_gate(core, true).or_else(|| find_hard_gate(core, false))?;
    let (alpha, beta) = (gate.alpha as f32, gate.beta as f32);
    core.require(found.nodes.len() > 1 + usize::from(gate.gates), "it would save no node")?;
    core.require(alpha.is_normal() && beta.is_finite(), "its slope or offset does not fit in a float")?;
    replacing(core, &found, |patch| {
        let sigmoid = patch.node("HardSigmoid", [found.x]).attr("alpha", alpha);
        // OpenCV takes any product with a HardSigmoid that spells out 1/6 and 1/2 for the HardSwish of its input.
        let sigmoid = if beta == 0.5 && !gate.gates { sigmoid } else { sigmoid.attr("beta", beta) }.one();
        if gate.gates { patch.op("Mul", (found.x, sigmoid)) } else { sigmoid }
    })
}
