//! Activations and norms: as their standard operator where the opset has it, and spelled out.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use surgec_ir::ElemType;

use super::Term;
use crate::operator::{OpResult, normal_axis};

impl Term<'_> {
    /// GELU, exact or by its approximation with tanh.
    pub fn gelu(self, tanh: bool) -> Self {
        match self.expansion.has("Gelu") {
            true => self.apply("Gelu", &[], &[("approximate", if tanh { "tanh" } else { "none" }.into())]),
            false => self.spelled_gelu(tanh),
        }
    }

    /// GELU in the form that runtimes recognize.
    pub fn spelled_gelu(self, tanh: bool) -> Self {
        let gate = match tanh {
            true => ((self + self.binary("Pow", 3.0) * 0.044715) * FRAC_2_PI.sqrt()).unary("Tanh"),
            false => (self / SQRT_2).unary("Erf"),
        };
        self * (gate + 1.0) * 0.5
    }

    /// `x * Sigmoid(alpha * x)`.
    pub fn swish(self, alpha: f32) -> Self {
        self * self.scaled(alpha.into()).unary("Sigmoid")
    }

    /// Layer normalization over the last axis.
    pub fn layer_norm(self, scale: Self, bias: Option<Self>, epsilon: f32) -> OpResult<Self> {
        if self.expansion.has("LayerNormalization") {
            let others: Vec<_> = [scale].into_iter().chain(bias).collect();
            return Ok(self.apply("LayerNormalization", &others, &[("epsilon", epsilon.into())]));
        }
        let [normal, ..] = self.standardized(-1, epsilon, true)?;
        Ok((normal * scale).plus(bias))
    }

    /// Root-mean-square normalization over the axes from `axis` on.
    pub fn rms_norm(self, scale: Self, axis: i64, epsilon: f32) -> OpResult<Self> {
        if self.expansion.has("RMSNormalization") && self.elem() == scale.elem() {
            return Ok(self.apply("RMSNormalization", &[scale], &[("axis", axis.into()), ("epsilon", epsilon.into())]));
        }
        let [normal, ..] = self.standardized(axis, epsilon, false)?;
        Ok(normal.cast(scale.elem()) * scale)
    }

    /// The value divided by its deviation over the axes from `axis` on, then its mean and that deviation. The last
    /// two are at least FP32, since squares overflow FP16.
    pub fn standardized(self, axis: i64, epsilon: f32, centred: bool) -> OpResult<[Self; 3]> {
        let count =
            if axis < 0 { axis.saturating_neg() } else { (self.rank()? - normal_axis(axis, self.rank()?)?) as i64 };
        crate::require!(count <= surgec_ir::limits::RANK as i64, "there is no axis {axis}");
        let axes: Vec<i64> = (-count..0).collect();
        let wide = if self.elem() == ElemType::F64 { self } else { self.cast(ElemType::F32) };
        let mean = if centred { wide.reduce("ReduceMean", &axes, true) } else { wide.number(0.0) };
        let offset = if centred { wide - mean } else { wide };
        let deviation =
            (offset.binary("Pow", 2.0).reduce("ReduceMean", &axes, true) + f64::from(epsilon)).unary("Sqrt");
        Ok([(offset / deviation).cast(self.elem()), mean, deviation])
    }
}
