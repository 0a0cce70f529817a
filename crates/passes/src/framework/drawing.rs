//! Some nodes with their tensors, as the HTML report draws them.

use rustc_hash::FxHashMap;
use serde::Serialize;
use surgec_analysis::{SymbolNames, View};
use surgec_ir::{AttrValue, Attribute, Module, NodeId, Tensor, Text, ValueId};

/// Of a longer list in an attribute, only the length is given. A longer constant has only its type.
const LISTED_ELEMENTS: usize = 8;

/// Nodes and tensors in columns, which keeps a large graph small. Each refers to the others by position.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Drawing {
    /// Each distinct operator, type, list of attributes and value, once.
    texts: Vec<String>,
    nodes: Nodes,
    tensors: Tensors,
    /// The tensors that the rest of the model, or its caller, reads.
    results: Vec<u32>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Nodes {
    name: Vec<String>,
    operator: Vec<u32>,
    attributes: Vec<u32>,
    /// The node's inputs, then the outputs of its bodies.
    inputs: Vec<Box<[u32]>>,
    outputs: Vec<Box<[u32]>>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Tensors {
    name: Vec<String>,
    r#type: Vec<u32>,
    /// For a constant, its elements if they are few, and else an empty text.
    value: Vec<Option<u32>>,
}

/// Makes a [`Drawing`].
pub(crate) struct Pen<'a> {
    view: View<'a>,
    symbols: &'a SymbolNames,
    drawing: Drawing,
    text_positions: FxHashMap<String, u32>,
    tensor_positions: FxHashMap<ValueId, u32>,
}

impl<'a> Pen<'a> {
    pub(crate) fn new(view: View<'a>, symbols: &'a SymbolNames) -> Self {
        let drawing = Drawing::default();
        Self { view, symbols, drawing, text_positions: FxHashMap::default(), tensor_positions: FxHashMap::default() }
    }

    pub(crate) fn node(&mut self, id: NodeId) {
        let module = self.view.module();
        let node = &module[id];
        let returned = node.bodies().flat_map(|body| module[body].outputs()).map(|output| output.value());
        let inputs = node.inputs().iter().flatten().copied().chain(returned).map(|value| self.tensor(value)).collect();
        let outputs = node.outputs().iter().flatten().map(|&value| self.tensor(value)).collect();
        let operator = self.text(node.kind().into());
        let attributes: Vec<String> = node.attributes().all_attrs().iter().map(spell_attribute).collect();
        let attributes = self.text(attributes.join("\n"));

        let nodes = &mut self.drawing.nodes;
        nodes.name.push(node_label(module, id).to_str().into());
        nodes.operator.push(operator);
        nodes.attributes.push(attributes);
        nodes.inputs.push(inputs);
        nodes.outputs.push(outputs);
    }

    /// The position of a tensor, which is added if it is new.
    pub(crate) fn tensor(&mut self, id: ValueId) -> u32 {
        if let Some(&position) = self.tensor_positions.get(&id) {
            return position;
        }
        let module = self.view.module();
        let r#type = self.text(self.spell_type(id));
        let value = module[id].constant().map(|tensor| self.text(spell_elements(tensor)));

        let tensors = &mut self.drawing.tensors;
        let position = tensors.name.len() as u32;
        tensors.name.push(value_label(module, id).to_str().into());
        tensors.r#type.push(r#type);
        tensors.value.push(value);
        self.tensor_positions.insert(id, position);
        position
    }

    pub(crate) fn result(&mut self, id: ValueId) {
        let position = self.tensor(id);
        self.drawing.results.push(position);
    }

    pub(crate) fn finish(self) -> Drawing {
        self.drawing
    }

    fn text(&mut self, text: String) -> u32 {
        let texts = &mut self.drawing.texts;
        *self.text_positions.entry(text).or_insert_with_key(|text| {
            texts.push(text.clone());
            texts.len() as u32 - 1
        })
    }

    fn spell_type(&self, id: ValueId) -> String {
        if let Some(tensor) = self.view.module()[id].constant() {
            return format!("{}{:?}", tensor.elem(), tensor.shape());
        }
        let fact = self.view.value(id).fact();
        match fact.elem().zip(fact.shape()) {
            Some((elem, shape)) => {
                let dims: Vec<String> = shape.iter().map(|&dim| self.symbols.formula(dim)).collect();
                format!("{elem}[{}]", dims.join(", "))
            }
            None => fact.to_string(),
        }
    }
}

/// A node's own name, or else that of its first output.
pub(crate) fn node_label(module: &Module, node: NodeId) -> Text {
    let outputs = module[node].outputs().iter().flatten().map(|&output| module[output].name());
    let name = std::iter::once(module[node].name()).chain(outputs).find(|name| !name.is_empty());
    name.cloned().unwrap_or_else(|| module[node].op().name().into())
}

/// A tensor's own name. One that a rewrite made may have none, and is called after its node.
pub(crate) fn value_label(module: &Module, value: ValueId) -> Text {
    match module[value].producer().filter(|_| module[value].name().is_empty()) {
        Some(node) => format!("result of {}", node_label(module, node).to_str()).into(),
        None => module[value].name().clone(),
    }
}

fn spell_elements(tensor: &Tensor) -> String {
    if tensor.len() > LISTED_ELEMENTS {
        return String::new();
    }
    let elements = match tensor.elem() {
        elem if elem.is_int() => tensor.to_vec::<i64>().map(|elements| list(&elements)),
        surgec_ir::ElemType::F64 => tensor.to_vec::<f64>().map(|elements| list(&elements)),
        _ => tensor.to_vec::<f32>().map(|elements| list(&elements)),
    };
    elements.unwrap_or_default()
}

fn spell_attribute(attribute: &Attribute) -> String {
    let value = match &attribute.value {
        AttrValue::Int(number) => number.to_string(),
        AttrValue::Float(number) => format!("{number:?}"),
        AttrValue::Text(text) => format!("{:.80}", text.to_string()),
        AttrValue::Ints(numbers) => list(numbers),
        AttrValue::Floats(numbers) => list(numbers),
        AttrValue::Texts(texts) => list(texts),
        AttrValue::Tensor(tensor) => format!("{tensor:?}"),
        AttrValue::Graph(_) => "a body".into(),
        _ => "...".into(),
    };
    format!("{} = {value}", attribute.name)
}

fn list<T: std::fmt::Debug>(elements: &[T]) -> String {
    if elements.len() > LISTED_ELEMENTS { format!("{} elements", elements.len()) } else { format!("{elements:?}") }
}
