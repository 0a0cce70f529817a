use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{NodeRef, Operators};
use surgec_ir::{Function, GraphId, Module, Origin};

use super::conversions::changes;
use crate::framework::{Context, Effect, Operand, Pass, Patch, Rule};

/// Inlining may add this many nodes. Functions that each call the next twice would otherwise exhaust any memory.
const MAX_ADDED_NODES: u64 = 500_000;

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct InlineFunctions;

impl Pass for InlineFunctions {
    const NAME: &'static str = "inline-functions";
    const DESCRIPTION: &'static str = "Replaces each call of a local function with the function's nodes";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::new("inline-call", "f(x) = the body of f, reading x", inline_call)]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let module = cx.module();
        if module.functions().is_empty() {
            return Ok(());
        }
        if expanded_size(module, module.main(), &mut FxHashMap::default())
            > module.node_count() as u64 + MAX_ADDED_NODES
        {
            cx.outcome()
                .remark(format!("Local functions stay, since inlining would add over {MAX_ADDED_NODES} nodes."));
            return Ok(());
        }
        let imports: Vec<_> = module.functions().iter().map(|function| function.opsets.clone()).collect();
        for (domain, version) in imports.iter().flat_map(|opsets| opsets.iter()) {
            if cx.module().info().opsets.get(&domain.to_str()).is_none() {
                cx.module_mut().set_opset(&domain.to_str(), version);
            }
        }
        cx.rewrite(self.rules())
    }
}

/// The frontend refuses recursion and deep calls, so this ends.
fn expanded_size(module: &Module, graph: GraphId, sizes: &mut FxHashMap<GraphId, u64>) -> u64 {
    if let Some(&size) = sizes.get(&graph) {
        return size;
    }
    let size = module.walk(graph).into_iter().fold(0u64, |size, node| {
        let inner =
            module.function(module[node].op()).map_or(0, |function| expanded_size(module, function.graph, sizes));
        size.saturating_add(inner).saturating_add(1)
    });
    *sizes.entry(graph).or_insert(size)
}

/// Whether each node of a function means in the model's opsets what it means in the function's.
fn fits_opsets(module: &Module, operators: &Operators, function: &Function) -> bool {
    let alike =
        function.opsets.iter().all(|(domain, version)| module.info().opsets.get(&domain.to_str()) == Some(version));
    alike
        || module.walk(function.graph).into_iter().map(|node| module[node].op()).all(|op| {
            let versions = function.opsets.get(op.domain()).zip(module.info().opsets.get(op.domain()));
            versions.is_none_or(|(own, models)| {
                // A newer opset may have added attributes, so only rising is safe.
                let mut steps = changes(op.kind()).chain(operators.get(op.kind()).map(|row| row.first_opset()));
                own == models
                    || (op.domain().is_empty() && own < models && !steps.any(|step| own < step && step <= models))
            })
        })
}

fn inline_call(call: NodeRef) -> Option<Patch> {
    let module = call.view().module();
    let function = module.function(call.node().op())?;
    let body = &module[function.graph];
    let given: Vec<Operand> =
        call.node().inputs().iter().map(|input| input.map_or(Operand::ABSENT, Into::into)).collect();
    let returns_input = body.outputs().iter().any(|output| matches!(module[output.value()].origin(), Origin::Input(_)));
    let all_given = call.inputs().count() == body.inputs().len();
    let matches = given.len() <= body.inputs().len() && call.node().outputs().len() <= body.outputs().len();
    call.require(matches && (all_given || !returns_input), "the call does not match the function")?;
    call.require(call.bodies().next().is_none(), "it passes a graph as an attribute")?;
    call.require(fits_opsets(module, call.view().operators(), function), "the function imports another opset")?;
    let mut patch = Patch::new(call);
    let results = patch.inline(module, function.graph, &given, Some(&function.arguments(&call)));
    patch.finish_all(call, results)
}
