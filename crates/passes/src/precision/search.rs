//! The search for a plan whose measured error is small enough.

use surgec_analysis::View;

use super::convert::convert;
use super::measure::{Reference, Trial};
use super::plan::plan;
use super::reason::{Reason, Verdict};
use super::units::Units;

/// Keeping more nodes is worth it only if the error falls to this share of what it was, or below the goal.
const WORTHWHILE: f64 = 0.9;
/// A model with a larger error, that also misses its goal tenfold, computes something else and is never written.
const USELESS_ERROR: f64 = 0.25;

/// A plan that has been tried.
struct Candidate {
    verdicts: Vec<Verdict>,
    plan: Vec<bool>,
    trial: Trial,
}

pub(super) struct Search<'a> {
    pub(super) view: View<'a>,
    pub(super) units: &'a Units,
    pub(super) reference: Reference<'a>,
    pub(super) max_error: f64,
    pub(super) rounds: usize,
}

pub(super) struct Found {
    pub(super) verdicts: Vec<Verdict>,
    pub(super) plan: Vec<bool>,
    /// The error of the best plan after each round. It never rises.
    pub(super) errors: Vec<f64>,
    /// That of the plan that `verdicts` give.
    pub(super) error: f64,
    /// Whether even the best plan was useless, so that only what is forced is converted.
    pub(super) is_abandoned: bool,
}

impl Search<'_> {
    /// Keeps more and more of the nodes that add the most error. A step that does not lower the error is taken back.
    pub(super) fn run(&mut self, verdicts: Vec<Verdict>) -> anyhow::Result<Found> {
        let mut best = self.try_out(verdicts)?;
        if best.trial.error > self.max_error {
            self.reference.measure_sensitivity(self.max_error);
            best = self.try_out(best.verdicts)?;
        }
        let mut errors = vec![best.trial.error];
        for rounds_left in (1..=self.rounds).rev() {
            // Each round moves twice the share of the one before, and the last a half.
            let quota = best.plan.iter().filter(|&&converted| converted).count() >> rounds_left.min(31);
            let mut verdicts = best.verdicts.clone();
            if best.trial.error <= self.max_error || self.move_back(&best, quota.max(1), &mut verdicts) == 0 {
                break;
            }
            let candidate = self.try_out(verdicts)?;
            if self.is_better(&candidate, &best) {
                best = candidate;
            }
            errors.push(best.trial.error);
        }
        let is_abandoned = best.trial.error > USELESS_ERROR.max(10.0 * self.max_error);
        if is_abandoned {
            let keep =
                |&verdict: &Verdict| if verdict == Verdict::Open { Verdict::Keep(Reason::Error) } else { verdict };
            best = self.try_out(best.verdicts.iter().map(keep).collect())?;
        }
        Ok(Found { verdicts: best.verdicts, plan: best.plan, errors, error: best.trial.error, is_abandoned })
    }

    fn is_better(&self, candidate: &Candidate, best: &Candidate) -> bool {
        let error = candidate.trial.error;
        // One overflow hides the next, so keeping its cause is progress although the error is still infinite.
        let is_lower = error <= self.max_error || error <= WORTHWHILE * best.trial.error;
        is_lower && candidate.plan.contains(&true)
    }

    fn try_out(&self, verdicts: Vec<Verdict>) -> anyhow::Result<Candidate> {
        let plan = plan(self.view, self.units, &verdicts);
        let mut trial = Trial::default();
        if plan.contains(&true) || !self.units.interface.is_empty() {
            let mut converted = self.view.module().clone();
            convert(&mut converted, self.units, &plan)?;
            trial = self.reference.try_out(&converted);
        }
        let count = plan.iter().filter(|&&converted| converted).count();
        tracing::debug!("with {count} nodes converted, the error is {:.1e}", trial.error);
        Ok(Candidate { verdicts, plan, trial })
    }

    /// Keeps the worst offenders with the units that feed them, since a node also magnifies the rounding of what it
    /// reads. Gives the number of converted units that it moved, which is about `quota` if there are that many.
    fn move_back(&self, best: &Candidate, quota: usize, verdicts: &mut [Verdict]) -> usize {
        let mut moved = 0;
        for offender in best.trial.offenders(self.units) {
            if moved >= quota {
                break;
            }
            let feeders = self.units.list[offender].inputs().filter_map(|input| self.units.definer(input));
            for unit in feeders.chain([offender]) {
                if verdicts[unit] == Verdict::Open {
                    verdicts[unit] = Verdict::Keep(Reason::Error);
                    moved += usize::from(best.plan[unit]);
                }
            }
        }
        moved
    }
}
