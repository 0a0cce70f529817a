//! Tries inputs until the model runs on them and its results tell something.

use super::generator::Generator;
use super::wishes::{Attempt, ORDINARY_VARIANTS, Scale, scales};
use super::{Pending, Sample, SampleCount, SampleError};
use crate::evaluate::observer::Observer;
use crate::evaluate::session::{Feed, describe_feed};
use crate::operator::{Budget, OpError};

/// Stressing samples go on up to this many samples in all, while those so far took less than this work together.
const MOST_SAMPLES: usize = 16;
const LITTLE_WORK: u64 = 5_000_000;
/// Large floats may become sizes. So a stressing sample is dropped once it takes this many times the ordinary work.
const STRESS_WORK: u64 = 8;
/// How many runs look for better inputs if some outputs are NaN or infinite throughout, and others are sound.
const RETRIES: usize = 3;

pub(super) struct Search<'a, F> {
    generator: Generator<'a>,
    new_observer: &'a F,
    next_variant: usize,
    /// The generated samples so far.
    found: Vec<Feed>,
    /// The scale of the first of them.
    working_scale: Option<Scale>,
    total_work: u64,
    largest_work: u64,
    first_failure: Option<String>,
}

/// How many outputs have no finite element, and would thus agree with anything.
fn blank_outputs(sample: &Sample) -> usize {
    sample.outputs.iter().filter(|(_, datum)| datum.is_blank()).count()
}

/// An empty output beside a sound one is natural, as when a detector finds nothing.
fn is_telling(sample: &Sample) -> bool {
    let mut blank = sample.outputs.iter().filter(|(_, datum)| datum.is_blank());
    blank_outputs(sample) < sample.outputs.len() && blank.all(|(_, datum)| datum.arrays().iter().all(|a| a.is_empty()))
}

impl<'a, O: Observer, F: Fn() -> O> Search<'a, F> {
    pub(super) fn new(generator: Generator<'a>, new_observer: &'a F) -> Self {
        Self {
            generator,
            new_observer,
            next_variant: 0,
            found: Vec::new(),
            working_scale: None,
            total_work: 0,
            largest_work: 0,
            first_failure: None,
        }
    }

    /// A given sample, with the inputs that it leaves out.
    pub(super) fn complete(&mut self, given: Feed) -> Result<Pending<O>, SampleError> {
        if self.generator.is_complete(&given) {
            return self.generator.fixed_sizes(&given).map(|_| Pending::Complete(given));
        }
        let variant = self.next_variant % 2;
        self.next_variant += 1;
        self.first_failure = None;
        let found = self.find(&given, variant, &scales(variant), None)?;
        found.map(|(sample, observer)| Pending::Ran(sample, observer)).ok_or_else(|| self.failure())
    }

    pub(super) fn next_generated(&mut self, count: SampleCount) -> Result<Option<Pending<O>>, SampleError> {
        loop {
            let variant = self.next_variant;
            self.next_variant += 1;
            let is_worth_more =
                variant == ORDINARY_VARIANTS || (variant < MOST_SAMPLES && self.total_work < LITTLE_WORK);
            let found = match (self.working_scale, count.stress) {
                (None, _) if variant > 0 => return Ok(None),
                _ if variant < count.ordinary => self.find(&Feed::new(), variant, &scales(variant), None)?,
                (Some(scale), Some(_)) if is_worth_more => self.find(&Feed::new(), variant, &[scale], count.stress)?,
                _ => return Ok(None),
            };
            match found {
                Some((sample, observer)) => {
                    self.found.push(sample.inputs.clone());
                    self.total_work = self.total_work.saturating_add(sample.work);
                    self.largest_work = self.largest_work.max(sample.work);
                    return Ok(Some(Pending::Ran(sample, observer)));
                }
                None if self.found.is_empty() => return Err(self.failure()),
                None => {}
            }
        }
    }

    fn failure(&self) -> SampleError {
        let cause = self.first_failure.as_deref().unwrap_or("no sizes fit the inputs");
        SampleError(format!("the model ran on none of the inputs that were tried; {cause}"))
    }

    /// The first attempt whose results tell something, or else the one with the fewest blank outputs.
    fn find(
        &mut self,
        given: &Feed,
        variant: usize,
        scales: &[Scale],
        stress: Option<f32>,
    ) -> Result<Option<(Sample, O)>, SampleError> {
        let fixed = self.generator.fixed_sizes(given)?;
        let attempts = scales
            .iter()
            .flat_map(|&scale| [false, true].map(|is_positive| Attempt { variant, scale, is_positive, stress }));
        let mut tried = Vec::new();
        let mut best: Option<(Sample, O)> = None;
        let mut retries = 0;
        for attempt in attempts {
            let Some(feed) = self.generator.feed(given, &fixed, attempt)? else { continue };
            let layout = (attempt.is_positive, describe_feed(&feed));
            if tried.contains(&layout) || self.found.contains(&feed) {
                continue;
            }
            tried.push(layout);
            let Some((sample, observer)) = self.run(&feed, attempt)? else { continue };
            self.working_scale.get_or_insert(attempt.scale);
            if is_telling(&sample) {
                return Ok(Some((sample, observer)));
            }
            retries += usize::from(blank_outputs(&sample) < sample.outputs.len());
            if best.as_ref().is_none_or(|(best, _)| blank_outputs(&sample) < blank_outputs(best)) {
                best = Some((sample, observer));
            }
            if retries > RETRIES {
                break;
            }
        }
        Ok(best)
    }

    /// `None` if the model refuses these inputs, and an error if surgec cannot run it on any.
    fn run(&mut self, feed: &Feed, attempt: Attempt) -> Result<Option<(Sample, O)>, SampleError> {
        let is_stressing = attempt.stress.is_some();
        let allowed_work = self.largest_work.saturating_mul(STRESS_WORK).saturating_add(LITTLE_WORK);
        let budget = if is_stressing { Budget::MODEL.with_work(allowed_work) } else { Budget::MODEL };
        let mut observer = (self.new_observer)();
        match Sample::run(self.generator.session, budget, feed, self.generator.samples.seed, &mut observer) {
            Ok(sample) => Ok(Some((Sample { is_stressing, ..sample }, observer))),
            Err(error) if matches!(error.cause, OpError::Unsupported(_)) && !is_stressing => {
                Err(SampleError(error.to_string()))
            }
            Err(error) => {
                self.first_failure.get_or_insert_with(|| format!("on {}: {error}", describe_feed(feed)));
                Ok(None)
            }
        }
    }
}
