//! What the graph does with each float further down: found once, backwards from the nodes that look at its last bits.

use std::ops::Range;

use surgec_analysis::{NodeRef, Traits, ValueRef, View};
use surgec_ir::{NodeId, Origin, Owner, SideTable, ValueId};

use super::layers::{has_weights, is_trained_layer};
use crate::matching::{among, only_copies};

/// A comparison with a number of this size asks whether the other is finite.
const ALL_BUT_INFINITE: f64 = 1e30;
/// A number of this size that is added and taken away again is there to round.
const LEAST_MAGIC: f64 = 4096.0;
const ALL_INPUTS: Range<usize> = 0..usize::MAX;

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
        /// Its root or logarithm is taken, so a 0 must stay exactly that.
        const ENDS_AT_ZERO = 1 << 3;
        /// It leads to a function whose domain ends at some other value of it, as that of Acos does at 1.
        const ENDS_ELSEWHERE = 1 << 4;
    }
}

impl Reading {
    const ENDS: Self = Self::ENDS_AT_ZERO.union(Self::ENDS_ELSEWHERE);

    /// How a node reads any of its own inputs.
    pub(super) fn by(node: NodeRef) -> Self {
        Self::of_inputs(node).0
    }

    /// How a node reads its own inputs, and which of them.
    fn of_inputs(node: NodeRef) -> (Self, Range<usize>) {
        let constant = |index| node.input(index).and_then(ValueRef::uniform);
        match node.kind() {
            "IsNaN" | "IsInf" => (Self::TESTED, ALL_INPUTS),
            "Equal" if node.input(0) == node.input(1) => (Self::TESTED, ALL_INPUTS),
            "Sqrt" | "Log" => (Self::ENDS_AT_ZERO, ALL_INPUTS),
            "Acos" | "Asin" | "Acosh" | "Atanh" => (Self::ENDS_ELSEWHERE, ALL_INPUTS),
            "Pow" if constant(1).is_some_and(|exponent| exponent.fract() != 0.0) => (Self::ENDS_AT_ZERO, 0..1),
            // A negative number has only whole powers.
            "Pow" if constant(0).is_some_and(|base| base < 0.0) => (Self::DECIDES, 1..2),
            // These become sizes, indices or a count of samples.
            "Resize" | "Upsample" => (Self::DECIDES, 1..usize::MAX),
            "OneHot" => (Self::DECIDES, 0..2),
            "MaxRoiPool" => (Self::DECIDES, 1..2),
            "RoiAlign" if node.int("sampling_ratio").unwrap_or(0) == 0 => (Self::DECIDES, 1..2),
            "GridSample" if node.text("mode") == Some("nearest") => (Self::DECIDES, 1..2),
            "Add" | "Sub" if rounds_on_purpose(node) => (Self::DECIDES, ALL_INPUTS),
            // Trees have their thresholds at the very values that they were trained on, and take NaN for "missing".
            _ if node.node().op().domain() == "ai.onnx.ml" => (Self::DECIDES | Self::TESTED, ALL_INPUTS),
            _ if !node.is_discontinuous() => (Self::empty(), 0..0),
            _ if node.is(Traits::QUANTIZATION) => (Self::QUANTIZED, ALL_INPUTS),
            _ if asks_whether_finite(node) => (Self::DECIDES | Self::TESTED, ALL_INPUTS),
            _ => (Self::DECIDES, ALL_INPUTS),
        }
    }

    /// What this reading of a node's result means for its inputs.
    fn before(self, node: NodeRef) -> Self {
        // NaN and infinity go through any layer.
        if self != Self::TESTED && is_trained_layer(node) {
            return self & Self::TESTED;
        }
        let others = self - Self::ENDS;
        match node.kind() {
            _ if others == self => self,
            "Add" | "Sub" | "Sum" => others | Self::ENDS_ELSEWHERE,
            kind if among(kind, "Mul Div Neg Abs Relu Clip Min Max Where Cast Concat") => self,
            _ if only_copies(node) || has_weights(node) => self,
            // What any other operator gives meets the end of a domain only by chance, or whatever it reads.
            _ => others,
        }
    }
}

/// Whether the node ends `x + 12582912 - 12582912` or the like.
fn rounds_on_purpose(node: NodeRef) -> bool {
    fn large_shift(node: NodeRef<'_>) -> Option<(ValueRef<'_>, f64)> {
        let [first, second] = node.operands().filter(|_| among(node.kind(), "Add Sub"))?;
        let (shifted, shift) = if second.constant().is_some() { (first, second) } else { (second, first) };
        let size = shift.constant().filter(|shift| shift.len() == 1).and(shift.uniform())?.abs();
        (size >= LEAST_MAGIC).then_some((shifted, size))
    }
    large_shift(node).is_some_and(|(shifted, size)| {
        shifted.producer().and_then(large_shift).is_some_and(|(_, earlier)| earlier == size)
    })
}

fn asks_whether_finite(node: NodeRef) -> bool {
    let is_comparison = among(node.kind(), "Equal Less LessOrEqual Greater GreaterOrEqual");
    is_comparison && node.inputs().filter_map(ValueRef::uniform).any(|bound| bound.abs() >= ALL_BUT_INFINITE)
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
        let (reading, inputs) = if is_call { (self.in_functions, ALL_INPUTS) } else { Reading::of_inputs(node) };
        let read = node.node().inputs().iter().take(inputs.end).skip(inputs.start).flatten();
        self.pending.extend(read.map(|&input| (input, reading)));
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
        let reading = reading.before(node);
        let returned = node.node().bodies().flat_map(|body| module[body].outputs()).map(|output| output.value());
        self.pending.extend(node.inputs().map(|input| input.id()).chain(returned).map(|source| (source, reading)));
    }
}
