//! `--verify`: an instrument that keeps what a comparison after the pipeline needs.

use anyhow::{anyhow, bail};
use surgec_ir::Module;
use surgec_passes::{Effect, Instrument, PassRun};

use super::blame::{Culprits, Edit};
use super::comparison::Comparison;
use super::difference::tolerance_for;
use super::runnable::Runnable;
use crate::job::Job;

pub(crate) struct Verification {
    input: Module,
    /// The last pass that changed the model's meaning, and the model after it.
    baseline: Option<(&'static str, Module)>,
    /// The passes since then that edited the graph.
    edits: Vec<Edit>,
    effect: Effect,
}

impl Instrument for Verification {
    fn after(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        let rewrites = run.rewrites.clone();
        if run.effect == Effect::Meaning && (run.changed || !rewrites.is_empty()) {
            (self.baseline, self.edits, self.effect) = (Some((run.name, module.clone())), Vec::new(), Effect::Exact);
        } else if run.changed {
            self.effect = self.effect.max(run.effect);
            self.edits.push(Edit { pass: run.name, index: run.index, rewrites });
        }
        Ok(())
    }
}

impl Verification {
    pub(crate) fn new(input: &Module) -> Self {
        Self { input: input.clone(), baseline: None, edits: Vec::new(), effect: Effect::Exact }
    }

    /// Compares the result with the baseline, and says how that went. An error names the pass and the rewrite that
    /// are to blame.
    pub(crate) fn conclude(self, job: &Job, result: &Runnable) -> anyhow::Result<String> {
        let (surgery, baseline) = self.baseline.unzip();
        let reference = Runnable::whole(baseline.unwrap_or_else(|| self.input.clone()));
        let tolerance =
            job.args.verification.tolerance.share.unwrap_or_else(|| tolerance_for(self.effect, result.interface()));
        let comparison =
            Comparison::new(&reference, job.registry.operators(), &job.sampler, tolerance).map_err(|cause| {
                anyhow!("not verified: {cause}\n--input, --sample-shape and --sample-dim say what to run the model on")
            })?;
        let mismatch = match comparison.check(result) {
            Ok(agreement) => {
                let is_untouched = self.edits.is_empty() && result.stages().len() == 1;
                return Ok(match surgery {
                    None => format!("Verified: {agreement}"),
                    Some(pass) if is_untouched => {
                        format!(
                            "The result runs, but there is nothing to compare it with: `{pass}` changes its meaning."
                        )
                    }
                    Some(pass) => format!("Verified after `{pass}`, which changes the model's meaning: {agreement}"),
                });
            }
            Err(mismatch) if mismatch.undecided => bail!("not verified: {mismatch}"),
            Err(mismatch) => mismatch,
        };
        let blame =
            Culprits { job, input: &self.input, comparison: &comparison, mismatch: &mismatch }.find(&self.edits)?;
        bail!("the results differ {mismatch}\n{blame}\nNo model was written.")
    }
}
