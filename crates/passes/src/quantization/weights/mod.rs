//! Weights alone in 4 or 8 bits, by blocks.
//!
//! [`weight`] finds the matrices and all that reads each. With samples, [`inputs`] runs them side by side up to one
//! layer after the other. [`round`] turns a matrix into the tensors of the target's form, and [`write`] edits the graph.

mod inputs;
mod pass;
mod round;
mod weight;
mod write;

pub(super) use pass::QuantizeWeights;
