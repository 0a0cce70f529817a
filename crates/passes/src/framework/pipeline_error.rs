use thiserror::Error;

/// A pipeline, or a change to one, that makes no sense.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct PipelineError(pub(crate) String);

impl PipelineError {
    /// How a pass says that it lacks an option, which is a fault of the pipeline and not of the model.
    pub fn require(is_given: bool, what: &str) -> Result<(), Self> {
        if is_given { Ok(()) } else { Err(Self(format!("it needs {what}"))) }
    }
}
