//! `exp`, `tanh` and `erf` in `f32`, without branches or calls so that loops over them vectorize.

use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E};

/// Horner's rule, from the constant term up.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[..N - 1].iter().rev().fold(coefficients[N - 1], |sum, coefficient| sum * x + coefficient)
}

/// `e^x = 2^n * e^r`, with `r` so small that a short Taylor series gives `e^r`.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding it rounds to an integer, which is then in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts, the first so short that its multiples are exact.
    const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    // Arithmetic that underflows is slow, and masked attention scores would be full of it.
    let vanishes = x < -104.0;
    let x = if vanishes { 0.0 } else { x };
    let x = if x > 89.0 { 89.0 } else { x };
    let rounded = x * LOG2_E + ROUNDER;
    let (whole, n) = (rounded - ROUNDER, rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32);
    let r = x - whole * LN_2.0 - whole * LN_2.1;
    let series = polynomial(r, [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
    let power = |n: i32| f32::from_bits((n.wrapping_add(127) as u32) << 23);
    // Two steps reach the subnormals and the infinity.
    let result = series * power(n >> 1) * power(n - (n >> 1));
    if vanishes { 0.0 } else { result }
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    const TAYLOR: [f32; 7] =
        [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0, -1382.0 / 155_925.0, 21844.0 / 6_081_075.0];
    let near = x * polynomial(x * x, TAYLOR);
    let far = (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x);
    if x.abs() < 0.45 { near } else { far }
}

/// The Taylor series below 1, and formula 7.1.26 of Abramowitz and Stegun above.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    const DIVISORS: [f32; 10] = [1.0, -3.0, 10.0, -42.0, 216.0, -1320.0, 9360.0, -75600.0, 685_440.0, -6_894_720.0];
    let near = x * polynomial(x * x, DIVISORS.map(|divisor| FRAC_2_SQRT_PI / divisor));
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let tail = t * polynomial(t, [0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]);
    let far = (1.0 - tail * exp(-x * x)).copysign(x);
    if x.abs() < 1.0 { near } else { far }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(fast: fn(f32) -> f32, exact: fn(f64) -> f64) {
        let sample = (0..=u32::MAX).step_by(10_007).map(f32::from_bits);
        for x in sample.chain([0.0, -0.0, 88.7, 88.8, -103.9, f32::INFINITY, f32::NEG_INFINITY]) {
            let (got, wanted) = (fast(x), exact(x.into()) as f32);
            let close = got.to_bits().abs_diff(wanted.to_bits()) <= 4;
            assert!(if wanted.is_nan() { got.is_nan() } else { close }, "at {x:e}: {got:e}, not {wanted:e}");
        }
    }

    #[test]
    fn results_are_within_four_units_in_the_last_place() {
        check(exp, libm::exp);
        check(tanh, libm::tanh);
        check(erf, libm::erf);
    }
}
