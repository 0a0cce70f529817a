//! Edits of nodes and values. Each keeps the use lists right, or fails and changes nothing.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Graph, Module, NewNode, Node, Notes, OpName, Origin, Owner, Position, Use, Value};
use crate::{AttrValue, GraphId, IrError, NodeId, Tensor, Text, Type, ValueId, limits};

impl Module {
    /// Adds a constant, which any graph may read.
    pub fn add_constant(&mut self, name: impl Into<Text>, tensor: impl Into<Tensor>) -> ValueId {
        self.add_value(name.into(), Origin::Constant(tensor.into()))
    }

    /// Gives a constant another tensor.
    pub fn set_constant(&mut self, value: ValueId, tensor: impl Into<Tensor>) -> Result<(), IrError> {
        if self[value].constant().is_none() {
            return Err(IrError::Misuse(format!("{} is no constant", self.describe_value(value))));
        }
        self.values[value].origin = Origin::Constant(tensor.into());
        self.values[value].declared = None;
        self.revision += 1;
        Ok(())
    }

    /// Adds a node. Its inputs must be visible at `at`.
    pub fn add_node(&mut self, at: Position, new: NewNode) -> Result<NodeId, IrError> {
        if let Position::Before(anchor) | Position::After(anchor) = at {
            self.check_present(anchor)?;
        }
        if new.attributes.bodies().next().is_some() {
            return Err(IrError::Misuse(format!("a new {} cannot share a body: add or copy one", new.op)));
        }
        for &input in new.inputs.iter().flatten() {
            self.check_visible(input, at, || format!("the new {}", new.op))?;
        }
        Ok(self.insert_node(at, new))
    }

    pub(super) fn insert_node(&mut self, at: Position, new: NewNode) -> NodeId {
        let NewNode { op, name, inputs, attributes, outputs } = new;
        let graph = self.gap(at).0;
        let use_slots = SmallVec::from_elem(0, inputs.len());
        let node = self.nodes.alloc(Node {
            op,
            name,
            attributes,
            notes: None,
            inputs,
            use_slots,
            outputs: SmallVec::new(),
            graph,
            previous: None,
            next: None,
            rank: 0,
            removed: false,
        });
        for index in 0..self[node].inputs.len() {
            if let Some(input) = self[node].inputs[index] {
                self.attach(Use::Node(node, index as u32), input);
            }
        }
        let define = |(name, index): (Option<Text>, u32)| Some(self.add_value(name?, Origin::Node(node, index)));
        self.nodes[node].outputs = outputs.into_iter().zip(0..).map(define).collect();
        self.link(node, at);
        self.number_op(node);
        self.node_count += 1;
        self.revision += 1;
        node
    }

    /// Gives a node one more output, which has no name.
    #[doc(hidden)]
    pub fn add_node_output(&mut self, node: NodeId) -> Result<ValueId, IrError> {
        self.check_present(node)?;
        let output = self.add_value(Text::default(), Origin::Node(node, self[node].outputs.len() as u32));
        self.nodes[node].outputs.push(Some(output));
        self.revision += 1;
        Ok(output)
    }

    /// Gives a node an empty body. It is appended if the attribute holds a list of graphs, else becomes the attribute.
    pub fn add_body(&mut self, node: NodeId, attribute: &str) -> Result<GraphId, IrError> {
        self.check_present(node)?;
        if std::iter::successors(Some(self[node].graph), |&graph| self.parent(graph)).count() > limits::NESTING {
            return Err(IrError::TooDeep);
        }
        if self[node].bodies().count() >= limits::ATTRIBUTES {
            return Err(IrError::Misuse(format!("a node cannot have more than {} bodies", limits::ATTRIBUTES)));
        }
        let body = self.graphs.alloc(Graph::new(Owner::Node(node)));
        let value = match self[node].attr(attribute) {
            Some(AttrValue::Graphs(bodies)) => AttrValue::Graphs([bodies.as_slice(), &[body]].concat()),
            old => {
                if let Some(&AttrValue::Graph(old)) = old {
                    self.clear_graph(old);
                }
                AttrValue::Graph(body)
            }
        };
        self.nodes[node].attributes.set(attribute, value);
        self.revision += 1;
        Ok(body)
    }

    /// Removes a node that nothing reads, with its bodies.
    pub fn remove_node(&mut self, node: NodeId) -> Result<(), IrError> {
        self.check_present(node)?;
        if let Some(&used) = self[node].outputs.iter().flatten().find(|&&output| !self[output].uses.is_empty()) {
            return Err(IrError::StillUsed { node: self.describe_node(node), value: self.describe_value(used) });
        }
        self.delete_node(node);
        Ok(())
    }

    /// Removes nodes whose addition, in this order, is the only edit since `revision`, and returns to that revision.
    #[doc(hidden)]
    pub fn take_back(&mut self, nodes: &[NodeId], revision: u64) -> Result<(), IrError> {
        nodes.iter().rev().try_for_each(|&node| self.remove_node(node))?;
        self.revision = revision;
        Ok(())
    }

    fn delete_node(&mut self, node: NodeId) {
        for body in self[node].bodies().collect::<Vec<_>>() {
            self.clear_graph(body);
        }
        (0..self[node].inputs.len() as u32).for_each(|index| self.detach(Use::Node(node, index)));
        for output in self[node].outputs.clone().into_iter().flatten() {
            self.values[output].origin = Origin::Removed;
        }
        self.unlink(node);
        self.nodes[node].removed = true;
        self.node_count -= 1;
        self.revision += 1;
    }

    pub(super) fn clear_graph(&mut self, graph: GraphId) {
        self.retain_outputs(graph, |_| false);
        while let Some(last) = self[graph].last {
            self.delete_node(last);
        }
        for input in std::mem::take(&mut self.graphs[graph].inputs) {
            self.values[input.value].origin = Origin::Removed;
        }
    }

    /// Sets or clears one input of a node. The list of inputs grows as needed.
    pub fn set_input(&mut self, node: NodeId, index: usize, value: Option<ValueId>) -> Result<(), IrError> {
        self.check_present(node)?;
        if let Some(value) = value {
            self.check_visible(value, Position::Before(node), || self.describe_node(node))?;
        }
        let length = self[node].inputs.len().max(index + 1);
        self.nodes[node].inputs.resize(length, None);
        self.nodes[node].use_slots.resize(length, 0);
        let site = Use::Node(node, index as u32);
        self.detach(site);
        match value {
            Some(value) => self.attach(site, value),
            None => self.nodes[node].inputs[index] = None,
        }
        while self[node].inputs.last() == Some(&None) {
            self.nodes[node].inputs.pop();
            self.nodes[node].use_slots.pop();
        }
        self.revision += 1;
        Ok(())
    }

    /// Makes one use read another value.
    pub fn set_use(&mut self, site: Use, value: ValueId) -> Result<(), IrError> {
        if self.used_at(site).is_none() {
            return Err(IrError::Misuse(format!("{site:?} is not a use of any value")));
        }
        self.check_visible(value, self.position_of(site), || self.describe_use(site))?;
        self.detach(site);
        self.attach(site, value);
        self.revision += 1;
        Ok(())
    }

    /// Makes every use of `old` read `new`, in bodies and among outputs too.
    pub fn replace_uses(&mut self, old: ValueId, new: ValueId) -> Result<(), IrError> {
        for &site in &self[old].uses {
            self.check_visible(new, self.position_of(site), || self.describe_use(site))?;
        }
        if old != new && !self[old].uses.is_empty() {
            std::mem::take(&mut self.values[old].uses).into_iter().for_each(|site| self.attach(site, new));
            self.revision += 1;
        }
        Ok(())
    }

    /// Keeps those outputs of a node for which `keep` holds, given their index. The others must be unused.
    #[doc(hidden)]
    pub fn retain_node_outputs(&mut self, node: NodeId, keep: impl Fn(usize) -> bool) -> Result<(), IrError> {
        self.check_present(node)?;
        let (kept, dropped): (Vec<_>, Vec<_>) =
            self[node].outputs.iter().copied().enumerate().partition(|&(i, _)| keep(i));
        let dropped: Vec<ValueId> = dropped.into_iter().filter_map(|(_, output)| output).collect();
        if let Some(&used) = dropped.iter().find(|&&output| !self[output].uses.is_empty()) {
            return Err(IrError::Misuse(format!("{} is still in use", self.describe_value(used))));
        }
        dropped.into_iter().for_each(|output| self.values[output].origin = Origin::Removed);
        self.nodes[node].outputs = kept.into_iter().map(|(_, output)| output).collect();
        for (output, index) in self[node].outputs.clone().into_iter().zip(0..) {
            if let Some(output) = output {
                self.values[output].origin = Origin::Node(node, index);
            }
        }
        self.revision += 1;
        Ok(())
    }

    /// Sets or removes an attribute that is no body.
    pub fn set_attr(&mut self, node: NodeId, name: &str, value: Option<AttrValue>) -> Result<(), IrError> {
        let is_body = |value: &AttrValue| matches!(value, AttrValue::Graph(_) | AttrValue::Graphs(_));
        if value.as_ref().is_some_and(is_body) || self[node].attr(name).is_some_and(is_body) {
            return Err(IrError::Misuse(format!("the body `{name}` of {} cannot be set", self.describe_node(node))));
        }
        match value {
            Some(value) => self.nodes[node].attributes.set(name, value),
            None => self.nodes[node].attributes.remove(name),
        }
        self.revision += 1;
        Ok(())
    }

    /// Changes a node's operator.
    pub fn set_op(&mut self, node: NodeId, op: impl Into<OpName>) {
        self.nodes[node].op = op.into();
        self.number_op(node);
        self.revision += 1;
    }

    fn number_op(&mut self, node: NodeId) {
        self.op_of_node[node] = self.nodes[node].op.number() as u32;
    }

    /// Changes a node's label.
    pub fn rename_node(&mut self, node: NodeId, name: impl Into<Text>) {
        self.nodes[node].name = name.into();
    }

    /// Changes a value's label. For an input of the main graph, that is its name in the interface.
    pub fn rename_value(&mut self, value: ValueId, name: impl Into<Text>) {
        self.values[value].name = name.into();
    }

    /// Changes the type that the model declares for a value.
    pub fn declare(&mut self, value: ValueId, declared: Option<Arc<Type>>) {
        let is_interface = matches!(self[value].origin, Origin::Input(graph) if graph == self.main);
        self.revision += u64::from(is_interface && self[value].declared != declared);
        self.values[value].declared = declared;
    }

    /// A node's doc string and metadata, for writing.
    pub fn node_notes_mut(&mut self, node: NodeId) -> &mut Notes {
        self.nodes[node].notes.get_or_insert_default()
    }

    /// A value's doc string and metadata, for writing.
    pub fn value_notes_mut(&mut self, value: ValueId) -> &mut Notes {
        self.values[value].notes.get_or_insert_default()
    }

    pub(super) fn add_value(&mut self, name: Text, origin: Origin) -> ValueId {
        self.values.alloc(Value { name, origin, declared: None, notes: None, uses: SmallVec::new() })
    }

    pub(super) fn attach(&mut self, site: Use, value: ValueId) {
        self.values[value].uses.push(site);
        self.record(site, value, self[value].uses.len() as u32 - 1);
    }

    /// Takes a use off its value's list in constant time: the last one moves into its slot.
    pub(super) fn detach(&mut self, site: Use) {
        let Some((value, slot)) = self.used_at(site) else { return };
        self.values[value].uses.swap_remove(slot as usize);
        if let Some(&moved) = self[value].uses.get(slot as usize) {
            self.record(moved, value, slot);
        }
    }

    /// The value that a use reads, and its slot in that value's use list.
    pub(super) fn used_at(&self, site: Use) -> Option<(ValueId, u32)> {
        match site {
            Use::Node(node, _) if self[node].removed => None,
            Use::Node(node, index) => Some((self[node].input(index as usize)?, self[node].use_slots[index as usize])),
            Use::Output(graph, index) => self[graph].outputs.get(index as usize).map(|out| (out.value, out.use_slot)),
        }
    }

    fn record(&mut self, site: Use, value: ValueId, slot: u32) {
        match site {
            Use::Node(node, index) => {
                let node = &mut self.nodes[node];
                (node.inputs[index as usize], node.use_slots[index as usize]) = (Some(value), slot);
            }
            Use::Output(graph, index) => {
                let output = &mut self.graphs[graph].outputs[index as usize];
                (output.value, output.use_slot) = (value, slot);
            }
        }
    }

    fn check_present(&self, node: NodeId) -> Result<(), IrError> {
        if self[node].removed { Err(IrError::Removed(self.describe_node(node))) } else { Ok(()) }
    }

    pub(super) fn check_visible(&self, value: ValueId, at: Position, user: impl Fn() -> String) -> Result<(), IrError> {
        match self[value].origin {
            _ if self.is_visible(value, at) => Ok(()),
            Origin::Removed => Err(IrError::Removed(self.describe_value(value))),
            _ => Err(IrError::NotVisible { value: self.describe_value(value), user: user() }),
        }
    }
}
