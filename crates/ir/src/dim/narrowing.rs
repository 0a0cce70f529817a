//! What the value of a formula says about its symbols.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::bounds::{Bounds, bounds_of};
use super::memo::{Operation, remembered_truth};
use super::{Dim, Symbol};

/// The greatest number from `low` to `high` for which `holds`, given that it does up to there and not after.
fn last_where(mut low: i128, mut high: i128, holds: impl Fn(i128) -> bool) -> Option<i128> {
    if !holds(low) {
        return None;
    }
    while low < high {
        let middle = low + (high - low + 1) / 2;
        (low, high) = if holds(middle) { (middle, high) } else { (low, middle - 1) };
    }
    Some(low)
}

impl Dim {
    /// Like [`Dim::bounds`], with the ranges of some symbols replaced.
    pub(super) fn bounds_given(self, given: &[(Symbol, Bounds)]) -> Bounds {
        let affected = given.iter().any(|(symbol, _)| self.symbols().contains(symbol));
        if affected { bounds_of(&self.terms(), given) } else { self.bounds() }
    }

    /// Like [`Dim::bounds`], for when no axis is longer than `longest`, unless it must be. Only for a formula of sizes.
    #[doc(hidden)]
    pub fn bounds_up_to(self, longest: i64) -> Option<(i128, i128)> {
        let shortened = |(symbol, range): (Symbol, RangeInclusive<i64>)| {
            let (low, high) = range.into_inner();
            (!matches!(symbol, Symbol::Entry(..))).then(|| (symbol, (low.into(), longest.clamp(low, high).into())))
        };
        Some(self.bounds_given(&self.ranges().map(shortened).collect::<Option<SmallVec<[_; 4]>>>()?))
    }

    /// The range that is left to one of the formula's symbols if the formula's value is in `allowed`, unless none is.
    #[doc(hidden)]
    pub fn range_given(self, symbol: Symbol, allowed: &RangeInclusive<i64>) -> Option<RangeInclusive<i64>> {
        let (_, range) = self.ranges().find(|&(own, _)| own == symbol)?;
        let (low, high) = (i128::from(*range.start()), i128::from(*range.end()));
        let excluded = |range: Bounds| {
            let (least, most) = self.bounds_given(&[(symbol, range)]);
            most < (*allowed.start()).into() || least > (*allowed.end()).into()
        };
        let first = last_where(low, high, |to| excluded((low, to))).map_or(low, |to| to + 1);
        let last = last_where(-high, -low, |from| excluded((-from, high))).map_or(high, |from| -from - 1);
        (first <= last).then_some(first as i64..=last as i64)
    }

    /// Whether this is provably 1 whenever `other` is. The two then broadcast to `other`.
    #[doc(hidden)]
    pub fn is_one_if(self, other: Self) -> bool {
        if self == 1 || other.absorbs(self) || other.differs_from(1) {
            return true;
        }
        if !self.symbols().iter().any(|symbol| other.symbols().contains(symbol)) {
            return false;
        }
        remembered_truth(Operation::IsOneIf, self, other, || {
            let narrowed = |&symbol: &Symbol| {
                let range = other.range_given(symbol, &(1..=1))?;
                Some((symbol, ((*range.start()).into(), (*range.end()).into())))
            };
            let given: Option<Vec<_>> = other.symbols().iter().map(narrowed).collect();
            given.is_none_or(|given| self.bounds_given(&given) == (1, 1))
        })
    }
}
