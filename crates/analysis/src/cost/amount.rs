//! Counts of bytes and operations that may be symbolic or unknown.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;
use surgec_ir::{Dim, Symbol};

use super::Figure;
use super::sum::{Product, Sum};
use crate::recent::Recent;

/// Terms of one sum.
const MAX_TERMS: usize = 256;
/// Sums of which none is provably the largest.
const MAX_CANDIDATES: usize = 64;

static TOO_LONG: LazyLock<Amount> = LazyLock::new(|| {
    Amount::unknown("its formula is too long, since too many sizes are dynamic or depend on the data")
});
static TOO_LARGE: LazyLock<Amount> = LazyLock::new(|| Amount::unknown("the number does not fit in 64 bits"));

thread_local! {
    static FORMULAS: RefCell<Recent<Sums>> = const { RefCell::new(Recent::new()) };
}

/// A count of bytes or operations: a number, a formula of the inputs' dims, or unknown for a stated cause.
///
/// Amounts are added with `+` or [`Iterator::sum`]. An unknown one makes the result unknown. Clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Amount(AmountRepr);

type Sums = SmallVec<[Sum; 1]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum AmountRepr {
    Number(i64),
    /// The largest of these. None covers another.
    Largest(Arc<Sums>),
    Unknown(Arc<String>),
}

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(AmountRepr::Number(0));

    /// An amount that is not known, and why.
    pub fn unknown(cause: impl Into<String>) -> Self {
        Self(AmountRepr::Unknown(Arc::new(cause.into())))
    }

    /// The number, if the amount is one.
    pub fn as_number(&self) -> Option<u64> {
        if let AmountRepr::Number(number) = self.0 { number.try_into().ok() } else { None }
    }

    /// Why the amount is unknown, if it is.
    pub fn cause(&self) -> Option<&str> {
        if let AmountRepr::Unknown(cause) = &self.0 { Some(cause) } else { None }
    }

    /// The symbols in the formula. One may come more than once.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> + '_ {
        let sums = if let AmountRepr::Largest(sums) = &self.0 { sums.as_slice() } else { &[] };
        sums.iter().flat_map(|sum| &sum.0).flat_map(|term| term.0.0.symbols().iter().copied())
    }

    /// The value, given that of each symbol.
    pub fn evaluate(&self, lookup: &dyn Fn(Symbol) -> Option<i64>) -> Option<i64> {
        match &self.0 {
            AmountRepr::Number(number) => Some(*number),
            AmountRepr::Largest(sums) => {
                sums.iter().try_fold(i64::MIN, |most, sum| Some(most.max(sum.evaluate(lookup)?)))
            }
            AmountRepr::Unknown(_) => None,
        }
    }

    /// A number to rank amounts by: the value with every symbol at the ordinary size of 64, and 0 for an unknown amount.
    pub fn typical(&self) -> i64 {
        self.evaluate(&|_| Some(64)).unwrap_or(0).max(0)
    }

    /// Whether `self <= other` is provable for all sizes.
    pub fn at_most(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (AmountRepr::Unknown(_), _) | (_, AmountRepr::Unknown(_)) => false,
            (AmountRepr::Number(a), AmountRepr::Number(b)) => a <= b,
            _ => self == other || self.sums().iter().all(|own| other.sums().iter().any(|sum| sum.covers(own))),
        }
    }

    /// The larger of the two. Of formulas, only those are kept that no other provably covers.
    pub fn max(self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (AmountRepr::Unknown(_), _) => self,
            (_, AmountRepr::Unknown(_)) => other.clone(),
            _ if other.at_most(&self) => self,
            _ if self.at_most(other) => other.clone(),
            _ => Self::largest(self.sums().iter().chain(other.sums().iter()).cloned().map(Some)),
        }
    }

    /// The amount `count` times over.
    pub fn times(&self, count: Dim) -> Self {
        match self.0 {
            AmountRepr::Unknown(_) => self.clone(),
            _ => Self::largest(self.sums().iter().map(|sum| sum.times(count))),
        }
    }

    /// The amount as a report gives it, with symbols spelled by `names`.
    pub fn figure(&self, names: &dyn Fn(Symbol) -> String) -> Figure {
        match &self.0 {
            AmountRepr::Number(number) => Figure::Number(*number),
            AmountRepr::Unknown(cause) => Figure::Unknown(cause.clone()),
            AmountRepr::Largest(sums) => {
                let list = sums.iter().map(|sum| sum.format(names)).collect::<Vec<_>>().join(", ");
                Figure::Formula(Arc::new(if sums.len() > 1 { format!("max({list})") } else { list }))
            }
        }
    }

    fn sums(&self) -> Cow<'_, Sums> {
        match &self.0 {
            AmountRepr::Number(number) => Cow::Owned([Sum::of((*number).into())].into()),
            AmountRepr::Largest(sums) => Cow::Borrowed(sums),
            AmountRepr::Unknown(_) => Cow::Owned(Sums::new()),
        }
    }

    /// A candidate that is `None` has overflowed.
    fn largest(candidates: impl IntoIterator<Item = Option<Sum>>) -> Self {
        let mut kept = Sums::new();
        for candidate in candidates {
            let Some(candidate) = candidate else { return TOO_LARGE.clone() };
            if candidate.0.len() > MAX_TERMS || kept.len() > MAX_CANDIDATES {
                return TOO_LONG.clone();
            }
            if !kept.iter().any(|sum| sum.covers(&candidate)) {
                kept.retain(|sum| !candidate.covers(sum));
                kept.push(candidate);
            }
        }
        let number = if let [only] = &kept[..] { only.as_number() } else { None };
        let formula = || AmountRepr::Largest(FORMULAS.with_borrow_mut(|recent| recent.share(Arc::new(kept))));
        Self(number.map_or_else(formula, AmountRepr::Number))
    }
}

impl Default for Amount {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<Dim> for Amount {
    fn from(dim: Dim) -> Self {
        match dim.as_int() {
            Some(number) => Self(AmountRepr::Number(number)),
            None if dim.is_known() => Self::largest([Some(Sum::of(dim))]),
            None => TOO_LONG.clone(),
        }
    }
}

impl From<u64> for Amount {
    fn from(number: u64) -> Self {
        number.try_into().map_or_else(|_| TOO_LARGE.clone(), |number| Self(AmountRepr::Number(number)))
    }
}

impl std::ops::Add<&Amount> for Amount {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (AmountRepr::Unknown(_), _) | (_, AmountRepr::Number(0)) => self,
            (_, AmountRepr::Unknown(_)) | (AmountRepr::Number(0), _) => other.clone(),
            (AmountRepr::Number(a), AmountRepr::Number(b)) => {
                a.checked_add(*b).map_or_else(|| TOO_LARGE.clone(), |sum| Self(AmountRepr::Number(sum)))
            }
            _ => {
                let (own, others) = (self.sums(), other.sums());
                Self::largest(own.iter().flat_map(|a| others.iter().map(|b| a.plus(b))))
            }
        }
    }
}

impl std::ops::AddAssign<&Amount> for Amount {
    fn add_assign(&mut self, other: &Self) {
        *self = std::mem::take(self) + other;
    }
}

impl<A: std::borrow::Borrow<Amount>> std::iter::Sum<A> for Amount {
    fn sum<I: Iterator<Item = A>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, |sum, amount| sum + amount.borrow())
    }
}

/// The total of a changing set of sizes. It is right again once the unknown or long ones have left.
#[derive(Default)]
pub(crate) struct RunningTotal {
    number: i128,
    terms: BTreeMap<Product, i128>,
    unknown: BTreeMap<usize, Amount>,
}

impl RunningTotal {
    /// Adds a size, which is no maximum of formulas, under a key of the caller's.
    pub(crate) fn insert(&mut self, key: usize, size: &Amount) {
        if size.cause().is_some() {
            self.unknown.insert(key, size.clone());
        }
        self.shift(size, 1);
    }

    pub(crate) fn remove(&mut self, key: usize, size: &Amount) {
        self.unknown.remove(&key);
        self.shift(size, -1);
    }

    fn shift(&mut self, size: &Amount, sign: i128) {
        if let AmountRepr::Number(number) = size.0 {
            return self.number += sign * i128::from(number);
        }
        for &(product, factor) in size.sums().iter().flat_map(|sum| &sum.0) {
            let total = self.terms.entry(product).or_default();
            *total += sign * i128::from(factor);
            if *total == 0 {
                self.terms.remove(&product);
            }
        }
    }

    /// Of several unknown sizes, the one with the lowest key gives the cause.
    pub(crate) fn total(&self) -> Amount {
        let number =
            self.number.try_into().map_or_else(|_| TOO_LARGE.clone(), |number| Amount(AmountRepr::Number(number)));
        match self.unknown.first_key_value() {
            Some((_, unknown)) => unknown.clone(),
            None if self.terms.is_empty() => number,
            None if self.terms.len() > MAX_TERMS => TOO_LONG.clone(),
            None => {
                let terms = self.terms.iter().map(|(&product, &factor)| Some((product, factor.try_into().ok()?)));
                Amount::largest([terms.collect::<Option<_>>().map(Sum)]) + &number
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dim(name: &str) -> Dim {
        Symbol::named(name).into()
    }

    fn text(amount: &Amount) -> String {
        amount.figure(&|symbol| symbol.to_string()).to_string()
    }

    #[test]
    fn a_maximum_keeps_only_undominated_candidates() {
        let (n, m) = (dim("n"), dim("m"));
        let steps = [n * 4, n * 8 + 16, n * m, n * 8, Dim::from(16)].map(Amount::from);
        assert_eq!(text(&steps.iter().fold(Amount::ZERO, Amount::max)), "max(8*n + 16, m*n)");
    }

    #[test]
    fn a_sum_may_be_longer_than_a_dim() {
        let total: Amount = (0..200).map(|index| Amount::from(dim(&format!("n{index}")) * 2)).sum();
        assert_eq!(total.evaluate(&|_| Some(3)), Some(1200));
    }

    #[test]
    fn overflow_is_unknown() {
        let half = Amount::from(1u64 << 62);
        assert_eq!((half.clone() + &half).cause(), TOO_LARGE.cause());
    }

    #[test]
    fn a_running_total_recovers_from_long_and_unknown_sizes() {
        let mut sizes: Vec<_> = (0..300).map(|index| Amount::from(dim(&format!("n{index}")))).collect();
        let mut running = RunningTotal::default();
        for (key, size) in sizes.iter().enumerate() {
            running.insert(key, size);
        }
        assert_eq!(running.total().cause(), TOO_LONG.cause());
        sizes.push(Amount::unknown("a cause"));
        running.insert(300, &sizes[300]);
        assert_eq!(running.total().cause(), Some("a cause"));
        for (key, size) in sizes.iter().enumerate().skip(1) {
            running.remove(key, size);
        }
        assert_eq!(text(&running.total()), "n0");
    }
}
