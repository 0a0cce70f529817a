//! The float types, and which operators have a form for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{NodeRef, Port};
use surgec_ir::{Dim, ElemType};

use crate::matching::among;

/// A float type that models compute in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum FloatType {
    #[default]
    #[serde(alias = "fp16", alias = "FP16", alias = "f16")]
    Float16,
    #[serde(alias = "bf16", alias = "BF16")]
    Bfloat16,
    #[serde(alias = "fp32", alias = "FP32", alias = "f32", alias = "float")]
    Float32,
    #[serde(alias = "fp64", alias = "FP64", alias = "f64", alias = "double")]
    Float64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Conversion {
    pub(super) from: FloatType,
    pub(super) to: FloatType,
}

impl Conversion {
    /// Whether the new type holds every value of the old.
    pub(super) fn is_widening(self) -> bool {
        self.to.elem().bits() > self.from.elem().bits()
    }
}

/// ONNX Runtime's own operators for which its GPU provider has FP16 kernels.
const VENDOR_FP16: &str = "Attention BiasGelu BiasSplitGelu EmbedLayerNormalization FastGelu FusedMatMul \
    GatherBlockQuantized Gelu GroupQueryAttention MatMulNBits MultiHeadAttention QuickGelu RotaryEmbedding \
    SkipLayerNormalization SkipSimplifiedLayerNormalization";

/// The operators whose float inputs and outputs can change type together, by the first opset that allows BF16.
/// An operator that is not here only ever becomes FP32, such as MeanVarianceNormalization, whose function body is FP32.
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
    (19, "DequantizeLinear QuantizeLinear"),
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

impl FloatType {
    pub(super) const ALL: [Self; 4] = [Self::Float16, Self::Bfloat16, Self::Float32, Self::Float64];

    pub(super) fn elem(self) -> ElemType {
        match self {
            Self::Float16 => ElemType::F16,
            Self::Bfloat16 => ElemType::BF16,
            Self::Float32 => ElemType::F32,
            Self::Float64 => ElemType::F64,
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Float16 => "FP16",
            Self::Bfloat16 => "BF16",
            Self::Float32 => "FP32",
            Self::Float64 => "FP64",
        }
    }

    /// The largest finite number.
    pub(super) fn largest(self) -> f64 {
        match self {
            Self::Float16 => 65504.0,
            Self::Bfloat16 => 3.389_531_4e38,
            Self::Float32 => f32::MAX.into(),
            Self::Float64 => f64::MAX,
        }
    }

    /// The smallest normal number. Hardware may take anything below it for zero.
    pub(super) fn smallest(self) -> f64 {
        match self {
            Self::Float16 => 1.0 / 16384.0,
            Self::Bfloat16 | Self::Float32 => f32::MIN_POSITIVE.into(),
            Self::Float64 => f64::MIN_POSITIVE,
        }
    }

    /// The first opset in which an operator has this type.
    pub(super) fn first_opset(self, kind: &str) -> Option<i64> {
        let is_vendor_fp16 = kind == "SimplifiedLayerNormalization"
            || kind.strip_prefix("com.microsoft::").is_some_and(|name| among(name, VENDOR_FP16));
        match self {
            // Every operator has FP32, but one reads the bits themselves.
            Self::Float32 => return (kind != "BitCast").then_some(0),
            Self::Float16 if is_vendor_fp16 => return Some(0),
            _ => {}
        }
        let &(bf16, _) = BF16_SINCE.iter().find(|(_, list)| among(kind, list))?;
        match (self, kind) {
            (Self::Bfloat16, _) => (bf16 < i64::MAX).then_some(bf16),
            (Self::Float64, "RotaryEmbedding" | "CausalConvWithState" | "LinearAttention") => None,
            (Self::Float64, "QuantizeLinear" | "DequantizeLinear") => None,
            (_, "QuantizeLinear" | "DequantizeLinear") => Some(19),
            (Self::Float16, "CumSum") => Some(14),
            (Self::Float16, "IsInf") => Some(20),
            (_, "Celu") => Some(28),
            _ => Some(7),
        }
    }
}

/// Whether a port is FP32 whatever the type of the node's data is.
pub(super) fn is_always_fp32(kind: &str, port: Port) -> bool {
    matches!(
        (kind, port),
        ("Resize" | "Upsample" | "Dropout", Port::Input(1..))
            | ("OneHot", Port::Input(0 | 1))
            | ("LayerNormalization" | "SimplifiedLayerNormalization", Port::Output(1..))
            | ("com.microsoft::SkipLayerNormalization", Port::Output(1 | 2))
            | ("com.microsoft::SkipSimplifiedLayerNormalization", Port::Output(1 | 2))
    )
}

/// Whether a node is a convolution or matrix product, which is where 16 bits pay. An outer product is none: it is how
/// exporters multiply positions by frequencies.
pub(super) fn is_product(node: NodeRef) -> bool {
    let is_outer = || node.input(0).and_then(|left| left.shape()?.last().copied()) == Some(Dim::ONE);
    match node.kind() {
        "MatMul" => !is_outer(),
        "Einsum" => node.inputs().any(|input| input.rank().is_none_or(|rank| rank > 1)),
        "com.microsoft::Attention"
        | "com.microsoft::FusedMatMul"
        | "com.microsoft::GroupQueryAttention"
        | "com.microsoft::MatMulNBits"
        | "com.microsoft::MultiHeadAttention" => true,
        kind => among(
            kind,
            "Conv ConvTranspose DeformConv Gemm GroupedMatMul Attention LinearAttention CausalConvWithState GRU LSTM RNN",
        ),
    }
}
