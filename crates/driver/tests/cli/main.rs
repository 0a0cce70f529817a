//! Tests that run the binary as a user does.

mod data;
mod debugging;
mod decoders;
#[cfg(target_os = "linux")]
mod faults;
mod gates;
mod generated_files;
mod includes;
#[cfg(target_os = "linux")]
mod limits;
mod onnx_tool;
mod partition;
mod pipelines;
mod precision;
mod profile;
mod quantization;
#[cfg(unix)]
mod reduce;
mod reports;
mod sandbox;
mod sizes;
mod targets;
mod tensorrt;
mod threads;
mod trust;
mod verification;
mod version_1;
