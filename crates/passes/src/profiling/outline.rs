//! The graph of a model, for the HTML report to draw.

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_analysis::{Facts, Figure, Liveness, Meter, Operators, SizeSolver, SymbolNames, View};
use surgec_ir::{Module, NodeId, Owner, SideTable};

use super::naming::Speller;
use super::profile::ordinary_sizes;
use crate::framework::{Drawing, Pen};
use crate::partition::Partition;

/// The nodes of the main graph in order, then those of its bodies.
#[doc(hidden)]
#[derive(Serialize)]
pub struct Outline {
    #[serde(flatten)]
    drawing: Drawing,
    /// The names of the model's outputs, which are the drawing's results.
    output_names: Vec<String>,
    /// For each node of the main graph, its FLOPs.
    flops: Vec<Figure>,
    /// For each node of the main graph, its part; empty if the model is not split.
    parts: Vec<u32>,
    /// For each node of a body, the position of the node that has the body.
    owners: Vec<u32>,
    activations: Activations,
    /// Sizes of the inputs' dynamic dims that the model runs on; empty if none were found.
    sizes: BTreeMap<String, i64>,
    symbols: SymbolNames,
}

/// The tensors of the main graph that need memory, with the first and last node at which each is alive.
#[derive(Default, Serialize)]
struct Activations {
    tensor: Vec<u32>,
    bytes: Vec<Figure>,
    first: Vec<usize>,
    last: Vec<usize>,
}

impl Outline {
    /// Describes a model. A partition counts only if it was made of the model as it is now.
    pub fn of(module: &Module, operators: &Operators, partition: Option<&Partition>) -> Self {
        let facts = Facts::infer(module, operators);
        let view = View::new(module, &facts, operators);
        let symbols = SymbolNames::new(module, &facts);
        let sizes = ordinary_sizes(view, &SizeSolver::new(view)).unwrap_or_default();
        let sizes = sizes.into_iter().map(|(symbol, size)| (symbols.name(symbol), size)).collect();

        let main = module.main();
        let (outer, inner): (Vec<NodeId>, Vec<NodeId>) =
            module.walk(main).into_iter().partition(|&node| module[node].graph() == main);
        let mut pen = Pen::new(view, &symbols);
        let mut position_of: SideTable<NodeId, u32> = SideTable::default();
        for (position, &node) in (0..).zip(outer.iter().chain(&inner)) {
            position_of[node] = position;
            pen.node(node);
        }
        module[main].outputs().iter().for_each(|output| pen.result(output.value()));

        let mut meter = Meter::new(view);
        let mut speller = Speller::new(module, &facts);
        let flops = outer.iter().map(|&node| speller.figure(&meter.work(node).flops)).collect();
        let mut activations = Activations::default();
        for activation in Liveness::of_graph(&mut meter, main).activations() {
            activations.tensor.push(pen.tensor(activation.value));
            activations.bytes.push(speller.figure(&activation.bytes));
            activations.first.push(activation.first);
            activations.last.push(activation.last);
        }

        let owner = |&node: &NodeId| match module[module[node].graph()].owner() {
            Owner::Node(owner) => position_of[owner],
            _ => position_of[node],
        };
        let current = partition.filter(|partition| partition.revision == module.revision());
        Self {
            drawing: pen.finish(),
            output_names: module[main].outputs().iter().map(|output| output.name.to_str().into()).collect(),
            flops,
            parts: current.map(|partition| parts_of(&outer, partition)).unwrap_or_default(),
            owners: inner.iter().map(owner).collect(),
            activations,
            sizes,
            symbols,
        }
    }
}

fn parts_of(nodes: &[NodeId], partition: &Partition) -> Vec<u32> {
    let mut part_of: SideTable<NodeId, u32> = SideTable::default();
    for (index, part) in (0..).zip(&partition.parts) {
        part.nodes.iter().for_each(|&node| part_of[node] = index);
    }
    nodes.iter().map(|&node| part_of[node]).collect()
}
