//! Arithmetic on two or more tensors that broadcast.

use surgec_ir::Dim;

use super::elementwise::{binary, broadcast_shape, map, pairs, row, same_type, zip};
use super::lanes::{Number, Real, output};
use super::{contents, fraction};
use crate::operator::{Call, Cost, Eval, Infer, Magnitude, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::MANY;
use crate::require;

/// The evaluator that applies a method of [`Number`] to two inputs.
macro_rules! pairwise {
    ($method:ident) => {
        |cx| by_number!(cx.elem(0)?, T => output(cx, pairs(cx, T::$method)?))
    };
}

pub(super) fn rows() -> Vec<Operator> {
    let variadic =
        |kind, shape| row(kind, shape).inputs(1..=MANY).traits(Traits::COMMUTATIVE).bf16_since(13).cost(fold_cost);
    vec![
        binary("Add", sum_shape)
            .traits(Traits::COMMUTATIVE | Traits::EPILOGUE | Traits::WRAPS | Traits::KEEPS_ZERO)
            .bf16_since(13)
            .eval(pairwise!(plus)),
        binary("Sub", sub_shape).traits(Traits::WRAPS | Traits::KEEPS_ZERO).bf16_since(13).eval(pairwise!(minus)),
        binary("Mul", mul_shape).traits(Traits::COMMUTATIVE | Traits::WRAPS).bf16_since(13).eval(pairwise!(times)),
        binary("Div", div_shape).traits(Traits::FALLIBLE | Traits::WRAPS).bf16_since(13).eval(div),
        binary("Mod", mod_shape)
            .since(10)
            .traits(Traits::FALLIBLE | Traits::DISCONTINUOUS | Traits::WRAPS)
            .bf16_since(13)
            .exact_inputs(0..2)
            .eval(modulo),
        binary("Pow", pow_shape).traits(Traits::FALLIBLE).bf16_since(13).magnitude(Magnitude::Growing).eval(pow),
        variadic("Sum", sum_shape).eval(|cx| by_number!(cx.elem(0)?, T => output(cx, fold(cx, T::plus)?))),
        variadic("Min", |cx| extreme_shape(cx, Dim::min))
            .traits(Traits::CHOOSES)
            .eval(|cx| by_number!(cx.elem(0)?, T => output(cx, fold(cx, T::lesser)?))),
        variadic("Max", |cx| extreme_shape(cx, Dim::max))
            .traits(Traits::CHOOSES)
            .eval(|cx| by_number!(cx.elem(0)?, T => output(cx, fold(cx, T::greater)?))),
        variadic("Mean", same_type).eval(|cx| by_real!(cx.elem(0)?, T => mean::<T>(cx))),
    ]
}

fn fold_cost(cx: &Call) -> OpResult<Cost> {
    Ok(Cost::flops(cx.output_elements(0)? * (cx.input_count() - usize::from(cx.kind() != "Mean"))))
}

fn sum_shape(cx: &mut Infer) -> OpResult {
    same_type(cx)?;
    fraction::derive(cx, |x| if let [a, b] = x { a.plus(*b) } else { None })?;
    contents::derive(cx, &|x| Some(x.iter().copied().sum()))
}

fn sub_shape(cx: &mut Infer) -> OpResult {
    same_type(cx)?;
    fraction::derive(cx, |x| x[0].minus(x[1]))?;
    contents::derive(cx, &|x| Some(x[0] - x[1]))
}

fn mul_shape(cx: &mut Infer) -> OpResult {
    same_type(cx)?;
    fraction::derive(cx, |x| x[0].times(x[1]))?;
    contents::derive(cx, &|x| Some(x[0] * x[1]))
}

fn div_shape(cx: &mut Infer) -> OpResult {
    same_type(cx)?;
    fraction::derive(cx, |x| x[0].over(x[1]))?;
    contents::derive_unwrapped(cx, &|x| contents::truncated_quotient(x[0], x[1]))
}

fn mod_shape(cx: &mut Infer) -> OpResult {
    same_type(cx)?;
    if cx.flag("fmod") {
        contents::derive_unwrapped(cx, &|x| Some(x[0] - contents::truncated_quotient(x[0], x[1])? * x[1]))
    } else {
        contents::derive_unwrapped(cx, &|x| Some(x[0].modulo(x[1])))
    }
}

fn pow_shape(cx: &mut Infer) -> OpResult {
    broadcast_shape(cx)?;
    let exponent = cx.constant(1).ok().filter(|exponent| exponent.len() == 1).and_then(|tensor| tensor.to_vec::<f64>());
    match (0..=4).find(|&small| exponent.as_deref() == Some(&[small as f64])) {
        Some(small) => {
            // Runtimes compute a power in floats, so it does not wrap as a product does.
            let elem = cx.elem(0)?;
            contents::derive(cx, &|x| contents::unwrapped(std::iter::repeat_n(x[0], small).product(), elem))
        }
        None => Ok(()),
    }
}

fn extreme_shape(cx: &mut Infer, pick: fn(Dim, Dim) -> Dim) -> OpResult {
    same_type(cx)?;
    fraction::derive(cx, |x| x[1..].iter().try_fold(x[0], |best, &next| best.picked(next, pick)))?;
    contents::derive_unwrapped(cx, &|x| x.iter().copied().reduce(pick))
}

fn require_divisor(cx: &Eval) -> OpResult {
    let divides_integers = !cx.elem(1)?.is_float() && !cx.array(0)?.is_empty();
    require!(!divides_integers || !cx.array(1)?.values::<i64>()?.contains(&0), "it divides an integer by zero");
    Ok(())
}

fn div(cx: &mut Eval) -> Outputs {
    require_divisor(cx)?;
    by_number!(cx.elem(0)?, T => output(cx, pairs(cx, T::over)?))
}

fn modulo(cx: &mut Eval) -> Outputs {
    require_divisor(cx)?;
    let truncates = cx.flag("fmod");
    by_number!(cx.elem(0)?, T => {
        let rest: fn(T, T) -> T = if truncates { T::remainder } else { floored_remainder };
        output(cx, pairs(cx, rest)?)
    })
}

/// The remainder with the divisor's sign, even if it is zero.
fn floored_remainder<T: Number>(a: T, b: T) -> T {
    match a.remainder(b) {
        rest if rest == T::ZERO && b < T::ZERO => T::ZERO.negated(),
        rest if rest == T::ZERO => T::ZERO,
        rest if (rest < T::ZERO) != (b < T::ZERO) => rest.plus(b),
        rest => rest,
    }
}

fn pow(cx: &mut Eval) -> Outputs {
    let elem = cx.elem(0)?;
    let Some((least, most)) = elem.int_range() else { return by_real!(elem, T => real_pow::<T>(cx)) };
    let power = |base: i64, exponent: f64| match u32::try_from(exponent as i64) {
        Ok(whole) if f64::from(whole) == exponent => base.checked_pow(whole),
        _ => Some(libm::pow(base as f64, exponent)).filter(|power| power.abs() < most as f64).map(|power| power as i64),
    };
    let powers =
        pairs(cx, power)?.into_iter().map(|power| power.filter(|&power| (least..=most).contains(&power.into())));
    let powers: Option<Vec<i64>> = powers.collect();
    output(cx, powers.ok_or_else(|| OpError::Unsupported(format!("a power is outside the range of {elem}")))?)
}

fn real_pow<T: Real>(cx: &Eval) -> Outputs {
    match *cx.array(1)?.values::<f64>()? {
        [2.0] => map(cx, |x: T| x * x),
        [3.0] => map(cx, |x: T| x * x * x),
        _ => output(cx, pairs(cx, libm::pow)?),
    }
}

/// Combines all inputs from the left.
fn fold<T: Number>(cx: &Eval, combine: fn(T, T) -> T) -> OpResult<Vec<T>> {
    let shape = cx.output_sizes(0)?;
    let mut folded = cx.array(0)?.broadcast_to(&shape)?.values()?.into_owned();
    for array in &cx.arrays()?[1..] {
        folded = zip((&folded, &shape), (&array.values()?, array.shape()), &shape, combine);
    }
    Ok(folded)
}

fn mean<T: Real>(cx: &Eval) -> Outputs {
    let count = T::from_u64(cx.input_count() as u64);
    output(cx, fold(cx, T::plus)?.into_iter().map(|sum| sum / count).collect())
}
