//! Groups of nodes that a runtime would run as one kernel, such as Conv, BatchNormalization and Relu.

use surgec_ir::{GraphId, NodeId, SideTable};

use super::Meter;
use crate::operator::Traits;
use crate::view::NodeRef;

/// A node and the elementwise nodes that follow it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FusionGroup {
    pub nodes: Vec<NodeId>,
    /// The indices of the groups whose results it reads, in order. All are lower than its own.
    pub dependencies: Vec<usize>,
}

impl Meter<'_> {
    /// The groups of a graph, in an order that runs.
    ///
    /// An elementwise node joins a group if all its activations come from there and are read nowhere else. So a group
    /// ends at a fork and before a join, but holds a diamond such as `x * Sigmoid(x)`. Nodes that compute on weights
    /// alone are in no group, since a runtime folds them.
    pub fn fusion_groups(&self, graph: GraphId) -> Vec<FusionGroup> {
        let module = self.module();
        let (_, widest) = self.grow(graph, &SideTable::default());
        let mut is_fork = SideTable::<NodeId, bool>::default();
        for node in module.nodes(graph) {
            let mut uses = module[node].outputs().iter().flatten().flat_map(|&output| module[output].uses());
            is_fork[node] =
                uses.any(|&site| module.user_in(graph, site).is_none_or(|user| widest[user] != widest[node]));
        }
        self.grow(graph, &is_fork).0
    }

    /// The groups, and the group of each node.
    fn grow(
        &self,
        graph: GraphId,
        is_fork: &SideTable<NodeId, bool>,
    ) -> (Vec<FusionGroup>, SideTable<NodeId, Option<usize>>) {
        let (module, view) = (self.module(), self.view());
        let mut groups = Vec::<FusionGroup>::new();
        let mut group_of = SideTable::<NodeId, Option<usize>>::default();
        for node in module.nodes(graph).map(|node| view.node(node)) {
            let mut dependencies = Vec::new();
            let mut reads_input = false;
            let mut reads_fork = false;
            for value in module.operands(node.id()).filter(|&value| self.stored(value).is_none()) {
                let producer = module[value].producer();
                dependencies.extend(producer.and_then(|producer| group_of[producer]));
                reads_input |= producer.is_none();
                reads_fork |= producer.is_some_and(|producer| group_of[producer].is_some() && is_fork[producer]);
            }
            dependencies.sort_unstable();
            dependencies.dedup();
            group_of[node.id()] = match dependencies[..] {
                [] if !reads_input && node.is_deterministic() => None,
                [only] if !reads_input && !reads_fork && follows(node, view.node(groups[only].nodes[0])) => {
                    groups[only].nodes.push(node.id());
                    Some(only)
                }
                _ => {
                    groups.push(FusionGroup { nodes: vec![node.id()], dependencies });
                    Some(groups.len() - 1)
                }
            };
        }
        (groups, group_of)
    }
}

fn follows(node: NodeRef, head: NodeRef) -> bool {
    let is_kernel =
        head.operator().is_some() && !head.is(Traits::RESHAPES | Traits::SHAPE_ONLY) && head.bodies().next().is_none();
    is_kernel && works_per_element(node)
}

/// Whether each element of the first output needs only the same element of an input of its shape.
pub(crate) fn works_per_element(node: NodeRef) -> bool {
    let normalizes_batch = node.kind() == "BatchNormalization" && node.outputs().count() > 1;
    node.is(Traits::ELEMENTWISE) || (node.is(Traits::PER_ELEMENT) && !normalizes_batch)
}
