use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{Amount, Figure, Liveness, Meter, View, bytes_of};

use super::naming::{Label, Speller};
use crate::framework::{Context, Effect, Pass};

/// The memory that the main graph's activations need: part of the report's `memory`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UsedMemory {
    /// The most bytes in use at any node.
    pub peak_bytes: Figure,
    /// The bytes of the model's inputs and outputs.
    pub io_used_memory: Figure,
    /// The position of the first node that reaches the peak, if that is known. Dynamic dims are taken as 64.
    pub peak_step: Option<usize>,
    /// What is alive at that node, the largest first.
    pub alive_at_peak: Vec<AliveTensor>,
    /// The name of each node.
    pub nodes: Vec<Label>,
    /// For each node, the bytes that are alive just before or just after it, with the peak of its body.
    pub used_memory: Vec<Figure>,
}

/// A tensor that is alive at the peak.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AliveTensor {
    pub name: Label,
    pub bytes: Figure,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct AnnotateMemory;

impl Pass for AnnotateMemory {
    const NAME: &'static str = "annotate-memory";
    const DESCRIPTION: &'static str =
        "Notes on each node the bytes in use there, and on the model those of its interface";

    fn effect(&self) -> Effect {
        Effect::Annotates
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let facts = cx.fresh_facts();
        let (module, mut speller) = (cx.module(), Speller::new(cx.module(), &facts));
        let view = View::new(module, &facts, cx.operators());
        let liveness = Liveness::of_graph(&mut Meter::new(view), module.main());
        let peak_step = liveness.peak_step();
        let alive = peak_step.map(|step| alive_at(view, &liveness, step)).unwrap_or_default();
        let report = UsedMemory {
            peak_bytes: speller.figure(liveness.peak()),
            io_used_memory: speller.figure(&interface_bytes(view)),
            peak_step,
            alive_at_peak: alive
                .into_iter()
                .map(|(name, bytes)| AliveTensor { name, bytes: speller.figure(bytes) })
                .collect(),
            nodes: liveness.nodes().iter().map(|&node| Label::of_node(module, node)).collect(),
            used_memory: liveness.used().iter().map(|used| speller.figure(used)).collect(),
        };
        let module = cx.module_mut();
        for (&node, used) in liveness.nodes().iter().zip(&report.used_memory) {
            let notes = module.node_notes_mut(node);
            // A list that grows by itself would take room for four entries on each of a million nodes.
            notes.props.reserve_exact(1);
            notes.set_prop("used_memory", used.to_string());
        }
        module.info_mut().notes.set_prop("io_used_memory", report.io_used_memory.to_string());
        cx.outcome().report("memory", report);
        speller.report_symbols(cx);
        Ok(())
    }
}

fn interface_bytes(view: View) -> Amount {
    let graph = &view.module()[view.module().main()];
    let inputs = graph.inputs().iter().filter(|input| input.default.is_none()).map(|input| input.value);
    inputs.chain(graph.outputs().iter().map(|output| output.value())).map(|value| bytes_of(view.value(value))).sum()
}

fn alive_at<'a>(view: View, liveness: &'a Liveness, step: usize) -> Vec<(Label, &'a Amount)> {
    let module = view.module();
    let tensors =
        liveness.activations().iter().filter(|activation| (activation.first..=activation.last).contains(&step));
    let body = liveness.workspaces().iter().filter(|(at, _)| *at == step);
    let mut alive: Vec<_> = tensors.map(|tensor| (Label::of_value(module, tensor.value), &tensor.bytes)).collect();
    alive.extend(body.map(|(_, bytes)| (Label::of_workspace(module, liveness.nodes()[step]), bytes)));
    alive.sort_by_cached_key(|(_, bytes)| Reverse(bytes.typical()));
    alive
}
