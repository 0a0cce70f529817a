//! A long chain of Gathers, reshapes and Transposes that moves whole rows, as one Gather.
//!
//! Shifted windows are the common case: a roll along two axes, then the partition. Every tensor of the chain has the
//! shape `[k * batch, ..., row]`, and no node mixes batches or looks into a row.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Array, Dim, ElemType, element_count};

use super::chains::unshared_chain;
use super::pieces::{can_gather, gathered, gathers_fast};
use super::reshaping::{RESHAPES, Reshaping};
use crate::framework::{Patch, Rule};
use crate::matching::rearranges;

/// The indices take 16 KiB at most.
const MOST_ROWS: usize = 4096;

pub(super) fn rules() -> Vec<Rule<'static>> {
    let summary = "Gathers, reshapes and Transposes that move whole rows are one Gather";
    vec![Rule::new("moves-to-gather", summary, to_gather).on(&RESHAPES).on(&["Transpose", "Gather"])]
}

fn is_move(node: NodeRef) -> bool {
    rearranges(node) || node.kind() == "Gather"
}

/// What all tensors of a chain share.
#[derive(Clone, Copy)]
struct Frame {
    batch: Dim,
    row: Dim,
}

impl Frame {
    /// How the rows of one batch are arranged in a value.
    fn grid(self, value: ValueRef) -> Option<Vec<usize>> {
        let [first, middle @ .., last] = value.shape()? else { return None };
        let dims = [first.exact_div(self.batch)?].into_iter().chain(middle.iter().copied());
        let sizes: Vec<usize> = dims.map(Dim::as_size).collect::<Option<_>>()?;
        (*last == self.row && (1..=MOST_ROWS).contains(&element_count(&sizes)?)).then_some(sizes)
    }

    /// Applies a node to the row numbers of one batch.
    fn follow(self, rows: Array, node: NodeRef) -> Option<Array> {
        let grid = self.grid(node.output(0)?)?;
        let last = rows.rank();
        match node.kind() {
            "Transpose" => {
                let perm = node.call().permutation().ok().filter(|perm| perm[0] == 0 && perm[last] == last)?;
                rows.transposed(&perm[..last]).ok()
            }
            "Gather" => {
                let (axis, entries) = gathered(node).filter(|(axis, _)| (1..last).contains(axis))?;
                let slices = entries.list()?.into_iter().map(|entry| rows.sliced(axis, entry..entry + 1).ok());
                Array::concat(&slices.collect::<Option<Vec<_>>>()?.iter().collect::<Vec<_>>(), axis)
                    .ok()?
                    .reshaped(&grid)
                    .ok()
            }
            _ => rows.reshaped(&grid).ok(),
        }
    }

    fn flat(self, rows: usize) -> [Dim; 3] {
        [self.batch, rows.into(), self.row]
    }
}

fn to_gather(node: NodeRef) -> Option<Patch> {
    let chain = unshared_chain(node, is_move);
    (2..=chain.len()).rev().find_map(|length| shorten(node, &chain[..length]))
}

fn shorten(node: NodeRef, chain: &[NodeRef]) -> Option<Patch> {
    chain.iter().find(|link| link.kind() == "Gather")?;
    let source = chain.last()?.input(0)?;
    let output = node.output(0)?;
    let (from, to) = (source.shape()?, output.shape()?);
    let batch = if to.first()?.at_most(*from.first()?) { to[0] } else { from[0] };
    let frame = Frame { batch, row: *to.last()? };
    let grid = frame.grid(source).filter(|_| can_gather(source))?;
    let count = element_count(&grid)?;
    node.require(gathers_fast(&frame.flat(count), 1), "a Gather of such short rows is slow")?;
    let numbers = Array::from_values(ElemType::I32, &grid, (0..count as i64).collect()).ok()?;
    let rows = chain.iter().rev().try_fold(numbers, |rows, &link| frame.follow(rows, link))?;

    let before = Reshaping::between(node, from, &frame.flat(count))?;
    // Indices in the shape of the result save the Reshape behind the Gather.
    let shaped = rows.shape()[0] == 1;
    let indices = if shaped { rows.reshaped(&rows.shape()[1..]) } else { rows.reshaped(&[rows.len()]) }.ok()?;
    let after = if shaped { Reshaping::Nothing } else { Reshaping::between(node, &frame.flat(rows.len()), to)? };
    node.require(before.nodes() + 1 + after.nodes() < chain.len(), "it would save no node")?;
    let mut patch = Patch::new(node);
    let flat = before.emit(&mut patch, source);
    let moved = patch.node("Gather", (flat, indices)).attr("axis", 1).one();
    let result = after.emit(&mut patch, moved);
    patch.finish(result)
}
