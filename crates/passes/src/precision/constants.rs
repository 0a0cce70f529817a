//! Constants that a narrower type cannot hold.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Array, AttrValue, ElemType, Lane, Tensor, Use, ValueId};

use super::forms::FloatType;
use super::reason::Reason;
use super::units::Unit;

/// A guard must keep this share of its distance from what it guards.
const KEPT_DISTANCE: f64 = 0.75;
/// A larger constant is data, and no list of bounds.
const MOST_BOUNDS: usize = 4096;

/// The range of a tensor's finite elements, widened to hold 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) low: f64,
    pub(super) high: f64,
    /// Whether any element is other than NaN.
    pub(super) has_numbers: bool,
    pub(super) has_non_finite: bool,
}

impl Span {
    pub(super) fn of(array: &Array) -> Self {
        match array.elem() {
            ElemType::F64 => array.values::<f64>().map(|values| Self::of_values(&values)),
            _ => array.values::<f32>().map(|values| Self::of_values(&values)),
        }
        .unwrap_or_default()
    }

    pub(super) fn of_values<T: Lane>(values: &[T]) -> Self {
        let mut span = Self::default();
        for value in values.iter().map(|value| value.to_f64()) {
            span.has_numbers |= !value.is_nan();
            if !value.is_finite() {
                span.has_non_finite = true;
            } else if value < span.low {
                span.low = value;
            } else if value > span.high {
                span.high = value;
            }
        }
        span
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            has_numbers: self.has_numbers || other.has_numbers,
            has_non_finite: self.has_non_finite || other.has_non_finite,
        }
    }

    pub(super) fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }

    /// Whether all of the tensor, and not just some elements, is too small for the type.
    pub(super) fn underflows(self, to: FloatType) -> bool {
        self.magnitude() > 0.0 && self.magnitude() < to.smallest()
    }
}

/// Reads each constant once, and keeps none in memory.
pub(super) struct Constants {
    to: FloatType,
    spans: FxHashMap<ValueId, Span>,
}

/// The tensor that a ConstantOfShape repeats.
pub(super) fn filling<'a>(node: NodeRef<'a>) -> Option<&'a Tensor> {
    match node.node().attr("value") {
        Some(AttrValue::Tensor(tensor)) if node.kind() == "ConstantOfShape" => Some(tensor),
        _ => None,
    }
}

fn span_of(tensor: &Tensor) -> Span {
    tensor.load().map(|array| Span::of(&array)).unwrap_or_default()
}

/// Whether any element is too small for the type. A scale of quantization must keep its digits in every channel.
fn has_tiny(tensor: &Tensor, to: FloatType) -> bool {
    tensor.to_vec::<f64>().is_some_and(|values| values.iter().any(|value| *value != 0.0 && value.abs() < to.smallest()))
}

/// Whether a node has a constant just beside another number, and the type loses much of that distance. The distance
/// is the point of it: `Clip(p, 1e-4, 0.9999)` keeps `1 - p` from 0. A bound may guard any whole number, or one that
/// is taken from its result next. An operand of arithmetic guards only 1.
fn rounds_onto_guarded_number(node: NodeRef, to: FloatType) -> bool {
    let is_bound = matches!(node.kind(), "Clip" | "Min" | "Max");
    if !is_bound && !matches!(node.kind(), "Add" | "Sub" | "Mul" | "Div" | "Where") {
        return false;
    }
    let constants = node.inputs().filter_map(ValueRef::constant).filter(|tensor| tensor.elem().is_float());
    let small = constants.filter(|tensor| tensor.len() <= if is_bound { MOST_BOUNDS } else { 1 });
    let of_attributes = ["min", "max"].into_iter().filter_map(|name| node.float(name)).map(f64::from);
    let rounded = |value: f64| Some(Array::scalar(value).cast(to.elem()).ok()?.values::<f64>().ok()?[0]);
    let loses_distance = |value: f64, guarded: f64| {
        let kept = rounded(value).zip(rounded(guarded)).map(|(value, guarded)| (value - guarded).abs());
        kept.is_some_and(|kept| kept < KEPT_DISTANCE * (value - guarded).abs())
    };
    let subtracted = if is_bound { numbers_taken_from(node) } else { Vec::new() };
    small.flat_map(|tensor| tensor.to_vec::<f64>().unwrap_or_default()).chain(of_attributes).any(|value| {
        let whole = Some(value.round()).filter(|whole| if is_bound { *whole != 0.0 } else { whole.abs() == 1.0 });
        whole.iter().chain(&subtracted).any(|&guarded| loses_distance(value, guarded))
    })
}

/// The values of a node's result at which one of its readers gives 0.
fn numbers_taken_from(node: NodeRef) -> Vec<f64> {
    let root = |user: NodeRef| match user.kind() {
        "Sub" => user.inputs().find_map(ValueRef::uniform),
        "Add" => user.inputs().find_map(ValueRef::uniform).map(|addend| -addend),
        _ => None,
    };
    node.outputs().flat_map(ValueRef::users).filter_map(root).collect()
}

impl Constants {
    pub(super) fn new(to: FloatType) -> Self {
        Self { to, spans: FxHashMap::default() }
    }

    /// Why a unit cannot have its constants in the new type.
    pub(super) fn objection(&mut self, node: NodeRef, unit: &Unit) -> Option<Reason> {
        let (to, kind) = (self.to, node.kind());
        if node.is(Traits::QUANTIZATION)
            && node.input(1).and_then(ValueRef::constant).is_some_and(|scale| has_tiny(scale, to))
        {
            return Some(Reason::SmallConstant);
        }
        if rounds_onto_guarded_number(node, to) {
            return Some(Reason::Guard);
        }
        let mut spans = Vec::from_iter(filling(node).map(|tensor| (0, span_of(tensor), true)));
        spans.extend(node.float("min").filter(|_| kind == "Clip").map(|min| (1, Span::of_values(&[min]), true)));
        for &(site, value) in &unit.reads {
            let (Use::Node(_, index) | Use::Output(_, index)) = site;
            let Some(tensor) = node.view().value(value).constant() else { continue };
            let span = *self.spans.entry(value).or_insert_with(|| span_of(tensor));
            // A bias of tiny numbers does nothing in either type, but one tiny number is there to avoid a zero.
            let is_bias = matches!(kind, "Add" | "Sub") || (index >= 2 && kind != "Where");
            spans.push((index, span, !is_bias || (span.underflows(to) && tensor.uniform().is_some())));
        }
        spans.into_iter().find_map(|(index, span, may_be_epsilon)| {
            // A bound that becomes an infinity still bounds nothing.
            let magnitude = match (kind, index) {
                ("Max", _) | ("Clip", 1) => span.high,
                ("Min", _) | ("Clip", 2) => -span.low,
                _ => span.magnitude(),
            };
            let small = (may_be_epsilon && span.underflows(to)).then_some(Reason::SmallConstant);
            (magnitude > to.largest()).then_some(Reason::LargeConstant).or(small)
        })
    }
}
