//! The matrix product, split into blocks that threads share.

use std::ops::Range;

use crate::threads::{for_each, threads_for};
use crate::tile::{PANEL_COLUMNS, add_block};

/// The panels in a block, which then fits the second-level cache.
const BLOCK_PANELS: usize = 8;
/// The rows of the tallest tile.
const BAND_ROWS: usize = 8;

/// The right factor of a product.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Rows(&'a [&'a [f32]]),
    Columns(&'a [&'a [f32]]),
}

/// `sums += left * right`, where `left` and `sums` are given by their rows.
pub fn add_product(left: &[&[f32]], right: Right, sums: Vec<&mut [f32]>) {
    let width = sums.first().map_or(0, |row| row.len());
    for_each_block(left, width, sums, &|column| column, &|left, columns, sums| add_block(left, right, columns, sums));
}

type BlockTask<'a> = &'a (dyn Fn(&[&[f32]], Range<usize>, &mut [&mut [f32]]) + Sync);

/// Splits a product of `width` columns into blocks. `task` gets each one's rows of `left`, its columns, and its part of
/// the results. `results_before` tells how many results of a row lie before a column.
pub(crate) fn for_each_block(
    left: &[&[f32]],
    width: usize,
    mut results: Vec<&mut [f32]>,
    results_before: &dyn Fn(usize) -> usize,
    task: BlockTask,
) {
    let work = left.first().map_or(0, |row| row.len()).saturating_mul(left.len()).saturating_mul(width);
    if work == 0 {
        return;
    }
    let threads = threads_for(work);
    let panels = width.div_ceil(PANEL_COLUMNS);
    let least_blocks = panels.div_ceil(BLOCK_PANELS);
    // Blocks of the same columns each pack them, so rows are split only if the columns are few.
    let (column_blocks, row_blocks) = match panels >= 2 * threads {
        true => (least_blocks.next_multiple_of(threads).min(panels), 1),
        false => (least_blocks, threads),
    };
    let height = left.len().div_ceil(row_blocks).next_multiple_of(BAND_ROWS);
    let boundary = |block: usize| width.min(block * panels / column_blocks * PANEL_COLUMNS);
    let blocks = (0..column_blocks * left.len().div_ceil(height)).map(|index| {
        let columns = boundary(index % column_blocks)..boundary(index % column_blocks + 1);
        let first_row = index / column_blocks * height;
        let rows = first_row..left.len().min(first_row + height);
        let count = results_before(columns.end) - results_before(columns.start);
        let part: Vec<_> = results[rows.clone()].iter_mut().filter_map(|row| row.split_off_mut(..count)).collect();
        (&left[rows], columns, part)
    });
    for_each(blocks, work, &|(left, columns, mut part)| task(left, columns, &mut part));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_exact_at_every_edge_of_a_tile_and_a_block() {
        for (height, depth, width) in [(1, 1, 1), (3, 5, 17), (13, 257, 48), (8, 30, 49), (21, 7, 431), (70, 520, 250)]
        {
            let left: Vec<f32> = (0..height * depth).map(|index| (index % 7) as f32 - 3.0).collect();
            let entry = |row: usize, column: usize| ((row * 3 + column * 5) % 11) as f32;
            let by_rows: Vec<f32> = (0..depth * width).map(|index| entry(index / width, index % width)).collect();
            let by_columns: Vec<f32> = (0..depth * width).map(|index| entry(index % depth, index / depth)).collect();
            let sum = |index: usize| -> f32 {
                (0..depth).map(|inner| left[index / width * depth + inner] * entry(inner, index % width)).sum()
            };
            let expected: Vec<f32> = (0..height * width).map(|index| 1.0 + sum(index)).collect();

            let left: Vec<&[f32]> = left.chunks(depth).collect();
            let rows: Vec<&[f32]> = by_rows.chunks(width).collect();
            let columns: Vec<&[f32]> = by_columns.chunks(depth).collect();
            for right in [Right::Rows(&rows), Right::Columns(&columns)] {
                let mut sums = vec![1.0; height * width];
                add_product(&left, right, sums.chunks_mut(width).collect());
                assert!(sums == expected, "{height} x {depth} x {width}");
            }
        }
    }
}
