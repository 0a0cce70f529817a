//! Which passes and rules have changed each body, for when no sample reaches it.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use surgec_ir::{GraphId, Module};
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
fn fingerprint(module: &Module, body: GraphId) -> u64 {
    let mut hasher = FxHasher::default();
    for node in module.nodes(body) {
        (node, module[node].kind(), module[node].inputs()).hash(&mut hasher);
        format!("{:?}", module[node].attributes()).hash(&mut hasher);
    }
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
