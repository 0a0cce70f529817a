//! What the reference gives on one sample, and whether a model gives the same.
//!
//! The first look is strict and costs nothing. Only if it finds fault is the reference run again, to learn what may
//! excuse that: an overflow, a result that is small by cancellation, or a near-tie that rounding tips.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Array, GraphId, Text};

use super::COARSE_TOLERANCE;
use super::coverage::holder;
use super::overflow::Overflows;
use super::recording::{Key, OtherBranches, Place, Recorder, Recording};
use crate::evaluate::interpreter::RunError;
use crate::evaluate::metric::{Difference, Metric};
use crate::evaluate::samples::Sample;
use crate::evaluate::sensitivity::{Disturbance, Sensitivity};
use crate::evaluate::session::{Feed, Session};
use crate::fact::Datum;
use crate::operator::OpError;

/// Numbers that become whole ones, and differ by this much, do not merely lie on two sides of a tie.
const PART_OF_A_STEP: f64 = 0.25;
/// They may still differ by this share of their size, which a few dozen roundings explain.
const ROUNDINGS: f64 = 1e-5;

/// What holds for all samples of a comparison.
#[derive(Clone)]
pub(super) struct Judge {
    pub(super) tolerance: f64,
    across_types: bool,
    /// The names of the tensors that a discontinuous operator reads, in either model.
    deciding: Arc<FxHashSet<Text>>,
    /// Those of them that are rounded to whole numbers.
    stepped: Arc<FxHashSet<Text>>,
}

impl Judge {
    pub(super) fn new(reference: &Session, model: &Session, tolerance: f64, across_types: bool) -> Self {
        let (mut deciding, mut stepped) = (FxHashSet::default(), FxHashSet::default());
        for module in reference.stages().chain(model.stages()) {
            let nodes = module.walk(module.main()).into_iter();
            for node in nodes.filter(|&node| reference.operators().is_discontinuous(module, node)) {
                let inputs = module[node].inputs().iter().flatten();
                let names = inputs.map(|&input| module[input].name()).filter(|name| !name.is_empty()).cloned();
                if matches!(module[node].kind(), "Floor" | "Ceil" | "Round" | "Cast") {
                    stepped.extend(names.clone());
                }
                deciding.extend(names);
            }
        }
        Self { tolerance, across_types, deciding: Arc::new(deciding), stepped: Arc::new(stepped) }
    }

    /// Whether a tensor that becomes whole numbers has moved too far to tip only ties. Half a pixel is a small share
    /// of an image, but changes every other index. In 16 bits, rounding alone moves it that far.
    fn misses_a_step(&self, key: &Key, wanted: &Array, got: &Array) -> bool {
        if self.tolerance >= COARSE_TOLERANCE || !self.stepped.contains(&key.name) {
            return false;
        }
        let (Ok(wanted), Ok(got)) = (wanted.values::<f64>(), got.values::<f64>()) else { return false };
        let largest = wanted.iter().filter(|want| want.is_finite()).fold(0.0, |largest, want| want.abs().max(largest));
        let allowed = PART_OF_A_STEP.max(ROUNDINGS * largest);
        wanted.iter().zip(got.iter()).any(|(want, have)| (want - have).abs() > allowed)
    }
}

#[derive(Default)]
pub(super) struct Agreement {
    pub(super) difference: Difference,
    pub(super) has_near_ties: bool,
    /// The bodies that were run alone and compared.
    pub(super) bodies: Vec<GraphId>,
}

pub(super) struct Fault {
    pub(super) what: String,
    /// Whether the model could not be run, for lack of an evaluator.
    pub(super) is_undecided: bool,
}

impl Fault {
    fn of_run(subject: &str, error: &RunError) -> Self {
        let is_undecided = matches!(error.cause, OpError::Unsupported(_));
        Self { what: format!("{subject} does not run: {error}"), is_undecided }
    }
}

/// What more runs of the reference have shown.
struct Excuses {
    /// With the inputs of the discontinuous operators.
    recording: Recording,
    sensitivities: FxHashMap<Key, Sensitivity>,
    overflowed: FxHashSet<Text>,
}

pub(super) struct Expectation {
    pub(super) sample: Sample,
    recording: Recording,
    reference_branches: OtherBranches,
    model_branches: OtherBranches,
    excuses: Option<Excuses>,
}

fn record(session: &Session, inputs: &Feed, seed: u64, mut recorder: Recorder) -> Result<Recording, RunError> {
    let outputs = session.observe(inputs, seed, &mut recorder)?;
    recorder.recording.add_outputs(outputs);
    Ok(recorder.recording)
}

impl Expectation {
    pub(super) fn of(sample: Sample) -> Self {
        let mut recording = Recording::default();
        recording.add_outputs(sample.outputs.clone());
        let (reference_branches, model_branches) = Default::default();
        Self { sample, recording, reference_branches, model_branches, excuses: None }
    }

    /// Also expects what these branches give where they are not taken. `None` if none of them runs on the sample.
    pub(super) fn with_other_branches(
        sample: Sample,
        branches: FxHashSet<GraphId>,
        reference: &Session,
    ) -> Option<Self> {
        let reference_branches = OtherBranches::Bodies(branches);
        let recording = record(reference, &sample.inputs, sample.seed, Recorder::new(&reference_branches)).ok()?;
        let runs = recording.branches.iter();
        let names = runs.clone().flat_map(|run| &run.results).map(|key| key.name.clone()).collect();
        let has_run = runs.into_iter().any(|run| run.failure.is_none());
        let model_branches = OtherBranches::Giving(names);
        has_run.then_some(Self { sample, recording, reference_branches, model_branches, excuses: None })
    }

    pub(super) fn check(&mut self, judge: &Judge, reference: &Session, model: &Session) -> Result<Agreement, Fault> {
        let inputs =
            if judge.across_types { model.in_declared_types(&self.sample.inputs) } else { self.sample.inputs.clone() };
        let got = record(model, &inputs, self.sample.seed, Recorder::new(&self.model_branches));
        let fault = match self.judge(judge, reference, &got) {
            Err(fault) if !fault.is_undecided => fault,
            verdict => return verdict,
        };
        if self.excuses.is_none() {
            self.excuses = self.find_excuses(judge, reference);
        }
        let Some(excuses) = &self.excuses else { return Err(fault) };
        let fault = match self.judge(judge, reference, &got) {
            Err(fault) if !judge.deciding.is_empty() => fault,
            verdict => return verdict,
        };
        // Where the input of a jump is as good as the reference's, it gets the reference's bits, so both jump alike.
        let pin = |key: &Key, got: &Datum| {
            let wanted = excuses.recording.tensors.get(key)?;
            let metric = Metric { across_types: true, ..self.metric(judge, key) };
            metric.difference(wanted, got).ok().filter(|difference| difference.error <= judge.tolerance)?;
            let (wanted, got) = (wanted.as_array()?, got.as_array()?);
            wanted.cast(got.elem()).ok().filter(|_| !judge.misses_a_step(key, wanted, got)).map(Datum::from)
        };
        let recorder = Recorder::new(&self.model_branches).choosing(&judge.deciding).pinning(&pin);
        let pinned = record(model, &inputs, self.sample.seed, recorder);
        let agreement = self.judge(judge, reference, &pinned).map_err(|_| fault)?;
        Ok(Agreement { has_near_ties: true, ..agreement })
    }

    fn find_excuses(&self, judge: &Judge, reference: &Session) -> Option<Excuses> {
        let Sample { inputs, seed, .. } = &self.sample;
        let recorder = || Recorder::new(&self.reference_branches).choosing(&judge.deciding);
        let mut observers = (Overflows::default(), recorder());
        let outputs = reference.observe(inputs, *seed, &mut observers).ok()?;
        let (overflows, Recorder { mut recording, .. }) = observers;
        recording.add_outputs(outputs);

        let mut sensitivities: FxHashMap<Key, Sensitivity> = FxHashMap::default();
        // A disturbance must tip no tie, or the jump would pass for sensitivity.
        let pin = |key: &Key, _: &Datum| recording.tensors.get(key).cloned();
        for disturbance in Disturbance::series(judge.tolerance) {
            let mut observers = (disturbance, recorder().pinning(&pin));
            let Ok(outputs) = reference.observe(inputs, *seed, &mut observers) else { continue };
            let (disturbance, Recorder { recording: mut disturbed, .. }) = observers;
            disturbed.add_outputs(outputs);
            for (key, datum) in disturbed.tensors {
                let Some(wanted) = recording.tensors.get(&key) else { continue };
                sensitivities.entry(key).or_default().absorb(wanted, &datum, &disturbance);
            }
        }
        Some(Excuses { recording, sensitivities, overflowed: overflows.names(reference.module()) })
    }

    fn metric(&self, judge: &Judge, key: &Key) -> Metric<'_> {
        let excuses = self.excuses.as_ref();
        Metric {
            sensitivity: excuses.and_then(|excuses| excuses.sensitivities.get(key)),
            is_stressed: self.sample.is_stressing,
            has_overflowed: excuses.is_some_and(|excuses| excuses.overflowed.contains(&key.name)),
            // The results of an If are inner tensors, which may change type.
            across_types: judge.across_types || key.place != Place::Output,
        }
    }

    fn judge(&self, judge: &Judge, reference: &Session, got: &Result<Recording, RunError>) -> Result<Agreement, Fault> {
        let got = got.as_ref().map_err(|error| Fault::of_run("it", error))?;
        let mut agreement = Agreement::default();
        for key in &self.recording.results {
            let difference = match got.tensors.get(key) {
                Some(got) => self.within_tolerance(judge, key, got),
                None if key.place == Place::Output => Err("is missing".into()),
                None => continue,
            };
            let fault = |how| Fault { what: format!("{} {how}", self.describe(key, reference)), is_undecided: false };
            agreement.difference = agreement.difference.and(difference.map_err(fault)?);
        }
        for run in self.recording.branches.iter().filter(|run| run.failure.is_none()) {
            let Some(own) = got.branches.iter().find(|own| own.results.iter().any(|key| run.results.contains(key)))
            else {
                continue;
            };
            let is_telling = |key: &Key| self.recording.tensors.get(key).is_some_and(|datum| !datum.is_blank());
            match own.failure.as_ref().map(|error| Fault::of_run(&self.describe(&run.results[0], reference), error)) {
                Some(fault) if !fault.is_undecided => return Err(fault),
                None if own.results.iter().any(is_telling) => agreement.bodies.extend(&run.bodies),
                _ => {}
            }
        }
        Ok(agreement)
    }

    fn within_tolerance(&self, judge: &Judge, key: &Key, got: &Datum) -> Result<Difference, String> {
        let difference = self.metric(judge, key).difference(&self.recording.tensors[key], got)?;
        if difference.error <= judge.tolerance {
            Ok(difference)
        } else {
            Err(off_by(difference.error, judge.tolerance))
        }
    }

    fn describe(&self, key: &Key, reference: &Session) -> String {
        let module = reference.module();
        let run = self.recording.branches.iter().find(|run| run.results.contains(key));
        match run.and_then(|run| holder(module, run.bodies[0])) {
            Some((node, branch)) => {
                format!("`{}`, with the {branch} of {} run alone,", key.name, module.describe_node(node))
            }
            None => format!("the output `{}`", key.name),
        }
    }
}

pub(super) fn off_by(error: f64, tolerance: f64) -> String {
    format!("is off by {error:.1e} of its scale, where {tolerance:.0e} is allowed")
}
