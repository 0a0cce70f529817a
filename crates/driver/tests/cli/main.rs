//! Tests that run the binary as a user does.

mod partition;
mod pipelines;
mod sandbox;
mod targets;
mod verification;
