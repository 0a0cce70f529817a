//! One file for each command.

mod check;
mod compare;
mod compile;
mod onnx_tool;
mod partition;
mod passes;
mod run;

use surgec_passes::Registry;

use crate::cli::{Cli, Command};

pub(crate) fn run(cli: Cli, registry: &Registry) -> anyhow::Result<()> {
    crate::logging::start(cli.verbose);
    match cli.command {
        None => compile::run(&cli.compile, registry),
        Some(Command::Run(args)) => run::run(&args, registry),
        Some(Command::Compare(args)) => compare::run(&args, registry),
        Some(Command::OnnxTool(args)) => onnx_tool::run(&args, registry),
        Some(Command::Check(args)) => check::run(&args, registry),
        Some(Command::Partition(args)) => partition::run(args, registry),
        Some(Command::Passes(args)) => passes::run(&args, registry),
    }
}
