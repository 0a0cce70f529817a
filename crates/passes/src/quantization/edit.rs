//! Edits of the graph that the passes share.

use anyhow::{Context as _, Result};
use surgec_ir::{Module, NewNode, NodeId, Position, Tensor, Text, ValueId};

use crate::framework::Context;

/// Adds a node, and gives its result.
pub(super) fn add_before(module: &mut Module, anchor: NodeId, node: NewNode) -> Result<ValueId> {
    let node = module.add_node(Position::Before(anchor), node)?;
    module[node].output(0).context("a new node has no output")
}

/// The name of a value with a suffix, or none if it has none.
pub(super) fn suffixed(module: &Module, value: ValueId, suffix: &str) -> Text {
    let name = module[value].name();
    if name.is_empty() { Text::default() } else { [name.as_bytes(), suffix.as_bytes()].concat().as_slice().into() }
}

/// Adds the quantized form of a constant.
pub(super) fn add_quantized(module: &mut Module, source: ValueId, codes: Tensor) -> ValueId {
    module.add_constant(suffixed(module, source, "_quantized"), codes)
}

/// Makes `new` the result of a node, with the names of both, and removes the node.
pub(super) fn replace_node(module: &mut Module, node: NodeId, new: ValueId) -> Result<()> {
    let old = module[node].output(0).context("a layer has no output")?;
    module.rename_value(new, module[old].name().clone());
    module.replace_uses(old, new)?;
    remove_unused(module, old)
}

/// Removes the node that computes a value if nothing reads that, and likewise the nodes before it.
pub(super) fn remove_unused(module: &mut Module, value: ValueId) -> Result<()> {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        if let Some(node) = module[value].producer().filter(|&node| module.is_unused(node)) {
            pending.extend(module[node].inputs().iter().flatten());
            module.remove_node(node)?;
        }
    }
    Ok(())
}

/// Raises the model's opset if it is older than this.
pub(super) fn require_opset(cx: &mut Context, opset: i64) -> Result<()> {
    if cx.module().opset() < opset { crate::versions::fit(cx, opset) } else { Ok(()) }
}

/// Whether a lossy rule may fire. If not, the user is told.
pub(super) fn may_fire(cx: &mut Context, rule: &str) -> bool {
    let may_fire = cx.may_round() && cx.settings().skipped_rules.iter().all(|skipped| skipped != rule);
    if !may_fire {
        cx.outcome().remark(format!("Nothing was quantized: floats must stay exact, or `{rule}` is skipped."));
    }
    may_fire
}
