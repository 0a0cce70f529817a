//! What the graph does with each float further down: found once, backwards from the nodes that look at its last bits.

use surgec_analysis::{NodeRef, Traits, View};
use surgec_ir::{NodeId, Origin, Owner, SideTable, ValueId};

use super::layers::is_trained_layer;

bitflags::bitflags! {
    /// The ways in which a float is read that do not forgive a small change.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub(super) struct Reading: u8 {
        /// It decides an integer, a size or a comparison.
        const DECIDES = 1;
        /// It is quantized.
        const QUANTIZED = 1 << 1;
        /// It is tested for NaN or infinity.
        const TESTED = 1 << 2;
    }
}

impl Reading {
    /// How a node reads its own inputs.
    pub(super) fn by(node: NodeRef) -> Self {
        let is_nan_test = node.kind() == "Equal" && node.input(0) == node.input(1);
        if is_nan_test || matches!(node.kind(), "IsNaN" | "IsInf") {
            Self::TESTED
        } else if !node.is_discontinuous() {
            Self::empty()
        } else if node.is(Traits::QUANTIZATION) {
            Self::QUANTIZED
        } else {
            Self::DECIDES
        }
    }
}

#[derive(Default)]
pub(super) struct Readers {
    readings: SideTable<ValueId, Reading>,
    /// How the nodes of local functions read floats. Any call may lead there.
    in_functions: Reading,
    pending: Vec<(ValueId, Reading)>,
}

impl Readers {
    pub(super) fn find(view: View) -> Self {
        let module = view.module();
        let inner = module.functions().iter().flat_map(|function| module.walk(function.graph));
        let in_functions = inner.fold(Reading::empty(), |all, node| all | Reading::by(view.node(node)));
        let mut readers = Self { in_functions, ..Self::default() };
        readers.extend(view, &module.walk(module.main()), &[]);
        readers
    }

    pub(super) fn of(&self, value: ValueId) -> Reading {
        self.readings[value]
    }

    /// Takes in new nodes, and values that get the readers of old ones.
    pub(super) fn extend(&mut self, view: View, nodes: &[NodeId], replacements: &[(ValueId, ValueId)]) {
        nodes.iter().for_each(|&node| self.start_at(view.node(node)));
        self.pending.extend(replacements.iter().map(|&(old, new)| (new, self.readings[old])));
        while let Some((value, reading)) = self.pending.pop() {
            let news = reading - self.readings[value];
            if !news.is_empty() && view.value(value).elem().is_none_or(|elem| elem.is_float()) {
                self.readings[value] |= news;
                self.go_back(view, value, news);
            }
        }
    }

    fn start_at(&mut self, node: NodeRef) {
        let is_call = !self.in_functions.is_empty() && node.view().module().function(node.node().op()).is_some();
        let (reading, first) = match node.kind() {
            _ if is_call => (self.in_functions, 0),
            // Its scales decide the size of the result.
            "Resize" | "Upsample" => (Reading::DECIDES, 1),
            _ => (Reading::by(node), 0),
        };
        if !reading.is_empty() {
            self.pending.extend(node.inputs().skip(first).map(|input| (input.id(), reading)));
        }
    }

    /// Hands a reading on to what the value is computed from.
    fn go_back(&mut self, view: View, value: ValueId, reading: Reading) {
        let module = view.module();
        let node = match *module[value].origin() {
            Origin::Node(node, _) => view.node(node),
            // The input of a body comes from the body's node, or from the trip before.
            Origin::Input(graph) => match module[graph].owner() {
                Owner::Node(owner) => view.node(owner),
                _ => return,
            },
            _ => return,
        };
        if node.is(Traits::SHAPE_ONLY) {
            return;
        }
        // NaN and infinity go through any layer.
        let stops = reading != Reading::TESTED && is_trained_layer(node);
        let reading = if stops { reading & Reading::TESTED } else { reading };
        let returned = node.node().bodies().flat_map(|body| module[body].outputs()).map(|output| output.value());
        self.pending.extend(node.inputs().map(|input| input.id()).chain(returned).map(|source| (source, reading)));
    }
}
