//! A pass-manager compiler for ONNX graphs, as a library. There are three ways to use it.
//!
//! # Compile a model
//!
//! A [`Compilation`] does what the main command does, and gives the model, its parts and its [`Report`].
//!
//! # Edit a model
//!
//! A [`Model`] is loaded or built, searched, edited, run and saved. Its nodes keep themselves in order, and misuse is
//! an error.
//!
//! ```
//! use surgec::{Array, Model};
//!
//! let mut model = Model::new(21); // or Model::load("model.onnx")?
//! let x = model.add_input("x", "float[N]")?;
//! let capped = model.op("Min", (x, 6.0))?;
//! let y = model.op("Max", (0.0, capped))?;
//! model.add_output("y", y)?;
//!
//! for found in model.find("(x, high) => (y) { zero = Constant<value_float = 0.0>() t = Min(x, high) y = Max(t, zero) }")? {
//!     let clipped = model.op("Clip", (found.value("x")?, 0.0, found.value("high")?))?;
//!     model.replace(found.value("y")?, clipped)?;
//! }
//! model.cleanup()?;
//!
//! assert_eq!(model.nodes(), model.nodes_of("Clip"));
//! assert_eq!(model.run([("x", Array::vector(&[-1f32, 9.0]))])?, [Array::vector(&[0f32, 6.0])]);
//! # surgec::anyhow::Ok(())
//! ```
//!
//! # Add a pass
//!
//! A [`Pass`] is a struct of options, and mostly a list of [`Rule`]s. A rule reads the graph around one node through a
//! [`NodeRef`], and returns a [`Patch`] or `None`. [`main_with`] gives it the whole command line: pipelines name it,
//! and it is timed, logged and checked by `--verify` as the built-in passes are.
//!
//! ```no_run
//! use surgec::{NodeRef, Pass, Patch, Rule};
//!
//! surgec::options! { struct DoubleNegation {} }
//!
//! impl Pass for DoubleNegation {
//!     const NAME: &'static str = "double-negation";
//!     const DESCRIPTION: &'static str = "Removes pairs of Neg";
//!
//!     fn rules(&self) -> Vec<Rule<'_>> {
//!         let cancel = |node: NodeRef| Patch::forward(node, node.input(0)?.made_by("Neg")?.input(0)?);
//!         vec![Rule::new("neg-neg", "-(-x) = x", cancel).on(&["Neg"])]
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let mut registry = surgec::standard_registry();
//!     registry.add_pass::<DoubleNegation>();
//!     surgec::main_with(registry)
//! }
//! ```
//!
//! [`operator`] teaches surgec a custom operator, [`testing`] runs file tests, and a [`PassEditor`] gives a pass the
//! methods of [`Model`]. [`ir`] is for passes that edit the graph directly, and a [`ClosurePass`] is made at run time.
//!
//! # Stability
//!
//! What these pages show is stable. Hidden items and the `surgec-*` crates behind this one are not. Of other
//! crates, the interface has `anyhow` for errors, two types of `half`, `serde` and `schemars` for options, and `tracing` for logs. Each is
//! re-exported, so that a pass crate needs no dependency of its own.

#![warn(missing_docs)]

mod cli;
mod collisions;
mod commands;
mod data;
mod debugging;
mod interface;
mod job;
mod library;
mod logging;
mod options;
mod parts;
mod passes;
mod pipelines;
mod reduce;
mod report;
mod signals;
mod target;
pub mod testing;
mod usage;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

pub use anyhow::{self, Error, Result};
use clap::Parser;
pub use library::{
    Compilation, Compiled, Editor, Graph, Input, IntoInputs, Layer, Match, Model, Node, Objection, PassEditor, Report,
    Value,
};
pub use passes::standard_registry;
pub use serde_json::json;
pub use surgec_analysis::{Fact, Facts, NodeRef, ValueRef, View};
use surgec_backend_onnx::SaveError;
pub use surgec_ir::{Array, AttrValue, Attributes, Dim, ElemType, Tensor, Text, bf16, f16};
use surgec_passes::PassError;
pub use surgec_passes::{
    ClosurePass, Context, Effect, IntoOperand, IntoOperands, Operand, Outcome, Pass, Patch, PatchNode, Registry, Rule,
};
pub use {schemars, serde, tracing};

/// Custom operators. An [`Operator`](operator::Operator) holds a shape rule, an evaluator and a cost rule, and joins
/// through [`Registry::add_operator`].
pub mod operator {
    pub use surgec_analysis::{
        Call, Cost, Datum, Eval, Infer, OpError, OpResult, Operator, Operators, Traits, require,
    };
}

/// Running a module and comparing results, for a pass. [`Context::samples`] gives it the user's inputs. A [`Model`] has
/// [`Model::run`] and [`Model::compare`] instead.
pub mod evaluate {
    pub use surgec_analysis::{
        CompareOptions, Comparison, Datum, Feed, LayerError, Observer, RunError, Sample, SampleCount, SampleError,
        Samples, Session, compare,
    };
}

/// The graph itself, for a pass that edits it through [`Context::module_mut`]. An id is good only in the module that
/// gave it, and in its clones.
pub mod ir {
    pub use surgec_ir::{
        Attribute, DeclaredDim, Element, Extent, Function, Graph, GraphId, Input, IrError, Lane, ModelInfo, Module,
        NewNode, Node, NodeId, Notes, OpName, Opsets, Output, Owner, Position, Symbol, TensorError, Type, TypeKind,
        Use, Value, ValueId,
    };
}

/// Sets how many threads run models, for the whole process. The default is one for each core, and results do not
/// depend on it.
///
/// The threads are rayon's global pool, which the first large computation starts. After that, another count is an error.
pub fn set_threads(count: usize) -> Result<()> {
    let count = std::num::NonZeroUsize::new(count).ok_or_else(|| Error::msg("at least one thread is needed"))?;
    surgec_kernels::set_threads(count).map_err(Error::msg)
}

/// Stopping a long call from outside, as on Ctrl-C. A stop unwinds the stack, so it does not work with `panic = "abort"`.
pub mod interrupt {
    pub use surgec_ir::interrupt::{Cause, interruptible, stop};
}

/// Runs the whole `surgec` command line with the passes and operators of `registry`.
pub fn main_with(registry: Registry) -> ExitCode {
    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_else(|| "surgec".into());
    run_command(&registry, &[program], arguments).into()
}

/// Like [`main_with`], for a program that takes some arguments itself. `program` is the words that start it with those,
/// and `arguments` the rest. It gives the exit code, but ends the process for `--help` and arguments that it cannot read.
pub fn run_command(registry: &Registry, program: &[OsString], arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let name = program.first().cloned().unwrap_or_default();
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let mut cli = cli::Cli::parse_from([&name].into_iter().chain(&arguments));
    cli.compile.command_line = report::command_line(program, &arguments);
    cli.compile.program = program.iter().map(|word| word.to_string_lossy().into()).collect();
    let Err(error) = commands::run(cli, registry) else { return 0 };
    let closed = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(closed) || error.downcast_ref().is_some_and(SaveError::is_closed_pipe) {
        return 0;
    }
    logging::report_failure(&error);
    let is_misuse = error.is::<usage::UsageError>() || error.downcast_ref().is_some_and(PassError::is_misuse);
    if is_misuse { 2 } else { 1 }
}
