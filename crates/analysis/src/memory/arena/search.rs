//! Fills the arena from the bottom: next comes whichever buffer can lie lowest, and an order of preference breaks ties.
//! The search takes turns among a few such orders. After each round, every buffer that ended too high moves ahead of
//! one of those that were in its way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::buffer::{Buffer, Event, height};

/// Pairs of buffers that are alive together. With more, there is no search.
const MAX_PAIRS: usize = 1 << 23;
/// Buffers and their neighbours that all rounds together may visit.
const MAX_VISITS: usize = 1 << 24;
const MAX_ROUNDS: usize = 400;

/// The greatest goes first.
const PREFERENCES: [fn(&Buffer) -> u64; 4] = [
    // With what dies last at the bottom, a key-value cache grows into the room that its old entries leave.
    |buffer| buffer.last as u64,
    |buffer| buffer.bytes,
    |buffer| buffer.bytes.saturating_mul((buffer.last - buffer.first + 1) as u64),
    |buffer| !(buffer.first as u64),
];

/// Replaces `best` by each lower plan that is found, until one is no higher than `target`.
pub(super) fn improve(buffers: &[Buffer], events: &[Event], target: u64, best: &mut Vec<u64>) {
    let Some(neighbours) = Neighbours::of(buffers.len(), events) else { return };
    let (mut orders, mut rank) = (PREFERENCES.map(|_| Vec::new()), vec![0; buffers.len()]);
    let mut lowest = height(buffers, best);
    let mut rng = fastrand::Rng::with_seed(0);
    let rounds = (MAX_VISITS / (neighbours.all.len() + buffers.len())).clamp(1, MAX_ROUNDS);
    for turn in (0..PREFERENCES.len()).cycle().take(rounds) {
        let order = &mut orders[turn];
        if order.is_empty() {
            order.extend(0..buffers.len());
            order.sort_by_key(|&index| (Reverse(PREFERENCES[turn](&buffers[index])), buffers[index].first));
        }
        let offsets = fill(buffers, &neighbours, order);
        if height(buffers, &offsets) < lowest {
            lowest = height(buffers, &offsets);
            best.clone_from(&offsets);
        }
        if lowest <= target {
            return;
        }
        for (position, &index) in order.iter().enumerate() {
            rank[index] = position;
        }
        order.sort_by_cached_key(|&index| {
            let is_too_high = offsets[index].saturating_add(buffers[index].bytes) > target;
            let ahead = neighbours.of_buffer(index).filter(|&other| rank[other] < rank[index]);
            let obstacle = is_too_high.then(|| rng.choice(ahead.collect::<Vec<_>>())).flatten();
            obstacle.map_or(2 * rank[index] + 1, |obstacle| 2 * rank[obstacle])
        });
    }
}

fn fill(buffers: &[Buffer], neighbours: &Neighbours, order: &[usize]) -> Vec<u64> {
    let (mut offsets, mut is_placed) = (vec![0u64; buffers.len()], vec![false; buffers.len()]);
    let mut waiting: BinaryHeap<_> = (0..order.len()).map(|position| Reverse((0, position))).collect();
    while let Some(Reverse((queued_at, position))) = waiting.pop() {
        let index = order[position];
        if offsets[index] > queued_at {
            waiting.push(Reverse((offsets[index], position)));
            continue;
        }
        is_placed[index] = true;
        let end = offsets[index].saturating_add(buffers[index].bytes);
        for other in neighbours.of_buffer(index).filter(|&other| !is_placed[other]) {
            offsets[other] = offsets[other].max(end);
        }
    }
    offsets
}

/// For each buffer, those that are alive together with it: `all[starts[i]..starts[i + 1]]`.
struct Neighbours {
    starts: Vec<usize>,
    all: Vec<u32>,
}

impl Neighbours {
    fn of(count: usize, events: &[Event]) -> Option<Self> {
        let mut starts = vec![0; count + 1];
        each_pair(count, events, |a, b| [a, b].iter().for_each(|&index| starts[index as usize] += 1))?;
        (1..=count).for_each(|index| starts[index] += starts[index - 1]);
        // Each entry now is the end of its list, and filling the list backwards makes it the start.
        let mut all = vec![0; starts[count]];
        each_pair(count, events, |a, b| {
            for (own, other) in [(a, b), (b, a)] {
                starts[own as usize] -= 1;
                all[starts[own as usize]] = other;
            }
        })?;
        Some(Self { starts, all })
    }

    fn of_buffer(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        self.all[self.starts[index]..self.starts[index + 1]].iter().map(|&other| other as usize)
    }
}

/// Visits each pair of buffers that are alive together, and gives up if there are too many.
fn each_pair(count: usize, events: &[Event], mut visit: impl FnMut(u32, u32)) -> Option<()> {
    let (mut alive, mut slot, mut left) = (Vec::new(), vec![0; count], MAX_PAIRS);
    for &event in events {
        match event {
            Event::Birth(index) => {
                left = left.checked_sub(alive.len())?;
                for &other in alive.iter() {
                    visit(index, other);
                }
                slot[index as usize] = alive.len();
                alive.push(index);
            }
            Event::Death(index) => {
                let freed = slot[index as usize];
                alive.swap_remove(freed);
                if let Some(&moved) = alive.get(freed) {
                    slot[moved as usize] = freed;
                }
            }
        }
    }
    Some(())
}
