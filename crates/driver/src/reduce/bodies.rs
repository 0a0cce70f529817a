//! The step that puts a body in the place of its If, Loop or Scan.

use anyhow::Result;
use rustc_hash::FxHashMap;
use surgec_analysis::Operators;
use surgec_ir::{Array, Fragment, GraphId, Module, NodeId, Position, Tensor, ValueId};

use super::cutting::{Cut, Cutter};
use super::search::Reducer;
use super::tensors::Observed;

/// Enters the first body that still fails without its node. Tells whether there was one.
pub(super) fn enter(search: &mut Reducer, observed: &Observed) -> Result<bool> {
    let module = search.best().clone();
    let cutter = Cutter::new(&module, search.operators(), observed, Cut::Natural);
    for node in module.nodes(module.main()) {
        for body in module[node].bodies() {
            if let Some(candidate) = entered(&module, &cutter, observed, search.operators(), node, body)
                && candidate.node_count() < module.node_count()
                && search.attempt(candidate)?
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn entered(
    source: &Module,
    cutter: &Cutter,
    observed: &Observed,
    operators: &Operators,
    node: NodeId,
    body: GraphId,
) -> Option<Module> {
    let mut module = source.clone();
    let main = module.main();
    let mut renaming = FxHashMap::default();
    for (index, input) in source[body].inputs().iter().enumerate() {
        let name = source[input.value].name();
        let argument = match (source[node].kind(), index) {
            ("Loop", 0) => module.add_constant(name, Tensor::scalar(0i64)),
            ("Loop", 1) => module.add_constant(name, Array::of_bools(&[], [true])),
            ("Loop", _) => source[node].input(index)?,
            _ => module.add_input(main, name, Some(cutter.type_of(input.value)?.clone()), None),
        };
        renaming.insert(input.value, Some(argument));
    }
    let copies = module.splice(Position::Before(node), &Fragment::of_graph(source, body), &mut renaming).ok()?;

    let results = source[body].outputs().iter().filter_map(|output| *renaming.get(&output.value())?);
    let is_copied = |&value: &ValueId| module[value].producer().is_some_and(|producer| copies.contains(&producer));
    let mut results: Vec<ValueId> = results.filter(is_copied).collect();
    results.sort();
    results.dedup();
    let with_copies = Cutter::new(&module, operators, observed, Cut::Natural);
    results.retain(|&value| with_copies.type_of(value).is_some());
    let module = with_copies.finish(module.clone(), &results, operators)?;

    let others: Vec<NodeId> = module.nodes(main).filter(|&other| other != node).collect();
    Cutter::new(&module, operators, observed, Cut::Natural).keep(main, &others, operators)
}
