//! The connected pieces of the supported parts.

use super::dag::Dag;
use super::placement::Placement;

pub(super) struct Island {
    pub(super) nodes: Vec<usize>,
    /// The bytes that enter and leave it.
    pub(super) transfers: u128,
}

pub(super) fn islands(dag: &Dag, placement: &Placement) -> Vec<Island> {
    let part_of = &placement.part_of;
    let mut seen = vec![false; part_of.len()];
    // The last island that has paid for each wire.
    let mut paid_by = vec![usize::MAX; dag.wires.len()];
    let mut islands = Vec::new();
    for start in (0..part_of.len()).filter(|&node| placement.is_supported(part_of[node])) {
        if std::mem::replace(&mut seen[start], true) {
            continue;
        }
        let mut island = Island { nodes: Vec::new(), transfers: 0 };
        let mut pending = vec![start];
        let is_inside = |node: usize| part_of[node] == part_of[start];
        while let Some(node) = pending.pop() {
            let neighbours = dag.predecessors(node).chain(dag.successors(node));
            pending.extend(neighbours.filter(|&other| is_inside(other) && !std::mem::replace(&mut seen[other], true)));
            let wire = |&index: &u32| (index as usize, &dag.wires[index as usize]);
            let entering = dag.nodes[node].inputs.iter().map(wire);
            let entering = entering.filter(|(_, wire)| !wire.producer.is_some_and(|other| is_inside(other as usize)));
            let leaving = dag.nodes[node].outputs.iter().map(wire).filter(|(_, wire)| {
                wire.readers.is_empty() || !wire.readers.iter().all(|&other| is_inside(other as usize))
            });
            let unpaid =
                entering.chain(leaving).filter(|&(index, _)| std::mem::replace(&mut paid_by[index], start) != start);
            island.transfers += unpaid.map(|(_, wire)| u128::from(wire.bytes)).sum::<u128>();
            island.nodes.push(node);
        }
        islands.push(island);
    }
    islands
}
