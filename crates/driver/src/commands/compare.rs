//! `surgec compare`: runs two models on the same inputs.

use std::io::Write;

use anyhow::{Context, bail};
use surgec_passes::{Effect, Registry};

use crate::cli::CompareArgs;
use crate::data;
use crate::verify::{Comparison, Runnable, tolerance_for};

pub(crate) fn run(args: &CompareArgs, registry: &Registry) -> anyhow::Result<()> {
    let (reference, model) = (Runnable::open(&args.reference)?, Runnable::open(&args.model)?);
    let sampler = data::sampler(&args.samples, &args.sizes, reference.interface())?;
    let usual = || {
        [&reference, &model]
            .map(|each| tolerance_for(Effect::Rounding, each.interface()))
            .into_iter()
            .fold(0.0, f64::max)
    };
    let comparison =
        Comparison::new(&reference, registry.operators(), &sampler, args.tolerance.share.unwrap_or_else(usual))
            .with_context(|| format!("not compared: {}", args.reference.display()))?;
    match comparison.check(&model) {
        Ok(agreement) => Ok(writeln!(std::io::stdout(), "Same: {agreement}")?),
        Err(mismatch) => {
            let first =
                comparison.first_difference(&model, &mismatch).map_or(String::new(), |first| format!("\n  {first}"));
            bail!("{} differs {mismatch}{first}", args.model.display())
        }
    }
}
