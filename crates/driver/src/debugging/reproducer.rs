//! What a failing pass leaves behind: the model before it, and a command that fails the same way.

use std::path::Path;

use surgec_passes::PassError;

use crate::job::Job;

/// The error of a failed pass, with the command that reproduces it.
pub(crate) fn with_reproducer(job: &mut Job, failure: PassError) -> anyhow::Error {
    let model = job.model.display().to_string();
    // The first pass fails on the input itself, so the user's own command reproduces that.
    let command = if failure.index == 0 || failure.is_misuse() || failure.is_refusal() {
        None
    } else {
        write(job, &failure).ok()
    };
    match command {
        Some(command) => {
            anyhow::anyhow!("{model}: {failure}\nThis runs the pass alone on the model before it:\n  {command}")
        }
        None => anyhow::Error::new(failure).context(model),
    }
}

/// Keeping a copy before each pass would cost every run, so the passes before this one are run again.
fn write(job: &mut Job, failure: &PassError) -> anyhow::Result<String> {
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    let mut module = job.load()?;
    job.manager().pass_limit(failure.index).run(&mut module)?;
    let folder = tempfile::Builder::new().prefix("surgec-failure-").tempdir()?;
    let model = folder.path().join("before.onnx");
    let pipeline = folder.path().join("pipeline.json");
    surgec_backend_onnx::save(&module, &model)?;
    std::fs::write(&pipeline, format!("{:#}\n", failure.pipeline))?;
    let _kept = folder.keep();
    let text = |path: &Path| path.display().to_string();
    let mut words = if job.args.program.is_empty() { vec!["surgec".into()] } else { job.args.program.clone() };
    words.extend(["-p".into(), text(&pipeline), text(&model)]);
    words.extend(job.args.target.iter().flat_map(|target| ["--target".into(), target.clone()]));
    words.extend(job.pipeline.settings().skipped_rules.iter().flat_map(|rule| ["--skip".into(), rule.clone()]));
    words.extend(job.args.verification.samples.input.iter().flat_map(|input| ["--input".into(), input.clone()]));
    words.extend(job.args.calibrate.iter().flat_map(|data| ["--calibrate".into(), data.clone()]));
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}
