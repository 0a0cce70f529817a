//! The operations that are not polynomial. Each makes a new atom only when no identity applies.

use super::memo::{Operation, remembered};
use super::poly::{Atom, Monomial, Poly};
use super::{Dim, Repr};

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.checked_abs().unwrap_or(1) } else { gcd(b, a.wrapping_rem(b)) }
}

/// The greatest number that divides the factor of each term.
fn common_factor<'a>(terms: impl IntoIterator<Item = &'a Monomial>) -> i64 {
    terms.into_iter().fold(0, |common, term| gcd(term.factor, common))
}

fn sorted(a: Dim, b: Dim) -> (Repr, Repr) {
    (a.0.min(b.0), a.0.max(b.0))
}

impl Dim {
    /// The polynomial `q` with `q * divisor == self`, if there is one.
    pub fn exact_div(self, divisor: impl Into<Dim>) -> Option<Self> {
        let divisor = divisor.into();
        let lead = divisor.terms().first()?.clone();
        let mut quotient = Self::ZERO;
        let mut rest = self;
        // Terms are in a monomial order, so each step cancels the leading one.
        while rest != 0 {
            let step = Poly::dim(vec![rest.terms().first()?.over(&lead)?]);
            (quotient, rest) = (quotient + step, rest - step * divisor);
        }
        quotient.is_known().then_some(quotient)
    }

    /// Division that rounds down, as Python's `//`.
    pub fn floor_div(self, divisor: impl Into<Dim>) -> Self {
        let divisor = divisor.into();
        match (self.0, divisor.0) {
            (Repr::Unknown, _) | (_, Repr::Unknown | Repr::Int(0)) => Self::UNKNOWN,
            (Repr::Int(a), Repr::Int(d)) if d > 0 => a.div_euclid(d).into(),
            (_, Repr::Int(1)) => self,
            (_, Repr::Int(d)) if d > 0 => remembered(Operation::FloorDiv, self, divisor, || self.floor_div_by(d)),
            (_, Repr::Int(_)) => (-self).floor_div(-divisor),
            _ => remembered(Operation::FloorDiv, self, divisor, || {
                self.exact_div(divisor).unwrap_or_else(|| self.floor_div_by_formula(divisor))
            }),
        }
    }

    /// The formula over the positive factors that all its terms share. It has the same sign.
    #[doc(hidden)]
    pub fn without_positive_factors(self) -> Self {
        let terms = self.terms();
        let atoms = terms.first().into_iter().flat_map(|term| &term.atoms).map(|atom| atom.dim());
        let factors = atoms.chain([common_factor(terms.iter()).into()]).filter(|factor| factor.at_least(1));
        factors.fold(self, |rest, factor| rest.exact_div(factor).unwrap_or(rest))
    }

    /// Whether the constant is no multiple of what divides all other terms, as in `2*n - 1`.
    pub(super) fn misses_zero(self) -> bool {
        let terms = self.terms();
        let step = common_factor(terms.iter().filter(|term| !term.atoms.is_empty()));
        step > 1 && terms.iter().any(|term| term.factor % step != 0)
    }

    /// Cancels what all terms of both sides share.
    fn floor_div_by_formula(self, divisor: Self) -> Self {
        let terms = [self.terms(), divisor.terms()].concat();
        let factor = common_factor(&terms);
        let shared = terms[0].atoms.iter().find(|atom| terms.iter().all(|term| term.atoms.contains(atom)));
        let common = shared.map_or(Self::ONE, |atom| atom.dim()) * factor;
        match (self.exact_div(common), divisor.exact_div(common)) {
            (Some(a), Some(b)) if common != 1 => a.floor_div(b),
            _ => Atom::FloorDiv(self.0, divisor.0).dim(),
        }
    }

    /// `(d*q + r)//d` is `q + r//d`. Each factor of `r` ends in `0..d`, which makes the form canonical.
    fn floor_div_by(self, divisor: i64) -> Self {
        let part = |of: fn(i64, i64) -> i64| {
            Poly::dim(
                self.terms().iter().map(|term| Monomial { factor: of(term.factor, divisor), ..term.clone() }).collect(),
            )
        };
        let (whole, rest) = (part(i64::div_euclid), part(i64::rem_euclid));
        let (low, high) = rest.bounds();
        if low.div_euclid(divisor.into()) == high.div_euclid(divisor.into()) {
            return i64::try_from(low.div_euclid(divisor.into())).map_or(Self::UNKNOWN, |quotient| whole + quotient);
        }
        let terms = rest.terms();
        let common = gcd(divisor, common_factor(terms.iter().filter(|term| !term.atoms.is_empty())));
        if common > 1 {
            let reduced = terms.iter().map(|term| Monomial { factor: term.factor / common, ..term.clone() });
            return whole + Poly::dim(reduced.collect()).floor_div(divisor / common);
        }
        // (a//c + r)//d is (a + c*r)//(c*d), so a stack of strided layers stays one division.
        let nested = terms.iter().find_map(|term| match term.atoms[..] {
            [inner @ Atom::FloorDiv(a, Repr::Int(c))] if term.factor == 1 => {
                Some((Self(a) + (rest - inner.dim()) * c).floor_div(c.checked_mul(divisor)?))
            }
            _ => None,
        });
        whole + nested.unwrap_or_else(|| Atom::FloorDiv(rest.0, Repr::Int(divisor)).dim())
    }

    /// Division that rounds up.
    pub fn ceil_div(self, divisor: impl Into<Dim>) -> Self {
        let divisor = divisor.into();
        if divisor.at_least(0) { (self + divisor - 1).floor_div(divisor) } else { -(-self).floor_div(divisor) }
    }

    /// The remainder with the divisor's sign, as Python's `%`.
    pub fn modulo(self, divisor: impl Into<Dim>) -> Self {
        let divisor = divisor.into();
        self - self.floor_div(divisor) * divisor
    }

    /// The lesser of two.
    pub fn min(self, other: impl Into<Dim>) -> Self {
        match other.into() {
            other if self.at_most(other) => self,
            other if other.at_most(self) => other,
            other => {
                let (a, b) = sorted(self, other);
                Atom::Min(a, b).dim()
            }
        }
    }

    /// The greater of two.
    pub fn max(self, other: impl Into<Dim>) -> Self {
        match other.into() {
            other if self.at_least(other) => self,
            other if other.at_least(self) => other,
            other => {
                let (a, b) = sorted(self, other);
                self.max_unnested(other).or_else(|| other.max_unnested(self)).unwrap_or_else(|| Atom::Max(a, b).dim())
            }
        }
    }

    /// `max(max(a, b) + c, d)` is `max(a + c, d)` if `b + c <= d`, so a stack of crops stays one maximum.
    fn max_unnested(self, other: Self) -> Option<Self> {
        self.terms().iter().find_map(|term| match term.atoms[..] {
            [inner @ Atom::Max(a, b)] if term.factor == 1 => {
                let [a, b] = [a, b].map(|side| self - inner.dim() + Self(side));
                let kept = [(a, b), (b, a)].into_iter().find(|(_, dropped)| dropped.at_most(other))?.0;
                Some(kept.max(other)).filter(|result| result.is_known())
            }
            _ => None,
        })
    }

    /// The size to which two sizes broadcast, given that they do.
    pub fn broadcast(self, other: impl Into<Dim>) -> Self {
        match other.into() {
            other if other == 1 || self == other => self,
            other if self == 1 || other.as_int().is_some() => other,
            other if other.is_one_if(self) => self,
            other if self.is_one_if(other) => other,
            other => {
                let mut sides = [self.broadcast_sides(), other.broadcast_sides()].concat();
                sides.sort_unstable();
                sides.dedup();
                Self(sides.into_iter().reduce(|a, b| Atom::Broadcast(a, b).dim().0).unwrap_or(Repr::Unknown))
            }
        }
    }

    pub(super) fn absorbs(self, other: Self) -> bool {
        self == other || self.as_broadcast().is_some_and(|(a, b)| a.absorbs(other) || b.absorbs(other))
    }

    pub(super) fn broadcast_sides(self) -> Vec<Repr> {
        self.as_broadcast().map_or_else(|| vec![self.0], |(a, b)| [a.broadcast_sides(), b.broadcast_sides()].concat())
    }
}
