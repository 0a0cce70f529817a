//! Changing what is there.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use surgec_analysis::did_you_mean;
use surgec_ir::{AttrValue, OpName, Tensor, Text, Type, Use};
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
        let new = new.context("an input that is left out cannot replace a value")?;
        let revision = self.module.revision();
        redirect(&mut self.module, old, new)?;
        self.infer_replacement(revision, old, new);
        Ok(())
    }

    /// Sets one input of a node; [`Input::ABSENT`] takes it away. It is an error if that makes a cycle.
    pub fn set_input(&mut self, node: Node, index: usize, input: impl Into<Input>) -> Result<()> {
        let (node, input) = (self.node_id(node)?, self.resolve(input.into())?);
        let is_near = index < self.module[node].inputs().len() + MAX_GAP;
        ensure!(is_near, "{} cannot have an input {index}", self.module.describe_node(node));
        self.forget_equalities();
        let revision = self.module.revision();
        input.map_or(Ok(()), |input| self.reach(input, Use::Node(node, index as u32)))?;
        self.module.set_input(node, index, input)?;
        self.infer_node(revision, node);
        Ok(())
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
        let node = self.node_id(node)?;
        self.forget_equalities();
        let revision = self.module.revision();
        self.module.set_attr(node, name, Some(value.into()))?;
        self.infer_node(revision, node);
        Ok(())
    }

    /// Takes an attribute from a node, if it has it.
    pub fn remove_attr(&mut self, node: Node, name: &str) -> Result<()> {
        Ok(self.module.set_attr(self.node_id(node)?, name, None)?)
    }

    /// Removes a node. What reads its first output reads its first input instead; nothing may read the other outputs.
    pub fn remove(&mut self, node: Node) -> Result<()> {
        let node = self.node_id(node)?;
        self.forget_equalities();
        let revision = self.module.revision();
        let bypassed = self.module[node].output(0).zip(self.module[node].input(0));
        bypass(&mut self.module, node, 0)?;
        bypassed.into_iter().for_each(|(old, new)| self.infer_replacement(revision, old, new));
        Ok(())
    }

    /// Removes an input that nothing reads.
    pub fn remove_input(&mut self, input: Value) -> Result<()> {
        let input = self.value_id(input)?;
        let graph = self.module.graph_of(input).unwrap_or(self.scope);
        let place = self.module[graph].inputs().iter().position(|own| own.value == input);
        let place = place.with_context(|| format!("{} is no input", self.module.describe_value(input)))?;
        Ok(self.module.retain_inputs(graph, |index| index != place)?)
    }

    /// Removes an output. What it was computed from stays until [`Model::cleanup`].
    pub fn remove_output(&mut self, name: &str) -> Result<()> {
        let names = self.module[self.scope].outputs().iter().map(|output| &output.name);
        let place = names.clone().position(|own| own == name).with_context(|| {
            format!("there is no output `{}`{}", Text::from(name), did_you_mean(name, names.map(Text::to_str)))
        })?;
        self.module.retain_outputs(self.scope, |index| index != place);
        Ok(())
    }

    /// Gives a constant another tensor, for all its readers.
    pub fn set_constant(&mut self, constant: Value, tensor: impl Into<Tensor>) -> Result<()> {
        Ok(self.module.set_constant(self.value_id(constant)?, tensor)?)
    }

    /// Sets an entry of the model's `metadata_props`, or removes it.
    pub fn set_metadata(&mut self, key: &str, value: Option<&str>) {
        let notes = &mut self.module.info_mut().notes;
        match value {
            Some(value) => notes.set_prop(key, value),
            None => notes.props.retain(|(own, _)| own != key),
        }
    }

    /// Renames a node.
    pub fn rename_node(&mut self, node: Node, name: &str) -> Result<()> {
        self.module.rename_node(self.node_id(node)?, name);
        Ok(())
    }

    /// Renames a value. If that is no input, the first output that it feeds takes the name too.
    pub fn rename_value(&mut self, value: Value, name: &str) -> Result<()> {
        let (value, module) = (self.value_id(value)?, &self.module);
        let home = module.graph_of(value).unwrap_or(module.main());
        let (inputs, outputs) = (module[home].inputs(), module[home].outputs());
        let is_input = inputs.iter().any(|input| input.value == value);
        let output = outputs.iter().position(|output| output.value() == value).filter(|_| !is_input);
        if is_input || output.is_some() {
            let is_taken = inputs.iter().any(|input| input.value != value && module[input.value].name() == name)
                || outputs.iter().enumerate().any(|(index, own)| Some(index) != output && own.name == name);
            ensure!(!name.is_empty(), "an input or output needs a name");
            ensure!(!is_taken, "the model already has an input or output `{}`", Text::from(name));
        }
        if let Some(output) = output.and_then(|index| self.module.output_mut(home, index)) {
            output.name = name.into();
        }
        self.module.rename_value(value, name);
        Ok(())
    }

    /// Renames an input, an output or another tensor.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        rename_tensors(&mut self.module, &[(old, new)])
    }

    /// Gives a type such as `float[N,3]` to an input, or to the result of an operator that surgec does not know.
    pub fn declare(&mut self, value: Value, declared: &str) -> Result<()> {
        self.declare_as(value, parse_type(declared)?)
    }

    /// Like [`Model::declare`], with any type.
    pub fn declare_as(&mut self, value: Value, declared: Arc<Type>) -> Result<()> {
        self.module.declare(self.value_id(value)?, Some(declared));
        self.facts.take();
        // A declaration is no new revision, but the types behind it follow from it.
        self.settled = u64::MAX;
        Ok(())
    }
}
