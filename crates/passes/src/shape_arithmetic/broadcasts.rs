//! Tensors that are expanded or filled only for an operator that would broadcast them anyway.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use surgec_analysis::{Budget, NodeRef, Traits, ValueRef};
use surgec_ir::{Array, Dim, ElemType, ValueId};

use crate::framework::{Operand, Patch, Rule};
use crate::matching::{among, fed_by, only_copies};

/// Operators with more inputs than this are left alone.
const MOST_OPERANDS: usize = 8;
/// A constant with more elements is not read to see whether they are all the same.
const LARGEST_TABLE: usize = 1 << 16;

pub(super) fn rules() -> Vec<Rule<'static>> {
    let fills = Rc::new(RefCell::new(Fills::default()));
    let states = fills.clone();
    let indices = fills.clone();
    vec![
        Rule::new("filled-operand", "f(x, a tensor filled with c) = f(x, c), if x has the shape", move |node| {
            fills.borrow_mut().note(node);
            filled_operand(node, &fills.borrow())
        }),
        Rule::new(
            "repeated-lookup",
            "f(x, Gather(w, Expand(i))) = f(x, Gather(w, i)), if x has the shape",
            move |node| repeated_lookup(node, &indices.borrow()),
        )
        .on(&["Add", "Sub", "Mul"]),
        Rule::new("zero-initial-state", "a recurrent layer's initial state of zeros is left out", move |node| {
            zero_state(node, &states.borrow())
        })
        .on_traits(Traits::RECURRENT),
        Rule::new("tile-to-expand", "a Tile of axes of size 1 is an Expand", tile_to_expand).on(&["Tile"]),
        Rule::new(
            "expanded-operand",
            "f(x, Expand(y)) = f(x, y), if x has the shape; so for leading axes of size 1",
            expanded_operand,
        )
        .on_traits(Traits::ELEMENTWISE),
        Rule::new("expanded-matrices", "MatMul(x, Expand(y)) = MatMul(x, y), if x has the batch", expanded_matrices)
            .on(&["MatMul"]),
        Rule::new("expand-last", "f(Expand(x), c) = Expand(f(x, c))", expand_last).on_traits(Traits::ELEMENTWISE),
    ]
}

/// The values of dynamic shape that repeat one known element.
#[derive(Default)]
struct Fills(FxHashMap<ValueId, Array>);

impl Fills {
    fn of(&self, value: ValueRef) -> Option<Array> {
        self.0.get(&value.id()).cloned().or_else(|| value.constant().filter(|tensor| tensor.len() == 1)?.uniform())
    }

    fn is_read_by(&self, node: NodeRef) -> bool {
        !self.0.is_empty() && node.inputs().take(MOST_OPERANDS).any(|input| self.0.contains_key(&input.id()))
    }

    fn note(&mut self, node: NodeRef) {
        if let Some((output, fill)) = node.node().output(0).zip(self.result_of(node)) {
            self.0.insert(output, fill);
        }
    }

    fn result_of(&self, node: NodeRef) -> Option<Array> {
        match node.kind() {
            "ConstantOfShape" => node.call().fill_value().ok(),
            "Expand" => self.of(node.input(0)?),
            "GreaterOrEqual"
                if node.input(1)?.uniform().is_some_and(|bound| bound <= 0.0) && counts_up(node.input(0)?) =>
            {
                Some(Array::of_bools(&[], [true]))
            }
            "Slice" if node.input(0)?.constant().is_some() => {
                node.input(0)?.constant().filter(|table| table.len() <= LARGEST_TABLE)?.uniform()
            }
            _ if !self.is_read_by(node) => None,
            "Resize" if node.text("mode").is_none_or(|mode| mode == "nearest") => {
                let crops = node.text("coordinate_transformation_mode") == Some("tf_crop_and_resize");
                self.of(node.input(0).filter(|_| !crops)?)
            }
            "Gather" | "GatherND" | "Slice" | "Transpose" | "Tile" => self.of(node.input(0)?),
            _ if node.is(Traits::RESHAPES) => self.of(node.input(0)?),
            _ if node.is(Traits::ELEMENTWISE) && node.is_deterministic() => {
                let input = |index| node.input(index).map_or(Some(None), |input| self.of(input).map(Some));
                let inputs: Vec<_> = (0..node.node().inputs().len()).map(input).collect::<Option<_>>()?;
                node.operator()?.apply(&node, node.opset(), inputs, 1, Budget::new(16, 1 << 10)).ok()?.pop()
            }
            _ => None,
        }
    }
}

/// Whether a value is a Range of numbers that are not negative, in any shape.
fn counts_up(value: ValueRef) -> bool {
    let makers =
        std::iter::successors(value.producer(), |node| node.input(0).filter(|_| node.is(Traits::RESHAPES))?.producer());
    let is_at_least = |range: NodeRef, index, least| range.input(index).and_then(ValueRef::uniform) >= Some(least);
    let range = makers.take(MOST_OPERANDS).find(|node| node.kind() == "Range");
    range.is_some_and(|range| is_at_least(range, 0, 0.0) && is_at_least(range, 2, 1.0))
}

/// The operands of a node that broadcasts any of them to any other.
fn broadcast_operands(node: NodeRef<'_>) -> Option<Vec<ValueRef<'_>>> {
    let restricted = match node.kind() {
        "Clip" | "PRelu" => true,
        "Sum" | "Mean" | "Min" | "Max" => node.opset() < 8,
        _ => node.opset() < 7,
    };
    let fits = (2..=MOST_OPERANDS).contains(&node.node().inputs().len());
    (fits && !restricted && node.is(Traits::ELEMENTWISE)).then(|| node.inputs().collect())
}

fn broadcast_to(shapes: &[&[Dim]], result: &[Dim]) -> bool {
    let dim =
        |back: usize| shapes.iter().filter_map(|shape| shape.iter().rev().nth(back).copied()).reduce(Dim::broadcast);
    result.iter().rev().enumerate().all(|(back, &wanted)| dim(back) == Some(wanted))
}

/// The node with one operand replaced by a smaller one, if its result keeps its shape.
fn with_smaller(
    node: NodeRef,
    index: usize,
    shape: &[Dim],
    smaller: impl FnOnce(&mut Patch) -> Operand,
) -> Option<Patch> {
    let operands = broadcast_operands(node)?;
    let result = node.output(0)?.shape()?;
    let shapes =
        operands.iter().enumerate().map(|(at, operand)| if at == index { Some(shape) } else { operand.shape() });
    let shapes: Vec<&[Dim]> = shapes.collect::<Option<_>>()?;
    node.require(broadcast_to(&shapes, result), "the other operands may not have the whole shape")?;
    let mut patch = Patch::new(node);
    let smaller = smaller(&mut patch);
    let result = patch.copy(node).input(index, smaller).one();
    patch.finish(result)
}

fn filled_operand(node: NodeRef, fills: &Fills) -> Option<Patch> {
    if !fills.is_read_by(node) {
        return None;
    }
    node.inputs().take(MOST_OPERANDS).enumerate().find_map(|(index, input)| {
        let fill = fills.0.get(&input.id()).filter(|_| input.constant().is_none())?;
        with_smaller(node, index, &[], |patch| patch.operand(fill.clone()))
    })
}

fn expanded_operand(node: NodeRef) -> Option<Patch> {
    node.inputs().take(MOST_OPERANDS).enumerate().find_map(|(index, input)| {
        let maker = input.producer()?;
        let source = maker.input(0)?;
        let adds_leading_axes = || Some(input.shape()?.strip_suffix(source.shape()?)?.iter().all(|&dim| dim == 1));
        match maker.kind() {
            "Expand" => {}
            "Unsqueeze" | "Reshape" => node.require(adds_leading_axes()?, "the reshape does more than broadcasting")?,
            _ => return None,
        }
        with_smaller(node, index, source.shape()?, |_| source.into())
    })
}

/// Whether an Expand from `source` to `expanded` stretches no axis to size 0.
fn keeps_every_element(source: ValueRef, expanded: ValueRef) -> bool {
    source.shape().zip(expanded.shape()).is_some_and(|(before, after)| {
        let mut before = before.iter().rev();
        after.iter().rev().all(|dim| before.next() == Some(dim) || source.view().facts().is_positive(*dim))
    })
}

/// The small constant that every element of a value is copied from.
fn constant_origin(value: ValueRef) -> Option<Array> {
    let sources =
        std::iter::successors(Some(value), |value| value.producer().filter(|&node| only_copies(node))?.input(0));
    sources.take(MOST_OPERANDS).find_map(ValueRef::constant).filter(|table| table.len() <= LARGEST_TABLE)?.load().ok()
}

/// Embeddings of positions or token types that are the same for the whole batch.
fn repeated_lookup(node: NodeRef, fills: &Fills) -> Option<Patch> {
    node.inputs().take(MOST_OPERANDS).enumerate().find_map(|(index, input)| {
        let lookup = fed_by(node, input, "Gather").filter(|lookup| lookup.int("axis").unwrap_or(0) == 0)?;
        let [table, indices] = lookup.operands()?;
        let (&rows, row) = table.shape()?.split_first()?;
        // The smaller look-up runs even if the batch is empty, where the original would not notice a bad index.
        let are_valid = |indices: &Array| {
            let is_valid = |&index: &i64| index >= 0 && rows.at_least(index.saturating_add(1));
            indices.values::<i64>().is_ok_and(|indices| indices.iter().all(is_valid))
        };
        if let Some(fill) = fills.0.get(&indices.id()).filter(|fill| are_valid(fill)) {
            return with_smaller(node, index, row, |patch| patch.copy(lookup).input(1, fill.clone()).one());
        }
        let few = indices.made_by("Expand")?.input(0)?;
        let is_safe = keeps_every_element(few, indices) || constant_origin(few).is_some_and(|all| are_valid(&all));
        node.require(is_safe, "an empty batch may hide an index that is out of range")?;
        with_smaller(node, index, &[few.shape()?, row].concat(), |patch| patch.copy(lookup).input(1, few).one())
    })
}

fn expanded_matrices(node: NodeRef) -> Option<Patch> {
    (0..2).find_map(|index| {
        let expanded = node.input(index)?;
        let other = node.input(1 - index)?;
        let source = expanded.made_by("Expand")?.input(0)?;
        let (source_batch, source_matrix) = source.shape()?.split_last_chunk::<2>()?;
        let (_, expanded_matrix) = expanded.shape()?.split_last_chunk::<2>()?;
        node.require(source_matrix == expanded_matrix, "the matrices themselves are expanded")?;
        let (other_batch, _) = other.shape()?.split_last_chunk::<2>()?;
        let (result_batch, _) = node.output(0)?.shape()?.split_last_chunk::<2>()?;
        let has_whole_batch = broadcast_to(&[source_batch, other_batch], result_batch);
        node.require(has_whole_batch, "the other operand may not have the whole batch")?;
        let mut patch = Patch::new(node);
        let product = patch.copy(node).input(index, source).one();
        patch.finish(product)
    })
}

fn zero_state(node: NodeRef, fills: &Fills) -> Option<Patch> {
    let is_zero = |state: ValueRef| {
        let fill = fills.of(state).or_else(|| state.constant()?.uniform());
        fill.is_some_and(|fill| fill.as_bytes().iter().all(|&byte| byte == 0))
    };
    let index = [5, 6].into_iter().find(|&index| node.input(index).is_some_and(is_zero))?;
    let mut patch = Patch::new(node);
    let results = patch
        .copy(node)
        .input(index, Operand::ABSENT)
        .some(node.node().outputs().iter().map(Option::is_some).collect());
    patch.finish_all(node, results)
}

/// Whether runtimes have an Expand for a value's type.
fn can_expand(value: ValueRef) -> bool {
    let is_plain = |elem: ElemType| elem.int_range().is_some() && elem.bits() >= 8;
    value.elem().is_some_and(|elem| is_plain(elem) || matches!(elem, ElemType::F16 | ElemType::F32 | ElemType::F64))
}

fn tile_to_expand(node: NodeRef) -> Option<Patch> {
    let operands @ [input, repeats] = node.operands()?;
    let mut axes = input.shape()?.iter().zip(repeats.fact().contents()?);
    node.require(axes.all(|(&dim, &times)| dim == 1 || times == 1), "it repeats an axis that may be longer than 1")?;
    node.require(node.opset() >= 8 && can_expand(input), "there is no Expand for this opset or type")?;
    Patch::single(node, "Expand", operands)
}

/// This computes less, and brings the Expand to a reader that may not need it.
fn expand_last(node: NodeRef) -> Option<Patch> {
    let mut operands = 0..node.node().inputs().len().min(MOST_OPERANDS);
    let (index, expand) = operands.find_map(|index| Some((index, fed_by(node, node.input(index)?, "Expand")?)))?;
    let (expanded, source) = (expand.output(0)?, expand.input(0)?);
    let is_scalar = |input: ValueRef| input.constant().is_some_and(|tensor| tensor.len() == 1 && tensor.rank() <= 1);
    let is_small = |input: ValueRef| is_scalar(input) || input.same_shape(source);
    node.require(
        node.inputs().filter(|&input| input != expanded).all(is_small),
        "another operand has the whole shape",
    )?;
    let fits_source = |input: ValueRef| input == expanded || input.rank() <= source.rank();
    let stays_largest = node.kind() != "PRelu" || (index == 0 && node.inputs().all(fits_source));
    node.require(stays_largest, "PRelu's slope may not enlarge its input")?;
    node.require(node.kind() != "Clip" || index == 0, "Clip's bounds may not enlarge its input")?;
    // A divisor of 0 does no harm while the result has no elements.
    node.require(!among(node.kind(), "Div Mod") || node.input(1).is_some_and(is_scalar), "the divisor may be 0")?;
    let result = node.output(0).filter(|&result| expanded.same_shape(result))?;
    node.require(can_expand(result), "runtimes have no Expand for this type")?;
    let mut patch = Patch::new(node);
    let small = patch.copy(node).input(index, source).one();
    let result = patch.copy(expand).input(0, small).one();
    patch.finish(result)
}
