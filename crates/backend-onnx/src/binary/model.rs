//! Models, functions, graphs and nodes.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;
use surgec_frontend_onnx::proto::{
    FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto,
};
use surgec_ir::{Attribute, Function, GraphId, NodeId, Opsets};

use super::attribute::attribute;
use super::tensor::TensorEncoder;
use super::types::declared_type;
use super::{DataFile, Message, Weights, opaque};
use crate::layout::{Constant, Declaration, Layout};

/// A `ModelProto`, and the tensors that it expects in its data file.
pub(crate) struct Encoded {
    pub(crate) message: Message,
    pub(crate) data: DataFile,
}

pub(crate) fn model(layout: &Layout, weights: Weights) -> Encoded {
    let module = layout.module;
    let info = layout.module.info();
    let mut out = Message::default();
    let mut tensors = TensorEncoder::new(weights);
    let writer = BinaryWriter::new(layout);
    out.int(ModelProto::IR_VERSION, layout.ir_version);
    out.optional(ModelProto::PRODUCER_NAME, info.producer_name.as_bytes());
    out.optional(ModelProto::PRODUCER_VERSION, info.producer_version.as_bytes());
    out.optional(ModelProto::DOMAIN, info.domain.as_bytes());
    if let Some(version) = info.model_version {
        out.int(ModelProto::MODEL_VERSION, version);
    }
    out.nested(ModelProto::GRAPH, |out| writer.graph(out, &mut tensors, module.main()));
    opsets(&mut out, ModelProto::OPSET_IMPORT, &layout.opsets(module.main(), &info.opsets));
    out.notes(ModelProto::DOC_STRING, ModelProto::METADATA_PROPS, Some(&info.notes));
    for encoded in &info.training_info {
        out.bytes(ModelProto::TRAINING_INFO, encoded);
    }
    for function in module.functions() {
        out.nested(ModelProto::FUNCTIONS, |out| writer.function(out, &mut tensors, function));
    }
    Encoded { message: out, data: tensors.data }
}

struct BinaryWriter<'a> {
    layout: &'a Layout<'a>,
    tensor_names: OnceCell<FxHashSet<&'a [u8]>>,
}

impl<'a> BinaryWriter<'a> {
    fn new(layout: &'a Layout<'a>) -> Self {
        Self { layout, tensor_names: OnceCell::new() }
    }

    fn graph(&self, out: &mut Message, tensors: &mut TensorEncoder, graph: GraphId) {
        let layout = self.layout;
        self.nodes(out, tensors, GraphProto::NODE, graph);
        out.bytes(GraphProto::NAME, layout.graph_name(graph));
        for Constant { name, tensor, notes } in layout.defaults(graph).chain(layout.initializers(graph)) {
            let is_sparse = tensor.as_sparse().is_some();
            let field = if is_sparse { GraphProto::SPARSE_INITIALIZER } else { GraphProto::INITIALIZER };
            out.nested(field, |out| tensors.as_stored(out, name.as_bytes(), tensor, notes));
        }
        declarations(out, GraphProto::INPUT, layout.inputs(graph));
        declarations(out, GraphProto::OUTPUT, layout.outputs(graph));
        declarations(out, GraphProto::VALUE_INFO, layout.declared_constants(graph).chain(layout.intermediates(graph)));
        let Some(notes) = layout.module[graph].notes() else { return };
        out.doc_and_props(GraphProto::DOC_STRING, GraphProto::METADATA_PROPS, notes);
        if !notes.opaque.is_empty() {
            opaque::of_graph(out, &notes.opaque, self.tensor_names.get_or_init(|| layout.tensor_names()));
        }
    }

    fn function(&self, out: &mut Message, tensors: &mut TensorEncoder, function: &Function) {
        let layout = self.layout;
        let graph = function.graph;
        out.bytes(FunctionProto::NAME, function.op.name().as_bytes());
        for input in layout.inputs(graph) {
            out.bytes(FunctionProto::INPUT, input.name.as_bytes());
        }
        for output in layout.outputs(graph) {
            out.bytes(FunctionProto::OUTPUT, output.name.as_bytes());
        }
        for name in &function.parameters {
            out.bytes(FunctionProto::ATTRIBUTE, name.as_bytes());
        }
        self.nodes(out, tensors, FunctionProto::NODE, graph);
        opsets(out, FunctionProto::OPSET_IMPORT, &layout.opsets(graph, &function.opsets));
        out.bytes(FunctionProto::DOMAIN, function.op.domain().as_bytes());
        // ONNX's loader looks for no external data in a default.
        self.attributes(
            out,
            &mut TensorEncoder::new(Weights::Inline),
            FunctionProto::ATTRIBUTE_PROTO,
            function.defaults.all_attrs(),
        );
        let mut seen = FxHashSet::default();
        let ports = layout.inputs(graph).chain(layout.outputs(graph));
        let ports = ports.filter(|port| (port.declared.is_some() || port.notes.is_some()) && seen.insert(port.name));
        let inner = layout.declared_constants(graph).chain(layout.intermediates(graph));
        declarations(out, FunctionProto::VALUE_INFO, ports.chain(inner));
        out.optional(FunctionProto::OVERLOAD, function.op.overload().as_bytes());
        out.notes(FunctionProto::DOC_STRING, FunctionProto::METADATA_PROPS, layout.module[graph].notes());
    }

    fn nodes(&self, out: &mut Message, tensors: &mut TensorEncoder, field: u32, graph: GraphId) {
        let layout = self.layout;
        layout
            .constant_nodes(graph)
            .for_each(|constant| out.nested(field, |out| self.constant(out, tensors, constant)));
        for node in layout.module.nodes(graph) {
            out.nested(field, |out| self.node(out, tensors, node));
        }
        for (input, output) in layout.identities(graph) {
            out.nested(field, |out| {
                out.bytes(NodeProto::INPUT, input.as_bytes());
                out.bytes(NodeProto::OUTPUT, output.as_bytes());
                out.bytes(NodeProto::OP_TYPE, b"Identity");
            });
        }
    }

    fn constant(&self, out: &mut Message, tensors: &mut TensorEncoder, Constant { name, tensor, notes }: Constant) {
        out.bytes(NodeProto::OUTPUT, name.as_bytes());
        out.bytes(NodeProto::OP_TYPE, b"Constant");
        let value = Attribute::new(if tensor.as_sparse().is_some() { "sparse_value" } else { "value" }, tensor.clone());
        self.attributes(out, tensors, NodeProto::ATTRIBUTE, &[value]);
        // Opaque fields of a constant are those of a `TensorProto`.
        if let Some(notes) = notes {
            out.doc_and_props(NodeProto::DOC_STRING, NodeProto::METADATA_PROPS, notes);
        }
    }

    fn node(&self, out: &mut Message, tensors: &mut TensorEncoder, id: NodeId) {
        let layout = self.layout;
        let node = &self.layout.module[id];
        for name in layout.names(node.graph(), node.inputs()) {
            out.bytes(NodeProto::INPUT, name);
        }
        for name in layout.names(node.graph(), node.outputs()) {
            out.bytes(NodeProto::OUTPUT, name);
        }
        out.optional(NodeProto::NAME, layout.node_name(id).as_bytes());
        out.bytes(NodeProto::OP_TYPE, node.op().name().as_bytes());
        self.attributes(out, tensors, NodeProto::ATTRIBUTE, node.all_attrs());
        out.optional(NodeProto::DOMAIN, node.op().domain().as_bytes());
        out.optional(NodeProto::OVERLOAD, node.op().overload().as_bytes());
        let Some(notes) = node.notes() else { return };
        out.doc_and_props(NodeProto::DOC_STRING, NodeProto::METADATA_PROPS, notes);
        if !notes.opaque.is_empty() {
            let ports = layout.names(node.graph(), node.inputs()).chain(layout.names(node.graph(), node.outputs()));
            opaque::of_node(out, &notes.opaque, &ports.collect());
        }
    }

    fn attributes(&self, out: &mut Message, tensors: &mut TensorEncoder, field: u32, attributes: &[Attribute]) {
        for each in attributes {
            out.nested(field, |out| {
                attribute(out, tensors, each, &|out, tensors, body| self.graph(out, tensors, body))
            });
        }
    }
}

fn declarations<'a>(out: &mut Message, field: u32, declarations: impl Iterator<Item = Declaration<'a>>) {
    for Declaration { name, declared, notes } in declarations {
        out.nested(field, |out| {
            out.bytes(ValueInfoProto::NAME, name.as_bytes());
            if let Some(declared) = &declared {
                declared_type(out, ValueInfoProto::TYPE, declared);
            }
            out.notes(ValueInfoProto::DOC_STRING, ValueInfoProto::METADATA_PROPS, notes);
        });
    }
}

fn opsets(out: &mut Message, field: u32, opsets: &Opsets) {
    for (domain, version) in opsets.iter() {
        out.nested(field, |out| {
            out.bytes(OperatorSetIdProto::DOMAIN, domain.as_bytes());
            out.int(OperatorSetIdProto::VERSION, version);
        });
    }
}
