//! Making a valid model of some nodes of another.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{Facts, Operators, Traits};
use surgec_ir::{Array, ElemType, GraphId, Module, NodeId, Tensor, Type, TypeKind, Use, ValueId};
use surgec_passes::surgery::types_of;

use super::tensors::Observed;

/// An integer vector of at most this length is taken to hold sizes or axes.
const MAX_SIZES: usize = 8;

/// What takes the place of a tensor whose node is removed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cut {
    /// An input. But sizes and indices become constants, since the model would not run on other values.
    Natural,
    /// An input, whatever it holds.
    Inputs,
    /// A constant with its real values. The inputs all stay, for a check that feeds them by name.
    Constants,
}

enum StandIn {
    Input(Arc<Type>),
    Constant(Tensor),
}

/// A model, with what is needed to cut it anywhere.
pub(super) struct Cutter<'a> {
    module: &'a Module,
    observed: &'a Observed<'a>,
    cut: Cut,
    facts: Facts,
    /// The types that are whole enough for an input or an output.
    types: FxHashMap<ValueId, Arc<Type>>,
    /// The tensors that hold sizes or indices.
    steering: FxHashSet<ValueId>,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(module: &'a Module, operators: &Operators, observed: &'a Observed, cut: Cut) -> Self {
        let facts = Facts::infer(module, operators);
        let values: Vec<ValueId> = module.values().filter(|&value| module[value].constant().is_none()).collect();
        let mut types = FxHashMap::default();
        for (&value, inferred) in values.iter().zip(types_of(module, &facts, &values)) {
            let name = module[value].name();
            let is_tensor = facts[value].container().is_none();
            let real = observed.exact_type(name).filter(|_| is_tensor && observed.is_pinned);
            let known = real.or(inferred.filter(is_whole)).or_else(|| observed.open_type(name).filter(|_| is_tensor));
            types.extend(known.map(|known| (value, known)));
        }
        let is_index = |site: &Use| match *site {
            Use::Node(node, 1..) => operators.of(module, node).is_some_and(|(row, _)| !row.is(Traits::ELEMENTWISE)),
            _ => false,
        };
        let steers = |&value: &ValueId| {
            let fact = &facts[value];
            let is_short = matches!(fact.sizes().as_deref(), Some([] | [0..=MAX_SIZES]));
            matches!(fact.elem(), Some(ElemType::I32 | ElemType::I64))
                && (is_short || module[value].uses().iter().any(is_index))
        };
        let steering = values.into_iter().filter(steers).collect();
        Self { module, observed, cut, facts, types, steering }
    }

    pub(super) fn type_of(&self, value: ValueId) -> Option<&Arc<Type>> {
        self.types.get(&value)
    }

    fn stand_in(&self, value: ValueId) -> Option<StandIn> {
        let real = || self.observed.value(self.module[value].name()).cloned();
        let proven = || {
            let fact = &self.facts[value];
            Array::from_values(fact.elem()?, &fact.sizes()?, fact.ints()?).ok()
        };
        let constant = match self.cut {
            Cut::Constants => real().filter(|_| self.facts[value].container().is_none()),
            Cut::Natural if self.steering.contains(&value) => {
                proven().or_else(|| real().filter(|_| self.observed.is_pinned))
            }
            Cut::Natural | Cut::Inputs => return self.type_of(value).cloned().map(StandIn::Input),
        };
        constant.map(|array| StandIn::Constant(array.into()))
    }

    /// `wanted`, with the neighbours across each tensor at which the graph cannot be cut.
    fn closure(&self, graph: GraphId, wanted: &[NodeId]) -> FxHashSet<NodeId> {
        let module = self.module;
        let uncuttable_source = |value: ValueId| {
            module[value].producer().filter(|&node| module[node].graph() == graph && self.stand_in(value).is_none())
        };
        let mut pending = wanted.to_vec();
        if graph != module.main() {
            pending.extend(module[graph].outputs().iter().filter_map(|output| uncuttable_source(output.value())));
        }
        let mut kept = FxHashSet::default();
        while let Some(node) = pending.pop() {
            if !kept.insert(node) {
                continue;
            }
            pending.extend(module.operands(node).filter_map(uncuttable_source));
            let outputs = || module[node].outputs().iter().flatten();
            if graph == module.main() && outputs().all(|&value| self.type_of(value).is_none()) {
                let uses = outputs().flat_map(|&value| module[value].uses());
                pending.extend(uses.filter_map(|&site| module.user_in(graph, site)).take(1));
            }
        }
        kept
    }

    /// The model with only these nodes in `graph`. What they read from the others is cut, and what only the others
    /// read becomes an output.
    pub(super) fn keep(&self, graph: GraphId, wanted: &[NodeId], operators: &Operators) -> Option<Module> {
        let kept = self.closure(graph, wanted);
        let main = self.module.main();
        let nodes: Vec<NodeId> = self.module.nodes(graph).collect();
        let is_removed = |node: NodeId| self.module[node].graph() == graph && !kept.contains(&node);
        let mut module = self.module.clone();
        let old_outputs = self.module[main].outputs();
        module
            .retain_outputs(main, |index| !self.module[old_outputs[index].value()].producer().is_some_and(is_removed));

        for &node in nodes.iter().rev().filter(|&&node| is_removed(node)) {
            for &value in self.module[node].outputs().iter().flatten() {
                if !module[value].uses().is_empty() {
                    let name = self.module[value].name();
                    let new = match self.stand_in(value)? {
                        StandIn::Input(declared) => module.add_input(main, name, Some(declared), None),
                        StandIn::Constant(tensor) => module.add_constant(name, tensor),
                    };
                    module.replace_uses(value, new).ok()?;
                }
            }
            module.remove_node(node).ok()?;
        }

        let computed: Vec<ValueId> =
            module.nodes(main).flat_map(|node| module[node].outputs().iter().flatten().copied()).collect();
        let is_loose = |value: &ValueId| module[*value].uses().is_empty() && self.type_of(*value).is_some();
        let was_read = |value: &ValueId| !self.module[*value].uses().is_empty();
        let mut exposed: Vec<ValueId> = computed.iter().copied().filter(is_loose).filter(was_read).collect();
        if exposed.is_empty() && module[main].outputs().is_empty() {
            exposed.push(computed.iter().copied().rfind(is_loose)?);
        }
        if self.cut != Cut::Constants {
            drop_unread_inputs(&mut module)?;
        }
        self.finish(module, &exposed, operators)
    }

    /// Makes `exposed` outputs of an edited copy of the model. `None` if the edit broke a node.
    pub(super) fn finish(&self, mut module: Module, exposed: &[ValueId], operators: &Operators) -> Option<Module> {
        let facts = Facts::infer(&module, operators);
        if facts.faults().any(|(node, _)| self.facts.fault(node).is_none()) {
            return None;
        }
        // Inference goes first here, since a size that depends on the data is another on other data.
        for (&value, inferred) in exposed.iter().zip(types_of(&module, &facts, exposed)) {
            let name = module[value].name().clone();
            let declared = inferred.filter(is_whole).or_else(|| self.type_of(value).cloned());
            module.add_output(module.main(), name, value).ok()?.declared = declared;
        }
        Some(module)
    }
}

pub(super) fn drop_unread_inputs(module: &mut Module) -> Option<()> {
    let main = module.main();
    let is_read: Vec<bool> = module[main].inputs().iter().map(|input| !module[input.value].uses().is_empty()).collect();
    module.retain_inputs(main, |index| is_read[index]).ok()
}

/// ONNX's checker wants the element type and the rank of each input and output.
fn is_whole(declared: &Arc<Type>) -> bool {
    !matches!(declared.kind, TypeKind::Tensor { elem: None, .. } | TypeKind::Tensor { shape: None, .. })
}
