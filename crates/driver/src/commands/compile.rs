//! The main command: runs a pipeline on a model. It adds the terminal, a usual output and reproducers to the library.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use surgec_backend_onnx::is_standard_output;
use surgec_ir::Module;
use surgec_passes::{Outcome, PassError, Registry};

use crate::cli::CompileArgs;
use crate::debugging::{Progress, with_reproducer};
use crate::job::{Job, check_arguments};
use crate::pipelines;
use crate::usage::usage;

const STANDARD_STREAM: &str = "-";

pub(crate) fn run(args: &CompileArgs, registry: &Registry) -> anyhow::Result<()> {
    check_arguments(args)?;
    run_job(Job::new(args, registry, pipelines::load(&args.pipeline, registry)?)?, save)
}

/// Runs a job, has `deliver` write the result and tell where, and prints the summary.
pub(super) fn run_job(
    mut job: Job,
    deliver: impl FnOnce(&Job, &Module, &Outcome) -> anyhow::Result<Vec<PathBuf>>,
) -> anyhow::Result<()> {
    let output = output_path(&job);
    if output.as_deref() == Some(Path::new(STANDARD_STREAM)) && std::io::stdout().is_terminal() {
        return Err(usage("standard output is a terminal: redirect it, or name a file with -o"));
    }
    let mut progress = Progress::new(job.args.debugging.print_after.is_empty());
    progress.show("reading");
    let module = job.load()?;
    let compiled = job.compile(module, output.as_deref(), &mut progress, deliver);
    drop(progress);
    let compiled = compiled.map_err(|error| match error.downcast::<PassError>() {
        Ok(failure) => with_reproducer(&mut job, failure),
        Err(other) => other,
    })?;
    // Text after a model would damage it.
    let is_taken = compiled.written.iter().any(|path| is_standard_output(path));
    let mut out: Box<dyn Write> = if is_taken { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
    compiled.summarize(&mut out)?;
    // Freeing a million nodes one by one takes longer than ending the process.
    std::mem::forget(compiled);
    Ok(())
}

pub(super) fn save(job: &Job, module: &Module, outcome: &Outcome) -> anyhow::Result<Vec<PathBuf>> {
    job.save(module, outcome, output_path(job).as_deref())
}

fn output_path(job: &Job) -> Option<PathBuf> {
    let is_piped = job.model == Path::new(STANDARD_STREAM);
    let usual = || if is_piped { STANDARD_STREAM.into() } else { job.model.with_extension("opt.onnx") };
    job.args.output.clone().or_else(|| (!job.pipeline.is_report_only()).then(usual))
}
