//! The main graph as the partitioner sees it: nodes by position, and the tensors between them.

use smallvec::SmallVec;
use surgec_analysis::{ValueRef, View, bytes_of};
use surgec_ir::{NodeId, SideTable, ValueId};

/// What a cut through a tensor of unknown size is taken to cost.
const UNKNOWN_BYTES: u64 = 1 << 24;
/// The price of a cut that would leave a part with an input that cannot be declared or taken.
const LAST_RESORT_BYTES: u64 = 1 << 44;

/// A tensor that is no constant.
pub(super) struct Wire {
    /// `None` for an input of the model.
    pub(super) producer: Option<u32>,
    pub(super) readers: SmallVec<[u32; 2]>,
    pub(super) bytes: u64,
}

/// The wires of one node, each once. Those that its bodies capture are inputs.
#[derive(Clone, Default)]
pub(super) struct NodeWires {
    pub(super) inputs: SmallVec<[u32; 3]>,
    pub(super) outputs: SmallVec<[u32; 2]>,
}

/// Nodes are in topological order.
#[derive(Default)]
pub(super) struct Dag {
    pub(super) nodes: Vec<NodeWires>,
    pub(super) wires: Vec<Wire>,
}

impl Dag {
    /// The graph of `nodes`. `shunned` tells the values through which no cut should go.
    pub(super) fn of(view: View, nodes: &[NodeId], shunned: impl Fn(ValueId) -> bool) -> Self {
        let module = view.module();
        let mut dag = Self::default();
        let mut wire_of: SideTable<ValueId, Option<u32>> = SideTable::default();
        let price = |value: ValueId| if shunned(value) { LAST_RESORT_BYTES } else { typical_bytes(view.value(value)) };
        for input in module[module.main()].inputs() {
            wire_of[input.value] = Some(dag.add_wire(None, price(input.value)));
        }
        for &node in nodes {
            let position = dag.add_node(module.operands(node).filter_map(|value| wire_of[value]));
            for &output in module[node].outputs().iter().flatten() {
                wire_of[output] = Some(dag.add_wire(Some(position), price(output)));
            }
        }
        dag
    }

    pub(super) fn add_node(&mut self, inputs: impl IntoIterator<Item = u32>) -> u32 {
        let position = self.nodes.len() as u32;
        let mut pins = NodeWires::default();
        for wire in inputs {
            let readers = &mut self.wires[wire as usize].readers;
            if readers.last() != Some(&position) {
                readers.push(position);
                pins.inputs.push(wire);
            }
        }
        self.nodes.push(pins);
        position
    }

    pub(super) fn add_wire(&mut self, producer: Option<u32>, bytes: u64) -> u32 {
        let wire = self.wires.len() as u32;
        producer.inspect(|&node| self.nodes[node as usize].outputs.push(wire));
        self.wires.push(Wire { producer, readers: SmallVec::new(), bytes });
        wire
    }

    pub(super) fn predecessors(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        self.nodes[node].inputs.iter().filter_map(|&wire| Some(self.wires[wire as usize].producer? as usize))
    }

    pub(super) fn successors(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        let readers = self.nodes[node].outputs.iter().flat_map(|&wire| &self.wires[wire as usize].readers);
        readers.map(|&reader| reader as usize)
    }
}

pub(super) fn typical_bytes(value: ValueRef) -> u64 {
    match bytes_of(value) {
        _ if value.fact().container().is_none() && (value.elem().is_none() || value.rank().is_none()) => {
            LAST_RESORT_BYTES
        }
        bytes if bytes.cause().is_some() => UNKNOWN_BYTES,
        bytes => (bytes.typical() as u64).clamp(1, LAST_RESORT_BYTES),
    }
}
