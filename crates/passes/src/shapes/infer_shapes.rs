use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Facts, Operators, SymbolNames};
use surgec_ir::{GraphId, Module, NodeId, Owner, ValueId};

use super::declare::Declarer;
use crate::framework::{Context, Effect, Pass};

/// Faults that are spelled out. The rest are counted.
const LISTED_FAULTS: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct InferShapes {
    /// Whether the dynamic dims of intermediate tensors are written as formulas. Those of outputs always are.
    formulas: bool,
}

impl Default for InferShapes {
    fn default() -> Self {
        Self { formulas: true }
    }
}

impl Pass for InferShapes {
    const NAME: &'static str = "infer-shapes";
    const DESCRIPTION: &'static str = "Writes each tensor's type and shape into the model, dynamic dims as formulas";

    fn effect(&self) -> Effect {
        Effect::Annotates
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let known = cx.fresh_facts();
        warn_of_faults(cx.module(), &known);
        let (facts, operators) = (cx.cautious_facts(), cx.operators());
        let module = cx.module_mut();
        let names = SymbolNames::new(module, &facts);
        let mut declarer = Declarer::new(&facts, &names).with_formulas(self.formulas);
        let boundary = Declarer::new(&facts, &names);
        let withheld = sources_of_faulty_bodies(module, &facts);
        for graph in module.graphs_in(module.main()) {
            for value in inferred_values(module, operators, graph).into_iter().filter(|value| !withheld.contains(value))
            {
                let declared = declarer.intermediate(&facts[value], module[value].declared());
                module.declare(value, declared);
            }
            declare_boundary(module, &facts, &boundary, graph, &withheld);
        }
        let is_declared_constant = |&value: &ValueId| module[value].constant().and(module[value].declared()).is_some();
        for value in module.values().filter(is_declared_constant).collect::<Vec<_>>() {
            if module[value].constant().is_some_and(|tensor| tensor.as_sparse().is_none()) {
                module.declare(value, declarer.intermediate(&facts[value], module[value].declared()));
            }
        }
        cx.outcome().report("symbols", names);
        Ok(())
    }
}

/// The outputs of a graph's nodes, except those of unknown operators, whose declarations are all that is known.
fn inferred_values(module: &Module, operators: &Operators, graph: GraphId) -> Vec<ValueId> {
    let is_known =
        |&node: &NodeId| operators.of(module, node).is_some() || module.function(module[node].op()).is_some();
    module.nodes(graph).filter(is_known).flat_map(|node| module[node].outputs().iter().flatten().copied()).collect()
}

/// All that feeds a node in a body that cannot run, such as a branch for other sizes. Those values keep their old
/// declarations: with better ones, ONNX's own inference would find the fault too, and refuse the whole model.
fn sources_of_faulty_bodies(module: &Module, facts: &Facts) -> FxHashSet<ValueId> {
    let mut pending: Vec<NodeId> = facts.faults().map(|(node, _)| node).collect();
    pending.retain(|&node| module[node].graph() != module.main());
    let mut sources = FxHashSet::default();
    let mut seen = FxHashSet::default();
    while let Some(node) = pending.pop() {
        let results = module[node].bodies().flat_map(|body| module[body].outputs()).map(|output| output.value());
        for value in
            module[node].inputs().iter().flatten().copied().chain(results).filter(|&value| sources.insert(value))
        {
            let owner =
                || if let Owner::Node(owner) = module[module.graph_of(value)?].owner() { Some(owner) } else { None };
            pending.extend(module[value].producer().or_else(owner).filter(|&source| seen.insert(source)));
        }
    }
    sources
}

fn declare_boundary(
    module: &mut Module,
    facts: &Facts,
    declarer: &Declarer,
    graph: GraphId,
    withheld: &FxHashSet<ValueId>,
) {
    if graph != module.main() {
        let inputs = module[graph].inputs().iter().map(|input| input.value);
        for value in inputs.filter(|value| !withheld.contains(value)).collect::<Vec<_>>() {
            module.declare(value, declarer.boundary(&facts[value], module[value].declared()));
        }
    }
    for index in 0..module[graph].outputs().len() {
        if let Some(output) = module.output_mut(graph, index).filter(|output| !withheld.contains(&output.value())) {
            output.declared = declarer.boundary(&facts[output.value()], output.declared.as_ref());
        }
    }
}

fn warn_of_faults(module: &Module, facts: &Facts) {
    let mut faults = facts.faults().filter(|&(node, _)| module[node].graph() == module.main());
    for (node, cause) in faults.by_ref().take(LISTED_FAULTS) {
        tracing::warn!("{} cannot run: {cause}", module.describe_node(node));
    }
    if let more @ 1.. = faults.count() {
        tracing::warn!("{more} more nodes cannot run");
    }
}
