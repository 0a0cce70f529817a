//! The bytes that nodes read and write.

use rustc_hash::FxHashSet;
use surgec_ir::{NodeId, ValueId};

use super::{Amount, Meter, bytes_of};
use crate::operator::Traits;
use crate::view::NodeRef;

/// The bytes that one kernel for some nodes would move, and those that it would save.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Traffic {
    /// Activations and weights that it reads from outside, and results that leave it.
    pub external: Amount,
    /// Results that only these nodes read.
    pub internal: Amount,
}

impl Meter<'_> {
    /// The traffic of some nodes of one graph. Each value counts once, and a view such as Reshape is a copy.
    pub fn traffic(&self, nodes: &[NodeId]) -> Traffic {
        let module = self.module();
        let view = self.view();
        let mut traffic = Traffic::default();
        let members: FxHashSet<_> = if nodes.len() > 1 { nodes.iter().copied().collect() } else { Default::default() };
        let is_member = |node: Option<NodeId>| node.is_some_and(|node| members.contains(&node));
        let mut seen = FxHashSet::default();
        for node in nodes.iter().map(|&node| view.node(node)) {
            let outside = module.operands(node.id()).filter(|&value| !is_member(module[value].producer()));
            for value in outside.filter(|&value| seen.insert(value)) {
                traffic.external += &bytes_read(node, value);
            }
            for output in node.outputs() {
                let uses = module[output.id()].uses();
                let stays = uses.iter().all(|&site| is_member(module.user_in(node.node().graph(), site)));
                *if stays && !uses.is_empty() { &mut traffic.internal } else { &mut traffic.external } +=
                    &bytes_of(output);
            }
        }
        traffic
    }

    /// The bytes that a node moves, or for an If those that the nodes of its costlier branch do.
    pub fn moved_within(&self, node: NodeId) -> Amount {
        if self.module()[node].kind() != "If" {
            return self.traffic(&[node]).external;
        }
        let of_branch = |body| self.module().nodes(body).map(|inner| self.moved_within(inner)).sum();
        self.live_bodies(node).into_iter().map(of_branch).fold(Amount::ZERO, |most, own: Amount| most.max(&own))
    }
}

/// An embedding reads the rows that it picks, not its whole table.
fn bytes_read(node: NodeRef, value: ValueId) -> Amount {
    if node.is(Traits::SHAPE_ONLY) {
        return Amount::ZERO;
    }
    let whole = bytes_of(node.view().value(value));
    let selects = node.is(Traits::SELECTS) && node.node().input(0) == Some(value);
    let picked = selects.then(|| node.outputs().map(bytes_of).sum::<Amount>());
    picked.filter(|picked| !whole.at_most(picked)).unwrap_or(whole)
}
