//! The parts, with what enters and leaves each.

use std::sync::Arc;

use surgec_analysis::{SymbolNames, View};
use surgec_ir::{Module, NodeId, SideTable, Tensor, Type, Use, ValueId};

use super::placement::Placement;
use crate::shapes::Declarer;

/// Some nodes of the main graph that run together.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Part {
    /// Whether the target runs it.
    pub supported: bool,
    /// In the graph's order.
    pub nodes: Vec<NodeId>,
    /// Inputs of the model and results of earlier parts.
    pub inputs: Vec<ValueId>,
    /// Results of earlier parts that are known integers, and that the target must see as constants.
    pub known: Vec<(ValueId, Tensor)>,
    /// Results that later parts read.
    pub results: Vec<ValueId>,
    /// The positions of the model's outputs that it gives.
    pub model_outputs: Vec<usize>,
}

/// What the `partition` pass publishes: parts in an order that runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partition {
    pub parts: Vec<Part>,
    /// The type of each result that leaves a part, as far as it is known.
    pub types: SideTable<ValueId, Option<Arc<Type>>>,
    /// The [revision](Module::revision) of the module that was split.
    pub revision: u64,
}

/// `keeps_known` says whether a supported part gets known integers as constants.
pub(super) fn parts(view: View, nodes: &[NodeId], placement: &Placement, keeps_known: bool) -> Vec<Part> {
    let module = view.module();
    let mut parts: Vec<Part> =
        (0..placement.parts).map(|part| Part { supported: placement.is_supported(part), ..Part::default() }).collect();
    let mut home: SideTable<ValueId, Option<usize>> = SideTable::default();
    for (&node, &part) in nodes.iter().zip(&placement.part_of) {
        parts[part as usize].nodes.push(node);
        for &output in module[node].outputs().iter().flatten() {
            home[output] = Some(part as usize);
        }
    }
    let mut last_reader: SideTable<ValueId, Option<usize>> = SideTable::default();
    let mut crosses: SideTable<ValueId, bool> = SideTable::default();
    for (index, part) in parts.iter_mut().enumerate() {
        for value in part.nodes.iter().flat_map(|&node| module.operands(node)) {
            let is_foreign = home[value] != Some(index) && module[value].constant().is_none();
            if is_foreign && last_reader[value].replace(index) != Some(index) {
                match view
                    .value(value)
                    .constant()
                    .filter(|known| keeps_known && part.supported && known.elem().is_int())
                {
                    Some(known) => part.known.push((value, known.clone())),
                    None => {
                        crosses[value] = true;
                        part.inputs.push(value);
                    }
                }
            }
        }
    }
    // What no node computes or reads goes to the fallback side, which takes any tensor and an Identity.
    let spare = parts.iter().rposition(|part| !part.supported).unwrap_or(parts.len() - 1);
    let mut is_taken: SideTable<ValueId, bool> = SideTable::default();
    for &input in &parts[spare].inputs {
        is_taken[input] = true;
    }
    for input in module[module.main()].inputs().iter().map(|input| input.value) {
        if !is_taken[input] && (last_reader[input].is_none() || is_model_output(module, input)) {
            parts[spare].inputs.push(input);
        }
    }
    for (position, output) in module[module.main()].outputs().iter().enumerate() {
        parts[home[output.value()].unwrap_or(spare)].model_outputs.push(position);
    }
    for part in &mut parts {
        let computed = part.nodes.iter().flat_map(|&node| module[node].outputs().iter().flatten().copied());
        part.results = computed.clone().filter(|&value| crosses[value]).collect();
        // A model needs an output, even if all its nodes are dead.
        if part.results.is_empty() && part.model_outputs.is_empty() {
            part.results.extend(computed.last());
        }
    }
    parts
}

impl Partition {
    pub(super) fn new(view: View, names: &SymbolNames, parts: Vec<Part>) -> Self {
        let module = view.module();
        let declarer = Declarer::new(view.facts(), names);
        let mut types = SideTable::default();
        let outputs = module[module.main()].outputs().iter().map(|output| output.value());
        for value in parts.iter().flat_map(|part| part.results.iter().copied()).chain(outputs) {
            types[value] = declarer.type_of(view.value(value).fact()).or_else(|| module[value].declared().cloned());
        }
        Self { parts, types, revision: module.revision() }
    }

    /// The results that pass between parts although their type or rank is not known.
    pub(super) fn vague_results(&self) -> impl Iterator<Item = ValueId> {
        let is_vague = |declared: &Arc<Type>| declared.elem().is_some() && declared.shape().is_none();
        let results = self.parts.iter().flat_map(|part| part.results.iter().copied());
        results.filter(move |&value| self.types[value].as_ref().is_none_or(is_vague))
    }
}

fn is_model_output(module: &Module, value: ValueId) -> bool {
    module[value].uses().iter().any(|site| matches!(site, Use::Output(graph, _) if *graph == module.main()))
}
