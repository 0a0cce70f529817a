//! Sizes that exporters route through floats, as in `Cast(Ceil(Cast(height) / 7))`.
//!
//! Only steps that cannot change the integer at the end are followed. One thing is assumed: a size that a model
//! converts to `float` is small enough for that, which any axis of up to 2^20 entries is.

use std::sync::Arc;

use surgec_ir::{Dim, ElemType, limits};

use super::contents::{followed_sizes, spread, truncated_quotient};
use crate::fact::Fact;
use crate::operator::{Infer, OpResult};

/// Constants with more binary places than this, such as 0.1, are not followed.
const MAX_DENOMINATOR: i64 = 1 << 10;

/// A float that is this quotient: exactly if the denominator is a power of two, else rounded.
#[derive(Clone, Copy)]
pub(super) struct Fraction {
    numerator: Dim,
    denominator: i64,
}

impl From<Dim> for Fraction {
    fn from(numerator: Dim) -> Self {
        Self { numerator, denominator: 1 }
    }
}

impl Fraction {
    fn new(numerator: Dim, denominator: i64) -> Option<Self> {
        let whole = numerator.exact_div(denominator).map(Self::from);
        whole.or((denominator <= MAX_DENOMINATOR).then_some(Self { numerator, denominator }))
    }

    fn of_constant(value: f64) -> Option<Self> {
        let mut denominators = (0..=MAX_DENOMINATOR.ilog2()).map(|places| 1 << places);
        let denominator = denominators.find(|&denominator| (value * denominator as f64).fract() == 0.0)?;
        let numerator = value * denominator as f64;
        (numerator.abs() < f64::from(i32::MAX)).then(|| Self { numerator: (numerator as i64).into(), denominator })
    }

    /// Itself, unless the float has been rounded.
    pub(super) fn exact(self) -> Option<Self> {
        (self.denominator.count_ones() == 1).then_some(self)
    }

    /// Whether the type's significand holds the numerator. Rounding then never carries the quotient to an integer.
    fn fits(self, elem: ElemType) -> bool {
        let (axis, digits) = match elem {
            ElemType::F32 => (1 << 20, f32::MANTISSA_DIGITS),
            ElemType::F64 => (limits::DYNAMIC_DIM, f64::MANTISSA_DIGITS),
            _ => return false,
        };
        let held = |value: i128| value.unsigned_abs() < 1 << (digits - 1);
        self.numerator.bounds_up_to(axis - 1).is_some_and(|(low, high)| held(low) && held(high))
    }

    /// A rounded quotient may only move by a whole number, since two rounding errors need not cancel.
    pub(super) fn plus(self, other: Self) -> Option<Self> {
        if self.denominator != 1 && other.denominator != 1 {
            self.exact().and(other.exact())?;
        }
        let common = self.denominator.max(other.denominator);
        let scaled = |term: Self| term.numerator * (common / term.denominator);
        Self::new(scaled(self) + scaled(other), common)
    }

    pub(super) fn minus(self, other: Self) -> Option<Self> {
        self.plus(Self { numerator: -other.numerator, ..other })
    }

    /// One factor must be positive, so that the product is never a negative zero.
    pub(super) fn times(self, other: Self) -> Option<Self> {
        let (a, b) = (self.exact()?, other.exact()?);
        let signed = a.numerator.at_least(1) || b.numerator.at_least(1);
        signed.then(|| Self::new(a.numerator * b.numerator, a.denominator * b.denominator))?
    }

    pub(super) fn over(self, other: Self) -> Option<Self> {
        let divisor = other.exact()?.numerator.as_int().filter(|&divisor| divisor > 0)?;
        Self::new(self.exact()?.numerator * other.denominator, self.denominator.checked_mul(divisor)?)
    }

    /// The lesser or the greater of two whole numbers.
    pub(super) fn picked(self, other: Self, pick: fn(Dim, Dim) -> Dim) -> Option<Self> {
        (self.denominator == 1 && other.denominator == 1).then(|| pick(self.numerator, other.numerator).into())
    }

    pub(super) fn floor(self) -> Dim {
        self.numerator.floor_div(self.denominator)
    }

    pub(super) fn ceil(self) -> Dim {
        self.numerator.ceil_div(self.denominator)
    }

    pub(super) fn truncated(self) -> Option<Dim> {
        truncated_quotient(self.numerator, self.denominator.into())
    }
}

/// The elements of a small float tensor that depends on sizes.
pub(super) fn computed(fact: &Fact) -> Option<Vec<Fraction>> {
    match &fact.fractions {
        Some(pairs) => {
            Some(pairs.iter().map(|&(numerator, denominator)| Fraction { numerator, denominator }).collect())
        }
        None => Some(fact.contents()?.iter().map(|&entry| entry.into()).collect()),
    }
}

/// Sets the elements of output 0, if all are known and its type holds them.
pub(super) fn set(cx: &mut Infer, entries: impl Iterator<Item = Option<Fraction>>) -> Option<()> {
    let output = cx.output(0).ok()?;
    let elem = output.elem()?;
    let entries: Vec<Fraction> = entries.map(|entry| entry.filter(|entry| entry.fits(elem))).collect::<Option<_>>()?;
    if entries.iter().all(|entry| entry.denominator == 1) {
        cx.set_contents(0, entries.iter().map(|entry| entry.numerator).collect::<Vec<_>>());
    } else {
        let pairs = entries.iter().map(|entry| (entry.numerator, entry.denominator)).collect();
        cx.set(0, Fact { fractions: Some(Arc::new(pairs)), ..output.clone() });
    }
    Some(())
}

/// Gives each element of a float output as `rule` of the elements at its position in the inputs that are given.
pub(super) fn derive(cx: &mut Infer, rule: impl Fn(&[Fraction]) -> Option<Fraction>) -> OpResult {
    let follow = |cx: &mut Infer| {
        let from_sizes = cx.inputs.iter().flatten().any(|input| input.contents.is_some() || input.fractions.is_some());
        let sizes = (from_sizes && cx.elem(0).ok()?.is_float()).then(|| followed_sizes(cx))??;
        let column = |input: &Fact| {
            let constant = || input.constant()?.to_vec()?.into_iter().map(Fraction::of_constant).collect();
            spread(&computed(input).or_else(constant)?, input, &sizes)
        };
        let columns: Vec<Vec<Fraction>> = cx.inputs.iter().flatten().map(column).collect::<Option<_>>()?;
        set(cx, (0..columns[0].len()).map(|at| rule(&columns.iter().map(|column| column[at]).collect::<Vec<_>>())))
    };
    follow(cx);
    Ok(())
}
