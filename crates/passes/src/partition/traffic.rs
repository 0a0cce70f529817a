//! Fewer bytes between the parts, whose number stays. The best split is hard to find, so this is a local search of a
//! few linear sweeps. A tensor costs its bytes once for each part that writes or reads it.

use rustc_hash::FxHashMap;

use super::dag::Dag;
use super::placement::{Placement, Side};

const POLISHING_ROUNDS: usize = 3;

#[derive(Clone)]
pub(super) struct TrafficSearch<'a> {
    dag: &'a Dag,
    sides: &'a [Side],
    placement: Placement,
    /// How many nodes of a part touch a wire, by wire and part.
    touches: FxHashMap<(u32, u32), u32>,
    total: u128,
}

impl<'a> TrafficSearch<'a> {
    /// Improves a placement in which each node is as early as it can be, and gives its cost.
    pub(super) fn reduce(dag: &'a Dag, sides: &'a [Side], earliest: Placement) -> (Placement, u128) {
        if earliest.parts == 1 {
            return (earliest, 0);
        }
        let mut latest = earliest.clone();
        (0..sides.len()).rev().for_each(|node| latest.part_of[node] = latest.last_open(dag, node, sides[node]));
        let movable: Vec<usize> =
            (0..sides.len()).filter(|&node| latest.part_of[node] > earliest.part_of[node]).collect();
        let mut start = Self { dag, sides, placement: earliest, touches: FxHashMap::default(), total: 0 };
        (0..sides.len()).for_each(|node| start.enter(node));
        if !movable.is_empty() {
            let mut delayed = start.clone();
            delayed.delay_chains(&movable, &latest);
            for each in [&mut start, &mut delayed] {
                each.polish(&movable);
            }
            start = if delayed.total < start.total { delayed } else { start };
        }
        (start.placement, start.total)
    }

    /// Moves nodes later, counting on their movable producers to follow. That gets a chain past a large tensor to a
    /// small one, which no single move does.
    fn delay_chains(&mut self, movable: &[usize], latest: &Placement) {
        let dag = self.dag;
        // The least that it may cost to have a wire in a later part: its own bytes, or those of what it is made from.
        let mut floor: Vec<u128> = dag.wires.iter().map(|wire| wire.bytes.into()).collect();
        for (floor, _) in floor.iter_mut().zip(&dag.wires).filter(|(_, w)| w.producer.is_none() && w.readers.len() == 1)
        {
            *floor = 0;
        }
        for pins in movable.iter().map(|&node| &dag.nodes[node]) {
            let sources: u128 = pins.inputs.iter().map(|&wire| floor[wire as usize]).sum();
            for &wire in &pins.outputs {
                floor[wire as usize] = floor[wire as usize].min(sources);
            }
        }
        for &node in movable.iter().rev() {
            self.settle(node, |wire, part| {
                let follows = |producer: u32| producer as usize != node && latest.part_of[producer as usize] >= part;
                dag.wires[wire].producer.is_some_and(follows).then(|| floor[wire])
            });
        }
    }

    /// Makes each single move that saves bytes.
    fn polish(&mut self, movable: &[usize]) {
        for _ in 0..POLISHING_ROUNDS {
            let before = self.total;
            for &node in movable.iter().rev().chain(movable) {
                self.settle(node, |_, _| None);
            }
            if self.total == before {
                return;
            }
        }
    }

    /// Leaves a node where it is, or puts it into its first or last open part if that is cheaper. `discount` may give
    /// a lower price for bringing a wire into a part.
    fn settle(&mut self, node: usize, discount: impl Fn(usize, u32) -> Option<u128>) {
        let dag = self.dag;
        let side = self.sides[node];
        let now = self.placement.part_of[node];
        let (first, last) = (self.placement.first_open(dag, node, side), self.placement.last_open(dag, node, side));
        if first == last {
            return;
        }
        self.leave(node);
        let cost = |&part: &u32| -> u128 {
            let new = self.wires_of(node).filter(|&wire| !self.touches.contains_key(&(wire, part)));
            new.map(|wire| discount(wire as usize, part).unwrap_or(dag.wires[wire as usize].bytes.into())).sum()
        };
        self.placement.part_of[node] = [now, first, last].into_iter().min_by_key(cost).unwrap_or(now);
        self.enter(node);
    }

    fn wires_of(&self, node: usize) -> impl Iterator<Item = u32> + use<'a> {
        let pins = &self.dag.nodes[node];
        pins.inputs.iter().chain(&pins.outputs).copied()
    }

    fn enter(&mut self, node: usize) {
        for wire in self.wires_of(node) {
            let count = self.touches.entry((wire, self.placement.part_of[node])).or_default();
            self.total += u128::from(if *count == 0 { self.dag.wires[wire as usize].bytes } else { 0 });
            *count += 1;
        }
    }

    fn leave(&mut self, node: usize) {
        for wire in self.wires_of(node) {
            let key = (wire, self.placement.part_of[node]);
            match self.touches.remove(&key) {
                Some(count @ 2..) => _ = self.touches.insert(key, count - 1),
                _ => self.total -= u128::from(self.dag.wires[wire as usize].bytes),
            }
        }
    }
}
