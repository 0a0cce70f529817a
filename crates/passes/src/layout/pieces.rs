//! What a Slice, a Gather or an output of a Split takes from one axis of fixed size.

use std::ops::Range;

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, ElemType, Tensor};

use super::permutation::signed;
use crate::framework::{IntoOperand, Operand, Patch};
use crate::matching::has_tiny_type;

/// A piece with more entries than this is not looked into, unless they are one run.
const MOST_LISTED: usize = 4096;
/// The outputs of a Split with more are not looked into: each would walk over all that come before it.
const MOST_PARTS: usize = 256;
/// A Gather copies each index's block on its own, which is as fast as a Slice from this many elements on.
const FAST_BLOCK: i64 = 16;

/// Positions along an axis.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entries {
    Run(Range<usize>),
    Listed(Vec<usize>),
}

impl Entries {
    pub(super) fn of(list: Vec<usize>) -> Self {
        match list.first() {
            Some(&first) if list.windows(2).all(|pair| pair[0] + 1 == pair[1]) => Self::Run(first..first + list.len()),
            _ => Self::Listed(list),
        }
    }

    pub(super) fn list(&self) -> Option<Vec<usize>> {
        match self {
            Self::Run(run) => (run.len() <= MOST_LISTED).then(|| run.clone().collect()),
            Self::Listed(list) => Some(list.clone()),
        }
    }

    /// These entries and then the others.
    pub(super) fn joined(&self, others: &Self) -> Option<Self> {
        match (self, others) {
            (Self::Run(first), Self::Run(second)) if first.end == second.start => {
                Some(Self::Run(first.start..second.end))
            }
            _ => Some([self.list()?, others.list()?].concat()).filter(|list| list.len() <= MOST_LISTED).map(Self::of),
        }
    }
}

/// Some entries of one axis of `source`, and all of the other axes.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    pub(super) source: ValueRef<'a>,
    pub(super) axis: usize,
    pub(super) entries: Entries,
}

impl<'a> Piece<'a> {
    pub(super) fn of(value: ValueRef<'a>) -> Option<Self> {
        let keeps_axis = |node: &NodeRef| node.kind() != "Gather" || node.input(1).and_then(ValueRef::rank) == Some(1);
        let node = value.producer().filter(keeps_axis)?;
        let source = node.input(0)?;
        let (axis, entries) = taken(node, value)?;
        source.shape()?.get(axis)?.as_size().map(|_| Self { source, axis, entries })
    }

    pub(super) fn is_whole(&self) -> bool {
        let size = self.source.shape().and_then(|shape| shape[self.axis].as_size());
        size.is_some_and(|size| self.entries == Entries::Run(0..size))
    }

    /// Whether the node that [`Piece::emit`] adds runs as well as a Slice.
    pub(super) fn is_fast(&self) -> bool {
        let gathers = || self.source.shape().is_some_and(|dims| gathers_fast(dims, self.axis));
        matches!(self.entries, Entries::Run(_)) || (can_gather(self.source) && gathers())
    }

    pub(super) fn emit(&self, patch: &mut Patch) -> Operand {
        match &self.entries {
            _ if self.is_whole() => self.source.into(),
            Entries::Run(run) => slice(patch, self.source, &[[self.axis as i64, run.start as i64, run.end as i64, 1]]),
            Entries::Listed(list) => {
                let indices = Tensor::vector(&signed(list.iter().copied()));
                patch.node("Gather", (self.source, indices)).attr("axis", self.axis).one()
            }
        }
    }
}

/// Of strings, ONNX Runtime's Gather copies only the first of each block.
pub(super) fn can_gather(value: ValueRef) -> bool {
    value.elem() != Some(ElemType::String) && !has_tiny_type(value)
}

pub(super) fn gathers_fast(shape: &[Dim], axis: usize) -> bool {
    shape[axis + 1..].iter().map(|dim| Dim::from(dim.as_int().unwrap_or(1))).product::<Dim>().at_least(FAST_BLOCK)
}

/// Adds a Slice. Each cut is an axis, a start, an end and a step.
pub(super) fn slice(patch: &mut Patch, source: impl IntoOperand, cuts: &[[i64; 4]]) -> Operand {
    let [axes, starts, ends, steps] = [0, 1, 2, 3].map(|field| cuts.iter().map(|cut| cut[field]).collect::<Vec<_>>());
    let steps = steps.iter().any(|&step| step != 1).then(|| Tensor::vector(&steps));
    let source = patch.operand(source);
    patch.node("Slice", [source]).list("starts", &starts).list("ends", &ends).list("axes", &axes).input(4, steps).one()
}

/// The axis and the entries of its first input that a Slice, Gather or Split gives as `output`.
fn taken(node: NodeRef, output: ValueRef) -> Option<(usize, Entries)> {
    match node.kind() {
        "Slice" => sliced(node),
        "Gather" => gathered(node),
        "Split" => split_off(node, output),
        _ => None,
    }
}

/// Like [`taken`], if the entries are one run.
pub(crate) fn taken_run(node: NodeRef, output: ValueRef) -> Option<(usize, Range<usize>)> {
    let (axis, Entries::Run(run)) = taken(node, output)? else { return None };
    Some((axis, run))
}

fn sliced(node: NodeRef) -> Option<(usize, Entries)> {
    let slices = node.call().slices().ok()?;
    let mut partial = slices.iter().filter(|slice| !slice.is_whole());
    let slice = partial.next().filter(|_| partial.next().is_none())?;
    let (start, count) = (slice.start.as_size()?, slice.count.as_size()?);
    let entry = |index: usize| (start as i64 + index as i64 * slice.step) as usize;
    let entries = match slice.step {
        1 => Entries::Run(start..start + count),
        _ => Entries::of((count <= MOST_LISTED).then(|| (0..count).map(entry).collect())?),
    };
    Some((slice.axis, entries))
}

/// The axis and the constant indices of a Gather, of any rank, if all are within the axis.
pub(super) fn gathered(node: NodeRef) -> Option<(usize, Entries)> {
    let indices = node.input(1).filter(|indices| indices.constant().is_some_and(|list| list.len() <= MOST_LISTED))?;
    let axis = node.call().axis(0).ok()?;
    let size = node.input(0)?.shape()?[axis].as_int()?;
    let entry = |index: i64| (-size..size).contains(&index).then(|| index.rem_euclid(size) as usize);
    Some((axis, Entries::of(indices.fact().ints()?.into_iter().map(entry).collect::<Option<_>>()?)))
}

fn split_off(node: NodeRef, output: ValueRef) -> Option<(usize, Entries)> {
    let call = (node.node().outputs().len() <= MOST_PARTS).then(|| node.call())?;
    let position = node.node().outputs().iter().position(|&own| own == Some(output.id()))?;
    let sizes = call.split_sizes().ok()?;
    let start = sizes[..position].iter().copied().sum::<Dim>();
    Some((call.axis(0).ok()?, Entries::Run(start.as_size()?..(start + sizes[position]).as_size()?)))
}
