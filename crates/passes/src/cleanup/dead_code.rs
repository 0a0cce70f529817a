use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_ir::{Module, NodeId, OpName};

use crate::framework::{Context, Effect, Pass, Rule};

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct DeadCode;

impl Pass for DeadCode {
    const NAME: &'static str = "dead-code";
    const DESCRIPTION: &'static str = "Removes nodes, weights and functions that no output depends on";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::direct("dead-node", "a node that nothing reads is removed"),
            Rule::direct("dead-branch-output", "an output of an If that nothing reads leaves both branches"),
            Rule::direct("dead-initializer", "an initializer that nothing reads is removed"),
            Rule::direct("dead-function", "a local function that nothing calls is removed"),
        ]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let main = cx.module().main();
        let protected = cx.protected();
        cx.keeping_facts(|cx| remove_dead_nodes(cx, main, &protected))?;
        for graph in cx.module().graphs_in(main) {
            let any = !cx.module()[graph].unused_constants().is_empty();
            if any && cx.permit("dead-initializer", |module| format!("the graph `{}`", module[graph].name())) {
                cx.module_mut().set_unused_constants(graph, Vec::new());
            }
        }
        if !cx.module().functions().is_empty() {
            let called = called_functions(cx.module());
            if called.len() < cx.module().functions().len() && cx.permit("dead-function", |_| "the model".into()) {
                cx.module_mut().retain_functions(|function| called.contains(&function.op));
            }
        }
        Ok(())
    }
}

/// Goes backwards, so that one sweep finds everything.
fn remove_dead_nodes(cx: &mut Context, graph: surgec_ir::GraphId, protected: &[NodeId]) -> anyhow::Result<()> {
    for node in cx.module().nodes(graph).collect::<Vec<_>>().into_iter().rev() {
        let describe = |module: &Module| module.describe_node(node);
        let free = protected.binary_search(&node).is_err();
        // A node with no output at all can only be there for an effect.
        let dead = cx.module().is_unused(node) && cx.module()[node].outputs().iter().any(Option::is_some);
        if free && dead && cx.permit("dead-node", describe) {
            cx.module_mut().remove_node(node)?;
            continue;
        }
        let bodies: Vec<_> = cx.module()[node].bodies().collect();
        if let Some(read) =
            partly_read_if(cx.module(), node).filter(|_| free && cx.permit("dead-branch-output", describe))
        {
            cx.module_mut().retain_node_outputs(node, |index| read[index])?;
            for &body in bodies.iter() {
                cx.module_mut().retain_outputs(body, |index| read[index]);
            }
        }
        bodies.into_iter().try_for_each(|body| remove_dead_nodes(cx, body, protected))?;
    }
    Ok(())
}

/// Which outputs of an If are read, if some are and some are not.
fn partly_read_if(module: &Module, node: NodeId) -> Option<Vec<bool>> {
    let node = Some(&module[node]).filter(|node| node.kind() == "If")?;
    let read: Vec<bool> =
        node.outputs().iter().map(|out| out.is_some_and(|out| !module[out].uses().is_empty())).collect();
    let well_formed = node.bodies().all(|body| module[body].outputs().len() == read.len());
    (well_formed && read.contains(&true) && read.contains(&false)).then_some(read)
}

fn called_functions(module: &Module) -> FxHashSet<OpName> {
    let mut called = FxHashSet::default();
    let mut graphs = vec![module.main()];
    while let Some(graph) = graphs.pop() {
        let functions = module.walk(graph).into_iter().filter_map(|node| module.function(module[node].op()));
        graphs.extend(functions.filter(|function| called.insert(function.op.clone())).map(|function| function.graph));
    }
    called
}
