//! What a direct edit did, found by comparing the model with an earlier copy of it.
//!
//! A copy keeps the ids of its nodes and values. An id is only looked up in a model that is known to have it.

use rustc_hash::FxHashSet;
use surgec_analysis::{Facts, Operators, View};
use surgec_ir::{Module, NodeId, Use, ValueId};

use super::change::{Change, Side};

/// An edit such as a change of precision touches the whole graph. This many nodes show what it is like.
const SHOWN_NODES: usize = 8;

/// The model at one moment.
struct State<'a> {
    module: &'a Module,
    order: Vec<NodeId>,
    nodes: FxHashSet<NodeId>,
}

impl<'a> State<'a> {
    fn of(module: &'a Module) -> Self {
        let order = module.walk(module.main());
        Self { module, nodes: order.iter().copied().collect(), order }
    }

    /// The nodes that compute what `node` reads, and those that read what it computes.
    fn neighbours(&self, node: NodeId) -> Vec<NodeId> {
        if !self.nodes.contains(&node) {
            return Vec::new();
        }
        let module = self.module;
        let producers = module[node].inputs().iter().flatten().filter_map(|&input| module[input].producer());
        let uses = module[node].outputs().iter().flatten().flat_map(|&output| module[output].uses());
        producers.chain(uses.filter_map(reader)).collect()
    }

    fn side(&self, region: &[NodeId], is_cut: bool, operators: &Operators) -> Side {
        let module = self.module;
        let nodes: Vec<NodeId> = self.order.iter().copied().filter(|node| region.contains(node)).collect();
        let is_outside = |site: &Use| reader(site).is_none_or(|node| !region.contains(&node));
        let outputs = nodes.iter().flat_map(|&node| module[node].outputs().iter().flatten().copied());
        let results = outputs.filter(|&output| module[output].uses().iter().any(is_outside));
        let facts = Facts::infer(module, operators);
        Side { is_cut, ..Side::of(View::new(module, &facts, operators), &nodes, results) }
    }
}

fn reader(site: &Use) -> Option<NodeId> {
    if let Use::Node(node, _) = *site { Some(node) } else { None }
}

/// The first node that differs, with the differing nodes that are connected to it.
pub(super) fn first_change(before: &Module, after: &Module, operators: &Operators) -> Option<Change> {
    let before = State::of(before);
    let after = State::of(after);
    let differs = |node: &NodeId| {
        !before.nodes.contains(node) || !after.nodes.contains(node) || !is_same(before.module, after.module, *node)
    };
    let mut region = vec![before.order.iter().chain(&after.order).copied().find(differs)?];
    let mut is_cut = false;
    let mut visited = 0;
    while let Some(&node) = region.get(visited) {
        visited += 1;
        for neighbour in [&before, &after].into_iter().flat_map(|state| state.neighbours(node)).filter(differs) {
            if region.contains(&neighbour) {
                continue;
            }
            if region.len() == SHOWN_NODES {
                is_cut = true;
                break;
            }
            region.push(neighbour);
        }
    }
    Some(Change { before: before.side(&region, is_cut, operators), after: after.side(&region, is_cut, operators) })
}

fn is_same(before: &Module, after: &Module, node: NodeId) -> bool {
    let (old, new) = (&before[node], &after[node]);
    let keeps_type = |&input: &ValueId| {
        let stored = |module: &Module| module[input].constant().map(|tensor| (tensor.elem(), tensor.shape().to_vec()));
        stored(before) == stored(after) && before[input].declared() == after[input].declared()
    };
    old.op() == new.op()
        && old.inputs() == new.inputs()
        && old.outputs() == new.outputs()
        && old.attributes() == new.attributes()
        && old.inputs().iter().flatten().all(keeps_type)
}
