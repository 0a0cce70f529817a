use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{OperatorNames, SymbolNames, Target, View};

use super::boundary::{self, Partition};
use super::sides::{Sides, Worth};
use super::summary::summarize;
use crate::framework::{Context, Effect, Pass, PipelineError};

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
}

impl PartitionPass {
    /// The run's target, narrowed by the lists.
    fn target(&self, cx: &Context, names: &OperatorNames) -> anyhow::Result<Target> {
        let given = cx.settings().target.as_deref();
        PipelineError::require(
            given.is_some() || self.unsupported.is_some() || self.supported.is_some(),
            "a target: give --target, or --set partition.unsupported=OPERATOR,...",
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
        "Splits the model into the fewest parts that the target does and does not support";

    fn effect(&self) -> Effect {
        Effect::Annotates
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let names = OperatorNames::new(cx.operators()).and_those_of(cx.module());
        let (target, neutral) = (self.target(cx, &names)?, names.resolve(&self.neutral)?);
        let facts = cx.fresh_facts();
        let view = View::new(cx.module(), &facts, cx.operators());
        let mut sides = Sides::new(view, &target, &neutral);
        let placement = sides.place(Worth { nodes: self.min_nodes, flops_per_byte: self.min_flops_per_byte });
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
