//! Work on a stream in parallel, with results in order.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use rayon::prelude::*;
use surgec_ir::interrupt;

/// Just below the largest block after which glibc raises its thresholds.
const RETAINED_BYTES: usize = 31 << 20;

/// Keeps the allocator from giving each freed tensor back to the system, which costs a page fault for every 4 KiB of
/// the next one. glibc holds on to twice the largest block that it has seen freed. This one is never touched.
fn retain_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(RETAINED_BYTES)));
}

/// Maps the items on all threads and gives the results to `take` in the items' order, until it breaks. One item for
/// each thread is in memory at a time. Reading the stream and `take` happen on the calling thread.
pub(super) fn fold_in_order<T: Send, U: Send, B>(
    mut items: impl Iterator<Item = T>,
    map: impl Fn(T) -> U + Sync,
    mut take: impl FnMut(U) -> ControlFlow<B>,
) -> ControlFlow<B> {
    retain_freed_memory();
    loop {
        let batch: Vec<T> = items.by_ref().take(rayon::current_num_threads()).collect();
        if batch.is_empty() {
            return ControlFlow::Continue(());
        }
        map_all(batch, &map).into_iter().try_for_each(&mut take)?;
    }
}

/// If the calling thread can be interrupted, it polls while it waits, and the other threads stop when it does.
fn map_all<T: Send, U: Send>(batch: Vec<T>, map: &(impl Fn(T) -> U + Sync)) -> Vec<U> {
    if !interrupt::is_interruptible() || rayon::current_thread_index().is_some() {
        return batch.into_par_iter().map(map).collect();
    }
    let results: Result<Vec<U>, interrupt::Cause> = rayon::in_place_scope(|scope| {
        let waiting = Arc::new(());
        let waiter = Arc::downgrade(&waiting);
        let (sender, receiver) = mpsc::channel();
        scope.spawn(move |_| {
            let each = batch.into_par_iter().map(|item| {
                let waiter = waiter.clone();
                let poll =
                    move || if waiter.strong_count() > 0 { Ok(()) } else { Err("the caller has stopped".into()) };
                interrupt::interruptible(poll, || map(item))
            });
            let _ = sender.send(each.collect());
        });
        loop {
            match receiver.recv_timeout(interrupt::POLL_INTERVAL) {
                Ok(results) => return results,
                Err(RecvTimeoutError::Timeout) => interrupt::checkpoint(),
                // A thread has panicked, and the scope passes that on.
                Err(RecvTimeoutError::Disconnected) => return Ok(Vec::new()),
            }
        }
    });
    results.unwrap_or_else(|cause| interrupt::stop(cause))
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
