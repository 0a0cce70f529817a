//! Tests that run the binary as a user does.

mod partition;
mod onnx_tool;
mod pipelines;
mod profile;
mod reports;
mod sandbox;
mod targets;
mod verification;
