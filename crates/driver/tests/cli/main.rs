//! Tests that run the binary as a user does.

mod pipelines;
mod sandbox;
mod verification;
