//! `ArgMax`, `ArgMin` and `TopK`.

use std::cmp::Ordering;

use surgec_ir::{Dim, ElemType};

use super::lanes::{Number, output};
use super::reduce::set_reduced_shape;
use crate::operator::{Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::optional_entry;
use crate::ops::costs::per_input;
use crate::ops::lines::{axes_last, from_lines};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, shape| Operator::new(kind, shape).traits(Traits::FALLIBLE).cost(per_input::<1>);
    vec![
        row("ArgMax", arg_shape)
            .traits(Traits::DISCONTINUOUS | Traits::COMPARES)
            .bf16_since(13)
            .eval(|cx| by_number!(cx.elem(0)?, T => arg::<T>(cx, Ordering::Greater))),
        row("ArgMin", arg_shape)
            .traits(Traits::DISCONTINUOUS | Traits::COMPARES)
            .bf16_since(13)
            .eval(|cx| by_number!(cx.elem(0)?, T => arg::<T>(cx, Ordering::Less))),
        row("TopK", top_shape)
            .traits(Traits::DISCONTINUOUS | Traits::CHOOSES)
            .inputs(1..=2)
            .outputs(2..=2)
            .bf16_since(24)
            .eval(|cx| by_number!(cx.elem(0)?, T => top::<T>(cx))),
    ]
}

fn arg_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::I64);
    set_reduced_shape(cx, &[cx.axis(0)?])
}

fn top_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(1, ElemType::I64);
    let k = optional_entry(cx, 1)?.map_or_else(|| cx.required_int("k").map(Dim::from), Ok)?;
    let mut shape = cx.shape(0)?;
    let axis = cx.axis(-1)?;
    require!(!(k - shape[axis]).at_least(1), "it asks for {k} of {} elements", shape[axis]);
    shape[axis] = k;
    cx.set_shape(0, shape.clone());
    cx.set_shape(1, shape);
    Ok(())
}

/// The lines of input 0 along an axis, and their length.
fn ordered_lines<T: Number>(cx: &Eval, axis: usize) -> OpResult<(Vec<T>, usize)> {
    let array = cx.array(0)?;
    let values = axes_last(array, &[axis])?.values::<T>()?.into_owned();
    if values.iter().any(|x| x.is_nan()) {
        return Err(OpError::Unsupported("the rank of NaN is undefined".into()));
    }
    Ok((values, array.shape()[axis]))
}

/// The position of the first, or the last, element that none is `better` than.
pub(super) fn best<T: Number>(line: &[T], better: Ordering, last: bool) -> usize {
    let wins = |x: T, best: T| x.partial_cmp(&best) == Some(better) || (last && x == best);
    (0..line.len()).fold(0, |best, at| if wins(line[at], line[best]) { at } else { best })
}

fn arg<T: Number>(cx: &Eval, better: Ordering) -> Outputs {
    let (values, length) = ordered_lines::<T>(cx, cx.axis(0)?)?;
    let last = cx.flag("select_last_index");
    require!(length > 0 || cx.output_elements(0)? == 0, "its axis is empty");
    output(cx, values.chunks_exact(length.max(1)).map(|line| best(line, better, last) as i64).collect())
}

fn top<T: Number>(cx: &Eval) -> Outputs {
    let axis = cx.axis(-1)?;
    let largest = cx.int("largest") != Some(0);
    let shape = cx.output_sizes(0).or_else(|_| cx.output_sizes(1))?;
    let (values, length) = ordered_lines::<T>(cx, axis)?;
    let k = shape[axis];
    let mut chosen = Vec::new();
    let mut positions = Vec::new();
    let mut order = Vec::new();
    for line in values.chunks_exact(length.max(1)).filter(|_| k > 0) {
        let compare = |&a: &usize, &b: &usize| {
            let ascending = line[a].partial_cmp(&line[b]).unwrap_or(Ordering::Equal);
            (if largest { ascending.reverse() } else { ascending }).then(a.cmp(&b))
        };
        order.clear();
        order.extend(0..length);
        sort_first(&mut order, k, &compare);
        chosen.extend(order[..k].iter().map(|&at| line[at]));
        positions.extend(order[..k].iter().map(|&at| at as i64));
    }
    Ok(vec![
        from_lines(cx.elem(0)?, &shape, &[axis], chosen)?.into(),
        from_lines(ElemType::I64, &shape, &[axis], positions)?.into(),
    ])
}

/// Brings the first `k` into order. It is not generic, so the sort is compiled once.
fn sort_first(order: &mut [usize], k: usize, compare: &dyn Fn(&usize, &usize) -> Ordering) {
    order.select_nth_unstable_by(k - 1, compare);
    order[..k].sort_unstable_by(compare);
}
