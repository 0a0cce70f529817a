//! The two 16-bit types, and which operators have a form for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{NodeRef, Port};
use surgec_ir::{Dim, ElemType};

use crate::matching::among;

/// A 16-bit float type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Half {
    #[default]
    #[serde(alias = "fp16", alias = "FP16", alias = "f16")]
    Float16,
    #[serde(alias = "bf16", alias = "BF16")]
    Bfloat16,
}

/// The operators whose float inputs and outputs can change type together, by the first opset that allows BF16.
/// An operator that is not here is never converted, such as MeanVarianceNormalization, whose function body is FP32.
const BF16_SINCE: &[(i64, &str)] = &[
    (
        13,
        "Abs Add ArgMax ArgMin Cast Ceil Clip Concat DepthToSpace Div Dropout Equal Erf Exp Expand Flatten Floor Gather \
         GatherElements GatherND Gemm Greater Hardmax Identity IsNaN LRN Less Log LogSoftmax MatMul Max Mean \
         Min Mod Mul Neg NonZero Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum \
         ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize \
         ScatterElements ScatterND Sigmoid Sign Slice Softmax SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile \
         Transpose Unsqueeze",
    ),
    (14, "BatchNormalization CumSum Trilu"),
    (15, "CastLike"),
    (16, "GreaterOrEqual If LeakyRelu LessOrEqual PRelu Where"),
    (17, "LayerNormalization"),
    (18, "CenterCropPad Col2Im GroupNormalization"),
    (20, "AffineGrid ConstantOfShape Gelu IsInf"),
    (
        22,
        "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh DeformConv Elu GRU GlobalAveragePool \
         GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish InstanceNormalization LSTM LpNormalization LpPool \
         MaxPool MaxRoiPool MaxUnpool Mish RNN RoiAlign Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu",
    ),
    (23, "Attention RMSNormalization RotaryEmbedding"),
    (24, "Swish TensorScatter TopK"),
    (26, "CumProd"),
    (27, "CausalConvWithState LinearAttention"),
    (28, "Celu Compress Einsum OneHot ReverseSequence SwiGLU"),
    (29, "Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp"),
    (i64::MAX, "Scatter Shrink Upsample"),
];

impl Half {
    pub(super) fn elem(self) -> ElemType {
        if self == Self::Float16 { ElemType::F16 } else { ElemType::BF16 }
    }

    pub(super) fn label(self) -> &'static str {
        if self == Self::Float16 { "FP16" } else { "BF16" }
    }

    /// The largest finite number.
    pub(super) fn largest(self) -> f64 {
        if self == Self::Float16 { 65504.0 } else { 3.389_531_4e38 }
    }

    /// The smallest normal number. Hardware may take anything below it for zero.
    pub(super) fn smallest(self) -> f64 {
        if self == Self::Float16 { 1.0 / 16384.0 } else { f32::MIN_POSITIVE.into() }
    }

    /// The first opset in which ONNX defines an operator for this type.
    pub(super) fn first_opset(self, kind: &str) -> Option<i64> {
        let &(bf16, _) = BF16_SINCE.iter().find(|(_, list)| among(kind, list))?;
        Some(match (self, kind) {
            (Self::Bfloat16, _) => bf16,
            (_, "CumSum") => 14,
            (_, "IsInf") => 20,
            (_, "Celu") => 28,
            _ => 7,
        })
    }
}

/// Whether a port is FP32 whatever the type of the node's data is.
pub(super) fn is_always_fp32(kind: &str, port: Port) -> bool {
    matches!(
        (kind, port),
        ("Resize" | "Upsample" | "Dropout", Port::Input(1..))
            | ("OneHot", Port::Input(0 | 1))
            | ("LayerNormalization", Port::Output(1..))
    )
}

/// Whether a node is a convolution or matrix product, which is where 16 bits pay. An outer product is none: it is how
/// exporters multiply positions by frequencies.
pub(super) fn is_product(node: NodeRef) -> bool {
    let is_outer = || node.input(0).and_then(|left| left.shape()?.last().copied()) == Some(Dim::ONE);
    match node.kind() {
        "MatMul" => !is_outer(),
        "Einsum" => node.inputs().any(|input| input.rank().is_none_or(|rank| rank > 1)),
        kind => among(
            kind,
            "Conv ConvTranspose DeformConv Gemm GroupedMatMul Attention LinearAttention CausalConvWithState GRU LSTM RNN",
        ),
    }
}
