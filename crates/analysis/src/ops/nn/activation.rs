//! The activation functions that recurrent operators name in their attributes.

use super::kernel::{Real, sigmoid};
use crate::operator::{Call, OpError, OpResult};
use crate::require;

#[derive(Clone, Copy)]
pub(super) enum GateFunction {
    Relu,
    Tanh,
    Sigmoid,
    Softsign,
    Softplus,
    LeakyRelu(f32),
    ThresholdedRelu(f32),
    Elu(f32),
    Affine(f32, f32),
    ScaledTanh(f32, f32),
    HardSigmoid(f32, f32),
}

impl GateFunction {
    /// The functions of all directions. Only those that take an alpha or a beta use one up.
    pub(super) fn list(call: &Call, defaults: &[&str], directions: usize) -> OpResult<Vec<Self>> {
        let names: Vec<String> = match call.texts("activations").filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned()).collect(),
            None => defaults.repeat(directions).into_iter().map(String::from).collect(),
        };
        let needed = defaults.len() * directions;
        require!(names.len() >= needed, "`activations` has {} entries, not {needed}", names.len());
        let [mut alphas, mut betas] =
            ["activation_alpha", "activation_beta"].map(|name| call.floats(name).unwrap_or_default().iter().copied());
        let each = names.iter().map(|name| {
            // For these ONNX Runtime takes 0, where the spec has 1 or names no default.
            let given = |value: Option<f32>| {
                value.ok_or_else(|| OpError::Unsupported(format!("runtimes differ on the defaults of {name}")))
            };
            Ok(match name.to_ascii_lowercase().as_str() {
                "relu" => Self::Relu,
                "tanh" => Self::Tanh,
                "sigmoid" => Self::Sigmoid,
                "softsign" => Self::Softsign,
                "softplus" => Self::Softplus,
                "leakyrelu" => Self::LeakyRelu(alphas.next().unwrap_or(0.01)),
                "thresholdedrelu" => Self::ThresholdedRelu(given(alphas.next())?),
                "elu" => Self::Elu(alphas.next().unwrap_or(1.0)),
                "affine" => Self::Affine(given(alphas.next())?, given(betas.next())?),
                "scaledtanh" => Self::ScaledTanh(given(alphas.next())?, given(betas.next())?),
                "hardsigmoid" => Self::HardSigmoid(alphas.next().unwrap_or(0.2), betas.next().unwrap_or(0.5)),
                _ => return Err(OpError::Invalid(format!("{name:?} is no activation"))),
            })
        });
        each.collect()
    }

    pub(super) fn apply<T: Real>(self, x: T) -> T {
        let (zero, one) = (T::zero(), T::one());
        match self {
            Self::Relu => x.max(zero),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => sigmoid(x),
            Self::Softsign => x / (one + x.abs()),
            Self::Softplus => x.max(zero) + (-x.abs()).exp().ln_1p(),
            Self::LeakyRelu(alpha) if x < zero => T::of(alpha) * x,
            Self::ThresholdedRelu(alpha) if x <= T::of(alpha) => zero,
            Self::Elu(alpha) if x < zero => T::of(alpha) * x.exp_m1(),
            Self::LeakyRelu(_) | Self::ThresholdedRelu(_) | Self::Elu(_) => x,
            Self::Affine(alpha, beta) => T::of(alpha) * x + T::of(beta),
            Self::ScaledTanh(alpha, beta) => T::of(alpha) * (T::of(beta) * x).tanh(),
            Self::HardSigmoid(alpha, beta) => (T::of(alpha) * x + T::of(beta)).max(zero).min(one),
        }
    }
}
