//! The query, key and value projections of one input become one product, which is cut into heads once.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Array, Position, Tensor};

use super::layer::Layer;
use crate::framework::{Operand, Patch};
use crate::matching::{among, earliest};

/// An input with more readers, such as an encoder's result, would keep too many projections alive at once.
const READERS: usize = 8;
/// A joined weight is built in memory when it is written, so it stays below this size.
const JOINED_BYTES: u64 = 64 << 20;

/// A value whose last axis is cut into heads by its only reader.
struct HeadSplit<'a> {
    output: ValueRef<'a>,
    count: i64,
    size: i64,
    /// Whether they come as `[batch, count, size, time]`, by a Transpose and then a Reshape, as keys may.
    transposed: bool,
}

impl<'a> HeadSplit<'a> {
    fn of(value: ValueRef<'a>) -> Option<Self> {
        let reader = value.sole_user()?;
        let (_, leading) = value.shape()?.split_last()?;
        let transposed = reader.kind() == "Transpose" && reader.ints("perm").is_some_and(|perm| perm == [0, 2, 1]);
        let reshape = if transposed { reader.follower()? } else { reader };
        let data = if transposed { reader.output(0)? } else { value };
        let output = reshape.output(0).filter(|_| reshape.is(Traits::RESHAPES) && reshape.input(0) == Some(data))?;
        let mut shape = output.shape()?.to_vec();
        if transposed {
            shape.get_mut(1..4)?.rotate_right(1);
        }
        let (same, [count, size]) = shape.split_last_chunk()?;
        (leading == same).then_some(Self { output, count: count.as_int()?, size: size.as_int()?, transposed })
    }

    /// The heads of each value, if there are several values and all heads have one size.
    fn of_all(values: impl Iterator<Item = Option<ValueRef<'a>>>) -> Option<Vec<Self>> {
        let all: Vec<Self> = values.map(|value| Self::of(value?)).collect::<Option<_>>()?;
        let size = all.get(1)?.size;
        all.iter().all(|heads| heads.size == size && heads.count > 0 && size > 0).then_some(all)
    }

    /// Cuts `packed` into heads once, and splits those among `all`.
    fn cut(all: &[Self], packed: Operand, mut patch: Patch) -> Option<Patch> {
        let axis = all[0].output.rank()? - 2;
        let counts: Vec<i64> = all.iter().map(|heads| heads.count).collect();
        let target: Vec<i64> = std::iter::repeat_n(0, axis).chain([counts.iter().sum(), all[0].size]).collect();
        let heads = patch.op("Reshape", (packed, Tensor::vector(&target)));
        let parts = patch.node("Split", [heads]).attr("axis", axis as i64).list("split", &counts).many(all.len());
        for (heads, mut part) in all.iter().zip(parts) {
            if heads.transposed {
                part = patch.node("Transpose", [part]).attr("perm", [0, 2, 3, 1]).one();
            }
            patch.replace(heads.output, part);
        }
        Some(patch)
    }
}

fn own_matrix(product: NodeRef<'_>) -> Option<&Tensor> {
    let weight = product.input(1).filter(|weight| weight.use_count() == 1)?;
    weight.stored().filter(|weight| weight.as_sparse().is_none())
}

/// Whether an activation reads the layer, as in a feed-forward block that runs beside the attention.
fn is_activated(product: NodeRef) -> bool {
    let activates = |user: NodeRef| among(user.kind(), "Relu Gelu Sigmoid Swish Erf Pow");
    let users = Layer::starting_at(product).and_then(Layer::output).into_iter().flat_map(ValueRef::users);
    users.take(READERS).any(|user| activates(user) || user.follower().is_some_and(activates))
}

pub(super) fn join_projections(node: NodeRef) -> Option<Patch> {
    let x = node.input(0).filter(|x| (2..=READERS).contains(&x.use_count()))?;
    let projects = |user: &NodeRef| user.kind() == "MatMul" && user.input(1).is_some_and(|w| w.constant().is_some());
    let mut products: Vec<NodeRef> = x.users().filter(|user| projects(user) && !is_activated(*user)).collect();
    let is_near = |product: &NodeRef| product.is_rewritable() && product.node().graph() == node.node().graph();
    node.require(products.iter().all(is_near), "a projection is protected, or in another graph")?;
    products.sort_by_key(|product| product.id());
    // All or none: one that is not cut into heads yet may be after other rewrites.
    let layers: Vec<Layer> = products.iter().map(|&product| Layer::starting_at(product)).collect::<Option<_>>()?;
    let heads = HeadSplit::of_all(layers.iter().map(|layer| layer.output()))?;
    let weights: Option<Vec<Tensor>> = products.iter().map(|&product| own_matrix(product).cloned()).collect();
    let weights = weights.or_else(|| node.decline("a weight is shared"))?;
    node.require(weights.iter().map(Tensor::byte_len).sum::<u64>() <= JOINED_BYTES, "the weights are too large")?;

    let elem = weights[0].elem();
    let depth = weights[0].shape()[0];
    let columns = weights.iter().map(|weight| weight.shape()[1]).sum();
    let are_alike = weights.iter().all(|weight| weight.elem() == elem && weight.shape()[0] == depth);
    node.require(are_alike, "the weights differ in type or depth")?;
    let side_by_side = |parts: Vec<Array>| Array::concat(&parts.iter().collect::<Vec<_>>(), 1);
    let joined = Tensor::deferred(elem, &[depth, columns], weights, side_by_side);
    let first = earliest(products)?;
    let mut patch = Patch::new(node);
    patch.place_at(Position::Before(first.id()));
    // Each column is computed as before.
    patch.cancels(0.0, 1.0);
    let weight = patch.weight(first.input(1)?, joined.ok()?);
    let mut packed = patch.copy(first).input(1, weight).one();
    if let Some(like) = layers.iter().find_map(|layer| layer.stored_bias()) {
        let biases: Vec<Vec<f64>> = layers.iter().map(|layer| layer.bias()).collect::<Option<_>>()?;
        let bias = patch.weight(like, Array::from_values(elem, &[columns], biases.concat()).ok()?.into());
        packed = patch.op("Add", [packed, bias]);
    }
    HeadSplit::cut(&heads, packed, patch)
}

/// The outputs of a Split that has them all, and few.
fn parts(split: NodeRef<'_>) -> Option<impl Iterator<Item = ValueRef<'_>>> {
    (split.node().outputs().len() <= READERS && split.node().outputs().iter().all(Option::is_some))
        .then(|| split.outputs())
}

pub(super) fn heads_before_split(split: NodeRef) -> Option<Patch> {
    let heads = HeadSplit::of_all(parts(split)?.map(Some))?;
    let packed = split.input(0)?;
    (split.call().axis(0).ok()? + 1 == packed.rank()?)
        .then(|| HeadSplit::cut(&heads, packed.into(), Patch::new(split)))?
}

pub(super) fn transpose_before_split(split: NodeRef) -> Option<Patch> {
    let transposes = parts(split)?.map(|part| part.sole_user().filter(|user| user.kind() == "Transpose"));
    let transposes: Vec<NodeRef> = transposes.collect::<Option<_>>()?;
    let perms: Vec<&[i64]> = transposes.iter().map(|node| node.node().ints("perm")).collect::<Option<_>>()?;
    let common = *perms.iter().find(|&perm| perms.iter().filter(|&other| other == perm).count() > 1)?;
    let mut swap: Vec<i64> = (0..common.len() as i64).collect();
    swap.swap(common.len().checked_sub(2)?, common.len() - 1);
    // Runtimes fuse a swap of the last two axes into the MatMul that reads it, so no data moves twice.
    let swapped: Vec<i64> = swap.iter().map(|&axis| common[axis as usize]).collect();
    let feeds_product = |node: NodeRef| node.follower().is_some_and(|next| next.kind() == "MatMul");
    let fits = |(&perm, &node): (&&[i64], &NodeRef)| perm == common || (perm == swapped && feeds_product(node));
    split.require(perms.iter().zip(&transposes).all(fits), "the parts are transposed differently")?;

    let axis = split.call().axis(0).ok()? as i64;
    let mut patch = Patch::new(split);
    let moved = patch.node("Transpose", [split.input(0)?]).attr("perm", common).one();
    let axis = common.iter().position(|&source| source == axis)? as i64;
    let parts = patch.copy(split).input(0, moved).attr("axis", axis).many(perms.len());
    for ((transpose, perm), part) in transposes.into_iter().zip(perms).zip(parts) {
        let part =
            if perm == common { part } else { patch.node("Transpose", [part]).attr("perm", swap.as_slice()).one() };
        patch.replace(transpose.output(0)?, part);
    }
    Some(patch)
}
