//! One node on its way to an older opset, and what can stand in that way.

use surgec_analysis::{Container, Fact, NodeRef, Port};
use surgec_ir::{AttrValue, Attributes, ElemType, Tensor};

use super::history::{Addition, additions};
use crate::framework::{Operand, Patch};

/// Why a node cannot be written as one node of the older opset.
pub(super) struct Obstacle {
    pub(super) cause: Cause,
    /// In words that follow the node's name.
    pub(super) reason: String,
}

#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// The operator is newer.
    Operator,
    /// An attribute, an input or a behaviour is.
    Feature,
    /// This element type is, at this port.
    Type(Port, ElemType),
}

impl Obstacle {
    pub(super) fn feature(what: &str, opset: i64) -> Self {
        Self { cause: Cause::Feature, reason: format!("{what} needs opset {opset}") }
    }
}

#[derive(Clone)]
pub(super) enum Input {
    Absent,
    /// The node's own input at this position.
    Own(usize),
    Constant(Tensor),
}

/// A copy of a node that can be edited freely.
pub(super) struct Draft<'a> {
    pub(super) node: NodeRef<'a>,
    /// The older opset.
    pub(super) to: i64,
    pub(super) kind: &'a str,
    pub(super) attributes: Attributes,
    inputs: Vec<Input>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(node: NodeRef<'a>, to: i64) -> Self {
        let input = |index| if node.input(index).is_some() { Input::Own(index) } else { Input::Absent };
        let inputs = (0..node.node().inputs().len()).map(input).collect();
        Self { node, to, kind: node.kind(), attributes: node.node().attributes().clone(), inputs }
    }

    /// Whether the node loses what this opset brought.
    pub(super) fn loses(&self, opset: i64) -> bool {
        self.to < opset && opset <= self.node.opset()
    }

    /// Fails if the node `uses` something that it would lose.
    pub(super) fn refuse(&self, uses: bool, what: &str, opset: i64) -> Result<(), Obstacle> {
        if uses && self.loses(opset) { Err(Obstacle::feature(what, opset)) } else { Ok(()) }
    }

    pub(super) fn set_input(&mut self, index: usize, input: Input) {
        self.inputs.resize(self.inputs.len().max(index + 1), Input::Absent);
        self.inputs[index] = input;
    }

    /// The inputs and outputs that are there.
    fn ports(&self) -> Vec<(Port, Fact)> {
        let inputs = self.inputs.iter().enumerate().filter_map(|(index, input)| {
            let fact = match input {
                Input::Absent => return None,
                Input::Own(own) => self.node.input(*own)?.fact().clone(),
                Input::Constant(tensor) => Fact::of_constant(tensor),
            };
            Some((Port::Input(index), fact))
        });
        let outputs = (0..self.node.node().outputs().len())
            .filter_map(|index| Some((Port::Output(index), self.node.output(index)?.fact().clone())));
        inputs.chain(outputs).collect()
    }

    /// Drops the newer attributes that have their default, and fails on anything else that the schemas show is newer.
    pub(super) fn check_history(&mut self) -> Result<(), Obstacle> {
        let ports = self.ports();
        let mut newer_type = None;
        for &(opset, ref addition) in additions(self.kind, self.to, self.node.opset()) {
            match *addition {
                Addition::Attribute { name, default } => {
                    let differs = self.attributes.attr(name).is_some_and(|value| !default.is(value));
                    self.refuse(differs, &format!("its `{name}`"), opset)?;
                    self.attributes.remove(name);
                }
                Addition::Port(added) => {
                    if let Some((port, _)) = ports.iter().find(|(port, _)| added.has(*port)) {
                        return Err(Obstacle::feature(&format!("its {port}"), opset));
                    }
                }
                Addition::Types { ports: widened, types } => {
                    let mut affected = ports.iter().filter(|(port, _)| widened.has(*port));
                    newer_type =
                        newer_type.or_else(|| affected.find_map(|(port, fact)| of_type(*port, fact, types, opset)));
                }
            }
        }
        newer_type.map_or(Ok(()), Err)
    }

    /// The patch that puts the draft in the node's place. `None` if the two are the same.
    pub(super) fn into_patch(self) -> Option<Patch> {
        let node = self.node;
        let is_kept = |(index, input): (usize, &Input)| match input {
            Input::Absent => index >= node.node().inputs().len(),
            Input::Own(own) => *own == index,
            Input::Constant(_) => false,
        };
        let is_gap = |&(index, input): &(usize, &Input)| matches!(input, Input::Absent) && node.input(index).is_none();
        // An older schema may have fewer inputs, and counts those that are left out by an empty name.
        let ends_in_gap = node.node().inputs().last().is_some_and(Option::is_none) && node.bodies().next().is_none();
        let same_inputs = !ends_in_gap && self.inputs.iter().enumerate().filter(|input| !is_gap(input)).all(is_kept);
        if same_inputs && self.kind == node.kind() && self.attributes == *node.node().attributes() {
            return None;
        }
        let mut patch = Patch::in_opset(node, self.to);
        let inputs = self.inputs.into_iter().map(|input| match input {
            Input::Absent => Operand::ABSENT,
            Input::Own(own) => patch.operand(node.input(own)),
            Input::Constant(tensor) => patch.operand(tensor),
        });
        let inputs: Vec<Operand> = inputs.collect();
        let mut new = patch.node(self.kind, inputs).like(node);
        for attribute in self.attributes.all_attrs() {
            new = new.attr(&attribute.name.to_str(), attribute.value.clone());
        }
        let outputs = new.some(node.node().outputs().iter().map(Option::is_some).collect());
        patch.finish_all(node, outputs)
    }

    /// Sets an attribute.
    pub(super) fn set(&mut self, name: &str, value: impl Into<AttrValue>) {
        self.attributes.set(name, value);
    }
}

/// The obstacle that a value is if its type is among `types`, which came with `opset`.
fn of_type(port: Port, fact: &Fact, types: &str, opset: i64) -> Option<Obstacle> {
    let (name, cause) = match fact.container() {
        Some(Container::Sequence { .. }) => ("seq", Cause::Feature),
        Some(Container::Optional { .. }) => ("optional", Cause::Feature),
        _ => (fact.elem()?.name(), Cause::Type(port, fact.elem()?)),
    };
    let reason = || format!("the type {name} of its {port} needs opset {opset}");
    types.split(',').any(|own| own == name).then(|| Obstacle { cause, reason: reason() })
}
