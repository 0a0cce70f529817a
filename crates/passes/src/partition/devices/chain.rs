//! The nodes that do the work, in order, each with what it needs and with the bytes that pass behind it.

use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;
use surgec_analysis::{Meter, View};
use surgec_ir::{NodeId, SideTable, ValueId};

use super::light::{Kind, Light};
use crate::partition::dag::typical_bytes;

/// What the parts should have equally much of.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(in crate::partition) enum Balance {
    /// Bytes of weights.
    #[default]
    Weights,
    /// Arithmetic.
    Flops,
}

pub(super) struct ChainLink {
    pub(super) node: NodeId,
    /// The weights that it reads, or that what it reads is computed from, each with its bytes.
    pub(super) weights: SmallVec<[(ValueId, u64); 2]>,
    /// Its arithmetic, if that is what is balanced.
    pub(super) flops: Option<u64>,
    /// The bytes that a cut right after it would cross.
    pub(super) width: i128,
}

pub(super) struct Chain {
    pub(super) links: Vec<ChainLink>,
}

impl Chain {
    pub(super) fn of(view: View, light: &Light, balance: Balance) -> Self {
        let module = view.module();
        let mut meter = Meter::new(view);
        let mut links: Vec<ChainLink> = Vec::new();
        let mut position: SideTable<NodeId, usize> = SideTable::default();
        let mut last_reader: SideTable<ValueId, Option<usize>> = SideTable::default();
        let mut is_claimed: SideTable<NodeId, bool> = SideTable::default();
        for node in module.nodes(module.main()).filter(|&node| light.kinds[node] == Kind::Work) {
            position[node] = links.len();
            for value in module.operands(node) {
                last_reader[value] = Some(links.len());
            }
            // What is computed from weights alone goes with its first reader.
            let mut members = vec![node];
            let mut next = 0;
            while let Some(&member) = members.get(next) {
                let producers = module.operands(member).filter_map(|value| module[value].producer());
                let derived = producers.filter(|&producer| light.kinds[producer] == Kind::OfWeights);
                members.extend(derived.filter(|&producer| !std::mem::replace(&mut is_claimed[producer], true)));
                next += 1;
            }
            for &member in &members[1..] {
                position[member] = links.len();
            }
            let weights = meter.weights(&members).into_iter().map(|weight| (weight.value, weight.bytes)).collect();
            let flops = (balance == Balance::Flops).then(|| meter.work(node).flops.typical() as u64);
            links.push(ChainLink { node, weights, flops, width: 0 });
        }

        for node in module.nodes(module.main()).filter(|&node| light.kinds[node] != Kind::Size) {
            for output in view.node(node).outputs() {
                let Some(last) = last_reader[output.id()] else { continue };
                let bytes = i128::from(typical_bytes(output));
                links[position[node]].width += bytes;
                links[last].width -= bytes;
            }
        }
        let mut width = 0;
        for link in &mut links {
            width += link.width;
            link.width = width;
        }
        Self { links }
    }
}
