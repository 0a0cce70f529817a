//! Work on a stream in parallel, with results in order.

use std::ops::ControlFlow;

use rayon::prelude::*;

/// Maps the items on all threads and gives the results to `take` in the items' order, until it breaks. One item for
/// each thread is in memory at a time. Reading the stream and `take` happen on the calling thread.
pub(super) fn fold_in_order<T: Send, U: Send, B>(
    mut items: impl Iterator<Item = T>,
    map: impl Fn(T) -> U + Sync,
    mut take: impl FnMut(U) -> ControlFlow<B>,
) -> ControlFlow<B> {
    loop {
        let batch: Vec<T> = items.by_ref().take(rayon::current_num_threads()).collect();
        if batch.is_empty() {
            return ControlFlow::Continue(());
        }
        let results: Vec<U> = batch.into_par_iter().map(&map).collect();
        results.into_iter().try_for_each(&mut take)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_and_a_break_ends_an_endless_stream() {
        let mut seen = Vec::new();
        let take = |square: u64| {
            seen.push(square);
            if square < 100 { ControlFlow::Continue(()) } else { ControlFlow::Break(square) }
        };
        assert_eq!(fold_in_order(0u64.., |number| number * number, take), ControlFlow::Break(100));
        assert_eq!(seen, (0..=10).map(|number| number * number).collect::<Vec<u64>>());
    }
}
