use serde::Serialize;
use surgec_analysis::{Amount, Figure};

use crate::profiling::naming::Speller;

/// What a node or a set of nodes costs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Costs<T = Figure> {
    /// Multiply-accumulates of convolutions, matrix products, recurrent and attention operators, without biases.
    pub macs: T,
    /// All arithmetic. A multiply-accumulate counts 2.
    pub flops: T,
    /// The elements of the weights that it is the first to use.
    pub parameters: u64,
    /// The bytes of its outputs and of those weights.
    pub memory_bytes: T,
    /// The bytes that it reads and writes.
    pub moved_bytes: T,
}

impl Costs<Amount> {
    /// Adds a node's costs. Arithmetic that is unknown is left out, and the coverage names it.
    pub(super) fn include(&mut self, node: &Self) {
        if node.flops.cause().or(node.macs.cause()).is_none() {
            self.macs += &node.macs;
            self.flops += &node.flops;
        }
        self.parameters = self.parameters.saturating_add(node.parameters);
        self.memory_bytes += &node.memory_bytes;
        self.moved_bytes += &node.moved_bytes;
    }

    pub(super) fn figures(&self, speller: &mut Speller) -> Costs {
        Costs {
            macs: speller.figure(&self.macs),
            flops: speller.figure(&self.flops),
            parameters: self.parameters,
            memory_bytes: speller.figure(&self.memory_bytes),
            moved_bytes: speller.figure(&self.moved_bytes),
        }
    }
}

/// The fraction that a part is of a whole, if both are numbers.
pub(super) fn share(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    let fraction = part? as f64 / whole?.max(1) as f64;
    Some((fraction * 1e6).round() / 1e6)
}
