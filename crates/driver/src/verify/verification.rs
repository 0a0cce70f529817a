//! An instrument that keeps what a comparison after the pipeline needs, and the verdict.

use anyhow::{anyhow, bail};
use serde::Serialize;
use surgec_analysis::{CompareOptions, Comparison, Session, compare, rounding_tolerance};
use surgec_ir::Module;
use surgec_passes::{Effect, Instrument, Outcome, PassRun};

use super::blame::{Culprits, Edit};
use super::bodies::{BodyHistory, Feeders};
use super::runnable::Runnable;
use crate::job::Job;

pub(crate) struct Verification {
    input: Module,
    /// The last pass that changed the model's meaning, and the model after it.
    baseline: Option<(&'static str, Module)>,
    /// The passes since then that edited the graph.
    edits: Vec<Edit>,
    bodies: BodyHistory,
    effect: Effect,
}

/// The report's field `verification`.
#[derive(Serialize)]
struct Findings {
    verdict: Verdict,
    /// The pass that changed the model's meaning. The comparison starts after it.
    after: Option<&'static str>,
    #[serde(flatten)]
    comparison: Comparison,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Verified,
    /// A body that was rewritten never ran, or an output of a changed model showed nothing.
    PartlyVerified,
    /// Nothing changed after the model's meaning did.
    OnlyRun,
}

impl Instrument for Verification {
    fn after(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        if run.effect == Effect::Meaning && (run.changed || !run.rewrites.is_empty()) {
            self.baseline = Some((run.name, module.clone()));
            self.edits.clear();
            self.bodies = BodyHistory::new(module);
            self.effect = Effect::Exact;
        } else if run.changed {
            self.effect = self.effect.max(run.effect);
            self.edits.push(Edit { pass: run.name, index: run.index, rewrites: run.rewrites.clone() });
            self.bodies.note(run, module);
        }
        Ok(())
    }
}

/// The error that passes of this effect may cause. Only a lossy one is excused by the coarse types that it brings.
fn tolerance_for(effect: Effect, original: &Module, result: &Module) -> f64 {
    let of_passes = match effect {
        // Moving data can still change the order of a sum.
        Effect::Annotates | Effect::Exact => 1e-5,
        Effect::Rounding => 1e-3,
        _ => rounding_tolerance(result).max(5e-2),
    };
    rounding_tolerance(original).max(of_passes)
}

impl Verification {
    pub(crate) fn new(input: &Module) -> Self {
        let bodies = BodyHistory::new(input);
        Self { input: input.clone(), baseline: None, edits: Vec::new(), bodies, effect: Effect::Exact }
    }

    /// Compares the result with the baseline, adds the findings to the report, and says how that went. An error names
    /// the pass and the rewrite that are to blame.
    pub(crate) fn conclude(self, job: &Job, module: &Module, outcome: &mut Outcome) -> anyhow::Result<String> {
        let operators = job.registry.operators();
        let original = self.baseline.as_ref().map_or(&self.input, |(_, module)| module);
        let reference = Session::new(original, operators);
        let result = Runnable::result(module, outcome)?;
        let usual = || tolerance_for(self.effect, original, module);
        let options = CompareOptions::default()
            .with_tolerance(job.args.verification.tolerance.share.unwrap_or_else(usual))
            // `convert-precision` changes the types of inputs and outputs on request.
            .with_same_types(self.effect < Effect::Lossy);
        let mut comparison =
            compare(&reference, &result.session(operators), &job.samples, options).map_err(|cause| {
                anyhow!("not verified: {cause}\n--input, --sample-shape and --sample-dim say what to run the model on")
            })?;
        if let Some(mismatch) = comparison.mismatch_mut() {
            let blame = Culprits { job, input: &self.input, reference: &reference, mismatch }.find(&self.edits)?;
            bail!("the results differ {mismatch}\n{blame}\nNo model was written.")
        }

        let after = self.baseline.as_ref().map(|&(pass, _)| pass);
        let is_untouched = self.edits.is_empty() && !result.is_split();
        let mut verdict = if after.is_some() && is_untouched { Verdict::OnlyRun } else { Verdict::Verified };
        if !is_untouched && comparison.has_blank_outputs() {
            verdict = Verdict::PartlyVerified;
        }
        let feeders = Feeders::new(original, comparison.unreached_mut().iter().map(|body| body.graph()).collect());
        for body in comparison.unreached_mut() {
            let mut rewrites = self.bodies.rewrites_in(body.graph(), original, outcome);
            if feeders.have_changed(body.graph(), module) {
                rewrites.push("those of the nodes that only it reads".into());
            }
            if !rewrites.is_empty() {
                verdict = Verdict::PartlyVerified;
            }
            body.set_rewrites(rewrites);
        }
        let findings = Findings { verdict, after, comparison };
        let text = findings.to_string();
        outcome.report("verification", findings);
        Ok(text)
    }
}

impl std::fmt::Display for Findings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let word = match self.verdict {
            Verdict::Verified => "Verified",
            Verdict::PartlyVerified => "Only partly verified",
            Verdict::OnlyRun => {
                let pass = self.after.unwrap_or_default();
                return write!(
                    f,
                    "The result runs, but there is nothing to compare it with: `{pass}` changes its meaning."
                );
            }
        };
        match self.after {
            None => write!(f, "{word}: {}", self.comparison),
            Some(pass) => write!(f, "{word} after `{pass}`, which changes the model's meaning: {}", self.comparison),
        }
    }
}
