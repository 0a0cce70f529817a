//! What can be proved about the range of a formula.

use super::memo::{Operation, remembered_truth};
use super::poly::{Atom, Monomial, Poly};
use super::{Dim, Repr, Symbol};

/// The least and the greatest value. The ends of `i128` stand for "unbounded".
pub(super) type Bounds = (i128, i128);

const ANY: Bounds = (i128::MIN, i128::MAX);
/// How many atoms a proof may replace by their bounds.
const PROOF_DEPTH: u32 = 4;

fn hull(corners: [i128; 4]) -> Bounds {
    corners.into_iter().fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}

fn atom_bounds(atom: Atom, given: &[(Symbol, Bounds)]) -> Bounds {
    let of = |operand| Dim(operand).bounds_given(given);
    match atom {
        Atom::Symbol(symbol, low, high) => match given.iter().find(|&&(other, _)| other == symbol) {
            Some(&(_, bounds)) => bounds,
            None => (low.into(), high.into()),
        },
        Atom::FloorDiv(a, b) => of_quotient(of(a), of(b)),
        Atom::Min(a, b) => end_by_end(of(a), of(b), i128::min),
        Atom::Max(a, b) => end_by_end(of(a), of(b), i128::max),
        Atom::Broadcast(a, b) => of_broadcast(of(a), of(b)),
    }
}

fn end_by_end((a_low, a_high): Bounds, (b_low, b_high): Bounds, join: fn(i128, i128) -> i128) -> Bounds {
    (join(a_low, b_low), join(a_high, b_high))
}

fn of_quotient((low, high): Bounds, (least_divisor, greatest_divisor): Bounds) -> Bounds {
    let is_bounded = low > i128::MIN && high < i128::MAX;
    if least_divisor >= 0 && greatest_divisor > 0 && is_bounded {
        // A model that divides by zero does not run.
        let least_divisor = least_divisor.max(1);
        hull([
            low.div_euclid(least_divisor),
            low.div_euclid(greatest_divisor),
            high.div_euclid(least_divisor),
            high.div_euclid(greatest_divisor),
        ])
    } else if least_divisor >= 0 && low >= 0 {
        (0, i128::MAX)
    } else {
        ANY
    }
}

fn of_broadcast((a_low, a_high): Bounds, (b_low, b_high): Bounds) -> Bounds {
    if a_high <= 0 || b_high <= 0 {
        return (0, 0);
    }
    // A 0 wins over a 1, and does not broadcast with anything larger.
    let is_never_empty = a_low.min(b_low) >= 1 || a_low.max(b_low) >= 2;
    let low = if is_never_empty { a_low.max(b_low) } else { 0 };
    (low, a_high.max(b_high))
}

fn of_product((a_low, a_high): Bounds, (b_low, b_high): Bounds) -> Bounds {
    let corners = [(a_low, b_low), (a_low, b_high), (a_high, b_low), (a_high, b_high)];
    hull(corners.map(|(a, b)| a.saturating_mul(b)))
}

fn of_sum((a_low, a_high): Bounds, (b_low, b_high): Bounds) -> Bounds {
    let add = |a: i128, b: i128, unbounded: i128| {
        if a == unbounded || b == unbounded { unbounded } else { a.saturating_add(b) }
    };
    (add(a_low, b_low, i128::MIN), add(a_high, b_high, i128::MAX))
}

/// The bounds of a sum, with the ranges of the `given` symbols replaced.
pub(super) fn bounds_of(terms: &[Monomial], given: &[(Symbol, Bounds)]) -> Bounds {
    let of_term = |term: &Monomial| {
        let factor = i128::from(term.factor);
        term.atoms.iter().map(|&atom| atom_bounds(atom, given)).fold((factor, factor), of_product)
    };
    terms.iter().map(of_term).fold((0, 0), of_sum)
}

impl Dim {
    /// The least and the greatest value that the formula can have, by interval arithmetic.
    #[doc(hidden)]
    pub fn bounds(self) -> (i128, i128) {
        match self.0 {
            Repr::Int(value) => (value.into(), value.into()),
            Repr::Poly(poly) => poly.0.bounds,
            Repr::Unknown => ANY,
        }
    }

    /// Whether `self >= other` is provable.
    pub fn at_least(self, other: impl Into<Dim>) -> bool {
        let other = other.into();
        let (low, high) = self.bounds();
        let (other_low, other_high) = other.bounds();
        let proof = || remembered_truth(Operation::AtLeast, self, other, || (self - other).never_negative(PROOF_DEPTH));
        self == other || low >= other_high || (high >= other_low && proof())
    }

    /// Whether `self <= other` is provable.
    pub fn at_most(self, other: impl Into<Dim>) -> bool {
        other.into().at_least(self)
    }

    /// Whether `self != other` is provable.
    pub fn differs_from(self, other: impl Into<Dim>) -> bool {
        let other = other.into();
        match (self.0, other.0) {
            (Repr::Int(a), Repr::Int(b)) => a != b,
            _ if self == other => false,
            _ => {
                let difference = self - other;
                difference.at_least(1) || difference.at_most(-1) || difference.misses_zero()
            }
        }
    }

    /// Where intervals do not settle it, replaces one atom by the formulas that bound it.
    fn never_negative(self, depth: u32) -> bool {
        let (low, high) = self.bounds();
        if low >= 0 || high < 0 || depth == 0 {
            return low >= 0;
        }
        let terms = self.terms();
        let compound = terms.iter().flat_map(|term| (0..term.atoms.len()).map(move |at| (term, at)));
        compound.filter(|&(term, at)| !matches!(term.atoms[at], Atom::Symbol(..))).take(2).any(|(term, at)| {
            let mut others = term.clone();
            let atom = others.atoms.remove(at);
            let rest = self - Poly::dim(vec![term.clone()]);
            let scale = Poly::dim(vec![others]);
            let (least_scale, greatest_scale) = scale.bounds();
            let rises = least_scale >= 0;
            let falls = greatest_scale <= 0;
            let holds = |with: Repr| (rest + Dim(with) * scale).never_negative(depth - 1);
            match atom {
                Atom::Min(a, b) if falls => holds(a) || holds(b),
                Atom::Max(a, b) if rises => holds(a) || holds(b),
                Atom::Min(a, b) | Atom::Max(a, b) | Atom::Broadcast(a, b) => holds(a) && holds(b),
                // (a - d + 1)/d <= a//d <= a/d, and an integer above -1 is not negative.
                Atom::FloorDiv(a, Repr::Int(d)) if d > 0 && (rises || falls) => {
                    let slack = if rises { d - 1 } else { 0 };
                    (rest * d + (Dim(a) - slack) * scale + (d - 1)).never_negative(depth - 1)
                }
                _ => false,
            }
        })
    }
}
