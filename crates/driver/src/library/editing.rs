//! Changing what is there.

use anyhow::{Context, Result, ensure};
use surgec_ir::{AttrValue, OpName};
use surgec_passes::surgery::{bypass, import_domain, parse_type, redirect, rename_tensors};

use super::building::FIRST_VERSION;
use super::inputs::Input;
use super::model::{Model, Node, Value};

/// How far past a node's last input a new one may be. No operator has more optional inputs.
const MAX_GAP: usize = 64;

impl Model {
    /// Makes the nodes and outputs that read `old` read `new`, which takes the name of `old` if it has none.
    ///
    /// The nodes that `new` is computed from keep reading `old`, so this also inserts nodes behind a tensor. What is
    /// left unused stays until [`Model::cleanup`].
    pub fn replace(&mut self, old: Value, new: impl Into<Input>) -> Result<()> {
        let (old, new) = (self.value_id(old)?, self.resolve(new.into())?);
        redirect(&mut self.module, old, new.context("an input that is left out cannot replace a value")?)
    }

    /// Sets one input of a node; [`Input::ABSENT`] takes it away. It is an error if that makes a cycle.
    pub fn set_input(&mut self, node: Node, index: usize, input: impl Into<Input>) -> Result<()> {
        let (node, input) = (self.node_id(node)?, self.resolve(input.into())?);
        let is_near = index < self.module[node].inputs().len() + MAX_GAP;
        ensure!(is_near, "{} cannot have an input {index}", self.module.describe_node(node));
        input.map_or(Ok(()), |input| self.module.hoist(input, node))?;
        Ok(self.module.set_input(node, index, input)?)
    }

    /// Changes a node's operator, and keeps its inputs, outputs and attributes.
    pub fn set_op(&mut self, node: Node, op: &str) -> Result<()> {
        let (node, op) = (self.node_id(node)?, OpName::from(op));
        import_domain(&mut self.module, self.registry.operators(), &op, FIRST_VERSION)?;
        self.module.set_op(node, op);
        Ok(())
    }

    /// Sets an attribute of a node.
    pub fn set_attr(&mut self, node: Node, name: &str, value: impl Into<AttrValue>) -> Result<()> {
        Ok(self.module.set_attr(self.node_id(node)?, name, Some(value.into()))?)
    }

    /// Takes an attribute from a node, if it has it.
    pub fn remove_attr(&mut self, node: Node, name: &str) -> Result<()> {
        Ok(self.module.set_attr(self.node_id(node)?, name, None)?)
    }

    /// Removes a node. What reads its first output reads its first input instead; nothing may read the other outputs.
    pub fn remove(&mut self, node: Node) -> Result<()> {
        let node = self.node_id(node)?;
        bypass(&mut self.module, node, 0)
    }

    /// Renames an input, an output or another tensor.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        rename_tensors(&mut self.module, &[(old, new)])
    }

    /// Gives a type such as `float[N,3]` to an input, or to the result of an operator that surgec does not know.
    pub fn declare(&mut self, value: Value, declared: &str) -> Result<()> {
        self.module.declare(self.value_id(value)?, Some(parse_type(declared)?));
        self.facts.take();
        // A declaration is no new revision, but the types behind it follow from it.
        self.settled = u64::MAX;
        Ok(())
    }
}
