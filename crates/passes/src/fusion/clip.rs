//! Chains of Min, Max, Relu and Clip with scalar bounds.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Array, ElemType};

use super::operands::with_scalar;
use crate::framework::Patch;

/// Integers up to this size are exact in an `f64`.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// A node that keeps its input within `low..=high`. A missing bound is infinite.
pub(super) struct Clamp<'a> {
    input: ValueRef<'a>,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl<'a> Clamp<'a> {
    pub(super) fn of(node: NodeRef<'a>) -> Option<Self> {
        let bound = |name, index, missing| match node.call().floats_from(name, index).ok()?.as_deref() {
            None => Some(missing),
            Some(&[bound]) => Some(bound),
            Some(_) => None,
        };
        let (input, low, high) = match node.kind() {
            "Relu" => (node.input(0)?, 0.0, f64::INFINITY),
            "Max" => with_scalar(node).map(|(input, low)| (input, low, f64::INFINITY))?,
            "Min" => with_scalar(node).map(|(input, high)| (input, f64::NEG_INFINITY, high))?,
            "Clip" => (node.input(0)?, bound("min", 1, f64::NEG_INFINITY)?, bound("max", 2, f64::INFINITY)?),
            _ => return None,
        };
        (low <= high).then_some(Self { input, low, high })
    }
}

pub(super) fn clamp_chain(node: NodeRef) -> Option<Patch> {
    let inner = node.inputs().find_map(|input| Clamp::of(node.feeder(input)?).zip(Some(input)));
    let (inner, between) = inner?;
    let outer = Clamp::of(node)?;
    node.require(outer.input == between, "the inner clamp computes a bound, not the data")?;
    let [low, high] = [inner.low, inner.high].map(|bound| bound.clamp(outer.low, outer.high));
    let x = inner.input;
    let elem = inner.input.elem()?;
    let opset = node.opset();
    let is_exact = |bound: f64| bound.is_infinite() || bound.abs() < EXACT_INTEGERS;
    let has_clip = match elem {
        ElemType::F32 | ElemType::F16 => true,
        ElemType::F64 => opset >= 12,
        ElemType::I32 | ElemType::I64 => opset >= 12 && is_exact(low) && is_exact(high),
        _ => false,
    };
    node.require(has_clip, "there is no Clip for this type in this opset")?;
    node.require(node.output(0)?.fact().contents().is_none(), "it computes a size")?;
    let constant = |bound: f64| Array::from_values(elem, &[], vec![bound]).ok();
    let mut patch = Patch::new(node);
    // A Clip without one bound would cut infinities off there.
    let fused = match (low == f64::NEG_INFINITY, high == f64::INFINITY) {
        (false, true) if low == 0.0 && elem.is_float() => patch.op("Relu", [x]),
        (false, true) if opset >= 8 => patch.op("Max", (x, constant(low)?)),
        (true, _) if opset >= 8 && high.is_finite() => patch.op("Min", (x, constant(high)?)),
        (true, true) => x.into(),
        _ if opset < 11 => patch.node("Clip", [x]).attr("min", low as f32).attr("max", high as f32).one(),
        _ => patch.op("Clip", (x, constant(low)?, constant(high)?)),
    };
    patch.finish(fused)
}
