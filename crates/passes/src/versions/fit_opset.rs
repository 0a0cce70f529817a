use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::Operators;

use super::inline_functions::InlineFunctions;
use super::lowering::{lower, use_oldest_ir_version};
use super::raise_opset::{Barriers, raise};
use crate::cleanup::DeadCode;
use crate::framework::{Context, Pass, PipelineError, Unconvertible};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct FitOpset {
    /// The opset that the result has.
    to: Option<i64>,
}

impl FitOpset {
    pub(crate) fn to(opset: i64) -> Self {
        Self { to: Some(opset) }
    }
}

impl Pass for FitOpset {
    const NAME: &'static str = "fit-opset";
    const DESCRIPTION: &'static str = "Converts the model to exactly one opset, newer or older, or fails";

    fn run(&self, cx: &mut Context) -> Result<()> {
        let to = self.to.or(cx.settings().opset).ok_or_else(|| PipelineError("it needs `to`".into()))?;
        let newest = Operators::NEWEST_OPSET;
        ensure!(to <= newest, PipelineError(format!("the newest opset is {newest}, not {to}")));
        fit(cx, to)?;
        use_oldest_ir_version(cx.module_mut());
        Ok(())
    }
}

/// Converts the model to this opset, or fails.
pub(crate) fn fit(cx: &mut Context, to: i64) -> Result<()> {
    match cx.module().opset() {
        0 => cx.module_mut().set_opset("", to),
        from if from >= to => lower(cx, to)?,
        _ => {
            InlineFunctions.run(cx)?;
            DeadCode.run(cx)?;
            if let Some(reason) = raise(cx, to, Barriers::OfOnnx)? {
                bail!(Unconvertible(reason));
            }
        }
    }
    Ok(())
}
