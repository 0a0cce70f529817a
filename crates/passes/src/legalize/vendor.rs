//! ONNX Runtime's own operators, and those of older exporters. Their rows in the operator table say what they are in standard ones.

use super::integer_products::{MAY_TIP, RUNS_IN_FLOAT};
use super::repair::{Case, Repair, expanded};
use crate::framework::Patch;

pub(super) fn repairs() -> Vec<Repair> {
    let repair = |name, summary, kinds| Repair::patching(name, summary, kinds, defined).rounding();
    vec![
        repair(
            "vendor-gelu",
            "BiasGelu(x, b) = Gelu(x + b), and likewise the others of its family",
            "com.microsoft::Gelu com.microsoft::BiasGelu com.microsoft::FastGelu com.microsoft::QuickGelu com.microsoft::BiasSplitGelu",
        ),
        repair(
            "vendor-norm",
            "SkipLayerNormalization(x, skip) = LayerNormalization(x + skip), and likewise with RMSNormalization",
            "com.microsoft::SkipLayerNormalization com.microsoft::SkipSimplifiedLayerNormalization SimplifiedLayerNormalization",
        ),
        repair(
            "vendor-embedding",
            "EmbedLayerNormalization is look-ups, their sum and a norm",
            "com.microsoft::EmbedLayerNormalization",
        ),
        repair(
            "vendor-product",
            "a fused MatMul, Conv or Gemm is the standard one, with what was fused into it",
            "com.microsoft::FusedMatMul com.microsoft::FusedConv com.microsoft::FusedGemm",
        ),
        repair(
            "vendor-attention",
            "attention is MatMul, a mask, Softmax and MatMul",
            "com.microsoft::Attention com.microsoft::MultiHeadAttention com.microsoft::GroupQueryAttention",
        ),
        repair("vendor-rotary", "a rotary embedding is products with its tables", "com.microsoft::RotaryEmbedding"),
        repair(
            "vendor-packed-weights",
            "MatMulNBits(x, w) = MatMul(x, DequantizeLinear(w))",
            "com.microsoft::MatMulNBits",
        ),
        repair(
            "vendor-packed-table",
            "GatherBlockQuantized(w, i) = Gather(DequantizeLinear(w), i)",
            "com.microsoft::GatherBlockQuantized",
        ),
        repair("legacy-scaling", "ImageScaler, Affine and Scale are Mul and Add", "Affine ImageScaler Scale"),
        repair("erfc-by-erf", "Erfc(x) = 1 - Erf(x)", "Erfc").costing("results below 1e-7 lose their digits"),
        repair(
            "vendor-integer-product",
            "a product of integers that gives floats is a product of floats",
            "com.microsoft::DynamicQuantizeMatMul com.microsoft::MatMulIntegerToFloat",
        )
        .costing(RUNS_IN_FLOAT),
        repair(
            "vendor-quantized-operator",
            "QLinearAdd(a, b) = QuantizeLinear(DequantizeLinear(a) + DequantizeLinear(b)), and so on",
            "com.microsoft::QGemm com.microsoft::QLinearAdd com.microsoft::QLinearMul com.microsoft::QLinearSigmoid \
             com.microsoft::QLinearLeakyRelu com.microsoft::QLinearAveragePool com.microsoft::QLinearGlobalAveragePool \
             com.microsoft::QLinearConcat",
        )
        .lossy()
        .costing(MAY_TIP),
    ]
}

fn defined(Case { node, .. }: Case) -> Option<Patch> {
    expanded(node, node.operator()?.definition()?)
}
