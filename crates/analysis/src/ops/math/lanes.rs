//! Arithmetic on the four lane types, and the choice of one for an element type.

use std::ops::{Add, Div, Mul, Neg, Sub};

use surgec_ir::{Array, ElemType, Lane};
use surgec_kernels::approximate;

use crate::operator::{Eval, OpError, OpResult, Outputs};

/// Output 0, with the type and the shape that the shape rule gave it.
pub(super) fn output<T: Lane>(cx: &Eval, values: Vec<T>) -> Outputs {
    let elem = cx.output_elem(0)?;
    if T::ELEM.is_float() && elem.is_int() {
        require_defined(&values, elem)?;
    }
    Ok(vec![Array::from_values(elem, &cx.output_sizes(0)?, values)?.into()])
}

/// The spec leaves a float outside an integer type's range undefined. For the types narrower than a byte, runtimes
/// disagree about fractions too. Below the range of int64, processors agree on the least value, and T5's
/// position buckets convert `Log(0)`.
pub(super) fn require_defined<T: Lane>(floats: &[T], to: ElemType) -> OpResult {
    let (least, most) = to.int_range().unwrap_or_default();
    let least = if to == ElemType::I64 { i128::MIN } else { least };
    let defined = |x: f64| !x.is_nan() && (least..=most).contains(&(x as i128)) && (to.bits() >= 8 || x.fract() == 0.0);
    match floats.iter().find(|x| !defined(x.to_f64())) {
        Some(x) => Err(OpError::Unsupported(format!("the conversion of {x:?} to {to} is undefined"))),
        None => Ok(()),
    }
}

/// Runs `$body` with `$lane` as the float type that holds `$elem`.
macro_rules! by_real {
    ($elem:expr, $lane:ident => $body:expr) => {
        if $crate::ops::math::lanes::fits_f32($elem) {
            type $lane = f32;
            $body
        } else {
            type $lane = f64;
            $body
        }
    };
}

/// Runs `$body` with `$lane` as the integer type that holds `$elem`.
macro_rules! by_integer {
    ($elem:expr, $lane:ident => $body:expr) => {
        if $elem == surgec_ir::ElemType::U64 {
            type $lane = u64;
            $body
        } else {
            type $lane = i64;
            $body
        }
    };
}

/// Runs `$body` with `$lane` as the type that holds `$elem`.
macro_rules! by_number {
    ($elem:expr, $lane:ident => $body:expr) => {
        match $elem {
            elem if elem.is_float() => by_real!(elem, $lane => $body),
            elem => by_integer!(elem, $lane => $body),
        }
    };
}

pub(super) fn fits_f32(elem: ElemType) -> bool {
    elem.is_float() && elem != ElemType::F64
}

/// Arithmetic as ONNX has it: integers wrap, and the extremes of floats propagate NaN.
pub(super) trait Number: Lane {
    const ZERO: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Truncates integers, whose divisor must not be 0.
    fn over(self, other: Self) -> Self;
    /// What [`Number::over`] leaves, with the dividend's sign.
    fn remainder(self, other: Self) -> Self;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    fn is_nan(self) -> bool;

    #[inline]
    fn lesser(self, other: Self) -> Self {
        if other < self || other.is_nan() { other } else { self }
    }

    #[inline]
    fn greater(self, other: Self) -> Self {
        if other > self || other.is_nan() { other } else { self }
    }

    /// The least and the greatest value of an element type that this lane holds.
    fn extremes(elem: ElemType) -> (Self, Self) {
        match elem.int_range() {
            Some((low, high)) => (Self::from_i64(low as i64), Self::from_u64(high as u64)),
            None => (Self::from_f64(f64::NEG_INFINITY), Self::from_f64(f64::INFINITY)),
        }
    }
}

/// The functions that are hot enough to be computed in `f32`. All others go through `f64`.
pub(super) trait Real:
    Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    fn exponential(self) -> Self;
    fn hyperbolic_tangent(self) -> Self;
    fn error_function(self) -> Self;

    #[inline(always)]
    fn sigmoid(self) -> Self {
        let small = (-self.magnitude()).exponential();
        (if self < Self::ZERO { small } else { Self::ONE }) / (Self::ONE + small)
    }
}

macro_rules! methods {
    ($($name:ident($($argument:ident),*) = $function:expr;)*) => {
        $(#[inline(always)]
        fn $name(self $(, $argument: Self)*) -> Self {
            $function(self $(, $argument)*)
        })*
    };
}

macro_rules! integer {
    ($lane:ty, $magnitude:expr) => {
        impl Number for $lane {
            const ZERO: Self = 0;
            const ONE: Self = 1;

            methods! {
                plus(other) = Self::wrapping_add;
                minus(other) = Self::wrapping_sub;
                times(other) = Self::wrapping_mul;
                over(other) = Self::wrapping_div;
                remainder(other) = Self::wrapping_rem;
                negated() = Self::wrapping_neg;
                magnitude() = $magnitude;
            }

            #[inline]
            fn is_nan(self) -> bool {
                false
            }
        }
    };
}

macro_rules! real {
    ($lane:ty, $functions:ident) => {
        impl Number for $lane {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            methods! {
                plus(other) = Add::add;
                minus(other) = Sub::sub;
                times(other) = Mul::mul;
                over(other) = Div::div;
                remainder(other) = std::ops::Rem::rem;
                negated() = Neg::neg;
                magnitude() = Self::abs;
            }

            #[inline]
            fn is_nan(self) -> bool {
                <$lane>::is_nan(self)
            }
        }

        impl Real for $lane {
            methods! {
                exponential() = $functions::exp;
                hyperbolic_tangent() = $functions::tanh;
                error_function() = $functions::erf;
            }
        }
    };
}

integer!(i64, i64::wrapping_abs);
integer!(u64, std::convert::identity);
real!(f32, approximate);
real!(f64, libm);
