//! Operators that make a tensor from a few numbers or from the positions of its elements.

use surgec_ir::{Array, Dim, ElemType};

use super::common::{empty_output, entries, number, one, position};
use crate::fact::{Fact, MAX_CONTENTS, has_contents};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits, normal_axis};
use crate::ops::checks::{expect_count, same_elem, single_entry};
use crate::ops::costs::per_output;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("ConstantOfShape", fill).since(9).bf16_since(20).eval(eval_fill).free(),
        Operator::new("Range", range)
            .since(11)
            .traits(Traits::DISCONTINUOUS)
            .inputs(3..=3)
            .exact_inputs(0..3)
            .eval(eval_range)
            .cost(per_output),
        Operator::new("EyeLike", eye).since(9).traits(Traits::SHAPE_ONLY | Traits::TYPED).eval(eval_eye).free(),
        Operator::new("OneHot", one_hot)
            .since(9)
            .inputs(3..=3)
            .traits(Traits::CHOOSES)
            .bf16_since(28)
            .fp32_inputs(0..2)
            .eval(eval_one_hot)
            .cost(per_output),
        Operator::new("Trilu", trilu)
            .since(14)
            .inputs(1..=2)
            .traits(Traits::CHOOSES)
            .bf16_since(14)
            .eval(eval_trilu)
            .free(),
    ]
}

impl Call<'_> {
    /// The scalar that a ConstantOfShape repeats.
    #[doc(hidden)]
    pub fn fill_value(&self) -> OpResult<Array> {
        let Some(value) = self.tensor("value") else { return Ok(Array::scalar(0f32)) };
        require!(value.len() == 1, "`value` must hold one element");
        Ok(value.load()?.reshaped(&[])?)
    }
}

/// The number of elements of output 0, if it is small enough to have contents.
fn tracked_count(cx: &Call) -> Option<usize> {
    let output = cx.output(0).ok()?;
    output.small_count(MAX_CONTENTS).filter(|_| output.elem().is_some_and(has_contents))
}

fn fill(cx: &mut Infer) -> OpResult {
    let value = cx.fill_value()?;
    cx.set_elem(0, value.elem());
    let shape = entries(cx, 0)?;
    let has_no_zero = value.values::<f64>().is_ok_and(|values| values[0] != 0.0);
    cx.set(0, Fact { has_no_zero, ..Fact::tensor(value.elem(), shape) });
    if let Some(count) = tracked_count(cx) {
        cx.set_contents(0, vec![value.values::<i64>()?[0].into(); count]);
    }
    Ok(())
}

fn eval_fill(cx: &mut Eval) -> Outputs {
    one(cx.fill_value()?.broadcast_to(&cx.output_sizes(0)?)?)
}

/// The one element of a constant input.
fn real(cx: &Call, index: usize) -> OpResult<f64> {
    single_entry(cx, index)?;
    cx.constant(index)?.to_vec::<f64>().and_then(|values| values.first().copied()).ok_or(OpError::Unknown)
}

/// The one element of an input, if it is a whole number. That of a float must be small enough to subtract exactly.
fn whole(cx: &Call, index: usize) -> OpResult<Dim> {
    let small = |value: &f64| value.fract() == 0.0 && value.abs() < f64::from(1 << 23);
    match single_entry(cx, index)? {
        entry if entry.is_known() => Ok(entry),
        unknown => Ok(real(cx, index).ok().filter(small).map_or(unknown, |value| (value as i64).into())),
    }
}

fn range(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..3)?;
    cx.set_shape(0, [Dim::UNKNOWN]);
    let (start, limit, delta) = (whole(cx, 0)?, whole(cx, 1)?, whole(cx, 2)?);
    if cx.elem(0)?.is_float() && !(start + limit + delta).is_known() {
        let count = ((real(cx, 1)? - real(cx, 0)?) / real(cx, 2)?).ceil();
        require!(count.is_finite(), "it has no end");
        cx.set_shape(0, [Dim::from(count.max(0.0) as i64)]);
        return Ok(());
    }
    require!(delta != 0, "its step is 0");
    let span = if delta.at_least(0) { limit - start } else { start - limit };
    if delta.at_least(0) || delta.at_most(0) {
        cx.set_shape(0, [span.ceil_div(delta.max(-delta)).max(0)]);
    }
    if let Some(count) = tracked_count(cx) {
        cx.set_contents(0, (0..count).map(|at| start + delta * at).collect::<Vec<_>>());
    }
    Ok(())
}

fn eval_range(cx: &mut Eval) -> Outputs {
    let (elem, sizes) = (cx.elem(0)?, cx.output_sizes(0)?);
    if elem.is_float() {
        let (start, delta) = (real(cx, 0)?, real(cx, 2)?);
        return one(Array::from_values(elem, &sizes, (0..sizes[0]).map(|at| start + at as f64 * delta).collect())?);
    }
    let (start, delta) = (number(single_entry(cx, 0)?)?, number(single_entry(cx, 2)?)?);
    one(Array::from_values(elem, &sizes, (0..sizes[0] as i64).map(|at| start + at * delta).collect())?)
}

fn eye(cx: &mut Infer) -> OpResult {
    if let Some(elem) = cx.elem_attr("dtype")? {
        cx.set_elem(0, elem);
    }
    cx.set_shape(0, [Dim::UNKNOWN; 2]);
    let shape = cx.shape_of_rank::<2>(0)?;
    cx.set_shape(0, shape);
    Ok(())
}

/// For each element of a stack of matrices, its column less its row.
fn diagonals(shape: &[usize], count: usize) -> impl Iterator<Item = i64> {
    let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    (0..count).map(move |at| (at % columns) as i64 - (at / columns % rows) as i64)
}

fn eval_eye(cx: &mut Eval) -> Outputs {
    let input = cx.array(0)?;
    let k = cx.int("k").unwrap_or(0);
    let ones = diagonals(input.shape(), input.len()).map(|diagonal| diagonal == k);
    one(Array::of_bools(input.shape(), ones).cast(cx.output_elem(0)?)?)
}

fn one_hot(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem(2).ok());
    expect_count(cx, 2, 2)?;
    let depth = match single_entry(cx, 1)? {
        depth if depth.is_known() => depth,
        _ => real(cx, 1).map_or(Dim::UNKNOWN, |depth| (depth as i64).into()),
    };
    let mut shape = cx.shape(0)?;
    shape.insert(normal_axis(cx.int("axis").unwrap_or(-1), shape.len() + 1)?, depth);
    cx.set_shape(0, shape);
    Ok(())
}

fn eval_one_hot(cx: &mut Eval) -> Outputs {
    if let Some(empty) = empty_output(cx)? {
        return one(empty);
    }
    let sizes = cx.output_sizes(0)?;
    let indices = cx.array(0)?.cast(ElemType::I64)?;
    let axis = normal_axis(cx.int("axis").unwrap_or(-1), sizes.len())?;
    let depth: usize = sizes[axis];
    let run: usize = sizes[axis + 1..].iter().product();
    let mut picks = vec![0; indices.len() * depth];
    for (at, &index) in indices.values::<i64>()?.iter().enumerate() {
        if let Ok(class) = position(index, depth) {
            picks[(at / run * depth + class) * run + at % run] = 1;
        }
    }
    one(cx.array(2)?.gathered(&sizes, &picks, 1)?)
}

fn trilu(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    require!(cx.rank(0)? >= 2, "its input needs two axes");
    if cx.has_input(1) { single_entry(cx, 1).map(drop) } else { Ok(()) }
}

fn eval_trilu(cx: &mut Eval) -> Outputs {
    let input = cx.array(0)?;
    let upper = cx.int("upper") != Some(0);
    let k = if cx.has_input(1) { number(single_entry(cx, 1)?)? } else { 0 };
    let outside = |&(_, diagonal): &(usize, i64)| if upper { diagonal < k } else { diagonal > k };
    let cleared: Vec<_> = diagonals(input.shape(), input.len()).enumerate().filter(outside).map(|(at, _)| at).collect();
    one(input.scattered(&cleared, &Array::zeros(input.elem(), &[cleared.len()]))?)
}
