//! Refuses a run whose reports, trace or dumps would overwrite a file that it reads, its output, or each other.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use surgec_backend_onnx::{is_same_file, is_standard_output, is_stream};
use surgec_ir::Module;
use surgec_passes::Pipeline;

use crate::cli::{CompileArgs, SampleArgs};
use crate::usage::usage;

/// A file, and what it is to the run.
struct Role {
    what: &'static str,
    path: PathBuf,
}

fn roles<P: AsRef<Path>>(what: &'static str, paths: impl IntoIterator<Item = P>) -> impl Iterator<Item = Role> {
    paths.into_iter().map(move |path| Role { what, path: path.as_ref().into() })
}

/// What each `--input` may name: a path, or a name and a path.
fn sample_files(samples: &SampleArgs) -> impl Iterator<Item = Role> {
    let named = samples.input.iter().filter_map(|text| Some(text.split_once('=')?.1.trim()));
    roles("a sample", samples.input.iter().map(String::as_str).chain(named))
}

fn refuse_to_replace(taken: &[Role], written: &Role) -> Result<()> {
    let is_lost = |other: &&Role| other.what != written.what && is_same_file(&other.path, &written.path);
    taken.iter().find(is_lost).map_or(Ok(()), |lost| {
        let (path, what) = (written.path.display(), written.what);
        Err(usage(format!("{path} is {}, so it cannot be {what} too: choose another name", lost.what)))
    })
}

/// Checks the files of a run. `module` is its input once that is read, and `output` is where the model goes.
pub(crate) fn check(
    args: &CompileArgs,
    pipeline: &Pipeline,
    module: Option<&Module>,
    output: Option<&Path>,
) -> Result<()> {
    let mut taken: Vec<Role> = roles("the pipeline", [&args.pipeline]).collect();
    taken.extend(roles("a part of the pipeline", pipeline.sources()));
    taken.extend(roles("the target", &args.target));
    taken.extend(sample_files(&args.verification.samples));
    taken.retain(|read| read.path.is_file());
    // The output may replace a model that was read, but none of those.
    roles("the output", output).try_for_each(|written| refuse_to_replace(&taken, &written))?;

    let data_files = module.into_iter().flat_map(|module| &module.info().data_files);
    let sources = module.and_then(|module| module.info().source.as_ref()).into_iter().chain(&args.model);
    taken.extend(roles("the model", sources));
    taken.extend(roles("the model's weights", data_files));
    taken.extend(roles("a file that a pass reads", pipeline.text_options()));
    taken.retain(|read| read.path.is_file());
    check_dumps(args, &taken)?;

    if let Some(output) = output {
        check_standard_output(args, output)?;
        taken.extend(roles("the output", [output]));
        taken.extend(roles("the list of parts", [output.with_extension("parts").join("partition.json")]));
    }
    let reports = roles("a report", &args.report).filter(|report| !is_stream(&report.path));
    for written in roles("the trace", &args.debugging.trace).chain(reports) {
        refuse_to_replace(&taken, &written)?;
        taken.push(written);
    }
    Ok(())
}

/// Refuses a report that would overwrite one of the models that a command reads.
pub(crate) fn check_reports(reports: &[PathBuf], models: &[(&Path, &Module)]) -> Result<()> {
    let files = |&(path, module): &(&Path, &Module)| {
        let info = module.info();
        info.source.iter().chain(&info.data_files).cloned().chain([path.join("partition.json")]).collect::<Vec<_>>()
    };
    let read: Vec<PathBuf> = models.iter().flat_map(files).collect();
    match reports.iter().find(|report| read.iter().any(|file| is_same_file(file, report))) {
        Some(lost) => Err(usage(format!("{} belongs to a model, so it cannot be a report too", lost.display()))),
        None => Ok(()),
    }
}

/// Refuses results that would overwrite the sample that they come from.
pub(crate) fn check_results(samples: &SampleArgs, output: Option<&Path>) -> Result<()> {
    let read: Vec<Role> = sample_files(samples).filter(|read| read.path.is_file()).collect();
    roles("the output", output).try_for_each(|written| refuse_to_replace(&read, &written))
}

/// The trace is created before anything is read, so it replaces only an earlier trace.
pub(crate) fn check_before_tracing(args: &CompileArgs) -> Result<()> {
    let Some(trace) = &args.debugging.trace else { return Ok(()) };
    let model = args.model.as_deref().filter(|model| model.is_file() && trace.exists());
    let module = model.map(surgec_frontend_onnx::load).transpose()?;
    check(args, &Pipeline::default(), module.as_ref(), args.output.as_deref())?;
    if !is_stream(trace) && first_byte(trace).is_some_and(|byte| byte != b'[') {
        return Err(usage(format!("{} is no trace, and would be lost: choose another name", trace.display())));
    }
    Ok(())
}

fn first_byte(path: &Path) -> Option<u8> {
    let mut byte = [0];
    std::fs::File::open(path).ok()?.read_exact(&mut byte).ok().map(|()| byte[0])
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
