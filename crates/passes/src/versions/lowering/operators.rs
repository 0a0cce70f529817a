//! Operators that the older opset lacks, in those that it may have.

use surgec_analysis::{Expand, Expansion, NodeRef, OpError, OpResult, Term, normal_axis};
use surgec_ir::ElemType;

use crate::framework::Patch;
use crate::legalize::{expand, repair_by};

/// The node in other operators. The opset may lack those too, but none leads back to this one.
pub(super) fn spelled_out(node: NodeRef) -> Option<Patch> {
    let repair = match node.kind() {
        "AffineGrid" => "affine-grid",
        "Attention" => "spelled-attention",
        "BitShift" => "bit-shift",
        "BitwiseAnd" => "bitwise-mask",
        "BitwiseNot" => "bitwise-not",
        "CastLike" => "explicit-cast",
        "CenterCropPad" => "crop-and-pad",
        "DFT" => "dft-by-matrix",
        "DequantizeLinear" => "emulated-dequantization",
        "Det" => "small-determinant",
        "Einsum" => "einsum-as-products",
        "Expm1" | "Log1p" => "near-zero-series",
        "GeGLU" | "Gelu" | "HardSwish" | "Mish" | "SwiGLU" | "Swish" => "spelled-activation",
        "GridSample" => "sample-by-gathers",
        "GroupNormalization" => "groups-as-instances",
        "LayerNormalization" | "RMSNormalization" => "spelled-norm",
        "QuantizeLinear" => "emulated-quantization",
        "RotaryEmbedding" => "spelled-rotary",
        "STFT" => "stft-by-convolution",
        "Trilu" => "triangle-by-mask",
        _ => return expand(node, own_spelling(node.kind()).or_else(|| node.operator()?.definition())?),
    };
    repair_by(repair, node)
}

fn own_spelling(kind: &str) -> Option<Expand> {
    Some(match kind {
        "CausalConvWithState" => causal_convolution,
        "Celu" => celu,
        "GreaterOrEqual" | "LessOrEqual" => or_equal,
        "IsInf" => is_infinite,
        "Mod" => remainder,
        "Range" => range,
        "Round" => round,
        "TensorScatter" => cache_update,
        "ThresholdedRelu" => thresholded,
        _ => return None,
    })
}

fn causal_convolution(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let weights = e.term(1)?;
    let dilation = e.int("dilation").unwrap_or(1);
    let history = (weights.fixed(2)? - 1).saturating_mul(dilation);
    let padded = match e.optional(3) {
        Some(past) => past.concat(&[x], 2),
        None => x.binary("Pad", e.vector(&[0, 0, history, 0, 0, 0])),
    };
    let operands: Vec<Term> = [weights].into_iter().chain(e.optional(2)).collect();
    let attributes = [("group", weights.fixed(0)?.into()), ("dilations", [dilation].into())];
    let sum = padded.apply("Conv", &operands, &attributes);
    e.give(1, if history == 0 { padded.slice(2, 0, 0) } else { padded.slice(2, -history, i64::MAX) })?;
    e.give(0, if e.text("activation").is_some_and(|name| name != "none") { sum.swish(1.0) } else { sum })
}

fn celu(e: &Expansion) -> OpResult {
    let alpha = f64::from(e.float("alpha").unwrap_or(1.0));
    e.only_if(alpha > 0.0, "its `alpha` is not positive")?;
    let x = e.term(0)?;
    e.give(0, if alpha == 1.0 { x.unary("Elu") } else { (x / alpha).unary("Elu") * alpha })
}

fn or_equal(e: &Expansion) -> OpResult {
    let (a, b) = (e.term(0)?, e.term(1)?);
    let [strict, opposite] = if e.kind() == "LessOrEqual" { ["Less", "Greater"] } else { ["Greater", "Less"] };
    // Every comparison with NaN is false.
    match a.elem().is_float() {
        true => e.give(0, a.binary(strict, b).binary("Or", a.binary("Equal", b))),
        false => e.give(0, a.binary(opposite, b).unary("Not")),
    }
}

fn is_infinite(e: &Expansion) -> OpResult {
    let x = e.term(0)?.cast(if e.elem(0)? == ElemType::F64 { ElemType::F64 } else { ElemType::F32 });
    let greatest = if x.elem() == ElemType::F64 { f64::MAX } else { f32::MAX.into() };
    let bound = |side: &str| if e.int(side) == Some(0) { f64::INFINITY } else { greatest };
    let above = x.binary("Greater", bound("detect_positive"));
    e.give(0, above.binary("Or", x.binary("Less", -bound("detect_negative"))))
}

fn remainder(e: &Expansion) -> OpResult {
    let (a, b) = (e.term(0)?, e.term(1)?);
    e.only_if(a.elem().is_signed_int(), "it is not on signed integers")?;
    let truncated = a - a / b * b;
    if e.flag("fmod") {
        return e.give(0, truncated);
    }
    let signs_differ = (truncated.unary("Sign") * b.unary("Sign")).binary("Less", 0.0);
    e.give(0, (truncated + b).where_(signs_differ, truncated))
}

/// The positions of the ones in a vector of ones count up.
fn range(e: &Expansion) -> OpResult {
    let [start, limit, step] = [e.term(0)?, e.term(1)?, e.term(2)?];
    let count = match start.elem().is_float() {
        true => ((limit - start) / step).unary("Ceil").cast(ElemType::I64),
        false => ((limit - start + step - step.unary("Sign")) / step).cast(ElemType::I64),
    };
    let count = count.where_(count.binary("Greater", 0.0), 0.0).reshape(&[1]);
    let places = e.numbers(ElemType::F32, &[], vec![1.0]).binary("Expand", count).unary("NonZero").squeeze(&[0]);
    e.give(0, places.cast(start.elem()) * step + start)
}

/// A half goes to the even neighbour.
fn round(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let below = x.unary("Floor");
    let fraction = x - below;
    let is_odd = (below - (below * 0.5).unary("Floor") * 2.0).binary("Greater", 0.5);
    let is_odd_half = is_odd.binary("And", fraction.binary("Less", 0.5).unary("Not"));
    e.give(0, below + fraction.binary("Greater", 0.5).binary("Or", is_odd_half).cast(x.elem()))
}

fn cache_update(e: &Expansion) -> OpResult {
    let (cache, update) = (e.term(0)?, e.term(1)?);
    let rank = cache.rank()? as i64;
    let axis = normal_axis(e.int("axis").unwrap_or(-2), rank as usize)? as i64;
    let offsets = update.size(axis).count_up().unsqueeze(&(1..rank - axis).collect::<Vec<_>>());
    let mut places = offsets.plus(e.optional(2).map(|starts| starts.unsqueeze(&(1..rank).collect::<Vec<_>>())));
    match e.text("mode").unwrap_or("linear") {
        "circular" => places = places.binary("Mod", cache.size(axis)),
        "linear" => {}
        other => return Err(OpError::Unsupported(format!("its mode is `{other}`"))),
    }
    let places = places.binary("Expand", update.unary("Shape"));
    e.give(0, cache.apply("ScatterElements", &[places, update], &[("axis", axis.into())]))
}

fn thresholded(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    e.give(0, x.where_(x.binary("Greater", f64::from(e.float("alpha").unwrap_or(1.0))), 0.0))
}
