//! Windows that slide over one channel at a time: depthwise convolution and pools.

use pulp::{Arch, Simd, WithSimd};

use crate::phases::Phases;
use crate::threads::for_each;

/// The vectors that are folded side by side, so that none waits for its last step.
const VECTORS: usize = 4;
/// The floats in that many of the widest vectors.
const MAX_COLUMNS: usize = 16 * VECTORS;
/// About this many results are one thread's piece.
const PIECE_ELEMENTS: usize = 1 << 15;
/// A tap takes as long as this many multiply-adds of a matrix product.
const WORK_PER_TAP: usize = 8;

/// What becomes of the elements in a window.
#[derive(Clone, Copy)]
pub enum Fold<'a> {
    /// The greatest that is no NaN.
    Max,
    /// The planes of the result take their weights, and their bias if there is one, in turns.
    Weighted { filters: &'a [f32], bias: &'a [f32] },
}

/// Folds each window of each image into `results`, which has the same number of planes for each image.
pub fn slide(phases: &Phases, fold: Fold, images: &[f32], results: &mut [f32]) {
    let planes = results.len() / phases.places;
    let planes_per_image = planes / (images.len() / phases.image);
    let planes_per_piece = PIECE_ELEMENTS.div_ceil(phases.places);
    let work = results.len().saturating_mul(phases.taps.len() * WORK_PER_TAP);
    for_each(results.chunks_mut(planes_per_piece * phases.places).enumerate(), work, &|(piece, results)| {
        let first_plane = piece * planes_per_piece;
        Arch::new().dispatch(Piece { phases, fold, images, planes_per_image, first_plane, results });
    });
}

struct Piece<'a> {
    phases: &'a Phases,
    fold: Fold<'a>,
    images: &'a [f32],
    planes_per_image: usize,
    first_plane: usize,
    results: &'a mut [f32],
}

impl WithSimd for Piece<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { phases, fold, images, planes_per_image, first_plane, results } = self;
        let padding = if let Fold::Max = fold { f32::NEG_INFINITY } else { 0.0 };
        let mut layout = vec![padding; phases.size + MAX_COLUMNS];
        let mut columns = vec![0.0; phases.columns.next_multiple_of(VECTORS * S::F32_LANES)];
        let runs = phases.runs(0..phases.columns);
        for (results, plane) in results.chunks_exact_mut(phases.places).zip(first_plane..) {
            phases.spread(&images[plane / planes_per_image * phases.image..][..phases.image], &mut layout);
            let groups = S::as_mut_simd_f32s(&mut columns).0.as_chunks_mut::<VECTORS>().0;
            match fold {
                Fold::Max => maxima(simd, &phases.taps, &layout, groups),
                Fold::Weighted { filters, bias } => {
                    let filter = plane % (filters.len() / phases.taps.len());
                    let weights = &filters[filter * phases.taps.len()..];
                    sums(simd, &phases.taps, weights, bias.get(filter).copied().unwrap_or(0.0), &layout, groups);
                }
            }
            for (row, run) in results.chunks_exact_mut(runs[0].len()).zip(&runs) {
                row.copy_from_slice(&columns[run.clone()]);
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(layout: &[f32], start: usize) -> &[S::f32s] {
    S::as_simd_f32s(&layout[start..start + VECTORS * S::F32_LANES]).0
}

#[inline(always)]
fn maxima<S: Simd>(simd: S, taps: &[usize], layout: &[f32], groups: &mut [[S::f32s; VECTORS]]) {
    for (index, group) in groups.iter_mut().enumerate() {
        let mut best = [simd.splat_f32s(f32::NEG_INFINITY); VECTORS];
        for tap in taps {
            for (best, &value) in best.iter_mut().zip(load::<S>(layout, tap + index * VECTORS * S::F32_LANES)) {
                *best = simd.select_f32s(simd.greater_than_f32s(value, *best), value, *best);
            }
        }
        *group = best;
    }
}

#[inline(always)]
fn sums<S: Simd>(
    simd: S,
    taps: &[usize],
    weights: &[f32],
    bias: f32,
    layout: &[f32],
    groups: &mut [[S::f32s; VECTORS]],
) {
    for (index, group) in groups.iter_mut().enumerate() {
        let mut sums = [simd.splat_f32s(bias); VECTORS];
        for (tap, &weight) in taps.iter().zip(weights) {
            for (sum, &value) in sums.iter_mut().zip(load::<S>(layout, tap + index * VECTORS * S::F32_LANES)) {
                *sum = simd.mul_add_e_f32s(simd.splat_f32s(weight), value, *sum);
            }
        }
        *group = sums;
    }
}
