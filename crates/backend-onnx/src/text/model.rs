//! Models, functions, graphs, nodes and attributes. Each node and each initializer has a line of its own.

use rustc_hash::FxHashMap;
use surgec_frontend_onnx::proto::attribute_type;
use surgec_ir::{AttrValue, Attribute, Function, GraphId, NodeId, Notes, Opsets, Tensor, Text};

use super::printer::{Detail, TextPrinter};
use super::tensor::{elements, float};
use super::types::declared_type;
use crate::error::Result;
use crate::layout::{Constant, Declaration, Layout, type_of};

const PARENTHESES: [&str; 2] = ["(", ")"];
const BRACKETS: [&str; 2] = ["[", "]"];
/// A longer entry of a node's metadata, such as a stack trace, is not shown.
const COMMENT_BYTES: usize = 80;

pub(crate) fn model(layout: &Layout, detail: Detail) -> Result<String> {
    let module = layout.module;
    let info = layout.module.info();
    let writer = TextWriter(layout);
    let mut printer = TextPrinter::new(detail);
    let out = printer.put("<ir_version: ").put(layout.ir_version);
    opsets(out, &layout.opsets(module.main(), &info.opsets))?;
    header_entry(out, "producer_name", &info.producer_name)?;
    header_entry(out, "producer_version", &info.producer_version)?;
    header_entry(out, "domain", &info.domain)?;
    if let Some(version) = info.model_version {
        out.put(", model_version: ").put(version);
    }
    header_entry(out, "doc_string", &info.notes.doc)?;
    if !info.notes.props.is_empty() {
        out.put(", metadata_props: ").list(BRACKETS, &info.notes.props, |out, (key, value)| {
            out.string(key.as_bytes())?;
            out.put(": ").string(value.as_bytes())
        })?;
    }
    writer.graph(out.put(">\n"), module.main())?;
    module.functions().iter().try_for_each(|function| writer.function(out.put("\n\n"), function))?;
    Ok(printer.text + "\n")
}

fn header_entry(out: &mut TextPrinter, key: &str, value: &Text) -> Result<()> {
    if value.is_empty() { Ok(()) } else { out.put(", ").put(key).put(": ").string(value.as_bytes()) }
}

fn opsets(out: &mut TextPrinter, opsets: &Opsets) -> Result<()> {
    out.put(", opset_import: ").list(BRACKETS, opsets.iter(), |out, (domain, version)| {
        out.string(domain.as_bytes())?;
        out.put(": ").value(version)
    })
}

struct TextWriter<'a>(&'a Layout<'a>);

impl TextWriter<'_> {
    fn graph(&self, out: &mut TextPrinter, graph: GraphId) -> Result<()> {
        let layout = self.0;
        let name = layout.graph_name(graph);
        // In an attribute, the parser takes a quoted name for a string, and `inf` or `nan` for a float.
        let start = out.text.len();
        out.name(name)?;
        let is_misread = out.text[start..].starts_with('"') || is_float_word(name);
        if is_misread && graph != layout.module.main() {
            out.text.replace_range(start.., "body");
        }
        let defaults: FxHashMap<_, _> = layout.defaults(graph).map(|default| (default.name, default.tensor)).collect();
        let inputs: Vec<_> = layout.inputs(graph).map(|input| (defaults.get(input.name).copied(), input)).collect();
        // A default gives its input a fixed shape, so that of any other input is listed with the initializers.
        let fits = |default: &&Tensor, input: &Declaration| input.declared.as_deref() == Some(&type_of(default));
        out.put(" ").list(PARENTHESES, &inputs, |out, (default, input)| match default.filter(|d| fits(d, input)) {
            Some(default) => initializer(out, input.name, default),
            None => declaration(out, input),
        })?;
        out.put(" => ").list(PARENTHESES, layout.outputs(graph), |out, output| declaration(out, &output))?;
        let apart =
            inputs.iter().filter_map(|(default, input)| Some((input.name, default.filter(|d| !fits(d, input))?)));
        let constants = layout.initializers(graph).map(|constant| (constant.name, constant.tensor));
        self.body(out, graph, apart.chain(constants).collect())
    }

    fn function(&self, out: &mut TextPrinter, function: &Function) -> Result<()> {
        let layout = self.0;
        let graph = function.graph;
        out.put("<domain: ").string(function.op.domain().as_bytes())?;
        opsets(out, &layout.opsets(graph, &function.opsets))?;
        header_entry(out, "overload", function.op.overload())?;
        layout.module[graph].notes().map_or(Ok(()), |notes| header_entry(out, "doc_string", &notes.doc))?;
        out.put(">\n").name(function.op.name().as_bytes())?;
        let required = function.parameters.iter().map(|name| (name, None));
        let optional = function.defaults.all_attrs().iter().map(|default| (&default.name, Some(default)));
        let parameters: Vec<_> = required.chain(optional).collect();
        if !parameters.is_empty() {
            out.list([" <", ">"], parameters, |out, (name, default)| match default {
                Some(default) => self.attribute(out, default),
                None => out.name(name.as_bytes()),
            })?;
        }
        out.put(" ").list(PARENTHESES, layout.inputs(graph), |out, input| declaration(out, &input))?;
        out.put(" => ").list(PARENTHESES, layout.outputs(graph), |out, output| declaration(out, &output))?;
        self.body(out, graph, Vec::new())
    }

    /// What follows the outputs: initializers, declared values and nodes.
    fn body(&self, out: &mut TextPrinter, graph: GraphId, initializers: Vec<(&Text, &Tensor)>) -> Result<()> {
        let layout = self.0;
        let declared: Vec<_> = layout.intermediates(graph).filter(|value| value.declared.is_some()).collect();
        if !(initializers.is_empty() && declared.is_empty()) {
            out.put(" <").indented(|out| {
                for (name, tensor) in initializers {
                    initializer(out.new_line(), name, tensor)?;
                    out.put(",");
                }
                declared.iter().try_for_each(|value| declaration(out.new_line(), value).and_then(|()| out.value(",")))
            })?;
            out.text.pop();
            out.new_line().put(">");
        }
        out.put(" {").indented(|out| {
            for Constant { name, tensor, .. } in layout.constant_nodes(graph) {
                out.new_line().name(name.as_bytes())?;
                tensor_value(out.put(" = Constant<value="), tensor)?;
                out.put(">()");
            }
            layout.module.nodes(graph).try_for_each(|node| self.node(out.new_line(), node))?;
            layout.identities(graph).try_for_each(|(input, output)| {
                out.new_line().name(output.as_bytes())?;
                out.list([" = Identity(", ")"], [input.as_bytes()], TextPrinter::name)
            })
        })?;
        out.new_line().value("}")
    }

    fn node(&self, out: &mut TextPrinter, id: NodeId) -> Result<()> {
        let layout = self.0;
        let node = &self.0.module[id];
        if !node.name().is_empty() {
            out.list(["[", "] "], [layout.node_name(id).as_bytes()], TextPrinter::name)?;
        }
        out.list(["", " = "], layout.names(node.graph(), node.outputs()), TextPrinter::name)?;
        match node.op().domain() {
            "" => {}
            domain if domain.starts_with('.') => out.list(["", "."], [domain.as_bytes()], TextPrinter::name)?,
            domain => {
                domain.split('.').try_for_each(|part| out.list(["", "."], [part.as_bytes()], TextPrinter::name))?
            }
        }
        out.name(node.op().name().as_bytes())?;
        if !node.op().overload().is_empty() {
            out.put(":").name(node.op().overload().as_bytes())?;
        }
        let has_bodies = node.bodies().next().is_some();
        if !has_bodies && !node.all_attrs().is_empty() {
            out.list(["<", ">"], node.all_attrs(), |out, attribute| self.attribute(out, attribute))?;
        }
        out.list(PARENTHESES, layout.names(node.graph(), node.inputs()), TextPrinter::name)?;
        if has_bodies {
            out.put(" <").indented(|out| {
                let mut attributes = node.all_attrs().iter();
                attributes.try_for_each(|each| self.attribute(out.new_line(), each).and_then(|()| out.value(",")))
            })?;
            out.text.pop();
            out.new_line().put(">");
        }
        if let Some(notes) = node.notes() {
            comment(out, notes);
        }
        Ok(())
    }

    fn attribute(&self, out: &mut TextPrinter, attribute: &Attribute) -> Result<()> {
        out.name(attribute.name.as_bytes())?;
        // The parser tells the kind from the value, unless there is none to go by.
        let stated = match &attribute.value {
            AttrValue::Reference { kind, .. } => Some(*kind),
            AttrValue::Ints(list) if list.is_empty() => Some(attribute_type::INTS),
            AttrValue::Floats(list) if list.is_empty() => Some(attribute_type::FLOATS),
            AttrValue::Texts(list) if list.is_empty() => Some(attribute_type::STRINGS),
            _ => None,
        };
        match attribute_type::NAMES.iter().find(|(_, kind)| Some(*kind) == stated) {
            Some((kind, _)) => out.put(": ").put(kind).put(" = "),
            None => out.put("="),
        };
        match &attribute.value {
            AttrValue::Int(value) => out.value(value),
            AttrValue::Float(value) => float(out, *value),
            AttrValue::Text(value) => out.string(value.as_bytes()),
            AttrValue::Tensor(tensor) => tensor_value(out, tensor),
            AttrValue::Graph(body) => self.graph(out, *body),
            AttrValue::Type(declared) => declared_type(out, declared),
            AttrValue::Ints(values) => out.list(BRACKETS, values, TextPrinter::value),
            AttrValue::Floats(values) => out.list(BRACKETS, values.iter().copied(), float),
            AttrValue::Texts(values) => out.list(BRACKETS, values, |out, value| out.string(value.as_bytes())),
            AttrValue::Reference { name, .. } => out.put("@").name(name.as_bytes()),
            _ => out.inexpressible(format_args!("the kind of the attribute `{}`", attribute.name)),
        }
    }
}

/// Whether the letters that start a name are one of the words for a float.
fn is_float_word(name: &[u8]) -> bool {
    let letters = &name[..name.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()];
    ["inf", "infinity", "nan"].iter().any(|word| letters.eq_ignore_ascii_case(word.as_bytes()))
}

fn declaration(out: &mut TextPrinter, declaration: &Declaration) -> Result<()> {
    if let Some(declared) = &declaration.declared {
        declared_type(out, declared)?;
        out.put(" ");
    }
    out.name(declaration.name.as_bytes())
}

fn initializer(out: &mut TextPrinter, name: &Text, tensor: &Tensor) -> Result<()> {
    declared_type(out, &type_of(tensor))?;
    out.put(" ").name(name.as_bytes())?;
    elements(out.put(" = "), tensor)
}

fn tensor_value(out: &mut TextPrinter, tensor: &Tensor) -> Result<()> {
    declared_type(out, &type_of(tensor))?;
    elements(out.put(" "), tensor)
}

/// The syntax has no place for a node's metadata, but a reader wants to see it.
fn comment(out: &mut TextPrinter, notes: &Notes) {
    let short =
        notes.props.iter().filter(|(key, value)| key.as_bytes().len() + value.as_bytes().len() <= COMMENT_BYTES);
    for (index, (key, value)) in short.enumerate() {
        out.put(if index == 0 { "  # " } else { ", " }).put(key).put(": ").put(value);
    }
}
