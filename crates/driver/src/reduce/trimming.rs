//! The steps that remove what is left around the nodes: outputs, inputs, functions and unread weights.

use anyhow::Result;
use rustc_hash::FxHashSet;
use surgec_ir::{Module, OpName};

use super::cutting::drop_unread_inputs;
use super::search::Reducer;

pub(super) fn trim(search: &mut Reducer) -> Result<()> {
    drop_outputs(search)?;
    let mut module = search.best().clone();
    if drop_unread_inputs(&mut module).is_some() {
        search.attempt(module)?;
    }
    search.attempt(without_unused(search.best()))?;
    Ok(())
}

fn drop_outputs(search: &mut Reducer) -> Result<()> {
    let module = search.best().clone();
    let main = module.main();
    search.minimize((0..module[main].outputs().len()).collect(), |kept, _| {
        let kept: FxHashSet<&usize> = kept.iter().collect();
        let mut candidate = module.clone();
        candidate.retain_outputs(main, |index| kept.contains(&index));
        let leaves_dead_node = module.nodes(main).any(|node| candidate.is_unused(node) && !module.is_unused(node));
        (!kept.is_empty() && !leaves_dead_node).then_some(candidate)
    })
}

fn without_unused(source: &Module) -> Module {
    let mut module = source.clone();
    for graph in source.graphs_in(source.main()) {
        module.set_unused_constants(graph, Vec::new());
    }
    let mut called = FxHashSet::<&OpName>::default();
    let mut graphs = vec![source.main()];
    while let Some(graph) = graphs.pop() {
        let functions = source.walk(graph).into_iter().filter_map(|node| source.function(source[node].op()));
        graphs.extend(functions.filter(|function| called.insert(&function.op)).map(|function| function.graph));
    }
    module.retain_functions(|function| called.contains(&function.op));
    module
}
