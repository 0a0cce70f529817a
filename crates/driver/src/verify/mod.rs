//! `--verify`: compares a pipeline's result with its input, and finds the rewrite that is to blame.

mod blame;
mod bodies;
mod runnable;
mod verification;

pub(crate) use runnable::Runnable;
pub(crate) use verification::Verification;
