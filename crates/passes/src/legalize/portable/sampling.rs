//! GridSample as a weighted sum of gathered neighbours.

use surgec_analysis::{Expansion, OpResult, Term};
use surgec_ir::ElemType;

use crate::legalize::repair::Repair;

/// Each further axis doubles the nodes.
const MOST_IMAGE_AXES: i64 = 3;

pub(super) fn repairs() -> Vec<Repair> {
    let summary = "a GridSample is a weighted sum of GatherElements";
    vec![Repair::expanding("sample-by-gathers", summary, "GridSample", sample).if_missing().rounding()]
}

/// One neighbour of every sample. Each field is `[batch, 1, samples]`.
#[derive(Clone, Copy)]
struct Neighbour<'a> {
    /// Its place in the flattened image.
    index: Term<'a>,
    weight: Option<Term<'a>>,
    /// Left out if it always is.
    is_inside: Option<Term<'a>>,
}

impl<'a> Neighbour<'a> {
    /// This neighbour, moved along a further axis of `size` entries.
    fn and(self, next: Self, size: Term<'a>) -> Self {
        let both = |a: Option<Term<'a>>, b: Option<Term<'a>>, kind| Some(a?.binary(kind, b?));
        Self {
            index: self.index * size + next.index,
            weight: both(self.weight, next.weight, "Mul"),
            is_inside: both(self.is_inside, next.is_inside, "And"),
        }
    }
}

/// The neighbours along one axis, of coordinates from -1 to 1.
fn neighbours<'a>(e: &Expansion, coordinate: Term<'a>, size: Term<'a>) -> Vec<Neighbour<'a>> {
    let size = size.cast(coordinate.elem());
    let last = size - 1.0;
    let (span, margin) = if e.flag("align_corners") { (last, 0.0) } else { (size, 0.5) };
    let from_edge = (coordinate + 1.0) * span * 0.5;
    let clamped = |place: Term<'a>| place.binary("Max", 0.0).binary("Min", last);
    let padding = e.text("padding_mode").unwrap_or("zeros");
    let place = match padding {
        "reflection" => {
            let period = span.binary("Max", 0.5) * 2.0;
            let wrapped = from_edge - (from_edge / period).unary("Floor") * period;
            clamped(span - (wrapped - span).unary("Abs") - margin)
        }
        "border" => clamped(from_edge - margin),
        _ => from_edge - margin,
    };
    let neighbour = |whole: Term<'a>, weight: Option<Term<'a>>| {
        let inside = clamped(whole);
        let is_inside = (padding == "zeros").then(|| inside.binary("Equal", whole));
        Neighbour { index: inside.cast(ElemType::I64), weight, is_inside }
    };
    if e.text("mode") == Some("nearest") {
        return vec![neighbour(place.unary("Round"), None)];
    }
    let below = place.unary("Floor");
    let share = place - below;
    vec![neighbour(below, Some(share.number(1.0) - share)), neighbour(below + 1.0, Some(share))]
}

fn sample(e: &Expansion) -> OpResult {
    e.only_if(!e.text("mode").is_some_and(|mode| mode.ends_with("cubic")), "it is cubic")?;
    e.only_if(e.elem(0)?.is_float(), "it is on integers")?;
    let wide = if e.elem(0)? == ElemType::F64 { ElemType::F64 } else { ElemType::F32 };
    let (x, grid) = (e.term(0)?.cast(wide), e.term(1)?.cast(wide));
    let axes = x.rank()? as i64 - 2;
    e.only_if((1..=MOST_IMAGE_AXES).contains(&axes), "it has too many axes")?;
    let (batch, channels) = (x.size(0), x.size(1));
    let places: Vec<Term> = (1..=axes).map(|axis| grid.size(axis)).collect();
    let samples = places[1..].iter().fold(places[0], |count, &size| count * size);
    let pixels = (3..axes + 2).fold(x.size(2), |count, axis| count * x.size(axis));
    let image = x.reshape_to(&[batch, channels, pixels]);
    let points = grid.reshape_to(&[batch, samples, e.vector(&[axes])]).transpose(&[0, 2, 1]);

    // The grid lists the last axis first.
    let along = |axis: i64| neighbours(e, points.slice(1, axes - 1 - axis, axes - axis), x.size(axis + 2));
    let mut all = along(0);
    for axis in 1..axes {
        let (further, size) = (along(axis), x.size(axis + 2));
        all = all.iter().flat_map(|own| further.iter().map(move |&next| own.and(next, size))).collect();
    }
    let shape = batch.concat(&[channels, samples], 0);
    let mut total = None;
    for neighbour in all {
        let mut value =
            image.apply("GatherElements", &[neighbour.index.binary("Expand", shape)], &[("axis", 2.into())]);
        value = neighbour.is_inside.map_or(value, |is_inside| value.where_(is_inside, 0.0));
        value = neighbour.weight.map_or(value, |weight| value * weight);
        total = Some(value.plus(total));
    }
    let total = total.unwrap_or(image).reshape_to(&[&[batch, channels], &places[..]].concat());
    e.give(0, total.cast(e.elem(0)?))
}
