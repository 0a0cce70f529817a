//! Giving a model and its guest the same version of each domain.

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;
use surgec_analysis::Operators;
use surgec_ir::Module;

use super::Guest;
use crate::framework::{Context, Manager, Pipeline};
use crate::versions::{FitOpset, InlineFunctions, fit};

/// A copy of the guest without local functions, in the opsets that the model has afterwards.
pub(super) fn reconcile(cx: &mut Context, guest: Guest) -> Result<Module> {
    let operators = cx.operators();
    let mut module = guest.module.clone();
    ensure!(module.info().training_info.is_empty(), "it has training_info, which `strip-training` removes");
    Manager::new(&Pipeline::running(InlineFunctions), operators).run(&mut module)?;
    if let Some(call) =
        module.walk(module.main()).into_iter().find(|&node| module.function(module[node].op()).is_some())
    {
        bail!("its local function {} cannot be inlined", module[call].op());
    }
    let (own, other) = (cx.module().opset(), module.opset());
    if own != other && own > 0 && other > 0 {
        let may_raise = other > own && cx.settings().opset.is_none_or(|wanted| other <= wanted);
        let prefers_raising = may_raise && guest.raises_opset;
        let converted = if prefers_raising { None } else { Some(in_opset(&module, own, operators)) };
        match converted {
            Some(Ok(converted)) => module = converted,
            Some(Err(cause)) if !may_raise => return Err(cause),
            _ => module = raise_model(cx, module, guest)?,
        }
    }
    import_domains(cx.module_mut(), &module)?;
    Ok(module)
}

fn in_opset(module: &Module, opset: i64, operators: &Operators) -> Result<Module> {
    let mut module = module.clone();
    Manager::new(&Pipeline::running(FitOpset::to(opset)), operators).run(&mut module).map_err(|error| error.cause)?;
    ensure!(module.opset() == opset, "surgec cannot convert it from opset {}", module.opset());
    Ok(module)
}

/// Raises the model to the guest's opset or, unless the guest asks for that, to the oldest that the guest can take.
fn raise_model(cx: &mut Context, module: Module, guest: Guest) -> Result<Module> {
    let old = cx.module().opset();
    let mut between = (old + 1..module.opset()).filter(|_| !guest.raises_opset);
    let module = between.find_map(|opset| in_opset(&module, opset, cx.operators()).ok()).unwrap_or(module);
    ensure!(old >= Operators::OLDEST_OPSET, "surgec cannot convert the model from opset {old}");
    fit(cx, module.opset())?;
    cx.outcome().remark(format!(
        "The opset rose from {old} to {}, for `{}`.",
        module.opset(),
        guest.label.escape_debug()
    ));
    Ok(module)
}

fn import_domains(model: &mut Module, guest: &Module) -> Result<()> {
    let used_by = |module: &Module| -> FxHashSet<String> {
        module.walk(module.main()).into_iter().map(|node| module[node].op().domain().to_owned()).collect()
    };
    let (used_by_model, used_by_guest) = (used_by(model), used_by(guest));
    for (domain, version) in guest.info().opsets.iter() {
        let name = domain.to_str();
        let name = if name == "ai.onnx" { "" } else { &name };
        match model.info().opsets.get(name) {
            _ if !used_by_guest.contains(name) => {}
            Some(own) if own != version && used_by_model.contains(name) => {
                bail!("it has version {version} of the domain `{domain}`, and the model has {own}")
            }
            _ => model.set_opset(name, version),
        }
    }
    let mut nodes = guest.walk(guest.main()).into_iter();
    match nodes.find(|&node| model.function(guest[node].op()).is_some()) {
        Some(node) => bail!("its operator {} is a local function of the model", guest[node].op()),
        None => Ok(()),
    }
}
