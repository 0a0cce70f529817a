//! The figures of a partition, as reports give them.

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_analysis::{Amount, Figure, Liveness, Meter, SymbolNames, View, bytes_of};
use surgec_ir::{Module, NodeId, SideTable, ValueId};

use super::boundary::Part;

/// The `partition` field of a report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartitionSummary {
    pub target: String,
    pub parts: Vec<PartSummary>,
    pub links: Vec<Link>,
    /// The sum over all links.
    pub crossing_bytes: Figure,
    pub unsupported: Vec<Offender>,
}

/// What one part does and needs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartSummary {
    pub supported: bool,
    pub nodes: usize,
    /// How many nodes each operator has.
    pub operators: BTreeMap<String, usize>,
    pub macs: Figure,
    pub weight_bytes: u64,
    /// The most bytes of activations that are alive at once.
    pub peak_bytes: Figure,
    pub input_bytes: Figure,
    pub output_bytes: Figure,
}

/// All that one part hands to another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub tensors: usize,
    pub bytes: Figure,
}

/// A node that had to go to the fallback side.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Offender {
    /// The node, as messages name it.
    pub node: String,
    pub operator: String,
    pub part: usize,
    pub reason: String,
}

pub(super) fn summarize(
    view: View,
    names: &SymbolNames,
    target: &str,
    parts: &[Part],
    reasons: Vec<(NodeId, String)>,
) -> PartitionSummary {
    let module = view.module();
    let mut meter = Meter::new(view);
    let figure = |amount: &Amount| amount.figure(&|symbol| names.name(symbol));
    let bytes = |values: &[ValueId]| values.iter().map(|&value| bytes_of(view.value(value))).sum::<Amount>();
    let mut part_of: SideTable<NodeId, usize> = SideTable::default();
    let mut links: BTreeMap<(usize, usize), Vec<ValueId>> = BTreeMap::new();
    let summaries = parts.iter().enumerate().map(|(index, part)| {
        let mut operators: BTreeMap<&str, usize> = BTreeMap::new();
        for &node in &part.nodes {
            part_of[node] = index;
            *operators.entry(module[node].kind()).or_default() += 1;
        }
        for (input, producer) in part.inputs.iter().filter_map(|&input| Some((input, module[input].producer()?))) {
            links.entry((part_of[producer], index)).or_default().push(input);
        }
        let outputs = outputs_of(module, part);
        let inputs: Vec<_> = part.inputs.iter().copied().filter(|&input| meter.stored(input).is_none()).collect();
        PartSummary {
            supported: part.supported,
            nodes: part.nodes.len(),
            operators: operators.into_iter().map(|(kind, count)| (kind.into(), count)).collect(),
            macs: figure(&part.nodes.iter().map(|&node| meter.work(node).macs).sum()),
            weight_bytes: meter.weights(&part.nodes).iter().fold(0, |sum, weight| weight.bytes.saturating_add(sum)),
            peak_bytes: figure(Liveness::of_nodes(&mut meter, &part.nodes).peak()),
            input_bytes: figure(&bytes(&inputs)),
            output_bytes: figure(&bytes(&outputs)),
        }
    });
    let parts = summaries.collect();
    let link =
        |(&(from, to), values): (_, &Vec<_>)| Link { from, to, tensors: values.len(), bytes: figure(&bytes(values)) };
    let offender = |(node, reason): (NodeId, String)| Offender {
        node: module.describe_node(node),
        operator: module[node].op().to_string(),
        part: part_of[node],
        reason,
    };
    PartitionSummary {
        target: target.into(),
        parts,
        links: links.iter().map(link).collect(),
        crossing_bytes: figure(&links.values().map(|values| bytes(values)).sum()),
        unsupported: reasons.into_iter().map(offender).collect(),
    }
}

/// The values that leave a part, for later parts or as outputs of the model. Each comes once.
fn outputs_of(module: &Module, part: &Part) -> Vec<ValueId> {
    let model_outputs = module[module.main()].outputs();
    let mut outputs: Vec<_> = part.model_outputs.iter().map(|&at| model_outputs[at].value()).collect();
    outputs.extend(&part.results);
    outputs.sort_unstable();
    outputs.dedup();
    outputs
}
