//! Gather with constant indices, and what it can stand for.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, Position, Tensor};

use super::permutation::{signed, transpose};
use super::pieces::{Entries, Piece, can_gather, gathered, gathers_fast};
use super::reshaping::{RESHAPES, Reshaping, reshaper};
use super::slices::siblings;
use crate::framework::{Patch, Rule};
use crate::matching::{earliest, fed_by};

/// No rule writes more indices than this.
const MOST_INDICES: usize = 1024;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("gather-of-all", "a Gather of every index in order is a reshape", of_all).on(&["Gather"]),
        Rule::new("gather-of-piece", "Gather(Gather(x, i), j) = Gather(x, i[j]), and so for Slice", of_piece)
            .on(&["Gather"]),
        Rule::new("reshape-into-indices", "Unsqueeze(Gather(x, i)) = Gather(x, [i]), and the reverse", into_indices)
            .on(&RESHAPES),
        Rule::new("repeat-to-gather", "Reshape(Expand(Unsqueeze(x))) = Gather(x, [0, 0, 1, 1, ...])", repeat)
            .on(&["Reshape"]),
        Rule::new("shuffle-to-gather", "Reshape(Transpose(Reshape(x))) within one axis is a Gather", shuffle)
            .on(&["Reshape"]),
        Rule::new("unbind-to-split", "the entries of a transposed axis, each without that axis, are one Split", unbind)
            .on(&["Gather", "Split"]),
    ]
}

fn of_all(node: NodeRef) -> Option<Patch> {
    let source = node.input(0)?;
    let count = node.input(1)?.constant()?.len();
    let (axis, entries) = source.shape()?.contains(&count.into()).then(|| gathered(node))??;
    node.require(Piece { source, axis, entries }.is_whole(), "it does not take every index in order")?;
    Reshaping::to_output(node, source)?.replace(node, source)
}

/// The patch that replaces the node by a Gather of `source`, whose indices have the shape `sizes`.
fn gather(node: NodeRef, source: ValueRef, axis: usize, indices: Vec<usize>, sizes: &[usize]) -> Option<Patch> {
    node.require(can_gather(source), "runtimes have no Gather for its type")?;
    let indices = Tensor::vector(&signed(indices)).reshaped(sizes).ok()?;
    let mut patch = Patch::new(node);
    let result = patch.node("Gather", (source, indices)).attr("axis", axis).one();
    patch.finish(result)
}

fn of_piece(node: NodeRef) -> Option<Patch> {
    let input = node.input(0).filter(|input| input.use_count() == 1)?;
    input.producer().filter(|producer| producer.kind() != "Split")?;
    let piece = Piece::of(input)?;
    let (axis, entries) = gathered(node)?;
    let outer = piece.entries.list().filter(|_| piece.axis == axis)?;
    let indices = entries.list()?.into_iter().map(|index| outer.get(index).copied()).collect::<Option<_>>()?;
    gather(node, piece.source, axis, indices, &node.input(1)?.fact().sizes()?)
}

fn into_indices(node: NodeRef) -> Option<Patch> {
    let input = node.input(0)?;
    let inner = node.feeder(input).filter(|inner| matches!(inner.kind(), "Gather" | "Slice"))?;
    let source = inner.input(0)?;
    let shape = node.output(0)?.shape()?;
    let (axis, indices) = if inner.kind() == "Gather" {
        (inner.call().axis(0).ok()?, inner.input(1)?.constant().filter(|list| list.len() <= MOST_INDICES)?.clone())
    } else {
        let piece = Piece::of(input).filter(|_| can_gather(source))?;
        let index = *piece.entries.list().filter(|list| list.len() == 1)?.first()?;
        (piece.axis, Tensor::scalar(index as i64))
    };
    let (before, after) = source.shape()?.split_at(axis);
    let sizes = shape.strip_prefix(before)?.strip_suffix(&after[1..])?.iter().map(|dim| dim.as_size());
    let indices = indices.reshaped(&sizes.collect::<Option<Vec<_>>>()?).ok()?;
    let mut patch = Patch::new(node);
    let result = patch.node("Gather", (source, indices)).attr("axis", axis).like(inner).one();
    patch.finish(result)
}

/// `repeat_interleave`, as in attention with fewer key heads than query heads.
fn repeat(node: NodeRef) -> Option<Patch> {
    let expanded = node.input(0)?;
    let unsqueezed = fed_by(node, expanded, "Expand")?.input(0)?;
    let source = reshaper(unsqueezed)?.input(0)?;
    let from = source.shape()?;
    let to = node.output(0)?.shape()?;
    let axis = from.iter().zip(to).position(|(a, b)| a != b)?;
    let size = from[axis].as_size()?;
    let total = to[axis].as_size().filter(|&total| total <= MOST_INDICES)?;
    let times = total.checked_div(size).filter(|&times| times > 0 && times * size == total)?;
    let with = |middle: [usize; 2]| [&from[..axis], &middle.map(Dim::from), &from[axis + 1..]].concat();
    let repeats = unsqueezed.shape()? == with([size, 1]) && expanded.shape()? == with([size, times]);
    node.require(repeats && from[axis + 1..] == to[axis + 1..], "it does not repeat the entries of one axis")?;
    node.require(gathers_fast(from, axis), "a Gather of such small blocks is slow")?;
    gather(node, source, axis, (0..total).map(|index| index / times).collect(), &[total])
}

/// The channel shuffle of grouped convolutions.
fn shuffle(node: NodeRef) -> Option<Patch> {
    let swap = fed_by(node, node.input(0)?, "Transpose")?;
    let grouped = swap.input(0)?;
    let source =
        reshaper(grouped)?.input(0).filter(|source| Some(source.shape()) == node.output(0).map(ValueRef::shape))?;
    let shape = source.shape()?;
    let parts = grouped.shape()?;
    let mut perm = swap.call().permutation().ok()?;
    let axis = perm.iter().enumerate().position(|(new, &old)| new != old)?;
    perm.swap(axis, axis + 1);
    let groups = parts[axis].as_size()?;
    let members = parts[axis + 1].as_size()?;
    let total = shape.get(axis)?.as_size().filter(|&total| total <= MOST_INDICES)?;
    node.require(
        perm.is_sorted() && shape[..axis] == parts[..axis] && groups.checked_mul(members) == Some(total),
        "it does not only shuffle one axis",
    )?;
    let moves_images = shape[axis + 1..].iter().filter(|dim| dim.as_int().is_none()).count() > 1;
    node.require(moves_images || gathers_fast(shape, axis), "a Gather of such small blocks is slow")?;
    gather(node, source, axis, (0..total).map(|at| at % groups * members + at / groups).collect(), &[total])
}

/// The axis, and for each of its indices the Gather that takes it, if the node is one of those and nothing else reads.
fn gathered_entries(node: NodeRef<'_>) -> Option<(usize, Vec<NodeRef<'_>>)> {
    let source = node.input(0)?;
    let (axis, _) = gathered(node)?;
    let count = source.shape()?[axis].as_size().filter(|&count| count == source.use_count())?;
    let takes = |user: &NodeRef, index: usize| {
        let scalar = user.kind() == "Gather" && user.input(1).and_then(ValueRef::rank) == Some(0);
        scalar && gathered(*user) == Some((axis, Entries::Run(index..index + 1)))
    };
    Some((axis, (0..count).map(|at| siblings(node).find(|user| takes(user, at))).collect::<Option<_>>()?))
}

/// The axis of a Split into single entries, and for each of them the reshape that drops the axis.
fn squeezed_entries(split: NodeRef<'_>) -> Option<(usize, Vec<NodeRef<'_>>)> {
    let shape = split.input(0).filter(|source| source.use_count() == 1)?.shape()?;
    let axis = split.call().axis(0).ok()?;
    let entry = [&shape[..axis], &shape[axis + 1..]].concat();
    let squeezes = split.outputs().map(|part| {
        let squeeze = part.sole_user().filter(|user| RESHAPES.contains(&user.kind()) && user.input(0) == Some(part))?;
        split.require(squeeze.node().graph() == split.node().graph(), "a part is read in a body")?;
        (part.shape()?[axis] == 1 && squeeze.output(0)?.shape()? == entry).then_some(squeeze)
    });
    let squeezes: Vec<NodeRef> = squeezes.collect::<Option<_>>()?;
    (shape[axis].as_size()? == squeezes.len()).then_some((axis, squeezes))
}

/// `q, k, v = x.reshape(b, n, 3, heads, d).permute(2, 0, 3, 1, 4)`. With the axis of 3 merged into the next one of the
/// Reshape, the three are parts of that axis.
fn unbind(node: NodeRef) -> Option<Patch> {
    let permute = node.input(0)?.made_by("Transpose")?;
    let stacked = permute.input(0).filter(|stacked| stacked.use_count() == 1)?;
    let source = reshaper(stacked)?.input(0)?;
    let perm = permute.call().permutation().ok()?;
    let (axis, users) = if node.kind() == "Split" { squeezed_entries(node)? } else { gathered_entries(node)? };
    let outer = perm[axis];
    let shape = stacked.shape()?;
    let count = users.len();
    let part = shape.get(outer + 1)?.as_int().filter(|&part| part > 0)?;

    let merged = [&shape[..outer], &[shape[outer] * part], &shape[outer + 2..]].concat();
    let perm: Vec<usize> =
        perm.iter().filter(|&&old| old != outer).map(|&old| old - usize::from(old > outer)).collect();
    let mut patch = Patch::new(node);
    patch.place_at(Position::Before(earliest(users.iter().copied())?.id()));
    let merged = Reshaping::between(node, source.shape()?, &merged)?.emit(&mut patch, source);
    let merged = transpose(&mut patch, merged, &perm);
    let split = patch.node("Split", [merged]).attr("axis", perm.iter().position(|&old| old == outer)?);
    for (user, output) in users.iter().zip(split.list("split", &vec![part; count]).many(count)) {
        patch.replace(user.output(0)?, output);
    }
    Some(patch)
}
