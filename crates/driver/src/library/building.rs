//! Adding inputs, constants, nodes, outputs and functions.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use surgec_ir::{AttrValue, Attributes, Module, NewNode, OpName, Position, Tensor, Text, Type, Use, ValueId};
use surgec_passes::surgery::{import_domain, parse_type};

use super::inputs::{Input, InputSource, IntoInputs};
use super::model::{Model, Value};

/// The version at which a domain is imported by its first node.
pub(super) const FIRST_VERSION: i64 = 1;
const MAX_OUTPUTS: usize = 1 << 20;

/// A node that is being put together. See [`Model::layer`].
#[must_use = "the node is added by `one` or `many`"]
pub struct Layer<'a> {
    model: &'a mut Model,
    op: OpName,
    inputs: Vec<Input>,
    attributes: Attributes,
    name: Text,
}

impl Layer<'_> {
    /// Sets an attribute.
    pub fn attr(mut self, name: &str, value: impl Into<AttrValue>) -> Self {
        self.attributes.set(name, value);
        self
    }

    /// Names the node and its first output.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Adds the node with one output.
    pub fn one(self) -> Result<Value> {
        Ok(self.many(1)?[0])
    }

    /// Adds the node with this many outputs.
    pub fn many(self, count: usize) -> Result<Vec<Value>> {
        let Self { model, op, inputs, attributes, name } = self;
        ensure!((1..=MAX_OUTPUTS).contains(&count), "{op} must have 1 to {MAX_OUTPUTS} outputs");
        let inputs = inputs.into_iter().map(|input| model.resolve(input)).collect::<Result<Vec<_>>>()?;
        ensure!(attributes.bodies().next().is_none(), "a new {op} cannot share a body: `add_body` gives it one");
        let revision = model.module.revision();
        inputs.iter().flatten().try_for_each(|&input| model.reach_from_scope(input))?;
        import_domain(&mut model.module, model.registry.operators(), &op, FIRST_VERSION)?;
        let outputs = (0..count).map(|index| Some(if index == 0 { name.clone() } else { Text::default() }));
        let new = NewNode::new(op, inputs).named(&name).attributes(attributes).named_outputs(outputs);
        let node = model.module.add_node(Position::End(model.scope), new)?;
        model.infer_node(revision, node);
        Ok(model.module[node].outputs().iter().flatten().map(|&output| model.value_handle(output)).collect())
    }
}

impl Model {
    /// Adds an input of a type such as `float[N,3,224,224]`.
    pub fn add_input(&mut self, name: &str, declared: &str) -> Result<Value> {
        self.add_input_of(name, Some(parse_type(declared)?))
    }

    /// Like [`Model::add_input`], with any type. Only an input of a body or a function can do without one.
    pub fn add_input_of(&mut self, name: &str, declared: Option<Arc<Type>>) -> Result<Value> {
        self.check_free(name, None)?;
        let input = self.module.add_input(self.scope, name, declared, None);
        Ok(self.value_handle(input))
    }

    /// Makes a value an output. Its type is inferred, unless an unknown operator hides it: see [`Model::declare`].
    pub fn add_output(&mut self, name: &str, value: Value) -> Result<()> {
        let value = self.value_id(value)?;
        self.check_free(name, Some(value))?;
        self.reach_from_scope(value)?;
        Ok(self.module.add_output(self.scope, name, value).map(drop)?)
    }

    /// Lets the end of the scope read a value: one of a graph around it must be computed before the body's node.
    fn reach_from_scope(&mut self, value: ValueId) -> Result<()> {
        self.graph_id(self.graph_at(self.scope))?;
        self.reach(value, Use::Output(self.scope, 0))
    }

    /// Moves what a value is computed from before a place that is about to read it.
    pub(super) fn reach(&mut self, value: ValueId, site: Use) -> Result<()> {
        let Some(home) = self.module.graph_of(value) else { return Ok(()) };
        let is_around = self.module.is_within(self.module.graph_of_use(site), home);
        ensure!(is_around, "{} cannot be read outside its body", self.module.describe_value(value));
        Ok(self.module.user_in(home, site).map_or(Ok(()), |reader| self.module.hoist(value, reader))?)
    }

    /// Adds a constant with a name. A tensor that needs none can be given to a node directly.
    pub fn add_constant(&mut self, name: &str, tensor: impl Into<Tensor>) -> Value {
        let constant = self.module.add_constant(name, tensor);
        self.value_handle(constant)
    }

    /// Adds a node with one output and no attributes.
    pub fn op(&mut self, op: &str, inputs: impl IntoInputs) -> Result<Value> {
        self.layer(op, inputs).one()
    }

    /// Starts a node, which [`Layer::one`] or [`Layer::many`] adds. `op` is `Name` or `domain::Name`; a new domain is
    /// imported at version 1.
    pub fn layer(&mut self, op: &str, inputs: impl IntoInputs) -> Layer<'_> {
        let (attributes, name) = Default::default();
        Layer { model: self, op: op.into(), inputs: inputs.into_inputs(), attributes, name }
    }

    /// Imports a domain at this version. No node is converted; the pass `raise-opset` does that.
    pub fn set_opset(&mut self, domain: &str, version: i64) {
        self.module.set_opset(domain, version);
    }

    /// Defines the local function `domain::Name`, which [`Model::layer`] can then call.
    ///
    /// `body` builds it in a model of its own, from the inputs of these names, and returns its outputs. An
    /// [`AttrValue::Reference`] in it becomes an attribute of the function.
    pub fn define<const N: usize, Outputs: IntoIterator<Item = Value>>(
        &mut self,
        op: &str,
        inputs: [&str; N],
        body: impl FnOnce(&mut Model, [Value; N]) -> Result<Outputs>,
    ) -> Result<()> {
        let mut inner = Self::of(Module::new(self.module.info().clone()), self.registry.clone());
        let inputs = inputs.map(|name| {
            let input = inner.module.add_input(inner.module.main(), name, None, None);
            inner.value_handle(input)
        });
        for output in body(&mut inner, inputs).with_context(|| format!("the function {op}"))? {
            let output = inner.value_id(output)?;
            inner.module.add_output(inner.module.main(), "", output)?;
        }
        self.add_function(op, &inner)
    }

    /// Like [`Model::define`], with a copy of another model's graph as the body.
    pub fn add_function(&mut self, op: &str, body: &Model) -> Result<()> {
        let (op, body) = (OpName::from(op), &body.module);
        ensure!(!op.domain().is_empty() && !op.name().is_empty(), "a function is named `domain::Name`, not {op}");
        let (own, given) = (self.module.opset(), body.opset());
        ensure!(own == given, "the body of {op} has opset {given}, and the model {own}");
        let calls = |module: &Module, graph| module.walk(graph).into_iter().any(|node| *module[node].op() == op);
        let is_called = self.module.functions().iter().any(|function| calls(&self.module, function.graph));
        // That rules out recursion.
        ensure!(!is_called && !calls(body, body.main()), "{op} must be defined once, and before a function calls it");
        ensure!(body.functions().is_empty(), "define functions on the model, not inside {op}");
        ensure!(!body[body.main()].outputs().is_empty(), "the function {op} has no outputs");
        let attributes = body.nodes(body.main()).flat_map(|node| body[node].all_attrs());
        let parameters: std::collections::BTreeSet<Text> = attributes
            .filter_map(
                |own| if let AttrValue::Reference { name, .. } = &own.value { Some(name.clone()) } else { None },
            )
            .collect();
        let (opsets, parameters) = (body.info().opsets.clone(), parameters.into_iter().collect());
        let graph = self.module.add_function(op.clone(), opsets, parameters, Attributes::default())?;
        self.module.import_graph(graph, body, body.main())?;
        import_domain(&mut self.module, self.registry.operators(), &op, FIRST_VERSION)
    }

    /// The value that an input is; `None` if it is left out.
    pub(super) fn resolve(&mut self, input: Input) -> Result<Option<ValueId>> {
        match input.0 {
            InputSource::Value(value) => self.value_id(value).map(Some),
            InputSource::Constant(tensor) => Ok(Some(self.module.add_constant("", tensor))),
            InputSource::Absent => Ok(None),
        }
    }

    /// Only an output that passes an input through may share its name.
    fn check_free(&self, name: &str, passed: Option<ValueId>) -> Result<()> {
        let (module, graph) = (&self.module, &self.module[self.scope]);
        let inputs = graph.inputs().iter().map(|input| input.value).filter(|&input| Some(input) != passed);
        let mut names = inputs.map(|input| module[input].name()).chain(graph.outputs().iter().map(|own| &own.name));
        ensure!(!name.is_empty(), "an input or output needs a name");
        ensure!(names.all(|own| own != name), "the model already has an input or output `{}`", Text::from(name));
        Ok(())
    }
}
