//! One file for each command.

mod compare;
mod compile;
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
        Some(Command::Passes(args)) => passes::run(&args, registry),
    }
}
