//! The float types, and which operators have a form for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{NodeRef, Numerics, Port, Traits};
use surgec_ir::{Dim, ElemType};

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

    /// The first opset in which a node's operator has this type.
    pub(super) fn first_opset(self, node: NodeRef) -> Option<i64> {
        let forms = numerics(node).forms;
        match self {
            Self::Float16 => forms.f16,
            Self::Bfloat16 => forms.bf16,
            // Every operator has FP32, but one reads the bits themselves.
            Self::Float32 => (node.kind() != "BitCast").then_some(0),
            Self::Float64 => forms.f64,
        }
    }
}

/// What the row of a node's operator says about floats. That holds before the operator's first opset too, which is
/// where ONNX Runtime's optimizer leaves LayerNormalization.
pub(super) fn numerics(node: NodeRef) -> Numerics {
    let row = node.operator().or_else(|| node.view().operators().get(node.kind()));
    row.map(|row| row.numerics().clone()).unwrap_or_default()
}

/// Whether a port is FP32 whatever the type of the node's data is.
pub(super) fn is_always_fp32(node: NodeRef, port: Port) -> bool {
    match port {
        Port::Input(index) => numerics(node).fp32_inputs.contains(&index),
        Port::Output(index) => numerics(node).fp32_outputs.contains(&index),
    }
}

/// Whether a node is a convolution or matrix product, which is where 16 bits pay. An outer product is none: it is how
/// exporters multiply positions by frequencies.
pub(super) fn is_product(node: NodeRef) -> bool {
    let is_outer = || node.input(0).and_then(|left| left.shape()?.last().copied()) == Some(Dim::ONE);
    match node.kind() {
        "MatMul" => !is_outer(),
        "Einsum" => node.inputs().any(|input| input.rank().is_none_or(|rank| rank > 1)),
        _ => node.is(Traits::PRODUCT),
    }
}
