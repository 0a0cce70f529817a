//! Constants that a 16-bit type cannot hold.

use rustc_hash::FxHashMap;
use surgec_analysis::NodeRef;
use surgec_ir::{Array, AttrValue, ElemType, Lane, Tensor, Use, ValueId};

use super::forms::Half;
use super::reason::Reason;
use super::units::Unit;

/// The range of a tensor's finite elements, widened to hold 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) low: f64,
    pub(super) high: f64,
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
            has_non_finite: self.has_non_finite || other.has_non_finite,
        }
    }

    pub(super) fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }

    /// Whether all of the tensor, and not just some elements, is too small for the type.
    pub(super) fn underflows(self, half: Half) -> bool {
        self.magnitude() > 0.0 && self.magnitude() < half.smallest()
    }
}

/// Reads each constant once, and keeps none in memory.
pub(super) struct Constants {
    half: Half,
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

impl Constants {
    pub(super) fn new(half: Half) -> Self {
        Self { half, spans: FxHashMap::default() }
    }

    /// Why a unit cannot have its constants in 16 bits.
    pub(super) fn objection(&mut self, node: NodeRef, unit: &Unit) -> Option<Reason> {
        let (half, kind) = (self.half, node.kind());
        let mut spans = Vec::from_iter(filling(node).map(|tensor| (0, span_of(tensor), true)));
        spans.extend(node.float("min").filter(|_| kind == "Clip").map(|min| (1, Span::of_values(&[min]), true)));
        for &(site, value) in &unit.reads {
            let (Use::Node(_, index) | Use::Output(_, index)) = site;
            let Some(tensor) = node.view().value(value).constant() else { continue };
            let span = *self.spans.entry(value).or_insert_with(|| span_of(tensor));
            // A bias of tiny numbers does nothing in either type, but one tiny number is there to avoid a zero.
            let is_bias = matches!(kind, "Add" | "Sub") || (index >= 2 && kind != "Where");
            spans.push((index, span, !is_bias || (span.underflows(half) && tensor.uniform().is_some())));
        }
        spans.into_iter().find_map(|(index, span, may_be_epsilon)| {
            // A bound that becomes an infinity still bounds nothing.
            let magnitude = match (kind, index) {
                ("Max", _) | ("Clip", 1) => span.high,
                ("Min", _) | ("Clip", 2) => -span.low,
                _ => span.magnitude(),
            };
            let small = (may_be_epsilon && span.underflows(half)).then_some(Reason::SmallConstant);
            (magnitude > half.largest()).then_some(Reason::LargeConstant).or(small)
        })
    }
}
