//! Whole compilations, single passes, merges, checks and the command line. Options and findings cross as JSON.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::Value;
use surgec::anyhow::ensure;
use surgec::{Compilation, Model, Outcome, Result, tracing};

use crate::boundary::{detached, guarded};
use crate::core::Core;
use crate::extending::registry;
use crate::running::RawSamples;

/// The arguments of `surgec.compile`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    /// A name, or else `document` has the pipeline.
    pipeline: Option<String>,
    document: String,
    target: Option<String>,
    opset: Option<i64>,
    dims: Vec<(String, u32)>,
    input_shapes: Vec<(String, Vec<u32>)>,
    options: Vec<(String, String)>,
    skip: Vec<String>,
    stop_after: Option<String>,
    protect: Vec<String>,
    verify: bool,
    tolerance: Option<f64>,
    samples: RawSamples,
    calibrate: Option<RawSamples>,
    output: Option<PathBuf>,
    reports: Vec<PathBuf>,
    dump_dir: Option<PathBuf>,
}

impl Options {
    fn into_compilation(self) -> Result<Compilation> {
        let mut job = match &self.pipeline {
            Some(name) => Compilation::new(name),
            None => Compilation::of_json(serde_json::from_str(&self.document)?),
        };
        for (option, value) in &self.options {
            job = job.set(option, serde_json::from_str::<Value>(value)?);
        }
        job = self.target.iter().fold(job, |job, target| job.target(target));
        job = self.opset.into_iter().fold(job, Compilation::opset);
        job = self.dims.iter().fold(job, |job, (name, size)| job.dim(name, *size));
        job = self.input_shapes.iter().fold(job, |job, (name, shape)| job.input_shape(name, shape));
        job = self.skip.iter().fold(job, |job, name| job.skip(name));
        job = self.stop_after.iter().fold(job, |job, pass| job.stop_after(pass));
        job = self.protect.iter().fold(job, |job, node| job.protect(node));
        job = self.tolerance.into_iter().fold(job, Compilation::tolerance);
        job = self.output.into_iter().fold(job, Compilation::output);
        job = self.reports.into_iter().fold(job, Compilation::report);
        job = self.dump_dir.into_iter().fold(job, Compilation::dump_dir);
        job = self.calibrate.map(RawSamples::into_samples).into_iter().fold(job, Compilation::calibrate);
        job = job.samples(self.samples.into_samples());
        Ok(if self.verify { job.verify() } else { job })
    }
}

#[pyclass(module = "surgec._native", frozen)]
pub(crate) struct Report(surgec::Report);

#[pymethods]
impl Report {
    fn json(&self, py: Python) -> PyResult<String> {
        detached(py, || Ok(serde_json::to_string(self.0.json())?))
    }

    fn html(&self, py: Python) -> PyResult<String> {
        detached(py, || self.0.html())
    }

    fn summary(&self) -> String {
        self.0.to_string()
    }
}

/// Gives the model, its parts and the report.
#[pyfunction]
pub(crate) fn compile(core: &Bound<Core>, options: Options) -> PyResult<(Core, Vec<Core>, Report)> {
    let model = Core::snapshot(core)?;
    detached(core.py(), || {
        let compiled = options.into_compilation()?.run(Arc::unwrap_or_clone(model))?;
        let parts = compiled.parts()?.into_iter().map(Core::from).collect();
        let report = Report(compiled.report()?);
        Ok((compiled.into_model().into(), parts, report))
    })
}

/// Runs passes on a clone, which then takes the model's place. Ids stay good, since a clone has the same.
fn transform(core: &Bound<Core>, run: impl FnOnce(&mut Model) -> Result<Outcome> + Send) -> PyResult<()> {
    let before = Core::snapshot(core)?;
    let revision = before.module().revision();
    let after = detached(core.py(), || {
        let mut model = Arc::unwrap_or_clone(before);
        run(&mut model)?.remarks().iter().for_each(|remark| tracing::info!("{remark}"));
        Ok(model)
    })?;
    core.try_borrow_mut()?.edit(|model| {
        ensure!(model.module().revision() == revision, "the model was edited while a pass ran on it");
        *model = after;
        Ok(())
    })
}

#[pyfunction]
pub(crate) fn run_pass(core: &Bound<Core>, name: &str, options: &str) -> PyResult<()> {
    transform(core, |model| model.run_pass(name, serde_json::from_str::<Value>(options)?))
}

#[pyfunction]
pub(crate) fn append(
    core: &Bound<Core>,
    other: &Bound<Core>,
    connect: Vec<(String, String)>,
    keep: Vec<String>,
) -> PyResult<()> {
    let other = Core::snapshot(other)?;
    let connect: Vec<(&str, &str)> = connect.iter().map(|(input, tensor)| (input.as_str(), tensor.as_str())).collect();
    let keep: Vec<&str> = keep.iter().map(String::as_str).collect();
    transform(core, |model| model.append(&other, &connect, &keep))
}

#[pyfunction]
pub(crate) fn merge_beside(core: &Bound<Core>, other: &Bound<Core>, separate_inputs: bool) -> PyResult<()> {
    let other = Core::snapshot(other)?;
    transform(core, |model| model.merge_beside(&other, separate_inputs))
}

#[pyfunction]
pub(crate) fn check(core: &Bound<Core>, target: &str, try_repairs: bool) -> PyResult<String> {
    let model = Core::snapshot(core)?;
    detached(core.py(), || Ok(serde_json::to_string(&model.check(target, try_repairs)?)?))
}

/// Runs the command line once `load_plugins` has been called, and gives the exit code.
#[pyfunction]
pub(crate) fn run_command(
    program: Vec<OsString>,
    arguments: Vec<OsString>,
    load_plugins: &Bound<PyAny>,
) -> PyResult<u8> {
    crate::logging::leave_to_command();
    load_plugins.call0()?;
    load_plugins.py().detach(|| guarded(|| Ok(surgec::run_command(&registry(), &program, arguments))))
}
