//! The means and second moments of what a weight multiplies, summed up as samples stream by.

use std::ops::Range;

use surgec_kernels::{Right, add_product};

use crate::matrix::transposed;
use crate::patches::Patches;

/// Only the upper triangle of the products is summed, in bands of this many rows.
const BAND_ROWS: usize = 96;

/// Rows of a weight whose inputs are compared with each other.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) rows: Range<usize>,
    /// The sums of the products of each two inputs, valid from the diagonal on.
    pub(crate) products: Vec<f32>,
}

/// Sums over patches, whose size does not grow with the number of patches.
#[derive(Clone)]
pub struct Moments {
    pub(crate) spans: Vec<Span>,
    pub(crate) sums: Vec<f64>,
    pub(crate) count: usize,
}

impl Moments {
    /// For a weight of `groups` times `depth` rows. Each group is cut into even spans of about `widest` rows or
    /// fewer, at multiples of `unit`.
    pub fn new(groups: usize, depth: usize, widest: usize, unit: usize) -> Self {
        let width = depth.div_ceil(depth.div_ceil(widest)).next_multiple_of(unit);
        let spans_of = |group: usize| {
            let end = (group + 1) * depth;
            (group * depth..end).step_by(width).map(move |start| start..end.min(start + width))
        };
        let spans = (0..groups).flat_map(spans_of).map(|rows| Span { products: vec![0.0; rows.len().pow(2)], rows });
        Self { spans: spans.collect(), sums: vec![0.0; groups * depth], count: 0 }
    }

    /// How many patches have been added.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds patches, unless one of them is not finite.
    pub fn add(&mut self, patches: &Patches) {
        let count = patches.count();
        if count == 0 || !patches.is_finite() {
            return;
        }
        self.count += count;
        for patch in patches.rows() {
            self.sums.iter_mut().zip(patch).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let by_input = transposed(patches.values(), count, self.sums.len());
        let inputs: Vec<&[f32]> = by_input.chunks_exact(count).collect();
        let work = self.spans.iter().map(|span| span.products.len() * count / 2).sum();
        let bands = self.spans.iter_mut().flat_map(|Span { rows, products }| {
            let bands = products.chunks_mut(BAND_ROWS * rows.len());
            let span = rows.clone();
            rows.clone().step_by(BAND_ROWS).zip(bands).map(move |(first, band)| (span.clone(), first, band))
        });
        surgec_kernels::for_each(bands, work, &|(span, first, band)| {
            let right: Vec<&[f32]> = patches.rows().map(|patch| &patch[first..span.end]).collect();
            let sums: Vec<_> = band.chunks_exact_mut(span.len()).map(|row| &mut row[first - span.start..]).collect();
            add_product(&inputs[first..][..sums.len()], Right::Rows(&right), sums);
        });
    }

    /// Makes them the moments of inputs whose channels are divided by these factors.
    pub(crate) fn divide_channels(&mut self, factors: &[f32]) {
        let taps = self.sums.len() / factors.len();
        let inverses: Vec<f32> = (0..self.sums.len()).map(|row| 1.0 / factors[row / taps]).collect();
        self.sums.iter_mut().zip(&inverses).for_each(|(sum, &inverse)| *sum *= f64::from(inverse));
        for Span { rows, products } in &mut self.spans {
            let inverses = &inverses[rows.clone()];
            for (row, own) in products.chunks_exact_mut(inverses.len()).zip(inverses) {
                row.iter_mut().zip(inverses).for_each(|(product, other)| *product *= own * other);
            }
        }
    }

    /// The mean patch.
    pub(crate) fn mean(&self) -> Vec<f32> {
        self.sums.iter().map(|sum| (sum / self.count.max(1) as f64) as f32).collect()
    }
}
