//! What channels-last exporters and preprocessing leave around convolutions.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Array, Dim, ElemType, Tensor};

use super::chains::unshared_chain;
use super::factors::Arrangement;
use super::permutation::{argsort, is_identity, permuted, transpose};
use super::pieces::gathered;
use crate::framework::{Patch, Rule};
use crate::matching::{fed_by, rearranges};

/// A convolution with more input channels is no first layer, and its weights may be large.
const MOST_CHANNELS: usize = 16;
/// A Split with more outputs is not looked into.
const MOST_PARTS: usize = 64;
/// How many readers of a part, and how many nodes behind each, are searched for a Transpose.
const SEARCHED: usize = 8;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("repeats-to-resize", "repeating each row and each column of an image is a Resize", upsample)
            .on(&["Gather", "Reshape"]),
        Rule::new("transposes-across-split", "Transposes before and behind a Split cancel", across_split)
            .on(&["Split"]),
        Rule::new("channel-order-into-weights", "Conv(Gather(x, order), w) = Conv(x, w in that order)", channel_order)
            .on(&["Conv"])
            .rounding(),
    ]
}

fn upsample(node: NodeRef) -> Option<Patch> {
    let output = node.output(0).filter(|output| output.rank() == Some(4))?;
    let is_link = |link: NodeRef| rearranges(link) || matches!(link.kind(), "Expand" | "Gather" | "Tile");
    let chain = unshared_chain(node, is_link);
    let (source, stretches) = (2..=chain.len()).rev().find_map(|length| stretches(&chain[..length]))?;
    node.require(node.opset() >= 11, "a Resize with these samples needs opset 11")?;
    node.require(matches!(output.elem()?, ElemType::F32 | ElemType::F16), "runtimes resize few other types")?;

    // Some runtimes resize only the last two axes.
    let mut order: Vec<usize> = (0..4).collect();
    order.sort_by_key(|&axis| stretches[axis].1 > 1);
    let planes = permuted(&stretches, &order);
    let scales: Vec<f32> = planes.iter().map(|&(_, times)| times as f32).collect();
    let mut patch = Patch::new(node);
    let image = transpose(&mut patch, source, &planes.iter().map(|&(axis, _)| axis).collect::<Vec<_>>());
    let region = (node.opset() < 13).then(|| Tensor::vector::<f32>(&[]));
    let resize = patch.node("Resize", (image, region, Tensor::vector(&scales))).attr("mode", "nearest");
    let resized = resize.attr("coordinate_transformation_mode", "asymmetric").attr("nearest_mode", "floor").one();
    let result = transpose(&mut patch, resized, &argsort(&order));
    patch.finish(result)
}

/// The source of a chain, and for each axis of its result the source's axis and how often each entry is repeated, if
/// the chain does just that to the rows and the columns.
fn stretches<'a>(chain: &[NodeRef<'a>]) -> Option<(ValueRef<'a>, Vec<(usize, i64)>)> {
    let source = chain.last()?.input(0).filter(|source| source.rank() == Some(4))?;
    if chain.iter().all(|&link| rearranges(link)) {
        return None;
    }
    let result = chain.iter().rev().copied().try_fold(Arrangement::of(source.shape()?), passed_through)?;
    let stretches = result.as_stretches()?;
    let is_repeated = |&axis: &usize| matches!(stretches[axis], (_, 2..));
    let grown: Vec<usize> = (0..4).filter(is_repeated).collect();
    // Rows and columns, with the channels last or first.
    matches!(grown[..], [1, 2] | [2, 3]).then_some((source, stretches))
}

/// The arrangement behind one more node, if that only moves or repeats elements.
fn passed_through(arrangement: Arrangement, link: NodeRef) -> Option<Arrangement> {
    let from = link.input(0)?.shape()?;
    let to = link.output(0)?.shape()?;
    match link.kind() {
        "Transpose" => Some(arrangement.transposed(&link.call().permutation().ok()?)),
        "Expand" | "Tile" if from.len() == to.len() => {
            let mut grown = (0..to.len()).filter(|&axis| from[axis] != to[axis]);
            grown.try_fold(arrangement, |so_far, axis| (from[axis] == 1).then(|| so_far.repeated(axis, to[axis])))
        }
        "Gather" if from.len() == to.len() => {
            let (axis, entries) = gathered(link)?;
            let times = to[axis].exact_div(from[axis])?.as_size().filter(|&times| times > 0)?;
            let repeats = entries.list()?.into_iter().enumerate().all(|(at, entry)| entry == at / times);
            repeats.then(|| arrangement.repeated(axis, Dim::from(times)))
        }
        _ if link.is(Traits::RESHAPES) => arrangement.reshaped(to),
        _ => None,
    }
}

/// Whether a reader is a Transpose that undoes `perm`, or leads to one through nodes that read nothing else.
fn leads_to_inverse(reader: NodeRef, perm: &[usize]) -> bool {
    let is_unary = |node: &NodeRef| {
        node.is(Traits::ELEMENTWISE) && node.inputs().filter(|input| input.constant().is_none()).count() == 1
    };
    let last =
        std::iter::successors(Some(reader), |node| node.follower().filter(|_| is_unary(node))).take(SEARCHED).last();
    let back = last.filter(|last| last.kind() == "Transpose").and_then(|last| last.call().permutation().ok());
    back.is_some_and(|back| back.len() == perm.len() && is_identity(&permuted(perm, &back)))
}

/// The Transpose moves onto the parts, where other rules cancel it.
fn across_split(split: NodeRef) -> Option<Patch> {
    let before = fed_by(split, split.input(0)?, "Transpose")?;
    let perm = before.call().permutation().ok()?;
    let count = split.node().outputs().len();
    split
        .require(count <= MOST_PARTS && split.outputs().count() == count, "it has too many parts, or leaves one out")?;
    let mut cancelled = 0;
    let mut added = 0;
    for part in split.outputs() {
        let undoing = part.users().take(SEARCHED).filter(|&reader| leads_to_inverse(reader, &perm)).count();
        cancelled += undoing;
        added += usize::from(undoing < part.use_count());
    }
    split.require(cancelled > 0 && added <= cancelled + 1, "more Transposes would be left")?;
    let mut patch = Patch::new(split);
    let axis = perm[split.call().axis(0).ok()?];
    let parts = patch.copy(split).input(0, before.input(0)?).attr("axis", axis).many(count);
    let parts: Vec<_> = parts.into_iter().map(|part| transpose(&mut patch, part, &perm)).collect();
    patch.finish_all(split, parts)
}

fn channel_order(conv: NodeRef) -> Option<Patch> {
    let gather = fed_by(conv, conv.input(0)?, "Gather")?;
    let source = gather.input(0).filter(|source| source.same_shape(conv.input(0).unwrap_or(*source)))?;
    let (_, entries) = gathered(gather).filter(|(axis, _)| *axis == 1)?;
    let order = entries.list()?;
    let places = argsort(&order);
    let is_order = order.len() <= MOST_CHANNELS && permuted(&order, &places).into_iter().eq(0..order.len());
    conv.require(is_order, "the Gather does not just reorder a few channels")?;
    conv.require(conv.int("group").unwrap_or(1) == 1, "it has groups")?;
    let weight = conv.input(1)?;
    let old = weight.stored()?.load().ok()?;
    let slices: Vec<Array> = places.iter().map(|&place| old.sliced(1, place..place + 1).ok()).collect::<Option<_>>()?;
    let mut patch = Patch::new(conv);
    let new = patch.weight(weight, Array::concat(&slices.iter().collect::<Vec<_>>(), 1).ok()?.into());
    let result = patch.copy(conv).input(0, source).input(1, new).one();
    patch.finish(result)
}
