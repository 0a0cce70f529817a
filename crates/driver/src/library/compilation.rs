//! A whole compilation. It holds the arguments of the main command, and runs the same job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use surgec_analysis::Samples;

use super::compiled::Compiled;
use super::model::Model;
use crate::cli::CompileArgs;
use crate::debugging::Progress;
use crate::job::Job;
use crate::pipelines;

/// What the main command does, with methods for its flags. It writes no file unless it is given one.
///
/// ```
/// use surgec::{Compilation, Model};
///
/// let text = r#"<ir_version: 8, opset_import: ["": 18]> g (float[N] x) => (float[N] y) { t = Identity(x) y = Relu(t) }"#;
/// let compiled = Compilation::new("tensorrt").target("tensorrt-rtx").dim("N", 4).verify().run(Model::parse(text)?)?;
/// assert_eq!(compiled.model().nodes().len(), 1);
/// assert_eq!(compiled.report()?.json()["verdict"]["accepted"], "whole");
/// # surgec::anyhow::Ok(())
/// ```
#[must_use]
pub struct Compilation {
    pub(super) args: CompileArgs,
    /// A pipeline that is given in place, and not by name.
    document: Option<Value>,
    samples: Samples,
    calibration: Option<Samples>,
}

impl Compilation {
    /// Runs a built-in pipeline such as `simplify`, a pipeline file, or one pass.
    pub fn new(pipeline: &str) -> Self {
        Self {
            args: CompileArgs { pipeline: pipeline.into(), ..CompileArgs::default() },
            document: None,
            samples: Samples::default(),
            calibration: None,
        }
    }

    /// Runs the pipeline that a file with this content would describe.
    pub fn of_json(pipeline: Value) -> Self {
        Self { document: Some(pipeline), ..Self::new("") }
    }

    /// Replaces the pipeline's target with a built-in one, or a file.
    pub fn target(mut self, target: &str) -> Self {
        self.args.target = Some(target.into());
        self
    }

    /// Converts the result to this opset, newer or older, and to the oldest IR version that serves.
    pub fn opset(mut self, opset: i64) -> Self {
        self.args.opset = Some(opset);
        self
    }

    /// Pins a named dim.
    pub fn dim(mut self, name: &str, size: u32) -> Self {
        self.args.pins.dim.push((name.into(), size.into()));
        self
    }

    /// Pins the shape of an input, or replaces the one that it has.
    pub fn input_shape(mut self, name: &str, shape: &[u32]) -> Self {
        self.args.pins.input_shape.push((name.into(), shape.iter().map(|&size| size.into()).collect()));
        self
    }

    /// Sets `PASS.OPTION` in each run of that pass, or `float` in all passes.
    pub fn set(mut self, option: &str, value: impl Into<Value>) -> Self {
        self.args.set.push(match value.into() {
            Value::String(word) if !option.contains('.') => format!("{option}={word}"),
            value => format!("{option}={value}"),
        });
        self
    }

    /// Leaves out a pass or a rule.
    pub fn skip(mut self, name: &str) -> Self {
        self.args.skip.push(name.into());
        self
    }

    /// Ends the pipeline after the first run of a pass.
    pub fn stop_after(mut self, pass: &str) -> Self {
        self.args.stop_after = Some(pass.into());
        self
    }

    /// Leaves a node as it is, named by its own name or that of an output.
    pub fn protect(mut self, node: &str) -> Self {
        self.args.protect.push(node.into());
        self
    }

    /// Runs the model before and after. A mismatch is an error that names the pass and the rewrite.
    pub fn verify(mut self) -> Self {
        self.args.verification.verify = true;
        self
    }

    /// The error that [`Compilation::verify`] allows, in place of what the passes call for.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.args.verification.tolerance.share = Some(tolerance);
        self
    }

    /// What verification, and passes that measure, run the model on.
    pub fn samples(self, samples: Samples) -> Self {
        Self { samples, ..self }
    }

    /// Real inputs to calibrate quantization on. They also stand in for [`Compilation::samples`] if those give no data.
    pub fn calibrate(self, samples: Samples) -> Self {
        Self { calibration: Some(samples), ..self }
    }

    /// Writes the model to this file and, if it is split, its parts beside it. The verdict's commands name these.
    pub fn output(mut self, path: impl Into<PathBuf>) -> Self {
        self.args.output = Some(path.into());
        self
    }

    /// Writes a report: `.json`, `.csv`, `.txt` or `.html`.
    pub fn report(mut self, path: impl Into<PathBuf>) -> Self {
        self.args.report.push(path.into());
        self
    }

    /// Writes the model into this folder after each pass that changes it.
    pub fn dump_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.args.debugging.dump_dir = Some(folder.into());
        self
    }

    /// Compiles a model, with its passes and operators. To keep the model too, give a clone: that shares the weights.
    pub fn run(mut self, model: Model) -> Result<Compiled> {
        let tolerance = self.args.verification.tolerance.share;
        ensure!(tolerance.is_none_or(|tolerance| tolerance >= 0.0), "the tolerance must be 0 or more");
        let registry = model.registry.clone();
        let mut module = model.into_finished()?;
        self.args.model = Some(module.info().source.clone().unwrap_or_else(|| "model".into()));
        let args = &self.args;
        crate::job::check_arguments(args)?;
        let pipeline = match &self.document {
            Some(document) => pipelines::parse(&format!("{document:#}"), Path::new("pipeline"), &registry)?,
            None => pipelines::load(&args.pipeline, &registry)?,
        };
        let mut job = Job::new(args, &registry, pipeline)?;
        job.wants_census = true;
        job.wants_examples = true;
        job.prepare(&mut module)?;
        self.samples.check(&module, registry.operators()).context("the samples")?;
        if let Some(calibration) = &self.calibration {
            calibration.check(&module, registry.operators()).context("the calibration samples")?;
        }
        job.samples = self.calibration.clone().filter(|_| self.samples.is_generated()).unwrap_or(self.samples);
        job.calibration = self.calibration;
        let output = args.output.as_deref();
        let write = |job: &Job, module: &_, outcome: &_| job.save(module, outcome, output);
        let compiled = job.compile(module, output, &mut Progress::new(false), write);
        match compiled {
            Err(error) if error.is::<surgec_passes::PassError>() => Err(error).context(job.model.display().to_string()),
            other => other,
        }
    }
}
