//! Slice, and the legacy Crop.

use surgec_ir::{Dim, ElemType, Symbol, limits, strides_of};

use super::common::{axes_or_first, entries, entries_from, number, one};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::missing;
use crate::ops::math::contents::unwrapped;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Slice", slice).inputs(1..=5).traits(Traits::SELECTS).bf16_since(13).eval(eval_slice).free(),
        Operator::new("Crop", crop).traits(Traits::SELECTS).eval(eval_crop).free(),
    ]
}

/// What a Slice takes of one axis: `count` entries, `step` apart, from `start` on. Any of the dims may be unknown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AxisSlice {
    pub axis: usize,
    /// The size of that axis.
    pub size: Dim,
    /// The first entry, counted from the front and clamped.
    pub start: Dim,
    /// Where it stops, likewise. Going backwards, -1 is before the first entry, and no valid spelling of an end.
    pub end: Dim,
    pub step: i64,
    pub count: Dim,
    /// The start and the end as the node gives them.
    pub written: (Dim, Dim),
}

impl AxisSlice {
    /// Whether it provably takes the whole axis, in order.
    pub fn is_whole(&self) -> bool {
        self.count == self.size && (self.step > 0 || self.size.at_most(1))
    }

    fn new(axis: usize, size: Dim, written: (Dim, Dim), step: i64) -> Self {
        let (first, last) = (from_front(written.0, size), from_front(written.1, size));
        let (start, end, span) = if step > 0 {
            // The four differences of the ends and their clamps. Most drop out, which leaves the shortest formula.
            let span = least([size, size - first, last, last - first]);
            (first.max(0).min(size), last.max(0).min(size), span)
        } else {
            let start = first.max(0).min(size - 1);
            let end = last.max(-1).min(size - 1);
            // ONNX Runtime reads the greatest integer as "to the front", the spec as "stop at once".
            let disputed = written.1 == i64::MAX || written.1 == i64::from(i32::MAX);
            if disputed { (start, Dim::UNKNOWN, Dim::UNKNOWN) } else { (start, end, start - end) }
        };
        let stride = step.saturating_abs();
        let count = if stride >= limits::DYNAMIC_DIM && size.at_most(stride) {
            span.max(0).min(1)
        } else {
            span.ceil_div(stride).max(0)
        };
        Self { axis, size, start, end, step, count, written }
    }
}

/// A bound counted from the front, between -1 and `size` if it is a number that means "all the way".
fn from_front(bound: Dim, size: Dim) -> Dim {
    let far = size.as_int().unwrap_or(limits::DYNAMIC_DIM - 1);
    match bound.as_int() {
        Some(bound) if bound > far => size,
        Some(bound) if bound < -far => Dim::from(-1),
        _ if bound.at_least(0) => bound,
        _ if bound.at_most(-1) => bound + size,
        _ if bound.symbols().iter().any(|symbol| matches!(symbol, Symbol::Entry(..))) => Dim::UNKNOWN,
        _ => bound + size * (-bound).max(0).min(1),
    }
}

fn least(dims: [Dim; 4]) -> Dim {
    let mut kept: Vec<Dim> = Vec::with_capacity(dims.len());
    for dim in dims {
        if !kept.iter().any(|other| other.at_most(dim)) {
            kept.retain(|&other| !dim.at_most(other));
            kept.push(dim);
        }
    }
    kept.into_iter().reduce(Dim::min).unwrap_or(Dim::UNKNOWN)
}

impl Call<'_> {
    /// What a Slice takes of each axis that it names, in its own order.
    #[doc(hidden)]
    pub fn slices(&self) -> OpResult<Vec<AxisSlice>> {
        let shape = self.input(0)?.shape().ok_or(OpError::Unknown)?;
        let starts = entries_from(self, "starts", 1)?;
        let ends = entries_from(self, "ends", 2)?;
        let axes = axes_or_first(self, 3, starts.len())?;
        let steps = if self.has_input(4) { entries(self, 4)? } else { vec![Dim::ONE; starts.len()] };
        let same_length = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
        require!(same_length, "its starts, ends, axes and steps differ in length");
        require!(!steps.contains(&Dim::ZERO), "a step is 0");
        // A sum with the greatest integer, which means "to the end", wraps.
        let elem = self.elem(1).unwrap_or(ElemType::I64);
        let bound = |entry: Dim| unwrapped(entry, elem).unwrap_or(Dim::UNKNOWN);
        let written = |at: usize| (bound(starts[at]), bound(ends[at]));
        let each = axes.into_iter().enumerate();
        each.map(|(at, axis)| Ok(AxisSlice::new(axis, shape[axis], written(at), number(steps[at])?))).collect()
    }
}

fn slice(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    let slices = match cx.slices() {
        Err(OpError::Unknown) => {
            let axes = cx.input_ints(3).and_then(|_| axes_or_first(cx, 3, 0));
            axes.unwrap_or_else(|_| (0..shape.len()).collect()).into_iter().for_each(|axis| shape[axis] = Dim::UNKNOWN);
            cx.set_shape(0, shape);
            return Err(OpError::Unknown);
        }
        slices => slices?,
    };
    slices.iter().for_each(|slice| shape[slice.axis] = slice.count);
    let contents = match (&shape[..], &slices[..], cx.input(0)?.contents()) {
        ([_], [only], Some(contents)) => sliced_contents(contents, only),
        _ => None,
    };
    cx.set_shape(0, shape);
    if let Some(contents) = contents {
        cx.set_contents(0, contents);
    }
    Ok(())
}

fn sliced_contents(contents: &[Dim], slice: &AxisSlice) -> Option<Vec<Dim>> {
    let start = slice.start.as_int()?;
    (0..slice.count.as_int()?).map(|at| contents.get((start + at * slice.step) as usize).copied()).collect()
}

fn eval_slice(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let slices = cx.slices()?;
    if slices.iter().any(|slice| !slice.count.is_known()) {
        return Err(OpError::Unsupported(
            "runtimes disagree on a backward slice that ends at the greatest integer".into(),
        ));
    }
    let sizes = cx.output_sizes(0)?;
    let mut strides: Vec<isize> = strides_of(array.shape()).into_iter().map(|stride| stride as isize).collect();
    let mut start = 0;
    for slice in slices.iter().filter(|_| !sizes.contains(&0)) {
        start += number(slice.start)? as isize * strides[slice.axis];
        strides[slice.axis] *= if slice.count == 1 { 0 } else { slice.step as isize };
    }
    one(array.strided(start as usize, &sizes, &strides)?)
}

/// `border` is left, top, right and bottom. `scale` is a height and a width, and overrides the last two.
fn crop(cx: &mut Infer) -> OpResult {
    let border = cx.ints("border").ok_or_else(|| missing("border"))?;
    let &[left, top, right, bottom] = border else { return Err(OpError::Invalid("`border` needs 4 entries".into())) };
    require!(border.iter().all(|&width| width >= 0), "`border` has a negative entry");
    let [batch, channels, height, width] = cx.shape_of_rank(0)?;
    let (rows, columns) = match *cx.ints("scale").unwrap_or_default() {
        [] => (height - top - bottom, width - left - right),
        [rows, columns] => (rows.into(), columns.into()),
        _ => return Err(OpError::Invalid("`scale` needs 2 entries".into())),
    };
    let outside = (rows + top).at_least(height + 1) || (columns + left).at_least(width + 1);
    require!(!outside, "the window reaches outside an image of {height} by {width}");
    cx.set_shape(0, [batch, channels, rows, columns]);
    Ok(())
}

fn eval_crop(cx: &mut Eval) -> Outputs {
    let sizes = cx.output_sizes(0)?;
    let border = cx.ints("border").ok_or_else(|| missing("border"))?;
    let (left, top) = (border[0] as usize, border[1] as usize);
    one(cx.array(0)?.sliced(2, top..top + sizes[2])?.sliced(3, left..left + sizes[3])?)
}
