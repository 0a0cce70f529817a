//! Symbolic dims: interned canonical polynomials over symbols, floor division, min, max and broadcast.

mod bounds;
mod format;
mod memo;
mod narrowing;
mod poly;
mod simplify;

use std::ops::{Add, Mul, Neg, RangeInclusive, Sub};

use memo::{Operation, remembered};
use poly::{Atom, Monomial, Poly};

use crate::{ValueId, limits};

/// An integer that is not known until the model runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Symbol {
    /// A dim that the model's inputs name with an identifier. It is never negative.
    Named(&'static str),
    /// The size of this axis of this value, where nothing better is known. It is never negative.
    #[doc(hidden)]
    Size(ValueId, u32),
    /// This element of this integer tensor. It may have any sign.
    #[doc(hidden)]
    Entry(ValueId, u32),
}

impl Symbol {
    /// The symbol of a named dim.
    pub fn named(name: &str) -> Self {
        Self::Named(poly::intern_name(name))
    }

    /// The value that a generated symbol belongs to.
    #[doc(hidden)]
    pub fn source(self) -> Option<ValueId> {
        match self {
            Self::Named(_) => None,
            Self::Size(value, _) | Self::Entry(value, _) => Some(value),
        }
    }
}

/// An integer formula: a size, or an element of a small integer tensor. It is cheap to copy and compare.
///
/// Each symbol in it carries the range that it is known to be in, which every simplification uses. So compare dims of
/// one inference only: a bare [`Symbol`] is not equal to the same one with a narrower range.
///
/// `==` means "provably equal", so `!=` does not mean "provably different". Arithmetic that overflows or passes
/// the limit on a formula's size gives [`Dim::UNKNOWN`], which like NaN equals nothing.
#[derive(Clone, Copy, Eq)]
pub struct Dim(Repr);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Int(i64),
    Poly(poly::Interned),
    Unknown,
}

impl PartialEq for Dim {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && self.is_known()
    }
}

impl PartialEq<i64> for Dim {
    #[inline]
    fn eq(&self, other: &i64) -> bool {
        self.0 == Repr::Int(*other)
    }
}

impl std::hash::Hash for Dim {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Dim {
    /// A number about which nothing can be said.
    pub const UNKNOWN: Self = Self(Repr::Unknown);
    /// 0.
    pub const ZERO: Self = Self(Repr::Int(0));
    /// 1.
    pub const ONE: Self = Self(Repr::Int(1));

    /// A symbol that is known to be in a range.
    #[doc(hidden)]
    pub fn within(symbol: Symbol, range: RangeInclusive<i64>) -> Self {
        let (low, high) = range.into_inner();
        if low == high { low.into() } else { Atom::Symbol(symbol, low, high).dim() }
    }

    /// The number, if the formula is one.
    #[inline]
    pub fn as_int(self) -> Option<i64> {
        if let Repr::Int(value) = self.0 { Some(value) } else { None }
    }

    /// The number, if the formula is one that is not negative.
    pub fn as_size(self) -> Option<usize> {
        self.as_int()?.try_into().ok()
    }

    /// The symbol, if the formula is one.
    pub fn as_symbol(self) -> Option<Symbol> {
        if let Atom::Symbol(symbol, ..) = self.as_atom()? { Some(symbol) } else { None }
    }

    /// The two sides, if the formula is a broadcast.
    #[doc(hidden)]
    pub fn as_broadcast(self) -> Option<(Self, Self)> {
        if let Atom::Broadcast(a, b) = self.as_atom()? { Some((Self(a), Self(b))) } else { None }
    }

    /// Whether this is not [`Dim::UNKNOWN`].
    #[inline]
    pub fn is_known(self) -> bool {
        !matches!(self.0, Repr::Unknown)
    }

    /// The symbols in the formula, each once.
    #[doc(hidden)]
    pub fn symbols(self) -> &'static [Symbol] {
        if let Repr::Poly(poly) = self.0 { &poly.0.symbols } else { &[] }
    }

    /// The symbols in the formula, each with its range.
    #[doc(hidden)]
    pub fn ranges(self) -> impl Iterator<Item = (Symbol, RangeInclusive<i64>)> {
        let ranges = if let Repr::Poly(poly) = self.0 { &poly.0.ranges[..] } else { &[] };
        ranges.iter().map(|&(symbol, low, high)| (symbol, low..=high))
    }

    /// The formula with each symbol replaced by what `lookup` gives for it, if anything.
    #[doc(hidden)]
    pub fn substitute(self, lookup: &dyn Fn(Symbol) -> Option<Dim>) -> Self {
        if self.symbols().iter().all(|&symbol| lookup(symbol).is_none()) {
            return self;
        }
        let inner = |repr| Self(repr).substitute(lookup);
        let atom = |&atom: &Atom| match atom {
            Atom::Symbol(symbol, ..) => lookup(symbol).unwrap_or_else(|| atom.dim()),
            Atom::FloorDiv(a, b) => inner(a).floor_div(inner(b)),
            Atom::Min(a, b) => inner(a).min(inner(b)),
            Atom::Max(a, b) => inner(a).max(inner(b)),
            Atom::Broadcast(a, b) => inner(a).broadcast(inner(b)),
        };
        self.terms().iter().map(|term| term.atoms.iter().map(atom).product::<Self>() * term.factor).sum()
    }

    /// The formula's value, given that of each symbol.
    pub fn evaluate(self, lookup: &dyn Fn(Symbol) -> Option<i64>) -> Option<i64> {
        self.substitute(&|symbol| lookup(symbol).map(Self::from)).as_int()
    }

    fn combine(
        self,
        operation: Operation,
        other: Self,
        ints: fn(i64, i64) -> Option<i64>,
        terms: fn(&[Monomial], &[Monomial]) -> Option<Vec<Monomial>>,
    ) -> Self {
        match (self.0, other.0) {
            (Repr::Unknown, _) | (_, Repr::Unknown) => Self::UNKNOWN,
            (Repr::Int(a), Repr::Int(b)) => ints(a, b).map_or(Self::UNKNOWN, Self::from),
            _ => remembered(operation, self, other, || {
                terms(&self.terms(), &other.terms()).map_or(Self::UNKNOWN, Poly::dim)
            }),
        }
    }
}

impl From<i64> for Dim {
    #[inline]
    fn from(value: i64) -> Self {
        Self(Repr::Int(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::UNKNOWN, Self::from)
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        let is_size = !matches!(symbol, Symbol::Entry(..));
        Self::within(symbol, if is_size { 0..=limits::DYNAMIC_DIM } else { i64::MIN..=i64::MAX })
    }
}

impl<D: Into<Dim>> Add<D> for Dim {
    type Output = Self;

    fn add(self, other: D) -> Self {
        match other.into() {
            other if other == 0 => self,
            other if self == 0 => other,
            other => self.combine(Operation::Add, other, i64::checked_add, |a, b| Some([a, b].concat())),
        }
    }
}

impl<D: Into<Dim>> Mul<D> for Dim {
    type Output = Self;

    fn mul(self, other: D) -> Self {
        match other.into() {
            other if other == 1 => self,
            other if self == 1 => other,
            other => self.combine(Operation::Mul, other, i64::checked_mul, |a, b| {
                a.iter().flat_map(|a| b.iter().map(|b| a.times(b))).collect()
            }),
        }
    }
}

impl<D: Into<Dim>> Sub<D> for Dim {
    type Output = Self;

    fn sub(self, other: D) -> Self {
        let other = other.into();
        match (self.0, other.0) {
            _ if self == other => Self::ZERO,
            (Repr::Int(a), Repr::Int(b)) => a.checked_sub(b).map_or(Self::UNKNOWN, Self::from),
            _ => remembered(Operation::Sub, self, other, || self.add(-other)),
        }
    }
}

impl Neg for Dim {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl std::iter::Sum for Dim {
    fn sum<I: Iterator<Item = Self>>(dims: I) -> Self {
        dims.fold(Self::ZERO, Add::add)
    }
}

impl std::iter::Product for Dim {
    fn product<I: Iterator<Item = Self>>(dims: I) -> Self {
        dims.fold(Self::ONE, Mul::mul)
    }
}
