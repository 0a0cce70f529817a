//! What a target asks of the nodes of one operator.

use std::collections::BTreeMap;

use serde::Deserialize;
use surgec_ir::Attributes;

use super::allowed::{Allowed, Bounds, Types};
use super::refusal::{Objections, Port, RefusalKind as Kind};
use super::requirements::Requirement;
use crate::operator::normal_axis;
use crate::view::{NodeRef, ValueRef};

/// What inference does not know, such as a type behind an unknown operator, passes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Conditions {
    pub(super) opset: Bounds,
    /// Of input 0.
    types: Option<Types>,
    input_types: BTreeMap<usize, Types>,
    output_types: BTreeMap<usize, Types>,
    ranks: BTreeMap<usize, Allowed>,
    attributes: BTreeMap<String, Allowed>,
    /// Initializers or Constant nodes.
    constant_inputs: Vec<usize>,
    /// Constants, or small results of constants and fixed shapes.
    pub(super) known_inputs: Vec<usize>,
    /// Of those inputs that are known.
    input_values: BTreeMap<usize, Allowed>,
    static_inputs: Vec<usize>,
    static_axes: BTreeMap<usize, Vec<i64>>,
    absent_inputs: Vec<usize>,
    absent_outputs: Vec<usize>,
    requires: Vec<Requirement>,
}

impl Conditions {
    /// The types that are listed for a port. They take the place of the target's general ones.
    pub(super) fn types_at(&self, port: Port) -> Option<&Types> {
        match port {
            Port::Input(0) if self.types.is_some() => self.types.as_ref(),
            Port::Input(index) => self.input_types.get(&index),
            Port::Output(index) => self.output_types.get(&index),
        }
    }

    /// Judges all but element types. `attributes` are the node's, with a function's references resolved.
    pub(super) fn judge(&self, node: NodeRef, attributes: &Attributes, out: &mut Objections) {
        let opset = node.view().module().opsets_in(node.node().graph()).get(node.node().op().domain()).unwrap_or(0);
        if !self.opset.has(opset as f64) {
            out.add(Kind::Opset, format!("its opset is {opset}, and must be {}", self.opset));
        }
        for (name, allowed) in &self.attributes {
            if let Some(value) = attributes.attr(name).and_then(|value| allowed.objects_to(value)) {
                let reason = format!("`{}` has {value}, and must be {allowed}", name.escape_debug());
                out.add(Kind::Attribute(name.clone()), reason);
            }
        }
        self.judge_inputs(node, out);
        for &index in self.absent_outputs.iter().filter(|&&index| node.output(index).is_some()) {
            out.add(Kind::Present(Port::Output(index)), format!("output {index} must be left out"));
        }
        for requirement in &self.requires {
            if let Some(reason) = (requirement.breach)(node, attributes) {
                out.add(Kind::Requirement(requirement.name), reason);
            }
        }
    }

    fn judge_inputs(&self, node: NodeRef, out: &mut Objections) {
        for (&index, allowed) in &self.ranks {
            if let Some(rank) = node.input(index).and_then(ValueRef::rank).filter(|&r| !allowed.has_number(r as f64)) {
                out.add(Kind::Rank(Port::Input(index)), format!("the rank of input {index} is {rank}, not {allowed}"));
            }
        }
        for (&index, allowed) in &self.input_values {
            let values = node.input(index).and_then(|input| input.constant()?.to_vec::<f64>());
            if let Some(value) = values.into_iter().flatten().find(|&value| !allowed.has_number(value)) {
                let value = super::wording::short_number(value);
                let role = if index == 2 && node.kind().ends_with("uantizeLinear") { ", the zero point," } else { "" };
                out.add(Kind::InputValue(index), format!("input {index}{role} holds {value}, and must be {allowed}"));
            }
        }
        for (&index, axes) in &self.static_axes {
            let shape = node.input(index).and_then(ValueRef::shape).unwrap_or_default();
            let is_dynamic =
                |axis: i64| normal_axis(axis, shape.len()).is_ok_and(|axis| shape[axis].as_int().is_none());
            if let Some(axis) = axes.iter().find(|&&axis| is_dynamic(axis)) {
                out.add(Kind::DynamicShape(index), format!("axis {axis} of input {index} must have a fixed size"));
            }
        }
        let module = node.view().module();
        let mut demand = |indices: &[usize], holds: &dyn Fn(ValueRef) -> bool, kind: fn(usize) -> Kind, what: &str| {
            for &index in indices.iter().filter(|&&index| node.input(index).is_some_and(|input| !holds(input))) {
                out.add(kind(index), format!("input {index} must {what}"));
            }
        };
        let is_fixed = |value: ValueRef| value.shape().is_none() || value.fact().sizes().is_some();
        demand(&self.constant_inputs, &|v| module[v.id()].constant().is_some(), Kind::NotConstant, "be a constant");
        demand(&self.known_inputs, &|v| v.constant().is_some(), Kind::NotConstant, "be known before the model runs");
        demand(&self.static_inputs, &is_fixed, Kind::DynamicShape, "have a fixed shape");
        demand(&self.absent_inputs, &|_| false, |index| Kind::Present(Port::Input(index)), "be left out");
    }
}
