//! One part of a packed projection, such as the queries of a fused query-key-value product.

use std::ops::Range;

use surgec_analysis::{NodeRef, Traits, ValueRef, normal_axis};
use surgec_ir::Dim;

use super::affine::ChannelAxis;

/// The elements whose index along an axis of `size` is in `range`, where a step along that axis is `stride` elements.
/// No Reshape changes that description.
pub(super) struct Part {
    stride: Dim,
    size: usize,
    range: Range<usize>,
}

fn stride(shape: &[Dim], axis: usize) -> Dim {
    shape[axis + 1..].iter().copied().product()
}

/// The axis and the entries of its first input that a Split, Gather or Slice gives as `output`.
fn selection(node: NodeRef, output: ValueRef) -> Option<(usize, Range<usize>)> {
    let (whole, call) = (node.input(0)?.shape()?, node.call());
    let only = |name, index| <[i64; 1]>::try_from(call.ints_from(name, index).ok()??).ok().map(|[value]| value);
    let axis = if node.kind() == "Slice" { normal_axis(only("axes", 3)?, whole.len()) } else { call.axis(0) }.ok()?;
    let length = |value: ValueRef| value.shape()?.get(axis)?.as_size();
    let position = |index: i64| usize::try_from(if index < 0 { index + whole[axis].as_int()? } else { index }).ok();
    let (start, length) = match node.kind() {
        "Split" if node.outputs().count() == node.node().outputs().len() => {
            (node.outputs().take_while(|&part| part != output).map(length).sum::<Option<_>>()?, length(output)?)
        }
        "Gather" => (position(only("", 1)?)?, 1),
        "Slice" if !call.has_input(4) || only("", 4)? == 1 => (position(only("starts", 1)?)?, length(output)?),
        _ => return None,
    };
    Some((axis, start..start.checked_add(length)?))
}

impl Part {
    /// More readers of one projection than this are not compared with each other.
    const READERS: usize = 8;

    /// The part of its input that `node` gives as `output`, if nothing else reads that part.
    pub(super) fn taken_by(node: NodeRef, output: ValueRef) -> Option<Self> {
        let whole = node.input(0).filter(|whole| whole.use_count() <= Self::READERS && !whole.is_output())?;
        (node.node().outputs().len() <= Self::READERS).then_some(())?;
        let (axis, range) = selection(node, output)?;
        let is_apart = |other: NodeRef| {
            let taken = other.output(0).filter(|_| other.kind() != "Split").and_then(|output| selection(other, output));
            taken.is_some_and(|(along, taken)| along == axis && (taken.end <= range.start || range.end <= taken.start))
        };
        whole.users().all(|user| user == node || is_apart(user)).then_some(())?;
        let shape = whole.shape()?;
        Some(Self { stride: stride(shape, axis), size: shape[axis].as_size()?, range })
    }

    /// The same elements in the input of a Reshape or Transpose.
    pub(super) fn before(self, node: NodeRef) -> Option<Self> {
        if node.is(Traits::RESHAPES) {
            return Some(self);
        }
        let (before, after) =
            (node.input(0)?.shape()?, node.output(0)?.shape().filter(|_| node.kind() == "Transpose")?);
        let axis =
            (0..after.len()).find(|&axis| after[axis] == self.size as i64 && stride(after, axis) == self.stride)?;
        let source = normal_axis(*node.ints("perm")?.get(axis)?, before.len()).ok()?;
        Some(Self { stride: stride(before, source), ..self })
    }

    /// `factor` for each channel in the part and 1 for the others, if the part is made of whole channels of `value`.
    pub(super) fn factors(&self, value: ValueRef, channels: ChannelAxis, factor: f64) -> Option<Vec<f64>> {
        let channel_stride = stride(value.shape()?, channels.axis);
        let run = (1..=channels.count).find(|&run| channel_stride * run == self.stride)?;
        channels.count.is_multiple_of(run.checked_mul(self.size)?).then_some(())?;
        let factor_of = |channel| if self.range.contains(&(channel / run % self.size)) { factor } else { 1.0 };
        Some((0..channels.count).map(factor_of).collect())
    }
}
