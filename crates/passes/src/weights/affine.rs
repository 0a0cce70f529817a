//! Nodes that scale and shift their input by constants.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Tensor;

use super::scaling::is_scalable;
use crate::magnitude::peak;

/// The channels of an activation.
#[derive(Clone, Copy)]
pub(super) struct ChannelAxis {
    pub(super) rank: usize,
    pub(super) axis: usize,
    pub(super) count: usize,
}

impl ChannelAxis {
    /// Whether the constant varies along no other axis, and does not enlarge the activation.
    pub(super) fn fits(self, constant: &Tensor) -> bool {
        let fits = |(&size, axis): (&usize, usize)| size == 1 || (axis == self.axis && size == self.count);
        self.rank.checked_sub(constant.rank()).is_some_and(|first| constant.shape().iter().zip(first..).all(fits))
    }

    /// One value for each channel, if the constant fits.
    pub(super) fn values_of(self, constant: &Tensor) -> Option<Vec<f64>> {
        let values = Some(constant).filter(|constant| self.fits(constant))?.to_vec()?;
        Some(values.into_iter().cycle().take(self.count).collect())
    }
}

/// `x * scale + shift`, with one entry for each channel. What is missing changes nothing.
#[derive(Default)]
pub(super) struct Affine {
    pub(super) scale: Option<Vec<f64>>,
    pub(super) shift: Option<Vec<f64>>,
    /// What a normalization knows of its channels.
    statistics: Option<Vec<Statistics>>,
}

#[derive(Clone, Copy)]
struct Statistics {
    mean: f64,
    /// The size of an ordinary result.
    spread: f64,
}

impl Affine {
    pub(super) fn scaling(scale: Vec<f64>) -> Self {
        Self { scale: Some(scale), ..Self::default() }
    }

    pub(super) fn scale_of(&self, channel: usize) -> f64 {
        self.scale.as_ref().map_or(1.0, |scale| scale[channel])
    }

    /// The largest constant that is added on the way to a channel's result, in the units of that.
    pub(super) fn largest_term(&self, channel: usize) -> f64 {
        match &self.statistics {
            Some(statistics) => (statistics[channel].mean * self.scale_of(channel)).abs(),
            None => self.shift.as_ref().map_or(0.0, |shift| shift[channel].abs()),
        }
    }

    /// The size of an ordinary result. Without statistics it is 1, unless the scale makes it smaller.
    pub(super) fn spread(&self, channel: usize) -> f64 {
        match &self.statistics {
            Some(statistics) => statistics[channel].spread,
            None => self.scale_of(channel).abs().min(1.0),
        }
    }

    /// The size of a plain shift. One that is tiny may keep a logarithm finite, and must not vanish in a sum.
    pub(super) fn plain_shift(&self) -> Option<f64> {
        self.shift.as_deref().filter(|_| self.statistics.is_none()).map(peak).filter(|&size| size > 0.0)
    }
}

/// A node that is affine in one input.
#[derive(Clone, Copy)]
pub(super) struct AffineNode<'a> {
    pub(super) node: NodeRef<'a>,
    pub(super) input: ValueRef<'a>,
}

impl<'a> AffineNode<'a> {
    pub(super) fn of(node: NodeRef<'a>) -> Option<Self> {
        let input = match node.kind() {
            "BatchNormalization" => {
                node.input(0).filter(|_| !node.flag("training_mode") && node.outputs().count() == 1)
            }
            "Add" | "Sub" | "Mul" => node.either_order(|input, constant| constant.stored().map(|_| input)),
            "Div" => node.input(1)?.stored().and(node.input(0)),
            "Neg" => node.input(0),
            _ => None,
        }?;
        (input.stored().is_none() && is_scalable(input.elem()?)).then_some(Self { node, input })
    }

    pub(super) fn is_batchnorm(self) -> bool {
        self.node.kind() == "BatchNormalization"
    }

    /// Whether the step has a shift. It reads no constant.
    pub(super) fn shifts(self) -> bool {
        !matches!(self.node.kind(), "Mul" | "Div" | "Neg")
    }

    /// The step's constants, if they vary only along these channels of its input.
    pub(super) fn along(self, channels: ChannelAxis) -> Option<Affine> {
        let node = self.node;
        let constant = || channels.values_of(node.inputs().find_map(ValueRef::stored)?);
        let mapped = |map: fn(f64) -> f64| constant().map(|values| values.into_iter().map(map).collect());
        let negation = || Some(vec![-1.0; channels.count]);
        let (scale, shift) = match node.kind() {
            "Add" => (None, Some(constant()?)),
            "Sub" if node.input(0)? == self.input => (None, Some(mapped(|value| -value)?)),
            "Sub" => (negation(), Some(constant()?)),
            "Mul" => (Some(constant()?), None),
            "Div" => (Some(mapped(f64::recip)?), None),
            "Neg" => (negation(), None),
            _ => return self.normalization(channels),
        };
        Some(Affine { scale, shift, statistics: None })
    }

    fn normalization(self, channels: ChannelAxis) -> Option<Affine> {
        let node = self.node;
        node.require(channels.axis == 1, "it normalizes another axis than the layer's channels")?;
        let vector = |index| node.input(index)?.stored().filter(|tensor| tensor.shape() == [channels.count])?.to_vec();
        let (gain, bias, mean, variance): (Vec<f64>, _, _, _) = (vector(1)?, vector(2)?, vector(3)?, vector(4)?);
        let epsilon = f64::from(node.float("epsilon").unwrap_or(1e-5));
        let scale: Vec<f64> = gain.iter().zip(variance).map(|(gain, var)| gain / (var + epsilon).sqrt()).collect();
        let shift = bias.iter().zip(&mean).zip(&scale).map(|((bias, mean), scale)| bias - mean * scale).collect();
        let statistics = |at: usize| Statistics { mean: mean[at], spread: peak(&[gain[at], bias[at]]) };
        let statistics = (0..channels.count).map(statistics).collect();
        Some(Affine { scale: Some(scale), shift: Some(shift), statistics: Some(statistics) })
    }
}
