//! What each pass of surgery does around its edit.

use anyhow::{Result, bail};
use surgec_analysis::{Facts, Operators, did_you_mean};
use surgec_ir::{Module, OpName};

use super::types::redeclare;
use crate::cleanup::DeadCode;
use crate::framework::{Context, Pass};

/// Makes an edit that counts as one rewrite, removes what it leaves dead, and fails if it leaves a node that cannot
/// run. `edit` is given the facts from before it.
pub fn operate(
    cx: &mut Context,
    name: &'static str,
    edit: impl FnOnce(&mut Context, &Facts) -> Result<()>,
) -> Result<()> {
    if !cx.permit(name, |_| "the model".into()) {
        return Ok(());
    }
    let (before, operators) = (cx.fresh_facts(), cx.operators());
    edit(cx, &before)?;
    DeadCode.run(cx)?;
    let module = cx.module_mut();
    let after = redeclare(module, operators);
    let mut faults = after.faults().filter(|&(node, _)| module[node].graph() == module.main());
    match faults.find(|&(node, _)| before.fault(node).is_none()) {
        Some((node, cause)) => bail!("after this edit, {} cannot run: {cause}", module.describe_node(node)),
        None => Ok(()),
    }
}

/// Imports the domain of an operator at `version` if the model lacks it. Refuses one that the model's opset lacks.
pub fn import_domain(module: &mut Module, operators: &Operators, op: &OpName, version: i64) -> Result<()> {
    let imported = module.info().opsets.get(op.domain());
    let version = imported.unwrap_or(version);
    match operators.get(op.kind()).map(|row| row.first_opset()) {
        _ if op.name().is_empty() => bail!("a node needs an operator"),
        Some(first) if version < first => {
            bail!("{op} needs opset {first}, and the model has {version}; `raise-opset` raises that")
        }
        None if op.domain().is_empty() && module.function(op).is_none() => {
            let hint = did_you_mean(op.name(), operators.all().iter().map(|row| row.kind()));
            tracing::warn!("{op} is no operator of ONNX, so it is taken for a plugin{hint}");
        }
        _ => {}
    }
    module.set_opset(op.domain(), version);
    Ok(())
}
