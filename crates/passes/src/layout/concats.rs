//! Concat: of other Concats and of the pieces of one tensor.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Dim;

use super::pieces::{Entries, Piece};
use super::reshaping::{Reshaping, reshaper};
use crate::framework::{Operand, Patch, Rule};

/// A piece is not searched for among more inputs than this.
const MOST_SEARCHED: usize = 256;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("nested-concat", "Concat(Concat(a, b), c) = Concat(a, b, c)", nested).on(&["Concat"]),
        Rule::new("concat-of-split", "Concat(Split(x)) = x", of_split).on(&["Concat"]),
        Rule::new("concat-of-pieces", "joined pieces of one tensor are one Slice or Gather of it", of_pieces)
            .on(&["Concat"]),
        Rule::new("concat-of-reshapes", "Concat(Reshape(a), Reshape(b)) = Reshape(Concat(a, b))", of_reshapes)
            .on(&["Concat"]),
        Rule::new("piece-of-concat", "Slice(Concat(a, b)) = Slice(a), if it lies within a", piece_of_concat)
            .on(&["Slice", "Gather"]),
        Rule::new("split-of-concat", "Split(Concat(a, b)) = a, b", split_of_concat).on(&["Split"]),
    ]
}

fn axis_of(node: NodeRef) -> Option<usize> {
    surgec_analysis::normal_axis(node.int("axis").unwrap_or(0), node.outputs().next()?.rank()?).ok()
}

/// What an input adds to a Concat's axis. An empty one may have another rank, and then no such axis.
fn length_in(concat: NodeRef, input: ValueRef) -> Option<Dim> {
    let rank = concat.output(0)?.rank()?;
    Some(input.shape().filter(|shape| shape.len() == rank)?[axis_of(concat)?])
}

fn rejoin(node: NodeRef, mut patch: Patch, inputs: Vec<Operand>) -> Option<Patch> {
    let joined = match inputs[..] {
        [only] => only,
        _ => patch.node("Concat", inputs).attr("axis", node.int("axis")?).one(),
    };
    patch.finish(joined)
}

fn nested<'a>(node: NodeRef<'a>) -> Option<Patch> {
    let axis = axis_of(node)?;
    let alike = |other: &NodeRef| other.kind() == "Concat" && axis_of(*other) == Some(axis);
    // A long chain is copied only once.
    node.require(node.follower().filter(alike).is_none(), "the Concat that reads it takes it in")?;
    let inner = |value: ValueRef<'a>| value.producer().filter(|inner| alike(inner) && inner.follower().is_some());
    node.inputs().find_map(inner)?;
    let mut pending = node.inputs().collect::<Vec<_>>();
    let mut leaves = Vec::new();
    while let Some(value) = pending.pop() {
        match inner(value) {
            Some(concat) => pending.extend(concat.inputs()),
            None => leaves.push(value.into()),
        }
    }
    leaves.reverse();
    rejoin(node, Patch::new(node), leaves)
}

fn of_split(node: NodeRef) -> Option<Patch> {
    let split = node.input(0)?.made_by("Split")?;
    node.require(
        split.node().outputs() == node.node().inputs() && axis_of(split)? == axis_of(node)?,
        "it does not join all parts in order along the Split's axis",
    )?;
    Patch::forward(node, split.input(0)?)
}

/// Neighbouring inputs of a Concat that are one piece.
struct InputRun<'a> {
    inputs: Vec<ValueRef<'a>>,
    piece: Option<Piece<'a>>,
}

impl<'a> InputRun<'a> {
    /// Takes in the next input, if it is a piece of the same tensor.
    fn extend(&mut self, input: ValueRef<'a>, next: Option<&Piece<'a>>) -> Option<()> {
        let own = self.piece.as_mut()?;
        let next = next?;
        own.entries = (own.source == next.source).then(|| own.entries.joined(&next.entries))??;
        self.inputs.push(input);
        Some(())
    }

    /// The piece, if one node for it is less than what the group takes now.
    fn gain(&self, whole_concat: bool) -> Option<&Piece<'a>> {
        let piece = self.piece.as_ref().filter(|piece| self.inputs.len() > 1 && piece.is_fast())?;
        let dies = |input: &&ValueRef| input.use_count() == 1 && input.producer().is_some_and(|n| n.kind() != "Split");
        (whole_concat || piece.is_whole() || self.inputs.iter().filter(dies).count() > 1).then_some(piece)
    }
}

fn of_pieces(node: NodeRef) -> Option<Patch> {
    node.inputs().find_map(Piece::of)?;
    let axis = axis_of(node)?;
    let mut groups = Vec::<InputRun>::new();
    for input in node.inputs() {
        let piece = Piece::of(input).filter(|piece| piece.axis == axis);
        if groups.last_mut().and_then(|group| group.extend(input, piece.as_ref())).is_none() {
            groups.push(InputRun { inputs: vec![input], piece });
        }
    }
    groups.iter().find_map(|group| group.gain(groups.len() == 1))?;
    let mut patch = Patch::new(node);
    let mut inputs = Vec::new();
    for group in &groups {
        match group.gain(groups.len() == 1) {
            Some(piece) => inputs.push(piece.emit(&mut patch)),
            None => inputs.extend(group.inputs.iter().map(|&input| Operand::from(input))),
        }
    }
    rejoin(node, patch, inputs)
}

/// It holds if the sources have an axis with as many elements before it as the Concat's own has.
fn of_reshapes(node: NodeRef) -> Option<Patch> {
    let sources = node.inputs().map(|input| reshaper(input).filter(|_| input.use_count() == 1)?.input(0));
    let sources: Vec<ValueRef> = sources.collect::<Option<_>>()?;
    let shapes: Vec<&[Dim]> = sources.iter().map(|source| source.shape()).collect::<Option<_>>()?;
    let first = shapes[0];
    let to = node.output(0)?.shape()?;
    node.require(sources.len() > 1, "it would save no node")?;
    node.require(node.output(0)?.fact().contents().is_none(), "entries of a shape are left to `simplify-shapes`")?;
    let count = |dims: &[Dim]| dims.iter().copied().product::<Dim>();
    let before = count(&to[..axis_of(node)?]);
    let joins_at = |&axis: &usize| {
        let agrees = |dims: &&[Dim]| {
            dims.len() == first.len() && dims[..axis] == first[..axis] && dims[axis + 1..] == first[axis + 1..]
        };
        count(&first[..axis]) == before && shapes.iter().all(agrees)
    };
    let axis = (0..first.len()).find(joins_at)?;
    let mut joined = first.to_vec();
    joined[axis] = shapes.iter().map(|dims| dims[axis]).sum();
    let reshaping = Reshaping::between(node, &joined, to)?;
    let mut patch = Patch::new(node);
    let joined = patch.node("Concat", sources).attr("axis", axis).one();
    let result = reshaping.emit(&mut patch, joined);
    patch.finish(result)
}

fn piece_of_concat(node: NodeRef) -> Option<Patch> {
    let concat = node.input(0)?.made_by("Concat").filter(|concat| concat.node().inputs().len() <= MOST_SEARCHED)?;
    let axis = axis_of(concat)?;
    let (start, count) = match node.kind() {
        "Slice" => {
            let slices = node.call().slices().ok()?;
            let [slice] = &slices[..] else { return None };
            (slice.axis == axis && slice.step == 1).then_some((slice.start, slice.count))?
        }
        _ => match Piece::of(node.output(0)?).filter(|piece| piece.axis == axis)?.entries {
            Entries::Run(run) => (run.start.into(), run.len().into()),
            Entries::Listed(_) => return None,
        },
    };
    let mut offset = Dim::ZERO;
    for source in concat.inputs() {
        let size = length_in(concat, source)?;
        let within = start - offset;
        if within == 0 && count == size {
            return Patch::forward(node, source);
        }
        if let (Some(from), Some(to), Some(size)) = (within.as_size(), (within + count).as_size(), size.as_size())
            && to <= size
        {
            let mut patch = Patch::new(node);
            let piece = Piece { source, axis, entries: Entries::Run(from..to) }.emit(&mut patch);
            return patch.finish(piece);
        }
        offset = offset + size;
    }
    None
}

fn split_of_concat(node: NodeRef) -> Option<Patch> {
    let concat = node.input(0)?.made_by("Concat")?;
    node.require(
        axis_of(node)? == axis_of(concat)? && concat.node().inputs().len() == node.node().outputs().len(),
        "it has another axis or number of parts than the Concat",
    )?;
    let sizes: Vec<Dim> = concat.inputs().map(|input| length_in(concat, input)).collect::<Option<_>>()?;
    node.require(node.call().split_sizes().ok()? == sizes, "its parts have other sizes than the Concat's inputs")?;
    Patch::new(node).finish_all(node, concat.inputs().collect::<Vec<_>>())
}
