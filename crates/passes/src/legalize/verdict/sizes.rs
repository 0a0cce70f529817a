//! The least, usual and greatest sizes of dynamic dims: guesses, but ones that the model can run on.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{View, did_you_mean};
use surgec_ir::{Dim, Symbol, Text};

/// For the first axis of an input that has several.
const BATCH: [i64; 3] = [1, 1, 8];
const LENGTH: [i64; 3] = [1, 256, 1024];
/// A size that the model does not run on is doubled or halved at most this often.
const ATTEMPTS: u32 = 9;

type Sizes = FxHashMap<Symbol, i64>;

pub(super) struct Profile([Sizes; 3]);

fn value(dim: Dim, sizes: &Sizes) -> Option<i64> {
    dim.evaluate(&|symbol| sizes.get(&symbol).copied())
}

fn within(guess: i64, range: &std::ops::RangeInclusive<i64>) -> i64 {
    guess.max(*range.start()).min(*range.end())
}

impl Profile {
    /// `given` has the user's sizes by name.
    pub(super) fn new(view: View, given: &BTreeMap<String, [u32; 3]>) -> anyhow::Result<Self> {
        let (module, facts) = (view.module(), view.facts());
        let shapes = module[module.main()].inputs().iter().filter_map(|input| view.value(input.value).shape());
        let dims: Vec<(bool, Dim)> = shapes
            .flat_map(|shape| shape.iter().enumerate().map(|(axis, &dim)| (axis == 0 && shape.len() > 1, dim)))
            .collect();
        let mut fixed: [Sizes; 3] = Default::default();
        for (name, sizes) in given {
            let known = || dims.iter().flat_map(|(_, dim)| dim.symbols()).map(ToString::to_string).collect::<Vec<_>>();
            let symbol = facts.input_dim(&Text::from(name.as_str())).and_then(Dim::as_symbol);
            let symbol = symbol.with_context(|| {
                format!("`sizes`: no input has a free dim `{}`{}", name.escape_debug(), did_you_mean(name, known()))
            })?;
            ensure!(
                sizes.is_sorted(),
                "`sizes`: those of `{}` must be the least, the usual and the greatest",
                name.escape_debug()
            );
            for (own, &size) in fixed.iter_mut().zip(sizes) {
                own.insert(symbol, size.into());
            }
        }
        let computed =
            module.nodes(module.main()).flat_map(|node| view.node(node).outputs()).filter_map(|value| value.shape());
        let formulas = computed.flatten().copied().filter(|dim| dim.as_int().is_none());
        let chooser = Chooser { view, dims, formulas: formulas.collect() };
        let [least, usual, most] = [0, 1, 2].map(|point| chooser.choose(point, &fixed[point]));
        // Each point is searched for on its own, and may pass its neighbour.
        let is_below =
            |a: &Sizes, b: &Sizes| a.iter().all(|(symbol, size)| b.get(symbol).is_none_or(|other| size <= other));
        let usual = if is_below(&least, &usual) { usual } else { least.clone() };
        let most = if is_below(&usual, &most) { most } else { usual.clone() };
        Ok(Self([least, usual, most]))
    }

    /// A dim at the three points. A size that depends on the data gets a guess within its range.
    pub(super) fn of(&self, dim: Dim) -> [i64; 3] {
        let mut points = [0, 1, 2].map(|point| {
            let own = |(symbol, range)| {
                (symbol, self.0[point].get(&symbol).copied().unwrap_or_else(|| within(OF_DATA[point], &range)))
            };
            value(dim, &dim.ranges().map(own).collect()).unwrap_or(LENGTH[point])
        });
        points.sort_unstable();
        points
    }
}

/// For a size that depends on the data, and so may be 0.
const OF_DATA: [i64; 3] = [0, 256, 4096];

struct Chooser<'a> {
    view: View<'a>,
    /// Those of the inputs, each with whether it is a batch.
    dims: Vec<(bool, Dim)>,
    /// The dynamic dims of all other tensors.
    formulas: FxHashSet<Dim>,
}

impl Chooser<'_> {
    /// The guess of this point or else the nearest that runs. A network with strides needs large or round sizes.
    fn choose(&self, point: usize, fixed: &Sizes) -> Sizes {
        let mut lengths =
            (0..ATTEMPTS).map(|step| if point == 0 { LENGTH[0] << step } else { (LENGTH[point] >> step).max(1) });
        let runs = lengths
            .find_map(|length| Some(self.sizes(BATCH[point], length, fixed)).filter(|sizes| self.runs_on(sizes)));
        runs.unwrap_or_else(|| self.sizes(BATCH[point], LENGTH[point], fixed))
    }

    fn sizes(&self, batch: i64, length: i64, fixed: &Sizes) -> Sizes {
        let mut sizes = fixed.clone();
        for (is_batch, (symbol, range)) in
            self.dims.iter().flat_map(|&(is_batch, dim)| dim.ranges().map(move |own| (is_batch, own)))
        {
            sizes.entry(symbol).or_insert(within(if is_batch { batch } else { length }, &range));
        }
        // Dims that are broadcast together are meant to be equal, as `total` and `past + new` are.
        let mut settled: FxHashSet<Symbol> = fixed.keys().copied().collect();
        for &(a, b) in self.view.facts().likely_equal() {
            let solve = |(dim, other): (Dim, Dim)| {
                let is_open = |symbol: &Symbol| {
                    sizes.contains_key(symbol) && !settled.contains(symbol) && !other.symbols().contains(symbol)
                };
                Some((dim.as_symbol().filter(is_open)?, value(other, &sizes)?))
            };
            if let Some((symbol, size)) =
                [(b, a), (a, b)].into_iter().find_map(solve).filter(|_| value(a, &sizes) != value(b, &sizes))
            {
                settled.insert(symbol);
                sizes.insert(symbol, size);
            }
        }
        sizes
    }

    fn runs_on(&self, sizes: &Sizes) -> bool {
        let facts = self.view.facts();
        let agree = |&(a, b): &(Dim, Dim)| value(a, sizes).zip(value(b, sizes)).is_none_or(|(a, b)| a == b);
        let is_in_range = |(symbol, range): (Symbol, std::ops::RangeInclusive<i64>)| {
            sizes.get(&symbol).is_none_or(|size| range.contains(size))
        };
        self.dims.iter().flat_map(|(_, dim)| dim.ranges()).all(is_in_range)
            && facts.equalities().iter().chain(facts.likely_equal()).all(agree)
            && self.formulas.iter().all(|&dim| value(dim, sizes).is_none_or(|size| size > 0))
    }
}
