//! One part of a packed projection, such as the queries of a fused query-key-value product.

use std::ops::Range;

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::Dim;

use super::affine::ChannelAxis;
use crate::layout::taken_run;

/// The elements whose index along an axis of `size` is in `range`, where a step along that axis is `stride` elements.
/// No Reshape changes that description.
pub(super) struct AxisRange {
    stride: Dim,
    size: usize,
    range: Range<usize>,
}

fn stride(shape: &[Dim], axis: usize) -> Dim {
    shape[axis + 1..].iter().copied().product()
}

impl AxisRange {
    /// More readers of one projection than this are not compared with each other.
    const READERS: usize = 8;

    /// The part of its input that `node` gives as `output`, if nothing else reads that part.
    pub(super) fn taken_by(node: NodeRef, output: ValueRef) -> Option<Self> {
        let whole = node.input(0).filter(|whole| whole.use_count() <= Self::READERS && !whole.is_output())?;
        node.require(node.node().outputs().len() <= Self::READERS, "it has too many parts")?;
        let (axis, range) = taken_run(node, output)?;
        let is_apart = |other: NodeRef| {
            let taken = other.output(0).filter(|_| other.kind() != "Split").and_then(|output| taken_run(other, output));
            taken.is_some_and(|(along, taken)| along == axis && (taken.end <= range.start || range.end <= taken.start))
        };
        node.require(whole.users().all(|user| user == node || is_apart(user)), "another node reads the same part")?;
        let shape = whole.shape()?;
        Some(Self { stride: stride(shape, axis), size: shape[axis].as_size()?, range })
    }

    /// The same elements in the input of a Reshape or Transpose.
    pub(super) fn before(self, node: NodeRef) -> Option<Self> {
        if node.is(Traits::RESHAPES) {
            return Some(self);
        }
        let before = node.input(0)?.shape()?;
        let after = node.output(0)?.shape().filter(|_| node.kind() == "Transpose")?;
        let axis =
            (0..after.len()).find(|&axis| after[axis] == self.size as i64 && stride(after, axis) == self.stride)?;
        let source = *node.call().permutation().ok()?.get(axis)?;
        Some(Self { stride: stride(before, source), ..self })
    }

    /// `factor` for each channel in the part and 1 for the others, if the part is made of whole channels of `value`.
    pub(super) fn factors(&self, value: ValueRef, channels: ChannelAxis, factor: f64) -> Option<Vec<f64>> {
        let channel_stride = stride(value.shape()?, channels.axis);
        let run = (1..=channels.count).find(|&run| channel_stride * run == self.stride)?;
        run.checked_mul(self.size).filter(|&period| channels.count.is_multiple_of(period))?;
        let factor_of = |channel| if self.range.contains(&(channel / run % self.size)) { factor } else { 1.0 };
        Some((0..channels.count).map(factor_of).collect())
    }
}
