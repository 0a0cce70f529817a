//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use surgec_ir::{Dim, ElemType, Lane};

use super::elementwise::{binary, map, map_costly, map_f64, pairs, row, unary};
use super::lanes::{Number, Real, output};
use super::{contents, fraction};
use crate::operator::{Call, Eval, FloatForms, Infer, Magnitude, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{expect_count, same_elem};
use crate::ops::costs::per_output;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let gated = |kind, shape| Operator::new(kind, shape).inputs(2..=2).cost(per_output);
    vec![
        row("Relu", relu_shape)
            .traits(Traits::HOMOGENEOUS | Traits::EPILOGUE | Traits::NON_NEGATIVE | Traits::KEEPS_ZERO)
            .bf16_since(13)
            .eval(|cx| by_number!(cx.elem(0)?, T => map(cx, |x: T| x.greater(T::ZERO)))),
        row("Clip", clip_shape)
            .inputs(1..=3)
            .traits(Traits::EPILOGUE | Traits::PER_ELEMENT | Traits::CHOOSES)
            .bf16_since(13)
            .eval(|cx| by_number!(cx.elem(0)?, T => clip::<T>(cx))),
        binary("PRelu", prelu_shape)
            .traits(Traits::HOMOGENEOUS | Traits::EPILOGUE)
            .bf16_since(16)
            .eval(|cx| by_number!(cx.elem(0)?, T => output(cx, pairs(cx, leaky::<T>)?))),
        unary("LeakyRelu")
            .traits(Traits::HOMOGENEOUS | Traits::EPILOGUE | Traits::KEEPS_ZERO)
            .bf16_since(16)
            .eval(|cx| by_real!(cx.elem(0)?, T => leaky_relu::<T>(cx))),
        unary("Sigmoid")
            .traits(Traits::NON_NEGATIVE)
            .bf16_since(13)
            .magnitude(Magnitude::Bounded)
            .eval(|cx| by_real!(cx.elem(0)?, T => output(cx, map_costly(cx, T::sigmoid)?))),
        unary("HardSigmoid")
            .traits(Traits::NON_NEGATIVE)
            .bf16_since(22)
            .magnitude(Magnitude::Bounded)
            .eval(|cx| by_real!(cx.elem(0)?, T => hard_sigmoid::<T>(cx))),
        unary("HardSwish")
            .since(14)
            .traits(Traits::EPILOGUE)
            .bf16_since(22)
            .eval(|cx| by_real!(cx.elem(0)?, T => hard_swish::<T>(cx))),
        unary("Swish").since(24).bf16_since(24).eval(|cx| by_real!(cx.elem(0)?, T => gate(cx, swish::<T>(cx)?))),
        gated("SwiGLU", gated_shape)
            .since(28)
            .bf16_since(28)
            .eval(|cx| by_real!(cx.elem(0)?, T => gate(cx, swish::<T>(cx)?))),
        row("Gelu", |cx| uses_tanh(cx).and_then(|_| cx.same_shape()))
            .since(20)
            .traits(Traits::EPILOGUE)
            .bf16_since(20)
            .eval(|cx| by_real!(cx.elem(0)?, T => gate(cx, gelu::<T>(cx)?))),
        gated("GeGLU", |cx| uses_tanh(cx).and_then(|_| gated_shape(cx)))
            .since(29)
            .bf16_since(29)
            .eval(|cx| by_real!(cx.elem(0)?, T => gate(cx, gelu::<T>(cx)?))),
        unary("Elu").bf16_since(22).eval(|cx| exponential_unit(cx, attribute(cx, "alpha", 1.0), 1.0)),
        unary("Selu")
            .bf16_since(22)
            .eval(|cx| exponential_unit(cx, attribute(cx, "alpha", 1.673_263_2), attribute(cx, "gamma", 1.050_701))),
        unary("Celu").since(12).floats(FloatForms::bf16_since(28).f16_since(28).f64_since(28)).eval(celu),
        unary("ThresholdedRelu").since(10).traits(Traits::DISCONTINUOUS).bf16_since(22).eval(thresholded_relu),
        unary("Shrink")
            .since(9)
            .traits(Traits::FALLIBLE | Traits::DISCONTINUOUS)
            .floats(FloatForms::WITHOUT_BF16)
            .eval(shrink),
        unary("Softplus").bf16_since(22).eval(|cx| map_f64(cx, &softplus)),
        unary("Softsign").bf16_since(22).magnitude(Magnitude::Bounded).eval(|cx| map_f64(cx, &|x| x / (1.0 + x.abs()))),
        unary("Mish").since(18).bf16_since(22).eval(|cx| map_f64(cx, &|x| x * libm::tanh(softplus(x)))),
    ]
}

fn attribute<T: Lane>(cx: &Call, name: &str, default: f32) -> T {
    T::from_f64(cx.float(name).unwrap_or(default).into())
}

fn relu_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    contents::derive_unwrapped(cx, &|x| Some(x[0].max(0)))
}

fn clip_shape(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..cx.input_count())?;
    expect_count(cx, 1, 1)?;
    expect_count(cx, 2, 1)?;
    cx.same_shape()?;
    let (elem, has_min, has_max) = (cx.elem(0)?, cx.has_input(1), cx.has_input(2));
    if cx.opset() < 11 {
        return Ok(());
    }
    fraction::derive(cx, |x| {
        let raised = if has_min { x[0].picked(x[1], Dim::max)? } else { x[0] };
        if has_max { raised.picked(*x.last()?, Dim::min) } else { Some(raised) }
    })?;
    contents::derive(cx, &|operands| {
        let operand = |index: usize| contents::unwrapped(operands[index], elem);
        let raised = if has_min { operand(0)?.max(operand(1)?) } else { operand(0)? };
        Some(if has_max { raised.min(operand(2)?) } else { raised })
    })
}

/// A bound that is left out is the type's last finite value, so it clips an infinity.
fn clip<T: Number>(cx: &Eval) -> Outputs {
    let finite = |largest: f64| (T::from_f64(-largest), T::from_f64(largest));
    let (least, most) = match cx.elem(0)? {
        ElemType::F16 => finite(half::f16::MAX.into()),
        ElemType::BF16 => finite(half::bf16::MAX.into()),
        ElemType::F64 if cx.opset() >= 11 => finite(f64::MAX),
        ElemType::F32 | ElemType::F64 => finite(f32::MAX.into()),
        other => T::extremes(other),
    };
    let bound = |name, index| -> OpResult<Option<T>> {
        Ok(cx.scalar(index)?.or(cx.float(name).map(|bound| T::from_f64(bound.into()))))
    };
    let (low, high) = (bound("min", 1)?.unwrap_or(least), bound("max", 2)?.unwrap_or(most));
    map(cx, |x: T| {
        let raised = if x < low { low } else { x };
        if raised > high { high } else { raised }
    })
}

fn prelu_shape(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..cx.input_count())?;
    let (data, slope) = (cx.shape(0)?, cx.shape(1).unwrap_or_default());
    // The spec lets only the slope broadcast, but ONNX Runtime stretches the data too.
    let shape = cx.broadcast(&data, &slope)?;
    cx.set_shape(0, shape);
    Ok(())
}

fn leaky<T: Number>(x: T, slope: T) -> T {
    if x < T::ZERO { x.times(slope) } else { x }
}

fn leaky_relu<T: Real>(cx: &Eval) -> Outputs {
    let slope: T = attribute(cx, "alpha", 0.01);
    map(cx, |x| leaky(x, slope))
}

fn ramp<T: Real>(x: T, alpha: T, beta: T) -> T {
    (alpha * x + beta).lesser(T::ONE).greater(T::ZERO)
}

fn hard_sigmoid<T: Real>(cx: &Eval) -> Outputs {
    let (alpha, beta): (T, T) = (attribute(cx, "alpha", 0.2), attribute(cx, "beta", 0.5));
    map(cx, |x| ramp(x, alpha, beta))
}

fn hard_swish<T: Real>(cx: &Eval) -> Outputs {
    map(cx, |x: T| x * ramp(x, T::from_f64(1.0 / 6.0), T::from_f64(0.5)))
}

fn gated_shape(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..cx.input_count())?;
    let gate = cx.shape(0).or_else(|_| cx.shape(1))?;
    let linear = cx.shape(1).unwrap_or_else(|_| gate.clone());
    require!(gate.len() == linear.len(), "the shapes {gate:?} and {linear:?} must be equal");
    let shape: Vec<Dim> = gate.into_iter().zip(linear).map(|(a, b)| cx.unify(a, b)).collect::<OpResult<_>>()?;
    cx.set_shape(0, shape);
    Ok(())
}

/// The output of an activation, multiplied by input 1 if there is one.
fn gate<T: Real>(cx: &Eval, mut activated: Vec<T>) -> Outputs {
    if let Some(linear) = cx.optional(1)? {
        activated.iter_mut().zip(linear.values::<T>()?.iter()).for_each(|(gate, &value)| *gate = *gate * value);
    }
    output(cx, activated)
}

fn swish<T: Real>(cx: &Eval) -> OpResult<Vec<T>> {
    let alpha: T = attribute(cx, "alpha", 1.0);
    map_costly(
        cx,
        #[inline(always)]
        |x: T| x * (alpha * x).sigmoid(),
    )
}

fn uses_tanh(cx: &Call) -> OpResult<bool> {
    match cx.text("approximate").unwrap_or("none") {
        "none" => Ok(false),
        "tanh" => Ok(true),
        other => Err(OpError::Invalid(format!("`approximate` is {other:?}, not \"none\" or \"tanh\""))),
    }
}

fn gelu<T: Real>(cx: &Eval) -> OpResult<Vec<T>> {
    let [half, root_half, scale, cubic] =
        [0.5, FRAC_1_SQRT_2, FRAC_2_SQRT_PI * FRAC_1_SQRT_2, 0.044_715].map(T::from_f64);
    if uses_tanh(cx)? {
        map_costly(
            cx,
            #[inline(always)]
            |x: T| half * x * (T::ONE + (scale * (x + cubic * x * x * x)).hyperbolic_tangent()),
        )
    } else {
        map_costly(
            cx,
            #[inline(always)]
            |x: T| half * x * (T::ONE + (x * root_half).error_function()),
        )
    }
}

fn exponential_unit(cx: &Eval, alpha: f64, gamma: f64) -> Outputs {
    map_f64(cx, &|x| gamma * if x < 0.0 { alpha * libm::expm1(x) } else { x })
}

fn celu(cx: &mut Eval) -> Outputs {
    let alpha: f64 = attribute(cx, "alpha", 1.0);
    map_f64(cx, &|x| x.greater(0.0) + (alpha * libm::expm1(x / alpha)).lesser(0.0))
}

fn thresholded_relu(cx: &mut Eval) -> Outputs {
    let alpha: f64 = attribute(cx, "alpha", 1.0);
    map_f64(cx, &|x| if x > alpha { x } else { 0.0 })
}

fn shrink(cx: &mut Eval) -> Outputs {
    let (threshold, bias): (f64, f64) = (attribute(cx, "lambd", 0.5), attribute(cx, "bias", 0.0));
    map_f64(cx, &|x| match x {
        _ if x < -threshold => x + bias,
        _ if x > threshold => x - bias,
        _ => 0.0,
    })
}

fn softplus(x: f64) -> f64 {
    x.greater(0.0) + libm::log1p(libm::exp(-x.abs()))
}
