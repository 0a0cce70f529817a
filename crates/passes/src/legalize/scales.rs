//! Symmetric weights whose scales are not all positive, as ONNX Runtime's 4-bit quantizer makes them.

use surgec_analysis::{RefusalKind, ValueRef};
use surgec_ir::{Array, Tensor, TensorError};

use super::repair::{Case, Repair};
use crate::framework::{Operand, Patch};

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "positive-scales",
            "DequantizeLinear(w, -s) = DequantizeLinear(-w, s)",
            "DequantizeLinear",
            |case| positive_scales(case, false),
        ),
        Repair::patching(
            "split-weights",
            "where -w does not fit its type, it is the sum of two tensors that do",
            "DequantizeLinear",
            |case| positive_scales(case, true),
        )
        .rounding()
        .costing("the weights stay quantized in blocks, but take twice the bytes and two products"),
    ]
}

/// Which scale each weight has.
#[derive(Clone, Copy)]
struct Blocks {
    /// The length of the quantized axis, and how many weights follow each of its entries.
    length: usize,
    run: usize,
    /// 0 if each entry of the axis has one scale.
    size: usize,
}

impl Blocks {
    fn scale_of(self, at: usize) -> usize {
        let (outer, entry, inner) = (at / self.run / self.length, at / self.run % self.length, at % self.run);
        match self.size {
            0 => entry,
            size => (outer * self.length.div_ceil(size) + entry / size) * self.run + inner,
        }
    }

    /// Each weight times the sign of its scale.
    fn signed(self, weights: &Array, scales: &Array) -> Result<Vec<f32>, TensorError> {
        let scales = scales.values::<f32>()?;
        let sign = |at: usize| match scales[if scales.len() == 1 { 0 } else { self.scale_of(at) }] {
            0.0 => 0.0,
            scale => scale.signum(),
        };
        Ok(weights.values::<f32>()?.iter().enumerate().map(|(at, weight)| weight * sign(at)).collect())
    }
}

fn positive_scales(Case { node, refusals, .. }: Case, may_split: bool) -> Option<Patch> {
    let is_about_sign = |kind: &RefusalKind| {
        matches!(kind, RefusalKind::InputValue(1) | RefusalKind::Requirement("positive-or-4-bit-scales"))
    };
    node.require(refusals.iter().all(|refusal| is_about_sign(&refusal.kind)), "more than its scales is refused")?;
    let (weights, scales) = (node.input(0)?, node.input(1)?);
    let (stored, factors) = (weights.stored()?, scales.stored()?);
    let (least, most) = stored.elem().int_range()?;
    node.require(least < 0 && stored.elem().bits() <= 8 && !stored.is_empty(), "its weights are not small and signed")?;
    node.require(node.input(2).is_none_or(|zero| zero.uniform() == Some(0.0)), "it has a zero point")?;
    let blocks = match node.call().axis(1) {
        Ok(axis) if factors.len() > 1 => Blocks {
            length: stored.shape()[axis],
            run: stored.shape()[axis + 1..].iter().product(),
            size: node.int("block_size").unwrap_or(0).try_into().ok()?,
        },
        _ => Blocks { length: 1, run: 1, size: 0 },
    };
    let loaded = factors.load().ok()?;
    let values = loaded.values::<f32>().ok()?;
    node.require(values.iter().all(|scale| scale.is_finite()), "a scale is not finite")?;
    let most = most as f32;
    let overflows = blocks.signed(&stored.load().ok()?, &loaded).ok()?.iter().any(|&weight| weight > most);
    node.require(overflows == may_split, "whether its negated weights fit their type calls for the other repair")?;

    let mut patch = Patch::new(node);
    let magnitudes = values.iter().map(|&scale| if scale == 0.0 { 1.0 } else { scale.abs() }).collect();
    let magnitudes = patch.weight(scales, Array::from_values(factors.elem(), factors.shape(), magnitudes).ok()?.into());
    let dequantized = |patch: &mut Patch, share: fn(f32, f32) -> f32| {
        let elem = stored.elem();
        let tensor = Tensor::deferred(elem, stored.shape(), vec![stored.clone(), factors.clone()], move |arrays| {
            let signed = blocks.signed(&arrays[0], &arrays[1])?;
            Array::from_values(elem, arrays[0].shape(), signed.into_iter().map(|weight| share(weight, most)).collect())
        });
        let tensor = patch.weight(weights, tensor.ok()?);
        Some(patch.copy(node).input(0, tensor).input(1, magnitudes).input(2, Operand::ABSENT).one())
    };
    let fitting = dequantized(&mut patch, f32::min)?;
    if !overflows {
        return patch.finish(fitting);
    }
    let excess = dequantized(&mut patch, |weight, most| (weight - most).max(0.0))?;
    // A target multiplies by quantized weights only if their DequantizeLinear feeds the product itself.
    let floats: ValueRef = node.output(0)?;
    let Some(product) = node.follower().filter(|user| user.kind() == "MatMul" && user.input(1) == Some(floats)) else {
        let sum = patch.op("Add", [fitting, excess]);
        return patch.finish(sum);
    };
    patch.place_at(surgec_ir::Position::Before(product.id()));
    let products = [fitting, excess].map(|weights| patch.copy(product).input(1, weights).one());
    let sum = patch.op("Add", products);
    patch.replace(product.output(0)?, sum);
    Some(patch)
}
