//! The steps that remove nodes.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{GraphId, Module, NodeId, Owner};
use surgec_passes::surgery;

use super::cutting::{Cut, Cutter, drop_unread_inputs};
use super::search::Reducer;
use super::tensors::Observed;

/// Cuts away the nodes of the main graph that the failure does not need.
pub(super) fn remove(search: &mut Reducer, observed: &Observed, cut: Cut) -> Result<()> {
    remove_in(search, observed, search.best().main(), cut)
}

/// Does the same in each body, for a failure that needs the If or the Loop around it.
pub(super) fn remove_in_bodies(search: &mut Reducer, observed: &Observed) -> Result<()> {
    for body in search.best().graphs_in(search.best().main()).into_iter().skip(1) {
        remove_in(search, observed, body, Cut::Natural)?;
    }
    Ok(())
}

fn remove_in(search: &mut Reducer, observed: &Observed, graph: GraphId, cut: Cut) -> Result<()> {
    let module = search.best().clone();
    let cutter = Cutter::new(&module, search.operators(), observed, cut);
    let ending = loop_ending_nodes(&module, graph);
    let (fixed, open): (Vec<NodeId>, Vec<NodeId>) = module.nodes(graph).partition(|node| ending.contains(node));
    let nearest_first = |needed: &[NodeId], open: &mut [NodeId]| {
        let distances = distances(&module, graph, needed);
        open.sort_by_key(|node| distances.get(node).copied().unwrap_or(usize::MAX));
    };
    search
        .minimize_sorted(open, nearest_first, |kept, operators| cutter.keep(graph, &[kept, &fixed].concat(), operators))
}

/// The nodes that a Loop's condition depends on. Without one of them it might never end.
fn loop_ending_nodes(module: &Module, body: GraphId) -> FxHashSet<NodeId> {
    let mut nodes = FxHashSet::default();
    if !matches!(module[body].owner(), Owner::Node(owner) if module[owner].kind() == "Loop") {
        return nodes;
    }
    let inputs = module[body].inputs();
    let outputs = module[body].outputs();
    let mut seen = FxHashSet::default();
    let mut pending: Vec<_> = outputs.iter().take(1).map(|condition| condition.value()).collect();
    while let Some(value) = pending.pop() {
        if module.graph_of(value) != Some(body) || !seen.insert(value) {
            continue;
        }
        if let Some(node) = module[value].producer() {
            nodes.insert(node);
            pending.extend(module.operands(node));
        }
        // After the counter, each input is an output of the trip before.
        let carried = inputs.iter().skip(1).zip(outputs).find(|(input, _)| input.value == value);
        pending.extend(carried.map(|(_, output)| output.value()));
    }
    nodes
}

/// How many edges lie between each node of a graph and the nearest of `sources`.
fn distances(module: &Module, graph: GraphId, sources: &[NodeId]) -> FxHashMap<NodeId, usize> {
    let mut distances: FxHashMap<NodeId, usize> = sources.iter().map(|&node| (node, 0)).collect();
    let mut queue: VecDeque<NodeId> = sources.iter().copied().collect();
    while let Some(node) = queue.pop_front() {
        let producers = module.operands(node).filter_map(|value| module[value].producer());
        let uses = module[node].outputs().iter().flatten().flat_map(|&value| module[value].uses());
        let users = uses.filter_map(|&site| module.user_in(graph, site));
        let distance = distances[&node] + 1;
        for neighbour in producers.chain(users).filter(|&neighbour| module[neighbour].graph() == graph) {
            distances.entry(neighbour).or_insert_with(|| {
                queue.push_back(neighbour);
                distance
            });
        }
    }
    distances
}

/// Connects the readers of nodes to an input of the same type and shape, for a failure that needs a path between two
/// nodes but not what lies on it.
pub(super) fn bypass(search: &mut Reducer, observed: &Observed) -> Result<()> {
    let module = search.best().clone();
    let cutter = Cutter::new(&module, search.operators(), observed, Cut::Natural);
    let passage = |node: NodeId| {
        let result = cutter.type_of(module[node].output(0)?)?;
        let inputs = module[node].inputs().iter().enumerate().filter_map(|(index, input)| Some((index, (*input)?)));
        let alike = inputs.filter(|&(_, input)| cutter.type_of(input) == Some(result));
        let (index, _) = alike.min_by_key(|&(_, input)| module[input].producer().is_none())?;
        Some((node, index))
    };
    let passages: Vec<(NodeId, usize)> = module.nodes(module.main()).filter_map(passage).collect();
    search.minimize(passages.clone(), |kept, operators| {
        let kept: FxHashSet<_> = kept.iter().collect();
        let mut candidate = module.clone();
        for &(node, input) in passages.iter().filter(|passage| !kept.contains(passage)) {
            surgery::bypass(&mut candidate, node, input).ok()?;
        }
        // The writer would put an Identity between an input and an output.
        let outputs = candidate[candidate.main()].outputs();
        if outputs.iter().any(|output| candidate[output.value()].producer().is_none()) {
            return None;
        }
        drop_unread_inputs(&mut candidate)?;
        cutter.finish(candidate, &[], operators)
    })
}
