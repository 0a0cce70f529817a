//! Tensors whose channels can all be divided by the same factors without a new node: what computes them divides its
//! own constants, and what reads them multiplies its weights.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits, ValueRef, normal_axis};
use surgec_ir::{ElemType, NodeId, Use, ValueId};

use super::layer::{Channels, Weighted};

/// The layers that are quantized and have a weight.
pub(super) struct Layers<'a> {
    pub(super) by_node: FxHashMap<NodeId, &'a Weighted>,
    pub(super) by_result: FxHashMap<ValueId, (NodeId, &'a Weighted)>,
}

#[derive(Default)]
pub(super) struct Region {
    pub(super) values: Vec<(ValueId, Channels)>,
    /// The layers that divide their results.
    pub(super) layers: Vec<NodeId>,
    /// The other constants that are divided, each as an input of a node.
    pub(super) constants: Vec<(NodeId, usize)>,
}

impl Region {
    /// The region around a value, if it is closed on all sides.
    pub(super) fn around(start: ValueRef, channels: Channels, layers: &Layers) -> Option<Self> {
        Self::grow(start, channels, layers, true)
    }

    /// The same if a new node multiplies the value again before anything reads it.
    pub(super) fn before(start: ValueRef, channels: Channels, layers: &Layers) -> Option<Self> {
        Self::grow(start, channels, layers, false)
    }

    fn grow(start: ValueRef, channels: Channels, layers: &Layers, has_readers: bool) -> Option<Self> {
        let mut region = Self::default();
        let mut known: FxHashMap<ValueId, Channels> = FxHashMap::default();
        let mut pending = vec![(start, channels)];
        while let Some((value, channels)) = pending.pop() {
            if let Some(earlier) = known.insert(value.id(), channels) {
                if earlier != channels {
                    return None;
                }
                continue;
            }
            region.values.push((value.id(), channels));
            pending.extend(region.sources(value, channels, layers)?);
            if has_readers || value != start {
                for &site in value.view().module()[value.id()].uses() {
                    pending.extend(passed_on(value, channels, site, layers)?);
                }
            }
        }
        Some(region)
    }

    /// Notes how a value comes to be divided. It gives the values that must be divided for that.
    fn sources<'a>(
        &mut self,
        value: ValueRef<'a>,
        channels: Channels,
        layers: &Layers,
    ) -> Option<Vec<(ValueRef<'a>, Channels)>> {
        if let Some(&(layer, weighted)) = layers.by_result.get(&value.id()) {
            self.layers.push(layer);
            return (weighted.outputs == channels && weighted.takes_output_factors()).then(Vec::new);
        }
        let node = value.producer().filter(|node| node.outputs().count() == 1 && node.output(0) == Some(value))?;
        if let Some(constants) = scaling_constants(node, channels) {
            self.constants.extend(constants.into_iter().map(|index| (node.id(), index)));
            return Some(Vec::new());
        }
        let source = |index: usize| Some((node.input(index)?, channels_in(node.input(index)?, value, channels)?));
        carried_inputs(node, channels)?.into_iter().map(source).collect()
    }
}

/// The axis of the channels.
fn axis_of(value: ValueRef, channels: Channels) -> Option<usize> {
    value.rank()?.checked_sub(channels.trailing + 1)
}

/// Where `value` has the channels of `other`, if both are alike up to their axis.
fn channels_in(value: ValueRef, other: ValueRef, channels: Channels) -> Option<Channels> {
    let axis = axis_of(other, channels)?;
    let leading =
        value.shape()?.get(..=axis).filter(|&leading| Some(leading) == other.shape().map(|own| &own[..=axis]))?;
    let is_known = leading.iter().all(|dim| dim.is_known()) && leading[axis].as_size() == Some(channels.count);
    is_known.then_some(Channels { trailing: value.rank()? - axis - 1, ..channels })
}

/// Follows one use of a divided value. It gives the value that is divided in turn, unless the factors end there.
fn passed_on<'a>(
    value: ValueRef<'a>,
    channels: Channels,
    site: Use,
    layers: &Layers,
) -> Option<Option<(ValueRef<'a>, Channels)>> {
    let Use::Node(node, index) = site else { return None };
    let node = value.view().node(node);
    if node.is(Traits::SHAPE_ONLY) {
        return Some(None);
    }
    if let Some(weighted) = layers.by_node.get(&node.id()) {
        return (index == 0 && weighted.inputs == channels && !weighted.is_shared).then_some(None);
    }
    let is_plain = node.is_rewritable() && node.outputs().count() == 1;
    let output = node.output(0).filter(|_| is_plain && node.node().graph() == value.view().module().main())?;
    let channels = channels_in(output, value, channels)?;
    carried_inputs(node, channels)?.contains(&(index as usize)).then_some(Some((output, channels)))
}

/// The inputs that must be divided for the node's result to be.
fn carried_inputs(node: NodeRef, channels: Channels) -> Option<Vec<usize>> {
    let output = node.output(0)?;
    let keeps_channels = node.is(Traits::ELEMENTWISE) || axis_of(output, channels) == Some(1);
    if node.is(Traits::RESHAPES) || (node.is(Traits::HOMOGENEOUS) && keeps_channels) {
        return (!node.is(Traits::ELEMENTWISE) || node.input(0)?.rank() == output.rank()).then(|| vec![0]);
    }
    let operands: [ValueRef; 2] = node.operands()?;
    if operands.iter().any(|operand| operand.constant().is_some() || operand.rank() != output.rank()) {
        return None;
    }
    match node.kind() {
        "Add" | "Sub" => Some(vec![0, 1]),
        // The other operand is a gate, which has come through an activation function or is of a smaller shape.
        "Mul" if operands[0] != operands[1] => {
            let is_gate = |node: NodeRef| node.inputs().count() == 1 && !node.is(Traits::HOMOGENEOUS);
            let is_data = |operand: &ValueRef| operand.same_shape(output) && !operand.producer().is_some_and(is_gate);
            Some(vec![operands.iter().position(is_data)?])
        }
        _ => None,
    }
}

/// The inputs of a normalization or a Mul that are constants, and that scale its result.
fn scaling_constants(node: NodeRef, channels: Channels) -> Option<Vec<usize>> {
    let output = node.output(0)?;
    let fits = |index: &usize, channels: Channels| {
        let tensor = node.input(*index).and_then(ValueRef::stored);
        tensor.is_some_and(|own| own.elem() == ElemType::F32 && channels.fit(own))
    };
    let is_over_last_axis =
        || Some(normal_axis(node.int("axis").unwrap_or(-1), output.rank()?).ok()? + 1 == output.rank()?);
    let has_channels = match node.kind() {
        "Mul" => return Some(vec![(0..2).find(|index| fits(index, channels))?]),
        "LayerNormalization" | "RMSNormalization" => channels.trailing == 0 && is_over_last_axis()?,
        "BatchNormalization" | "InstanceNormalization" | "GroupNormalization" => axis_of(output, channels) == Some(1),
        _ => false,
    };
    let constants: Vec<usize> = (1..=2).filter(|&index| node.input(index).is_some()).collect();
    let as_vector = Channels { trailing: 0, ..channels };
    (has_channels && constants.iter().all(|index| fits(index, as_vector))).then_some(constants)
}
