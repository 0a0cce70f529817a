//! What a comparison has found, in fields and in words.

use std::fmt;

use serde::Serialize;

use super::coverage::UnreachedBody;
use super::expectation::{Agreement, Expectation, Fault, Judge};
use super::layers::{LayerError, Layers};
use crate::evaluate::session::{Session, describe_feed};

/// How many shapes of samples are listed.
const LISTED_SAMPLES: usize = 8;
/// How many unreached bodies the text lists.
const LISTED_BODIES: usize = 8;

/// The result of [`compare`](super::compare). It prints as the verdict, and serializes as in the report.
#[derive(Serialize)]
pub struct Comparison {
    error: f64,
    pub(super) tolerance: f64,
    sample_count: usize,
    samples: Vec<String>,
    near_ties: bool,
    overflowed_elements: usize,
    branches_run_alone: usize,
    pub(super) blank_outputs: Vec<String>,
    pub(super) unreached: Vec<UnreachedBody>,
    pub(super) mismatch: Option<Mismatch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) layers: Vec<LayerError>,
}

impl Comparison {
    pub(super) fn new(tolerance: f64) -> Self {
        Self {
            error: 0.0,
            tolerance,
            sample_count: 0,
            samples: Vec::new(),
            near_ties: false,
            overflowed_elements: 0,
            branches_run_alone: 0,
            blank_outputs: Vec::new(),
            unreached: Vec::new(),
            mismatch: None,
            layers: Vec::new(),
        }
    }

    pub(super) fn note_sample(&mut self, shapes: String) {
        self.sample_count += 1;
        if self.samples.len() < LISTED_SAMPLES && !self.samples.contains(&shapes) {
            self.samples.push(shapes);
        }
    }

    pub(super) fn note_agreement(&mut self, agreement: &Agreement) {
        self.error = self.error.max(agreement.difference.error);
        self.near_ties |= agreement.has_near_ties;
        self.overflowed_elements += agreement.difference.overflowed;
        self.branches_run_alone += agreement.bodies.iter().collect::<rustc_hash::FxHashSet<_>>().len();
    }

    /// Whether the models agree on every sample.
    pub fn is_same(&self) -> bool {
        self.mismatch.is_none()
    }

    /// Whether every body that can run was compared, and every output had a finite element.
    pub fn is_complete(&self) -> bool {
        self.unreached.is_empty() && self.blank_outputs.is_empty()
    }

    /// Whether some output was empty, NaN or infinite on every sample.
    #[doc(hidden)]
    pub fn has_blank_outputs(&self) -> bool {
        !self.blank_outputs.is_empty()
    }

    /// The largest error on the samples that agree.
    pub fn error(&self) -> f64 {
        self.error
    }

    /// The error that was allowed.
    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }

    /// The tensors that the models share, if they were asked for. Those where the error grows most come first.
    pub fn layers(&self) -> &[LayerError] {
        &self.layers
    }

    /// The first sample on which the models disagree.
    #[doc(hidden)]
    pub fn mismatch_mut(&mut self) -> Option<&mut Mismatch> {
        self.mismatch.as_mut()
    }

    /// The bodies that were not compared.
    #[doc(hidden)]
    pub fn unreached_mut(&mut self) -> &mut [UnreachedBody] {
        &mut self.unreached
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(mismatch) = &self.mismatch {
            write!(f, "{mismatch}")?;
            return mismatch.first_tensor.iter().try_for_each(|first| write!(f, "\n  {first}"));
        }
        let samples = if self.sample_count == 1 { "1 sample".into() } else { format!("{} samples", self.sample_count) };
        write!(f, "the largest error is {:.1e} on {samples}, where {:.0e} is allowed", self.error, self.tolerance)?;
        if self.near_ties {
            write!(f, ", apart from near-ties that rounding tips")?;
        }
        self.samples.iter().try_for_each(|sample| write!(f, "\n  on {sample}"))?;
        if self.branches_run_alone > 0 {
            write!(f, "\n  bodies that no sample reached and that were run alone: {}", self.branches_run_alone)?;
        }
        if self.overflowed_elements > 0 {
            write!(
                f,
                "\n  but {} elements were not compared, since the original overflowed",
                self.overflowed_elements
            )?;
        }
        for name in &self.blank_outputs {
            write!(f, "\n  but the output `{name}` was only empty, NaN or infinite")?;
        }
        for UnreachedBody { body, rewrites, .. } in self.unreached.iter().take(LISTED_BODIES) {
            write!(f, "\n  but {body} never ran")?;
            if !rewrites.is_empty() {
                write!(f, ", so these rewrites in it are unchecked: {}", rewrites.join(", "))?;
            }
        }
        match self.unreached.len().saturating_sub(LISTED_BODIES) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more bodies never ran"),
        }
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Comparison({self})")
    }
}

/// A sample on which two models disagree.
#[derive(Serialize)]
pub struct Mismatch {
    sample: String,
    difference: String,
    first_tensor: Option<String>,
    #[serde(skip)]
    is_undecided: bool,
    #[serde(skip)]
    expectation: Box<Expectation>,
    #[serde(skip)]
    judge: Judge,
}

impl Mismatch {
    pub(super) fn new(fault: Fault, expectation: Expectation, judge: Judge) -> Self {
        Self {
            sample: describe_feed(&expectation.sample.inputs),
            difference: fault.what,
            first_tensor: None,
            is_undecided: fault.is_undecided,
            expectation: Box::new(expectation),
            judge,
        }
    }

    pub(super) fn is_undecided(&self) -> bool {
        self.is_undecided
    }

    /// Whether another model disagrees with the same reference on this sample too.
    pub fn recurs_in(&mut self, reference: &Session, model: &Session) -> bool {
        self.expectation.check(&self.judge, reference, model).is_err()
    }

    /// Finds the first tensor of a model that differs from the reference's of its name.
    pub fn locate(&mut self, reference: &Session, model: &Session) {
        let layers = Layers::measure(reference, model, &self.expectation.sample);
        self.first_tensor = layers.first_difference(self.judge.tolerance);
    }

    /// What [`Mismatch::locate`] found, in words.
    pub fn first_tensor(&self) -> Option<&str> {
        self.first_tensor.as_deref()
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "on {}: {}", self.sample, self.difference)
    }
}
