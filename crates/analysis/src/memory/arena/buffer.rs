//! Buffers, and the order in which they come and go.

/// Bytes that are needed from step `first` to step `last`, both included.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) bytes: u64,
    pub(super) first: usize,
    pub(super) last: usize,
}

impl Buffer {
    /// A buffer that is alive during these steps.
    pub fn new(bytes: u64, steps: std::ops::RangeInclusive<usize>) -> Self {
        Self { bytes, first: *steps.start(), last: *steps.end().max(steps.start()) }
    }
}

/// What happens to the buffer of this index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Birth(u32),
    Death(u32),
}

/// The births and deaths in order. An empty buffer has none, and stays at offset 0.
pub(super) fn events(buffers: &[Buffer]) -> Vec<Event> {
    let real = buffers.iter().zip(0..).filter(|(buffer, _)| buffer.bytes > 0);
    let timed =
        real.flat_map(|(buffer, index)| [(buffer.first, Event::Birth(index)), (buffer.last, Event::Death(index))]);
    let mut timed: Vec<_> = timed.collect();
    timed.sort_unstable();
    timed.into_iter().map(|(_, event)| event).collect()
}

/// The most bytes that are alive at once. No arena can be smaller.
pub(super) fn lower_bound(buffers: &[Buffer], events: &[Event]) -> u64 {
    let alive = events.iter().scan(0u128, |alive, &event| {
        match event {
            Event::Birth(index) => *alive += u128::from(buffers[index as usize].bytes),
            Event::Death(index) => *alive -= u128::from(buffers[index as usize].bytes),
        }
        Some(*alive)
    });
    alive.max().unwrap_or(0).try_into().unwrap_or(u64::MAX)
}

/// Where the highest buffer ends.
pub(super) fn height(buffers: &[Buffer], offsets: &[u64]) -> u64 {
    buffers.iter().zip(offsets).map(|(buffer, offset)| offset.saturating_add(buffer.bytes)).max().unwrap_or(0)
}
