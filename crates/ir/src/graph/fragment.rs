//! Copying nodes, within a module or into another: for inlining, unrolling and cutting a model into parts.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Graph, Module, NewNode, Node, Origin, Owner, Position, Value};
use crate::{AttrValue, Attributes, DeclaredDim, Extent, GraphId, IrError, NodeId, Type, TypeKind, ValueId, limits};

/// A snapshot of some nodes with their bodies, which [`Module::splice`] copies into a graph.
#[derive(Clone, Debug, Default)]
pub struct Fragment {
    nodes: Vec<Node>,
    /// The values that the nodes define, and the constants that they read.
    values: FxHashMap<ValueId, Value>,
    bodies: FxHashMap<GraphId, (Graph, Fragment)>,
}

impl Fragment {
    /// A snapshot of `nodes`, which must be in topological order.
    pub fn of(module: &Module, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let mut fragment = Self::default();
        for node in nodes.into_iter().map(|node| &module[node]) {
            let constants = node.inputs.iter().flatten().filter(|&&input| module[input].constant().is_some());
            constants.chain(node.outputs.iter().flatten()).for_each(|&value| fragment.keep(module, value));
            for body in node.bodies() {
                fragment.bodies.insert(body, (module[body].clone(), Self::of_graph(module, body)));
            }
            fragment.nodes.push(node.clone());
        }
        fragment
    }

    /// A snapshot of all nodes of a graph.
    pub fn of_graph(module: &Module, graph: GraphId) -> Self {
        let mut fragment = Self::of(module, module.nodes(graph));
        let constants =
            module[graph].outputs.iter().map(|output| output.value).filter(|&v| module[v].constant().is_some());
        constants.chain(module[graph].inputs.iter().map(|input| input.value)).for_each(|v| fragment.keep(module, v));
        fragment
    }

    fn keep(&mut self, module: &Module, id: ValueId) {
        let Value { name, origin, declared, notes, .. } = &module[id];
        self.values.entry(id).or_insert_with(|| Value {
            name: name.clone(),
            origin: origin.clone(),
            declared: declared.clone(),
            notes: notes.clone(),
            uses: Default::default(),
        });
    }

    /// Makes a function's nodes those of one call, in bodies too: resolves their attribute references, and forgets the
    /// declared shapes, which need not hold for each call.
    pub fn bind(&mut self, arguments: &Attributes) {
        self.nodes.iter_mut().for_each(|node| node.attributes = node.attributes.bound(arguments));
        for value in self.values.values_mut().filter(|value| matches!(value.origin, Origin::Node(..))) {
            edit_shape(&mut value.declared, |shape| *shape = None);
        }
        for (graph, body) in self.bodies.values_mut() {
            // A Loop without trips takes its results' shape from here. But a name could mean a dim of the caller.
            for output in &mut graph.outputs {
                edit_shape(&mut output.declared, |shape| {
                    let named = shape.iter_mut().flatten().filter(|dim| matches!(dim.extent, Extent::Named(_)));
                    named.for_each(|dim| dim.extent = Extent::Unknown);
                });
            }
            body.bind(arguments);
        }
    }
}

fn edit_shape(declared: &mut Option<Arc<Type>>, edit: impl FnOnce(&mut Option<Vec<DeclaredDim>>)) {
    if let Some(TypeKind::Tensor { shape, .. }) = declared.as_mut().map(|declared| &mut Arc::make_mut(declared).kind) {
        edit(shape);
    }
}

/// Says what each value of a fragment is in the destination; `None` is an optional input that is left out.
type Renaming = FxHashMap<ValueId, Option<ValueId>>;

impl Module {
    /// Copies a fragment of this module to `at`, and returns the new nodes. A value that `renaming` does not name
    /// stays itself. The copies' outputs are added to `renaming`.
    #[doc(hidden)]
    pub fn splice(
        &mut self,
        at: Position,
        fragment: &Fragment,
        renaming: &mut Renaming,
    ) -> Result<Vec<NodeId>, IrError> {
        Splicer { module: self, renaming, foreign: false }.nodes(at, fragment)
    }

    /// Like [`Module::splice`], for a fragment of another module. Constants are copied, and `renaming` must name every
    /// other value that the fragment reads from outside.
    #[doc(hidden)]
    pub fn import(
        &mut self,
        at: Position,
        fragment: &Fragment,
        renaming: &mut Renaming,
    ) -> Result<Vec<NodeId>, IrError> {
        Splicer { module: self, renaming, foreign: true }.nodes(at, fragment)
    }

    /// Copies the name, interface and nodes of another module's graph into the empty graph `into`.
    #[doc(hidden)]
    pub fn import_graph(&mut self, into: GraphId, source: &Module, graph: GraphId) -> Result<(), IrError> {
        let mut splicer = Splicer { module: self, renaming: &mut Renaming::default(), foreign: true };
        splicer.graph(into, &source[graph], &Fragment::of_graph(source, graph))
    }
}

struct Splicer<'a> {
    module: &'a mut Module,
    renaming: &'a mut Renaming,
    foreign: bool,
}

impl Splicer<'_> {
    fn value(&mut self, fragment: &Fragment, old: ValueId) -> Result<Option<ValueId>, IrError> {
        match (self.renaming.get(&old), fragment.values.get(&old)) {
            (Some(&new), _) => Ok(new),
            _ if !self.foreign => Ok(Some(old)),
            (_, Some(Value { origin: Origin::Constant(tensor), .. })) => {
                let new = self.module.add_constant("", tensor.clone());
                self.define(fragment, old, new);
                Ok(Some(new))
            }
            _ => Err(IrError::Misuse(format!("the copied nodes read {old:?}, which was given no counterpart"))),
        }
    }

    fn define(&mut self, fragment: &Fragment, old: ValueId, new: ValueId) {
        let from = &fragment.values[&old];
        let to = &mut self.module.values[new];
        (to.name, to.declared, to.notes) = (from.name.clone(), from.declared.clone(), from.notes.clone());
        self.renaming.insert(old, Some(new));
    }

    fn nodes(&mut self, mut at: Position, fragment: &Fragment) -> Result<Vec<NodeId>, IrError> {
        let mut copies = Vec::with_capacity(fragment.nodes.len());
        for node in &fragment.nodes {
            let inputs = node.inputs.iter().map(|input| input.map_or(Ok(None), |input| self.value(fragment, input)));
            let new = NewNode::new(node.op.clone(), inputs.collect::<Result<Vec<_>, _>>()?)
                .named(&node.name)
                .named_outputs(node.outputs.iter().map(|output| output.map(|_| Default::default())));
            let copy = self.module.add_node(at, new)?;
            self.module.nodes[copy].notes.clone_from(&node.notes);
            self.attributes(copy, node, fragment)?;
            for (old, new) in node.outputs.iter().flatten().zip(self.module[copy].outputs.clone().iter().flatten()) {
                self.define(fragment, *old, *new);
            }
            copies.push(copy);
            at = Position::After(copy);
        }
        Ok(copies)
    }

    fn attributes(&mut self, copy: NodeId, node: &Node, fragment: &Fragment) -> Result<(), IrError> {
        let mut attributes = node.attributes.clone();
        for value in attributes.values_mut() {
            let bodies = match value {
                AttrValue::Graph(body) => std::slice::from_mut(body),
                AttrValue::Graphs(bodies) => bodies,
                _ => continue,
            };
            for body in bodies {
                let outer = Some(self.module[copy].graph);
                if std::iter::successors(outer, |&graph| self.module.parent(graph)).count() > limits::NESTING {
                    return Err(IrError::TooDeep);
                }
                let missing = || IrError::Misuse("a graph cannot be passed to a function as an attribute".into());
                let (graph, inner) = fragment.bodies.get(body).ok_or_else(missing)?;
                *body = self.module.graphs.alloc(Graph::new(Owner::Node(copy)));
                self.graph(*body, graph, inner)?;
            }
        }
        self.module.nodes[copy].attributes = attributes;
        self.module.walked.take();
        Ok(())
    }

    fn graph(&mut self, into: GraphId, graph: &Graph, fragment: &Fragment) -> Result<(), IrError> {
        self.module.rename_graph(into, &graph.name);
        self.module.graphs[into].notes.clone_from(&graph.notes);
        for input in &graph.inputs {
            let new = self.module.add_input(into, "", None, input.default.clone());
            self.define(fragment, input.value, new);
        }
        self.nodes(Position::End(into), fragment)?;
        for output in &graph.outputs {
            let missing = || IrError::Misuse(format!("the output `{}` is an input that is left out", output.name));
            let value = self.value(fragment, output.value)?.ok_or_else(missing)?;
            let copy = self.module.add_output(into, &output.name, value)?;
            (copy.declared, copy.notes) = (output.declared.clone(), output.notes.clone());
        }
        Ok(())
    }
}
