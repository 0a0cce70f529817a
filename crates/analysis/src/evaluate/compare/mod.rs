//! Comparing a model with a reference on the same samples.

mod coverage;
mod expectation;
mod layers;
mod outcome;
mod overflow;
mod recording;

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use surgec_ir::Text;

use self::coverage::BodyCoverage;
pub use self::coverage::UnreachedBody;
use self::expectation::{Agreement, Expectation, Judge};
pub use self::layers::LayerError;
use self::layers::Layers;
pub use self::outcome::{Comparison, Mismatch};
use super::metric::rounding_tolerance;
use super::samples::{Sample, SampleCount, SampleError, Samples};
use super::session::{Session, describe_feed};

/// A deep network amplifies the rounding of FP32 to about a tenth of this.
const USUAL_TOLERANCE: f64 = 1e-3;
/// A model that is allowed this error has 16-bit floats, which large inputs would overflow.
const COARSE_TOLERANCE: f64 = 1e-2;
/// The floats of a stressing sample are this many times larger than ordinary, and pass thresholds such as Relu6's.
const STRESS_SPREAD: f32 = 4.0;
/// How many samples are kept, to run on them the branches that none has taken.
const KEPT_SAMPLES: usize = 4;

/// How to compare two models.
#[derive(Clone, Copy, Debug, Default)]
pub struct CompareOptions {
    tolerance: Option<f64>,
    layers: bool,
    same_types: bool,
}

impl CompareOptions {
    /// The error to allow. The default is 1e-3, or 1e-2 if either model has FP16 tensors and 8e-2 for BF16.
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Whether to measure the error of every tensor that the models share by name too.
    pub fn with_layers(self, layers: bool) -> Self {
        Self { layers, ..self }
    }

    /// Whether an output of another type is a mismatch. By default only its values count.
    pub fn with_same_types(self, same_types: bool) -> Self {
        Self { same_types, ..self }
    }
}

/// What one sample showed.
struct SampleFindings {
    expectation: Expectation,
    coverage: BodyCoverage,
    result: Result<Agreement, expectation::Fault>,
    layers: Option<Layers>,
}

/// Runs both models on the samples and compares their outputs. A branch that no sample takes is run alone.
///
/// It fails if nothing can be said: the reference runs on no sample, or surgec cannot run the model.
pub fn compare(
    reference: &Session,
    model: &Session,
    samples: &Samples,
    options: CompareOptions,
) -> Result<Comparison, SampleError> {
    let of_types = rounding_tolerance(reference.module()).max(rounding_tolerance(model.module()));
    let tolerance = options.tolerance.unwrap_or(of_types.max(USUAL_TOLERANCE));
    let judge = Judge::new(reference, model, tolerance, !options.same_types);
    let is_coarse = tolerance.max(of_types) >= COARSE_TOLERANCE;
    let count = SampleCount::thorough(if is_coarse { 1.0 } else { STRESS_SPREAD });

    let mut progress = RunningComparison::new(tolerance);
    let check = |sample: Sample, coverage| {
        let layers = (options.layers && !sample.is_stressing).then(|| Layers::measure(reference, model, &sample));
        let mut expectation = Expectation::of(sample);
        let result = expectation.check(&judge, reference, model);
        SampleFindings { expectation, coverage, result, layers }
    };
    samples.fold(reference, count, BodyCoverage::default, check, |checked| {
        progress.take(checked, &judge);
        let is_decided = progress.comparison.mismatch.is_some() && !options.layers;
        if is_decided { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if progress.comparison.mismatch.is_none() {
        progress.run_other_branches(&judge, reference, model);
    }
    progress.finish(reference, model)
}

/// A comparison under way.
struct RunningComparison {
    comparison: Comparison,
    coverage: BodyCoverage,
    layers: Layers,
    /// The outputs that had a finite element on some sample.
    telling_outputs: FxHashSet<Text>,
    kept: Vec<Sample>,
}

impl RunningComparison {
    fn new(tolerance: f64) -> Self {
        Self {
            comparison: Comparison::new(tolerance),
            coverage: BodyCoverage::default(),
            layers: Layers::default(),
            telling_outputs: FxHashSet::default(),
            kept: Vec::new(),
        }
    }

    fn take(&mut self, checked: SampleFindings, judge: &Judge) {
        let sample = &checked.expectation.sample;
        self.comparison.note_sample(describe_feed(&sample.inputs));
        self.coverage.merge(checked.coverage);
        checked.layers.into_iter().for_each(|layers| self.layers.merge(layers));
        let telling = sample.outputs.iter().filter(|(_, datum)| !datum.is_blank());
        self.telling_outputs.extend(telling.map(|(name, _)| name.clone()));
        if self.kept.len() < KEPT_SAMPLES && self.coverage.has_bodies() {
            self.kept.push(sample.clone());
        }
        self.note_result(checked.result, checked.expectation, judge);
    }

    fn note_result(&mut self, result: Result<Agreement, expectation::Fault>, expectation: Expectation, judge: &Judge) {
        match result {
            Ok(agreement) => {
                self.coverage.enter(&agreement.bodies);
                self.comparison.note_agreement(&agreement);
            }
            Err(fault) => {
                self.comparison.mismatch.get_or_insert_with(|| Mismatch::new(fault, expectation, judge.clone()));
            }
        }
    }

    fn run_other_branches(&mut self, judge: &Judge, reference: &Session, model: &Session) {
        for sample in std::mem::take(&mut self.kept) {
            let branches = self.coverage.untaken_branches(reference);
            if branches.is_empty() || self.comparison.mismatch.is_some() {
                return;
            }
            let Some(mut expectation) = Expectation::with_other_branches(sample, branches, reference) else { continue };
            let result = expectation.check(judge, reference, model);
            self.note_result(result, expectation, judge);
        }
    }

    fn finish(mut self, reference: &Session, model: &Session) -> Result<Comparison, SampleError> {
        let module = reference.module();
        let outputs = module[module.main()].outputs().iter().map(|output| &output.name);
        let blank = outputs.filter(|name| !self.telling_outputs.contains(*name));
        let comparison = &mut self.comparison;
        comparison.layers = self.layers.ranked(comparison.tolerance);
        match &mut comparison.mismatch {
            Some(mismatch) if mismatch.is_undecided() => return Err(SampleError(mismatch.to_string())),
            Some(mismatch) => mismatch.locate(reference, model),
            None if self.telling_outputs.is_empty() => {
                return Err(SampleError("on each input that was tried, all outputs are empty, NaN or infinite".into()));
            }
            None => {
                comparison.blank_outputs = blank.map(ToString::to_string).collect();
                comparison.unreached = self.coverage.unreached(reference);
            }
        }
        Ok(self.comparison)
    }
}
