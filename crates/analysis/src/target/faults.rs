//! Forms of an operator on which a target fails, although it has the operator.

use std::collections::BTreeMap;

use serde::Deserialize;
use surgec_ir::{Attributes, ElemType};

use super::allowed::{Allowed, Bounds, Types};
use super::refusal::{Gate, Objections, Port, RefusalKind};
use super::requirements::Requirement;
use crate::view::{NodeRef, ValueRef};

/// A node has the fault if all that is given here provably holds for it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fault {
    pub(super) operators: String,
    gate: Gate,
    reason: String,
    #[serde(default)]
    when: NodeForm,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NodeForm {
    opset: Bounds,
    /// Of input 0.
    types: Option<Types>,
    input_types: BTreeMap<usize, Types>,
    output_types: BTreeMap<usize, Types>,
    ranks: BTreeMap<usize, Allowed>,
    /// Each is written, and all its items are among these.
    attributes: BTreeMap<String, Allowed>,
    /// Each is written, and has an item that is not among these.
    attributes_other_than: BTreeMap<String, Allowed>,
    absent_attributes: Vec<String>,
    present_inputs: Vec<usize>,
    absent_inputs: Vec<usize>,
    constant_inputs: Vec<usize>,
    variable_inputs: Vec<usize>,
    dynamic_inputs: Vec<usize>,
    breaks: Option<Requirement>,
}

impl NodeForm {
    /// The types that the form names, by port.
    fn typed_ports(&self) -> impl Iterator<Item = (Port, &Types)> {
        let first = self.types.iter().map(|types| (Port::Input(0), types));
        let inputs = self.input_types.iter().map(|(&index, types)| (Port::Input(index), types));
        first.chain(inputs).chain(self.output_types.iter().map(|(&index, types)| (Port::Output(index), types)))
    }

    fn has_types(&self, elem_at: impl Fn(Port) -> Option<ElemType>) -> bool {
        self.typed_ports().all(|(port, types)| elem_at(port).is_some_and(|elem| types.has(elem)))
    }

    /// Whether a node matches in all but its opset and types.
    fn has_layout(&self, node: NodeRef, attributes: &Attributes) -> bool {
        let all_inputs = |indices: &[usize], holds: fn(ValueRef) -> bool| {
            indices.iter().all(|&index| node.input(index).is_some_and(holds))
        };
        let has_rank = |(&index, ranks): (&usize, &Allowed)| {
            node.input(index).and_then(ValueRef::rank).is_some_and(|rank| ranks.has_number(rank as f64))
        };
        let is_among =
            |(name, values): (&String, &Allowed)| attributes.attr(name).map(|value| values.objects_to(value).is_none());
        self.ranks.iter().all(has_rank)
            && self.attributes.iter().all(|entry| is_among(entry) == Some(true))
            && self.attributes_other_than.iter().all(|entry| is_among(entry) == Some(false))
            && self.absent_attributes.iter().all(|name| attributes.attr(name).is_none())
            && self.absent_inputs.iter().all(|&index| node.input(index).is_none())
            && all_inputs(&self.present_inputs, |_| true)
            && all_inputs(&self.constant_inputs, |input| input.stored().is_some())
            && all_inputs(&self.variable_inputs, |input| input.stored().is_none())
            && all_inputs(&self.dynamic_inputs, |input| input.shape().is_some() && input.fact().sizes().is_none())
            && self.breaks.is_none_or(|requirement| (requirement.breach)(node, attributes).is_some())
    }
}

fn elem_at(node: NodeRef, port: Port) -> Option<ElemType> {
    match port {
        Port::Input(index) => node.input(index)?.elem(),
        Port::Output(index) => node.output(index)?.elem(),
    }
}

impl Fault {
    fn strikes(&self, node: NodeRef, attributes: &Attributes, opset: i64) -> bool {
        self.when.opset.has(opset as f64)
            && self.when.has_types(|port| elem_at(node, port))
            && self.when.has_layout(node, attributes)
    }

    /// A fault of some types is a refusal of the type, so that the node can be computed in another.
    pub(super) fn judge(&self, node: NodeRef, attributes: &Attributes, out: &mut Objections) {
        if !self.strikes(node, attributes, node.opset()) {
            return;
        }
        let ports = self.when.typed_ports().filter_map(|(port, _)| Some((port, elem_at(node, port)?)));
        let typed = ports.min_by_key(|(_, elem)| elem.bits());
        let reason = surgec_ir::Text::from(self.reason.as_str());
        match typed {
            Some((port, elem)) => {
                out.add(RefusalKind::ElemType(port, elem), format!("in {elem}, {}: {reason}", self.gate))
            }
            None => out.add(RefusalKind::Fault(self.gate), format!("{}: {reason}", self.gate)),
        }
    }

    /// Whether a node would have the fault with `half` in place of FP32.
    pub(super) fn would_strike_in(&self, node: NodeRef, half: ElemType) -> bool {
        let lowered = |port| elem_at(node, port).map(|elem| if elem == ElemType::F32 { half } else { elem });
        self.when.opset.has(node.opset() as f64) && self.when.has_types(lowered) && self.when.has_layout(node, &node)
    }

    /// The later opset from which a node would have the fault.
    pub(super) fn later_opset(&self, node: NodeRef) -> Option<i64> {
        let opset = self.when.opset.min? as i64;
        (opset > node.opset() && self.strikes(node, &node, opset)).then_some(opset)
    }
}
