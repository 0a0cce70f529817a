//! Draws what one patch does.

use surgec_analysis::View;
use surgec_ir::{Module, NodeId, Use, ValueId};

use super::apply::Staged;
use crate::framework::examples::{Change, Collector, DRAWN_NODES, Side};

/// An example whose patch is staged, and has not replaced anything yet.
pub(super) struct Begun {
    rules: Vec<&'static str>,
    place: String,
    old_nodes: Vec<NodeId>,
    before: Side,
}

impl Begun {
    /// `None` if each rule with a share in the patch has an example already.
    pub(super) fn new(
        collector: &Collector,
        rule: &'static str,
        root: NodeId,
        staged: &Staged,
        view: View,
    ) -> Option<Self> {
        let sharing = || staged.claims.credits.iter().copied().chain([rule]);
        if !sharing().any(|rule| collector.lacks(rule)) {
            return None;
        }
        let rules = sharing().collect();
        let old_nodes = replaced_nodes(view.module(), staged);
        let before = Side::of(view, &old_nodes, staged.replacements.iter().map(|&(old, _)| old));
        Some(Self { rules, place: view.module().describe_node(root), old_nodes, before })
    }

    pub(super) fn finish(self, collector: &mut Collector, staged: &Staged, view: View) {
        let module = view.module();
        let nodes = self.old_nodes.iter().chain(&staged.nodes).copied();
        let survivors: Vec<NodeId> = nodes.filter(|&node| !module[node].is_removed()).collect();
        let results = staged.replacements.iter().map(|&(_, new)| new).filter(|&new| !module[new].uses().is_empty());
        let after = Side::of(view, &survivors, results);
        collector.keep(self.rules, self.place, Change { before: self.before, after });
    }
}

/// The nodes whose results the patch replaces, then those that only they read. It ends soon after [`DRAWN_NODES`].
fn replaced_nodes(module: &Module, staged: &Staged) -> Vec<NodeId> {
    let producers = staged.replacements.iter().filter_map(|&(old, _)| module[old].producer());
    let mut nodes: Vec<NodeId> = Vec::new();
    for producer in producers {
        if nodes.len() <= DRAWN_NODES && !nodes.contains(&producer) {
            nodes.push(producer);
        }
    }
    let mut visited = 0;
    while let Some(&node) = nodes.get(visited).filter(|_| nodes.len() <= DRAWN_NODES) {
        visited += 1;
        for producer in module[node].inputs().iter().flatten().filter_map(|&input| module[input].producer()) {
            let is_inside = |site: &Use| matches!(site, Use::Node(user, _) if nodes.contains(user));
            let dies = |&output: &ValueId| {
                module[output].uses().iter().all(is_inside) && staged.replacements.iter().all(|&(_, new)| new != output)
            };
            if !nodes.contains(&producer) && module[producer].outputs().iter().flatten().all(dies) {
                nodes.push(producer);
            }
        }
    }
    nodes
}
