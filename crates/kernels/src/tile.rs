//! The inner loops of the matrix product. A block of the right factor is packed into panels that are three vectors
//! wide. A tile of sums stays in registers while a panel meets a few rows of the left factor, which needs no packing.

// The indices are constants after unrolling, which is what keeps the sums in registers.
#![allow(clippy::needless_range_loop)]

use std::cell::Cell;
use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::product::Right;

/// The vectors in one row of a panel.
const VECTORS: usize = 3;
/// The floats in one row of the widest panel. The width of every other divides it.
pub(crate) const PANEL_COLUMNS: usize = 16 * VECTORS;
/// The rows of a block. A sum is rounded in steps of this many terms, on any processor.
const BLOCK_DEPTH: usize = 256;
const CACHE_LINE_BYTES: usize = 64;

type PanelRow<S> = [<S as Simd>::f32s; VECTORS];

thread_local! {
    static PACKED: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// Adds the product of the rows `left` and some columns of `right` to `sums`, whose rows hold just those columns.
pub(crate) fn add_block(left: &[&[f32]], right: Right, columns: Range<usize>, sums: &mut [&mut [f32]]) {
    let depth = left.first().map_or(0, |row| row.len());
    let mut buffer = PACKED.take();
    let needed = depth.min(BLOCK_DEPTH) * columns.len().next_multiple_of(PANEL_COLUMNS) + CACHE_LINE_BYTES;
    buffer.resize(buffer.len().max(needed), 0.0);
    let aligned = buffer.as_ptr().align_offset(CACHE_LINE_BYTES).min(CACHE_LINE_BYTES);
    for start in (0..depth).step_by(BLOCK_DEPTH) {
        let depths = start..depth.min(start + BLOCK_DEPTH);
        let packed = &mut buffer[aligned..];
        Arch::new().dispatch(Block { left, right, depths, columns: columns.clone(), sums, packed });
    }
    PACKED.set(buffer);
}

struct Block<'a, 'b> {
    left: &'a [&'a [f32]],
    right: Right<'a>,
    depths: Range<usize>,
    columns: Range<usize>,
    sums: &'a mut [&'b mut [f32]],
    packed: &'a mut [f32],
}

impl WithSimd for Block<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { left, right, depths, columns, sums, packed } = self;
        let panels = S::as_mut_simd_f32s(packed).0.as_chunks_mut::<VECTORS>().0;
        let panels = &mut panels[..columns.len().div_ceil(VECTORS * S::F32_LANES) * depths.len()];
        match right {
            Right::Rows(rows) => pack_rows(simd, &rows[depths.clone()], columns, panels),
            Right::Columns(all) => pack_columns::<S>(&all[columns], depths.clone(), panels),
        }
        let mut row = 0;
        while row < left.len() {
            let (left, sums) = (&left[row..], &mut sums[row..]);
            row += match left.len() {
                8.. if S::REGISTER_COUNT >= 32 => band::<S, 8>(simd, left, depths.clone(), panels, sums),
                4.. => band::<S, 4>(simd, left, depths.clone(), panels, sums),
                _ => band::<S, 1>(simd, left, depths.clone(), panels, sums),
            };
        }
    }
}

#[inline(always)]
fn pack_rows<S: Simd>(simd: S, rows: &[&[f32]], columns: Range<usize>, panels: &mut [PanelRow<S>]) {
    for (depth, row) in rows.iter().enumerate() {
        let (vectors, floats) = S::as_simd_f32s(&row[columns.clone()]);
        let (whole, rest) = vectors.as_chunks::<VECTORS>();
        for (panel, &source) in whole.iter().enumerate() {
            panels[panel * rows.len() + depth] = source;
        }
        if let Some(last) = panels.get_mut(whole.len() * rows.len() + depth) {
            for index in 0..VECTORS {
                last[index] = if index < rest.len() { rest[index] } else { simd.partial_load_f32s(floats) };
            }
        }
    }
}

#[inline(always)]
fn pack_columns<S: Simd>(columns: &[&[f32]], depths: Range<usize>, panels: &mut [PanelRow<S>]) {
    let width = VECTORS * S::F32_LANES;
    for (panel, columns) in panels.chunks_exact_mut(depths.len()).zip(columns.chunks(width)) {
        let panel: &mut [f32] = bytemuck::cast_slice_mut(panel.as_flattened_mut());
        if columns.len() < width {
            panel.fill(0.0);
        }
        for (index, column) in columns.iter().enumerate() {
            for (row, &value) in panel.chunks_exact_mut(width).zip(&column[depths.clone()]) {
                row[index] = value;
            }
        }
    }
}

/// Multiplies the first `ROWS` rows with all panels, and gives `ROWS`.
#[inline(always)]
fn band<S: Simd, const ROWS: usize>(
    simd: S,
    left: &[&[f32]],
    depths: Range<usize>,
    panels: &[PanelRow<S>],
    sums: &mut [&mut [f32]],
) -> usize {
    let mut column = 0;
    for panel in panels.chunks_exact(depths.len()) {
        match (sums[0].len() - column).div_ceil(S::F32_LANES) {
            1 => tile::<S, ROWS, 1>(simd, left, depths.start, panel, sums, column),
            2 => tile::<S, ROWS, 2>(simd, left, depths.start, panel, sums, column),
            _ => tile::<S, ROWS, VECTORS>(simd, left, depths.start, panel, sums, column),
        }
        column += VECTORS * S::F32_LANES;
    }
    ROWS
}

#[inline(always)]
fn tile<S: Simd, const ROWS: usize, const WIDTH: usize>(
    simd: S,
    left: &[&[f32]],
    first_depth: usize,
    panel: &[PanelRow<S>],
    sums: &mut [&mut [f32]],
    first_column: usize,
) {
    let mut factors = [&left[0][..panel.len()]; ROWS];
    for row in 0..ROWS {
        factors[row] = &left[row][first_depth..][..panel.len()];
    }
    let mut tile = [[simd.splat_f32s(0.0); WIDTH]; ROWS];
    for depth in 0..panel.len() {
        for row in 0..ROWS {
            let factor = simd.splat_f32s(factors[row][depth]);
            for index in 0..WIDTH {
                tile[row][index] = simd.mul_add_e_f32s(factor, panel[depth][index], tile[row][index]);
            }
        }
    }
    for row in 0..ROWS {
        let (vectors, floats) = S::as_mut_simd_f32s(&mut sums[row][first_column..]);
        for index in 0..WIDTH {
            match vectors.get_mut(index) {
                Some(sum) => *sum = simd.add_f32s(*sum, tile[row][index]),
                None => {
                    let sum = simd.add_f32s(simd.partial_load_f32s(floats), tile[row][index]);
                    simd.partial_store_f32s(floats, sum);
                }
            }
        }
    }
}
