use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Liveness, Meter, View, leaner_order};
use surgec_ir::{GraphId, Module};

use crate::framework::{Context, Effect, Pass, Rule};

const RULE: &str = "lower-peak";

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Schedule;

impl Pass for Schedule {
    const NAME: &'static str = "schedule";
    const DESCRIPTION: &'static str = "Reorders nodes to lower the peak of activation memory, and never raises it";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(RULE, "a graph's nodes take an order with a provably lower peak")]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        // A body's peak is part of its node's memory, so the innermost graphs go first.
        for graphs in graphs_by_depth(cx.module()).into_iter().rev() {
            let facts = cx.facts();
            let (main, mut meter) = (cx.module().main(), Meter::new(View::new(cx.module(), &facts, cx.operators())));
            let (mut orders, mut remark) = (Vec::new(), None);
            for graph in graphs {
                let present = Liveness::of_graph(&mut meter, graph);
                let leaner = leaner_order(&mut meter, graph, &present);
                remark = (graph == main).then(|| describe(&present, leaner.as_ref()));
                orders.extend(leaner.map(|leaner| (graph, leaner)));
            }
            drop(facts);
            cx.keeping_facts(|cx| {
                for (graph, leaner) in orders {
                    if cx.permit(RULE, |module| format!("the graph `{}`", module[graph].name())) {
                        cx.module_mut().reorder(graph, leaner.nodes())?;
                    } else {
                        remark = None;
                    }
                }
                Ok(())
            })?;
            remark.into_iter().for_each(|remark| cx.outcome().remark(remark));
        }
        Ok(())
    }
}

fn graphs_by_depth(module: &Module) -> Vec<Vec<GraphId>> {
    let bodies = |graphs: &Vec<GraphId>| {
        let nodes = graphs.iter().flat_map(|&graph| module.nodes(graph));
        Some(nodes.flat_map(|node| module[node].bodies()).collect::<Vec<_>>()).filter(|bodies| !bodies.is_empty())
    };
    std::iter::successors(Some(vec![module.main()]), bodies).collect()
}

fn describe(present: &Liveness, leaner: Option<&Liveness>) -> String {
    let numbers = present.peak().as_number().zip(leaner.and_then(|leaner| leaner.peak().as_number()));
    match (present.peak().cause(), leaner, numbers) {
        (Some(cause), ..) => format!("The nodes keep their order, since the peak of memory is unknown: {cause}."),
        (_, _, Some((before, after))) => {
            format!("A new order lowers the peak of memory from {before} to {after} bytes.")
        }
        (_, Some(_), _) => "A new order lowers the peak of memory, and raises it at no size of the inputs.".into(),
        _ if present.peak().as_number().is_some() => "No order with a lower peak of memory was found.".into(),
        _ => "No order was found whose peak of memory is lower at all sizes; pinned dims leave more choice.".into(),
    }
}
