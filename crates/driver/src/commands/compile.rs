//! The main command: runs a pipeline on a model.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use surgec_backend_onnx::is_standard_output;
use surgec_ir::Module;
use surgec_passes::{Destination, Outcome, Registry, Spans, Timing, Verifier};

use crate::cli::CompileArgs;
use crate::debugging::{Dumper, Printer, Progress, with_reproducer};
use crate::job::Job;
use crate::parts::{self, Split};
use crate::pipelines;
use crate::report::{self, Census, Report};
use crate::usage::usage;
use crate::verify::Verification;

pub(crate) fn run(args: &CompileArgs, registry: &Registry) -> anyhow::Result<()> {
    report::check_formats(&args.report)?;
    if args.verification.tolerance.share.is_some() && !args.verification.verify {
        return Err(usage("--tolerance checks nothing without --verify"));
    }
    run_job(Job::new(args, registry, pipelines::load(&args.pipeline, registry)?)?, save)
}

/// Runs a job, has `deliver` write the result and tell where, and reports.
pub(super) fn run_job(
    mut job: Job,
    deliver: impl FnOnce(&Job, &Module, &Outcome) -> anyhow::Result<Vec<PathBuf>>,
) -> anyhow::Result<()> {
    let args = job.args;
    let (mut printer, mut dumper) = (Printer::new(&job)?, Dumper::new(args.debugging.dump_dir.clone())?);
    let mut progress = Progress::new(args.debugging.print_after.is_empty());
    progress.show("reading");
    let destination = output_path(&job);
    if destination.as_deref() == Some(Path::new("-")) && std::io::stdout().is_terminal() {
        return Err(usage("standard output is a terminal: redirect it, or name a file with -o"));
    }
    let mut module = job.load()?;
    crate::collisions::check(args, Some(&module), destination.as_deref())?;
    let census = (!args.report.is_empty()).then(|| Census::before(&module));

    let (mut verifier, mut spans, mut timing) = (Verifier::default(), Spans::default(), Timing::default());
    let mut verification = args.verification.verify.then(|| Verification::new(&module));
    let mut manager = job.manager().instrument(&mut progress).instrument(&mut printer).instrument(&mut dumper);
    if let Some(path) = destination.filter(|path| !is_standard_output(path)) {
        manager = manager.provide(Destination::new(path, surgec_backend_onnx::value_names));
    }
    if let Some(verification) = &mut verification {
        manager = manager.instrument(verification);
    }
    if cfg!(debug_assertions) || args.verification.verify {
        manager = manager.instrument(&mut verifier);
    }
    let outcome = manager.instrument(&mut spans).instrument(&mut timing).run(&mut module);
    drop(spans);
    let mut outcome = outcome.map_err(|failure| with_reproducer(&mut job, failure))?;
    census.into_iter().for_each(|census| outcome.report("operators", census.after(&module)));

    progress.show("verifying");
    let verified = verification.map(|verification| verification.conclude(&job, &module, &mut outcome));
    let verified = verified.transpose().with_context(|| job.model.display().to_string())?;

    progress.show("writing");
    let output = tracing::info_span!("save").in_scope(|| deliver(&job, &module, &outcome))?;
    let report = Report { model: job.model, passes: timing.records(), outcome: &outcome };
    args.report.iter().try_for_each(|path| report.write(path))?;
    drop(progress);
    // Text after a model would damage it.
    let is_taken = output.iter().any(|path| is_standard_output(path));
    let mut out: Box<dyn Write> = if is_taken { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
    report.summarize(&mut out)?;
    verified.iter().try_for_each(|verdict| writeln!(out, "{verdict}"))?;
    output.iter().try_for_each(|path| writeln!(out, "Wrote {}", path.display()))?;
    // Freeing a million nodes one by one takes longer than ending the process.
    std::mem::forget(module);
    Ok(())
}

/// Writes the whole model and, if it was split, its parts beside it.
pub(super) fn save(job: &Job, module: &Module, outcome: &Outcome) -> anyhow::Result<Vec<PathBuf>> {
    let Some(path) = output_path(job) else { return Ok(Vec::new()) };
    if job.args.shapes_only {
        surgec_backend_onnx::save_without_weights(module, &path)?;
        return Ok(vec![path]);
    }
    let (split, folder) = (Split::of(module, outcome, 2)?, path.with_extension("parts"));
    surgec_backend_onnx::save(module, &path)?;
    if surgec_backend_onnx::is_stream(&path) {
        split.inspect(|_| tracing::warn!("the parts are not written, since {} is no file", path.display()));
        return Ok(vec![path]);
    }
    let Some(split) = split else { return parts::remove_stale(module, &folder).map(|()| vec![path]) };
    parts::write(&split, &folder, &job.model.file_stem().unwrap_or_default().to_string_lossy())?;
    Ok(vec![path, folder])
}

fn output_path(job: &Job) -> Option<PathBuf> {
    let usual = || if job.model == Path::new("-") { "-".into() } else { job.model.with_extension("opt.onnx") };
    job.args.output.clone().or_else(|| (!job.pipeline.is_report_only()).then(usual))
}
