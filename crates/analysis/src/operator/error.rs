use surgec_ir::TensorError;
use thiserror::Error;

/// Why a shape rule, an evaluator or a cost rule stopped.
#[derive(Clone, Debug, Error)]
#[non_exhaustive]
pub enum OpError {
    /// Too little is known of the inputs. What a shape rule has set by then still holds.
    #[error("too little is known of its inputs")]
    Unknown,
    /// The node cannot run on these inputs.
    #[error("{0}")]
    Invalid(String),
    /// The node may be fine, but surgec cannot compute it.
    #[error("{0}")]
    Unsupported(String),
    /// The work or the memory passes its limit.
    #[error("it needs more time or memory than is allowed")]
    OverBudget,
}

/// The result of an operator's rule.
pub type OpResult<T = ()> = Result<T, OpError>;

impl From<TensorError> for OpError {
    fn from(error: TensorError) -> Self {
        match error {
            TensorError::Invalid(cause) => Self::Invalid(cause),
            other => Self::Unsupported(other.to_string()),
        }
    }
}

/// Returns [`OpError::Invalid`] with a formatted message unless a condition holds.
#[macro_export]
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if let false = $holds {
            return Err($crate::OpError::Invalid(format!($($message)+)));
        }
    };
}
