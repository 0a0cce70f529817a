//! What a graph asks of its dims.

use std::cmp::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Dim, GraphId, NodeId, Symbol};

use super::{Sizes, indices, inputs, value_at};
use crate::infer::Implied;
use crate::operator::OpError;
use crate::view::{NodeRef, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    Equal(Dim, Dim),
    /// They are equal, or one is 1.
    Broadcast(Dim, Dim),
    NotNegative(Dim),
    /// The node's shape rule accepts its inputs.
    Runs(NodeId),
}

/// The order in which demands are met. A later one never undoes an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Priority {
    Needed,
    /// A dim has the value of the formula that names it.
    Named,
    /// Dims that are broadcast together are meant to be equal, as `total` and `past + new` are.
    Alike,
    /// It is needed, but comes after `Alike`, or else a size of 1 would often be the nearest way to meet it.
    Broadcast,
    Body,
    /// A node of a body has failed a proof. It comes late for the same reason.
    BodyNode,
    NotEmpty,
}

impl Priority {
    pub(super) fn is_needed(self) -> bool {
        matches!(self, Self::Needed | Self::Broadcast)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Demand {
    pub(super) condition: Condition,
    pub(super) priority: Priority,
    pub(super) symbols: Vec<Symbol>,
    /// Sizes that may meet it, where no formula says so.
    pub(super) hints: Vec<i64>,
}

impl Demand {
    pub(super) fn new(condition: Condition, priority: Priority) -> Self {
        let dims = match condition {
            Condition::Equal(a, b) | Condition::Broadcast(a, b) => vec![a, b],
            Condition::NotNegative(dim) => vec![dim],
            Condition::Runs(_) => Vec::new(),
        };
        Self { condition, priority, symbols: symbols_of(dims.iter()), hints: Vec::new() }
    }

    pub(super) fn of_node(node: NodeRef, priority: Priority) -> Self {
        let dims = node.inputs().flat_map(|input| input.shape().into_iter().chain(input.fact().contents()).flatten());
        let dims: Vec<Dim> = dims.copied().collect();
        let counts = node.inputs().filter_map(|input| input.fact().count());
        let hints = dims.iter().copied().chain(counts).filter_map(Dim::as_int).chain([1]).collect();
        Self { condition: Condition::Runs(node.id()), priority, symbols: symbols_of(dims.iter()), hints }
    }

    /// `Equal` if the demand is met, or cannot be judged. Otherwise, where it has two, the side on which it is missed.
    pub(super) fn side(&self, view: View, sizes: &Sizes) -> Ordering {
        let side_of = |holds: bool| if holds { Ordering::Equal } else { Ordering::Less };
        let side = match self.condition {
            Condition::Equal(a, b) => value_at(a, sizes).zip(value_at(b, sizes)).map(|(a, b)| a.cmp(&b)),
            Condition::Broadcast(a, b) => {
                value_at(a, sizes).zip(value_at(b, sizes)).filter(|&(a, b)| a != 1 && b != 1).map(|(a, b)| a.cmp(&b))
            }
            Condition::NotNegative(dim) => value_at(dim, sizes).map(|value| side_of(value >= 0)),
            Condition::Runs(node) => Some(side_of(runs(view.node(node), sizes))),
        };
        side.unwrap_or(Ordering::Equal)
    }

    /// The symbol that the demand defines by a formula of others.
    pub(super) fn defined(&self) -> Option<Symbol> {
        let Condition::Equal(a, b) = self.condition else { return None };
        let defines = |(own, other): (Dim, Dim)| {
            let is_formula = self.priority == Priority::Named || other.symbols().len() > 1;
            own.as_symbol().filter(|symbol| is_formula && !other.symbols().contains(symbol))
        };
        [(a, b), (b, a)].into_iter().find_map(defines)
    }
}

fn symbols_of<'a>(dims: impl Iterator<Item = &'a Dim>) -> Vec<Symbol> {
    let mut seen = FxHashSet::default();
    dims.flat_map(|dim| dim.symbols()).copied().filter(|&symbol| seen.insert(symbol)).collect()
}

fn runs(node: NodeRef, sizes: &Sizes) -> bool {
    let Some(operator) = node.operator() else { return true };
    let at_sizes = |dim: Dim| dim.substitute(&|symbol| sizes.get(&symbol).copied().map(Dim::from));
    let mut call = node.call();
    for input in call.inputs.iter_mut().flatten() {
        *input = input.map_dims(&at_sizes);
    }
    !matches!(operator.infer(call, &mut ()).1, Err(OpError::Invalid(_)))
}

/// The demands of the main graph and of each body.
pub(super) fn collect(view: View) -> FxHashMap<GraphId, Vec<Demand>> {
    let (module, facts) = (view.module(), view.facts());
    let main = module.main();
    let mut demands = FxHashMap::<GraphId, Vec<Demand>>::default();
    let mut seen = FxHashSet::default();
    let mut add = |graph: GraphId, condition: Condition, priority: Priority| {
        let is_trivial = matches!(condition, Condition::NotNegative(dim) if !dim.is_known() || dim.bounds().0 >= 0);
        if !is_trivial && seen.insert((graph, condition, priority)) {
            let priority = if graph == main { priority } else { priority.max(Priority::Body) };
            let demand = Some(Demand::new(condition, priority)).filter(|demand| !demand.symbols.is_empty());
            demands.entry(graph).or_default().extend(demand);
        }
    };

    // Resolving a whole side would turn it into the other.
    let current = |dim: Dim| dim.substitute(&|symbol| Some(facts.resolve(symbol.into())));
    for &(a, b) in facts.equalities() {
        add(main, Condition::Equal(current(a), current(b)), Priority::Needed);
    }
    for (own, formula) in facts.named_formulas() {
        add(main, Condition::Equal(own, formula), Priority::Named);
    }
    for (node, implied) in facts.implied(module, view.operators()) {
        let graph = module[node].graph();
        match implied {
            Implied::Equal(a, b) => add(graph, Condition::Equal(a, b), Priority::Needed),
            Implied::Positive(dim) => add(graph, Condition::NotNegative(dim - 1), Priority::Needed),
            Implied::Broadcast(a, b) => {
                add(graph, Condition::Equal(a, b), Priority::Alike);
                add(graph, Condition::Broadcast(a, b), Priority::Broadcast);
            }
        }
    }
    let nodes = module.walk(main).into_iter().map(|node| view.node(node));
    let computed = nodes.clone().flat_map(|node| node.outputs().map(move |output| (node.node().graph(), output)));
    for (graph, value) in inputs(view).map(|input| (main, input)).chain(computed) {
        for &dim in value.shape().unwrap_or_default().iter().filter(|dim| !dim.symbols().is_empty()) {
            add(graph, Condition::NotNegative(dim), Priority::Needed);
            add(graph, Condition::NotNegative(dim - 1), Priority::NotEmpty);
        }
    }
    for node in nodes {
        if let Some(room) = indices::room(node) {
            add(node.node().graph(), Condition::NotNegative(room), Priority::Needed);
            if let Some((length, needed)) = indices::filled_length(room) {
                add(node.node().graph(), Condition::Equal(length, needed), Priority::Alike);
            }
        }
    }
    demands
}
