//! The sizes of constants, by which regrouping floats is judged.

/// No float arithmetic is regrouped across a larger added constant, which may be there in order to round.
pub(crate) const LARGEST_ADDEND: f64 = 65536.0;

/// The largest magnitude, or infinity if there is a NaN.
pub(crate) fn peak(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |peak, value| if value.is_nan() { f64::INFINITY } else { value.abs().max(peak) })
}
