//! Inputs to run a model on: the user's own, completed by seeded ones that the graph accepts.

mod elements;
mod generator;
mod given;
mod real;
mod roles;
mod search;
mod wishes;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use surgec_ir::Module;
use thiserror::Error;

use self::generator::Generator;
use self::search::Search;
use super::interpreter::RunError;
use super::observer::Observer;
use super::parallel::fold_in_order;
use super::session::{Feed, Session, describe_feed};
use crate::infer::Facts;
use crate::operator::{Budget, Operators};
use crate::view::View;

/// Why a model could not be run on its samples.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct SampleError(pub(super) String);

type Stream = Box<dyn Iterator<Item = Result<Feed, SampleError>>>;

/// What to run a model on. Whatever it leaves open is generated, so the default serves most models.
///
/// A given sample may leave inputs out. An array that holds several samples along its first axis counts as that many.
#[derive(Clone, Default)]
pub struct Samples {
    /// Starts the user's samples afresh.
    source: Option<Arc<dyn Fn() -> Stream + Send + Sync>>,
    shapes: Vec<(String, Vec<i64>)>,
    dims: Vec<(String, i64)>,
    seed: u64,
}

/// How many samples to generate if none are given. A number converts to it.
#[derive(Clone, Copy, Debug)]
pub struct SampleCount {
    ordinary: usize,
    /// If stressing samples are wanted too, how many times larger than ordinary their floats are.
    stress: Option<f32>,
}

impl From<usize> for SampleCount {
    fn from(ordinary: usize) -> Self {
        Self { ordinary, stress: None }
    }
}

impl SampleCount {
    /// Three ordinary samples, then stressing ones: one for a large model, and more for a small one.
    pub(super) fn thorough(spread: f32) -> Self {
        Self { ordinary: wishes::ORDINARY_VARIANTS, stress: Some(spread) }
    }
}

/// Inputs, with what a model gave on them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// The inputs, without those that keep their defaults.
    pub inputs: Feed,
    /// The outputs, in order.
    pub outputs: Feed,
    /// The seed of the random operators.
    pub seed: u64,
    /// How long the run took.
    pub time: Duration,
    /// Whether the inputs are unusual on purpose: large floats, scattered masks, an empty cache.
    pub(super) is_stressing: bool,
    work: u64,
}

impl Sample {
    fn run(
        session: &Session,
        budget: Budget,
        inputs: &Feed,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<Self, RunError> {
        let start = Instant::now();
        let run = session.run_within(budget, inputs, seed, observer)?;
        let time = start.elapsed();
        Ok(Self { inputs: inputs.clone(), outputs: run.outputs, seed, time, is_stressing: false, work: run.work })
    }
}

/// A sample on its way to a thread. One that had to be searched for has run already.
enum Pending<O> {
    Complete(Feed),
    Ran(Sample, O),
}

impl Samples {
    /// These samples, held in memory.
    pub fn given(samples: impl IntoIterator<Item = Feed>) -> Self {
        let samples: Vec<Feed> = samples.into_iter().collect();
        Self::streamed(move || samples.clone().into_iter().map(Ok::<Feed, SampleError>))
    }

    /// Samples that are read as they are needed. `start` is called for each pass over them, and must give the same ones.
    pub fn streamed<I, E>(start: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: Iterator<Item = Result<Feed, E>> + 'static,
        E: fmt::Display,
    {
        let source =
            move || -> Stream { Box::new(start().map(|feed| feed.map_err(|cause| SampleError(format!("{cause:#}"))))) };
        Self { source: Some(Arc::new(source)), ..Self::default() }
    }

    /// Generates an input in this shape.
    pub fn with_shape(mut self, input: impl Into<String>, shape: &[i64]) -> Self {
        self.shapes.push((input.into(), shape.into()));
        self
    }

    /// Gives a named dim this size.
    pub fn with_dim(mut self, name: impl Into<String>, size: i64) -> Self {
        self.dims.push((name.into(), size));
        self
    }

    /// Sets the seed of generated inputs and of random operators.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Whether no data is given.
    pub fn is_generated(&self) -> bool {
        self.source.is_none()
    }

    /// Fails unless the first given sample fits a module's inputs. Nothing is run.
    #[doc(hidden)]
    pub fn check(&self, module: &Module, operators: &Operators) -> Result<(), SampleError> {
        let Some(source) = &self.source else { return Ok(()) };
        let facts = Facts::infer(module, operators);
        let first = given::fitted(View::new(module, &facts, operators), source()).next();
        first.map_or(Err(no_samples()), |feed| feed.map(drop))
    }

    /// Runs a model on each sample, and returns them all. [`Samples::fold`] needs less memory.
    pub fn collect(&self, session: &Session, count: impl Into<SampleCount>) -> Result<Vec<Sample>, SampleError> {
        let mut samples = Vec::new();
        let keep = |sample| {
            samples.push(sample);
            ControlFlow::Continue(())
        };
        self.fold(session, count, || (), |sample, ()| sample, keep)?;
        Ok(samples)
    }

    /// Runs a model on each sample under a new `observer`, and passes both to `map`, on all threads. `take` gets the
    /// results in the samples' order until it breaks, so they are the same at any number of threads. Only one sample
    /// for each thread is in memory at a time.
    ///
    /// It fails if a given sample does not fit or does not run, or if no sample can be generated.
    pub fn fold<O: Observer + Send, T: Send>(
        &self,
        session: &Session,
        count: impl Into<SampleCount>,
        observer: impl Fn() -> O + Sync,
        map: impl Fn(Sample, O) -> T + Sync,
        mut take: impl FnMut(T) -> ControlFlow<()>,
    ) -> Result<(), SampleError> {
        let facts = Facts::infer(session.module(), session.operators());
        let view = View::new(session.module(), &facts, session.operators());
        let mut search = Search::new(Generator::new(self, session, view), &observer);
        let count = count.into();
        let pending: Box<dyn Iterator<Item = Result<Pending<O>, SampleError>>> = match &self.source {
            Some(source) => Box::new(given::fitted(view, source()).map(|feed| search.complete(feed?))),
            None => Box::new(std::iter::from_fn(|| search.next_generated(count).transpose())),
        };
        let finish = |pending: Result<Pending<O>, SampleError>| match pending? {
            Pending::Ran(sample, observer) => Ok(map(sample, observer)),
            Pending::Complete(inputs) => {
                let mut observer = observer();
                let sample = Sample::run(session, Budget::MODEL, &inputs, self.seed, &mut observer)
                    .map_err(|cause| SampleError(format!("it does not run on {}: {cause}", describe_feed(&inputs))))?;
                Ok(map(sample, observer))
            }
        };
        let mut is_empty = true;
        let end = fold_in_order(pending, finish, |result| {
            is_empty = false;
            match result {
                Ok(result) => take(result).map_break(Ok),
                Err(error) => ControlFlow::Break(Err(error)),
            }
        });
        if is_empty { Err(no_samples()) } else { end.break_value().unwrap_or(Ok(())) }
    }
}

fn no_samples() -> SampleError {
    SampleError("the given data holds no sample".into())
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Samples");
        fields.field("shapes", &self.shapes).field("dims", &self.dims).field("seed", &self.seed).finish_non_exhaustive()
    }
}
