//! `Softmax`, `LogSoftmax` and `Hardmax`.

use std::cmp::Ordering;

use super::lanes::{Real, fits_f32, output};
use super::ranking::best;
use super::statistics::{maximum, real_sum};
use crate::operator::{Call, Eval, Magnitude, OpResult, Operator, Outputs, Traits};
use crate::ops::costs::per_input;
use crate::ops::lines::edit_all_lines;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind| Operator::new(kind, |cx| cx.same_shape().and(axis(cx).map(drop))).bf16_since(13);
    vec![
        row("Softmax").magnitude(Magnitude::Bounded).cost(per_input::<5>).eval(|cx| match fits_f32(cx.elem(0)?) {
            true => normalize_all(cx, &surgec_kernels::softmax),
            false => normalize::<f64>(cx, &softmax),
        }),
        row("LogSoftmax").cost(per_input::<5>).eval(|cx| by_real!(cx.elem(0)?, T => normalize::<T>(cx, &log_softmax))),
        row("Hardmax").traits(Traits::DISCONTINUOUS).cost(per_input::<1>).eval(|cx| normalize::<f64>(cx, &hardmax)),
    ]
}

fn axis(cx: &Call) -> OpResult<usize> {
    cx.axis(if cx.opset() < 13 { 1 } else { -1 })
}

fn normalize<T: Real>(cx: &Eval, edit: &dyn Fn(&mut [T])) -> Outputs {
    normalize_all(cx, &|values, length| values.chunks_exact_mut(length).for_each(edit))
}

/// Before opset 13, a line spans all the axes from `axis` on.
fn normalize_all<T: Real>(cx: &Eval, edit: &dyn Fn(&mut [T], usize)) -> Outputs {
    let array = cx.array(0)?;
    let axis = axis(cx)?;
    if cx.opset() >= 13 || array.is_empty() {
        return edit_all_lines(cx, axis, edit);
    }
    let mut values = array.values()?.into_owned();
    edit(&mut values, array.shape()[axis..].iter().product());
    output(cx, values)
}

fn softmax<T: Real>(line: &mut [T]) {
    let top = maximum(line, line[0]);
    line.iter_mut().for_each(|x| *x = (*x - top).exponential());
    let sum = T::from_f64(real_sum(line));
    line.iter_mut().for_each(|x| *x = *x / sum);
}

pub(super) fn log_softmax<T: Real>(line: &mut [T]) {
    let top = maximum(line, line[0]);
    let exponentials: Vec<T> = line.iter().map(|&x| (x - top).exponential()).collect();
    let log_sum = T::from_f64(libm::log(real_sum(&exponentials)));
    line.iter_mut().for_each(|x| *x = *x - top - log_sum);
}

fn hardmax(line: &mut [f64]) {
    let winner = best(line, Ordering::Greater, false);
    line.fill(0.0);
    line[winner] = 1.0;
}
