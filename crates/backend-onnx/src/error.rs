use std::fmt::Display;
use std::path::{Path, PathBuf};

use surgec_ir::TensorError;

/// Why something could not be written. The message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.as_ref().map_or("the model".into(), |path| path.to_string_lossy()))]
pub struct SaveError {
    path: Option<PathBuf>,
    cause: String,
    closed_pipe: bool,
}

impl SaveError {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { path: None, cause: cause.to_string(), closed_pipe: false }
    }

    /// Whether the output is a pipe that its reader has closed.
    pub fn is_closed_pipe(&self) -> bool {
        self.closed_pipe
    }

    pub(crate) fn at(self, path: &Path) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl From<TensorError> for SaveError {
    fn from(error: TensorError) -> Self {
        match error {
            TensorError::Write(error) => error.into(),
            other => Self::new(other),
        }
    }
}

impl From<std::io::Error> for SaveError {
    fn from(error: std::io::Error) -> Self {
        Self { closed_pipe: error.kind() == std::io::ErrorKind::BrokenPipe, ..Self::new(error) }
    }
}

pub(crate) type Result<T, E = SaveError> = std::result::Result<T, E>;

/// Does `work`, and names `path` in an error that does not name a file yet.
pub(crate) fn writing<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| if error.path.is_some() { error } else { error.at(path) })
}
