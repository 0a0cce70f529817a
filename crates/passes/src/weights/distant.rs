//! A scalar factor moves through linear operators into weights that are further away, as attention's 1/sqrt(d) does.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{ElemType, Position};

use super::affine::{Affine, AffineNode, ChannelAxis};
use super::layer::{Layer, is_quantized};
use super::part::AxisRange;
use super::scaling::{Channels, scaled};
use crate::framework::Patch;
use crate::fusion::RuntimePatterns;
use crate::matching::{only_copies, rearranges};

/// How many values one search may look at.
const BUDGET: usize = 48;

/// Where a factor ends up.
#[derive(Clone)]
enum Sink<'a> {
    /// The layer's output channels get these factors.
    Layer(Layer<'a>, Vec<f64>),
    /// This constant input of the node gets the factor.
    Constant(NodeRef<'a>, usize),
}

/// A search for the weights that scale one value. The values on the way are scaled too, so all their uses must be on it.
struct WeightSearch<'a, 'p> {
    factor: f64,
    patterns: &'p RuntimePatterns,
    budget: usize,
    /// One entry for each use through which a value was reached.
    reached: Vec<ValueRef<'a>>,
    /// The Splits whose input is scaled, and so all their outputs.
    splits: Vec<NodeRef<'a>>,
    /// The values of which only a part is scaled.
    wholes: Vec<ValueRef<'a>>,
    sink: Option<Sink<'a>>,
}

impl<'a> WeightSearch<'a, '_> {
    /// Scales one input of a node.
    fn input(&mut self, node: NodeRef<'a>, index: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        let value = node.input(index)?;
        if value.stored().is_some() {
            return matches!(node.kind(), "Mul" | "MatMul" | "Div" | "Gather")
                .then(|| self.end(Sink::Constant(node, index)))?;
        }
        let again = self.reached.contains(&value);
        self.reached.push(value);
        if again { Some(()) } else { self.value(value) }
    }

    fn value(&mut self, value: ValueRef<'a>) -> Option<()> {
        let node = value.producer().filter(|node| node.operator().is_some() && !is_quantized(*node))?;
        if let Some(layer) = Layer::ending_at(node) {
            return self.end(Sink::Layer(layer, vec![self.factor; layer.outputs.channels.count]));
        }
        let has_one_output = node.node().outputs().len() == 1;
        match node.kind() {
            "Split" if self.splits.contains(&node) => Some(()),
            "Split" | "Gather" | "Slice" if self.attempt(|search| search.part(node, value)).is_some() => Some(()),
            "Split" if node.node().outputs().len() <= BUDGET => {
                self.splits.push(node);
                self.input(node, 0)
            }
            _ if !has_one_output => None,
            "Add" | "Sub" | "Sum" | "Concat" => {
                (0..node.node().inputs().len()).try_for_each(|index| self.input(node, index))
            }
            "Mul" | "MatMul" | "Div" => {
                self.patterns.spare(node)?;
                // A number can always take the factor, while weights further away may be shared.
                if node.kind() == "Mul" && node.input(1)?.stored().is_some_and(|factor| factor.len() == 1) {
                    return self.input(node, 1);
                }
                let first = self.attempt(|search| search.input(node, 0));
                first.or_else(|| (node.kind() != "Div").then(|| self.input(node, 1))?)
            }
            _ if node.is(Traits::LINEAR) => self.input(node, 0),
            "Relu" | "LeakyRelu" | "MaxPool" if self.factor > 0.0 => self.input(node, 0),
            _ => only_copies(node).then(|| self.input(node, 0))?,
        }
    }

    /// All ways must end in one place: one Mul is not worth rewriting many weights.
    fn end(&mut self, sink: Sink<'a>) -> Option<()> {
        self.sink.replace(sink).is_none().then_some(())
    }

    /// Tries one way, and forgets it if it fails.
    fn attempt(&mut self, way: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let reached = self.reached.len();
        let splits = self.splits.len();
        let sink = self.sink.clone();
        let wholes = self.wholes.len();
        way(self).or_else(|| {
            self.wholes.truncate(wholes);
            self.reached.truncate(reached);
            self.splits.truncate(splits);
            self.sink = sink;
            None
        })
    }

    /// Scales only those channels of a layer that become this output of `node`.
    fn part(&mut self, node: NodeRef<'a>, output: ValueRef<'a>) -> Option<()> {
        let mut part = AxisRange::taken_by(node, output)?;
        let mut maker = node.input(0)?.producer()?;
        loop {
            self.budget = self.budget.checked_sub(1)?;
            self.wholes.extend(maker.output(0));
            if let Some(layer) = Layer::ending_at(maker) {
                let factors = part.factors(layer.output()?, layer.outputs.channels, self.factor)?;
                return self.end(Sink::Layer(layer, factors));
            }
            part = part.before(maker)?;
            maker = maker.feeder(maker.input(0)?)?;
        }
    }

    fn scaled_values(&self) -> impl Iterator<Item = ValueRef<'a>> {
        let parts = self.splits.iter().flat_map(|split| split.outputs());
        self.reached.iter().chain(&self.wholes).copied().chain(parts)
    }

    fn is_closed(&self) -> bool {
        let parts = self.splits.iter().flat_map(|split| split.outputs());
        self.reached.iter().copied().chain(parts).all(|value| {
            let measuring = value.users().take(BUDGET).filter(|user| user.is(Traits::SHAPE_ONLY));
            self.reached.iter().filter(|&&other| other == value).count() + measuring.count() == value.use_count()
        })
    }
}

/// The patch that drops the step, and scales this input of `node` through its weights instead.
/// `unscaled` are the values between the step and that node.
fn absorb<'a>(
    step: AffineNode<'a>,
    factor: f64,
    (node, index): (NodeRef<'a>, usize),
    unscaled: Vec<ValueRef<'a>>,
    patterns: &RuntimePatterns,
) -> Option<Patch> {
    let mut search = WeightSearch {
        factor,
        patterns,
        budget: BUDGET,
        reached: Vec::new(),
        splits: Vec::new(),
        wholes: Vec::new(),
        sink: None,
    };
    search.input(node, index)?;
    step.node.require(search.is_closed(), "a value on the way to the weights has another user")?;
    patterns.spare(step.node)?;
    let mut patch = Patch::new(step.node);
    for value in search.scaled_values().chain(unscaled) {
        patch.changes(value);
    }
    let sink = search.sink?;
    let (old, new) = match sink {
        Sink::Layer(layer, scale) => {
            patch.place_at(Position::Before(layer.output()?.producer()?.id()));
            (layer.output()?, layer.then(&Affine::scaling(scale), &mut patch)?)
        }
        Sink::Constant(user, index) => {
            let constant = user.input(index)?;
            let weight = scaled(constant, Channels::All, &[factor]).map_or_else(|reason| user.decline(reason), Some)?;
            patch.place_at(Position::Before(user.id()));
            let weight = patch.weight(constant, weight);
            let other = user.input(1 - index).map(|x| if Some(x) == step.node.output(0) { step.input } else { x });
            (user.output(0)?, patch.copy(user).input(index, weight).input(1 - index, other).one())
        }
    };
    // In this order, since the step's input may be the very value that is replaced next.
    patch.replace(step.node.output(0)?, step.input);
    patch.replace(old, new);
    Some(patch)
}

/// The step and its factor, if the node only multiplies by one ordinary number.
fn scalar_step(node: NodeRef<'_>) -> Option<(AffineNode<'_>, f64)> {
    let step = AffineNode::of(node).filter(|step| matches!(step.input.elem(), Some(ElemType::F32 | ElemType::F64)))?;
    let scale = step.along(ChannelAxis { rank: step.input.rank()?, axis: 0, count: 1 })?.scale?;
    scale[0].is_normal().then_some((step, scale[0]))
}

pub(super) fn scale_into_distant_weight(node: NodeRef, patterns: &RuntimePatterns) -> Option<Patch> {
    let (step, factor) = scalar_step(node)?;
    absorb(step, factor, (node, usize::from(node.input(0)? != step.input)), Vec::new(), patterns)
}

/// `MatMul(move(x*k), y) = MatMul(move(x), y*k)`, if weights can take the factor on that side.
pub(super) fn scale_into_other_factor(node: NodeRef, patterns: &RuntimePatterns) -> Option<Patch> {
    let way =
        || std::iter::successors(Some(node), |node| node.follower().filter(|&next| rearranges(next))).take(BUDGET);
    let last = way().last()?;
    let product = last.follower().filter(|&product| product.kind() == "MatMul" && !is_quantized(product))?;
    let (step, factor) = scalar_step(node)?;
    let unscaled = way().skip(1).filter_map(|mover| mover.output(0)).collect();
    absorb(step, factor, (product, usize::from(product.input(0) == last.output(0))), unscaled, patterns)
}
