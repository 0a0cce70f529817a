use thiserror::Error;

/// An edit that was refused, because it would have left the graph inconsistent.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum IrError {
    #[error("{value} is not defined before {user}")]
    #[doc(hidden)]
    NotVisible { value: String, user: String },
    #[error("{node} cannot be removed: {value} is still in use")]
    #[doc(hidden)]
    StillUsed { node: String, value: String },
    #[error("{0} has been removed")]
    #[doc(hidden)]
    Removed(String),
    #[error("bodies are nested more than {} deep", crate::limits::NESTING)]
    #[doc(hidden)]
    TooDeep,
    #[error("{0}")]
    #[doc(hidden)]
    Misuse(String),
}

/// A tensor whose elements cannot be produced.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum TensorError {
    #[error("cannot read the weights in {path}: {cause}")]
    #[doc(hidden)]
    Read { path: String, cause: std::io::Error },
    #[error(transparent)]
    #[doc(hidden)]
    Write(std::io::Error),
    #[error("{0}")]
    Invalid(String),
}
