//! From ONNX's messages to a module.

mod attribute;
mod calls;
mod graph;
mod model;
mod notes;
mod opsets;
mod sort;
mod tensor;
mod types;

pub(crate) use model::model;
pub(crate) use tensor::lone_tensor;
