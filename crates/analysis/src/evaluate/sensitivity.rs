//! How strongly each element of a result answers to rounding. An element that is small because large terms cancel
//! answers strongly. One that is small by nature, such as a probability, does not.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use surgec_ir::{Array, ElemType, Lane, Module, ValueId};

use super::observer::Observer;
use crate::fact::Datum;

/// An observer that moves each float of a run up or down by a small share of itself, as coarse rounding would.
/// A subnormal number, which has lost its digits, becomes 0.
pub struct Disturbance {
    share: f64,
    rng: fastrand::Rng,
}

impl Disturbance {
    /// Enough runs that an element hardly ever stands still in all of them by chance.
    const RUNS: u64 = 3;

    /// The observers of the runs that a [`Sensitivity`] needs, for a comparison that allows this error. A model that
    /// is allowed much has coarse types, in which a small share would be lost.
    pub fn series(tolerance: f64) -> impl Iterator<Item = Self> {
        let share = (tolerance / 5.0).clamp(1e-4, 1.6e-2);
        (0..Self::RUNS).map(move |run| Self { share, rng: fastrand::Rng::with_seed(FxBuildHasher.hash_one(run)) })
    }

    fn disturbed<T: Lane>(&mut self, array: &Array) -> Option<Array> {
        let values = array.values::<T>().ok()?;
        let least_normal = if T::ELEM == ElemType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let moved = values.iter().map(|value| {
            let value = value.to_f64();
            let factor = 1.0 + self.share * f64::from(self.rng.i8(..)) / 64.0;
            if value.abs() < least_normal {
                return T::default();
            }
            // A whole number is a size, a mask or a position, and exact.
            T::from_f64(if value as i64 as f64 == value || value.abs() > 1e18 { value } else { value * factor })
        });
        Array::from_values(array.elem(), array.shape(), moved.collect()).ok()
    }
}

impl Observer for Disturbance {
    fn value(&mut self, _: &Module, _: ValueId, datum: &mut Datum) {
        let Datum::Tensor(array) = datum else { return };
        let moved = match array.elem() {
            ElemType::F64 => self.disturbed::<f64>(array),
            ElemType::F32 | ElemType::F16 | ElemType::BF16 => self.disturbed::<f32>(array),
            _ => None,
        };
        if let Some(moved) = moved {
            *array = moved;
        }
    }
}

/// For each element of a result, how far it moved in disturbed runs, over the share by which they were disturbed.
/// That is infinite for an element at the edge of its type's range, such as the logarithm of a subnormal number.
#[derive(Clone, Debug, Default)]
pub struct Sensitivity {
    /// One list for a tensor, and one for each item of a sequence.
    arrays: Vec<Vec<f32>>,
}

impl Sensitivity {
    /// Takes in what one disturbed run made of `wanted`.
    pub fn absorb(&mut self, wanted: &Datum, disturbed: &Datum, disturbance: &Disturbance) {
        self.arrays.resize(wanted.arrays().len(), Vec::new());
        for ((known, wanted), disturbed) in self.arrays.iter_mut().zip(wanted.arrays()).zip(disturbed.arrays()) {
            if !wanted.elem().is_float() || wanted.shape() != disturbed.shape() {
                continue;
            }
            let (Ok(wanted), Ok(disturbed)) = (wanted.values::<f32>(), disturbed.values::<f32>()) else { continue };
            known.resize(wanted.len(), 0.0);
            for ((known, want), have) in known.iter_mut().zip(wanted.iter()).zip(disturbed.iter()) {
                let answer = (want - have).abs() / disturbance.share as f32;
                if want.is_finite() && !answer.is_nan() {
                    *known = known.max(answer);
                }
            }
        }
    }

    /// That of the tensor, or of one item of the sequence. It is empty if nothing was measured.
    pub(super) fn of_array(&self, index: usize) -> &[f32] {
        self.arrays.get(index).map_or(&[], Vec::as_slice)
    }
}
