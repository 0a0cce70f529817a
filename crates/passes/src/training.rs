//! Nodes that behave as in training.

use surgec_ir::{Module, Node, NodeId, OpName, ValueId};

use crate::framework::Context;

/// Tells the user of `strip-training` if the model has nodes for it.
pub(crate) fn point_to_strip_training(cx: &mut Context) {
    let first = training_nodes(cx.module()).next().map(|node| cx.module().describe_node(node));
    if let Some(node) = first {
        cx.outcome()
            .remark(format!("The model keeps training behaviour, as in {node}. The pass `strip-training` removes it."));
    }
}

pub(crate) fn training_nodes(module: &Module) -> impl Iterator<Item = NodeId> {
    let may_be_true = |mode: ValueId| module[mode].constant().and_then(|mode| mode.to_vec::<i64>()) != Some(vec![0]);
    let suspects = module.walk_only(|op| matches!(op.kind(), "Dropout" | "BatchNormalization") || is_loss(op));
    suspects.into_iter().filter(move |&node| match module[node].kind() {
        "Dropout" => module[node].input(2).is_some_and(may_be_true),
        "BatchNormalization" => batchnorm_trains(&module[node]),
        _ => true,
    })
}

pub(crate) fn batchnorm_trains(node: &Node) -> bool {
    node.flag("training_mode") || node.outputs().iter().skip(1).any(Option::is_some)
}

pub(crate) fn is_loss(op: &OpName) -> bool {
    matches!(op.kind(), "SoftmaxCrossEntropyLoss" | "NegativeLogLikelihoodLoss")
        || op.domain() == "ai.onnx.preview.training"
}
