//! The protobuf writer.

mod attribute;
mod model;
mod opaque;
mod tensor;
mod types;
mod wire;

pub(crate) use model::model;
pub(crate) use tensor::{DataFile, Weights, lone_tensor};
pub(crate) use wire::Message;
