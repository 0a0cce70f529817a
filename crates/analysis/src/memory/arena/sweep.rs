//! Best fit in the order of time, as an allocator would do it. It never looks at pairs of buffers.

use std::collections::{BTreeMap, BTreeSet};

use super::buffer::{Buffer, Event};

pub(super) fn place(buffers: &[Buffer], events: &[Event]) -> Vec<u64> {
    let (mut offsets, mut heap) = (vec![0; buffers.len()], Heap::default());
    for &event in events {
        match event {
            Event::Birth(index) => offsets[index as usize] = heap.allocate(buffers[index as usize].bytes),
            Event::Death(index) => heap.free(offsets[index as usize], buffers[index as usize].bytes),
        }
    }
    offsets
}

/// Everything from `top` up is free, and so are the gaps below it. No two free ranges touch.
#[derive(Default)]
struct Heap {
    top: u64,
    gap_at: BTreeMap<u64, u64>,
    gaps_by_size: BTreeSet<(u64, u64)>,
}

impl Heap {
    fn allocate(&mut self, bytes: u64) -> u64 {
        let Some(&(size, start)) = self.gaps_by_size.range((bytes, 0)..).next() else {
            let start = self.top;
            self.top = start.saturating_add(bytes);
            return start;
        };
        self.take_gap(start);
        self.add_gap(start + bytes, size - bytes);
        start
    }

    fn free(&mut self, mut start: u64, bytes: u64) {
        let end = start.saturating_add(bytes);
        let end = end + self.take_gap(end);
        if let Some((&before, _)) = self.gap_at.range(..start).next_back().filter(|&(at, size)| at + size == start) {
            self.take_gap(before);
            start = before;
        }
        if end == self.top { self.top = start } else { self.add_gap(start, end - start) }
    }

    fn add_gap(&mut self, start: u64, size: u64) {
        if size > 0 {
            self.gap_at.insert(start, size);
            self.gaps_by_size.insert((size, start));
        }
    }

    /// Removes the gap that starts here, if there is one, and gives its size.
    fn take_gap(&mut self, start: u64) -> u64 {
        let size = self.gap_at.remove(&start).unwrap_or(0);
        self.gaps_by_size.remove(&(size, start));
        size
    }
}
