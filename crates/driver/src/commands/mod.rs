//! One file for each command.

mod check;
mod compare;
mod compile;
mod diff;
mod inspect;
mod merge;
mod onnx_tool;
mod partition;
mod passes;
pub(crate) mod reduce;
mod run;

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use surgec_analysis::did_you_mean;
use surgec_passes::Registry;

use crate::cli::{Cli, Command};
use crate::usage::usage;

pub(crate) fn run(cli: Cli, registry: &Registry) -> anyhow::Result<()> {
    if let Some((first, second)) = cli.compile.model.as_deref().zip(cli.stray.first()) {
        return Err(usage(explain_two_words(first, second)));
    }
    if !cli.plugin.is_empty() {
        return Err(usage("--plugin needs the command that `pip install` makes: this one has no Python"));
    }
    crate::collisions::check_before_tracing(&cli.compile)?;
    crate::signals::handle()?;
    let _trace = crate::logging::start(cli.verbose, cli.compile.debugging.trace.as_deref(), registry)?;
    if let Some(count) = cli.threads {
        crate::set_threads(count.into())?;
    }
    match cli.command {
        None => compile::run(&cli.compile, registry),
        Some(Command::Inspect(args)) => inspect::run(&args, registry),
        Some(Command::Diff(args)) => diff::run(&args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "surgec", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
        Some(Command::Run(args)) => run::run(&args, registry),
        Some(Command::Compare(args)) => compare::run(&args, cli.compile.command_line.as_deref(), registry),
        Some(Command::OnnxTool(args)) => onnx_tool::run(&args, cli.compile.command_line, registry),
        Some(Command::Reduce(args)) => reduce::run(&args, registry),
        Some(Command::Check(args)) => check::run(&args, registry),
        Some(Command::Partition(args)) => partition::run(args, cli.compile.command_line, registry),
        Some(Command::Merge(args)) => merge::run(&args, registry),
        Some(Command::Passes(args)) => passes::run(&args, registry),
    }
}

/// The main command takes one model, so a second word is an output, or follows what was meant as a command.
fn explain_two_words(first: &Path, second: &Path) -> String {
    let (cli, word) = (Cli::command(), first.display().to_string());
    if cli.find_subcommand(&word).is_some() {
        format!("the command `{word}` must come first, and its options after it")
    } else if first.extension().is_none() && !first.exists() {
        format!("there is no command `{word}`{}", did_you_mean(&word, cli.get_subcommands().map(|own| own.get_name())))
    } else {
        format!("surgec takes one model at a time; to write the result to {}, put -o before it", second.display())
    }
}
