//! Functions that cost more than reading their argument does.

use pulp::Arch;

use crate::approximate::exp;
use crate::threads::for_each;

/// About this many elements are one thread's piece.
const PIECE_ELEMENTS: usize = 1 << 15;
/// An exponential takes as long as this many multiply-adds of a matrix product.
const WORK_PER_ELEMENT: usize = 32;

/// Applies a function to each element. It gets wide vectors only if it is `#[inline(always)]`, with all that it calls.
pub fn map<T: Copy + Default + Send + Sync>(values: &[T], function: impl Fn(T) -> T + Sync) -> Vec<T> {
    let mut results = vec![T::default(); values.len()];
    let pieces = results.chunks_mut(PIECE_ELEMENTS).zip(values.chunks(PIECE_ELEMENTS));
    for_each(pieces, values.len() * WORK_PER_ELEMENT, &|(results, values)| {
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for (result, &value) in results.iter_mut().zip(values) {
                    *result = function(value);
                }
            },
        );
    });
    results
}

/// Replaces each line of `length` elements with its softmax.
pub fn softmax(values: &mut [f32], length: usize) {
    let work = values.len() * WORK_PER_ELEMENT;
    for_each(values.chunks_mut(PIECE_ELEMENTS.next_multiple_of(length)), work, &|lines| {
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for line in lines.chunks_exact_mut(length) {
                    softmax_of_line(line);
                }
            },
        );
    });
}

#[inline(always)]
fn softmax_of_line(line: &mut [f32]) {
    // A NaN is passed over here, and spoils the sum below.
    let top = fold(line, f32::NEG_INFINITY, |top, value| if value > top { value } else { top });
    for value in line.iter_mut() {
        *value = exp(*value - top);
    }
    let sum = fold(line, 0.0, |sum: f64, value| sum + value) as f32;
    for value in line {
        *value /= sum;
    }
}

/// Folds a line in independent chains, which vectorize, and then joins them.
#[inline(always)]
fn fold<T: Copy + From<f32>>(line: &[f32], start: T, join: impl Fn(T, T) -> T) -> T {
    let (chunks, rest) = line.as_chunks::<16>();
    let mut result = start;
    if !chunks.is_empty() {
        let mut chains = [start; 16];
        for chunk in chunks {
            for (chain, &value) in chains.iter_mut().zip(chunk) {
                *chain = join(*chain, value.into());
            }
        }
        result = chains.into_iter().fold(start, &join);
    }
    rest.iter().fold(result, |result, &value| join(result, value.into()))
}
