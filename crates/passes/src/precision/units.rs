//! The pieces of a graph that change type as a whole.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Port, Target, Traits, ValueRef, View};
use surgec_ir::{ElemType, GraphId, NodeId, SideTable, Use, ValueId};

use super::forms::{Conversion, FloatType, is_always_fp32, is_product};
use super::interface::Interface;
use super::reason::Reason;
use super::ties::Ties;

/// Inputs and outputs of the old type that must have one type: those of a node, or one result of an If and of its branches.
pub(super) struct Unit {
    pub(super) node: NodeId,
    pub(super) reads: Vec<(Use, ValueId)>,
    pub(super) defines: Vec<ValueId>,
    pub(super) is_product: bool,
    /// Why it cannot be converted, even on request.
    pub(super) obstacle: Option<Reason>,
}

impl Unit {
    pub(super) fn inputs(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.reads.iter().map(|&(_, value)| value)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.inputs().chain(self.defines.iter().copied())
    }
}

/// What decides the type that a use needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    Unit(usize),
    /// Any float type will do, as for Shape.
    Indifferent,
    OldType,
    /// It is an output that is converted on request.
    NewType,
}

/// The units of a model, each after those that it reads from.
pub(super) struct Units {
    pub(super) conversion: Conversion,
    pub(super) interface: Interface,
    pub(super) ties: Ties,
    pub(super) list: Vec<Unit>,
    readers: FxHashMap<(bool, usize, u32), Reader>,
    definers: SideTable<ValueId, Option<usize>>,
}

fn key(site: Use) -> (bool, usize, u32) {
    match site {
        Use::Node(node, index) => (false, node.into(), index),
        Use::Output(graph, index) => (true, graph.into(), index),
    }
}

impl Conversion {
    fn converts(self, value: ValueRef) -> bool {
        value.elem() == Some(self.from.elem()) && value.fact().container().is_none()
    }
}

impl Units {
    pub(super) fn of(view: View, conversion: Conversion, interface: Interface, target: Option<&Target>) -> Self {
        let readers = interface.output_sites().map(|site| (key(site), Reader::NewType)).collect();
        let (ties, list, definers) = Default::default();
        let mut units = Self { conversion, interface, ties, list, readers, definers };
        units.add_graph(view, view.module().main(), target);
        units.ties = Ties::of(view, &units);
        units
    }

    pub(super) fn reader(&self, site: Use) -> Reader {
        self.readers.get(&key(site)).copied().unwrap_or(Reader::OldType)
    }

    /// `None` for a value whose type is given, such as an input.
    pub(super) fn definer(&self, value: ValueId) -> Option<usize> {
        self.definers[value]
    }

    fn add_graph(&mut self, view: View, graph: GraphId, target: Option<&Target>) {
        let conversion = self.conversion;
        for node in view.module().nodes(graph).map(|node| view.node(node)) {
            node.bodies().for_each(|body| self.add_graph(view, body, target));
            if takes_any_float(node, conversion) {
                self.readers.insert(key(Use::Node(node.id(), 0)), Reader::Indifferent);
                continue;
            }
            let inputs = (0..node.node().inputs().len()).map(|index| (Port::Input(index), node.input(index)));
            let outputs = (0..node.node().outputs().len()).map(|index| (Port::Output(index), node.output(index)));
            let ports = inputs.chain(outputs).filter_map(|(port, value)| Some((port, value?)));
            let is_fixed = |port| conversion.from == FloatType::Float32 && is_always_fp32(node, port);
            let ports: Vec<_> = ports.filter(|&(port, value)| conversion.converts(value) && !is_fixed(port)).collect();
            if ports.is_empty() {
                continue;
            }
            let obstacle = obstacle(node, &ports, conversion, target);
            for ports in ports.chunks(if node.kind() == "If" { 1 } else { ports.len() }) {
                self.add(node, ports, obstacle);
            }
        }
    }

    fn add(&mut self, node: NodeRef, ports: &[(Port, ValueRef)], obstacle: Option<Reason>) {
        let (module, mut reads, mut defines) = (node.view().module(), Vec::new(), Vec::new());
        for &(port, value) in ports {
            match port {
                Port::Input(index) => reads.push((Use::Node(node.id(), index as u32), value.id())),
                Port::Output(index) => {
                    let result =
                        |body| Some((Use::Output(body, index as u32), module[body].outputs().get(index)?.value()));
                    reads.extend(node.bodies().filter(|_| node.kind() == "If").filter_map(result));
                    defines.push(value.id());
                }
            }
        }
        // A loop carries its state in the inputs and outputs of its body.
        for body in node.bodies().filter(|_| node.kind() != "If" && obstacle.is_none()) {
            let converts = |value: ValueId| self.conversion.converts(node.view().value(value));
            let results = module[body]
                .outputs()
                .iter()
                .zip(0..)
                .map(|(output, index)| (Use::Output(body, index), output.value()));
            reads.extend(results.filter(|&(_, value)| converts(value)));
            defines.extend(module[body].inputs().iter().map(|input| input.value).filter(|&value| converts(value)));
        }
        let index = self.list.len();
        self.readers.extend(reads.iter().map(|&(site, _)| (key(site), Reader::Unit(index))));
        defines.iter().for_each(|&value| self.definers[value] = Some(index));
        let is_typed = reads.iter().all(|&(_, value)| self.conversion.converts(node.view().value(value)));
        let obstacle = obstacle.or((!is_typed).then_some(Reason::NoForm));
        self.list.push(Unit { node: node.id(), reads, defines, is_product: is_product(node), obstacle });
    }
}

fn takes_any_float(node: NodeRef, conversion: Conversion) -> bool {
    use ElemType::{BF16, Bool, F16, F32, F64, I32, I64};
    let casts_away = || {
        let result = node.output(0).and_then(ValueRef::elem).filter(|&elem| elem != conversion.from.elem());
        node.kind() == "Cast"
            && node.input(0).is_some_and(|input| conversion.converts(input))
            && matches!(result, Some(BF16 | Bool | F16 | F32 | F64 | I32 | I64))
    };
    node.is_rewritable() && (matches!(node.kind(), "Shape" | "Size") || casts_away())
}

fn obstacle(
    node: NodeRef,
    ports: &[(Port, ValueRef)],
    conversion: Conversion,
    target: Option<&Target>,
) -> Option<Reason> {
    let kind = node.kind();
    let to = conversion.to;
    if node.is(Traits::QUANTIZATION) && (to.first_opset(node).is_none() || node.attr("precision").is_some()) {
        return Some(Reason::Quantization);
    }
    if !node.is_rewritable() {
        return Some(if node.view().facts().fault(node.id()).is_some() { Reason::NoForm } else { Reason::Requested });
    }
    let is_plain = |value: ValueRef| {
        value.fact().container().is_none() && value.elem().is_some_and(|elem| elem != ElemType::String)
    };
    let is_old = |value: ValueRef| conversion.converts(value);
    let is_odd = match kind {
        _ if to == FloatType::Float32 => false,
        "Pow" => !node.inputs().all(is_old),
        "Cast" | "CastLike" => !node.outputs().all(is_old),
        "BatchNormalization" | "Dropout" => node.outputs().count() > 1 || !node.is_deterministic(),
        _ => false,
    };
    let is_understood = node.operator().is_some() && !is_odd && node.inputs().chain(node.outputs()).all(is_plain);
    let Some(first_opset) = to.first_opset(node).filter(|_| is_understood) else {
        return Some(Reason::NoForm);
    };
    // What the target refuses anyway runs on a fallback, where 16 bits gain nothing.
    let objects = |target: &Target| {
        !target.own_refusals(node).is_empty()
            || target.fails_in(node, to.elem())
            || ports.iter().any(|&(port, _)| !target.takes(kind, port, to.elem()))
    };
    if node.opset() < first_opset { Some(Reason::Opset) } else { target.is_some_and(objects).then_some(Reason::Target) }
}
