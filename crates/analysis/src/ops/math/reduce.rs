//! The `Reduce` operators.

use surgec_ir::{Array, Dim, Lane, element_count};

use super::contents;
use super::lanes::{Number, output};
use super::statistics::{log_sum_exp, maximum, real_sum};
use crate::operator::{Call, Eval, Infer, Magnitude, OpError, OpResult, Operator, Outputs, Traits, normal_axis};
use crate::ops::costs::per_input;
use crate::ops::lines::{axes_last, fold};

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, shape| {
        Operator::new(kind, shape).inputs(1..=2).traits(Traits::REDUCTION).bf16_since(13).cost(per_input::<1>)
    };
    vec![
        row("ReduceSum", |cx| followed(cx, |a, b| a + b))
            .traits(Traits::WRAPS | Traits::LINEAR)
            .magnitude(Magnitude::Sum)
            .eval(|cx| by_number!(cx.elem(0)?, T => sum::<T>(cx, |x| x))),
        row("ReduceL1", shape)
            .magnitude(Magnitude::Sum)
            .cost(per_input::<2>)
            .eval(|cx| by_number!(cx.elem(0)?, T => sum(cx, T::magnitude))),
        row("ReduceSumSquare", shape)
            .magnitude(Magnitude::SumOfSquares)
            .cost(per_input::<2>)
            .eval(|cx| by_number!(cx.elem(0)?, T => sum(cx, |x: T| x.times(x)))),
        row("ReduceProd", |cx| followed(cx, |a, b| a * b))
            .magnitude(Magnitude::Growing)
            .eval(|cx| by_number!(cx.elem(0)?, T => product::<T>(cx))),
        row("ReduceMax", |cx| followed(cx, Dim::max))
            .traits(Traits::CHOOSES)
            .eval(|cx| by_number!(cx.elem(0)?, T => greatest::<T>(cx))),
        row("ReduceMin", |cx| followed(cx, Dim::min))
            .traits(Traits::CHOOSES)
            .eval(|cx| by_number!(cx.elem(0)?, T => least::<T>(cx))),
        row("ReduceMean", shape).traits(Traits::FALLIBLE | Traits::LINEAR).magnitude(Magnitude::ScaledSum).eval(mean),
        row("ReduceL2", shape)
            .traits(Traits::FALLIBLE)
            .magnitude(Magnitude::SumOfSquares)
            .cost(per_input::<2>)
            .eval(|cx| reduce(cx, &|line| fold(line, 0.0, |x: f64| x * x, f64::plus).sqrt())),
        row("ReduceLogSum", shape)
            .traits(Traits::FALLIBLE)
            .magnitude(Magnitude::ScaledSum)
            .eval(|cx| reduce(cx, &|line| libm::log(real_sum(line)))),
        row("ReduceLogSumExp", shape)
            .traits(Traits::FALLIBLE)
            .magnitude(Magnitude::ScaledSum)
            .cost(per_input::<2>)
            .eval(soft_maximum),
    ]
}

impl Call<'_> {
    /// The axes that a reduction reduces, ascending.
    pub fn reduced_axes(&self) -> OpResult<Vec<usize>> {
        let rank = self.rank(0)?;
        let listed = self.ints_from("axes", 1)?.unwrap_or_default();
        if listed.is_empty() && !self.flag("noop_with_empty_axes") {
            return Ok((0..rank).collect());
        }
        let listed: Vec<usize> = listed.into_iter().map(|axis| normal_axis(axis, rank)).collect::<OpResult<_>>()?;
        Ok((0..rank).filter(|axis| listed.contains(axis)).collect())
    }
}

pub(super) fn keeps_dims(cx: &Call) -> bool {
    cx.int("keepdims") != Some(0)
}

/// Gives output 0 the shape of input 0 with `axes` reduced.
pub(super) fn set_reduced_shape(cx: &mut Infer, axes: &[usize]) -> OpResult {
    let reduced = keeps_dims(cx).then_some(Dim::ONE);
    let dims = cx.shape(0)?.into_iter().enumerate();
    cx.set_shape(
        0,
        dims.filter_map(|(axis, dim)| if axes.contains(&axis) { reduced } else { Some(dim) }).collect::<Vec<_>>(),
    );
    Ok(())
}

fn shape(cx: &mut Infer) -> OpResult {
    match cx.reduced_axes() {
        Ok(axes) => set_reduced_shape(cx, &axes),
        Err(OpError::Unknown) => {
            cx.set_shape(0, rough_shape(cx)?);
            Ok(())
        }
        Err(error) => Err(error),
    }
}

/// What can be said without the axes, or without the input's rank.
fn rough_shape(cx: &Call) -> OpResult<Vec<Dim>> {
    if keeps_dims(cx) {
        return Ok(cx.shape(0)?.into_iter().map(|dim| if dim == 1 { dim } else { Dim::UNKNOWN }).collect());
    }
    let listed = if cx.has_input(1) { cx.count(1)? } else { cx.ints("axes").map_or(0, <[i64]>::len).into() };
    match listed.as_size() {
        Some(0) if !cx.flag("noop_with_empty_axes") => Ok(Vec::new()),
        // Two or more might name the same axis.
        Some(listed @ 0..=1) => Ok(vec![Dim::UNKNOWN; cx.rank(0)?.saturating_sub(listed)]),
        _ => Err(OpError::Unknown),
    }
}

/// The shape rule of a reduction that symbolic contents follow.
fn followed(cx: &mut Infer, join: fn(Dim, Dim) -> Dim) -> OpResult {
    shape(cx)?;
    let input = cx.input(0)?.clone();
    let (Some(entries), Some(sizes), Some(elem)) = (input.contents(), input.sizes(), input.elem()) else {
        return Ok(());
    };
    let Some(count) = contents::followed_sizes(cx).map(|sizes| sizes.iter().product::<usize>()) else { return Ok(()) };
    let positions = Array::new(&sizes, (0..entries.len() as i64).collect());
    let positions = axes_last(&positions, &cx.reduced_axes()?)?;
    let reduce_line = |line: &[i64]| {
        let operands = line.iter().map(|&position| contents::unwrapped(entries[position as usize], elem));
        operands.reduce(|a, b| Some(join(a?, b?)))?
    };
    contents::set(cx, positions.values()?.chunks((entries.len() / count).max(1)).map(reduce_line));
    Ok(())
}

fn reduce<T: Lane>(cx: &Eval, reduce_line: &dyn Fn(&[T]) -> T) -> Outputs {
    let lines = axes_last(cx.array(0)?, &cx.reduced_axes()?)?;
    let values = lines.values()?;
    let count = element_count(&cx.output_sizes(0)?).unwrap_or(0);
    let length = values.len().checked_div(count).unwrap_or(0);
    output(cx, (0..count).map(|line| reduce_line(&values[line * length..][..length])).collect())
}

fn sum<T: Number>(cx: &Eval, term: impl Fn(T) -> T) -> Outputs {
    if T::ELEM.is_float() {
        reduce(cx, &|line| T::from_f64(fold(line, 0.0, |x| term(x).to_f64(), f64::plus)))
    } else {
        reduce(cx, &|line: &[T]| line.iter().fold(T::ZERO, |sum, &x| sum.plus(term(x))))
    }
}

fn product<T: Number>(cx: &Eval) -> Outputs {
    reduce(cx, &|line: &[T]| line.iter().copied().fold(T::ONE, T::times))
}

fn greatest<T: Number>(cx: &Eval) -> Outputs {
    let (least, _) = T::extremes(cx.elem(0)?);
    reduce(cx, &|line| maximum(line, least))
}

fn least<T: Number>(cx: &Eval) -> Outputs {
    let (_, most) = T::extremes(cx.elem(0)?);
    reduce(cx, &|line| fold(line, most, |x| x, T::lesser))
}

fn mean(cx: &mut Eval) -> Outputs {
    if cx.array(0)?.is_empty() && cx.output_elements(0)? != 0 {
        return Err(OpError::Unsupported("the mean of no elements is undefined".into()));
    }
    match cx.elem(0)? {
        elem if elem.is_float() => {
            by_real!(elem, T => reduce(cx, &|line: &[T]| T::from_f64(real_sum(line) / line.len() as f64)))
        }
        elem => by_integer!(elem, T => reduce(cx, &|line: &[T]| {
            (line.iter().map(|&x| i128::from(x)).sum::<i128>() / line.len() as i128) as T
        })),
    }
}

fn soft_maximum(cx: &mut Eval) -> Outputs {
    if !cx.elem(0)?.is_float() {
        return Err(OpError::Unsupported("the spec does not say where integers are rounded".into()));
    }
    reduce(cx, &log_sum_exp)
}
