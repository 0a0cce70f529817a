//! Finding all that a target refuses in a node or a model.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Attributes, NodeId};

use super::allowed::Bounds;
use super::description::Target;
use super::refusal::{Gate, Objections, Port, Refusal, RefusalKind};
use super::sizes::SizeFlow;
use crate::cost::Meter;
use crate::view::{NodeRef, View};

impl Target {
    /// Why the target cannot run a node, without looking into its bodies or the function that it calls.
    pub fn own_refusals(&self, node: NodeRef) -> Vec<Refusal> {
        let mut found = Vec::new();
        self.judge(node, &node, &mut found);
        found
    }

    /// What the target refuses in the model itself: its opset, and the types of its inputs and outputs.
    pub fn model_refusals(&self, view: View) -> Vec<Refusal> {
        let (module, mut found) = (view.module(), Vec::new());
        let mut out = Objections { node: None, found: &mut found };
        let bound = |opset: Option<i64>| opset.filter(|_| !self.opset.advisory).map(|opset| opset as f64);
        let range = Bounds { min: bound(self.opset.min), max: bound(self.opset.max) };
        if let Some(opset) = module.info().opsets.get("").filter(|&opset| !range.has(opset as f64)) {
            out.add(RefusalKind::Opset, format!("the model's opset is {opset}, and must be {range}"));
        }
        let graph = &module[module.main()];
        let inputs = graph.inputs().iter().enumerate().map(|(index, input)| (Port::Input(index), input.value));
        let outputs = graph.outputs().iter().enumerate().map(|(index, output)| (Port::Output(index), output.value()));
        for (port, value) in inputs.clone().filter(|_| self.ranked_inputs) {
            if view.value(value).rank().is_none() && view.value(value).fact().container().is_none() {
                let name = module.describe_value(value);
                out.add(
                    RefusalKind::Rank(port),
                    format!("the rank of {name} is not known; give it with --input-shape"),
                );
            }
        }
        for (port, value) in inputs.chain(outputs) {
            self.types.judge(None, port, view.value(value), None, &mut out);
        }
        found
    }

    /// Each node of the main graph that the target refuses, in order, with the refusals of all that is inside it
    /// and those that come from a float input of the model deciding a size.
    pub fn refused_nodes(&self, view: View) -> Vec<(NodeId, Vec<Refusal>)> {
        let (module, mut meter) = (view.module(), Meter::new(view));
        let mut float_sizes: FxHashMap<NodeId, Vec<Refusal>> = FxHashMap::default();
        if self.integer_sizes {
            for (node, refusal) in SizeFlow::of(view).breaches(|_| Some(0)) {
                float_sizes.entry(node).or_default().push(refusal);
            }
        }
        let judged = module.nodes(module.main()).map(|node| {
            let mut refusals = Vec::new();
            self.judge_deeply(&mut meter, node, &mut refusals);
            refusals.extend(float_sizes.remove(&node).unwrap_or_default());
            (node, refusals)
        });
        judged.filter(|(_, refusals)| !refusals.is_empty()).collect()
    }

    /// All that the target refuses in a model. Each is listed once, although a function may be called many times.
    pub fn all_refusals(&self, view: View) -> Vec<Refusal> {
        let (of_nodes, mut seen) = (self.refused_nodes(view).into_iter(), FxHashSet::default());
        let all = self.model_refusals(view).into_iter().chain(of_nodes.flat_map(|(_, refusals)| refusals));
        all.filter(|refusal| seen.insert((refusal.node, refusal.reason.clone()))).collect()
    }

    /// Tells whether what is inside the node matters: a plugin takes care of it.
    fn judge(&self, node: NodeRef, attributes: &Attributes, found: &mut Vec<Refusal>) -> bool {
        let (kind, mut out) = (self.kind_of(node), Objections { node: Some(node.id()), found });
        let is_call = node.view().module().function(node.node().op()).is_some();
        if self.unsupported.contains(kind) || !(is_call || self.has_operator(kind)) {
            out.add(RefusalKind::Operator, format!("the target has no {}", node.node().op()));
            return true;
        }
        let name = node.node().op().name();
        if self.ignores_domains && name != kind && node.view().operators().get(name).is_some() {
            let reason = format!("{}: it ignores the domain, and takes this for ONNX's {name}", Gate::Reading);
            out.add(RefusalKind::Fault(Gate::Reading), reason);
        }
        if let Some(fault) = node.view().facts().fault(node.id()).filter(|_| self.valid_nodes && !is_call) {
            out.add(RefusalKind::Invalid, format!("it cannot run: {fault}"));
        }
        let conditions = self.conditions.get(kind);
        let inputs = (0..node.node().inputs().len()).map(|index| (Port::Input(index), node.input(index)));
        let outputs = (0..node.node().outputs().len()).map(|index| (Port::Output(index), node.output(index)));
        let before = out.found.len();
        for (port, value) in inputs.chain(outputs).filter_map(|(port, value)| Some((port, value?))) {
            self.types.judge(Some(node), port, value, conditions.and_then(|own| own.types_at(port)), &mut out);
        }
        keep_one_of_each_type(out.found, before);
        conditions.inspect(|conditions| conditions.judge(node, attributes, &mut out));
        self.faults_of(kind).for_each(|fault| fault.judge(node, attributes, &mut out));
        !self.plugins.contains(kind)
    }

    /// The meter gives the nodes of a function the facts and attributes of each call, and ends endless calling.
    fn judge_deeply(&self, meter: &mut Meter, node: NodeId, found: &mut Vec<Refusal>) {
        let (module, bound) = (meter.module(), meter.bound_attributes(node));
        if !self.judge(meter.view().node(node), bound.as_ref().unwrap_or(&module[node]), found) {
            return;
        }
        let mut judge_graph =
            |meter: &mut Meter, graph| module.nodes(graph).for_each(|inner| self.judge_deeply(meter, inner, found));
        module[node].bodies().for_each(|body| judge_graph(meter, body));
        if let Some(Err(limit)) = meter.in_call(node, judge_graph) {
            let reason = limit.cause().unwrap_or_default().into();
            found.push(Refusal { node: Some(node), kind: RefusalKind::Invalid, reason });
        }
    }
}

/// A type that a node has at several ports is named once, at the first.
fn keep_one_of_each_type(found: &mut Vec<Refusal>, from: usize) {
    let mut seen = Vec::new();
    for refusal in found.split_off(from) {
        let key = match refusal.kind {
            RefusalKind::ElemType(_, elem) => (0, Some(elem)),
            RefusalKind::Container(_) => (1, None),
            _ => (2, None),
        };
        if !seen.contains(&key) {
            seen.push(key);
            found.push(refusal);
        }
    }
}
