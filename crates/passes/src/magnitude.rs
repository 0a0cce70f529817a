//! The sizes of constants.

/// The largest magnitude, or infinity if there is a NaN.
pub(crate) fn peak(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |peak, value| if value.is_nan() { f64::INFINITY } else { value.abs().max(peak) })
}
