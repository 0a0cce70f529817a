//! What a row says about floats: which types the operator has, and how it fares with few bits.

use std::ops::Range;

/// The first opsets in which an operator's float inputs and outputs can have one type together. `None` is never.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FloatForms {
    pub f16: Option<i64>,
    pub bf16: Option<i64>,
    pub f64: Option<i64>,
}

impl FloatForms {
    /// For ONNX Runtime's own operators whose GPU provider has FP16 kernels.
    pub(crate) const ONLY_F16: Self = Self { f16: Some(0), bf16: None, f64: None };
    pub(crate) const WITHOUT_BF16: Self = Self { f16: Some(0), bf16: None, f64: Some(0) };

    /// FP16 and FP64 in any opset, and BF16 from this one on.
    pub(crate) const fn bf16_since(opset: i64) -> Self {
        Self { bf16: Some(opset), ..Self::WITHOUT_BF16 }
    }

    pub(crate) const fn f16_since(self, opset: i64) -> Self {
        Self { f16: Some(opset), ..self }
    }

    pub(crate) const fn f64_since(self, opset: i64) -> Self {
        Self { f64: Some(opset), ..self }
    }

    pub(crate) const fn without_f64(self) -> Self {
        Self { f64: None, ..self }
    }
}

/// How large an operator's results, or the terms on the way to them, are beside its inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Magnitude {
    #[default]
    Ordinary,
    /// The results are of ordinary size whatever it reads.
    Bounded,
    /// The results grow much faster than the inputs.
    Growing,
    /// It adds up the entries along its `axes`.
    Sum,
    /// It adds them up too, but then scales the sum back down.
    ScaledSum,
    /// It gives each partial sum.
    RunningSum,
    /// It adds up squares.
    SumOfSquares,
}

/// All that a change of precision needs to know of an operator.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Numerics {
    /// By default there is only FP32. That is so for MeanVarianceNormalization, whose function body is FP32.
    pub forms: FloatForms,
    pub magnitude: Magnitude,
    /// The inputs that are FP32 whatever the type of the data is.
    pub fp32_inputs: Range<usize>,
    /// The outputs that are FP32 whatever the type of the data is.
    pub fp32_outputs: Range<usize>,
    /// The inputs that it needs to the last bit: angles, sizes, coordinates, and what becomes a whole number.
    pub exact_inputs: Range<usize>,
}
