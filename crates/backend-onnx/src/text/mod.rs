//! The writer of ONNX's text syntax.

mod model;
mod printer;
mod tensor;
mod types;

pub(crate) use model::model;
pub(crate) use printer::Detail;
