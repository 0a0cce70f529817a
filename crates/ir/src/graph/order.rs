//! The order of nodes: a linked list with ranks, and what is visible where.

use super::{Module, Origin, Owner, Use};
use crate::{GraphId, IrError, NodeId, ValueId};

/// The gap left after a node that is appended.
const APPEND_STEP: u64 = 1 << 30;
/// The gap left after a node that is inserted. It is small, since more usually follow at the same place.
const INSERT_STEP: u64 = 1 << 10;

/// A place in a graph's list of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Start(GraphId),
    End(GraphId),
    Before(NodeId),
    After(NodeId),
}

impl Module {
    /// The graph of a position, and the nodes before and after it.
    pub(super) fn gap(&self, at: Position) -> (GraphId, Option<NodeId>, Option<NodeId>) {
        match at {
            Position::Start(graph) => (graph, None, self[graph].first),
            Position::End(graph) => (graph, self[graph].last, None),
            Position::Before(node) => (self[node].graph, self[node].previous, Some(node)),
            Position::After(node) => (self[node].graph, Some(node), self[node].next),
        }
    }

    /// Whether `first` comes before `second`, which must be in the same graph.
    pub fn precedes(&self, first: NodeId, second: NodeId) -> bool {
        self[first].rank < self[second].rank
    }

    /// Whether a node at this position could read the value.
    pub fn is_visible(&self, value: ValueId, at: Position) -> bool {
        let (home, producer) = match self[value].origin {
            Origin::Constant(_) => return true,
            Origin::Removed => return false,
            Origin::Input(graph) => (graph, None),
            Origin::Node(node, _) => (self[node].graph, Some(node)),
        };
        let (mut graph, _, mut next) = self.gap(at);
        while graph != home {
            let Owner::Node(owner) = self[graph].owner else { return false };
            (graph, next) = (self[owner].graph, Some(owner));
        }
        producer.zip(next).is_none_or(|(producer, next)| self.precedes(producer, next))
    }

    /// The position at which a use reads its value.
    #[doc(hidden)]
    pub fn position_of(&self, site: Use) -> Position {
        match site {
            Use::Node(node, _) => Position::Before(node),
            Use::Output(graph, _) => Position::End(graph),
        }
    }

    /// Puts the nodes of a graph in another order, which must hold each once and be topological.
    #[doc(hidden)]
    pub fn reorder(&mut self, graph: GraphId, order: &[NodeId]) -> Result<(), IrError> {
        let mut pending: rustc_hash::FxHashSet<NodeId> = self.nodes(graph).collect();
        let complete = pending.len() == order.len();
        let sound = order.iter().all(|node| {
            let waits = |value: ValueId| self[value].producer().is_some_and(|producer| pending.contains(&producer));
            !self.operands(*node).any(waits) && pending.remove(node)
        });
        if !(complete && sound) {
            return Err(IrError::Misuse("the new order is not a topological order of the graph's nodes".into()));
        }
        (self.graphs[graph].first, self.graphs[graph].last) = (None, None);
        order.iter().for_each(|&node| self.link(node, Position::End(graph)));
        self.revision += 1;
        Ok(())
    }

    /// The nodes that `value` is computed from, of those in the graph of `anchor` that do not precede it.
    #[doc(hidden)]
    pub fn sources_from(&self, anchor: NodeId, value: ValueId) -> rustc_hash::FxHashSet<NodeId> {
        let is_late = |&node: &NodeId| self[node].graph == self[anchor].graph && !self.precedes(node, anchor);
        let mut sources = rustc_hash::FxHashSet::default();
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            let source = self[value].producer().filter(is_late).filter(|&node| sources.insert(node));
            pending.extend(source.into_iter().flat_map(|node| self.operands(node)));
        }
        sources
    }

    /// Moves the nodes that `value` is computed from before `reader`, unless that is one of them.
    #[doc(hidden)]
    pub fn hoist(&mut self, value: ValueId, reader: NodeId) -> Result<(), IrError> {
        if self[reader].removed {
            return Err(IrError::Removed(self.describe_node(reader)));
        }
        let mut late = Vec::from_iter(self.sources_from(reader, value));
        if late.contains(&reader) {
            let value = self.describe_value(value);
            let reader = self.describe_node(reader);
            return Err(IrError::Misuse(format!("{reader} cannot read {value}: that would make a cycle")));
        }
        late.sort_unstable_by_key(|&node| self[node].rank);
        for node in late {
            self.unlink(node);
            self.link(node, Position::Before(reader));
            self.revision += 1;
        }
        Ok(())
    }

    pub(super) fn link(&mut self, node: NodeId, at: Position) {
        let (graph, previous, next) = self.gap(at);
        (self.nodes[node].previous, self.nodes[node].next) = (previous, next);
        self.join(graph, previous, Some(node));
        self.join(graph, Some(node), next);
        let low = previous.map_or(0, |previous| self[previous].rank);
        let step = next.map_or(APPEND_STEP, |next| ((self[next].rank - low) / 2).min(INSERT_STEP));
        self.nodes[node].rank = low + step;
        if step == 0 {
            self.spread_ranks(node, low);
        }
    }

    /// Spreads the shortest run from `start` that leaves gaps as wide as the run is long, which keeps the amortized
    /// cost of an insertion logarithmic.
    fn spread_ranks(&mut self, start: NodeId, low: u64) {
        let mut count = 1;
        let mut end = self[start].next;
        while let Some(node) = end.filter(|&node| self[node].rank - low <= (count + 1) * (count + 1)) {
            (count, end) = (count + 1, self[node].next);
        }
        let step = end.map_or(APPEND_STEP, |end| (self[end].rank - low) / (count + 1));
        let mut rank = low;
        let mut current = Some(start);
        while let Some(node) = current.filter(|_| current != end) {
            rank += step;
            self.nodes[node].rank = rank;
            current = self[node].next;
        }
    }

    pub(super) fn unlink(&mut self, node: NodeId) {
        self.join(self[node].graph, self[node].previous, self[node].next);
    }

    fn join(&mut self, graph: GraphId, previous: Option<NodeId>, next: Option<NodeId>) {
        self.walked.take();
        match previous {
            Some(previous) => self.nodes[previous].next = next,
            None => self.graphs[graph].first = next,
        }
        match next {
            Some(next) => self.nodes[next].previous = previous,
            None => self.graphs[graph].last = previous,
        }
    }
}
