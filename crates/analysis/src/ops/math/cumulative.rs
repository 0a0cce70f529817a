//! Running sums and products.

use super::lanes::Number;
use super::statistics::log_sum_exp;
use crate::operator::{Call, Eval, FloatForms, Infer, Magnitude, OpResult, Operator, Outputs, Traits, normal_axis};
use crate::ops::checks::expect_count;
use crate::ops::costs::per_input;
use crate::ops::lines::edit_lines;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind| Operator::new(kind, shape).inputs(2..=2).cost(per_input::<1>);
    vec![
        row("CumSum")
            .since(11)
            .traits(Traits::WRAPS)
            .floats(FloatForms::bf16_since(14).f16_since(14))
            .magnitude(Magnitude::RunningSum)
            .eval(|cx| by_number!(cx.elem(0)?, T => accumulate(cx, T::ZERO, T::plus))),
        row("CumProd")
            .since(26)
            .bf16_since(26)
            .magnitude(Magnitude::Growing)
            .eval(|cx| by_number!(cx.elem(0)?, T => accumulate(cx, T::ONE, T::times))),
        Operator::new("LogCumSumExp", |cx| cx.same_shape().and(cx.axis(0).map(drop)))
            .since(29)
            .bf16_since(29)
            .magnitude(Magnitude::RunningSum)
            .cost(per_input::<3>)
            .eval(log_cum_sum_exp),
    ]
}

fn axis(cx: &Call) -> OpResult<usize> {
    expect_count(cx, 1, 1)?;
    normal_axis(cx.input_ints(1)?[0], cx.rank(0)?)
}

fn shape(cx: &mut Infer) -> OpResult {
    cx.same_shape()?;
    axis(cx).map(drop)
}

fn accumulate<T: Number>(cx: &Eval, start: T, join: fn(T, T) -> T) -> Outputs {
    let (exclusive, reverse) = (cx.flag("exclusive"), cx.flag("reverse"));
    edit_lines(cx, axis(cx)?, &|line: &mut [T]| {
        let step = |before: T, x: &mut T| {
            let after = join(before, *x);
            *x = if exclusive { before } else { after };
            after
        };
        if reverse {
            line.iter_mut().rfold(start, step);
        } else {
            line.iter_mut().fold(start, step);
        }
    })
}

fn log_cum_sum_exp(cx: &mut Eval) -> Outputs {
    edit_lines(cx, cx.axis(0)?, &|line: &mut [f64]| {
        (1..line.len()).for_each(|at| line[at] = log_sum_exp(&line[at - 1..=at]));
    })
}
