use anyhow::{bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{OperatorNames, SymbolNames, Target, View};

use super::boundary::{self, Partition};
use super::devices::{self, Balance, RECOMPUTE, Wish};
use super::placement::Placement;
use super::sides::{SideAssignment, Worth};
use super::summary::summarize;
use crate::framework::{Context, Effect, Pass, PipelineError, Rule};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PartitionPass {
    /// Operators that go to the fallback side, besides what the target refuses.
    unsupported: Option<Vec<String>>,
    /// The only operators that may stay with the target.
    supported: Option<Vec<String>>,
    /// Operators that may be on either side, and go where they cost the fewest parts and bytes.
    neutral: Vec<String>,
    /// A connected piece of a supported part with fewer nodes goes to the fallback side.
    min_nodes: usize,
    /// A piece with fewer operations for each byte that enters or leaves it goes there too.
    min_flops_per_byte: f64,
    /// Split across devices instead, into this many parts of about equal size.
    parts: Option<usize>,
    /// Split across devices instead, with at most this many bytes of weights in each part, such as 2e9.
    max_bytes: Option<f64>,
    /// What `parts` shares equally.
    balance: Balance,
}

impl PartitionPass {
    fn is_across_devices(&self) -> bool {
        self.parts.is_some() || self.max_bytes.is_some()
    }

    /// The part of each node and the number of parts, if the model is split across devices.
    fn across_devices(&self, cx: &mut Context) -> anyhow::Result<Option<Placement>> {
        if !self.is_across_devices() {
            return Ok(None);
        }
        ensure!(
            self.max_bytes.is_none_or(|bytes| bytes >= 1.0),
            PipelineError("`max_bytes` must be at least 1".into())
        );
        let wish = Wish { parts: self.parts, budget: self.max_bytes.map(|bytes| bytes as u64), balance: self.balance };
        let (part_of, parts) = devices::place(cx, &wish)?;
        let nodes = cx.module().nodes(cx.module().main());
        Ok(Some(Placement::across_devices(nodes.map(|node| part_of[node]).collect(), parts)))
    }

    /// The run's target, narrowed by the lists.
    fn target(&self, cx: &Context, names: &OperatorNames) -> anyhow::Result<Target> {
        let given = cx.settings().target.as_deref();
        PipelineError::require(
            given.is_some() || self.is_across_devices() || self.unsupported.is_some() || self.supported.is_some(),
            "a target: give --target, or --set partition.unsupported=OPERATOR,... (or partition.parts=N)",
        )?;
        let mut target = given.cloned().unwrap_or_else(|| Target::new("the target"));
        if let Some(list) = &self.supported {
            target = target.with_only(names.resolve(list)?);
        }
        Ok(target.without(names.resolve(self.unsupported.as_deref().unwrap_or_default())?))
    }
}

impl Pass for PartitionPass {
    const NAME: &'static str = "partition";
    const DESCRIPTION: &'static str =
        "Splits the model into the fewest parts that the target does and does not support, or across devices";

    fn effect(&self) -> Effect {
        if self.is_across_devices() { Effect::Exact } else { Effect::Annotates }
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(RECOMPUTE.0, RECOMPUTE.1)]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let names = OperatorNames::new(cx.operators()).and_those_of(cx.module());
        let target = self.target(cx, &names)?;
        let neutral = names.resolve(&self.neutral)?;
        let across_devices = self.across_devices(cx)?;
        let facts = cx.fresh_facts();
        let view = View::new(cx.module(), &facts, cx.operators());
        let mut sides = SideAssignment::new(view, &target, &neutral);
        let placement = match across_devices {
            Some(placement) => {
                sides.refuse_float_sizes(|index| Some(placement.part_of[index]));
                if let Some((&index, reason)) = sides.reasons.first_key_value() {
                    let node = view.node(sides.nodes[index]);
                    bail!(
                        "to be split across devices, the model must run whole on {}, which refuses {node}: {reason}",
                        target.name()
                    );
                }
                placement
            }
            None => sides.place(Worth { nodes: self.min_nodes, flops_per_byte: self.min_flops_per_byte }),
        };
        let parts = boundary::parts(view, &sides.nodes, &placement, target.needs_known_inputs());
        let reasons = sides.reasons.into_iter().map(|(index, reason)| (sides.nodes[index], reason)).collect();
        let symbols = SymbolNames::new(cx.module(), &facts);
        let summary = summarize(view, &symbols, target.name(), &parts, reasons);
        let partition = Partition::new(view, &symbols, parts);
        if let Some(vague) = partition.vague_results().next().map(|value| cx.module().describe_value(value)) {
            let count = partition.vague_results().count();
            cx.outcome().remark(format!(
                "Tensors between parts whose type or rank is not known, which ONNX's checker objects to: {count}, such \
                 as {vague}. Without a type, no runtime loads the part that reads it. Pin the inputs, or declare them in \
                 `value_info`."
            ));
        }
        cx.outcome().report("partition", summary);
        cx.outcome().report("symbols", symbols);
        cx.outcome().publish(partition);
        Ok(())
    }
}
