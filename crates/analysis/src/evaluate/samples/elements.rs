//! The generated elements of one input.

use std::ops::Range;

use surgec_ir::{Array, ElemType, Tensor, TensorError, element_count};

use super::roles::Role;
use super::wishes::{Attempt, Floats};
use crate::sizes::Sizes;

/// The integers of an input that the graph says nothing about.
const SMALL: Range<i64> = 0..8;
/// Positions out of order, in a stressing sample.
const SCATTERED_POSITIONS: Range<i64> = 0..32;
/// The share by which a default is changed.
const NUDGE: f64 = 0.0625;
/// Floats that look for far thresholds spread over this many powers of two.
const OCTAVES: f32 = 9.0;

/// Draws the inputs of one sample.
pub(super) struct Elements<'a> {
    pub(super) attempt: Attempt,
    pub(super) sizes: &'a Sizes,
    /// The number of tokens in the cache, after which the positions go on.
    pub(super) past: usize,
    pub(super) rng: fastrand::Rng,
}

/// A float default changed by little, so that one taken for a constant shows.
pub(super) fn nudged(default: &Tensor) -> Option<Array> {
    let values = default.elem().is_float().then(|| default.to_vec::<f64>())??;
    // No factor changes the zeros that a recurrent state starts with.
    let shift = if values.iter().all(|&value| value == 0.0) { NUDGE } else { 0.0 };
    let moved = values.into_iter().map(|value| value * (1.0 + NUDGE) + shift);
    Array::from_values(default.elem(), default.shape(), moved.collect()).ok()
}

impl Elements<'_> {
    pub(super) fn draw(&mut self, elem: ElemType, shape: &[usize], role: &Role) -> Result<Array, TensorError> {
        let count = element_count(shape).unwrap_or(0);
        if elem == ElemType::String {
            return Ok(Array::of_texts(shape, (0..count).map(|_| self.rng.u8(..10).to_string().into()).collect()));
        }
        let Some((low, high)) = elem.int_range() else {
            return Array::from_values(elem, shape, (0..count).map(|_| self.float(role)).collect());
        };
        let values = self.integers(shape, count, role).into_iter();
        Array::from_values(elem, shape, values.map(|value| i128::from(value).clamp(low, high) as i64).collect())
    }

    fn float(&mut self, role: &Role) -> f32 {
        let spread = self.attempt.stress.unwrap_or(1.0);
        if self.attempt.is_positive {
            return spread * (1.0 - self.rng.f32());
        }
        // The sum of three uniform numbers is close enough to a standard normal one.
        let normal = 2.0 * (self.rng.f32() + self.rng.f32() + self.rng.f32()) - 3.0;
        match (self.attempt.floats(), role) {
            // Adding 0 turns -0 into 0.
            (Floats::Whole, _) => normal.round() + 0.0,
            (Floats::Far, Role::Deciding) => spread * normal * libm::exp2f(OCTAVES * self.rng.f32()),
            _ => spread * normal,
        }
    }

    fn integers(&mut self, shape: &[usize], count: usize, role: &Role) -> Vec<i64> {
        let Attempt { variant, is_positive, stress, .. } = self.attempt;
        let width = shape.last().map_or(1, |&width| width.max(1));
        let is_signed = stress.is_some() && variant % 2 == 0;
        let range = match role {
            Role::Index(axes) => {
                let sizes = axes.iter().filter_map(|size| size.evaluate(&|symbol| self.sizes.get(&symbol).copied()));
                match sizes.min().unwrap_or(SMALL.end) {
                    2.. if is_positive => 1..2,
                    size @ 1.. if is_signed => -size..size,
                    size => 0..size.max(1),
                }
            }
            _ if is_positive => 1..2,
            // After each choice comes one value that is none of them. A boolean has no other.
            Role::Selector(choices) => match choices.get(variant % (choices.len() + usize::from(*choices != [0, 1]))) {
                Some(&choice) => choice..choice + 1,
                None => SMALL,
            },
            Role::Positions if stress.is_some() => SCATTERED_POSITIONS,
            Role::Positions => return (0..count).map(|index| (self.past + index % width) as i64).collect(),
            Role::Mask if stress.is_none() && shape.len() == 2 => return padded(shape[0], width, variant, count),
            Role::Mask => 0..2,
            Role::Pixels => 0..256,
            Role::Other if is_signed => -SMALL.end..SMALL.end,
            Role::Deciding | Role::Other => SMALL,
        };
        (0..count).map(|_| self.rng.i64(range.clone())).collect()
    }
}

/// The mask of a batch of texts: ones, and then up to a third of padding. The first row of variant 0 has none.
fn padded(rows: usize, width: usize, variant: usize, count: usize) -> Vec<i64> {
    let row_mask = |row: usize| {
        let padding = (row + variant) % 3 * width.div_ceil(6).min(width / 3);
        (0..width).map(move |column| i64::from(column + padding < width))
    };
    (0..rows).flat_map(row_mask).take(count).collect()
}
