//! Which layers are quantized in the end: all that can be or, to meet an error budget, all but the worst.

use anyhow::Result;
use surgec_ir::{Module, NodeId};

use super::calibration::{Calibration, SampleCounts, refusal};
use super::judge::{Judge, Measurement};
use super::report::{LayerRow, Reason, Report, Treatment};
use super::requests::Verdict;
use crate::framework::Context;

/// Ranking runs the model once for each layer and sample, so it takes only this many samples.
const RANKING_SAMPLES: usize = 4;
/// An exact result has this many decibels, since JSON has no infinity.
const MOST_DECIBELS: f64 = 200.0;

/// A layer of the float model.
pub(super) struct Candidate {
    pub(super) node: NodeId,
    pub(super) verdict: Verdict,
}

/// A quantized model.
pub(super) struct Built {
    pub(super) module: Module,
    /// One for each candidate.
    pub(super) treatments: Vec<Treatment>,
}

/// What a pass has prepared.
pub(super) struct Selection<'a> {
    pub(super) rule: &'static str,
    pub(super) format: &'static str,
    pub(super) candidates: Vec<Candidate>,
    /// Quantizes the candidates that are marked, in a copy of the model.
    pub(super) build: &'a dyn Fn(&[bool]) -> Result<Built>,
    pub(super) judge: &'a Judge,
    pub(super) counts: SampleCounts,
    pub(super) max_error: Option<f64>,
}

/// A set of layers that has been tried.
struct Trial {
    chosen: Vec<bool>,
    built: Built,
    error: Measurement,
}

impl Trial {
    fn meets(&self, max_error: f64) -> bool {
        self.error.as_ref().is_ok_and(|&error| error <= max_error)
    }
}

impl Selection<'_> {
    /// Puts the quantized model in place of the float one, and reports.
    pub(super) fn conclude(self, cx: &mut Context) -> Result<()> {
        if self.max_error.is_some() && !self.judge.has_signal() {
            return Err(refusal("`max_error` needs an output with floats other than 0"));
        }
        let row = |candidate: &Candidate| LayerRow::new(cx.module(), candidate.node, candidate.verdict.reason());
        let mut layers: Vec<LayerRow> = self.candidates.iter().map(row).collect();
        let all = layers.iter().map(|layer| layer.kept.is_none()).collect();
        let mut trial = self.attempt(cx, all, usize::MAX)?;
        if let Some(max_error) = self.max_error.filter(|&most| !trial.meets(most)) {
            let ranked = self.rank(cx, &mut layers)?;
            trial = self.fewest_in_float(cx, trial, &ranked, max_error)?;
        }
        let mut permitted = trial.chosen.clone();
        for ((candidate, layer), chosen) in self.candidates.iter().zip(&mut layers).zip(&mut permitted) {
            if !*chosen {
                layer.kept.get_or_insert(Reason::ErrorBudget);
            } else if !cx.permit(self.rule, |module| module.describe_node(candidate.node)) {
                *chosen = false;
                layer.kept = Some(Reason::Requested);
            }
        }
        if permitted != trial.chosen {
            trial = self.attempt(cx, permitted, usize::MAX)?;
        }
        let met = self.max_error.map(|most| trial.meets(most));
        layers.iter_mut().zip(trial.built.treatments).for_each(|(layer, treatment)| layer.treatment = treatment);
        let quantized_layers = trial.chosen.iter().filter(|&&chosen| chosen).count();
        if quantized_layers > 0 {
            *cx.module_mut() = trial.built.module;
        }
        let error = trial.error.as_ref().ok().copied().filter(|_| quantized_layers > 0);
        let report = Report {
            format: self.format,
            counts: self.counts,
            error,
            decibels: error.map(|error| (-20.0 * error.log10()).min(MOST_DECIBELS)),
            max_error: self.max_error,
            met,
            quantized_layers,
            kept_layers: layers.len() - quantized_layers,
            layers,
        };
        if met == Some(false) {
            tracing::warn!("the layers that are forced miss `max_error` by themselves");
        }
        cx.outcome().remark(report.remark(trial.error.err().as_deref()));
        cx.outcome().report("quantization", report);
        Ok(())
    }

    fn attempt(&self, cx: &mut Context, chosen: Vec<bool>, most_samples: usize) -> Result<Trial> {
        let built = (self.build)(&chosen)?;
        let error = if !chosen.contains(&true) {
            Ok(0.0)
        } else if self.judge.cases.is_empty() {
            Err("that needs samples, which --calibrate gives".into())
        } else {
            Calibration::of(cx).show("measuring the error".into());
            self.judge.error(&built.module, cx.operators(), most_samples)
        };
        Ok(Trial { chosen, built, error })
    }

    /// The layers that may stay in float, first those that add the most error by themselves.
    fn rank(&self, cx: &mut Context, layers: &mut [LayerRow]) -> Result<Vec<usize>> {
        let count = self.candidates.len();
        let mut ranked: Vec<usize> =
            (0..count).filter(|&index| self.candidates[index].verdict == Verdict::Open).collect();
        for &index in &ranked {
            let alone = (0..count).map(|other| other == index).collect();
            layers[index].output_error = self.attempt(cx, alone, RANKING_SAMPLES)?.error.ok();
        }
        let error = |index: usize| layers[index].output_error.unwrap_or(f64::INFINITY);
        ranked.sort_by(|&a, &b| error(b).total_cmp(&error(a)));
        Ok(ranked)
    }

    /// Bisects for the shortest start of `ranked` that meets the budget when it stays in float. `whole` does not.
    fn fewest_in_float(&self, cx: &mut Context, whole: Trial, ranked: &[usize], max_error: f64) -> Result<Trial> {
        let mut keeping = |count: usize| {
            let mut chosen = whole.chosen.clone();
            ranked[..count].iter().for_each(|&index| chosen[index] = false);
            self.attempt(cx, chosen, usize::MAX)
        };
        let mut too_few = 0;
        let mut enough = ranked.len();
        let mut best = keeping(enough)?;
        while best.meets(max_error) && enough > too_few + 1 {
            let middle = too_few.midpoint(enough);
            let trial = keeping(middle)?;
            if trial.meets(max_error) {
                enough = middle;
                best = trial;
            } else {
                too_few = middle;
            }
        }
        Ok(best)
    }
}
