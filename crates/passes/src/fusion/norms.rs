//! Layer, RMS and instance normalization, found from their square root.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Array, Dim, ElemType, NodeId, Position, Tensor};

use super::operands::{Reduction, inverted, rooted, squared, with_scalar};
use crate::framework::{Operand, Patch};
use crate::matching::fed_by;

/// A normalization without a gain gets one of ones, if that has no more elements than this.
const LARGEST_MADE_GAIN: usize = 16 << 10;

/// `(x - mean) / sqrt(variance + epsilon) * gain + bias` over the trailing axes; without the mean, RMS normalization.
pub(super) struct Norm<'a> {
    x: ValueRef<'a>,
    axis: usize,
    /// Whether it is over the channels of an image alone, which other axes follow.
    is_inner: bool,
    epsilon: f64,
    centers: bool,
    gain: Option<ValueRef<'a>>,
    bias: Option<ValueRef<'a>>,
    last: NodeRef<'a>,
    /// The arithmetic with constants, which other rules could take apart.
    pub(super) nodes: Vec<NodeId>,
}

/// The value before a Cast from half to single precision.
fn narrow(value: ValueRef<'_>) -> ValueRef<'_> {
    let source = value.made_by("Cast").filter(|_| value.elem() == Some(ElemType::F32)).and_then(|cast| cast.input(0));
    source.filter(|source| matches!(source.elem(), Some(ElemType::F16 | ElemType::BF16))).unwrap_or(value)
}

/// `x` and its mean, if the value is their difference.
fn centered<'a>(value: ValueRef<'a>, axes: &[usize]) -> Option<[ValueRef<'a>; 2]> {
    let [x, mean] = narrow(value).made_by("Sub")?.operands()?;
    let reduction = Reduction::keeping(mean, "ReduceMean")?;
    (narrow(reduction.input) == narrow(x) && reduction.axes == axes).then_some([x, mean])
}

/// The other input of a node of this kind that reads `value`.
fn partner<'a>(node: NodeRef<'a>, kind: &str, value: ValueRef<'a>) -> Option<ValueRef<'a>> {
    node.either_order(|this, other| (this == value && node.kind() == kind).then_some(other))
}

impl<'a> Norm<'a> {
    pub(super) fn around(root: NodeRef<'a>) -> Option<Self> {
        Self::over_any_axis(root).filter(|norm| !norm.is_inner)
    }

    fn over_any_axis(root: NodeRef<'a>) -> Option<Self> {
        let add = fed_by(root, rooted(root)?, "Add")?;
        let (variance, epsilon) = with_scalar(add)?;
        let mean = Reduction::keeping(variance, "ReduceMean")?;
        let is_inner = mean.trailing_from().is_none();
        let axis = Some(mean.axes[0]).filter(|_| !is_inner || (mean.axes == [1] && mean.rank == 4))?;
        let deviation = squared(mean.input.producer()?)?;

        let next = root.follower()?;
        let divisor = root.output(0)?;
        let (last, numerator) = match (inverted(next), next.operands()) {
            (Some(_), _) => (next.follower()?, partner(next.follower()?, "Mul", next.output(0)?)?),
            (None, Some([numerator, by])) if next.kind() == "Div" && by == divisor => (next, numerator),
            _ => return None,
        };
        let center = centered(deviation, &mean.axes);
        let x = center.map_or(deviation, |[x, _]| x);
        let nodes = vec![add.id(), next.id(), last.id()];
        let mut norm =
            Self { x, axis, is_inner, epsilon, centers: center.is_some(), gain: None, bias: None, last, nodes };
        if narrow(numerator) == narrow(deviation) || (center.is_some() && centered(numerator, &mean.axes) == center) {
            norm.take_cast();
            norm.gain = norm.take_parameter("Mul");
            norm.bias = norm.centers.then(|| norm.take_parameter("Add")).flatten();
        } else if norm.take_factor(numerator, deviation).is_none() {
            norm.take_distributed(numerator, center?[1])?;
        }
        (norm.x.elem() == norm.last.output(0)?.elem()).then_some(norm)
    }

    pub(super) fn is_over_all_axes(&self) -> bool {
        self.axis == 0
    }

    fn extend_to(&mut self, node: NodeRef<'a>) {
        self.nodes.push(node.id());
        self.last = node;
    }

    fn take_cast(&mut self) {
        let returns = |cast: &NodeRef| cast.output(0).is_some_and(|output| output.elem() == narrow(self.x).elem());
        if let Some(cast) = self.last.follower().filter(|cast| cast.kind() == "Cast" && returns(cast)) {
            self.x = narrow(self.x);
            self.extend_to(cast);
        }
    }

    fn dims(&self) -> Option<&'a [Dim]> {
        let shape = self.x.shape()?;
        shape.get(self.axis..if self.is_inner { self.axis + 1 } else { shape.len() })
    }

    /// Whether a gain or bias has one element for each that is normalized together. A constant may have leading 1s.
    fn require_fit(&self, parameter: ValueRef) -> Option<()> {
        let dims = self.dims()?;
        let mut shape = parameter.shape()?;
        if self.is_inner {
            let (own, later) = shape.split_at(shape.len().checked_sub(self.x.rank()? - self.axis - 1)?);
            parameter.stored().filter(|_| later.iter().all(|&dim| dim == 1))?;
            shape = own;
        }
        let (leading, trailing) = shape.split_at(shape.len().checked_sub(dims.len())?);
        let droppable =
            parameter.stored().is_some() && leading.len() <= self.axis && leading.iter().all(|&dim| dim == 1);
        (trailing == dims && (leading.is_empty() || droppable)).then_some(())
    }

    fn take_parameter(&mut self, kind: &str) -> Option<ValueRef<'a>> {
        let node = self.last.follower()?;
        let parameter = partner(node, kind, self.last.output(0)?)?;
        self.require_fit(parameter)?;
        self.extend_to(node);
        Some(parameter)
    }

    /// Keras's form: `deviation * k + bias`, where `k = gain / sqrt(..)` is the last node so far.
    fn take_factor(&mut self, gain: ValueRef<'a>, deviation: ValueRef<'a>) -> Option<()> {
        let product = self.last.follower()?;
        partner(product, "Mul", self.last.output(0)?).filter(|&other| other == deviation)?;
        self.require_fit(gain)?;
        self.gain = Some(gain);
        self.extend_to(product);
        self.bias = self.centers.then(|| self.take_parameter("Add")).flatten();
        Some(())
    }

    /// TensorFlow's form: `x*k + (bias - mean*k)`, where `k = gain / sqrt(..)` is the last node so far.
    fn take_distributed(&mut self, gain: ValueRef<'a>, mean: ValueRef<'a>) -> Option<()> {
        let k = self.last.output(0).filter(|k| k.use_count() == 2)?;
        let times = |factor| k.users().find(|&user| partner(user, "Mul", k) == Some(factor) && user.is_rewritable());
        let scaled = times(self.x)?;
        let scaled_mean = times(mean)?;
        let shift = scaled_mean.follower().filter(|shift| shift.kind() == "Sub")?;
        let sum = scaled.follower()?;
        let adds_shift = partner(sum, "Add", scaled.output(0).unwrap_or(k)) == shift.output(0);
        let subtracts_mean = shift.input(1) == scaled_mean.output(0);
        let bias = shift.input(0).filter(|_| adds_shift && subtracts_mean)?;
        self.require_fit(gain)?;
        self.require_fit(bias)?;
        self.gain = Some(gain);
        self.bias = Some(bias);
        for node in [scaled, scaled_mean, shift, sum] {
            self.extend_to(node);
        }
        Some(())
    }

    fn parameter(&self, patch: &mut Patch, value: ValueRef) -> Option<Operand> {
        let extra = value.rank()? - self.dims()?.len();
        Some(match value.stored().filter(|_| extra > 0) {
            Some(tensor) if self.is_inner => patch.weight(value, tensor.reshaped(&[tensor.len()]).ok()?),
            Some(tensor) => patch.weight(value, tensor.reshaped(&tensor.shape()[extra..]).ok()?),
            None => value.into(),
        })
    }

    fn filled(&self, dims: &[Dim], number: f64) -> Option<Tensor> {
        let sizes: Vec<usize> = dims.iter().map(|dim| dim.as_size()).collect::<Option<_>>()?;
        let tensor = Tensor::splat(&Array::from_values(self.x.elem()?, &[], vec![number]).ok()?, &sizes).ok()?;
        Some(tensor).filter(|tensor| (1..=LARGEST_MADE_GAIN).contains(&tensor.len()))?.load().ok().map(Tensor::from)
    }

    fn patch(&self, root: NodeRef) -> Option<Patch> {
        let fits = matches!(self.x.elem()?, ElemType::F32 | ElemType::F16 | ElemType::BF16);
        root.require(fits, "the operator computes in single precision")?;
        let mut patch = Patch::new(root);
        patch.place_at(Position::Before(self.last.id()));
        Some(patch)
    }

    fn is_never_empty(&self) -> bool {
        self.dims().is_some_and(|dims| dims.iter().all(|&dim| self.x.view().facts().is_positive(dim)))
    }

    fn fuse(&self, root: NodeRef, kind: &str) -> Option<Patch> {
        root.require(self.is_never_empty(), "the operator refuses an empty axis")?;
        let mut patch = self.patch(root)?;
        let gain = match self.gain {
            Some(gain) => self.parameter(&mut patch, gain)?,
            None => patch.operand(self.filled(self.dims()?, 1.0)?),
        };
        let bias = self.bias.map_or(Some(Operand::ABSENT), |bias| self.parameter(&mut patch, bias))?;
        let rank = self.x.rank()?;
        let move_axis = |patch: &mut Patch, value: Operand, from: usize, to: usize| {
            let mut perm: Vec<usize> = (0..rank).filter(|&axis| axis != from).collect();
            perm.insert(to, from);
            if self.is_inner { patch.node("Transpose", [value]).attr("perm", perm).one() } else { value }
        };
        let rows = move_axis(&mut patch, self.x.into(), self.axis, rank - 1);
        let node = patch.node(kind, (rows, gain, bias)).attr("axis", -(self.dims()?.len() as i64));
        let normal = node.attr("epsilon", self.epsilon as f32).one();
        let fused = move_axis(&mut patch, normal, rank - 1, self.axis);
        patch.replace(self.last.output(0)?, fused);
        Some(patch)
    }
}

pub(super) fn layer_norm(root: NodeRef) -> Option<Patch> {
    root.require(root.opset() >= 17, "LayerNormalization needs opset 17")?;
    Norm::over_any_axis(root).filter(|norm| norm.centers)?.fuse(root, "LayerNormalization")
}

pub(super) fn rms_norm(root: NodeRef) -> Option<Patch> {
    root.require(root.opset() >= 23, "RMSNormalization needs opset 23")?;
    Norm::around(root).filter(|norm| !norm.centers)?.fuse(root, "RMSNormalization")
}

pub(super) fn instance_norm(root: NodeRef) -> Option<Patch> {
    root.input(0)?.rank().filter(|&rank| rank >= 3)?;
    let norm = Norm::around(root).filter(|norm| norm.centers && norm.axis == 2 && norm.gain.or(norm.bias).is_none())?;
    let over_features = matches!(norm.dims()?, [size] if size.as_int().is_some());
    root.require(!over_features, "over one axis of fixed size it is a layer normalization")?;
    let mut patch = norm.patch(root)?;
    let channels = &norm.x.shape()?[1..2];
    let has_kernel = match norm.x.elem()? {
        ElemType::F16 => norm.is_never_empty(),
        elem => elem == ElemType::F32,
    };
    root.require(has_kernel, "ONNX Runtime cannot run it in BF16, nor in FP16 on an empty axis")?;
    let inputs = (norm.x, norm.filled(channels, 1.0)?, norm.filled(channels, 0.0)?);
    let fused = patch.node("InstanceNormalization", inputs).attr("epsilon", norm.epsilon as f32).one();
    patch.replace(norm.last.output(0)?, fused);
    Some(patch)
}
