//! Finds sizes that a model runs on.
//!
//! [`demand`] lists what the graph asks of its dims, [`search`] moves wished sizes as little as it can until that holds,
//! and inference at the result proves it. A node that fails the proof adds its own shape rule as a demand.

mod demand;
mod indices;
mod search;

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Dim, GraphId, NodeId, Owner, Symbol};

use crate::infer::Facts;
use crate::kv_cache::growing_inputs;
use crate::view::{ValueRef, View};
use demand::{Condition, Demand, Priority};
use search::Search;

/// A size for each of some symbols.
pub type Sizes = FxHashMap<Symbol, i64>;

/// How often one search may go on after a failed proof.
const PROOFS: usize = 16;
/// Where formulas do not show why a proof fails, the wishes are rounded up to multiples of these, as strides need.
const UNITS: [i64; 4] = [1, 8, 32, 128];

/// Finds sizes for the dynamic dims of a model's inputs.
#[doc(hidden)]
pub struct SizeSolver<'a> {
    view: View<'a>,
    /// Those of the inputs' shapes, in order.
    symbols: Vec<Symbol>,
    /// What inference has learnt of the symbols of the main graph.
    ranges: FxHashMap<Symbol, RangeInclusive<i64>>,
    demands: Vec<Demand>,
    /// What a body demands counts only at sizes that do not rule the body out.
    body_demands: FxHashMap<GraphId, Vec<Demand>>,
}

impl<'a> SizeSolver<'a> {
    /// Collects what the graph demands. That takes one walk of inference.
    pub fn new(view: View<'a>) -> Self {
        let mut seen = FxHashSet::default();
        let dims = inputs(view).flat_map(|input| input.shape().unwrap_or_default());
        let symbols = dims.flat_map(|dim| dim.symbols()).copied().filter(|&symbol| seen.insert(symbol)).collect();
        let mut body_demands = demand::collect(view);
        let demands = body_demands.remove(&view.module().main()).unwrap_or_default();
        let known = |value: ValueRef<'a>| value.shape().into_iter().chain(value.fact().contents()).flatten();
        let computed = view.module().nodes(view.module().main()).flat_map(|node| view.node(node).outputs());
        let ranges = inputs(view).chain(computed).flat_map(known).flat_map(|dim| dim.ranges()).collect();
        Self { view, symbols, ranges, demands, body_demands }
    }

    /// The symbols in the shapes of the inputs, in order.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The lengths of caches: each is the axis along which an input is joined with something new. A first call has none.
    pub fn cache_lengths(&self) -> FxHashSet<Symbol> {
        growing_inputs(self.view).filter_map(|entry| entry.past_length.as_symbol()).collect()
    }

    /// The sizes nearest to `wished` that the model runs on, given `fixed`. `None` if none were found.
    ///
    /// The result has the symbols of both maps and all of [`Self::symbols`], of which one without a wish is wished to be
    /// 1. The maps may also name an element of an integer input, or a size that depends on the data.
    ///
    /// Where it can, the result also gives a dim that is named by a formula that value, makes dims that are broadcast
    /// together equal, lets bodies run, and leaves no tensor empty unless one of its symbols is asked to be 0.
    pub fn solve(&self, fixed: &Sizes, wished: &Sizes) -> Option<Sizes> {
        self.solve_within(fixed, wished, &[])
    }

    /// Like [`Self::solve`], and none of `at_least_zero` is negative.
    pub fn solve_within(&self, fixed: &Sizes, wished: &Sizes, at_least_zero: &[Dim]) -> Option<Sizes> {
        let facts = self.view.facts();
        let mut start: Sizes = self.symbols.iter().map(|&symbol| (symbol, 1)).collect();
        start.extend(wished.iter().chain(fixed));
        let mut demands: Vec<Demand> =
            at_least_zero.iter().map(|&dim| Demand::new(Condition::NotNegative(dim), Priority::Needed)).collect();
        // The facts spell some symbols through others.
        let mut spelled = Vec::new();
        start.retain(|&symbol, _| {
            let dim = facts.resolve(symbol.into());
            spelled.extend((dim.as_symbol() != Some(symbol)).then_some((symbol, dim)));
            dim.as_symbol() == Some(symbol)
        });
        spelled.sort_by_key(|&(symbol, _)| symbol);
        let pinned =
            spelled.iter().filter_map(|(symbol, dim)| Some(Condition::Equal(*dim, (*fixed.get(symbol)?).into())));
        demands.extend(pinned.map(|condition| Demand::new(condition, Priority::Needed)));
        demands.extend(self.demands.iter().cloned());
        // An entry of 0 or -1 satisfies many a Reshape, but is no size.
        let mut entries: Vec<Symbol> = start.keys().copied().filter(|own| matches!(own, Symbol::Entry(..))).collect();
        entries.sort_unstable();
        let positive = entries.into_iter().map(|entry| Condition::NotNegative(Dim::from(entry) - 1));
        demands.extend(positive.map(|condition| Demand::new(condition, Priority::NotEmpty)));

        for unit in UNITS {
            let rounded = |(&symbol, &size): (&Symbol, &i64)| match size {
                2.. if !fixed.contains_key(&symbol) => (symbol, (size - 1).saturating_add(unit) / unit * unit),
                _ => (symbol, size),
            };
            if let Some(mut sizes) = self.prove(fixed, &start.iter().map(rounded).collect(), demands.clone())? {
                let values: Vec<_> =
                    spelled.iter().filter_map(|&(symbol, dim)| Some((symbol, value_at(dim, &sizes)?))).collect();
                sizes.extend(values);
                return Some(sizes);
            }
        }
        None
    }

    /// The facts of the model when its symbols have these sizes.
    pub fn facts_at(&self, sizes: &Sizes) -> Facts {
        self.view.facts().at_sizes(self.view.module(), self.view.operators(), sizes)
    }

    /// `None` if the demands cannot be met, and `Some(None)` if they are met and a node fails all the same.
    fn prove(&self, fixed: &Sizes, wished: &Sizes, mut demands: Vec<Demand>) -> Option<Option<Sizes>> {
        let module = self.view.module();
        let mut failed_nodes = FxHashSet::default();
        let mut skipped: Vec<GraphId> = module.graphs_in(module.main());
        skipped.retain(|graph| self.body_demands.contains_key(graph));
        let mut proven = None;
        for _ in 0..PROOFS {
            demands.sort_by_key(|demand| demand.priority);
            let sizes = Search::new(self, fixed, wished).run(&demands)?;
            if proven.as_ref() == Some(&sizes) {
                break;
            }
            let facts = self.facts_at(&sizes);
            let is_new =
                |&node: &NodeId| self.view.facts().fault(node).is_none() && self.may_run(module[node].graph(), &facts);
            let faults: Vec<NodeId> = facts.faults().map(|(node, _)| node).filter(is_new).collect();
            if faults.iter().all(|&node| module[node].graph() != module.main()) {
                proven = Some(sizes);
            }
            let known = demands.len();
            for body in skipped.extract_if(.., |&mut body| self.may_run(body, &facts)) {
                demands.extend(self.body_demands[&body].iter().cloned());
            }
            for node in faults.into_iter().filter(|&node| failed_nodes.insert(node)) {
                let priority =
                    if module[node].graph() == module.main() { Priority::Needed } else { Priority::BodyNode };
                demands.push(Demand::of_node(self.view.node(node), priority));
            }
            if demands.len() == known {
                break;
            }
        }
        Some(proven)
    }

    /// Whether no If around a graph is known to take its other branch.
    fn may_run(&self, graph: GraphId, facts: &Facts) -> bool {
        let module = self.view.module();
        let Owner::Node(owner) = module[graph].owner() else { return true };
        let condition = module[owner].input(0).filter(|_| module[owner].kind() == "If");
        let skipped = condition
            .and_then(|condition| facts[condition].contents()?.first()?.as_int())
            .and_then(|holds| module[owner].attributes().body(if holds == 0 { "then_branch" } else { "else_branch" }));
        skipped != Some(graph) && self.may_run(module[owner].graph(), facts)
    }
}

fn inputs(view: View<'_>) -> impl Iterator<Item = ValueRef<'_>> {
    view.module()[view.module().main()].inputs().iter().map(move |input| view.value(input.value))
}

fn value_at(dim: Dim, sizes: &Sizes) -> Option<i64> {
    dim.evaluate(&|symbol| sizes.get(&symbol).copied())
}
