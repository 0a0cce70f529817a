//! Transposes that cancel across the operators between them.
//!
//! A region is grown backwards from one value, its exit, through nodes that work in any order of axes and that nothing
//! outside reads. It is rebuilt in the other order if that takes fewer Transposes at its edge.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits, ValueRef, normal_axis};
use surgec_ir::{Dim, Position, Tensor, ValueId};

use super::permutation::{argsort, is_identity, permuted, signed, transpose};
use super::reshaping::reshaper;
use crate::framework::{Operand, Patch, PatchNode, Rule};
use crate::matching::has_tiny_type;

const LARGEST_REGION: usize = 32;
const MOST_INPUTS: usize = 64;
/// A constant that others read too is copied up to this size.
const COPIED_BYTES: u64 = 4096;

/// What a Transpose counts that moves elements. One that only moves axes of size 1 is a reshape, and counts 1.
const MOVING: isize = 2;

/// What it counts to transpose a value.
fn weight(value: ValueRef, perm: &[usize]) -> isize {
    let keeps_order = |shape: &[Dim]| perm.iter().filter(|&&axis| shape.get(axis) != Some(&Dim::ONE)).is_sorted();
    match value.shape() {
        _ if is_identity(perm) => 0,
        Some(shape) if keeps_order(shape) => 1,
        _ => MOVING,
    }
}

pub(super) fn rules() -> Vec<Rule<'static>> {
    let rule = |name, summary, reductions| {
        Rule::new(name, summary, move |node| cancel(node, reductions))
            .on(&["Transpose", "Concat"])
            .on_traits(Traits::ELEMENTWISE | Traits::REDUCTION)
    };
    vec![
        rule("cancel-transposes", "Transposes cancel across elementwise operators, Concat, Slice and Pad", false),
        rule("cancel-transposes-over-reductions", "Transposes cancel across reductions and Softmax too", true)
            .rounding(),
    ]
}

/// How a node is spelled when the axes of its data are permuted.
enum Respelling {
    Same,
    Axis(usize),
    Axes(Vec<usize>),
    Pads(Vec<i64>),
}

impl Respelling {
    /// What can be told without the permutation.
    fn may_exist(node: NodeRef) -> bool {
        node.is(Traits::ELEMENTWISE | Traits::REDUCTION)
            || matches!(node.kind(), "Concat" | "Slice" | "Pad" | "Softmax" | "LogSoftmax")
    }

    /// `None` for a node that cannot follow. An old axis is found at `moved[axis]` afterwards.
    fn of(node: NodeRef, moved: &[usize], reductions: bool) -> Option<Self> {
        let rank = moved.len();
        let last = moved.len().checked_sub(1)?;
        let axis = |default| normal_axis(node.int("axis").unwrap_or(default), rank).ok();
        if node.is(Traits::ELEMENTWISE) {
            return Some(Self::Same);
        }
        node.require(node.input(0)?.rank()? == rank, "its input has another rank than the Transpose")?;
        match node.kind() {
            "Concat" => Some(Self::Axis(moved[axis(0)?])),
            "Slice" => Some(Self::Axes(node.call().slices().ok()?.iter().map(|slice| moved[slice.axis]).collect())),
            "Pad" => {
                let (before, after): (Vec<Dim>, Vec<Dim>) =
                    permuted(&node.call().pad_amounts().ok()?, &argsort(moved)).into_iter().unzip();
                before.into_iter().chain(after).map(Dim::as_int).collect::<Option<_>>().map(Self::Pads)
            }
            _ if !reductions => None,
            "Softmax" | "LogSoftmax" if node.opset() >= 13 => Some(Self::Axis(moved[axis(-1)?])),
            // Before opset 13 it spans all axes from `axis` on.
            "Softmax" | "LogSoftmax" => (axis(1)? == last && moved[last] == last).then_some(Self::Same),
            _ if node.is(Traits::REDUCTION) => {
                let axes = node.call().reduced_axes().ok().filter(|axes| !axes.is_empty())?;
                // Runtimes fuse a spelled-out normalization only along the last axis.
                let normalizes = node.kind() == "ReduceMean" && axes == [last] && node.int("keepdims") != Some(0);
                (!normalizes || moved[last] == last).then(|| Self::Axes(axes.iter().map(|&axis| moved[axis]).collect()))
            }
            _ => None,
        }
    }

    fn apply<'p>(&self, node: NodeRef, copy: PatchNode<'p>) -> PatchNode<'p> {
        match self {
            Self::Same => copy,
            Self::Axis(axis) => copy.attr("axis", *axis),
            // Slice wants one integer type for all its lists.
            Self::Axes(axes) => match node.input(1).and_then(ValueRef::elem).filter(|_| node.kind() == "Slice") {
                Some(elem) => copy.input(3, Tensor::vector(&signed(axes.clone())).cast(elem).ok()),
                None => copy.list("axes", &signed(axes.clone())),
            },
            Self::Pads(pads) => copy.input(3, Operand::ABSENT).list("pads", pads),
        }
    }
}

/// The inputs whose axes are those of the output, with their positions.
fn data_inputs(node: NodeRef<'_>) -> impl Iterator<Item = (usize, ValueRef<'_>)> {
    let count = if node.is(Traits::ELEMENTWISE) || node.kind() == "Concat" { node.node().inputs().len() } else { 1 };
    let is_scalar = move |input: &ValueRef| node.is(Traits::ELEMENTWISE) && input.fact().count() == Some(Dim::ONE);
    (0..count).filter_map(move |index| Some((index, node.input(index).filter(|input| !is_scalar(input))?)))
}

struct TransposedRegion<'a> {
    perm: Vec<usize>,
    /// Each comes before those whose outputs it reads.
    nodes: Vec<(NodeRef<'a>, Respelling)>,
}

/// The values that a region reads from outside, each with how often.
type Edge<'a> = Vec<(ValueRef<'a>, usize)>;

impl<'a> TransposedRegion<'a> {
    /// The region that ends in `last` and saves the most Transposes at its inputs, and that number.
    fn best(last: NodeRef<'a>, perm: Vec<usize>, reductions: bool) -> Option<(Self, isize)> {
        let moved = argsort(&perm);
        let mut next = Some((last, Respelling::of(last, &moved, reductions)?));
        let mut region = Self { perm, nodes: Vec::new() };
        let mut edge = Edge::new();
        let mut best = None;
        while let Some((node, respelling)) = next.filter(|(node, _)| node.node().inputs().len() <= MOST_INPUTS) {
            edge.retain(|(value, _)| Some(*value) != node.output(0));
            for (_, input) in data_inputs(node) {
                match edge.iter_mut().find(|(value, _)| *value == input) {
                    Some((_, reads)) => *reads += 1,
                    None => edge.push((input, 1)),
                }
            }
            region.nodes.push((node, respelling));
            let saved: Option<isize> = edge.iter().map(|&(value, reads)| region.saved_at(value, reads)).sum();
            if saved > best.map(|(_, saved)| saved) {
                best = saved.map(|saved| (region.nodes.len(), saved));
            }
            next = edge.iter().filter(|_| region.nodes.len() < LARGEST_REGION).find_map(|&(value, reads)| {
                let node = value.producer().filter(|node| node.node().graph() == last.node().graph())?;
                let can_join = reads == value.use_count() && value.rank() == Some(moved.len());
                if can_join { Some((node, Respelling::of(node, &moved, reductions)?)) } else { None }
            });
        }
        let (length, saved) = best?;
        region.nodes.truncate(length);
        Some((region, saved))
    }

    /// What a Transpose that makes `value` reads, and the permutation that takes that to the new order.
    fn bypass(&self, value: ValueRef<'a>) -> Option<(ValueRef<'a>, Vec<usize>)> {
        let node = value.made_by("Transpose")?;
        let perm = node.call().permutation().ok().filter(|perm| perm.len() == self.perm.len())?;
        Some((node.input(0)?, permuted(&perm, &self.perm)))
    }

    /// What a reshape that makes `value` reads, if that is `value` in the new order.
    fn unreshaped(&self, value: ValueRef<'a>) -> Option<ValueRef<'a>> {
        let source = reshaper(value)?.input(0).filter(|_| weight(value, &self.perm) < MOVING)?;
        Some(source)
            .filter(|source| source.shape() == value.shape().map(|shape| permuted(shape, &self.perm)).as_deref())
    }

    /// By what [`weight`] of Transposes one input is cheaper in the new order; `None` if it cannot be had in that order.
    fn saved_at(&self, value: ValueRef<'a>, reads: usize) -> Option<isize> {
        let dies = reads == value.use_count();
        if let Some(tensor) = value.constant() {
            return (tensor.rank() <= self.perm.len() && (dies || tensor.byte_len() <= COPIED_BYTES)).then_some(0);
        }
        value.rank().filter(|&rank| rank == self.perm.len())?;
        // A new Transpose would stand between a DequantizeLinear and the node that runtimes fuse it with.
        let quantized = value.producer().is_some_and(|node| node.is(Traits::QUANTIZATION));
        match self.bypass(value) {
            Some((source, perm)) => {
                let old = weight(source, &value.producer()?.call().permutation().ok()?);
                Some(isize::from(dies) * old - weight(source, &perm))
            }
            None if self.unreshaped(value).is_some() => Some(isize::from(dies)),
            None => (!quantized && !has_tiny_type(value)).then_some(-MOVING),
        }
    }

    fn input(&self, patch: &mut Patch, value: ValueRef<'a>) -> Option<Operand> {
        if let Some(tensor) = value.constant() {
            let sizes = [&vec![1; self.perm.len() - tensor.rank()], tensor.shape()].concat();
            return Some(patch.weight(value, tensor.reshaped(&sizes).ok()?.transposed(&self.perm).ok()?));
        }
        if let Some(source) = self.unreshaped(value) {
            return Some(source.into());
        }
        let (source, perm) = self.bypass(value).unwrap_or((value, self.perm.clone()));
        Some(transpose(patch, source, &perm))
    }

    /// Adds the region in the new order, and gives its exit.
    fn emit(&self, patch: &mut Patch) -> Option<Operand> {
        let mut rebuilt = FxHashMap::<ValueId, Operand>::default();
        let mut exit = None;
        for (node, respelling) in self.nodes.iter().rev() {
            for (_, input) in data_inputs(*node) {
                if let Entry::Vacant(slot) = rebuilt.entry(input.id()) {
                    slot.insert(self.input(patch, input)?);
                }
            }
            let copy = data_inputs(*node).fold(patch.copy(*node), |copy, (at, x)| copy.input(at, rebuilt[&x.id()]));
            let output = respelling.apply(*node, copy).one();
            rebuilt.insert(node.output(0)?.id(), output);
            exit = Some(output);
        }
        exit
    }
}

fn cancel(node: NodeRef, reductions: bool) -> Option<Patch> {
    if node.kind() == "Transpose" { before_transpose(node, reductions) } else { behind_transposes(node, reductions) }
}

/// The root's Transpose goes away. Other readers of its input get one that undoes it.
fn before_transpose(node: NodeRef, reductions: bool) -> Option<Patch> {
    let exit = node.input(0)?;
    let last = exit.producer().filter(|&last| Respelling::may_exist(last))?;
    let perm = node.call().permutation().ok().filter(|perm| exit.rank() == Some(perm.len()))?;
    let own = weight(exit, &perm);
    let (region, saved) = TransposedRegion::best(last, perm, reductions)?;
    let shared = exit.use_count() > 1;
    node.require(saved + isize::from(!shared) * own > 0, "it would save no Transpose")?;
    let mut patch = Patch::new(node);
    patch.place_at(Position::After(last.id()));
    let result = region.emit(&mut patch)?;
    if shared {
        let restored = transpose(&mut patch, result, &argsort(&region.perm));
        patch.replace(exit, restored);
    }
    patch.finish(result)
}

/// The Transposes of the root's inputs become one of its output, or none if it drops the axes that they move.
fn behind_transposes<'a>(node: NodeRef<'a>, reductions: bool) -> Option<Patch> {
    // A reduction may leave a Transpose that moves nothing, which pays for taking in the nodes before it too.
    let earlier = |later: &NodeRef<'a>| {
        later.input(0)?.producer().filter(|earlier| node.is(Traits::REDUCTION) && earlier.is(Traits::ELEMENTWISE))
    };
    let mut readers = std::iter::successors(Some(node), earlier).take(LARGEST_REGION);
    let first =
        readers.find_map(|reader| reader.inputs().take(MOST_INPUTS).find_map(|input| input.made_by("Transpose")))?;
    let mut back = first.call().permutation().ok()?;
    let (region, saved) = TransposedRegion::best(node, argsort(&back), reductions)?;
    if node.is(Traits::REDUCTION) && node.int("keepdims") == Some(0) {
        let reduced = node.call().reduced_axes().ok()?;
        let kept: Vec<usize> = (0..back.len()).filter(|axis| !reduced.contains(axis)).map(|axis| back[axis]).collect();
        back = argsort(&argsort(&kept));
    }
    node.require(node.output(0)?.rank()? == back.len(), "another input raises the rank")?;
    node.require(saved > weight(node.output(0)?, &argsort(&back)), "it would save no Transpose")?;
    let mut patch = Patch::new(node);
    let result = region.emit(&mut patch)?;
    let result = transpose(&mut patch, result, &back);
    patch.finish(result)
}
