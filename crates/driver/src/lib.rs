//! A pass-manager compiler for ONNX graphs.

mod cli;
mod commands;
mod data;
mod debugging;
mod interface;
mod job;
mod logging;
mod parts;
mod pipelines;
mod report;
mod target;
pub mod testing;
mod usage;
mod verify;

use std::process::ExitCode;

use clap::Parser;
use surgec_analysis::TargetError;
use surgec_passes::PassError;
pub use surgec_passes::{Registry, standard_registry};

/// Runs the whole `surgec` command line with the passes and operators of `registry`.
pub fn main_with(registry: Registry) -> ExitCode {
    let Err(error) = commands::run(cli::Cli::parse(), &registry) else { return ExitCode::SUCCESS };
    let closed = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(closed) {
        return ExitCode::SUCCESS;
    }
    logging::report_failure(&error);
    // A list of operators can be judged only once the model's own are known.
    let wrong_list = error.downcast_ref().is_some_and(|failure: &PassError| failure.cause.is::<TargetError>());
    ExitCode::from(if error.is::<usage::UsageError>() || wrong_list { 2 } else { 1 })
}
