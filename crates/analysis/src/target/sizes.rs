//! Which values decide the sizes of others. TensorRT computes those on the host, and takes them only as integers.

use rustc_hash::FxHashSet;
use surgec_ir::{ElemType, NodeId, SideTable, Use, ValueId};

use super::refusal::{Refusal, RefusalKind};
use crate::operator::Traits;
use crate::view::{NodeRef, ValueRef, View};

/// Operators that TensorRT never runs on the host. A size behind one depends on the data, and asks nothing of inputs.
const ON_DEVICE: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "CumSum",
    "Einsum",
    "LayerNormalization",
    "LogSoftmax",
    "MaxPool",
    "NonMaxSuppression",
    "NonZero",
    "Resize",
    "ScatterElements",
    "ScatterND",
    "Softmax",
    "TopK",
];

/// The values whose elements reach a size, such as the limit of a Range.
pub struct SizeFlow<'a> {
    view: View<'a>,
    /// The nodes that read such a value, in order, with those in bodies.
    readers: Vec<NodeRef<'a>>,
    carries: SideTable<ValueId, bool>,
}

/// The inputs of a node whose elements are sizes of its outputs.
pub(super) fn size_inputs<'a>(node: NodeRef<'a>) -> impl Iterator<Item = ValueRef<'a>> {
    let indices = match node.kind() {
        "Range" => 0..3,
        "ConstantOfShape" | "HannWindow" | "HammingWindow" | "BlackmanWindow" => 0..1,
        // The trip count is the length of the outputs after the carried values.
        "Loop" if node.node().outputs().len() + 2 > node.node().inputs().len() => 0..1,
        "Reshape" | "Expand" | "Tile" | "Pad" | "TopK" | "Split" | "OneHot" | "Upsample" => 1..2,
        "Slice" => 1..5,
        "Resize" if node.opset() < 11 => 1..2,
        "Resize" => 2..4,
        _ => 0..0,
    };
    indices.filter_map(move |index| node.input(index))
}

/// The inputs whose elements reach a size, given whether those of an output do.
pub(super) fn carried_inputs(node: NodeRef<'_>, gives_size: bool) -> Vec<ValueRef<'_>> {
    let opaque = || node.is(Traits::SHAPE_ONLY) || ON_DEVICE.contains(&node.kind()) || node.bodies().next().is_some();
    match gives_size && !opaque() {
        true => node.inputs().take(if node.kind() == "CastLike" { 1 } else { usize::MAX }).collect(),
        false => size_inputs(node).collect(),
    }
}

fn is_integer(value: ValueRef) -> bool {
    matches!(value.elem(), None | Some(ElemType::I32 | ElemType::I64))
}

impl<'a> SizeFlow<'a> {
    /// Follows each size back to the values that it is computed from.
    pub fn of(view: View<'a>) -> Self {
        let mut flow = Self { view, readers: Vec::new(), carries: SideTable::default() };
        for node in view.module().walk(view.module().main()).into_iter().rev().map(|node| view.node(node)) {
            let mut inputs = flow.inputs_of(node);
            inputs.retain(|input| input.constant().is_none());
            inputs.iter().for_each(|input| flow.carries[input.id()] = true);
            flow.readers.extend((!inputs.is_empty()).then_some(node));
        }
        flow.readers.reverse();
        flow
    }

    /// The values whose elements reach a size within these nodes of one graph, which are in order, or their bodies.
    pub fn sizes_within(view: View, nodes: &[NodeId]) -> FxHashSet<ValueId> {
        let module = view.module();
        let mut sizes = FxHashSet::default();
        for &outer in nodes.iter().rev() {
            let inner = module[outer].bodies().flat_map(|body| module.walk(body).into_iter().rev());
            for node in inner.chain([outer]).map(|node| view.node(node)) {
                let gives_size = node.outputs().any(|output| sizes.contains(&output.id()));
                sizes.extend(carried_inputs(node, gives_size).into_iter().map(ValueRef::id));
            }
        }
        sizes
    }

    fn inputs_of(&self, node: NodeRef<'a>) -> Vec<ValueRef<'a>> {
        carried_inputs(node, node.outputs().any(|output| self.carries[output.id()]))
    }

    /// Whether the elements of a value reach a size.
    pub fn is_size(&self, value: ValueId) -> bool {
        self.carries[value]
    }

    fn is_float_size(&self, value: ValueId) -> bool {
        self.carries[value] && !is_integer(self.view.value(value))
    }

    /// Whether a value may not be an input: it reaches a size, is no integer, and has the fixed shape that makes
    /// TensorRT want it on the host.
    pub fn may_not_enter(&self, value: ValueId) -> bool {
        self.is_float_size(value) && self.view.value(value).fact().sizes().is_some()
    }

    /// The nodes of the main graph that turn a float input of their part into a size. `part_of` gives `None` for a
    /// node that is outside the target.
    pub fn breaches(&self, part_of: impl Fn(NodeId) -> Option<u32>) -> Vec<(NodeId, Refusal)> {
        let module = self.view.module();
        let outermost = |node: NodeId| module.user_in(module.main(), Use::Node(node, 0)).unwrap_or(node);
        let mut origins: SideTable<ValueId, Option<ValueId>> = SideTable::default();
        let mut breaches = Vec::new();
        for &node in &self.readers {
            let Some(part) = part_of(outermost(node.id())) else { continue };
            let origin = |input: ValueRef| match module[input.id()].producer() {
                _ if !self.is_float_size(input.id()) => None,
                Some(producer) if part_of(outermost(producer)) == Some(part) => origins[input.id()],
                None if module.graph_of(input.id()) != Some(module.main()) => None,
                _ => self.may_not_enter(input.id()).then_some(input.id()),
            };
            let Some(any) = self.inputs_of(node).into_iter().find_map(origin) else { continue };
            let gives_integer = node.outputs().any(|output| self.carries[output.id()] && is_integer(output));
            match size_inputs(node).find_map(origin).or(gives_integer.then_some(any)) {
                Some(input) => {
                    let (name, fact) = (module.describe_value(input), self.view.value(input).fact());
                    let reason = format!("it makes a size of the input {name}, which is {fact} and not an integer");
                    let refusal = Refusal { node: Some(node.id()), kind: RefusalKind::FloatSize, reason };
                    breaches.push((outermost(node.id()), refusal));
                }
                None => node.outputs().for_each(|output| origins[output.id()] = Some(any)),
            }
        }
        breaches
    }

    /// The producers of the floats from which `nodes`, or their bodies, compute sizes.
    pub fn float_sources(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let module = self.view.module();
        let (mut pending, mut sources): (Vec<NodeId>, _) = (nodes.into_iter().collect(), Vec::new());
        let mut seen: SideTable<NodeId, bool> = SideTable::default();
        while let Some(node) = pending.pop() {
            let floats = module.operands(node).filter(|&value| self.is_float_size(value));
            for producer in floats.filter_map(|value| module[value].producer()) {
                if !std::mem::replace(&mut seen[producer], true) {
                    sources.push(producer);
                    pending.push(producer);
                }
            }
        }
        sources
    }
}
