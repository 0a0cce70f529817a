//! What is written where, and under which name. The protobuf and the text writer both follow it.

mod constants;
mod names;
mod pool;
mod version;

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use surgec_ir::{
    Extent, GraphId, ModelInfo, Module, NodeId, Notes, Opsets, Owner, SideTable, Tensor, Text, Type, TypeKind, ValueId,
};

use crate::error::{Result, SaveError};
use names::Names;

/// The opset that is imported for an added Identity or Constant, if the model has none for the default domain.
const FALLBACK_OPSET: i64 = 13;
/// The opset that brought Constant's `sparse_value`.
const SPARSE_VALUE_OPSET: i64 = 11;

/// An input, an output or a `value_info`.
pub(crate) struct Declaration<'a> {
    pub(crate) name: &'a Text,
    pub(crate) declared: Option<Cow<'a, Type>>,
    pub(crate) notes: Option<&'a Notes>,
}

/// A constant, or the default of an input.
pub(crate) struct Constant<'a> {
    pub(crate) name: &'a Text,
    pub(crate) tensor: &'a Tensor,
    pub(crate) notes: Option<&'a Notes>,
}

pub(crate) struct Layout<'a> {
    pub(crate) module: &'a Module,
    pub(crate) ir_version: i64,
    constants: SideTable<GraphId, Vec<ValueId>>,
    names: Names,
}

fn roots(module: &Module) -> Vec<GraphId> {
    std::iter::once(module.main()).chain(module.functions().iter().map(|function| function.graph)).collect()
}

pub(crate) fn value_names(module: &Module) -> SideTable<ValueId, Text> {
    let roots = roots(module);
    Names::of(module, &roots, &constants::place(module, &roots)).values
}

pub(crate) fn type_of(tensor: &Tensor) -> Type {
    Type::tensor(tensor.elem(), tensor.shape().iter().map(|&size| Extent::Fixed(size as i64)))
}

impl<'a> Layout<'a> {
    pub(crate) fn of(module: &'a Module) -> Result<Self> {
        let roots = roots(module);
        let mut constants = constants::place(module, &roots);
        let names = Names::of(module, &roots, &constants);
        if let Some(name) = &names.clash {
            return Err(SaveError::new(format!("two different inputs or outputs are both named `{name}`")));
        }
        // The order of making would depend on whether the copies of a constant have been read from a file.
        for body in
            roots.iter().flat_map(|&root| module.graphs_in(root)).filter(|&graph| module.parent(graph).is_some())
        {
            constants[body]
                .sort_by_key(|&value| names.copies.get(&(body, value)).unwrap_or(&names.values[value]).as_bytes());
        }
        Ok(Self { module, ir_version: version::ir_version(module, &roots, &constants), constants, names })
    }

    /// The name under which a graph reads a value.
    pub(crate) fn name(&self, graph: GraphId, value: ValueId) -> &Text {
        let has_copies = !self.names.copies.is_empty() && self.module[value].constant().is_some();
        let mut outward = std::iter::successors(has_copies.then_some(graph), |&graph| self.module.parent(graph));
        outward.find_map(|graph| self.names.copies.get(&(graph, value))).unwrap_or(&self.names.values[value])
    }

    /// The names of a node's inputs or outputs, with an empty one for each that is left out.
    pub(crate) fn names<'s>(&'s self, graph: GraphId, values: &'s [Option<ValueId>]) -> impl Iterator<Item = &'s [u8]> {
        values.iter().map(move |value| value.map_or(&[][..], |value| self.name(graph, value).as_bytes()))
    }

    /// The name of every tensor in the model.
    pub(crate) fn tensor_names(&self) -> FxHashSet<&[u8]> {
        let values = self.module.values().map(|value| &self.names.values[value]);
        let outputs = self.names.outputs[self.module.main()].iter().map(|output| &output.name);
        values.chain(self.names.copies.values()).chain(outputs).map(Text::as_bytes).collect()
    }

    pub(crate) fn node_name(&self, node: NodeId) -> &Text {
        self.names.renamed_nodes.get(&node).unwrap_or(self.module[node].name())
    }

    /// ONNX requires every graph to have a name.
    pub(crate) fn graph_name(&self, graph: GraphId) -> &[u8] {
        match self.module[graph].name() {
            name if !name.is_empty() => name.as_bytes(),
            _ if graph == self.module.main() => b"main",
            _ => b"body",
        }
    }

    /// The imports of the model or a function, with the default domain if only added nodes need it.
    pub(crate) fn opsets(&self, root: GraphId, own: &Opsets) -> Opsets {
        let adds_nodes = |graph| self.identities(graph).next().is_some() || self.constant_nodes(graph).next().is_some();
        let mut opsets = own.clone();
        if own.get("").is_none() && self.module.graphs_in(root).into_iter().any(adds_nodes) {
            opsets.set("", self.module.info().opsets.get("").unwrap_or(FALLBACK_OPSET));
        }
        opsets
    }

    pub(crate) fn inputs(&self, graph: GraphId) -> impl Iterator<Item = Declaration<'_>> {
        let own = self.module[graph].inputs().iter().map(move |input| {
            let own = self.declaration(graph, input.value);
            Declaration { declared: own.declared.or_else(|| Some(Cow::Owned(type_of(input.default.as_ref()?)))), ..own }
        });
        let listed = self.lists_initializers().then(|| self.initializers(graph)).into_iter().flatten();
        own.chain(listed.map(|Constant { name, tensor, .. }| Declaration {
            name,
            declared: Some(Cow::Owned(type_of(tensor))),
            notes: None,
        }))
    }

    /// Whether every initializer is also listed as an input, as the oldest IR versions demand.
    pub(crate) fn lists_initializers(&self) -> bool {
        self.ir_version < ModelInfo::FREE_INITIALIZERS
    }

    pub(crate) fn outputs(&self, graph: GraphId) -> impl Iterator<Item = Declaration<'_>> {
        self.module[graph].outputs().iter().zip(&self.names.outputs[graph]).map(|(output, named)| {
            let value = &self.module[output.value()];
            let of_value = || match value.constant() {
                Some(tensor) => Some(Cow::Owned(type_of(tensor))),
                None => value.declared().map(|declared| Cow::Borrowed(&**declared)),
            };
            let declared = output.declared.as_deref().map(Cow::Borrowed).or_else(of_value);
            Declaration { name: &named.name, declared, notes: output.notes.as_deref() }
        })
    }

    /// What is declared of the results of nodes that are no outputs of the graph.
    pub(crate) fn intermediates(&self, graph: GraphId) -> impl Iterator<Item = Declaration<'_>> {
        let module = self.module;
        let computed = module.nodes(graph).flat_map(|node| module[node].outputs().iter().flatten());
        self.worth_writing(graph, computed.map(move |&value| self.declaration(graph, value)))
    }

    /// The types that the model declares for constants, although their tensors tell them.
    pub(crate) fn declared_constants(&self, graph: GraphId) -> impl Iterator<Item = Declaration<'_>> {
        let each = self.constants[graph].iter().filter_map(move |&value| {
            let (declared, tensor) = (self.module[value].declared()?, self.module[value].constant()?);
            let is_true = !self.lists_initializers() && **declared == type_of(tensor);
            is_true.then(|| Declaration { notes: None, ..self.declaration(graph, value) })
        });
        self.worth_writing(graph, each)
    }

    fn worth_writing<'s>(
        &'s self,
        graph: GraphId,
        declarations: impl Iterator<Item = Declaration<'s>>,
    ) -> impl Iterator<Item = Declaration<'s>> {
        let outputs: FxHashSet<&Text> = self.names.outputs[graph].iter().map(|output| &output.name).collect();
        declarations
            .filter(move |each| (each.declared.is_some() || each.notes.is_some()) && !outputs.contains(each.name))
    }

    fn declaration(&self, graph: GraphId, id: ValueId) -> Declaration<'_> {
        let value = &self.module[id];
        let declared = value.declared().map(|declared| Cow::Borrowed(&**declared));
        Declaration { name: self.name(graph, id), declared, notes: value.notes() }
    }

    pub(crate) fn defaults(&self, graph: GraphId) -> impl Iterator<Item = Constant<'_>> {
        self.module[graph].inputs().iter().filter_map(move |input| {
            Some(Constant { name: self.name(graph, input.value), tensor: input.default.as_ref()?, notes: None })
        })
    }

    pub(crate) fn initializers(&self, graph: GraphId) -> impl Iterator<Item = Constant<'_>> {
        self.constants(graph, false)
    }

    pub(crate) fn constant_nodes(&self, graph: GraphId) -> impl Iterator<Item = Constant<'_>> {
        self.constants(graph, true)
    }

    /// A function has no initializers. And to ONNX a sparse initializer has a sparse type, which few operators take,
    /// while a Constant's `sparse_value` gives a dense one.
    fn constants(&self, graph: GraphId, as_nodes: bool) -> impl Iterator<Item = Constant<'_>> {
        let module = self.module;
        let root = std::iter::successors(Some(graph), |&graph| module.parent(graph)).last().unwrap_or(graph);
        let in_function = module[root].owner() == Owner::Function;
        let has_sparse_value = module.opset() >= SPARSE_VALUE_OPSET;
        self.constants[graph].iter().filter_map(move |&id| {
            let value = &module[id];
            let tensor = module[id].constant()?;
            let has_sparse_type = || value.declared().is_some_and(|t| matches!(t.kind, TypeKind::SparseTensor { .. }));
            let is_node = in_function || (tensor.as_sparse().is_some() && has_sparse_value && !has_sparse_type());
            (is_node == as_nodes).then(|| Constant { name: self.name(graph, id), tensor, notes: value.notes() })
        })
    }

    /// The input and output of each Identity that follows the graph's own nodes.
    pub(crate) fn identities(&self, graph: GraphId) -> impl Iterator<Item = (&Text, &Text)> {
        let outputs = self.module[graph].outputs().iter().zip(&self.names.outputs[graph]);
        let copied = outputs.filter(|(_, named)| named.needs_identity);
        copied.map(move |(output, named)| (self.name(graph, output.value()), &named.name))
    }
}
