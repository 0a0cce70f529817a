//! Mathematical functions of one argument.

use super::elementwise::{map, map_costly, map_f64, row, unary};
use super::lanes::{Number, Real, output};
use super::{contents, fraction};
use crate::operator::{Eval, Infer, Magnitude, OpResult, Operator, Outputs, Traits};

pub(super) fn rows() -> Vec<Operator> {
    vec![
        row("Abs", abs_shape)
            .traits(Traits::WRAPS)
            .bf16_since(13)
            .eval(|cx| by_number!(cx.elem(0)?, T => map(cx, T::magnitude))),
        row("Neg", neg_shape)
            .traits(Traits::WRAPS | Traits::KEEPS_ZERO | Traits::LINEAR)
            .bf16_since(13)
            .eval(|cx| by_number!(cx.elem(0)?, T => map(cx, T::negated))),
        row("Sign", sign_shape)
            .since(9)
            .traits(Traits::DISCONTINUOUS | Traits::WRAPS)
            .bf16_since(13)
            .magnitude(Magnitude::Bounded)
            .eval(sign),
        row("Floor", floor_shape)
            .traits(Traits::DISCONTINUOUS)
            .bf16_since(13)
            .exact_inputs(0..1)
            .eval(|cx| map_f64(cx, &f64::floor)),
        row("Ceil", ceil_shape)
            .traits(Traits::DISCONTINUOUS)
            .bf16_since(13)
            .exact_inputs(0..1)
            .eval(|cx| map_f64(cx, &f64::ceil)),
        unary("Round")
            .since(11)
            .traits(Traits::DISCONTINUOUS)
            .bf16_since(22)
            .exact_inputs(0..1)
            .eval(|cx| map_f64(cx, &f64::round_ties_even)),
        unary("Reciprocal").bf16_since(13).eval(|cx| by_real!(cx.elem(0)?, T => map(cx, T::recip))),
        unary("Sqrt").bf16_since(13).eval(|cx| by_real!(cx.elem(0)?, T => map(cx, T::sqrt))),
        unary("Exp")
            .traits(Traits::NON_NEGATIVE)
            .bf16_since(13)
            .magnitude(Magnitude::Growing)
            .eval(|cx| by_real!(cx.elem(0)?, T => output(cx, map_costly(cx, T::exponential)?))),
        unary("Tanh")
            .traits(Traits::KEEPS_ZERO)
            .bf16_since(13)
            .magnitude(Magnitude::Bounded)
            .eval(|cx| by_real!(cx.elem(0)?, T => output(cx, map_costly(cx, T::hyperbolic_tangent)?))),
        unary("Erf")
            .since(9)
            .bf16_since(13)
            .magnitude(Magnitude::Bounded)
            .eval(|cx| by_real!(cx.elem(0)?, T => output(cx, map_costly(cx, T::error_function)?))),
        unary("Expm1").since(29).bf16_since(29).magnitude(Magnitude::Growing).eval(|cx| map_f64(cx, &libm::expm1)),
        unary("Log").bf16_since(13).magnitude(Magnitude::Bounded).eval(|cx| map_f64(cx, &libm::log)),
        unary("Log1p").since(29).bf16_since(29).eval(|cx| map_f64(cx, &libm::log1p)),
        unary("Sin")
            .since(7)
            .bf16_since(22)
            .magnitude(Magnitude::Bounded)
            .exact_inputs(0..1)
            .eval(|cx| map_f64(cx, &libm::sin)),
        unary("Cos")
            .since(7)
            .bf16_since(22)
            .magnitude(Magnitude::Bounded)
            .exact_inputs(0..1)
            .eval(|cx| map_f64(cx, &libm::cos)),
        unary("Tan").since(7).bf16_since(22).magnitude(Magnitude::Growing).eval(|cx| map_f64(cx, &libm::tan)),
        unary("Asin").since(7).bf16_since(22).eval(|cx| map_f64(cx, &libm::asin)),
        unary("Acos").since(7).bf16_since(22).eval(|cx| map_f64(cx, &libm::acos)),
        unary("Atan").since(7).bf16_since(22).magnitude(Magnitude::Bounded).eval(|cx| map_f64(cx, &libm::atan)),
        unary("Sinh").since(9).bf16_since(22).magnitude(Magnitude::Growing).eval(|cx| map_f64(cx, &libm::sinh)),
        unary("Cosh").since(9).bf16_since(22).magnitude(Magnitude::Growing).eval(|cx| map_f64(cx, &libm::cosh)),
        unary("Asinh").since(9).bf16_since(22).eval(|cx| map_f64(cx, &libm::asinh)),
        unary("Acosh").since(9).bf16_since(22).eval(|cx| map_f64(cx, &libm::acosh)),
        unary("Atanh").since(9).bf16_since(22).eval(|cx| map_f64(cx, &libm::atanh)),
    ]
}

fn abs_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    contents::derive_unwrapped(cx, &|x| Some(x[0].max(-x[0])))
}

fn neg_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    contents::derive(cx, &|x| Some(-x[0]))
}

fn sign_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    contents::derive_unwrapped(cx, &|x| Some(x[0].max(-1).min(1)))
}

fn floor_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    fraction::derive(cx, |x| Some(x[0].floor().into()))
}

fn ceil_shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    fraction::derive(cx, |x| Some(x[0].ceil().into()))
}

fn sign(cx: &mut Eval) -> Outputs {
    map_f64(cx, &|x| if x == 0.0 { 0.0 } else { x.signum() })
}
