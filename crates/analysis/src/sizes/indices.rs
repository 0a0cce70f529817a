//! Positions that are counted from sizes must stay inside the table that they look up.

use surgec_ir::{Dim, ElemType};

use crate::operator::Traits;
use crate::view::{NodeRef, ValueRef};

/// How many nodes may lie between a count and its use.
const DEPTH: usize = 10;

/// How many entries of its axis a Gather has to spare, if its indices are counted from sizes.
pub(super) fn room(node: NodeRef) -> Option<Dim> {
    let [table, indices] = node.operands().filter(|_| node.kind() == "Gather")?;
    let greatest = greatest(indices, DEPTH)?;
    Some(*table.shape()?.get(node.call().axis(0).ok()?)? - 1 - greatest)
}

/// The dim and the sum that it must hold, if a room is like `total - past - new`. Such a table is a mask, and is meant
/// to be just that long.
pub(super) fn filled_length(room: Dim) -> Option<(Dim, Dim)> {
    let (length, _) = room.summands().find(|&(term, factor)| factor == 1 && term.as_symbol().is_some())?;
    let needed = length - room;
    (needed.symbols().len() > 1).then_some((length, needed))
}

/// The greatest element that a tensor has, or has when a mask is all true.
fn greatest(value: ValueRef, depth: usize) -> Option<Dim> {
    if let Some(&[only]) = value.fact().contents() {
        return Some(only);
    }
    if value.elem() == Some(ElemType::Bool) {
        return Some(Dim::ONE);
    }
    let node = value.producer().filter(|_| depth > 0)?;
    let of = |index: usize| greatest(node.input(index)?, depth - 1);
    let single = |index: usize| node.input(index)?.fact().contents().filter(|all| all.len() == 1).map(|all| all[0]);
    match node.kind() {
        "Range" if single(2)? == 1 => Some(single(1)? - 1),
        "Add" => Some(of(0)? + of(1)?),
        "Sub" => Some(of(0)? - single(1)?),
        "Mul" => {
            let times_size = |index: usize| Some(of(index)? * single(1 - index).filter(|size| size.at_least(0))?);
            times_size(0).or_else(|| times_size(1)).or_else(|| of(0).filter(|_| of(1) == Some(Dim::ONE)))
        }
        "CumSum" if of(0)? == 1 && !node.flag("exclusive") => {
            let shape = value.shape()?;
            Some(shape[crate::normal_axis(single(1)?.as_int()?, shape.len()).ok()?])
        }
        "Cast" | "Identity" | "Expand" | "Tile" | "Transpose" => of(0),
        _ if node.is(Traits::RESHAPES) => of(0),
        _ => None,
    }
}
