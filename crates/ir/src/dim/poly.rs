//! The canonical form of a formula, and its interner.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::bounds::{Bounds, bounds_of};
use super::memo::{Operation, remembered};
use super::{Dim, Repr, Symbol};
use crate::limits;

/// A factor that is not a polynomial itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Atom {
    /// A symbol, with its least and greatest value.
    Symbol(Symbol, i64, i64),
    FloorDiv(Repr, Repr),
    Min(Repr, Repr),
    Max(Repr, Repr),
    Broadcast(Repr, Repr),
}

impl Atom {
    pub(super) fn dim(self) -> Dim {
        match self.operands() {
            Some([a, b]) if !a.is_known() || !b.is_known() => Dim::UNKNOWN,
            _ => Poly::dim(vec![Monomial { atoms: SmallVec::from_slice(&[self]), factor: 1 }]),
        }
    }

    fn operands(self) -> Option<[Dim; 2]> {
        match self {
            Self::Symbol(..) => None,
            Self::FloorDiv(a, b) | Self::Min(a, b) | Self::Max(a, b) | Self::Broadcast(a, b) => Some([Dim(a), Dim(b)]),
        }
    }
}

/// A product of sorted atoms and a factor that is not 0.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Monomial {
    pub(super) atoms: SmallVec<[Atom; 2]>,
    pub(super) factor: i64,
}

impl Monomial {
    pub(super) fn times(&self, other: &Self) -> Option<Self> {
        let mut atoms: SmallVec<_> = self.atoms.iter().chain(&other.atoms).copied().collect();
        atoms.sort_unstable();
        Some(Self { atoms, factor: self.factor.checked_mul(other.factor)? })
    }

    pub(super) fn over(&self, other: &Self) -> Option<Self> {
        let mut atoms = self.atoms.clone();
        for atom in &other.atoms {
            atoms.remove(atoms.iter().position(|own| own == atom)?);
        }
        (self.factor.checked_rem(other.factor)? == 0).then(|| Self { atoms, factor: self.factor / other.factor })
    }
}

/// A sum of terms with distinct atoms. Higher degrees come first, so the constant is last.
pub(super) struct Poly {
    terms: &'static [Monomial],
    size: u32,
    pub(super) symbols: Box<[Symbol]>,
    pub(super) ranges: Box<[(Symbol, i64, i64)]>,
    pub(super) bounds: Bounds,
}

/// Equal formulas are one allocation. They order by structure, so the output does not depend on addresses.
#[derive(Clone, Copy)]
pub(super) struct Interned(pub(super) &'static Poly);

impl PartialEq for Interned {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Interned {}

impl Hash for Interned {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Ord for Interned {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.terms.cmp(other.0.terms) }
    }
}

impl PartialOrd for Interned {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

// Formulas live as long as the process, which is what makes `Dim` `Copy`. Each distinct one is stored once.
static POLYS: LazyLock<Mutex<FxHashMap<&'static [Monomial], Interned>>> = LazyLock::new(Mutex::default);
static NAMES: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);

pub(super) fn intern_name(name: &str) -> &'static str {
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name).copied().unwrap_or_else(|| {
        let name = &*name.to_owned().leak();
        names.insert(name);
        name
    })
}

impl Poly {
    /// The canonical sum of any terms.
    pub(super) fn dim(mut terms: Vec<Monomial>) -> Dim {
        terms.sort_unstable_by(|a, b| b.atoms.len().cmp(&a.atoms.len()).then_with(|| a.atoms.cmp(&b.atoms)));
        let mut overflowed = false;
        terms.dedup_by(|next, kept| {
            let alike = next.atoms == kept.atoms;
            if alike {
                let (sum, overflow) = kept.factor.overflowing_add(next.factor);
                (kept.factor, overflowed) = (sum, overflowed || overflow);
            }
            alike
        });
        terms.retain(|term| term.factor != 0);
        match &terms[..] {
            _ if overflowed => Dim::UNKNOWN,
            [] => Dim::ZERO,
            [only] if only.atoms.is_empty() => only.factor.into(),
            _ => Self::intern(terms),
        }
    }

    fn intern(terms: Vec<Monomial>) -> Dim {
        let mut polys = POLYS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = polys.get(terms.as_slice()) {
            return Dim(Repr::Poly(known));
        }
        let mut size = 0;
        let mut ranges = Vec::new();
        for &atom in terms.iter().flat_map(|term| &term.atoms) {
            size += 1;
            ranges.extend(if let Atom::Symbol(symbol, low, high) = atom { Some((symbol, low, high)) } else { None });
            for operand in atom.operands().into_iter().flatten() {
                // Each side of a broadcast is printed twice.
                let twice = matches!(atom, Atom::Broadcast(..)) && operand.as_broadcast().is_none();
                size += operand.size() << u32::from(twice);
                ranges.extend(operand.ranges().map(|(symbol, range)| (symbol, *range.start(), *range.end())));
            }
        }
        if size > limits::FORMULA_SIZE {
            return Dim::UNKNOWN;
        }
        ranges.sort_unstable();
        ranges.dedup();
        let mut symbols: Vec<Symbol> = ranges.iter().map(|range| range.0).collect();
        symbols.dedup();
        let terms = &*Box::leak(terms.into_boxed_slice());
        let symbols = symbols.into();
        let ranges = ranges.into();
        let bounds = bounds_of(terms, &[]);
        let poly = Interned(Box::leak(Box::new(Self { terms, size, symbols, ranges, bounds })));
        polys.insert(terms, poly);
        Dim(Repr::Poly(poly))
    }
}

impl Dim {
    /// The number of symbols and operations in the formula, other than sums and products.
    #[doc(hidden)]
    pub fn size(self) -> u32 {
        if let Repr::Poly(poly) = self.0 { poly.0.size } else { 0 }
    }

    /// The formula as a sum of products, each with its factor. The product of the constant term is 1.
    #[doc(hidden)]
    pub fn summands(self) -> impl Iterator<Item = (Dim, i64)> {
        let terms = self.terms();
        (0..terms.len()).map(move |index| {
            let product = || Poly::dim(vec![Monomial { atoms: terms[index].atoms.clone(), factor: 1 }]);
            (remembered(Operation::Summand, self, index.into(), product), terms[index].factor)
        })
    }

    /// An order of formulas by their structure, the same in every run. It says nothing of their values.
    #[doc(hidden)]
    pub fn cmp_structure(self, other: Self) -> Ordering {
        self.0.cmp(&other.0)
    }

    pub(super) fn terms(self) -> Cow<'static, [Monomial]> {
        match self.0 {
            Repr::Poly(poly) => Cow::Borrowed(poly.0.terms),
            Repr::Int(0) | Repr::Unknown => Cow::Borrowed(&[]),
            Repr::Int(factor) => Cow::Owned(vec![Monomial { atoms: SmallVec::new(), factor }]),
        }
    }

    pub(super) fn as_atom(self) -> Option<Atom> {
        match self.0 {
            Repr::Poly(Interned(Poly { terms: [Monomial { atoms, factor: 1 }], .. })) if atoms.len() == 1 => {
                Some(atoms[0])
            }
            _ => None,
        }
    }
}
