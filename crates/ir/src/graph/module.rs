//! The module, and the methods that read it.

use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Graph, ModelInfo, Node, OpName, Opsets, Origin, Owner, Use, Value};
use crate::id::Arena;
use crate::{GraphId, NodeId, SideTable, Text, ValueId};

/// A whole model. Index it with an id to read a [`Node`], [`Value`] or [`Graph`]. A clone shares the weights.
#[derive(Clone, Debug)]
pub struct Module {
    pub(super) info: ModelInfo,
    pub(super) nodes: Arena<Node, NodeId>,
    pub(super) values: Arena<Value, ValueId>,
    pub(super) graphs: Arena<Graph, GraphId>,
    pub(super) functions: Vec<Function>,
    pub(super) function_by_op: FxHashMap<OpName, usize>,
    pub(super) main: GraphId,
    pub(super) node_count: usize,
    pub(super) revision: u64,
    /// The walk of the main graph, until a node comes or goes. Most passes change nothing, and following the list
    /// misses the cache at each node.
    pub(super) walked: std::sync::OnceLock<Vec<NodeId>>,
    pub(super) op_of_node: SideTable<NodeId, u32>,
}

macro_rules! index_by {
    ($($id:ty => $arena:ident: $entity:ty),*) => { $(impl Index<$id> for Module {
        type Output = $entity;

        #[inline]
        fn index(&self, id: $id) -> &$entity {
            &self.$arena[id]
        }
    })* };
}

index_by!(NodeId => nodes: Node, ValueId => values: Value, GraphId => graphs: Graph);

impl Module {
    /// An empty model with this header.
    #[doc(hidden)]
    pub fn new(info: ModelInfo) -> Self {
        let mut graphs = Arena::new();
        let main = graphs.alloc(Graph::new(Owner::Model));
        let nodes = Arena::new();
        let values = Arena::new();
        let functions = Vec::new();
        let function_by_op = FxHashMap::default();
        let (walked, op_of_node) = Default::default();
        Self {
            walked,
            op_of_node,
            info,
            nodes,
            values,
            graphs,
            functions,
            function_by_op,
            main,
            node_count: 0,
            revision: 0,
        }
    }

    /// The header.
    pub fn info(&self) -> &ModelInfo {
        &self.info
    }

    /// The main graph.
    pub fn main(&self) -> GraphId {
        self.main
    }

    /// Rises with each edit that can change what the model computes. Names, notes and the declared types of
    /// intermediate values and outputs do not count.
    #[doc(hidden)]
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The number of nodes, with those in bodies and functions.
    pub fn node_count(&self) -> usize {
        self.node_count
    }

    /// The local functions.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The local function that an operator names.
    pub fn function(&self, op: &OpName) -> Option<&Function> {
        self.function_by_op.get(op).map(|&index| &self.functions[index])
    }

    /// The imports that hold in a graph: the model's, or those of the function that the graph is in.
    #[doc(hidden)]
    pub fn opsets_in(&self, mut graph: GraphId) -> &Opsets {
        while let Some(outer) = self.parent(graph) {
            graph = outer;
        }
        let function = (graph != self.main).then(|| self.functions.iter().find(|function| function.graph == graph));
        function.flatten().map_or(&self.info.opsets, |function| &function.opsets)
    }

    /// The model's version of the default domain; 0 if it is not imported.
    pub fn opset(&self) -> i64 {
        self.info.opsets.get("").unwrap_or(0)
    }

    /// The graph that holds a body's node.
    pub fn parent(&self, graph: GraphId) -> Option<GraphId> {
        if let Owner::Node(owner) = self[graph].owner { Some(self[owner].graph) } else { None }
    }

    /// The graph that defines a value. A constant has none.
    pub fn graph_of(&self, value: ValueId) -> Option<GraphId> {
        match self[value].origin {
            Origin::Input(graph) => Some(graph),
            Origin::Node(node, _) => Some(self[node].graph),
            Origin::Constant(_) | Origin::Removed => None,
        }
    }

    /// The graph in which a use is.
    #[doc(hidden)]
    pub fn graph_of_use(&self, site: Use) -> GraphId {
        match site {
            Use::Node(node, _) => self[node].graph,
            Use::Output(graph, _) => graph,
        }
    }

    /// Whether `graph` is `outer` or nested in it.
    #[doc(hidden)]
    pub fn is_within(&self, graph: GraphId, outer: GraphId) -> bool {
        std::iter::successors(Some(graph), |&graph| self.parent(graph)).any(|graph| graph == outer)
    }

    /// The nodes of one graph, in order. To edit while iterating, collect them first and skip the removed ones.
    pub fn nodes(&self, graph: GraphId) -> impl Iterator<Item = NodeId> + '_ {
        std::iter::successors(self[graph].first, |&node| self[node].next)
    }

    /// The nodes of a graph and of all bodies in it, in order; a node comes before those of its bodies.
    pub fn walk(&self, graph: GraphId) -> Vec<NodeId> {
        let walk = || {
            let mut nodes = Vec::new();
            self.walk_into(graph, &mut nodes);
            nodes
        };
        if graph == self.main { self.walked.get_or_init(walk).clone() } else { walk() }
    }

    /// The [walk](Module::walk) of the main graph, with only the operators that are `wanted`. It reads one node of each.
    #[doc(hidden)]
    pub fn walk_only(&self, wanted: impl Fn(&OpName) -> bool) -> Vec<NodeId> {
        let mut nodes = self.walk(self.main);
        let mut verdicts = SideTable::<usize, Option<bool>>::default();
        nodes.retain(|&node| *verdicts[self.op_number(node)].get_or_insert_with(|| wanted(&self[node].op)));
        nodes
    }

    /// The [number](OpName::number) of a node's operator. Reading it does not touch the node.
    #[doc(hidden)]
    #[inline]
    pub fn op_number(&self, node: NodeId) -> usize {
        self.op_of_node[node] as usize
    }

    fn walk_into(&self, graph: GraphId, nodes: &mut Vec<NodeId>) {
        for node in self.nodes(graph) {
            nodes.push(node);
            self[node].bodies().for_each(|body| self.walk_into(body, nodes));
        }
    }

    /// A graph and all bodies in it, outer ones first.
    pub fn graphs_in(&self, graph: GraphId) -> Vec<GraphId> {
        if self.graphs.len() == 1 {
            return vec![graph];
        }
        std::iter::once(graph).chain(self.walk(graph).into_iter().flat_map(|node| self[node].bodies())).collect()
    }

    /// The label of every value that the module has ever had.
    #[doc(hidden)]
    pub fn labels(&self) -> impl Iterator<Item = &Text> {
        self.values.iter().map(|(_, value)| value.name())
    }

    /// Every value that has not been removed, with constants that nothing uses any more.
    pub fn values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.values.iter().filter(|(_, value)| !matches!(value.origin, Origin::Removed)).map(|(id, _)| id)
    }

    /// The constants and outer values that a node's bodies read, each once.
    pub fn captures(&self, node: NodeId) -> Vec<ValueId> {
        let graphs: Vec<GraphId> = self[node].bodies().flat_map(|body| self.graphs_in(body)).collect();
        let inner: FxHashSet<_> = graphs.iter().copied().collect();
        let mut seen = FxHashSet::default();
        let read = graphs.iter().flat_map(|&graph| {
            let inputs = self.nodes(graph).flat_map(|node| self[node].inputs.iter().flatten().copied());
            inputs.chain(self[graph].outputs.iter().map(|output| output.value))
        });
        read.filter(|&value| self.graph_of(value).is_none_or(|graph| !inner.contains(&graph)) && seen.insert(value))
            .collect()
    }

    /// All that a node reads: its inputs, then its bodies' captures.
    pub fn operands(&self, node: NodeId) -> impl Iterator<Item = ValueId> + '_ {
        let captures = if self[node].bodies().next().is_some() { self.captures(node) } else { Vec::new() };
        self[node].inputs.iter().flatten().copied().chain(captures)
    }

    /// The node of `graph` that makes a use, itself or in a body. `None` for an output of `graph` or a use outside it.
    #[doc(hidden)]
    pub fn user_in(&self, graph: GraphId, site: Use) -> Option<NodeId> {
        let owner = |graph: GraphId| if let Owner::Node(owner) = self[graph].owner { Some(owner) } else { None };
        let innermost = match site {
            Use::Node(node, _) => Some(node),
            Use::Output(inner, _) => owner(inner),
        };
        std::iter::successors(innermost, |&node| owner(self[node].graph)).find(|&node| self[node].graph == graph)
    }

    /// Whether nothing reads any output of a node.
    pub fn is_unused(&self, node: NodeId) -> bool {
        self[node].outputs.iter().flatten().all(|&output| self[output].uses.is_empty())
    }
}
