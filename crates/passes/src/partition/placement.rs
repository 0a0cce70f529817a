//! Which part each node is in, and which parts are open to it.

use super::dag::Dag;

/// Where a node may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Target,
    Fallback,
    Either,
}

/// The part of each node.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub(super) part_of: Vec<u32>,
    pub(super) parts: u32,
    starts_supported: bool,
    /// Whether the sides take turns. Across devices, every part is supported.
    alternates: bool,
}

impl Placement {
    pub(super) fn across_devices(part_of: Vec<u32>, parts: u32) -> Self {
        Self { part_of, parts, starts_supported: true, alternates: false }
    }

    /// Each node in the first part that is open to it.
    pub(super) fn earliest(dag: &Dag, sides: &[Side], starts_supported: bool) -> Self {
        let mut placement =
            Self { part_of: Vec::with_capacity(sides.len()), parts: 1, starts_supported, alternates: true };
        for (node, &side) in sides.iter().enumerate() {
            let part = placement.first_open(dag, node, side);
            placement.part_of.push(part);
            placement.parts = placement.parts.max(part + 1);
        }
        placement
    }

    pub(super) fn is_supported(&self, part: u32) -> bool {
        !self.alternates || part.is_multiple_of(2) == self.starts_supported
    }

    /// 1 if a node of this side cannot be in the part, and so must move on by one. Else 0.
    pub(super) fn misfit(&self, part: u32, side: Side) -> u32 {
        u32::from(side != Side::Either && self.is_supported(part) != (side == Side::Target))
    }

    /// The first part in which a node can be, given where its predecessors are.
    pub(super) fn first_open(&self, dag: &Dag, node: usize, side: Side) -> u32 {
        let part = dag.predecessors(node).map(|other| self.part_of[other]).max().unwrap_or(0);
        part + self.misfit(part, side)
    }

    /// The last part in which a node can be, given where its successors are.
    pub(super) fn last_open(&self, dag: &Dag, node: usize, side: Side) -> u32 {
        let part = dag.successors(node).map(|other| self.part_of[other]).min().unwrap_or(self.parts - 1);
        part - self.misfit(part, side)
    }
}
