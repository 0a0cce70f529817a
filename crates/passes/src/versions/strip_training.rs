use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::NodeRef;
use surgec_ir::{Array, NodeId, ValueId};

use crate::framework::{Context, Effect, Pass, Patch, Rule};
use crate::training::{batchnorm_trains, is_loss, training_nodes};

const LOSS: &str = "training-loss";
const INFO: &str = "training-info";

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct StripTraining;

/// The report's `strip_training`.
#[derive(Default, Serialize)]
struct Removed {
    nodes: Vec<String>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    training_info: usize,
}

impl Pass for StripTraining {
    const NAME: &'static str = "strip-training";
    const DESCRIPTION: &'static str = "Removes what only training needs: training modes, losses and their labels";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::new("training-dropout", "Dropout passes everything", dropout).on(&["Dropout"]),
            Rule::new("training-batchnorm", "BatchNorm uses its stored statistics", batchnorm)
                .on(&["BatchNormalization"]),
            Rule::new("loss-log-probabilities", "a loss's second output becomes a LogSoftmax", log_probabilities)
                .on(&["SoftmaxCrossEntropyLoss"]),
            Rule::direct(LOSS, "outputs that depend on a loss give way to the scores that it reads"),
            Rule::direct(INFO, "the model's training_info is dropped"),
        ]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let (module, main) = (cx.module(), cx.module().main());
        let suspects: Vec<_> = training_nodes(module).map(|node| (node, module.describe_node(node))).collect();
        let was_read: Vec<bool> =
            module[main].inputs().iter().map(|input| !module[input.value].uses().is_empty()).collect();
        let mut removed = Removed::default();
        if !module.info().training_info.is_empty() && cx.permit(INFO, |_| "the model".into()) {
            removed.training_info = std::mem::take(&mut cx.module_mut().info_mut().training_info).len();
            cx.module_mut().set_pinned_constants(main, Vec::new());
        }
        cx.rewrite(self.rules())?;
        removed.outputs = remove_losses(cx)?;
        let module = cx.module_mut();
        let names = module[main].inputs().iter().zip(was_read).map(|(input, was_read)| {
            (was_read && module[input.value].uses().is_empty()).then(|| module[input.value].name().to_string())
        });
        let orphans: Vec<Option<String>> = names.collect();
        module.retain_inputs(main, |index| orphans[index].is_none())?;
        removed.inputs = orphans.into_iter().flatten().collect();
        removed.nodes =
            suspects.into_iter().filter(|&(node, _)| module[node].is_removed()).map(|(_, name)| name).collect();
        cx.outcome().remark(removed.summary());
        cx.outcome().report("strip_training", removed);
        Ok(())
    }
}

impl Removed {
    fn summary(&self) -> String {
        let list = |what: &str, names: &[String]| {
            let more = if names.len() > 5 { format!(" and {} more", names.len() - 5) } else { String::new() };
            (!names.is_empty()).then(|| format!("{what}{}{more}", names[..names.len().min(5)].join(", ")))
        };
        let info = (self.training_info > 0).then(|| "training_info".into());
        let parts =
            [list("", &self.nodes), list("the inputs ", &self.inputs), list("the outputs ", &self.outputs), info];
        match parts.into_iter().flatten().collect::<Vec<_>>().join("; ") {
            nothing if nothing.is_empty() => "Nothing in the model is only for training.".into(),
            parts => format!("Removed or switched to inference: {parts}."),
        }
    }
}

fn dropout(node: NodeRef) -> Option<Patch> {
    let (data, mut patch) = (node.input(0).filter(|_| !node.is_deterministic())?, Patch::new(node));
    let shape = patch.op("Shape", [data]);
    let kept = surgec_ir::Tensor::from(Array::of_bools(&[1], [true]));
    let mask = patch.node("ConstantOfShape", [shape]).attr("value", kept).one();
    patch.finish_all(node, (data, mask))
}

fn batchnorm(node: NodeRef) -> Option<Patch> {
    let (mean, variance) = (node.input(3)?, node.input(4).filter(|_| batchnorm_trains(node.node()))?);
    let mut patch = Patch::new(node);
    let result = patch.copy(node).without("training_mode").one();
    patch.finish_all(node, (result, mean, variance, mean, variance))
}

fn log_probabilities(node: NodeRef) -> Option<Patch> {
    let (scores, output) = (node.input(0)?, node.output(1)?);
    node.require(node.opset() >= 13 || scores.rank() == Some(2), "LogSoftmax spans several axes in this opset")?;
    let mut patch = Patch::new(node);
    let result = patch.node("LogSoftmax", [scores]).attr("axis", 1).one();
    patch.replace(output, result);
    Some(patch)
}

/// Drops the outputs that depend on a loss, and gives their names. Scores that nothing else reads become outputs.
fn remove_losses(cx: &mut Context) -> anyhow::Result<Vec<String>> {
    let (module, main) = (cx.module(), cx.module().main());
    let (mut tainted, mut nodes, mut scores) = (FxHashSet::<ValueId>::default(), Vec::new(), Vec::new());
    for node in module.nodes(main) {
        let follows = module.operands(node).any(|operand| tainted.contains(&operand));
        if follows || is_loss(module[node].op()) {
            tainted.extend(module[node].outputs().iter().flatten());
            nodes.push(node);
            scores.extend(module[node].input(0).filter(|_| !follows && module[node].op().domain().is_empty()));
        }
    }
    let Some(&first) = nodes.first().filter(|&&first| cx.permit(LOSS, |module| module.describe_node(first))) else {
        return Ok(Vec::new());
    };
    let (facts, module) = (cx.facts(), cx.module_mut());
    let dropped: Vec<bool> = module[main].outputs().iter().map(|output| tainted.contains(&output.value())).collect();
    let names = module[main].outputs().iter().zip(&dropped).filter(|(_, dropped)| **dropped);
    let names = names.map(|(output, _)| output.name.to_string()).collect();
    let mut suspects: Vec<NodeId> =
        nodes.iter().flat_map(|&node| module.operands(node)).filter_map(|v| module[v].producer()).collect();
    module.retain_outputs(main, |index| !dropped[index]);
    nodes.iter().rev().try_for_each(|&node| module.remove_node(node))?;
    for score in scores {
        if module[score].uses().is_empty() {
            let declared = facts[score].elem().zip(facts[score].rank());
            let declared = declared
                .map(|(elem, rank)| surgec_ir::Type::tensor(elem, vec![surgec_ir::Extent::Unknown; rank]).into());
            module.add_output(main, module[score].name().clone(), score)?.declared = declared;
        }
    }
    anyhow::ensure!(!module[main].outputs().is_empty(), "every output depends on {}", module.describe_node(first));
    // What prepared the labels goes too, so that the labels are seen to be unread.
    while let Some(node) = suspects.pop() {
        if !module[node].is_removed() && module.is_unused(node) {
            suspects.extend(module.operands(node).filter_map(|operand| module[operand].producer()));
            module.remove_node(node)?;
        }
    }
    Ok(names)
}
