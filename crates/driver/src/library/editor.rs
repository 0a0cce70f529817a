//! The methods of [`Model`] in other places: in a body, and in a running pass.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::{Result, bail};
use surgec_ir::{AttrValue, GraphId, ModelInfo, Module, NodeId};
use surgec_passes::Context;
use surgec_passes::surgery::redeclare;

use super::model::{Graph, Model, Node};

/// A [`Model`] whose methods list, search and build in one graph. See [`Model::edit`].
pub struct Editor<'a> {
    model: &'a mut Model,
    outer: GraphId,
}

impl Model {
    /// The model's own graph.
    pub fn main(&self) -> Graph {
        self.graph_at(self.module.main())
    }

    /// Turns to another graph, such as a body of an If or a Loop. Until the editor is dropped, nodes, inputs and
    /// outputs are listed, found and added there. A body may read any value of the graphs around it.
    pub fn edit(&mut self, graph: Graph) -> Result<Editor<'_>> {
        let graph = self.graph_id(graph)?;
        Ok(Editor { outer: std::mem::replace(&mut self.scope, graph), model: self })
    }

    /// The graphs in a node's attributes, in their order.
    pub fn bodies(&self, node: Node) -> Result<Vec<Graph>> {
        Ok(self.read(node)?.bodies().map(|body| self.graph_at(body)).collect())
    }

    /// Gives a node an empty body in this attribute, such as `then_branch`, in place of any that it has there.
    pub fn add_body(&mut self, node: Node, attribute: &str) -> Result<Graph> {
        let node = self.node_id(node)?;
        if let Some(&AttrValue::Graph(old)) = self.module[node].attr(attribute) {
            anyhow::ensure!(!self.module.is_within(self.scope, old), "the body `{attribute}` is being edited");
        }
        let body = self.module.add_body(node, attribute)?;
        self.module.rename_graph(body, attribute);
        Ok(self.graph_at(body))
    }
}

impl Deref for Editor<'_> {
    type Target = Model;

    fn deref(&self) -> &Model {
        self.model
    }
}

impl DerefMut for Editor<'_> {
    fn deref_mut(&mut self) -> &mut Model {
        self.model
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        self.model.scope = self.outer;
    }
}

/// The model of a running pass, with all methods of [`Model`]. See [`PassEditor::run`].
pub struct PassEditor<'a, 'pass> {
    model: Model,
    cx: &'a mut Context<'pass>,
    protected: Vec<NodeId>,
}

impl PassEditor<'_, '_> {
    /// Lets a pass edit as a program does. Afterwards the declared types are brought up to date, and it is an error if
    /// a node can no longer run.
    pub fn run<T>(cx: &mut Context, edit: impl FnOnce(&mut PassEditor) -> Result<T>) -> Result<T> {
        let (before, revision, protected) = (cx.facts(), cx.module().revision(), cx.protected());
        let mut registry = crate::standard_registry();
        registry.set_operators(cx.operators().clone());
        let module = std::mem::replace(cx.module_mut(), Module::new(ModelInfo::default()));
        let result = edit(&mut PassEditor { model: Model::of(module, Arc::new(registry)), cx, protected })?;
        if cx.module().revision() == revision && !cx.has_rewritten() {
            return Ok(result);
        }
        let operators = cx.operators();
        let module = cx.module_mut();
        let after = redeclare(module, operators);
        let is_new = |node: NodeId| module[node].graph() == module.main() && before.fault(node).is_none();
        match after.faults().find(|&(node, _)| is_new(node)) {
            Some((node, cause)) => bail!("after this edit, {} cannot run: {cause}", module.describe_node(node)),
            None => Ok(result),
        }
    }

    /// Asks leave for one rewrite at a node, as [`Context::permit`] does. It is also refused at a protected node.
    pub fn permit(&mut self, rule: &'static str, node: Node) -> Result<bool> {
        let node = self.model.node_id(node)?;
        let is_free = self.protected.binary_search(&node).is_err();
        Ok(is_free && self.cx.permit_in(&self.model.module, rule, |module| module.describe_node(node)))
    }
}

impl Deref for PassEditor<'_, '_> {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl DerefMut for PassEditor<'_, '_> {
    fn deref_mut(&mut self) -> &mut Model {
        &mut self.model
    }
}

impl Drop for PassEditor<'_, '_> {
    fn drop(&mut self) {
        std::mem::swap(self.cx.module_mut(), &mut self.model.module);
    }
}
