//! Fourier transforms of any length.

use std::sync::Arc;

use rustfft::{Fft, FftDirection, FftPlannerScalar};

/// The plan uses no vectors, so that a folded spectrum has the same bits on every processor.
pub fn plan_fourier(length: usize, inverse: bool) -> Arc<dyn Fft<f64>> {
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    FftPlannerScalar::new().plan_fft(length, direction)
}
