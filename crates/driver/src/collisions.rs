//! Refuses a run whose reports, trace or dumps would overwrite a file that it reads, its output, or each other.

use std::path::{Path, PathBuf};

use anyhow::Result;
use surgec_backend_onnx::{is_same_file, is_standard_output, is_stream};
use surgec_ir::Module;

use crate::cli::CompileArgs;
use crate::usage::usage;

/// A file, and what it is to the run.
struct Role {
    what: &'static str,
    path: PathBuf,
}

fn roles<P: AsRef<Path>>(what: &'static str, paths: impl IntoIterator<Item = P>) -> impl Iterator<Item = Role> {
    paths.into_iter().map(move |path| Role { what, path: path.as_ref().into() })
}

/// Checks the files of a run. `module` is its input once that is read, and `output` is where the model goes.
pub(crate) fn check(args: &CompileArgs, module: Option<&Module>, output: Option<&Path>) -> Result<()> {
    let data_files = module.into_iter().flat_map(|module| &module.info().data_files);
    let sources = module.and_then(|module| module.info().source.as_ref()).into_iter().chain(&args.model);
    let mut taken: Vec<Role> = roles("the model", sources).collect();
    taken.extend(roles("the model's weights", data_files));
    taken.extend(roles("the pipeline", [&args.pipeline]));
    taken.extend(roles("the target", &args.target));
    taken.retain(|read| read.path.is_file());
    check_dumps(args, &taken)?;

    if let Some(output) = output {
        check_standard_output(args, output)?;
        taken.extend(roles("the output", [output]));
        taken.extend(roles("the list of parts", [output.with_extension("parts").join("partition.json")]));
    }
    let reports = roles("a report", &args.report).filter(|report| !is_stream(&report.path));
    for written in roles("the trace", &args.debugging.trace).chain(reports) {
        let is_lost = |other: &&Role| other.what != written.what && is_same_file(&other.path, &written.path);
        if let Some(lost) = taken.iter().find(is_lost) {
            let (path, what) = (written.path.display(), written.what);
            return Err(usage(format!("{path} is {}, so it cannot be {what} too: choose another name", lost.what)));
        }
        taken.push(written);
    }
    Ok(())
}

/// Refuses a report that would overwrite one of the models that a command reads.
pub(crate) fn check_reports(reports: &[PathBuf], models: &[&Module]) -> Result<()> {
    let read = || models.iter().map(|module| module.info()).flat_map(|info| info.source.iter().chain(&info.data_files));
    match reports.iter().find(|report| read().any(|file| is_same_file(file, report))) {
        Some(lost) => Err(usage(format!("{} belongs to a model, so it cannot be a report too", lost.display()))),
        None => Ok(()),
    }
}

/// The trace is created before the model is read. If it would replace a file, that may hold the model's weights.
pub(crate) fn check_before_tracing(args: &CompileArgs) -> Result<()> {
    let Some(trace) = &args.debugging.trace else { return Ok(()) };
    let model = args.model.as_deref().filter(|model| model.is_file() && trace.exists());
    let module = model.map(surgec_frontend_onnx::load).transpose()?;
    check(args, module.as_ref(), args.output.as_deref())
}

fn check_standard_output(args: &CompileArgs, output: &Path) -> Result<()> {
    let mut side_files = args.report.iter().chain(&args.debugging.trace);
    let prints = !args.debugging.print_after.is_empty() || side_files.any(|path| is_standard_output(path));
    if prints && is_standard_output(output) {
        return Err(usage("the model goes to standard output, so a report, a trace or --print-after cannot"));
    }
    Ok(())
}

/// Dumps are called `000-input.onnx` and so on, and an earlier one is a likely input.
fn check_dumps(args: &CompileArgs, read: &[Role]) -> Result<()> {
    let Some(folder) = &args.debugging.dump_dir else { return Ok(()) };
    let is_dump = |file: &&Role| {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let is_numbered = name.split_once('-').is_some_and(|(number, _)| number.parse::<usize>().is_ok());
        is_numbered && name.ends_with(".onnx") && is_same_file(&folder.join(&*name), &file.path)
    };
    match read.iter().find(is_dump) {
        Some(lost) => Err(usage(format!("a dump may overwrite {}: choose another folder", lost.path.display()))),
        None => Ok(()),
    }
}
