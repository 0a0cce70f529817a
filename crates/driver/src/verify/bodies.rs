//! Which passes and rules have changed each body, for when no sample reaches it.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use surgec_ir::{GraphId, Module, NodeId, ValueId};
use surgec_passes::{Outcome, PassRun};

pub(super) struct BodyHistory {
    fingerprints: FxHashMap<GraphId, u64>,
    changes: Vec<BodyChange>,
}

/// A run of a pass that changed or removed some bodies.
struct BodyChange {
    pass: &'static str,
    rules: Vec<&'static str>,
    bodies: FxHashSet<GraphId>,
}

/// Ids are never reused, so a new node or constant always shows.
fn signature(module: &Module, node: NodeId) -> (NodeId, &str, &[Option<ValueId>], String) {
    (node, module[node].kind(), module[node].inputs(), format!("{:?}", module[node].attributes()))
}

fn fingerprint(module: &Module, body: GraphId) -> u64 {
    let mut hasher = FxHasher::default();
    module.nodes(body).for_each(|node| signature(module, node).hash(&mut hasher));
    module[body].outputs().iter().for_each(|output| output.value().hash(&mut hasher));
    hasher.finish()
}

fn fingerprints(module: &Module) -> FxHashMap<GraphId, u64> {
    let bodies = module.graphs_in(module.main()).into_iter().filter(|&graph| graph != module.main());
    bodies.map(|body| (body, fingerprint(module, body))).collect()
}

impl BodyHistory {
    pub(super) fn new(module: &Module) -> Self {
        Self { fingerprints: fingerprints(module), changes: Vec::new() }
    }

    pub(super) fn note(&mut self, run: &PassRun, module: &Module) {
        if self.fingerprints.is_empty() {
            return;
        }
        let before = std::mem::replace(&mut self.fingerprints, fingerprints(module));
        let changed = before.into_iter().filter(|(body, old)| self.fingerprints.get(body) != Some(old));
        let bodies = changed.map(|(body, _)| body).collect();
        self.changes.push(BodyChange { pass: run.name, rules: run.fired.keys().copied().collect(), bodies });
    }

    /// The rules that fired in a body of `reference` or in those inside it, and the passes that edited them directly.
    pub(super) fn rewrites_in(&self, body: GraphId, reference: &Module, outcome: &Outcome) -> Vec<String> {
        let graphs: FxHashSet<GraphId> = reference.graphs_in(body).into_iter().collect();
        let fired_here: FxHashSet<&str> =
            outcome.rules_by_graph().filter(|(graph, _)| graphs.contains(graph)).map(|(_, rule)| rule).collect();
        let mut rewrites = BTreeSet::new();
        for change in self.changes.iter().filter(|change| !change.bodies.is_disjoint(&graphs)) {
            let mut rules = change.rules.iter().filter(|rule| fired_here.contains(*rule)).peekable();
            if rules.peek().is_none() {
                rewrites.insert(format!("the pass `{}`", change.pass));
            }
            rewrites.extend(rules.map(|rule| format!("`{rule}`")));
        }
        rewrites.into_iter().collect()
    }
}

/// The nodes outside unreached bodies whose results only such bodies read. They run, but no output shows them.
pub(super) struct Feeders<'a> {
    reference: &'a Module,
    /// The nodes that the outputs depend on without the unreached bodies.
    shown: FxHashSet<NodeId>,
}

/// The nodes that a graph's outputs depend on, also through the bodies that `enters` admits.
fn sources(module: &Module, graph: GraphId, enters: impl Fn(GraphId) -> bool) -> FxHashSet<NodeId> {
    let outputs = |graph: GraphId| module[graph].outputs().iter().map(|output| output.value());
    let mut pending: Vec<ValueId> = outputs(graph).collect();
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if let Some(node) = module[value].producer().filter(|&node| found.insert(node)) {
            pending.extend(module[node].inputs().iter().flatten());
            pending.extend(module[node].bodies().filter(|&body| enters(body)).flat_map(outputs));
        }
    }
    found
}

impl<'a> Feeders<'a> {
    pub(super) fn new(reference: &'a Module, unreached: FxHashSet<GraphId>) -> Self {
        Self { reference, shown: sources(reference, reference.main(), |body| !unreached.contains(&body)) }
    }

    /// Whether the result lacks one of those that feed this body, or has it in another form.
    pub(super) fn have_changed(&self, body: GraphId, result: &Module) -> bool {
        let reference = self.reference;
        let inside: FxHashSet<NodeId> = reference.walk(body).into_iter().collect();
        let is_feeder = |node: &NodeId| !inside.contains(node) && !self.shown.contains(node);
        let mut feeders = sources(reference, body, |_| true).into_iter().filter(is_feeder);
        feeders.any(|node| result[node].is_removed() || signature(reference, node) != signature(result, node))
    }
}
