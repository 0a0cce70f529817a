//! Comparing a model with a reference on the same samples.

use std::collections::VecDeque;
use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{Datum, Feed, Operators, RunError, Sampler, describe_feed};
use surgec_ir::{ElemType, Module, NodeId, Text};

use super::difference::difference;
use super::runnable::Runnable;
use super::samples::Samples;

const SAMPLES: usize = 3;

/// Operators whose result jumps when an input moves by a rounding error.
const JUMPING: &str = "ArgMax ArgMin Bernoulli Ceil DynamicQuantizeLinear Equal Floor Greater GreaterOrEqual Hardmax \
    Less LessOrEqual Mod NonMaxSuppression NonZero QuantizeLinear Range Round Shrink Sign ThresholdedRelu TopK Unique";

/// A reference model with samples that it runs on, and its results.
pub(crate) struct Comparison<'a> {
    reference: &'a Runnable,
    operators: &'a Operators,
    samples: Vec<(Feed, Feed)>,
    blank: Vec<Text>,
    seed: u64,
    tolerance: f64,
}

/// Two models agree.
pub(crate) struct Agreement {
    samples: Vec<String>,
    /// The outputs that had no finite element to compare.
    blank: Vec<Text>,
    error: f64,
    tolerance: f64,
    near_ties: bool,
}

/// Two models disagree on a sample.
pub(crate) struct Mismatch {
    pub(super) sample: usize,
    /// Whether the model could not be run, for lack of an evaluator.
    pub(super) undecided: bool,
    what: String,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(
        reference: &'a Runnable,
        operators: &'a Operators,
        sampler: &Sampler,
        tolerance: f64,
    ) -> anyhow::Result<Self> {
        let Samples { runs, blank } = Samples::draw(reference, operators, sampler, SAMPLES)?;
        Ok(Self { reference, operators, samples: runs, blank, seed: sampler.seed, tolerance })
    }

    pub(crate) fn check(&self, model: &Runnable) -> Result<Agreement, Mismatch> {
        let samples = self.samples.iter().map(|(feed, _)| describe_feed(feed)).collect();
        let mut agreement =
            Agreement { samples, blank: self.blank.clone(), error: 0.0, tolerance: self.tolerance, near_ties: false };
        for sample in 0..self.samples.len() {
            let (error, near_tie) = self.check_sample(model, sample)?;
            (agreement.error, agreement.near_ties) = (agreement.error.max(error), agreement.near_ties || near_tie);
        }
        Ok(agreement)
    }

    /// The error on one sample, and whether a near-tie had to be set aside.
    pub(super) fn check_sample(&self, model: &Runnable, sample: usize) -> Result<(f64, bool), Mismatch> {
        let mismatch = match self.judge(sample, model.run(self.operators, &self.samples[sample].0, self.seed)) {
            Ok(error) => return Ok((error, false)),
            Err(mismatch) => mismatch,
        };
        let modules = self.reference.stages().iter().chain(model.stages());
        let deciding: FxHashSet<&Text> = modules.flat_map(inputs_of_jumps).collect();
        if deciding.is_empty() || mismatch.undecided {
            return Err(mismatch);
        }
        // Where the input of a jump is as good as the reference's, it gets the reference's bits, so both jump alike.
        let results = self.run_beside(
            model,
            sample,
            |name| deciding.contains(name),
            |_, wanted, got| {
                if self.within_tolerance(&wanted, got).is_ok() {
                    *got = wanted;
                }
            },
        );
        self.judge(sample, results).map(|error| (error, true)).map_err(|_| mismatch)
    }

    /// The first tensor of `model` that differs from the reference's of its name.
    pub(crate) fn first_difference(&self, model: &Runnable, mismatch: &Mismatch) -> Option<String> {
        let mut first = None;
        let _ = self.run_beside(
            model,
            mismatch.sample,
            |name| !name.is_empty(),
            |name, wanted, got| {
                if let (None, Err(how)) = (&first, self.within_tolerance(&wanted, got)) {
                    first = Some(format!("the first tensor that differs is `{name}`, which {how}"));
                }
            },
        );
        first
    }

    /// Runs `model`, and shows `meet` each chosen tensor beside the reference's of that name.
    fn run_beside(
        &self,
        model: &Runnable,
        sample: usize,
        chosen: impl Fn(&Text) -> bool,
        mut meet: impl FnMut(&Text, Datum, &mut Datum),
    ) -> Result<Feed, RunError> {
        let feed = &self.samples[sample].0;
        let mut recorded: FxHashMap<Text, VecDeque<Datum>> = FxHashMap::default();
        self.reference.run_observed(self.operators, feed, self.seed, &mut |name, datum| {
            if chosen(name) {
                recorded.entry(name.clone()).or_default().push_back(datum.clone());
            }
        })?;
        model.run_observed(self.operators, feed, self.seed, &mut |name, datum| {
            if let Some(wanted) = recorded.get_mut(name).and_then(VecDeque::pop_front) {
                meet(name, wanted, datum);
            }
        })
    }

    fn within_tolerance(&self, wanted: &Datum, got: &Datum) -> Result<f64, String> {
        match difference(wanted, got)? {
            error if error <= self.tolerance => Ok(error),
            error => {
                Err(format!("is off by {error:.1e} of its largest value, where {:.0e} is allowed", self.tolerance))
            }
        }
    }

    fn judge(&self, sample: usize, results: Result<Feed, RunError>) -> Result<f64, Mismatch> {
        let (feed, wanted) = &self.samples[sample];
        let mismatch = |what: String, undecided| Mismatch {
            sample,
            undecided,
            what: format!("on {}: {what}", describe_feed(feed)),
        };
        let results = results.map_err(|error| {
            mismatch(
                format!("it does not run: {error}"),
                matches!(error.cause, surgec_analysis::OpError::Unsupported(_)),
            )
        })?;
        let results: FxHashMap<&Text, &Datum> = results.iter().map(|(name, datum)| (name, datum)).collect();
        wanted.iter().try_fold(0.0, |worst: f64, (name, wanted)| {
            let error = results.get(name).ok_or("is missing".into()).and_then(|got| self.within_tolerance(wanted, got));
            Ok(worst.max(error.map_err(|how| mismatch(format!("the output `{name}` {how}"), false))?))
        })
    }
}

fn inputs_of_jumps(module: &Module) -> impl Iterator<Item = &Text> {
    let jumps = |&node: &NodeId| match module[node].kind() {
        "Cast" => !module[node].int("to").and_then(ElemType::from_code).is_some_and(ElemType::is_float),
        "MaxPool" => module[node].output(1).is_some(),
        kind => JUMPING.split_whitespace().any(|jumping| jumping == kind),
    };
    let inputs =
        module.walk(module.main()).into_iter().filter(jumps).flat_map(|node| module[node].inputs().iter().flatten());
    inputs.map(|&input| module[input].name()).filter(|name| !name.is_empty())
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ties = if self.near_ties { ", apart from near-ties that rounding tips" } else { "" };
        write!(f, "the largest error is {:.1e}, where {:.0e} is allowed{ties}", self.error, self.tolerance)?;
        self.samples.iter().try_for_each(|sample| write!(f, "\n  on {sample}"))?;
        self.blank.iter().try_for_each(|name| write!(f, "\n  but the output `{name}` was only empty, NaN or infinite"))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}
