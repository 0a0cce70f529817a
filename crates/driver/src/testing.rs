//! File tests: ONNX text in, passes, ONNX text out.
//!
//! A test is a `.onnxtxt` file, and its result is the `.expected` file beside it. `BLESS=1` writes those anew.
//! Comments at the start of a line steer the test:
//!
//! | Comment | Meaning |
//! |---|---|
//! | `# passes: a, b` | Run these passes. A JSON list of pipeline entries works too. |
//! | `# pipeline: NAME` | Run a built-in pipeline, or a pipeline file. |
//! | `# args: --dim N=2` | More flags, split at spaces. `%S` is the test's folder. |
//! | `# fires: a, b` | These rules must fire. |
//! | `# never: a, b` | These rules must not. |
//! | `# error: TEXT` | The run must fail with this in its message. There is no `.expected` file. |

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::Parser;
use libtest_mimic::{Arguments, Trial};
use surgec_passes::{PassEntry, Pipeline, Registry, Timing, Verifier};

use crate::cli::Cli;
use crate::job::Job;
use crate::pipelines;

/// The pipeline that `-p` would name, with its target.
#[doc(hidden)]
pub fn load_pipeline(name: &str, registry: &Registry) -> anyhow::Result<Pipeline> {
    pipelines::load(name, registry)
}

/// The `main` of a test target with `harness = false`: runs each `.onnxtxt` file under `folder` as a test.
pub fn run_file_tests(folder: impl AsRef<Path>, registry: fn() -> Registry) -> ExitCode {
    let folder = folder.as_ref();
    let mut files = Vec::new();
    if let Err(cause) = find(folder, &mut files) {
        eprintln!("cannot list {}: {cause}", folder.display());
        return ExitCode::FAILURE;
    }
    files.sort();
    let trials = files.into_iter().map(|file| {
        let name = file.strip_prefix(folder).unwrap_or(&file).with_extension("").display().to_string();
        Trial::test(name, move || run(&file, &registry()).map_err(|error| format!("{error:#}").into()))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn find(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "onnxtxt") {
            files.push(path);
        }
    }
    Ok(())
}

struct Header(String);

impl Header {
    fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let comments = self.0.lines().filter_map(|line| line.trim_start_matches('\u{feff}').strip_prefix('#'));
        comments.filter_map(move |comment| Some(comment.trim().strip_prefix(key)?.strip_prefix(':')?.trim()))
    }

    fn names<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.all(key).flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty())
    }

    fn pipeline(&self, registry: &Registry) -> anyhow::Result<Pipeline> {
        let passes = match (self.all("passes").next(), self.all("pipeline").next()) {
            (Some(list), None) if list.starts_with('[') => list.to_owned(),
            (Some(_), None) => serde_json::to_string(&self.names("passes").collect::<Vec<_>>())?,
            (None, Some(name)) => return pipelines::load(name, registry),
            _ => bail!("the test needs either `# passes:` or `# pipeline:`"),
        };
        pipelines::parse(&format!(r#"{{"version": 1, "passes": {passes}}}"#), Path::new("passes"), registry)
    }
}

fn run(file: &Path, registry: &Registry) -> anyhow::Result<()> {
    let folder = file.parent().unwrap_or(file).display().to_string().replace('\\', "/");
    let header = Header(std::fs::read_to_string(file)?);
    match (compile(file, &folder, &header, registry), header.all("error").next()) {
        (Ok(text), None) => compare(&file.with_extension("expected"), &text),
        (Ok(_), Some(wanted)) => bail!("the run succeeded, but should fail with `{wanted}`"),
        (Err(error), Some(wanted)) if format!("{error:#}").contains(wanted) => Ok(()),
        (Err(error), _) => Err(error),
    }
}

fn compile(file: &Path, folder: &str, header: &Header, registry: &Registry) -> anyhow::Result<String> {
    let flags = header.all("args").flat_map(str::split_whitespace).map(|flag| flag.replace("%S", folder).into());
    let cli = Cli::try_parse_from(["surgec".into(), file.as_os_str().to_owned()].into_iter().chain(flags))?;
    let mut job = Job::new(&cli.compile, registry, header.pipeline(registry)?)?;
    let mut module = job.load()?;
    let mut verifier = Verifier::default();
    let mut timing = Timing::default();
    job.manager().instrument(&mut verifier).instrument(&mut timing).run(&mut module)?;
    let fired = |rule: &str| timing.records().iter().any(|record| record.rules.contains_key(rule));
    for rule in header.names("fires") {
        ensure!(fired(rule), "the rule `{rule}` did not fire");
    }
    for rule in header.names("never") {
        let exists = registry.passes().iter().flat_map(PassEntry::rules).any(|known| known.name() == rule);
        ensure!(exists, "there is no rule `{rule}`");
        ensure!(!fired(rule), "the rule `{rule}` fired");
    }
    Ok(surgec_backend_onnx::to_text(&module)?)
}

fn compare(path: &Path, actual: &str) -> anyhow::Result<()> {
    if std::env::var_os("BLESS").is_some() {
        return Ok(std::fs::write(path, actual)?);
    }
    let expected = std::fs::read_to_string(path).with_context(|| format!("{}: BLESS=1 writes it", path.display()))?;
    let expected = expected.replace("\r\n", "\n");
    let diff = similar::TextDiff::from_lines(expected.as_str(), actual);
    ensure!(
        expected == actual,
        "the output differs; BLESS=1 accepts it\n{}",
        diff.unified_diff().header("expected", "actual")
    );
    Ok(())
}
