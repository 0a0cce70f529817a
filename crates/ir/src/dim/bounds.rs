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
    let both = |a, b| (Dim(a).bounds_given(given), Dim(b).bounds_given(given));
    match atom {
        Atom::Symbol(symbol, low, high) => {
            given.iter().find(|given| given.0 == symbol).map_or((low.into(), high.into()), |given| given.1)
        }
        Atom::FloorDiv(a, b) => match both(a, b) {
            // A model that divides by zero does not run.
            (a, b) if b.0 >= 0 && b.1 > 0 && a.0 > i128::MIN && a.1 < i128::MAX => {
                let least = b.0.max(1);
                hull([a.0.div_euclid(least), a.0.div_euclid(b.1), a.1.div_euclid(least), a.1.div_euclid(b.1)])
            }
            (a, b) if b.0 >= 0 && a.0 >= 0 => (0, i128::MAX),
            _ => ANY,
        },
        Atom::Min(a, b) => {
            let (a, b) = both(a, b);
            (a.0.min(b.0), a.1.min(b.1))
        }
        Atom::Max(a, b) => {
            let (a, b) = both(a, b);
            (a.0.max(b.0), a.1.max(b.1))
        }
        Atom::Broadcast(a, b) => match both(a, b) {
            (a, b) if a.1 <= 0 || b.1 <= 0 => (0, 0),
            (a, b) if a.0.min(b.0) >= 1 || a.0.max(b.0) >= 2 => (a.0.max(b.0), a.1.max(b.1)),
            (a, b) => (0, a.1.max(b.1)),
        },
    }
}

/// The bounds of a sum, with the ranges of the `given` symbols replaced.
pub(super) fn bounds_of(terms: &[Monomial], given: &[(Symbol, Bounds)]) -> Bounds {
    let times =
        |a: Bounds, b: Bounds| hull([(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| a.saturating_mul(b)));
    let plus = |a: i128, b: i128, end: i128| if a == end || b == end { end } else { a.saturating_add(b) };
    let each = terms.iter().map(|term| {
        term.atoms.iter().map(|&atom| atom_bounds(atom, given)).fold((term.factor.into(), term.factor.into()), times)
    });
    each.fold((0, 0), |a, b| (plus(a.0, b.0, i128::MIN), plus(a.1, b.1, i128::MAX)))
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
        let (own, others) = (self.bounds(), other.bounds());
        let proof = || remembered_truth(Operation::AtLeast, self, other, || (self - other).never_negative(PROOF_DEPTH));
        self == other || own.0 >= others.1 || (own.1 >= others.0 && proof())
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
            let rises = scale.bounds().0 >= 0;
            let falls = scale.bounds().1 <= 0;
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
