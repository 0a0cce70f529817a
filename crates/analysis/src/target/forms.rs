//! Requirements on how a node is written, which a parser may need although ONNX does not.

use rustc_hash::FxHashSet;
use surgec_ir::{Attributes, Dim, ElemType, ValueId};

use super::requirements::Requirement;
use crate::operator::Traits;
use crate::view::{NodeRef, ValueRef, View};

pub(super) const FORMS: &[Requirement] = &[
    Requirement { name: "no-empty-last-input", breach: empty_last_input },
    Requirement { name: "same-input-types", breach: mixed_input_types },
    Requirement { name: "axes-or-all-starts", breach: few_starts_without_axes },
    Requirement { name: "steps-or-wide-starts", breach: narrow_starts_without_steps },
    Requirement { name: "several-places", breach: single_place },
    Requirement { name: "reduces-an-axis", breach: no_axis_reduced },
    Requirement { name: "single-scale", breach: several_scales },
    Requirement { name: "indices-within-data", breach: more_indices_than_data },
    Requirement { name: "windows-start-inside", breach: window_in_end_padding },
    Requirement { name: "window-fits", breach: window_above_input },
    Requirement { name: "no-negative-pads", breach: negative_pad },
    Requirement { name: "same-bounds-on-each-trip", breach: bounds_of_the_trip },
    Requirement { name: "no-einsum-diagonal", breach: einsum_diagonal },
    Requirement { name: "equal-branch-ranks", breach: unequal_branch_ranks },
    Requirement { name: "full-scan-outputs", breach: short_scan_output },
    Requirement { name: "given-condition", breach: condition_read_but_not_given },
    Requirement { name: "given-count", breach: counter_read_without_count },
    Requirement { name: "scan-state", breach: stateless_scan },
    Requirement { name: "ordered-bounds", breach: crossed_bounds },
    Requirement { name: "small-mean", breach: large_mean },
];

/// In deviations. Scaling a larger mean before it is taken away loses half the digits of FP32.
const LARGEST_MEAN: f64 = 4096.0;

/// From this trip count on, a parser that counts in 32 bits takes a Loop to have none.
pub const ENDLESS_TRIPS: i64 = i32::MAX as i64;

fn empty_last_input(node: NodeRef, _: &Attributes) -> Option<String> {
    node.node().inputs().last()?.is_none().then(|| "its last input must not be empty".into())
}

fn mixed_input_types(node: NodeRef, _: &Attributes) -> Option<String> {
    let first = node.input(0)?.elem()?;
    let other = node.inputs().filter_map(ValueRef::elem).find(|&elem| elem != first)?;
    Some(format!("its inputs are {first} and {other}, and must have one type"))
}

fn few_starts_without_axes(node: NodeRef, _: &Attributes) -> Option<String> {
    let starts = node.input(1)?.fact().count()?;
    let rank = node.input(0)?.rank()? as i64;
    (node.input(3).is_none() && starts.differs_from(rank)).then(|| "without `axes`, it must slice every axis".into())
}

fn narrow_starts_without_steps(node: NodeRef, _: &Attributes) -> Option<String> {
    let starts = node.input(1)?;
    let slices_every_axis = starts.fact().count()? == node.input(0)?.rank()? as i64;
    (node.input(4).is_none() && starts.elem()? == ElemType::I32 && !slices_every_axis)
        .then(|| "with `starts` in int32, it must have `steps`".into())
}

fn single_place(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let [_, channels, places @ ..] = node.input(0)?.shape()? else { return None };
    let joins_channels = attributes.int("num_groups").is_some_and(|groups| *channels != groups);
    (!joins_channels && places.iter().all(|&size| size == 1)).then(|| "it must normalize more than one element".into())
}

fn no_axis_reduced(node: NodeRef, _: &Attributes) -> Option<String> {
    node.call().reduced_axes().ok()?.is_empty().then(|| "it must reduce an axis".into())
}

fn several_scales(node: NodeRef, _: &Attributes) -> Option<String> {
    (node.input(1)?.fact().count()? != 1).then(|| "it must have a single scale".into())
}

fn more_indices_than_data(node: NodeRef, _: &Attributes) -> Option<String> {
    let mut axes = node.input(0)?.shape()?.iter().zip(node.input(1)?.shape()?);
    axes.any(|(&data, &indices)| indices.at_least(data + 1))
        .then(|| "its indices must not be longer than its data along any axis".into())
}

/// For each spatial axis of a pool, how far its window can slide over the padded input.
fn room_to_slide(node: NodeRef) -> Option<Vec<Dim>> {
    let window = node.call().window().ok()?;
    let pads = window.pads()?;
    let axes = window.kernel().len();
    let room = |axis: usize| {
        let extent = Dim::from(window.kernel()[axis] - 1) * window.dilations()[axis] + 1;
        window.input()[axis] + pads[axis] + pads[axes + axis] - extent
    };
    Some((0..axes).map(room).collect())
}

/// ONNX drops such a window. Rounding the size up keeps it.
fn window_in_end_padding(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let window = node.call().window().ok().filter(|_| attributes.flag("ceil_mode"))?;
    let rooms = room_to_slide(node)?;
    let keeps_more = |axis: usize| {
        let beyond_input = rooms[axis] + window.strides()[axis] - window.input()[axis];
        let may_start_there = !beyond_input.at_most(window.pads().map_or(0, |pads| pads[axis]));
        may_start_there && rooms[axis].ceil_div(window.strides()[axis]) + 1 != window.output()[axis]
    };
    (0..rooms.len()).any(keeps_more).then(|| "with `ceil_mode`, no window may start in the padding at the end".into())
}

fn window_above_input(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let overhangs = room_to_slide(node)?.iter().any(|room| room.at_most(-1));
    (overhangs && !attributes.flag("ceil_mode")).then(|| "its window must fit into the padded input".into())
}

fn negative_pad(node: NodeRef, _: &Attributes) -> Option<String> {
    let pads = node.call().ints_from("pads", 1).ok()??;
    pads.iter().any(|&pad| pad < 0).then(|| "its pads must not be negative".into())
}

/// Whether a Slice's bounds are computed from the elements of what a Loop or Scan hands to its body.
fn bounds_of_the_trip(node: NodeRef, _: &Attributes) -> Option<String> {
    changes_with_trip(node.view(), node.inputs().skip(1).map(ValueRef::id).collect())
        .then(|| "in a loop, its bounds must be the same on each trip".into())
}

/// Whether any of these values is computed from the counter or a carried value of a loop.
pub(super) fn changes_with_trip(view: View, mut pending: Vec<ValueId>) -> bool {
    let module = view.module();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if !seen.insert(value) || module.graph_of(value).is_none_or(|graph| graph == module.main()) {
            continue;
        }
        match module[value].producer().map(|producer| view.node(producer)) {
            Some(producer) if producer.is(Traits::SHAPE_ONLY) => {}
            Some(producer) => pending.extend(module.operands(producer.id())),
            None if module.functions().iter().any(|function| Some(function.graph) == module.graph_of(value)) => {}
            None => return true,
        }
    }
    false
}

fn einsum_diagonal(_: NodeRef, attributes: &Attributes) -> Option<String> {
    let repeats = |labels: &str| {
        labels.char_indices().any(|(at, label)| label.is_ascii_alphabetic() && labels[..at].contains(label))
    };
    let operands = attributes.text("equation")?.split("->").next()?;
    operands.split(',').any(repeats).then(|| "no operand may repeat a label".into())
}

fn unequal_branch_ranks(node: NodeRef, _: &Attributes) -> Option<String> {
    let view = node.view();
    let outputs = |branch| Some(view.module()[node.body(branch)?].outputs());
    let rank = |value: ValueId| view.value(value).rank();
    let pairs = outputs("then_branch")?.iter().zip(outputs("else_branch")?);
    let (first, second) =
        pairs.filter_map(|(a, b)| rank(a.value()).zip(rank(b.value()))).find(|(first, second)| first != second)?;
    Some(format!("its branches give ranks {first} and {second}, and must give one rank"))
}

fn has_trip_count(node: NodeRef) -> bool {
    node.input(0).is_some_and(|count| count.uniform().is_none_or(|trips| trips < ENDLESS_TRIPS as f64))
}

/// The input of a Loop's body at this position.
fn body_input(node: NodeRef<'_>, index: usize) -> Option<ValueRef<'_>> {
    let body = &node.view().module()[node.body("body")?];
    Some(node.view().value(body.inputs().get(index)?.value))
}

impl NodeRef<'_> {
    /// Whether the condition of a Loop is true before every trip.
    #[doc(hidden)]
    pub fn condition_always_holds(self) -> bool {
        let stays_true = || {
            let next = self.view().value(self.view().module()[self.body("body")?].outputs().first()?.value());
            let mut copies = std::iter::successors(Some(next), |value| value.made_by("Identity")?.input(0));
            Some(copies.any(|value| value.uniform() == Some(1.0) || Some(value) == body_input(self, 1)))
        };
        self.input(1).is_none_or(|first| first.uniform() == Some(1.0)) && stays_true() == Some(true)
    }
}

fn short_scan_output(node: NodeRef, _: &Attributes) -> Option<String> {
    let carried = node.node().inputs().len().saturating_sub(2);
    let is_full = has_trip_count(node) && node.condition_always_holds();
    (node.node().outputs().len() > carried && !is_full)
        .then(|| "with a scan output, it must run for its whole trip count".into())
}

fn condition_read_but_not_given(node: NodeRef, _: &Attributes) -> Option<String> {
    (node.input(1).is_none() && body_input(node, 1)?.use_count() > 0)
        .then(|| "its body reads the condition, so it must be given one".into())
}

fn counter_read_without_count(node: NodeRef, _: &Attributes) -> Option<String> {
    (!has_trip_count(node) && body_input(node, 0)?.use_count() > 0)
        .then(|| format!("its body reads the counter, so it needs a trip count below {ENDLESS_TRIPS}"))
}

fn stateless_scan(node: NodeRef, attributes: &Attributes) -> Option<String> {
    (attributes.int("num_scan_inputs")? == node.inputs().count() as i64).then(|| "it must carry a state".into())
}

fn crossed_bounds(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let bound =
        |name: &str, index: usize| attributes.float(name).map(f64::from).or_else(|| node.input(index)?.uniform());
    (bound("min", 1)? > bound("max", 2)?).then(|| "its lower bound must not be above its upper one".into())
}

fn large_mean(node: NodeRef, attributes: &Attributes) -> Option<String> {
    let numbers = |index: usize| node.input(index)?.constant()?.to_vec::<f64>();
    let epsilon = f64::from(attributes.float("epsilon").unwrap_or(1e-5));
    let is_large = |(mean, variance): (f64, f64)| mean.abs() > LARGEST_MEAN * (variance + epsilon).sqrt();
    let mut channels = numbers(3)?.into_iter().zip(numbers(4)?);
    channels.any(is_large).then(|| format!("its mean must be within {LARGEST_MEAN} deviations of 0"))
}
