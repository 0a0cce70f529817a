//! Slices in a row, and side by side.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Position;

use super::permutation::signed;
use super::pieces::{Entries, Piece, slice};
use crate::framework::{Patch, Rule};
use crate::matching::earliest;

/// Siblings are not searched for among more uses than this.
const MOST_SIBLINGS: usize = 64;
/// An end from here on means "to the end".
const FAR: i64 = i32::MAX as i64;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("slice-of-slice", "Slice(Slice(x)) = Slice(x)", of_slice).on(&["Slice"]),
        Rule::new("slices-to-split", "Slices that tile an axis are one Split", to_split).on(&["Slice", "Gather"]),
    ]
}

/// The axis, start, end and step of each cut that a Slice with constant operands makes.
fn cuts(node: NodeRef) -> Option<Vec<[i64; 4]>> {
    let slices = node.call().slices().ok()?.into_iter().filter(|slice| !slice.is_whole());
    slices.map(|cut| Some([cut.axis as i64, cut.written.0.as_int()?, cut.written.1.as_int()?, cut.step])).collect()
}

/// One cut for two of the same axis, whatever its size.
fn composed([axis, start, end, step]: [i64; 4], [_, then_start, then_end, then_step]: [i64; 4]) -> Option<[i64; 4]> {
    if start < 0 || then_start < 0 || step <= 0 || then_step <= 0 {
        return None;
    }
    let position = |index: i64| index.checked_mul(step)?.checked_add(start).filter(|&position| position < FAR);
    let end = match (end, then_end) {
        (_, FAR..) => end,
        (0.., 0..) => end.min(position(then_end)?),
        (FAR.., _) if step == 1 => then_end,
        (..0, ..0) if step == 1 => end.checked_add(then_end)?,
        _ => return None,
    };
    Some([axis, position(then_start)?, end, step.checked_mul(then_step).filter(|&step| step < FAR)?])
}

/// The cuts of a Slice, with those of axes of fixed size counted from the front.
fn plain_cuts(node: NodeRef) -> Option<Vec<[i64; 4]>> {
    let shape = node.input(0)?.shape()?;
    let plain = |cut @ [axis, start, end, step]: [i64; 4]| match shape[axis as usize].as_int().filter(|_| step > 0) {
        Some(size) => {
            let [start, end] = [start, end].map(|at| if at < 0 { (at + size).max(0) } else { at.min(size) });
            [axis, start, end, step]
        }
        None => cut,
    };
    Some(cuts(node)?.into_iter().map(plain).collect())
}

fn of_slice(node: NodeRef) -> Option<Patch> {
    let inner = node.input(0)?.made_by("Slice")?;
    let mut merged = plain_cuts(inner)?;
    for cut in plain_cuts(node)? {
        match merged.iter_mut().find(|earlier| earlier[0] == cut[0]) {
            Some(earlier) => *earlier = composed(*earlier, cut).or_else(|| node.decline("the bounds need the size"))?,
            None => merged.push(cut),
        }
    }
    let mut patch = Patch::new(node);
    let result = if merged.is_empty() { inner.input(0)?.into() } else { slice(&mut patch, inner.input(0)?, &merged) };
    patch.finish(result)
}

/// The rewritable nodes of the root's graph that read its first input as their own first.
pub(super) fn siblings(node: NodeRef<'_>) -> impl Iterator<Item = NodeRef<'_>> {
    let source = node.input(0).filter(|source| (2..=MOST_SIBLINGS).contains(&source.use_count()));
    source.into_iter().flat_map(ValueRef::users).filter(move |user| {
        user.input(0) == source && user.node().graph() == node.node().graph() && user.is_rewritable()
    })
}

fn to_split(node: NodeRef) -> Option<Patch> {
    // Entries of a shape are left to `simplify-shapes`, which takes each from its cheapest source.
    let is_data = node.output(0).is_some_and(|output| output.fact().contents().is_none());
    if !is_data || siblings(node).next().is_none() {
        return None;
    }
    let Piece { source, axis, entries: Entries::Run(own) } = Piece::of(node.output(0)?)? else { return None };
    node.require(own.start == 0, "a Split is made at the first piece")?;
    let run_of = |user: NodeRef<'_>| match Piece::of(user.output(0).filter(|_| user.kind() != "Split")?)? {
        Piece { axis: other, entries: Entries::Run(run), .. } if other == axis && !run.is_empty() => Some(run),
        _ => None,
    };
    let runs: Vec<_> = siblings(node).filter_map(|user| Some((user, run_of(user)?))).collect();
    let size = source.shape()?[axis].as_size()?;
    let mut tiles = vec![(node, own)];
    while let Some(end) = tiles.last().map(|(_, run)| run.end).filter(|&end| end < size) {
        tiles.push(runs.iter().filter(|(_, run)| run.start == end).min_by_key(|(user, _)| user.id())?.clone());
    }
    // A Split would add to the Slices that these can merge into.
    let merges = |tile: NodeRef| tile.follower().is_some_and(|next| next.kind() == "Slice" && of_slice(next).is_some());
    node.require(!tiles.iter().all(|&(tile, _)| merges(tile)), "each Slice merges with the next")?;
    if tiles.len() < 2 {
        return None;
    }
    let first = earliest(tiles.iter().map(|&(user, _)| user))?;
    let mut patch = Patch::new(node);
    patch.place_at(Position::Before(first.id()));
    let sizes = signed(tiles.iter().map(|(_, run)| run.len()));
    let outputs = patch.node("Split", [source]).attr("axis", axis).list("split", &sizes).many(tiles.len());
    for ((user, _), output) in tiles.iter().zip(outputs) {
        patch.replace(user.output(0)?, output);
    }
    Some(patch)
}
