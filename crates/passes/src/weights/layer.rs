//! Layers with a weight and a bias, and how an affine map before or after one changes them.

use surgec_analysis::{NodeRef, Traits, ValueRef, normal_axis};
use surgec_ir::Tensor;

use super::affine::{Affine, ChannelAxis};
use super::scaling::{Channels, finite_tensor, is_scalable, scaled};
use crate::framework::{Operand, Patch};
use crate::magnitude::peak;

pub(super) const LINEAR_LAYERS: &[&str] = &["Conv", "ConvTranspose", "Gemm", "MatMul"];

/// Rules make a number for each channel, and a weight that is not stored can claim any count.
const MOST_CHANNELS: usize = 1 << 22;

const COLUMNS: Channels = Channels::Columns { groups: 1 };

/// The channels on one side of a layer: where its weight has them, and where its activation has.
#[derive(Clone, Copy)]
pub(super) struct LayerSide {
    in_weight: Channels,
    pub(super) channels: ChannelAxis,
}

/// A convolution, a matrix product or a normalization: input 1 multiplies, and then a bias is added.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    node: NodeRef<'a>,
    weight: ValueRef<'a>,
    /// The Add that gives a MatMul its bias.
    bias_add: Option<NodeRef<'a>>,
    pub(super) outputs: LayerSide,
    /// A normalization is not linear in its input, so it has none.
    pub(super) inputs: Option<LayerSide>,
}

/// Whether the node reads a quantized value, so that a runtime may run it in integers as it stands.
pub(crate) fn is_quantized(node: NodeRef) -> bool {
    node.inputs().filter_map(ValueRef::producer).any(|producer| producer.is(Traits::QUANTIZATION))
}

impl<'a> Layer<'a> {
    fn bare(node: NodeRef<'a>) -> Option<Self> {
        let grouped = || Some(Channels::Columns { groups: node.int("group").unwrap_or(1).try_into().ok()? });
        let rank = node.output(0)?.rank()?;
        let last = rank.checked_sub(1)?;
        let over_last = || normal_axis(node.int("axis").unwrap_or(-1), rank).ok() == Some(last);
        let input_axis = || usize::from(!node.flag("transA"));
        let (weight_rank, outputs, inputs) = match node.kind() {
            "Conv" => (rank, (Channels::Rows, 1), Some((grouped()?, 1))),
            "ConvTranspose" => (rank, (grouped()?, 1), Some((Channels::Rows, 1))),
            "Gemm" if node.flag("transB") => (2, (Channels::Rows, 1), Some((COLUMNS, input_axis()))),
            "Gemm" => (2, (COLUMNS, 1), Some((Channels::Rows, input_axis()))),
            "MatMul" => (2, (COLUMNS, last), Some((Channels::Rows, last))),
            "BatchNormalization" | "InstanceNormalization" => (1, (Channels::Rows, 1), None),
            "GroupNormalization" if node.opset() >= 21 => (1, (Channels::Rows, 1), None),
            "LayerNormalization" | "RMSNormalization" if over_last() => (1, (Channels::Rows, last), None),
            _ => return None,
        };
        let weight = node.input(1).filter(|weight| weight.elem().is_some_and(is_scalable))?;
        let shape = weight.fact().sizes().filter(|shape| shape.len() == weight_rank && !shape.contains(&0))?;
        node.require(
            node.outputs().count() == 1 && !node.flag("training_mode"),
            "it trains, or gives its statistics too",
        )?;
        node.require(!is_quantized(node), "it is quantized")?;
        let side = |(in_weight, axis): (Channels, usize)| {
            let count = in_weight.count(&shape).filter(|&count| count <= MOST_CHANNELS)?;
            Some(LayerSide { in_weight, channels: ChannelAxis { rank, axis, count } })
        };
        Some(Self { node, weight, bias_add: None, outputs: side(outputs)?, inputs: inputs.and_then(side) })
    }

    fn with_bias_add(self, add: NodeRef<'a>) -> Option<Self> {
        let follows_product = self.node.kind() == "MatMul" && add.kind() == "Add";
        let bias = add.inputs().find_map(ValueRef::stored).filter(|_| follows_product)?;
        self.outputs.channels.fits(bias).then_some(Self { bias_add: Some(add), ..self })
    }

    /// The layer that starts with this node.
    pub(super) fn starting_at(node: NodeRef<'a>) -> Option<Self> {
        let layer = Self::bare(node)?;
        node.follower().and_then(|add| layer.with_bias_add(add)).or(Some(layer))
    }

    /// The layer that ends with this node.
    pub(super) fn ending_at(node: NodeRef<'a>) -> Option<Self> {
        match node.kind() {
            "Add" => node.either_order(|product, bias| {
                Self::bare(bias.stored().and_then(|_| node.feeder(product))?)?.with_bias_add(node)
            }),
            _ => Self::bare(node),
        }
    }

    pub(super) fn output(self) -> Option<ValueRef<'a>> {
        self.bias_add.unwrap_or(self.node).output(0)
    }

    pub(super) fn stored_bias(self) -> Option<ValueRef<'a>> {
        self.bias_add.map_or(self.node.input(2), |add| add.inputs().find(|input| input.stored().is_some()))
    }

    /// What is added to each output channel, if that is constant.
    pub(super) fn bias(self) -> Option<Vec<f64>> {
        let channels = self.outputs.channels;
        let Some(bias) = self.stored_bias() else { return Some(vec![0.0; channels.count]) };
        let values = match self.node.kind() {
            "Gemm" | "MatMul" => channels.values_of(bias.stored()?)?,
            _ => ChannelAxis { rank: 1, axis: 0, ..channels }.values_of(bias.stored()?)?,
        };
        let beta = f64::from(self.node.float("beta").unwrap_or(1.0));
        Some(values.into_iter().map(|value| value * beta).collect())
    }

    pub(super) fn takes_shift(self) -> bool {
        match self.node.kind() {
            "MatMul" => self.bias_add.is_some() || self.outputs.channels.rank == 2,
            kind => kind != "RMSNormalization",
        }
    }

    fn scaled_weight(self, side: LayerSide, scale: Option<&[f64]>) -> Option<Option<Tensor>> {
        let weight = scale.map(|scale| scaled(self.weight, side.in_weight, scale)).transpose();
        weight.map_or_else(|reason| self.node.decline(reason), Some)
    }

    /// Adds the layer that computes `affine(self(x))`. A shift needs a layer that takes one, or a MatMul.
    pub(super) fn then(self, affine: &Affine, patch: &mut Patch) -> Option<Operand> {
        let mut bias = self.bias()?;
        for (channel, bias) in bias.iter().enumerate() {
            let term = affine.largest_term(channel).max((bias * affine.scale_of(channel)).abs());
            patch.cancels_against(self.node, term, affine.spread(channel));
        }
        if let Some(shift) = affine.plain_shift() {
            patch.cancels_against(self.node, peak(&bias), shift);
        }
        bias.iter_mut().zip(affine.scale.iter().flatten()).for_each(|(bias, scale)| *bias *= scale);
        bias.iter_mut().zip(affine.shift.iter().flatten()).for_each(|(bias, shift)| *bias += shift);
        let bias = (affine.shift.is_some() || self.stored_bias().is_some()).then_some(bias);
        self.rebuilt(patch, self.node.input(0)?, self.scaled_weight(self.outputs, affine.scale.as_deref())?, bias)
    }

    /// Adds the layer that computes `self(affine(input))`.
    pub(super) fn after(self, affine: &Affine, input: ValueRef, patch: &mut Patch) -> Option<Operand> {
        let inputs = self.inputs?;
        let shift = affine.shift.as_deref().filter(|shift| peak(shift) != 0.0);
        if shift.is_some() {
            self.node.require(self.takes_shift(), "it has no bias that could take the shift")?;
            self.node.require(self.sees_only_its_input(), "its padding would have to be shifted too")?;
        }
        let weight = self.scaled_weight(inputs, affine.scale.as_deref())?;
        for channel in 0..inputs.channels.count {
            patch.cancels(affine.largest_term(channel), affine.spread(channel));
        }
        let Some(shift) = shift else { return self.rebuilt(patch, input, weight, None) };
        let mut bias = self.bias()?;
        let alpha = f64::from(self.node.float("alpha").unwrap_or(1.0));
        let (sums, largest_term) =
            self.outputs.in_weight.weighted_sums(self.weight.stored()?, inputs.in_weight, shift)?;
        // A scale may have gone into the weights before, and makes the shift larger too.
        patch.cancels(alpha * largest_term, 1.0);
        bias.iter_mut().zip(sums).for_each(|(bias, sum)| *bias += alpha * sum);
        self.rebuilt(patch, input, weight, Some(bias))
    }

    /// Whether every weight meets an element of the input at every position.
    fn sees_only_its_input(self) -> bool {
        match self.node.kind() {
            "Conv" => {
                let pads = self.node.call().window().ok().and_then(|window| window.pads());
                pads.is_some_and(|pads| pads.iter().all(|&pad| pad == 0))
            }
            kind => kind != "ConvTranspose",
        }
    }

    fn rebuilt(
        self,
        patch: &mut Patch,
        input: ValueRef,
        weight: Option<Tensor>,
        bias: Option<Vec<f64>>,
    ) -> Option<Operand> {
        let node = self.node;
        let old_bias = self.stored_bias();
        let weight = weight.map_or(self.weight.into(), |weight| patch.weight(self.weight, weight));
        let changes_bias = bias.is_some();
        let bias = match bias {
            Some(bias) => {
                let bias = finite_tensor(old_bias.unwrap_or(self.weight).elem()?, &[bias.len()], bias);
                let bias = bias.or_else(|| node.decline("the bias would not be finite"))?;
                Some(if let Some(old) = old_bias { patch.weight(old, bias) } else { patch.operand(bias) })
            }
            None => old_bias.map(Operand::from),
        };
        Some(match (node.kind(), self.bias_add) {
            (_, Some(add)) => {
                let product = patch.copy(node).input(0, input).input(1, weight).one();
                let side = usize::from(add.input(1) == old_bias);
                patch.copy(add).input(1 - side, product).input(side, bias).one()
            }
            ("MatMul", None) if changes_bias && !self.takes_shift() => {
                let product = patch.copy(node).input(0, input).input(1, weight).one();
                patch.op("Add", (product, bias))
            }
            ("MatMul", None) if changes_bias => patch.node("Gemm", (input, weight, bias)).like(node).one(),
            _ => {
                let copy = patch.copy(node).input(0, input).input(1, weight).input(2, bias);
                if changes_bias { copy.without("beta") } else { copy }.one()
            }
        })
    }
}
