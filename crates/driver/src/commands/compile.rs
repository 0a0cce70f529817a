//! The main command: runs a pipeline on a model.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use surgec_passes::{Effect, Registry, Spans, Timing, Verifier};

use crate::cli::CompileArgs;
use crate::debugging::{Dumper, Printer};
use crate::job::Job;
use crate::pipelines;
use crate::report::{self, Census, Report};
use crate::verify::{Runnable, Verification};

pub(crate) fn run(args: &CompileArgs, registry: &Registry) -> anyhow::Result<()> {
    let mut job = Job::new(args, registry, pipelines::load(&args.pipeline, registry)?)?;
    let (mut printer, mut dumper) = (Printer::new(&job)?, Dumper(args.debugging.dump_dir.clone()));
    args.report.iter().try_for_each(|path| report::check_format(path))?;
    let mut module = job.load()?;
    let census = (!args.report.is_empty()).then(|| Census::before(&module));

    let (mut verifier, mut spans, mut timing) = (Verifier::default(), Spans::default(), Timing::default());
    let mut verification = args.verification.verify.then(|| Verification::new(&module));
    let mut manager = job.manager().instrument(&mut printer).instrument(&mut dumper);
    if let Some(verification) = &mut verification {
        manager = manager.instrument(verification);
    }
    if cfg!(debug_assertions) || args.verification.verify {
        manager = manager.instrument(&mut verifier);
    }
    let outcome = manager.instrument(&mut spans).instrument(&mut timing).run(&mut module);
    let mut outcome = outcome.with_context(|| job.model.display().to_string())?;
    census.into_iter().for_each(|census| outcome.report("operators", census.after(&module)));

    let verified = verification.map(|verification| verification.conclude(&job, &Runnable::whole(module.clone())));
    let verified = verified.transpose().with_context(|| job.model.display().to_string())?;

    let output = output_path(&job);
    if let Some(path) = &output {
        tracing::info_span!("save").in_scope(|| surgec_backend_onnx::save(&module, path))?;
    }
    let report = Report { model: job.model, passes: timing.records(), outcome: &outcome };
    args.report.iter().try_for_each(|path| report.write(path))?;
    let mut stdout = std::io::stdout().lock();
    report.summarize(&mut stdout)?;
    verified.iter().try_for_each(|agreement| writeln!(stdout, "Verified: {agreement}"))?;
    output.iter().try_for_each(|path| writeln!(stdout, "Wrote {}", path.display()))?;
    // Freeing a million nodes one by one takes longer than ending the process.
    std::mem::forget(module);
    Ok(())
}

fn output_path(job: &Job) -> Option<PathBuf> {
    let passes = job.pipeline.passes();
    let only_reports = !passes.is_empty() && passes.iter().all(|&(_, effect)| effect == Effect::Annotates);
    job.args.output.clone().or_else(|| (!only_reports).then(|| job.model.with_extension("opt.onnx")))
}
