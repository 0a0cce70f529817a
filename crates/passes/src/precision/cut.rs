//! A minimum cut, by Dinic's algorithm.

/// Each phase takes linear time, and real graphs need a handful. After this many the cut is sound, if not the least.
const MAX_PHASES: usize = 64;
const UNREACHED: u32 = u32::MAX;

pub(super) const SOURCE: usize = 0;
pub(super) const SINK: usize = 1;
pub(super) const UNCUTTABLE: u32 = u32::MAX / 2;

/// Arcs come in pairs: `arc ^ 1` is the reverse of `arc`.
pub(super) struct Network {
    leaving: Vec<Vec<usize>>,
    heads: Vec<usize>,
    room: Vec<u32>,
}

impl Network {
    /// A network of [`SOURCE`] and [`SINK`].
    pub(super) fn new() -> Self {
        Self { leaving: vec![Vec::new(); 2], heads: Vec::new(), room: Vec::new() }
    }

    pub(super) fn add_vertex(&mut self) -> usize {
        self.leaving.push(Vec::new());
        self.leaving.len() - 1
    }

    /// Every path from the source to the sink must have an arc of capacity 1.
    pub(super) fn add_arc(&mut self, from: usize, to: usize, capacity: u32) {
        for (from, to, room) in [(from, to, capacity), (to, from, 0)] {
            self.leaving[from].push(self.heads.len());
            self.heads.push(to);
            self.room.push(room);
        }
    }

    /// The source's side of a minimum cut: the smallest that holds as many `preferred` vertices as any does.
    pub(super) fn source_side(mut self, preferred: impl Iterator<Item = usize>) -> Vec<bool> {
        for _ in 0..MAX_PHASES {
            let levels = self.levels(vec![SOURCE], false);
            if levels[SINK] == UNREACHED {
                break;
            }
            self.saturate(&levels);
        }
        let to_sink = self.levels(vec![SINK], true);
        let roots = preferred.filter(|&vertex| to_sink[vertex] == UNREACHED).chain([SOURCE]).collect();
        self.levels(roots, false).into_iter().map(|level| level != UNREACHED).collect()
    }

    /// Distances from the roots or, `backward`, to them, along arcs that have room.
    fn levels(&self, mut queue: Vec<usize>, backward: bool) -> Vec<u32> {
        let (mut levels, mut next) = (vec![UNREACHED; self.leaving.len()], 0);
        queue.iter().for_each(|&root| levels[root] = 0);
        while let Some(&vertex) = queue.get(next) {
            next += 1;
            for &arc in &self.leaving[vertex] {
                if self.room[arc ^ usize::from(backward)] > 0 && levels[self.heads[arc]] == UNREACHED {
                    levels[self.heads[arc]] = levels[vertex] + 1;
                    queue.push(self.heads[arc]);
                }
            }
        }
        levels
    }

    /// Sends one unit along each shortest path that is left.
    fn saturate(&mut self, levels: &[u32]) {
        let (mut tried, mut path) = (vec![0; self.leaving.len()], Vec::<usize>::new());
        loop {
            let vertex = path.last().map_or(SOURCE, |&arc| self.heads[arc]);
            if vertex == SINK {
                for arc in path.drain(..) {
                    self.room[arc] -= 1;
                    self.room[arc ^ 1] += 1;
                }
                continue;
            }
            match self.leaving[vertex].get(tried[vertex]) {
                Some(&arc) if self.room[arc] > 0 && levels[self.heads[arc]] == levels[vertex] + 1 => path.push(arc),
                Some(_) => tried[vertex] += 1,
                None => match path.pop() {
                    Some(arc) => tried[self.heads[arc ^ 1]] += 1,
                    None => return,
                },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_cut_is_smaller() {
        for seed in 0..300 {
            let (mut rng, mut network) = (fastrand::Rng::with_seed(seed), Network::new());
            let count = (0..6).map(|_| network.add_vertex()).count() + 2;
            let arcs: Vec<_> = (0..rng.usize(..24)).map(|_| (rng.usize(..count), rng.usize(..count))).collect();
            arcs.iter().for_each(|&(from, to)| network.add_arc(from, to, 1));
            let size =
                |side: &dyn Fn(usize) -> bool| arcs.iter().filter(|&&(from, to)| side(from) && !side(to)).count();
            let least = (0..64).map(|bits: usize| size(&|vertex| (bits << 2 | 1) >> vertex & 1 == 1)).min();
            let side = network.source_side([rng.usize(2..count)].into_iter());
            assert!(side[SOURCE] && !side[SINK]);
            assert_eq!(Some(size(&|vertex| side[vertex])), least, "seed {seed}");
        }
    }
}
