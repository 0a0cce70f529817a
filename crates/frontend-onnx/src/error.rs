use std::fmt::Display;
use std::path::Path;

use surgec_ir::{IrError, TensorError};

/// Why a model could not be read. The message names the file, the place in it and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    message: String,
}

impl LoadError {
    pub(crate) fn new(path: Option<&Path>, fault: Fault) -> Self {
        let file = path.map_or("the model".into(), |path| path.display().to_string());
        Self { message: format!("cannot read {file}: {}", fault.message) }
    }
}

/// A [`LoadError`] on its way out, before it is known in which file.
#[derive(Debug)]
pub(crate) struct Fault {
    message: String,
    /// A name was read before any definition, which sorting the nodes may mend.
    pub(crate) may_be_unsorted: bool,
    /// A node has been named. Those around it add nothing that helps to find it.
    has_node: bool,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), may_be_unsorted: false, has_node: false }
    }

    pub(crate) fn undefined(name: impl Display) -> Self {
        Self { may_be_unsorted: true, ..Self::new(format!("the tensor `{name}` is not defined")) }
    }

    pub(crate) fn too_deep() -> Self {
        IrError::TooDeep.into()
    }

    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn within_node(self, node: impl Display) -> Self {
        if self.has_node { self } else { Self { has_node: true, ..self.within(node) } }
    }
}

macro_rules! fault_from {
    ($($error:ty),*) => { $(impl From<$error> for Fault {
        fn from(error: $error) -> Self {
            Self::new(error)
        }
    })* };
}

fault_from!(IrError, TensorError, std::io::Error);

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(format!("the file is truncated, damaged or not in ONNX's format ({error})"))
    }
}

/// Returns a [`Fault`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::Fault::new(format!($($message)*))) };
}
pub(crate) use refuse;
