//! Offsets in one arena for buffers with known sizes and lifetimes.

mod buffer;
mod search;
mod sweep;

pub use buffer::Buffer;
use buffer::{events, height, lower_bound};

/// A plan within this fraction of the lower bound ends the search.
const GOOD_ENOUGH: u64 = 200;

/// An offset for each buffer, such that no two that are alive at one step overlap.
#[derive(Clone, Debug)]
pub struct Arena {
    offsets: Vec<u64>,
    bytes: u64,
}

impl Arena {
    /// Plans an arena in which each offset is a multiple of `alignment`. The same buffers give the same plan.
    ///
    /// One sweep in time gives a first plan in `n log n`. A search of bounded work then improves on it.
    pub fn plan(buffers: &[Buffer], alignment: u64) -> Self {
        let pad = |bytes: u64| bytes.checked_next_multiple_of(alignment.max(1)).unwrap_or(u64::MAX);
        let padded: Vec<Buffer> = buffers.iter().map(|&buffer| Buffer { bytes: pad(buffer.bytes), ..buffer }).collect();
        let events = events(&padded);
        let bound = lower_bound(&padded, &events);
        let target = bound.saturating_add(bound / GOOD_ENOUGH);
        let mut offsets = sweep::place(&padded, &events);
        if height(&padded, &offsets) > target {
            search::improve(&padded, &events, target, &mut offsets);
        }
        Self { bytes: height(buffers, &offsets), offsets }
    }

    /// The offset of each buffer.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// The size of the arena.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Mostly short lives, as in a network, with empty, tiny and huge sizes.
    fn random_buffers(rng: &mut fastrand::Rng) -> Vec<Buffer> {
        let steps = rng.usize(1..40);
        let buffer = |_| {
            let first = rng.usize(..steps);
            let longest = [2, 4, 40][rng.usize(..3)];
            let largest = 1 << rng.u32(..24);
            Buffer::new(rng.u64(..largest), first..=first + rng.usize(..longest))
        };
        (0..steps * 3 / 2).map(buffer).collect()
    }

    fn assert_no_overlap(buffers: &[Buffer], offsets: &[u64], seed: u64) {
        for (index, (a, &at)) in buffers.iter().zip(offsets).enumerate() {
            for (b, &other) in buffers.iter().zip(offsets).take(index) {
                let together = a.first <= b.last && b.first <= a.last;
                let overlap = at.max(other) < (at + a.bytes).min(other + b.bytes);
                assert!(!(together && overlap), "seed {seed}: {a:?} at {at} and {b:?} at {other}");
            }
        }
    }

    #[test]
    fn live_buffers_never_overlap_and_are_aligned() {
        for seed in 0..400 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let buffers = random_buffers(&mut rng);
            let alignment = 1 << rng.u32(..9);
            let arena = Arena::plan(&buffers, alignment);
            assert_no_overlap(&buffers, arena.offsets(), seed);
            assert_no_overlap(&buffers, &sweep::place(&buffers, &events(&buffers)), seed);
            assert!(arena.offsets().iter().all(|offset| offset % alignment == 0), "seed {seed}");
            assert_eq!(arena.bytes(), height(&buffers, arena.offsets()), "seed {seed}");
            assert_eq!(arena.offsets(), Arena::plan(&buffers, alignment).offsets(), "seed {seed}");
        }
    }

    #[test]
    fn the_search_beats_largest_first() {
        // Largest first puts both 5s at 0 and the 4 above them, which leaves the 3 no room below 9.
        let buffers = [(5, 0..=0), (4, 0..=1), (3, 1..=2), (5, 2..=2)].map(|(bytes, steps)| Buffer::new(bytes, steps));
        assert_eq!(Arena::plan(&buffers, 1).bytes(), 9);
    }

    #[test]
    fn a_key_value_cache_grows_without_waste() {
        let layer = |layer: usize| {
            let at = 4 * layer;
            [(1600, 0..=at), (1616, at..=96), (6464, at + 1..=at + 2), (6464, at + 2..=at + 3), (200, at..=at + 4)]
        };
        let buffers: Vec<_> = (0..24).flat_map(layer).map(|(bytes, steps)| Buffer::new(bytes, steps)).collect();
        let peak = lower_bound(&buffers, &events(&buffers));
        assert!(Arena::plan(&buffers, 1).bytes() <= peak + peak / GOOD_ENOUGH);
    }

    #[test]
    fn many_buffers_that_are_all_alive_are_stacked() {
        let buffers: Vec<_> = (0..100_000).map(|step| Buffer::new(16 + step as u64 % 3 * 16, step..=100_000)).collect();
        assert_eq!(Arena::plan(&buffers, 16).bytes(), buffers.iter().map(|buffer| buffer.bytes).sum::<u64>());
    }
}
