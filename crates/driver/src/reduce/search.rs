//! Trying candidates, and finding the few items of a list that a failure needs.

use std::hash::BuildHasher;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashSet};
use surgec_analysis::Operators;
use surgec_ir::{Module, Tensor};

pub(crate) type FailureTest<'a> = &'a mut dyn FnMut(&Module) -> Result<bool>;

/// The best model so far, and the check that judges the next.
pub(super) struct Reducer<'a> {
    best: Module,
    operators: &'a Operators,
    best_key: Option<u64>,
    tried: FxHashSet<u64>,
    still_fails: FailureTest<'a>,
}

impl<'a> Reducer<'a> {
    pub(super) fn new(whole: Module, operators: &'a Operators, still_fails: FailureTest<'a>) -> Self {
        Self { best: whole, operators, best_key: None, tried: FxHashSet::default(), still_fails }
    }

    pub(super) fn best(&self) -> &Module {
        &self.best
    }

    pub(super) fn operators(&self) -> &'a Operators {
        self.operators
    }

    pub(super) fn tries(&self) -> usize {
        self.tried.len()
    }

    /// Whether the check fails on a candidate, which then is the best. No model is checked twice.
    pub(super) fn attempt(&mut self, candidate: Module) -> Result<bool> {
        let key = match key_of(&candidate) {
            Ok(key) => key,
            Err(_) if self.best_key.is_some() => return Ok(false),
            Err(unwritable) => return Err(unwritable),
        };
        let fails = self.best_key == Some(key) || (self.tried.insert(key) && (self.still_fails)(&candidate)?);
        if fails {
            self.best = candidate;
            self.best_key = Some(key);
        }
        Ok(fails)
    }

    /// Keeps as few of `items` as it can. `build` makes the model that has only the given ones, if that is valid.
    pub(super) fn minimize<T: Copy>(
        &mut self,
        items: Vec<T>,
        build: impl Fn(&[T], &Operators) -> Option<Module>,
    ) -> Result<()> {
        self.minimize_sorted(items, |_, _| {}, build)
    }

    /// Like [`Reducer::minimize`]. `sort` puts first those open items that most likely go with the needed ones.
    ///
    /// The needed items with all open ones always fail. Each round finds the shortest front of the open ones that
    /// still fails: its last item is needed, and all after it are not.
    pub(super) fn minimize_sorted<T: Copy>(
        &mut self,
        mut open: Vec<T>,
        sort: impl Fn(&[T], &mut [T]),
        build: impl Fn(&[T], &Operators) -> Option<Module>,
    ) -> Result<()> {
        let mut needed = Vec::new();
        let mut is_stuck = false;
        while !open.is_empty() {
            let mut fails_with = |count: usize| {
                let candidate = build(&[&needed, &open[..count]].concat(), self.operators());
                candidate.map_or(Ok(false), |candidate| self.attempt(candidate))
            };
            // After a round that dropped nothing, most items are probably needed, and one try tells so of the next.
            let count = if is_stuck && !fails_with(open.len() - 1)? {
                open.len()
            } else {
                least(open.len() - usize::from(is_stuck), !needed.is_empty(), &mut fails_with)?
            };
            is_stuck = count == open.len();
            open.truncate(count);
            needed.extend(open.pop());
            sort(&needed, &mut open);
        }
        Ok(())
    }
}

/// The least count for which `fails_with` holds, given that it does for `most`. If it is expected to be small, the
/// search doubles its way up before it bisects.
fn least(mut most: usize, expect_small: bool, fails_with: &mut dyn FnMut(usize) -> Result<bool>) -> Result<usize> {
    let mut low = 0;
    while low < most {
        let middle = low.midpoint(most);
        let probe = if low == 0 || expect_small { middle.min(2 * low) } else { middle };
        if fails_with(probe)? {
            most = probe;
        } else {
            low = probe + 1;
        }
    }
    Ok(most)
}

/// Tells models apart by what would be written.
fn key_of(module: &Module) -> Result<u64> {
    let text = surgec_backend_onnx::to_summary_text(module)?;
    let operands = module.walk(module.main()).into_iter().flat_map(|node| module[node].inputs().iter().flatten());
    let weights: Vec<u64> = operands.filter_map(|&value| module[value].constant()).map(Tensor::fingerprint).collect();
    Ok(FxBuildHasher.hash_one((text, weights)))
}
