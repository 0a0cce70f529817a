//! The fewest parts. They form a sequence whose sides alternate, since two neighbours of one side could be merged.
//! Putting each node into the earliest part of its side that follows its operands leaves most room for all later
//! nodes, so only the side of the first part is a choice.

use super::dag::Dag;
use super::placement::{Placement, Side};
use super::traffic::TrafficSearch;

/// A placement with the fewest parts, and few bytes between them.
pub(super) fn fewest_parts(dag: &Dag, sides: &[Side]) -> Placement {
    let candidates = [true, false].map(|starts_supported| Placement::earliest(dag, sides, starts_supported));
    let fewest = candidates[0].parts.min(candidates[1].parts);
    let shortest = candidates.into_iter().filter(|placement| placement.parts == fewest);
    let improved = shortest.map(|placement| TrafficSearch::reduce(dag, sides, placement));
    let (best, _) = improved.min_by_key(|&(_, bytes)| bytes).expect("one of the two has the fewest");
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_graph(random: &mut fastrand::Rng) -> (Dag, Vec<Side>) {
        let mut dag = Dag::default();
        let mut sides = Vec::new();
        dag.add_wire(None, 8);
        for _ in 0..random.usize(1..=7) {
            let wires = dag.wires.len() as u32;
            let inputs: Vec<u32> = (0..random.usize(0..=3)).map(|_| random.u32(..wires)).collect();
            let node = dag.add_node(inputs);
            (0..random.usize(1..=2)).for_each(|_| _ = dag.add_wire(Some(node), 1 << random.u32(..8)));
            sides.push([Side::Target, Side::Target, Side::Fallback, Side::Fallback, Side::Either][random.usize(..5)]);
        }
        (dag, sides)
    }

    /// Whether the remaining nodes fit into `parts` parts, of any sides.
    fn fits(dag: &Dag, sides: &[Side], parts: u32, placed: &mut Vec<u32>) -> bool {
        let node = placed.len();
        node == sides.len()
            || (dag.predecessors(node).map(|other| placed[other]).max().unwrap_or(0)..parts).any(|part| {
                let opposed =
                    |other: usize| sides[other] != sides[node] && ![sides[other], sides[node]].contains(&Side::Either);
                let mixes = (0..node).any(|other| placed[other] == part && opposed(other));
                placed.push(part);
                let works = !mixes && fits(dag, sides, parts, placed);
                placed.pop();
                works
            })
    }

    #[test]
    fn random_graphs_get_the_fewest_parts_in_an_order_that_runs() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..3000 {
            let (dag, sides) = random_graph(&mut random);
            let placement = fewest_parts(&dag, &sides);
            for (node, &part) in placement.part_of.iter().enumerate() {
                assert_eq!(placement.misfit(part, sides[node]), 0);
                assert!(dag.predecessors(node).all(|other| placement.part_of[other] <= part));
            }
            assert!((0..placement.parts).all(|part| placement.part_of.contains(&part)));
            assert_eq!(Some(placement.parts), (1..).find(|&parts| fits(&dag, &sides, parts, &mut Vec::new())));
        }
    }

    #[test]
    fn a_side_chain_is_cut_at_its_smallest_tensor() {
        let mut dag = Dag::default();
        let mut sides = Vec::new();
        let mut chain = |dag: &mut Dag, links: &[(Side, u64)]| {
            links.iter().fold(dag.add_wire(None, 500), |wire, &(side, bytes)| {
                sides.push(side);
                let node = dag.add_node([wire]);
                dag.add_wire(Some(node), bytes)
            })
        };
        let main = chain(&mut dag, &[(Side::Target, 100), (Side::Fallback, 100)]);
        let side = chain(&mut dag, &[900, 4, 1000, 2000, 1000].map(|bytes| (Side::Target, bytes)));
        dag.add_node([main, side]);
        sides.push(Side::Target);
        let part_of = fewest_parts(&dag, &sides).part_of;
        // Its input is read nowhere else, so the whole chain can wait.
        assert_eq!(part_of, [0, 1, 2, 2, 2, 2, 2, 2]);
        dag.wires[3].readers.insert(0, 0);
        dag.nodes[0].inputs.push(3);
        assert_eq!(fewest_parts(&dag, &sides).part_of, [0, 1, 0, 0, 2, 2, 2, 2]);
    }
}
