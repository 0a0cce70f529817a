//! A sum of products of dims. Unlike a [`Dim`] it is not interned, so a million running totals leave nothing behind.

use std::cmp::Ordering;

use smallvec::SmallVec;
use surgec_ir::{Dim, Symbol};

/// A formula without a factor. Those with more symbols come first, so the constant term is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Product(pub(super) Dim);

impl Ord for Product {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.size().cmp(&self.0.size()).then_with(|| self.0.cmp_structure(other.0))
    }
}

impl PartialOrd for Product {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Distinct products in order, each with a factor that is not 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sum(pub(super) SmallVec<[(Product, i64); 2]>);

impl Sum {
    pub(super) fn of(dim: Dim) -> Self {
        let mut terms: SmallVec<[_; 2]> = dim.summands().map(|(product, factor)| (Product(product), factor)).collect();
        terms.sort_unstable();
        Self(terms)
    }

    pub(super) fn as_number(&self) -> Option<i64> {
        match self.0[..] {
            [] => Some(0),
            [(Product(product), factor)] if product == 1 => Some(factor),
            _ => None,
        }
    }

    /// Each product of either sum, with its factor in both.
    fn beside<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Product, i64, i64)> + 'a {
        let (mut own, mut others) = (self.0.iter().peekable(), other.0.iter().peekable());
        std::iter::from_fn(move || {
            let product = own.peek().into_iter().chain(others.peek()).map(|term| term.0).min()?;
            let factor = |term: Option<&(Product, i64)>| term.map_or(0, |term| term.1);
            let is_it = |term: &&(Product, i64)| term.0 == product;
            Some((product, factor(own.next_if(is_it)), factor(others.next_if(is_it))))
        })
    }

    /// `None` on overflow.
    pub(super) fn plus(&self, other: &Self) -> Option<Self> {
        let terms = self.beside(other).map(|(product, a, b)| Some((product, a.checked_add(b)?)));
        terms.filter(|term| term.is_none_or(|term| term.1 != 0)).collect::<Option<_>>().map(Self)
    }

    /// `None` on overflow.
    pub(super) fn times(&self, dim: Dim) -> Option<Self> {
        let mut scaled = self.0.iter().map(|&(product, factor)| product.0 * factor * dim);
        scaled.try_fold(Self(SmallVec::new()), |sum, term| {
            sum.plus(&Self::of(Some(term).filter(|term| term.is_known())?))
        })
    }

    /// Whether `self >= other` for all sizes, by the bounds of each product.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let least = self.beside(other).map(|(product, a, b)| {
            let factor = i128::from(a) - i128::from(b);
            let (low, high) = product.0.bounds();
            factor.checked_mul(if factor > 0 { low } else { high })
        });
        least.into_iter().try_fold(0i128, |sum, term| sum.checked_add(term?)).is_some_and(|least| least >= 0)
    }

    pub(super) fn evaluate(&self, lookup: &dyn Fn(Symbol) -> Option<i64>) -> Option<i64> {
        let term = |&(product, factor): &(Product, i64)| product.0.evaluate(lookup)?.checked_mul(factor);
        self.0.iter().try_fold(0i64, |sum, each| sum.checked_add(term(each)?))
    }

    /// A Python expression.
    pub(super) fn format(&self, names: &dyn Fn(Symbol) -> String) -> String {
        let terms = |positive: bool| {
            let chosen = self.0.iter().filter(move |term| (term.1 > 0) == positive);
            chosen.map(|&(product, factor)| (product.0 * factor.saturating_abs()).format_with(names))
        };
        let added = Some(terms(true).collect::<Vec<_>>().join(" + ")).filter(|text| !text.is_empty());
        terms(false).fold(added.unwrap_or_else(|| "0".into()), |text, term| text + " - " + &term)
    }
}
