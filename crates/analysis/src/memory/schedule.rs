//! Orders of nodes that need less memory. Several heuristics propose one each, and liveness judges them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use surgec_ir::{GraphId, Module, Use};

use super::Liveness;
use crate::cost::Meter;

/// The liveness of a graph in the best order found, if its peak is lower than the `present` one at ordinary sizes,
/// and provably no higher at any size.
pub fn leaner_order(meter: &mut Meter, graph: GraphId, present: &Liveness) -> Option<Liveness> {
    if present.peak().cause().is_some() {
        return None;
    }
    let flow = Flow::of(meter.module(), graph, present);
    let as_given: Vec<usize> = (0..flow.steps.len()).collect();
    let surplus = flow.surpluses();
    let on_demand = flow.depth_first(|_| 0);
    let neediest_first = flow.depth_first(|step| -surplus[step]);
    let freeing_first = |base: &[usize]| flow.list(base, |growth| growth.min(1));
    let mut proposals = vec![freeing_first(&as_given), freeing_first(&on_demand), freeing_first(&neediest_first)];
    proposals.extend([flow.list(&neediest_first, |growth| growth), on_demand, neediest_first]);
    proposals.retain(|order| *order != as_given);
    let measured = proposals
        .into_iter()
        .map(|order| Liveness::of_order(meter, graph, order.into_iter().map(|step| present.nodes()[step]).collect()));
    let gains = |new: &Liveness| new.peak().at_most(present.peak()) && new.peak().typical() < present.peak().typical();
    measured.filter(gains).min_by_key(|new| new.peak().typical())
}

/// A graph reduced to what a schedule depends on. Steps are positions in the present order.
struct Flow {
    steps: Vec<ScheduleNode>,
    tensors: Vec<Flowing>,
}

#[derive(Default)]
struct ScheduleNode {
    producers: SmallVec<[usize; 2]>,
    consumers: SmallVec<[usize; 2]>,
    /// Indices of tensors.
    reads: SmallVec<[usize; 2]>,
    written_bytes: i128,
}

struct Flowing {
    /// The bytes that come free after its last reader: none for an output of the graph.
    freed_bytes: i128,
    readers: SmallVec<[usize; 2]>,
}

impl Flow {
    fn of(module: &Module, graph: GraphId, liveness: &Liveness) -> Self {
        let step_of: FxHashMap<_, usize> = liveness.nodes().iter().copied().zip(0..).collect();
        let tensor_of: FxHashMap<_, usize> = liveness.activations().iter().map(|each| each.value).zip(0..).collect();
        let mut steps: Vec<ScheduleNode> = liveness.nodes().iter().map(|_| ScheduleNode::default()).collect();
        let mut tensors = Vec::new();
        for activation in liveness.activations() {
            let value = &module[activation.value];
            let bytes = i128::from(activation.bytes.typical());
            let is_output = value.uses().iter().any(|&site| matches!(site, Use::Output(own, _) if own == graph));
            tensors.push(Flowing { freed_bytes: if is_output { 0 } else { bytes }, readers: SmallVec::new() });
            if value.producer().is_some() {
                steps[activation.first].written_bytes += bytes;
            }
        }
        for (step, &node) in liveness.nodes().iter().enumerate() {
            for value in module.operands(node) {
                if let Some(&tensor) = tensor_of.get(&value).filter(|&&t| tensors[t].readers.last() != Some(&step)) {
                    tensors[tensor].readers.push(step);
                    steps[step].reads.push(tensor);
                }
                let producer = module[value].producer().and_then(|producer| step_of.get(&producer));
                if let Some(&producer) = producer.filter(|&&producer| steps[producer].consumers.last() != Some(&step)) {
                    steps[producer].consumers.push(step);
                    steps[step].producers.push(producer);
                }
            }
        }
        Self { steps, tensors }
    }

    /// For each step, the bytes beyond its results that computing it would take if the graph were a tree. In a tree
    /// it is best to compute the operand with the greatest surplus first (Sethi and Ullman).
    fn surpluses(&self) -> Vec<i128> {
        let mut surplus: Vec<i128> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let mut producers = step.producers.clone();
            producers.sort_by_key(|&producer| Reverse(surplus[producer]));
            let mut held = 0;
            let mut need = 0;
            for producer in producers {
                held += self.steps[producer].written_bytes;
                need = need.max(held + surplus[producer]);
            }
            surplus.push(held.max(need - step.written_bytes));
        }
        surplus
    }

    /// Computes each step only when a later one needs it. Of several operands, that with the lowest key goes first.
    fn depth_first(&self, key: impl Fn(usize) -> i128) -> Vec<usize> {
        let to_visit = |mut steps: Vec<usize>| {
            steps.sort_by_key(|&step| Reverse((key(step), step)));
            steps.into_iter().map(|step| (step, false))
        };
        let sinks = (0..self.steps.len()).filter(|&step| self.steps[step].consumers.is_empty());
        let mut stack: Vec<_> = to_visit(sinks.collect()).collect();
        let (mut order, mut entered) = (Vec::new(), vec![false; self.steps.len()]);
        while let Some((step, has_operands)) = stack.pop() {
            if has_operands {
                order.push(step);
            } else if !std::mem::replace(&mut entered[step], true) {
                stack.push((step, true));
                stack.extend(to_visit(self.steps[step].producers.to_vec()));
            }
        }
        order
    }

    /// Runs the ready step with the lowest `key` of the bytes that it adds, and of those the earliest in `base`.
    fn list(&self, base: &[usize], key: impl Fn(i128) -> i128) -> Vec<usize> {
        let mut rank = vec![0; base.len()];
        for (position, &step) in base.iter().enumerate() {
            rank[step] = position;
        }
        let mut growth: Vec<i128> = self.steps.iter().map(|step| step.written_bytes).collect();
        for tensor in self.tensors.iter().filter(|tensor| tensor.readers.len() == 1) {
            growth[tensor.readers[0]] -= tensor.freed_bytes;
        }
        let mut waits: Vec<usize> = self.steps.iter().map(|step| step.producers.len()).collect();
        let mut unread: Vec<usize> = self.tensors.iter().map(|tensor| tensor.readers.len()).collect();
        let entry = |step: usize, growth: &[i128]| Reverse((key(growth[step]), rank[step]));
        let mut ready: BinaryHeap<_> = (0..base.len()).filter(|&s| waits[s] == 0).map(|s| entry(s, &growth)).collect();
        let (mut order, mut done) = (Vec::new(), vec![false; base.len()]);
        // A step whose growth falls is queued again, and its older entry is skipped.
        while let Some(step) = ready.pop().map(|Reverse((_, position))| base[position]) {
            if std::mem::replace(&mut done[step], true) {
                continue;
            }
            order.push(step);
            for &tensor in &self.steps[step].reads {
                unread[tensor] -= 1;
                let readers = if unread[tensor] == 1 { &self.tensors[tensor].readers[..] } else { &[] };
                if let Some(&last) = readers.iter().find(|&&reader| !done[reader]) {
                    growth[last] -= self.tensors[tensor].freed_bytes;
                    if waits[last] == 0 {
                        ready.push(entry(last, &growth));
                    }
                }
            }
            for &consumer in &self.steps[step].consumers {
                waits[consumer] -= 1;
                if waits[consumer] == 0 {
                    ready.push(entry(consumer, &growth));
                }
            }
        }
        order
    }
}
