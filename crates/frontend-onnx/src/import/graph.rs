//! Graphs, functions and nodes: resolving names to values.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use surgec_ir::{
    AttrValue, Attribute, Extent, Function, GraphId, ModelInfo, Module, NewNode, Notes, OpName, Position, Tensor, Text,
    Type, TypeKind, ValueId,
};

use super::notes::{notes, text, utf8};
use super::opsets::opsets;
use super::tensor::{NamedTensor, TensorDecoder};
use super::types::TypeDecoder;
use super::{attribute, sort};
use crate::error::{Fault, Result, refuse};
use crate::field::RawField;
use crate::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorAnnotation, ValueInfoProto,
};
use crate::source::Source;

/// The names that one graph defines.
#[derive(Default)]
struct NameScope {
    values: FxHashMap<Text, ValueId>,
    constants: Vec<ValueId>,
}

/// A `ValueInfoProto`, read.
struct ValueInfo {
    name: Text,
    declared: Option<Arc<Type>>,
    notes: Option<Notes>,
}

pub(super) struct Importer<'a> {
    source: &'a Source,
    module: Module,
    tensors: TensorDecoder<'a>,
    types: TypeDecoder,
    /// By domain, name and overload, so that the nodes of one operator share its name.
    ops: FxHashMap<(Text, Text, Text), OpName>,
    scope: NameScope,
    /// The scopes around the current one, outermost first.
    outer: Vec<NameScope>,
    sort_nodes: bool,
    has_metadata: bool,
}

impl<'a> Importer<'a> {
    pub(super) fn new(source: &'a Source, info: ModelInfo, sort_nodes: bool) -> Self {
        Self {
            source,
            module: Module::new(info),
            tensors: TensorDecoder::new(source),
            types: TypeDecoder::default(),
            ops: FxHashMap::default(),
            scope: NameScope::default(),
            outer: Vec::new(),
            sort_nodes,
            has_metadata: false,
        }
    }

    pub(super) fn model(mut self, proto: &ModelProto) -> Result<Module> {
        self.graph(self.module.main(), &proto.graph)?;
        for encoded in &proto.functions {
            let (function, unmodelled) = self.source.decode_one::<FunctionProto>(encoded)?;
            let in_function = |fault: Fault| fault.within(format_args!("the function `{}`", text(&function.name)));
            self.function(&function, &unmodelled).map_err(in_function)?;
        }
        let info = self.module.info_mut();
        info.data_files = self.tensors.external.paths();
        info.source_has_metadata = self.has_metadata;
        info.external_data = !info.data_files.is_empty();
        Ok(self.module)
    }

    fn graph(&mut self, graph: GraphId, encoded: &[Bytes]) -> Result<()> {
        let (proto, unmodelled) = self.source.decode::<GraphProto>(encoded, &[])?;
        self.module.rename_graph(graph, text(&proto.name));
        self.enter(graph, notes(&proto.doc_string, &proto.metadata_props, &unmodelled));
        self.inputs_and_initializers(graph, &proto)?;
        self.nodes(graph, &proto.node)?;
        self.value_infos(&proto.value_info)?;
        for encoded in &proto.output {
            let output = self.declaration(encoded)?;
            self.output(graph, output)?;
        }
        let is_trained = graph == self.module.main() && !self.module.info().training_info.is_empty();
        let pinned = if is_trained { self.scope.constants.clone() } else { self.quantization_parameters(&unmodelled)? };
        self.leave(graph, pinned);
        Ok(())
    }

    fn function(&mut self, proto: &FunctionProto, unmodelled: &[RawField]) -> Result<()> {
        let op = self.op(&proto.domain, &proto.name, &proto.overload)?;
        let mut defaults = Vec::new();
        for encoded in &proto.attribute_proto {
            let (default, _) = self.source.decode_one::<AttributeProto>(encoded)?;
            let mut read = attribute::read(&default, encoded, &mut self.tensors, &mut self.types)?;
            if !attribute::bodies(&default).is_empty() {
                // No node could own the graph.
                read.value = AttrValue::Opaque(encoded[..].into());
            }
            defaults.push(read);
        }
        attribute::check_list(&defaults)?;
        let opsets = opsets(&proto.opset_import)?;
        let parameters = proto.attribute.iter().map(text).collect();
        let graph = self.module.add_function(op, opsets, parameters, defaults.into_iter().collect())?;
        self.enter(graph, notes(&proto.doc_string, &proto.metadata_props, unmodelled));
        for name in &proto.input {
            let input = self.module.add_input(graph, text(name), None, None);
            self.define(input)?;
        }
        self.nodes(graph, &proto.node)?;
        self.value_infos(&proto.value_info)?;
        for name in &proto.output {
            let computed =
                self.lookup(name).map(|value| &self.module[value]).filter(|value| value.producer().is_some());
            let notes = computed.and_then(|value| value.notes().cloned());
            self.output(graph, ValueInfo { name: text(name), declared: None, notes })?;
        }
        let has_opaque_default = self.module.functions().last().is_some_and(Function::has_opaque_default);
        self.leave(graph, if has_opaque_default { self.scope.constants.clone() } else { Vec::new() });
        Ok(())
    }

    /// The constants that a graph's `quantization_annotation`s name as scales and zero points.
    fn quantization_parameters(&self, unmodelled: &[RawField]) -> Result<Vec<ValueId>> {
        let mut named = Vec::new();
        for field in unmodelled.iter().filter(|field| field.number == GraphProto::QUANTIZATION_ANNOTATION) {
            let parameters = TensorAnnotation::decode(field.value())?.quant_parameter_tensor_names;
            named.extend(parameters.iter().filter_map(|entry| self.scope.values.get(&entry.value[..]).copied()));
        }
        named.retain(|&value| self.module[value].constant().is_some());
        Ok(named)
    }

    fn enter(&mut self, graph: GraphId, notes: Option<Notes>) {
        if let Some(notes) = self.noticed(notes) {
            *self.module.graph_notes_mut(graph) = notes;
        }
        self.outer.push(std::mem::take(&mut self.scope));
    }

    fn leave(&mut self, graph: GraphId, pinned: Vec<ValueId>) {
        self.module.set_pinned_constants(graph, pinned);
        let mut unused = std::mem::replace(&mut self.scope, self.outer.pop().unwrap_or_default()).constants;
        unused.retain(|&constant| self.module[constant].uses().is_empty());
        self.module.set_unused_constants(graph, unused);
    }

    fn inputs_and_initializers(&mut self, graph: GraphId, proto: &GraphProto) -> Result<()> {
        let inputs = proto.input.iter().map(|input| self.declaration(input)).collect::<Result<Vec<_>>>()?;
        let mut initial: FxHashMap<Text, Option<Tensor>> = inputs.iter().map(|i| (i.name.clone(), None)).collect();
        let has_defaults = self.module.info().ir_version >= ModelInfo::FREE_INITIALIZERS;
        let dense = proto.initializer.chunks(1).map(|encoded| (encoded, false));
        for (encoded, is_sparse) in dense.chain(proto.sparse_initializer.chunks(1).map(|encoded| (encoded, true))) {
            let read = if is_sparse { self.tensors.sparse(encoded) } else { self.tensors.dense(encoded) }?;
            match initial.get_mut(&read.name) {
                Some(Some(_)) => refuse!("the tensor `{}` is defined twice", read.name),
                Some(slot) if has_defaults => *slot = Some(read.tensor),
                slot => {
                    if let Some(slot) = slot {
                        *slot = Some(read.tensor.clone());
                    }
                    let declared = is_sparse.then(|| sparse_type(&read.tensor));
                    let constant = self.constant(read)?;
                    self.module.declare(constant, declared);
                }
            }
        }
        for ValueInfo { name, declared, notes } in inputs {
            let default = initial[&name].clone();
            if has_defaults || default.is_none() {
                let input = self.module.add_input(graph, name, declared, default);
                self.annotate(input, notes);
                self.define(input)?;
            }
        }
        Ok(())
    }

    fn constant(&mut self, read: NamedTensor) -> Result<ValueId> {
        let constant = self.module.add_constant(read.name, read.tensor);
        self.annotate(constant, read.notes);
        self.scope.constants.push(constant);
        self.define(constant).map(|()| constant)
    }

    fn value_infos(&mut self, encoded: &[Bytes]) -> Result<()> {
        for encoded in encoded {
            let ValueInfo { name, declared, mut notes } = self.declaration(encoded)?;
            let Some(&value) = self.scope.values.get(&name) else { continue };
            if self.module[value].constant().is_some() {
                // A constant's notes are written on its tensor, whose fields are numbered otherwise.
                if let Some(notes) = notes.as_mut() {
                    notes.opaque.clear();
                }
            }
            if self.module[value].declared().is_none() {
                self.module.declare(value, declared);
            }
            if self.module[value].notes().is_none() {
                self.annotate(value, notes);
            }
        }
        Ok(())
    }

    fn output(&mut self, graph: GraphId, ValueInfo { name, declared, notes }: ValueInfo) -> Result<()> {
        let value = self.resolve(name.as_bytes()).map_err(|fault| fault.within("an output of the graph"))?;
        let is_local = self.module[value].producer().is_some() && self.module.graph_of(value) == Some(graph);
        if is_local && self.module[value].declared().is_none() {
            self.module.declare(value, declared.clone());
        }
        let notes = self.noticed(notes);
        let output = self.module.add_output(graph, name, value)?;
        (output.declared, output.notes) = (declared, notes.map(Box::new));
        Ok(())
    }

    fn nodes(&mut self, graph: GraphId, encoded: &[Bytes]) -> Result<()> {
        let is_known = |name: &Text| self.lookup(name.as_bytes()).is_some();
        let order = self.sort_nodes.then(|| sort::order(self.source, encoded, is_known)).transpose()?;
        self.scope.values.reserve(encoded.len());
        let mut proto = NodeProto::default();
        for position in 0..encoded.len() {
            let index = order.as_ref().map_or(position, |order| order[position]);
            proto.clear();
            let unmodelled = self.source.merge(&mut proto, &encoded[index..=index], &[])?;
            self.node(graph, &proto, &unmodelled).map_err(|fault| fault.within_node(describe(&proto, index)))?;
        }
        Ok(())
    }

    fn node(&mut self, graph: GraphId, proto: &NodeProto, unmodelled: &[RawField]) -> Result<()> {
        let op = self.op(&proto.domain, &proto.op_type, &proto.overload)?;
        let (attributes, with_bodies) = self.attributes(&proto.attribute)?;
        if let ("Constant", [], [name], [value]) = (op.kind(), &proto.input[..], &proto.output[..], &attributes[..])
            && let Some(tensor) = attribute::constant(value).filter(|_| with_bodies.is_empty())
        {
            let notes = notes(&proto.doc_string, &proto.metadata_props, &[]);
            return self.constant(NamedTensor { name: text(name), tensor, notes }).map(drop);
        }
        let inputs = proto.input.iter().map(|name| (!name.is_empty()).then(|| self.resolve(name)).transpose());
        let new = NewNode::new(op, inputs.collect::<Result<SmallVec<[_; 8]>>>()?)
            .named(text(&proto.name))
            .attributes(attributes.into_iter().collect())
            .named_outputs(proto.output.iter().map(|name| (!name.is_empty()).then(|| text(name))));
        let node = self.module.add_node(Position::End(graph), new)?;
        if let Some(notes) = self.noticed(notes(&proto.doc_string, &proto.metadata_props, unmodelled)) {
            *self.module.node_notes_mut(node) = notes;
        }
        for holder in &with_bodies {
            for encoded in attribute::bodies(holder) {
                let body = self.module.add_body(node, utf8(&holder.name, "attribute name")?)?;
                self.graph(body, encoded)?;
            }
        }
        for index in 0..proto.output.len() {
            if let Some(output) = self.module[node].output(index) {
                self.define(output)?;
            }
        }
        Ok(())
    }

    /// A node's attributes, and the messages of those that hold bodies.
    fn attributes(&mut self, encoded: &[Bytes]) -> Result<(Vec<Attribute>, Vec<AttributeProto>)> {
        let mut attributes = Vec::with_capacity(encoded.len());
        let mut with_bodies = Vec::new();
        for encoded in encoded {
            let (proto, _) = self.source.decode_one::<AttributeProto>(encoded)?;
            let read = attribute::read(&proto, encoded, &mut self.tensors, &mut self.types);
            attributes.push(read.map_err(|fault| fault.within(format_args!("the attribute `{}`", text(&proto.name))))?);
            if !attribute::bodies(&proto).is_empty() {
                with_bodies.push(proto);
            }
        }
        attribute::check_list(&attributes)?;
        Ok((attributes, with_bodies))
    }

    fn op(&mut self, domain: &Bytes, name: &Bytes, overload: &Bytes) -> Result<OpName> {
        let key = (text(domain), text(name), text(overload));
        if let Some(op) = self.ops.get(&key) {
            return Ok(op.clone());
        }
        if name.is_empty() {
            refuse!("it names no operator");
        }
        let op = OpName::new(utf8(domain, "domain")?, utf8(name, "operator")?, text(overload));
        self.ops.insert(key, op.clone());
        Ok(op)
    }

    fn declaration(&mut self, encoded: &Bytes) -> Result<ValueInfo> {
        let (proto, unmodelled) = self.source.decode_one::<ValueInfoProto>(encoded)?;
        let name = text(&proto.name);
        let declared =
            self.types.read(&proto.r#type).map_err(|fault| fault.within(format_args!("the type of `{name}`")));
        Ok(ValueInfo { declared: declared?, name, notes: notes(&proto.doc_string, &proto.metadata_props, &unmodelled) })
    }

    fn annotate(&mut self, value: ValueId, notes: Option<Notes>) {
        if let Some(notes) = self.noticed(notes) {
            *self.module.value_notes_mut(value) = notes;
        }
    }

    /// Passes on the notes of a graph, node or value, and remembers whether any had metadata.
    fn noticed(&mut self, notes: Option<Notes>) -> Option<Notes> {
        notes.inspect(|notes| self.has_metadata |= !notes.props.is_empty())
    }

    fn define(&mut self, value: ValueId) -> Result<()> {
        let name = self.module[value].name();
        if !name.is_empty() && self.scope.values.insert(name.clone(), value).is_some() {
            refuse!("the tensor `{name}` is defined twice");
        }
        Ok(())
    }

    fn lookup(&self, name: &[u8]) -> Option<ValueId> {
        std::iter::once(&self.scope).chain(self.outer.iter().rev()).find_map(|scope| scope.values.get(name).copied())
    }

    fn resolve(&self, name: &[u8]) -> Result<ValueId> {
        self.lookup(name).ok_or_else(|| Fault::undefined(Text::from(name)))
    }
}

/// The type that ONNX gives a sparse initializer. It tells one from a Constant node's `sparse_value`, which is dense.
fn sparse_type(tensor: &Tensor) -> Arc<Type> {
    let shape = tensor.shape().iter().map(|&size| Extent::Fixed(size as i64).into()).collect();
    Arc::new(TypeKind::SparseTensor { elem: Some(tensor.elem()), shape: Some(shape) }.into())
}

fn describe(node: &NodeProto, index: usize) -> String {
    let op = if node.op_type.is_empty() { "node".into() } else { text(&node.op_type) };
    match node.output.iter().find(|name| !name.is_empty()) {
        _ if !node.name.is_empty() => format!("{op} `{}`", text(&node.name)),
        Some(output) => format!("the {op} that computes `{}`", text(output)),
        None => format!("the {op} at position {index}"),
    }
}
