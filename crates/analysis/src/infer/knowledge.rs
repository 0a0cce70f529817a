//! What the graph implies about its dims. It is learnt only from nodes that always run.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, Symbol, ValueId};

/// Substitutions that one dim goes through at most. Stopping early only leaves it less simplified.
const RESOLUTION_STEPS: usize = 16;
/// A bound further from 0 than this only echoes the largest size of an axis, and is not worth another walk.
const USEFUL_BOUND: u64 = 1 << 24;
/// The length of the lists that are searched one by one.
const LISTED: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Knowledge {
    /// No formula here holds a symbol that was a key when it was added, so there are no cycles.
    solved: FxHashMap<Symbol, Dim>,
    ranges: FxHashMap<Symbol, RangeInclusive<i64>>,
    /// Formulas that are equal to a simpler one, but cannot be solved for a symbol.
    simpler: FxHashMap<Dim, Dim>,
    /// The order in which values got symbols. Ids would not do: they differ once a model is saved and read again.
    born: FxHashMap<ValueId, usize>,
    inputs: usize,
    pub(super) equalities: Vec<(Dim, Dim)>,
    pub(super) likely_equal: Vec<(Dim, Dim)>,
    /// Positive formulas whose symbols' ranges do not show it, such as a sum.
    positive: Vec<Dim>,
    /// Rises with all that is learnt and could simplify a formula.
    pub(super) version: usize,
}

impl Knowledge {
    pub(super) fn new(inputs: impl Iterator<Item = ValueId>) -> Self {
        let born: FxHashMap<_, _> = inputs.zip(1..).collect();
        Self { inputs: born.len(), born, ..Self::default() }
    }

    /// Knows these sizes and nothing else.
    pub(super) fn of_sizes(&self, sizes: &FxHashMap<Symbol, i64>) -> Self {
        let solved = sizes.iter().map(|(&symbol, &size)| (symbol, size.into())).collect();
        Self { solved, born: self.born.clone(), inputs: self.inputs, version: 1, ..Self::default() }
    }

    pub(super) fn note_source(&mut self, value: ValueId) {
        let next = self.born.len() + 1;
        self.born.entry(value).or_insert(next);
    }

    /// Orders symbols: named ones, then the inputs' other sizes, then the rest as the graph defines them.
    pub(super) fn age(&self, symbol: Symbol) -> (usize, Symbol) {
        let born = symbol.source().map_or(0, |value| self.born.get(&value).copied().unwrap_or(usize::MAX));
        (born.saturating_add(if matches!(symbol, Symbol::Entry(..)) { self.inputs } else { 0 }), symbol)
    }

    pub(super) fn is_input_size(&self, symbol: Symbol) -> bool {
        self.age(symbol).0 <= self.inputs
    }

    /// Less for the better spelling of a size.
    pub(super) fn cost(&self, dim: Dim) -> (usize, u32) {
        let latest = dim.symbols().iter().filter(|&&symbol| !self.is_input_size(symbol)).map(|&s| self.age(s).0).max();
        (latest.unwrap_or(0), dim.size())
    }

    pub(super) fn resolve(&self, mut dim: Dim) -> Dim {
        if self.version == 0 || dim.symbols().is_empty() {
            return dim;
        }
        let outdated = |(symbol, range): (Symbol, RangeInclusive<i64>)| {
            self.solved.contains_key(&symbol) || self.ranges.get(&symbol).is_some_and(|known| *known != range)
        };
        let current = |symbol: Symbol| {
            let narrowed = || Some(Dim::within(symbol, self.ranges.get(&symbol)?.clone()));
            self.solved.get(&symbol).copied().or_else(narrowed)
        };
        for _ in 0..RESOLUTION_STEPS {
            dim = match self.simpler.get(&dim) {
                _ if dim.ranges().any(outdated) => dim.substitute(&current),
                Some(&simpler) => simpler,
                None => break,
            };
        }
        dim
    }

    pub(super) fn equate(&mut self, a: Dim, b: Dim) {
        let (a, b) = (self.resolve(a), self.resolve(b));
        if a == b {
            return;
        }
        self.constrain((a - b).without_positive_factors(), 0..=0);
        let (a, b) = (self.resolve(a), self.resolve(b));
        let difference = (a - b).without_positive_factors();
        if difference.symbols().is_empty() {
            return;
        }
        let (better, worse) = if self.cost(b) < self.cost(a) { (b, a) } else { (a, b) };
        if let Some((symbol, solution)) = self.solve(difference) {
            self.solved.insert(symbol, solution);
            self.equalities.push((symbol.into(), solution));
        } else if self.cost(better) < self.cost(worse) && worse.as_symbol().is_none() {
            self.simpler.insert(worse, better);
            self.equalities.push((worse, better));
        } else {
            return self.note_likely_equal(a, b);
        }
        self.version += 1;
    }

    /// Solves `difference == 0` for its latest symbol, so that what remains is spelled in the inputs' dims.
    fn solve(&self, difference: Dim) -> Option<(Symbol, Dim)> {
        let mut symbols: Vec<_> = difference.ranges().collect();
        symbols.sort_by_key(|(symbol, _)| std::cmp::Reverse(self.age(*symbol)));
        let latest = symbols.first()?.0;
        symbols.retain(|&(symbol, _)| symbol == latest || self.is_input_size(latest));
        symbols.into_iter().find_map(|(symbol, range)| {
            let own = Dim::within(symbol, range);
            let usable = |dim: &Dim| {
                let valid = matches!(symbol, Symbol::Entry(..)) || (dim.at_least(0) && *dim != 0);
                dim.is_known() && valid && !dim.symbols().contains(&symbol)
            };
            Some((symbol, [own + difference, own - difference].into_iter().find(usable)?))
        })
    }

    /// Narrows the range of each symbol, given that `dim` is in `allowed`.
    pub(super) fn constrain(&mut self, dim: Dim, allowed: RangeInclusive<i64>) {
        let dim = self.resolve(dim);
        for (symbol, old) in dim.ranges() {
            let Some(new) = dim.range_given(symbol, &allowed) else { continue };
            let useful = |new: i64, old: i64| if new.unsigned_abs() <= USEFUL_BOUND { new } else { old };
            let new = useful(*new.start(), *old.start())..=useful(*new.end(), *old.end());
            // A graph that runs only on empty tensors is broken, and is best left as it is.
            if new != old && *new.end() != 0 {
                self.ranges.insert(symbol, new);
                self.version += 1;
            }
        }
    }

    pub(super) fn note_positive(&mut self, dim: Dim) {
        self.constrain(dim, 1..=i64::MAX);
        let dim = self.resolve(dim);
        if self.positive.len() < LISTED && !self.positive.contains(&dim) && !dim.at_least(1) {
            self.positive.push(dim);
        }
    }

    pub(super) fn note_likely_equal(&mut self, a: Dim, b: Dim) {
        let known = |pair: &(Dim, Dim)| *pair == (a, b) || *pair == (b, a);
        if self.likely_equal.len() < LISTED && a.is_known() && b.is_known() && !self.likely_equal.iter().any(known) {
            self.likely_equal.push((a, b));
        }
    }

    /// Forgets what each walk collects anew, in the spelling that is best by then.
    pub(super) fn begin_walk(&mut self) {
        self.likely_equal.clear();
        self.positive.clear();
    }

    pub(super) fn is_positive(&self, dim: Dim) -> bool {
        let dim = self.resolve(dim);
        let shows = |known: Dim| {
            let is_factor = || dim.at_least(0) && known.exact_div(dim).is_some();
            let is_multiple =
                || dim.exact_div(known).is_some_and(|rest| rest.size() < dim.size() && self.is_positive(rest));
            dim.at_least(known) || is_factor() || is_multiple()
        };
        dim.at_least(1) || (dim.size() > 0 && self.positive.iter().any(|&known| shows(self.resolve(known))))
    }
}
