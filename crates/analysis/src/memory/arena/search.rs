//! A search over the order in which buffers take the lowest gap that fits. It starts with the largest first. After
//! each round, every buffer that ended too high moves ahead of one of those that were in its way.

use std::cmp::Reverse;

use super::{Buffer, Event, height};

/// Pairs of buffers that are alive together. With more, there is no search.
const MAX_PAIRS: usize = 1 << 23;
/// Buffers and their neighbours that all rounds together may visit.
const MAX_VISITS: usize = 1 << 25;
const MAX_ROUNDS: usize = 1000;

/// Replaces `best` by each lower plan that is found, until one is no higher than `target`.
pub(super) fn improve(buffers: &[Buffer], events: &[Event], target: u64, best: &mut Vec<u64>) {
    let Some(neighbours) = Neighbours::of(buffers.len(), events) else { return };
    let mut order: Vec<usize> = (0..buffers.len()).collect();
    order.sort_by_key(|&index| (Reverse(buffers[index].bytes), buffers[index].first));
    let (mut rank, mut lowest, mut rng) = (vec![0; buffers.len()], height(buffers, best), fastrand::Rng::with_seed(0));
    for _ in 0..(MAX_VISITS / (neighbours.all.len() + buffers.len())).clamp(1, MAX_ROUNDS) {
        order.iter().enumerate().for_each(|(position, &index)| rank[index] = position);
        let offsets = first_fit(buffers, &neighbours, &order, &rank);
        if height(buffers, &offsets) < lowest {
            lowest = height(buffers, &offsets);
            best.clone_from(&offsets);
        }
        if lowest <= target {
            return;
        }
        order.sort_by_cached_key(|&index| {
            let is_too_high = offsets[index].saturating_add(buffers[index].bytes) > target;
            let obstacle = is_too_high.then(|| rng.choice(neighbours.placed_before(index, &rank).collect::<Vec<_>>()));
            obstacle.flatten().map_or(2 * rank[index] + 1, |obstacle| 2 * rank[obstacle])
        });
    }
}

fn first_fit(buffers: &[Buffer], neighbours: &Neighbours, order: &[usize], rank: &[usize]) -> Vec<u64> {
    let (mut offsets, mut taken) = (vec![0u64; buffers.len()], Vec::new());
    for &index in order {
        taken.clear();
        taken.extend(neighbours.placed_before(index, rank).map(|other| (offsets[other], buffers[other].bytes)));
        taken.sort_unstable();
        let mut offset = 0u64;
        for &(start, bytes) in &taken {
            if offset.saturating_add(buffers[index].bytes) <= start {
                break;
            }
            offset = offset.max(start.saturating_add(bytes));
        }
        offsets[index] = offset;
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

    fn placed_before<'a>(&'a self, index: usize, rank: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
        let all = self.all[self.starts[index]..self.starts[index + 1]].iter().map(|&other| other as usize);
        all.filter(move |&other| rank[other] < rank[index])
    }
}

/// Visits each pair of buffers that are alive together, and gives up if there are too many.
fn each_pair(count: usize, events: &[Event], mut visit: impl FnMut(u32, u32)) -> Option<()> {
    let (mut alive, mut slot, mut left) = (Vec::new(), vec![0; count], MAX_PAIRS);
    for &event in events {
        match event {
            Event::Birth(index) => {
                left = left.checked_sub(alive.len())?;
                alive.iter().for_each(|&other| visit(index, other));
                slot[index as usize] = alive.len();
                alive.push(index);
            }
            Event::Death(index) => {
                let freed = slot[index as usize];
                alive.swap_remove(freed);
                alive.get(freed).into_iter().for_each(|&moved| slot[moved as usize] = freed);
            }
        }
    }
    Some(())
}
