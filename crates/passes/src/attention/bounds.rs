//! What can be proved of one element of a tensor.

use surgec_ir::{Dim, ElemType};

/// Whole numbers up to this are exact in FP32.
const EXACT: f64 = (1 << 24) as f64;

/// A number between two others, which may be infinite. A truth is 0 or 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) low: f64,
    pub(super) high: f64,
    /// No value but minus infinity is below this.
    pub(super) least_finite: f64,
    /// The number itself, if it is a whole one that follows from sizes and positions.
    pub(super) formula: Dim,
}

/// The least finite number of a float type.
pub(super) fn lowest(elem: ElemType) -> f64 {
    match elem {
        ElemType::F16 => -65504.0,
        ElemType::BF16 => f32::from_bits(0xff7f_0000).into(),
        ElemType::F32 => f32::MIN.into(),
        _ => f64::MIN,
    }
}

impl Bounds {
    pub(super) const ANY: Self = Self::between(f64::NEG_INFINITY, f64::INFINITY);
    pub(super) const ANY_TRUTH: Self = Self::between(0.0, 1.0);

    pub(super) const fn between(low: f64, high: f64) -> Self {
        Self { low, high, least_finite: low, formula: Dim::UNKNOWN }
    }

    pub(super) fn number(number: f64) -> Self {
        if number.is_nan() {
            return Self::ANY;
        }
        let is_whole = number.fract() == 0.0 && number.abs() <= EXACT;
        let formula = if is_whole { Dim::from(number as i64) } else { Dim::UNKNOWN };
        let least_finite = if number.is_finite() { number } else { f64::INFINITY };
        Self { low: number, high: number, least_finite, formula }
    }

    pub(super) fn whole(formula: Dim) -> Self {
        let (low, high) = formula.bounds();
        Self { formula, ..Self::between(low as f64, high as f64) }
    }

    pub(super) fn of_truth(is_true: bool, is_false: bool) -> Self {
        if is_true == is_false { Self::ANY_TRUTH } else { Self::number(f64::from(is_true)) }
    }

    pub(super) fn is(self, number: f64) -> bool {
        self.low == number && self.high == number
    }

    pub(super) fn is_true(self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }

    pub(super) fn is_false(self) -> bool {
        self.is(0.0)
    }

    /// One of the two.
    pub(super) fn either(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            least_finite: self.least_finite.min(other.least_finite),
            formula: if self.formula == other.formula { self.formula } else { Dim::UNKNOWN },
        }
    }

    /// `chosen` if this is true, and `otherwise` if not.
    pub(super) fn select(self, chosen: Self, otherwise: Self) -> Self {
        match (self.is_true(), self.is_false()) {
            (true, _) => chosen,
            (_, true) => otherwise,
            _ => chosen.either(otherwise),
        }
    }

    /// The result of an operation whose extremes lie at those of its operands.
    fn combined(self, other: Self, formula: Dim, operation: fn(f64, f64) -> f64) -> Self {
        if formula.is_known() {
            return Self::whole(formula);
        }
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| Self::number(operation(a, b))));
        let hull = corners.into_iter().flatten().reduce(Self::either).unwrap_or(Self::ANY);
        if hull.low == hull.high { hull } else { Self::between(hull.low, hull.high) }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        let sum = self.combined(other, self.formula + other.formula, |a, b| a + b);
        // A finite sum has finite terms.
        Self { least_finite: sum.least_finite.max(self.least_finite + other.least_finite), ..sum }
    }

    pub(super) fn times(self, other: Self) -> Self {
        self.combined(other, self.formula * other.formula, |a, b| a * b)
    }

    pub(super) fn negated(self) -> Self {
        self.times(Self::number(-1.0))
    }

    pub(super) fn max(self, other: Self) -> Self {
        self.combined(other, Dim::UNKNOWN, f64::max)
    }

    pub(super) fn min(self, other: Self) -> Self {
        self.combined(other, Dim::UNKNOWN, f64::min)
    }

    /// The truth of `self < other`.
    pub(super) fn less(self, other: Self) -> Self {
        let gap = other.formula - self.formula;
        match gap.is_known() {
            true => Self::of_truth(gap.at_least(1), gap.at_most(0)),
            false => Self::of_truth(self.high < other.low, self.low >= other.high),
        }
    }

    pub(super) fn not(self) -> Self {
        Self::of_truth(self.is_false(), self.is_true())
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self::of_truth(self.is_true() && other.is_true(), self.is_false() || other.is_false())
    }

    /// The bounds once the number is stored in a type, where it may round, overflow or wrap.
    pub(super) fn stored_as(self, elem: ElemType) -> Self {
        if elem == ElemType::Bool {
            return self.not().not();
        }
        if let Some((least, most)) = elem.int_range() {
            // Arithmetic on sizes does not overflow 32 bits in a model that can run.
            let is_size = self.formula.is_known() && elem.bits() >= 32 && elem.is_signed_int();
            return match self.low >= least as f64 && self.high <= most as f64 {
                _ if is_size => self,
                true => Self { formula: self.formula, ..Self::between(self.low.trunc(), self.high.trunc()) },
                false => Self::between(least as f64, most as f64),
            };
        }
        let limit = -lowest(elem);
        // A number beyond the limit becomes infinite, or rounds back to it.
        let outward = |low: f64| {
            if low < -limit {
                f64::NEG_INFINITY
            } else if low.is_finite() {
                low.min(limit)
            } else {
                low
            }
        };
        let widened = Self { low: outward(self.low), high: -outward(-self.high), ..self };
        match elem {
            ElemType::F32 | ElemType::F64 => widened,
            ElemType::F16 | ElemType::BF16 if self.low >= -256.0 && self.high <= 256.0 => widened,
            ElemType::F16 | ElemType::BF16 => Self { formula: Dim::UNKNOWN, ..widened },
            _ => Self::ANY,
        }
    }
}
