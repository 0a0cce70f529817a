//! One file for each command.

mod check;
mod compare;
mod compile;
mod diff;
mod inspect;
mod onnx_tool;
mod partition;
mod passes;
mod run;

use std::io::Write;

use clap::CommandFactory;
use surgec_passes::Registry;

use crate::cli::{Cli, Command};

pub(crate) fn run(cli: Cli, registry: &Registry) -> anyhow::Result<()> {
    let _trace = crate::logging::start(cli.verbose, cli.compile.debugging.trace.as_deref(), registry)?;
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
        Some(Command::Compare(args)) => compare::run(&args, registry),
        Some(Command::OnnxTool(args)) => onnx_tool::run(&args, registry),
        Some(Command::Check(args)) => check::run(&args, registry),
        Some(Command::Partition(args)) => partition::run(args, registry),
        Some(Command::Passes(args)) => passes::run(&args, registry),
    }
}
