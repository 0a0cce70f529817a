/// A wrong command line or pipeline, which ends with exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(String);

pub(crate) fn usage(cause: impl std::fmt::Display) -> anyhow::Error {
    UsageError(cause.to_string()).into()
}
