//! What made a report.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::Serialize;

use crate::cli::Pins;

/// The report's `invocation`.
#[derive(Serialize)]
pub(crate) struct Invocation {
    /// The version of surgec.
    surgec: &'static str,
    /// `None` for a call of the library.
    command: Option<String>,
    pipeline: Option<String>,
    dims: BTreeMap<String, i64>,
    input_shapes: BTreeMap<String, Vec<i64>>,
}

impl Invocation {
    /// `pipeline` is empty if it has no name.
    pub(crate) fn new(command: Option<&str>, pipeline: &str, pins: &Pins) -> Self {
        Self {
            surgec: env!("CARGO_PKG_VERSION"),
            command: command.map(String::from),
            pipeline: (!pipeline.is_empty()).then(|| pipeline.into()),
            dims: pins.dim.iter().cloned().collect(),
            input_shapes: pins.input_shape.iter().cloned().collect(),
        }
    }
}

/// A command as a shell would take it. The program's folder is left out, since a report is often passed on.
pub(crate) fn command_line(program: &[OsString], arguments: &[OsString]) -> Option<String> {
    let (path, own_arguments) = program.split_first()?;
    let name = Path::new(path).file_name()?.to_string_lossy();
    let rest = own_arguments.iter().chain(arguments).map(|word| word.to_string_lossy());
    let words: Vec<_> = std::iter::once(name).chain(rest).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).ok()
}
