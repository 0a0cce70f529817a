//! Sums and extremes of one line of elements.

use super::lanes::Number;
use crate::ops::lines::fold;

/// The sum of a line of floats, in `f64`.
pub(super) fn real_sum<T: Number>(line: &[T]) -> f64 {
    fold(line, 0.0, T::to_f64, f64::plus)
}

/// The greatest of `least` and a line's elements.
pub(super) fn maximum<T: Number>(line: &[T], least: T) -> T {
    fold(line, least, |x| x, T::greater)
}

/// `log(sum(exp(line)))`, without overflow.
pub(super) fn log_sum_exp<T: Number>(line: &[T]) -> f64 {
    match fold(line, f64::NEG_INFINITY, T::to_f64, f64::greater) {
        top if top.is_finite() => top + libm::log(line.iter().map(|x| libm::exp(x.to_f64() - top)).sum()),
        top => top,
    }
}
