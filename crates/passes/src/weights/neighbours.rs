//! Rules that fold an affine step into the layer next to it.

use surgec_analysis::NodeRef;
use surgec_ir::{Dim, Tensor};

use super::affine::{AffineNode, ChannelAxis};
use super::layer::{Layer, is_quantized};
use super::scaling::{Channels, finite_tensor, scaled};
use crate::framework::Patch;
use crate::matching::rearranges;

/// Where a Transpose or a reshape puts the channels of its input, if they stay one axis.
fn moved_channels(node: NodeRef, channels: ChannelAxis) -> Option<ChannelAxis> {
    let to = node.output(0)?.shape()?;
    let axis = if node.kind() == "Transpose" {
        node.call().permutation().ok()?.iter().position(|&old| old == channels.axis)?
    } else {
        let inner = |dims: &[Dim], axis: usize| dims[axis + 1..].iter().copied().product::<Dim>();
        let stride = inner(node.input(0)?.shape()?, channels.axis);
        (0..to.len()).find(|&axis| to[axis] == channels.count as i64 && inner(to, axis) == stride)?
    };
    Some(ChannelAxis { rank: to.len(), axis, ..channels })
}

/// `step(layer(x))` becomes one layer. A Transpose or a reshape may stand between the two.
pub(super) fn into_previous_layer(step: AffineNode) -> Option<Patch> {
    let feeder = step.node.feeder(step.input)?;
    let mover = Some(feeder).filter(|&node| rearranges(node));
    let last = mover.map_or(Some(feeder), |node| node.feeder(node.input(0)?))?;
    // A new Add is a gain only in place of a BatchNormalization.
    let takes = |layer: &Layer| layer.takes_shift() || (step.is_batchnorm() && last.kind() == "MatMul");
    let layer = Layer::ending_at(last).filter(|layer| !step.shifts() || takes(layer))?;
    let channels =
        mover.into_iter().try_fold(layer.outputs.channels, |channels, node| moved_channels(node, channels))?;
    let mut patch = Patch::new(step.node);
    let fused = layer.then(&step.along(channels)?, &mut patch)?;
    let result = mover.map_or(fused, |node| patch.copy(node).input(0, fused).one());
    patch.finish(result)
}

/// The step that makes the first input of a node, for that node alone.
pub(super) fn step_before(node: NodeRef<'_>) -> Option<AffineNode<'_>> {
    AffineNode::of(node.feeder(node.input(0)?)?).filter(|step| !is_quantized(step.node))
}

/// Whether the step's input has these channels itself, and does not get them by broadcasting.
fn has_channels(step: AffineNode, channels: ChannelAxis) -> bool {
    let has_count = |dim| dim == channels.count as i64 || step.node.output(0).is_some_and(|y| y.same_shape(step.input));
    step.input.shape().is_some_and(|shape| shape.len() == channels.rank && has_count(shape[channels.axis]))
}

/// `layer(step(x))` becomes one layer.
pub(super) fn into_next_layer(step: AffineNode, node: NodeRef) -> Option<Patch> {
    let layer = Layer::starting_at(node)?;
    let channels = layer.inputs?.channels;
    node.require(has_channels(step, channels), "the constant may broadcast the input")?;
    let mut patch = Patch::new(node);
    let fused = layer.after(&step.along(channels)?, step.input, &mut patch)?;
    patch.replace(layer.output()?, fused);
    Some(patch)
}

/// `BatchNorm(x*k + h; gain, mean) = BatchNorm(x; gain*k, (mean - h)/k)`.
pub(super) fn into_next_batchnorm(step: AffineNode, node: NodeRef) -> Option<Patch> {
    let channels = Layer::starting_at(node)?.outputs.channels;
    node.require(channels.rank >= 2 && has_channels(step, channels), "the constant may broadcast the input")?;
    let affine = step.along(channels)?;
    let gain = node.input(1)?;
    let mean = node.input(3)?;
    let mut means: Vec<f64> = mean.stored().filter(|mean| mean.shape() == [channels.count])?.to_vec()?;
    let mut patch = Patch::new(node);
    // Runtimes multiply the mean out, so a larger one cancels against the input.
    let variances: Vec<f64> = node.input(4)?.stored().and_then(Tensor::to_vec).unwrap_or_default();
    let epsilon = f64::from(node.float("epsilon").unwrap_or(1e-5));
    for (channel, mean) in means.iter().enumerate() {
        let deviation = variances.get(channel).map_or(1.0, |variance| (variance + epsilon).sqrt());
        patch.cancels(affine.largest_term(channel), deviation.max(mean.abs()));
    }
    for (mean, shift) in means.iter_mut().zip(affine.shift.iter().flatten()) {
        *mean -= shift;
    }
    for (mean, scale) in means.iter_mut().zip(affine.scale.iter().flatten()) {
        *mean /= scale;
    }
    let means = finite_tensor(mean.elem()?, &[channels.count], means);
    let mean = patch.weight(mean, means.or_else(|| node.decline("the mean would not be finite"))?);
    let gain = match affine.scale.map(|scale| scaled(gain, Channels::Rows, &scale)) {
        Some(Ok(scaled)) => patch.weight(gain, scaled),
        Some(Err(reason)) => return node.decline(reason),
        None => gain.into(),
    };
    let fused = patch.copy(node).input(0, step.input).input(1, gain).input(3, mean).one();
    patch.finish(fused)
}
