//! The user's samples, and which of them are held back.

use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::Result;
use surgec_analysis::{Feed, Operators, RunError, Samples};
use surgec_ir::Module;

use crate::framework::{Context, Unconvertible};

/// The first sample that is held back. With fewer samples, none can be spared.
const FIRST_HELD_BACK: usize = 3;
/// One in this many samples is held back.
const HELD_BACK_STEP: usize = 8;
/// They stay in memory, so there are no more than this.
const MOST_HELD_BACK: usize = 8;

/// What a run gives to the passes that calibrate.
#[derive(Clone, Default)]
pub struct Calibration {
    samples: Option<Samples>,
    progress: Option<Rc<dyn Fn(String)>>,
}

impl Calibration {
    /// `progress` is told what the work at hand is.
    pub fn new(samples: Option<Samples>, progress: impl Fn(String) + 'static) -> Self {
        Self { samples: samples.filter(|samples| !samples.is_generated()), progress: Some(Rc::new(progress)) }
    }

    pub(super) fn of(cx: &mut Context) -> Self {
        cx.outcome().get::<Self>().cloned().unwrap_or_default()
    }

    pub(super) fn has_samples(&self) -> bool {
        self.samples.is_some()
    }

    pub(super) fn show(&self, work: String) {
        tracing::debug!("{work}");
        if let Some(progress) = &self.progress {
            progress(work);
        }
    }

    /// Passes each sample to `map`, on all threads. `take` gets the results in order until it breaks.
    pub(super) fn fold<T: Send>(
        &self,
        module: &Module,
        operators: &Operators,
        map: impl Fn(Role, &Feed) -> Result<T, RunError> + Sync,
        mut take: impl FnMut(Role, T) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some(samples) = &self.samples else { return Ok(()) };
        let map = |index: usize, feed: &Feed| Ok((Role { index }, map(Role { index }, feed)?));
        let take = |(role, result): (Role, T)| {
            self.show(format!("calibrating on sample {}", role.index + 1));
            take(role, result)
        };
        samples.fold_real(module, operators, map, take).map_err(refusal)
    }
}

/// The error for data that cannot be used.
pub(super) fn refusal(cause: impl std::fmt::Display) -> anyhow::Error {
    Unconvertible(format!("cannot calibrate: {cause}")).into()
}

/// What a sample is used for. That depends only on its place, so the stream is read once.
#[derive(Clone, Copy)]
pub(super) struct Role {
    index: usize,
}

impl Role {
    /// Whether nothing is fitted to it.
    pub(super) fn is_held_back(self) -> bool {
        self.index % HELD_BACK_STEP == FIRST_HELD_BACK && self.index / HELD_BACK_STEP < MOST_HELD_BACK
    }

    /// Whether errors are measured on it. The first samples stand in until one is held back.
    pub(super) fn judges(self) -> bool {
        self.is_held_back() || self.index < FIRST_HELD_BACK
    }

    /// Whether it takes the place of those that stood in.
    pub(super) fn is_first_held_back(self) -> bool {
        self.index == FIRST_HELD_BACK
    }

    /// The half of the samples that it belongs to.
    pub(super) fn half(self) -> usize {
        self.index % 2
    }
}

/// How many samples had each role.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(super) struct SampleCounts {
    pub(super) calibration_samples: usize,
    pub(super) held_back_samples: usize,
}

impl SampleCounts {
    pub(super) fn add(&mut self, role: Role) {
        if role.is_held_back() {
            self.held_back_samples += 1;
        } else {
            self.calibration_samples += 1;
        }
    }
}
