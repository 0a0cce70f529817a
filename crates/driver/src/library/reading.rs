//! Finding nodes, tensors and patterns, and reading them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use surgec_analysis::{Fact, did_you_mean};
use surgec_ir::{Attributes, Tensor, Text, ValueId};
use surgec_passes::surgery::{find_nodes, find_tensors};

use super::model::{Model, Node, Value};
use crate::passes::parse_pattern;

/// One place where a pattern was found. See [`Model::find`].
#[derive(Clone, Debug)]
pub struct Match {
    nodes: Vec<Node>,
    values: BTreeMap<Text, Value>,
    attributes: Attributes,
}

impl Match {
    /// The tensor that a name in the pattern stands for.
    pub fn value(&self, name: &str) -> Result<Value> {
        self.values.get(name.as_bytes()).copied().with_context(|| {
            let hint = did_you_mean(name, self.values.keys().map(Text::to_str));
            format!("the pattern has no tensor `{}`{hint}", Text::from(name))
        })
    }

    /// Each name in the pattern, with the tensor that it stands for.
    pub fn values(&self) -> impl Iterator<Item = (&Text, Value)> {
        self.values.iter().map(|(name, &value)| (name, value))
    }

    /// The nodes, in the order of the pattern's.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What each `@name` in the pattern stands for.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Model {
    /// The graph's inputs.
    pub fn inputs(&self) -> Vec<Value> {
        self.module[self.scope].inputs().iter().map(|input| self.value_handle(input.value)).collect()
    }

    /// The graph's outputs: each name, with the value that feeds it.
    pub fn outputs(&self) -> Vec<(String, Value)> {
        let outputs = self.module[self.scope].outputs().iter();
        outputs.map(|output| (output.name.to_str().into(), self.value_handle(output.value()))).collect()
    }

    /// The nodes, in an order that runs. A Constant is no node, but a value.
    pub fn nodes(&self) -> Vec<Node> {
        self.module.nodes(self.scope).map(|node| self.node_handle(node)).collect()
    }

    /// The nodes of one operator, `Name` or `domain::Name`.
    pub fn nodes_of(&self, op: &str) -> Vec<Node> {
        let nodes = self.module.nodes(self.scope).filter(|&node| self.module[node].kind() == op);
        nodes.map(|node| self.node_handle(node)).collect()
    }

    /// The node of this name, or else the one with an output of this name.
    pub fn node(&self, name: &str) -> Result<Node> {
        let nodes: Vec<_> = self.module.nodes(self.scope).collect();
        Ok(self.node_handle(find_nodes(&self.module, &nodes, &[name])?[0]))
    }

    /// The input, output, weight or other tensor of this name.
    pub fn value(&self, name: &str) -> Result<Value> {
        let own = self.body_value(name);
        Ok(self.value_handle(own.map_or_else(|| anyhow::Ok(find_tensors(&self.module, &[name])?[0]), Ok)?))
    }

    /// The value of this name in the body that is being edited, or in one around it.
    fn body_value(&self, name: &str) -> Option<ValueId> {
        let module = &self.module;
        let graphs = std::iter::successors(Some(self.scope), |&graph| module.parent(graph));
        graphs.filter(|&graph| graph != module.main()).find_map(|graph| {
            let output = module[graph].outputs().iter().find(|output| output.name == name).map(|output| output.value());
            let inputs = module[graph].inputs().iter().map(|input| input.value);
            let computed = module.nodes(graph).flat_map(|node| module[node].outputs().iter().flatten().copied());
            output.or_else(|| inputs.chain(computed).find(|&value| module[value].name() == name))
        })
    }

    /// Each match of a pattern such as `(x, w) => (y) { t = MatMul(x, w) y = Relu(t) }`. Matches may overlap. The last comes
    /// first, so that replacing each in turn never leaves a new node reading a tensor that was replaced before.
    ///
    /// Inputs and `@attributes` match anything, constants match by value, and commutative operands match in either
    /// order. A tensor that is no input or output of the pattern must have no reader outside the match, and a node no
    /// attribute that the pattern leaves out.
    pub fn find(&self, pattern: &str) -> Result<Vec<Match>> {
        let pattern = parse_pattern(pattern).context("the pattern")?;
        let roots = self.module.nodes(self.scope);
        let found: Vec<_> = self.with_view(|view| roots.filter_map(|node| pattern.match_at(view.node(node))).collect());
        let matches = found.into_iter().map(|found| Match {
            nodes: found.nodes().map(|node| self.node_handle(node)).collect(),
            values: pattern.tensors(&found).into_iter().map(|(name, id)| (name, self.value_handle(id))).collect(),
            attributes: pattern.arguments(&found),
        });
        Ok(Vec::from_iter(matches).into_iter().rev().collect())
    }

    /// A node's operator, name and attributes.
    pub fn read(&self, node: Node) -> Result<&surgec_ir::Node> {
        Ok(&self.module[self.node_id(node)?])
    }

    /// One input of a node.
    pub fn input_of(&self, node: Node, index: usize) -> Result<Value> {
        let id = self.node_id(node)?;
        let input = self.module[id].input(index).map(|input| self.value_handle(input));
        input.with_context(|| format!("{} has no input {index}", self.module.describe_node(id)))
    }

    /// One output of a node.
    pub fn output_of(&self, node: Node, index: usize) -> Result<Value> {
        let id = self.node_id(node)?;
        let output = self.module[id].output(index).map(|output| self.value_handle(output));
        output.with_context(|| format!("{} has no output {index}", self.module.describe_node(id)))
    }

    /// A value's name, which is empty if it was given none.
    pub fn name(&self, value: Value) -> Result<String> {
        Ok(self.module[self.value_id(value)?].name().to_str().into())
    }

    /// The node that computes a value; `None` for an input or a constant.
    pub fn producer(&self, value: Value) -> Result<Option<Node>> {
        Ok(self.module[self.value_id(value)?].producer().map(|node| self.node_handle(node)))
    }

    /// The nodes that read a value, themselves or in a body, each once.
    pub fn users(&self, value: Value) -> Result<Vec<Node>> {
        let uses = self.module[self.value_id(value)?].uses().iter();
        let users: std::collections::BTreeSet<_> =
            uses.filter_map(|&site| self.module.user_in(self.scope, site)).collect();
        Ok(users.into_iter().map(|node| self.node_handle(node)).collect())
    }

    /// The tensor that a value is, if it is a constant.
    pub fn constant(&self, value: Value) -> Result<Option<&Tensor>> {
        Ok(self.module[self.value_id(value)?].constant())
    }

    /// The type and shape of a value. After an edit that changes any, the whole graph is inferred again.
    pub fn fact(&self, value: Value) -> Result<Fact> {
        Ok(self.fact_of(self.value_id(value)?))
    }
}
