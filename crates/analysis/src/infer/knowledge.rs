//! What the graph implies about its dims. It is learnt only from nodes that always run.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Dim, Symbol};

#[derive(Clone, Debug, Default)]
pub(super) struct Knowledge {
    /// No formula here holds a symbol that was a key when it was added, so resolution ends.
    equal: FxHashMap<Symbol, Dim>,
    positive: FxHashSet<Dim>,
}

impl Knowledge {
    pub(super) fn equalities(&self) -> usize {
        self.equal.len()
    }

    pub(super) fn resolve(&self, mut dim: Dim) -> Dim {
        while dim.symbols().iter().any(|symbol| self.equal.contains_key(symbol)) {
            dim = dim.substitute(&|symbol| self.equal.get(&symbol).copied());
        }
        dim
    }

    /// Solves `a == b` for its latest symbol, so that what remains is spelled in the inputs' dims.
    pub(super) fn equate(&mut self, a: Dim, b: Dim) {
        let difference = self.resolve(a - b);
        let solutions = difference.symbols().iter().rev().take_while(|symbol| {
            symbol.source().is_some() || difference.symbols().iter().all(|other| other.source().is_none())
        });
        let mut candidates = solutions.flat_map(|&symbol| [1, -1].map(|sign| (symbol, difference * sign + symbol)));
        let usable = |(symbol, dim): &(Symbol, Dim)| {
            dim.is_known()
                && !dim.symbols().contains(symbol)
                && (matches!(symbol, Symbol::Entry(..)) || dim.at_least(0))
        };
        self.equal.extend(candidates.find(usable));
    }

    pub(super) fn note_positive(&mut self, dim: Dim) {
        self.positive.insert(dim);
    }

    pub(super) fn is_positive(&self, dim: Dim) -> bool {
        dim.at_least(1) || self.positive.contains(&dim)
    }
}
