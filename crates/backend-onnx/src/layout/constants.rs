//! The graph in which each constant is written.

use rustc_hash::FxHashMap;
use surgec_ir::{GraphId, Module, SideTable, Use, ValueId};

/// A constant with more elements is never written twice for the sake of a body.
const LOCAL_COPY_ELEMENTS: usize = 16;

/// The constants that each graph defines, in the order in which they were made.
///
/// A constant is written in the innermost graph that holds all its uses, and again in each function that reads it.
pub(super) fn place(module: &Module, roots: &[GraphId]) -> SideTable<GraphId, Vec<ValueId>> {
    let mut placed: SideTable<GraphId, Vec<ValueId>> = SideTable::default();
    for &root in roots {
        let graphs = module.graphs_in(root);
        let mut homes: FxHashMap<ValueId, GraphId> = FxHashMap::default();
        for &graph in &graphs {
            let mut need = |value| {
                homes.entry(value).and_modify(|home| *home = around_both(module, *home, graph)).or_insert(graph);
            };
            module[graph].pinned_constants().iter().copied().for_each(&mut need);
            for (site, value) in reads(module, graph) {
                let Some(tensor) = module[value].constant() else { continue };
                if graph != root && tensor.len() <= LOCAL_COPY_ELEMENTS && needs_local_copy(module, site) {
                    placed[graph].push(value);
                } else {
                    need(value);
                }
            }
            let is_unused = |&&value: &&ValueId| module[value].uses().is_empty() && module[value].constant().is_some();
            placed[graph].extend(module[graph].unused_constants().iter().filter(is_unused));
        }
        for (value, home) in homes {
            placed[home].push(value);
        }
        for graph in graphs {
            placed[graph].sort_unstable();
            placed[graph].dedup();
        }
    }
    placed
}

fn reads(module: &Module, graph: GraphId) -> impl Iterator<Item = (Use, ValueId)> + '_ {
    let inputs = module.nodes(graph).flat_map(|node| {
        module[node]
            .inputs()
            .iter()
            .zip(0..)
            .filter_map(move |(input, index)| Some((Use::Node(node, index), (*input)?)))
    });
    inputs.chain(
        module[graph].outputs().iter().zip(0..).map(move |(out, index)| (Use::Output(graph, index), out.value())),
    )
}

/// ONNX's inference does not see the elements of an outer constant from inside a body: it would lose a shape, or
/// reject a Resize. And a body could return one only through an Identity.
fn needs_local_copy(module: &Module, site: Use) -> bool {
    let Use::Node(node, index) = site else { return true };
    match module[node].kind() {
        "ConstantOfShape" | "Range" | "BlackmanWindow" | "HammingWindow" | "HannWindow" | "MelWeightMatrix" => true,
        "Reshape" | "Squeeze" | "Unsqueeze" | "Slice" | "Expand" | "Tile" | "Pad" | "Resize" | "Upsample" | "Split"
        | "SplitToSequence" | "TopK" | "OneHot" | "AffineGrid" | "CenterCropPad" | "Col2Im" | "DFT" | "STFT" => {
            index > 0
        }
        kind => index > 0 && kind.starts_with("Reduce"),
    }
}

fn around_both(module: &Module, first: GraphId, second: GraphId) -> GraphId {
    let mut outward = std::iter::successors(Some(first), |&graph| module.parent(graph));
    outward.find(|&graph| module.is_within(second, graph)).unwrap_or(first)
}
