//! A convolution or matrix product, with its weight in the one layout of the arithmetic.

use anyhow::Result;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, ElemType, NodeId, Tensor, ValueId, limits};
use surgec_quantizer::Matrix;

use crate::quantization::report::Reason;
use crate::quantization::values::{is_default, is_fixed};
use crate::weights::is_quantized;

pub(super) fn is_product(kind: &str) -> bool {
    matches!(kind, "Conv" | "ConvTranspose" | "Gemm" | "MatMul")
}

/// Where a tensor has its channels.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Channels {
    pub(super) count: usize,
    /// How many axes follow theirs.
    pub(super) trailing: usize,
}

impl Channels {
    /// The shape of a constant that has an element for each.
    pub(super) fn shape(self) -> Vec<usize> {
        std::iter::once(self.count).chain(std::iter::repeat_n(1, self.trailing)).collect()
    }

    /// Whether a constant has an element for each, and broadcasts along the other axes.
    pub(super) fn fit(self, tensor: &Tensor) -> bool {
        tensor.len() == self.count && tensor.shape().ends_with(&self.shape())
    }
}

/// What a weight multiplies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sampling {
    Rows,
    Windows,
    /// Each output of a ConvTranspose sees other taps, so its weight is rounded without data.
    Nothing,
}

/// A product that can be quantized.
pub(super) struct Layer {
    pub(super) node: NodeId,
    /// It is absent if both operands are activations.
    pub(super) weighted: Option<Weighted>,
}

pub(super) struct Weighted {
    /// The constant that it is made from.
    pub(super) source: ValueId,
    pub(super) tensor: Tensor,
    /// Whether other layers read it too. It then takes no factors and no feedback, so that it is stored once.
    pub(super) is_shared: bool,
    /// The tensor's axis that has a scale for each entry.
    pub(super) scale_axis: usize,
    pub(super) groups: usize,
    pub(super) taps: usize,
    pub(super) sampling: Sampling,
    pub(super) inputs: Channels,
    pub(super) outputs: Channels,
    pub(super) bias: Bias,
    /// The layer's result, with its bias.
    pub(super) result: ValueId,
}

#[derive(Default)]
pub(super) struct Bias {
    /// The node and input that hold it, or could.
    pub(super) slot: Option<(NodeId, usize)>,
    /// It is empty if there is none.
    pub(super) values: Vec<f32>,
    pub(super) shape: Vec<usize>,
    /// Whether something else is added, which cannot be changed.
    pub(super) is_foreign: bool,
}

impl Layer {
    pub(super) fn of(node: NodeRef) -> Result<Self, Reason> {
        let (left, right) =
            node.input(0).zip(node.input(1)).filter(|_| node.output(0).is_some()).ok_or(Reason::Form)?;
        let is_dequantized = |value: ValueRef| value.made_by("Transpose").is_some_and(is_quantized);
        if (is_quantized(node) && !lacks_only_its_weight(node)) || is_dequantized(right) {
            return Err(Reason::QuantizedAlready);
        }
        if node.node().graph() != node.view().module().main() {
            return Err(Reason::InBody);
        }
        if left.elem() != Some(ElemType::F32) {
            return Err(Reason::Type);
        }
        let is_scaled = ["alpha", "beta"].iter().any(|name| node.float(name).is_some_and(|factor| factor != 1.0));
        if is_scaled || node.flag("transA") || is_fixed(left) {
            return Err(Reason::Form);
        }
        if let Some((source, tensor)) = weight_of(right) {
            let weighted = Weighted::of(node, source, tensor).ok_or(Reason::Form)?;
            return Ok(Self { node: node.id(), weighted: Some(weighted) });
        }
        if is_default(right) {
            return Err(Reason::InputDefault);
        }
        // An outer product is how exporters multiply positions by frequencies, which must stay exact.
        let is_outer = left.shape().and_then(<[Dim]>::last) == Some(&Dim::ONE);
        if node.kind() != "MatMul" || is_outer || is_fixed(right) {
            return Err(Reason::Form);
        }
        Ok(Self { node: node.id(), weighted: None })
    }
}

/// Whether a layer has float constants, and reads an input that the model takes as integers. `dequantize` leaves that.
fn lacks_only_its_weight(node: NodeRef) -> bool {
    let module = node.view().module();
    let levels = node.input(0).and_then(|left| left.made_by("DequantizeLinear")?.input(0));
    let is_input = levels.is_some_and(|levels| module[levels.id()].producer().is_none() && !is_fixed(levels));
    is_input && node.inputs().skip(1).all(|input| input.stored().is_some())
}

/// A constant, or the transpose of a matrix.
fn weight_of(value: ValueRef) -> Option<(ValueRef, Tensor)> {
    if let Some(tensor) = value.stored() {
        return Some((value, tensor.clone()));
    }
    let transpose = value.made_by("Transpose").filter(|node| node.ints("perm").is_none_or(|perm| perm == [1, 0]))?;
    let source = transpose.input(0)?;
    Some((source, source.stored()?.transposed(&[1, 0]).ok()?))
}

impl Weighted {
    fn of(node: NodeRef, source: ValueRef, tensor: Tensor) -> Option<Self> {
        let shape = tensor.shape();
        let is_convolution = node.kind().starts_with("Conv");
        let has_rank = if is_convolution { shape.len() > 2 } else { shape.len() == 2 };
        node.require(
            has_rank && !tensor.is_empty() && limits::is_at_hand(tensor.len()),
            "its weight has no plain shape",
        )?;
        let groups = usize::try_from(node.int("group").unwrap_or(1)).ok().filter(|&groups| groups > 0)?;
        let (scale_axis, inputs, outputs, sampling) = match node.kind() {
            "Conv" => (0, shape[1] * groups, shape[0], Sampling::Windows),
            "ConvTranspose" => (1, shape[0], shape[1] * groups, Sampling::Nothing),
            _ if node.flag("transB") => (0, shape[1], shape[0], Sampling::Rows),
            _ => (1, shape[0], shape[1], Sampling::Rows),
        };
        let trailing = shape.len() - 2;
        let outputs = Channels { count: outputs, trailing };
        let (bias, result) = Bias::of(node, outputs)?;
        let mut products = source.users().filter(|user| is_product(user.kind()) || user.kind() == "Transpose");
        Some(Self {
            source: source.id(),
            is_shared: products.nth(1).is_some() || node.input(1)?.use_count() > 1,
            scale_axis,
            // The groups of a ConvTranspose share their scales.
            groups: if sampling == Sampling::Windows { groups } else { 1 },
            taps: shape[2..].iter().product(),
            sampling,
            inputs: Channels { count: inputs, trailing },
            outputs,
            bias,
            result,
            tensor,
        })
    }

    /// How many scales the weight has.
    pub(super) fn scale_count(&self) -> usize {
        self.tensor.shape()[self.scale_axis]
    }

    /// How many elements in a row share a scale.
    pub(super) fn run(&self) -> usize {
        self.tensor.shape()[self.scale_axis + 1..].iter().product()
    }

    /// How many elements an output sums.
    pub(super) fn depth(&self) -> usize {
        self.tensor.len() / self.scale_count()
    }

    pub(super) fn matrix(&self) -> Result<Matrix> {
        let columns = self.scale_count() / self.groups;
        Ok(Matrix::of_runs(&self.tensor.load()?.values()?, self.run(), columns, self.groups, self.taps))
    }

    /// Whether its scales and its bias can divide each output by a factor.
    pub(super) fn takes_output_factors(&self) -> bool {
        self.scale_count() == self.outputs.count && !self.bias.is_foreign
    }
}

impl Bias {
    /// The bias of a layer, and the layer's result.
    fn of(node: NodeRef, outputs: Channels) -> Option<(Self, ValueId)> {
        let result = node.output(0)?.id();
        let stored = |node: NodeRef, index: usize| {
            let tensor =
                node.input(index)?.stored().filter(|tensor| Channels { trailing: 0, ..outputs }.fit(tensor))?;
            let slot = Some((node.id(), index));
            Some(Self { slot, values: tensor.to_vec()?, shape: tensor.shape().into(), is_foreign: false })
        };
        if node.kind() == "MatMul" {
            let add = node.follower().filter(|add| add.kind() == "Add");
            let with_bias = add.and_then(|add| Some((stored(add, 0).or_else(|| stored(add, 1))?, add.output(0)?.id())));
            return Some(with_bias.unwrap_or((Self::default(), result)));
        }
        let shape = vec![outputs.count];
        let bias = match stored(node, 2) {
            Some(bias) => Self { shape, ..bias },
            None if node.input(2).is_some() => Self { is_foreign: true, ..Self::default() },
            None => Self { slot: Some((node.id(), 2)), shape, ..Self::default() },
        };
        Some((bias, result))
    }
}
