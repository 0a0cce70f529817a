//! Nodes, values and graphs, as they are read. They are edited through [`Module`](super::Module).

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Notes, OpName};
use crate::{Attributes, GraphId, NodeId, Tensor, Text, Type, ValueId};

/// An application of an operator. It dereferences to its [`Attributes`].
#[derive(Clone, Debug)]
pub struct Node {
    pub(super) op: OpName,
    pub(super) name: Text,
    pub(super) attributes: Attributes,
    pub(super) notes: Option<Box<Notes>>,
    pub(super) inputs: SmallVec<[Option<ValueId>; 4]>,
    /// Where each input's entry is in that value's use list.
    pub(super) use_slots: SmallVec<[u32; 4]>,
    pub(super) outputs: SmallVec<[Option<ValueId>; 4]>,
    pub(super) graph: GraphId,
    pub(super) previous: Option<NodeId>,
    pub(super) next: Option<NodeId>,
    /// Rises along the graph's list, so that two nodes are ordered in constant time.
    pub(super) rank: u64,
    pub(super) removed: bool,
}

impl Node {
    /// The operator.
    pub fn op(&self) -> &OpName {
        &self.op
    }

    /// See [`OpName::kind`].
    pub fn kind(&self) -> &str {
        self.op.kind()
    }

    /// The node's label, which may be empty or shared.
    pub fn name(&self) -> &Text {
        &self.name
    }

    /// The attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The doc string and metadata, if there are any.
    pub fn notes(&self) -> Option<&Notes> {
        self.notes.as_deref()
    }

    /// The inputs; `None` is an optional one that is left out.
    pub fn inputs(&self) -> &[Option<ValueId>] {
        &self.inputs
    }

    /// The outputs; `None` is an optional one that is left out.
    pub fn outputs(&self) -> &[Option<ValueId>] {
        &self.outputs
    }

    /// One input, if it is there.
    pub fn input(&self, index: usize) -> Option<ValueId> {
        *self.inputs.get(index)?
    }

    /// One output, if it is there.
    pub fn output(&self, index: usize) -> Option<ValueId> {
        *self.outputs.get(index)?
    }

    /// The graph that holds the node.
    pub fn graph(&self) -> GraphId {
        self.graph
    }

    /// Whether the node has been removed. Its id stays valid.
    pub fn is_removed(&self) -> bool {
        self.removed
    }
}

impl std::ops::Deref for Node {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        &self.attributes
    }
}

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// An input of this graph.
    Input(GraphId),
    /// This output of this node.
    Node(NodeId, u32),
    /// An initializer or a Constant node. It belongs to no graph and is visible in all.
    Constant(Tensor),
    /// Its node or input has been removed.
    Removed,
}

/// A place that reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// This input of this node, which may be in a body that captures the value.
    Node(NodeId, u32),
    /// This output of this graph.
    Output(GraphId, u32),
}

/// An SSA value: one definition, and a list of uses.
#[derive(Clone, Debug)]
pub struct Value {
    pub(super) name: Text,
    pub(super) origin: Origin,
    pub(super) declared: Option<Arc<Type>>,
    pub(super) notes: Option<Box<Notes>>,
    pub(super) uses: SmallVec<[Use; 2]>,
}

impl Value {
    /// The value's label, which may be empty or shared. The backend makes names unique.
    pub fn name(&self) -> &Text {
        &self.name
    }

    /// The definition.
    #[doc(hidden)]
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The node that computes the value.
    pub fn producer(&self) -> Option<NodeId> {
        if let Origin::Node(node, _) = self.origin { Some(node) } else { None }
    }

    /// The tensor, if the value is a constant. An input's default is none.
    pub fn constant(&self) -> Option<&Tensor> {
        if let Origin::Constant(tensor) = &self.origin { Some(tensor) } else { None }
    }

    /// The type that the model declares. For a node's output it may be stale.
    pub fn declared(&self) -> Option<&Arc<Type>> {
        self.declared.as_ref()
    }

    /// The doc string and metadata, if there are any.
    pub fn notes(&self) -> Option<&Notes> {
        self.notes.as_deref()
    }

    /// Every use, in no particular order.
    pub fn uses(&self) -> &[Use] {
        &self.uses
    }
}

/// An input of a graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    pub value: ValueId,
    /// An initializer of the same name, which the caller may override.
    pub default: Option<Tensor>,
}

/// An output of a graph. It has a name of its own, so any value can feed it: the backend adds an Identity if it must.
#[derive(Clone, Debug)]
pub struct Output {
    pub(super) value: ValueId,
    pub(super) use_slot: u32,
    pub name: Text,
    pub declared: Option<Arc<Type>>,
    pub notes: Option<Box<Notes>>,
}

impl Output {
    /// The value that feeds the output.
    pub fn value(&self) -> ValueId {
        self.value
    }
}

/// What a graph is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// It is the main graph.
    Model,
    /// It is a body of this node.
    Node(NodeId),
    /// It is a local function.
    Function,
}

/// A list of nodes in topological order, with inputs and outputs.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(super) name: Text,
    pub(super) notes: Option<Box<Notes>>,
    pub(super) owner: Owner,
    pub(super) inputs: Vec<Input>,
    pub(super) outputs: Vec<Output>,
    pub(super) unused_constants: Vec<ValueId>,
    pub(super) pinned_constants: Vec<ValueId>,
    pub(super) first: Option<NodeId>,
    pub(super) last: Option<NodeId>,
}

impl Graph {
    pub(super) fn new(owner: Owner) -> Self {
        let (inputs, outputs, unused_constants, pinned_constants) = Default::default();
        Self {
            name: Text::default(),
            notes: None,
            owner,
            inputs,
            outputs,
            unused_constants,
            pinned_constants,
            first: None,
            last: None,
        }
    }

    /// The graph's label.
    pub fn name(&self) -> &Text {
        &self.name
    }

    /// The doc string and metadata, if there are any.
    pub fn notes(&self) -> Option<&Notes> {
        self.notes.as_deref()
    }

    /// What the graph is part of.
    #[doc(hidden)]
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Constants that are written although nothing reads them. Any other is written only if it is used.
    #[doc(hidden)]
    pub fn unused_constants(&self) -> &[ValueId] {
        &self.unused_constants
    }

    /// Constants to which an opaque part of the model refers by name. They are always written, and in this graph.
    #[doc(hidden)]
    pub fn pinned_constants(&self) -> &[ValueId] {
        &self.pinned_constants
    }
}
