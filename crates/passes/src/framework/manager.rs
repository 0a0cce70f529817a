use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use surgec_analysis::{Operators, TargetError};
use surgec_ir::Module;
use thiserror::Error;

use super::context::{CachedFacts, Context};
use super::effect::Effect;
use super::instrument::{Instrument, PassRun};
use super::outcome::Outcome;
use super::pipeline::{Entry, Pipeline, Step};
use super::pipeline_error::PipelineError;
use super::settings::Settings;

/// A pass that failed or panicked, or an instrument that objected to it.
#[derive(Debug, Error)]
#[error("the pass `{pass}` failed: {cause:#}")]
#[non_exhaustive]
pub struct PassError {
    pub pass: &'static str,
    /// How many passes ran before it.
    pub index: usize,
    pub cause: anyhow::Error,
    /// A pipeline of that pass alone, with its options.
    pub pipeline: Box<serde_json::Value>,
}

/// A model that has no form in the opset that was asked for. The message says all, so it needs no reproducer.
#[derive(Debug, Error)]
#[error("{0}")]
pub(crate) struct Unconvertible(pub(crate) String);

impl PassError {
    /// Whether the pass did its job in refusing the model.
    pub fn is_refusal(&self) -> bool {
        self.cause.is::<Unconvertible>()
    }

    /// Whether the pass's options are at fault. A list of operators can be judged only once the model's own are known.
    pub fn is_misuse(&self) -> bool {
        self.cause.is::<PipelineError>() || self.cause.is::<TargetError>()
    }
}

/// Runs a pipeline once.
pub struct Manager<'a> {
    pipeline: &'a Pipeline,
    operators: &'a Operators,
    settings: Settings,
    instruments: Vec<&'a mut dyn Instrument>,
    outcome: Outcome,
    cache: Option<CachedFacts>,
    runs: usize,
    pass_limit: usize,
}

impl<'a> Manager<'a> {
    /// A manager without instruments.
    pub fn new(pipeline: &'a Pipeline, operators: &'a Operators) -> Self {
        let (settings, outcome) = (pipeline.settings.clone(), Outcome::default());
        Self {
            pipeline,
            operators,
            settings,
            instruments: Vec::new(),
            outcome,
            cache: None,
            runs: 0,
            pass_limit: usize::MAX,
        }
    }

    /// Adds an instrument.
    pub fn instrument(mut self, instrument: &'a mut dyn Instrument) -> Self {
        self.instruments.push(instrument);
        self
    }

    /// Ends the run after this many rewrites.
    pub fn rewrite_limit(mut self, limit: u64) -> Self {
        self.settings.rewrite_limit = Some(limit);
        self
    }

    /// Ends the run after this many passes, which must be one or more.
    pub fn pass_limit(mut self, limit: usize) -> Self {
        self.pass_limit = limit;
        self
    }

    /// Keeps the first rewrite of each rule, before and after.
    pub fn keeping_examples(mut self) -> Self {
        self.outcome.collector = Some(Default::default());
        self
    }

    /// Hands the passes something that they find with [`Outcome::get`], such as sample inputs.
    pub fn provide<T: std::any::Any>(mut self, product: T) -> Self {
        self.outcome.publish(product);
        self
    }

    /// Runs the passes on a module.
    pub fn run(mut self, module: &mut Module) -> Result<Outcome, PassError> {
        let is_complete = self.entries(&self.pipeline.entries, module)?.is_continue();
        // A model that surgec leaves alone keeps its opset.
        match self.settings.opset.filter(|&wanted| is_complete && wanted != module.opset()) {
            Some(wanted) => Err(PassError {
                pass: Pipeline::CONVERSION,
                index: self.runs,
                cause: Unconvertible(format!("the result has opset {}, not {wanted}", module.opset())).into(),
                pipeline: Box::default(),
            }),
            None => Ok(self.outcome),
        }
    }

    fn entries(&mut self, entries: &[Entry], module: &mut Module) -> Result<ControlFlow<()>, PassError> {
        for entry in entries {
            let flow = match entry {
                Entry::Pass(step) => self.step(step, module)?,
                Entry::Repeat { entries, at_most } => self.repeat(entries, *at_most, module)?,
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn repeat(&mut self, entries: &[Entry], at_most: u32, module: &mut Module) -> Result<ControlFlow<()>, PassError> {
        for _ in 0..at_most {
            // The last round must see what a second run on the output would see.
            self.cache.take_if(|cached| cached.patched);
            let before = module.revision();
            let flow = self.entries(entries, module)?;
            if flow.is_break() || module.revision() == before {
                return Ok(flow);
            }
        }
        tracing::info!("a group was still changing the graph after {at_most} rounds");
        Ok(ControlFlow::Continue(()))
    }

    fn step(&mut self, step: &Step, module: &mut Module) -> Result<ControlFlow<()>, PassError> {
        let (effect, index) = (step.pass.effect(), self.runs);
        match reason_to_leave_alone(module).filter(|_| (Effect::Exact..=Effect::Lossy).contains(&effect)) {
            Some(reason) if self.outcome.get::<LeftAlone>().is_none() => {
                tracing::warn!("{reason}");
                self.outcome.publish(LeftAlone);
            }
            Some(_) => {}
            None => self.observed(step, module).map_err(|cause| PassError {
                pass: step.name,
                index,
                cause,
                pipeline: Box::new(self.pipeline.only(step)),
            })?,
        }
        let spent = self.settings.rewrite_limit.is_some_and(|limit| self.outcome.rewrites >= limit);
        let last = spent || self.runs >= self.pass_limit || self.settings.stop_after.as_deref() == Some(step.name);
        Ok(if last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn observed(&mut self, step: &Step, module: &mut Module) -> anyhow::Result<()> {
        let (effect, before) = (step.pass.effect(), module.revision());
        let rewrites = self.outcome.rewrites..self.outcome.rewrites;
        let mut run =
            PassRun { name: step.name, effect, index: self.runs, changed: false, fired: Default::default(), rewrites };
        self.runs += 1;
        surgec_ir::interrupt::checkpoint();
        self.instruments.iter_mut().try_for_each(|instrument| instrument.before(&run, module))?;
        let mut cx = Context {
            module,
            operators: self.operators,
            settings: &self.settings,
            outcome: &mut self.outcome,
            cache: &mut self.cache,
            effect,
            float: step.float.unwrap_or(self.settings.float),
            fired: Default::default(),
        };
        catch_unwind(AssertUnwindSafe(|| step.pass.run(&mut cx))).unwrap_or_else(|panic| {
            let panic = surgec_ir::interrupt::unless_stopped(panic);
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(anyhow::anyhow!("it panicked: {}", message.unwrap_or("no message")))
        })?;
        cx.settle_example();
        // A pass may find that what it did costs more than it usually does.
        (run.effect, run.fired, run.changed) = (cx.effect, cx.fired, cx.module.revision() != before);
        run.rewrites.end = self.outcome.rewrites;
        self.instruments.iter_mut().rev().try_for_each(|instrument| instrument.after(&run, module))
    }
}

/// Marks that the user has been told why nothing is rewritten.
struct LeftAlone;

fn reason_to_leave_alone(module: &Module) -> Option<String> {
    let (oldest, newest) = (Operators::OLDEST_OPSET, Operators::NEWEST_OPSET);
    match module.info().opsets.get("") {
        Some(opset) if !(oldest..=newest).contains(&opset) => {
            Some(format!("the model has opset {opset}, and surgec knows {oldest} to {newest}: it is passed through unchanged"))
        }
        _ if !module.info().training_info.is_empty() => Some(
            "the model's training_info refers to its tensors, so it is passed through unchanged; `strip-training` removes that"
                .into(),
        ),
        _ => module.functions().iter().find(|function| function.has_opaque_default()).map(|function| {
            format!("surgec cannot see into a default of the function {}, so the model is passed through unchanged", function.op)
        }),
    }
}
