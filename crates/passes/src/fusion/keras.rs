//! Layers as Keras spells them out.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Array;

use super::operands::{Reduction, is_single_or_half, squared, with_scalar};
use crate::framework::Patch;
use crate::matching::fed_by;

/// `Relu(x) + k * Relu(-x)`, or the same with `-`.
pub(super) fn prelu(node: NodeRef) -> Option<Patch> {
    let parts = |positive, negative| {
        let x = fed_by(node, positive, "Relu")?.input(0)?;
        let product = fed_by(node, negative, "Mul")?;
        product.either_order(|rectified, factor| {
            let negated = fed_by(product, rectified, "Relu")?.input(0)?.made_by("Neg")?.input(0)?;
            (negated == x && factor.stored().is_some()).then_some((x, factor))
        })
    };
    let (x, factor) = match node.operands()? {
        _ if node.kind() == "Add" => node.either_order(parts)?,
        [positive, negative] => parts(positive, negative)?,
    };
    node.require(is_single_or_half(x), "runtimes have PRelu for few types")?;
    node.require(x.same_shape(node.output(0)?), "the slope would enlarge the result")?;
    let tensor = factor.stored()?;
    let factors: Vec<f64> = tensor.to_vec()?;
    node.require(factors.iter().all(|factor| factor.is_finite()), "a slope that is not finite gives NaN above 0")?;
    let mut patch = Patch::new(node);
    let slope = if node.kind() == "Add" {
        let slopes = factors.into_iter().map(|factor| -factor).collect();
        patch.weight(factor, Array::from_values(tensor.elem(), tensor.shape(), slopes).ok()?.into())
    } else {
        factor.into()
    };
    let result = patch.op("PRelu", (x, slope));
    patch.finish(result)
}

/// The means over the same axes of a value and of its square, as `mean(d^2) - mean(d)^2`, where `d` is centred already.
pub(super) fn centred_variance(node: NodeRef) -> Option<Patch> {
    let [mean_square, squared_mean] = node.operands()?;
    let outer = Reduction::keeping(mean_square, "ReduceMean")?;
    let deviation = squared(outer.input.producer()?)?;
    let is_mean_of = |mean: ValueRef, value: ValueRef| {
        Reduction::keeping(mean, "ReduceMean").is_some_and(|own| own.input.id() == value.id() && own.axes == outer.axes)
    };
    node.require(is_mean_of(squared(squared_mean.producer()?)?, deviation), "the two means are of other values")?;
    let is_centred = deviation.made_by("Sub").and_then(NodeRef::operands).is_some_and(|[x, mean]| is_mean_of(mean, x));
    node.require(is_centred && deviation.elem()?.is_float(), "the mean of its operand need not be 0")?;
    // A mean of squares is never negative.
    let clamps = |next: &NodeRef| match next.kind() {
        "Max" => with_scalar(*next).is_some_and(|(_, bound)| bound == 0.0),
        kind => kind == "Relu",
    };
    let last = node.follower().filter(clamps).unwrap_or(node);
    let mut patch = Patch::new(node);
    patch.replace(last.output(0)?, mean_square);
    Some(patch)
}
