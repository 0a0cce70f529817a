//! Arithmetic on weights, channel by channel.

use std::ops::MulAssign;

use surgec_analysis::ValueRef;
use surgec_ir::{Array, ElemType, Tensor, TensorError};

use crate::magnitude::peak;

/// A shared weight is copied only if all its copies together stay this small.
const COPY_BYTES: u64 = 8 << 10;
/// A gain this short is copied for every layer, since exporters share equal ones.
const LONGEST_VECTOR: usize = 4096;
/// Ordinary weights times a factor within this range, or its inverse, neither overflow nor vanish in FP32.
const SAFE_FACTOR: f64 = (1u64 << 40) as f64;
/// FP16 weights whose largest is below this have lost too many bits to subnormal numbers.
const SMALLEST_HALF_PEAK: f64 = 1.0 / 1024.0;

/// Where a weight keeps the channels of one side of its layer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Channels {
    /// The whole weight is one channel.
    All,
    /// Along axis 0.
    Rows,
    /// Along axis 1, each group of rows having channels of its own.
    Columns { groups: usize },
}

impl Channels {
    pub(super) fn count(self, shape: &[usize]) -> Option<usize> {
        match self {
            Self::All => Some(1),
            Self::Rows => shape.first().copied(),
            Self::Columns { groups } => shape.get(1)?.checked_mul(groups).filter(|_| shape[0].is_multiple_of(groups)),
        }
    }

    /// Calls `visit` with each row, and the entries of `table` for the equal parts of that row.
    fn rows<T, U>(self, shape: &[usize], values: &mut [T], table: &mut [U], visit: impl Fn(&mut [T], &mut [U])) {
        let length = if self == Self::All { values.len() } else { shape[1..].iter().product() };
        for (index, row) in values.chunks_exact_mut(length.max(1)).enumerate() {
            match self {
                Self::All | Self::Rows => visit(row, &mut table[index..=index]),
                Self::Columns { groups } => {
                    visit(row, &mut table[index / (shape[0] / groups) * shape[1]..][..shape[1]])
                }
            }
        }
    }

    fn multiply<T: Copy + MulAssign>(self, shape: &[usize], values: &mut [T], mut factors: Vec<T>) {
        self.rows(shape, values, &mut factors, |row, factors| match row.len() / factors.len() {
            1 => row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= *factor),
            run => {
                for (part, &mut factor) in row.chunks_exact_mut(run).zip(factors) {
                    for value in part.iter_mut() {
                        *value *= factor;
                    }
                }
            }
        });
    }

    fn scale(self, mut weight: Array, factors: &[f64]) -> Result<Array, TensorError> {
        let elem = weight.elem();
        let shape = weight.shape().to_vec();
        if let Some(values) = weight.as_mut_slice::<f64>() {
            self.multiply(&shape, values, factors.to_vec());
        } else if let Some(values) = weight.as_mut_slice::<f32>() {
            self.multiply(&shape, values, factors.iter().map(|&factor| factor as f32).collect());
        } else {
            return self.scale(weight.cast(ElemType::F32)?, factors)?.cast(elem);
        }
        Ok(weight)
    }

    /// For each of these channels, the sum of its weights, each times the factor of its channel on the `other` side;
    /// and the size of the largest term in those sums.
    pub(super) fn weighted_sums(self, weight: &Tensor, other: Self, factors: &[f64]) -> Option<(Vec<f64>, f64)> {
        let shape = weight.shape();
        let mut values = weight.to_vec::<f64>()?;
        other.multiply(shape, &mut values, factors.to_vec());
        let mut sums = vec![0.0; self.count(shape)?];
        self.rows(shape, &mut values, &mut sums, |row, sums| {
            for (part, sum) in row.chunks_exact(row.len() / sums.len()).zip(sums) {
                *sum += part.iter().sum::<f64>();
            }
        });
        Some((sums, peak(&values)))
    }
}

/// Whether weights of this type can be rewritten.
pub(super) fn is_scalable(elem: ElemType) -> bool {
    matches!(elem, ElemType::F32 | ElemType::F64 | ElemType::F16 | ElemType::BF16)
}

/// The values in an element type, unless one is not finite there.
pub(super) fn finite_tensor(elem: ElemType, shape: &[usize], values: Vec<f64>) -> Option<Tensor> {
    let array = Array::from_values(elem, shape, values).ok()?;
    peak(&array.values().ok()?).is_finite().then(|| array.into())
}

/// The weight with each channel multiplied by its factor, computed when it is written; or why that must not be done.
pub(super) fn scaled(weight: ValueRef, channels: Channels, factors: &[f64]) -> Result<Tensor, &'static str> {
    let tensor =
        weight.stored().filter(|tensor| tensor.as_sparse().is_none()).ok_or("the weight is no dense constant")?;
    let is_channel_vector = tensor.rank() <= 1 && tensor.len() <= LONGEST_VECTOR;
    if !is_channel_vector && tensor.byte_len().saturating_mul(weight.use_count() as u64 - 1) > COPY_BYTES {
        return Err("the weight is shared");
    }
    let largest = peak(factors);
    if largest != 0.0 && !(1.0 / SAFE_FACTOR..=SAFE_FACTOR).contains(&largest) {
        return Err("the scale is too large, too small or not finite");
    }
    let factors = factors.to_vec();
    let compute = move |mut arrays: Vec<Array>| channels.scale(arrays.remove(0), &factors);
    let result = Tensor::deferred(tensor.elem(), tensor.shape(), vec![tensor.clone()], compute);
    let result = result.map_err(|_| "the weight cannot be read")?;
    // FP16's range is so narrow that only the values can tell. A small result is at hand anyway.
    let least = if tensor.elem() == ElemType::F16 { SMALLEST_HALF_PEAK } else { 0.0 };
    let fits = || result.to_vec().is_some_and(|values| (least..f64::INFINITY).contains(&peak(&values)));
    if (tensor.elem() == ElemType::F16 || !result.is_deferred()) && !fits() {
        return Err("the scaled weight leaves the range of its type");
    }
    Ok(result)
}
