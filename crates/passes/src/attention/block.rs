//! Finding attention that is spelled out: a Softmax over the product of two tensors, multiplied by a third.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, Position};

use super::factors::{Axis, Factors, Layout, only, without};
use super::mask::{HIDDEN, Mask, Step, Term};
use super::operands::{Flat, Form, Heads, Operands};
use super::product::Product;
use super::route::Sizes;
use super::trace::{Passes, results, scaling, sources};
use crate::matching::rearranges;

/// How many nodes may lie between a product and the Softmax.
const MOST_STEPS: usize = 16;

pub(super) struct Block<'a> {
    pub(super) softmax: NodeRef<'a>,
    /// Where all operands are at hand.
    pub(super) position: Position,
    pub(super) operands: Operands<'a>,
    /// The factors of the scores other than queries and keys.
    outer: Axis,
    pub(super) scale: f64,
    pub(super) softcap: Option<f64>,
    pub(super) mask: Mask<'a>,
    pub(super) elem: ElemType,
    /// Whether the Softmax has a wider type than the operands.
    pub(super) is_widened: bool,
}

/// A node on the way to the Softmax, with the input by which the scores enter it.
#[derive(Clone, Copy)]
struct ScoreNode<'a> {
    node: NodeRef<'a>,
    scores: ValueRef<'a>,
}

/// The product that `value` is made from for `reader` alone, and the nodes from there on, in order.
fn way_from_product<'a>(
    reader: NodeRef<'a>,
    value: ValueRef<'a>,
    steps: usize,
) -> Option<(Product<'a>, Vec<ScoreNode<'a>>)> {
    let node = reader.feeder(value)?;
    if let Some(product) = Product::of(node) {
        return Some((product, Vec::new()));
    }
    let carriers = match node.kind() {
        "Add" | "Mul" | "Max" => 0..2,
        "Where" => 1..3,
        "Sub" | "Div" | "Tanh" | "Cast" | "Clip" => 0..1,
        _ if rearranges(node) => 0..1,
        _ => return None,
    };
    carriers.filter_map(|index| node.input(index)).find_map(|scores| {
        let (product, mut stages) = way_from_product(node, scores, steps.checked_sub(1)?)?;
        stages.push(ScoreNode { node, scores });
        Some((product, stages))
    })
}

/// The scores as `softcap*tanh(scale*product/softcap)`, and then the steps of the mask.
struct ScoreFormula<'a> {
    layout: Layout,
    scale: f64,
    softcap: Option<f64>,
    steps: Vec<Step<'a>>,
    elem: ElemType,
    /// The axes along which a mask may have enlarged the scores, for all that the shapes tell.
    doubtful: Axis,
}

impl<'a> ScoreFormula<'a> {
    fn follow(&mut self, factors: &mut Factors, ScoreNode { node, scores }: ScoreNode<'a>) -> Option<()> {
        if rearranges(node) {
            self.layout = factors.after(node, &self.layout)?;
            return Some(());
        }
        node.require(node.output(0)?.rank()? == self.layout.len(), "it adds axes to the scores")?;
        for other in node.inputs().filter(|&input| input != scores) {
            for (axis, &size) in self.layout.iter().rev().zip(other.shape()?.iter().rev()) {
                let own = factors.size(axis);
                node.require(size == 1 || !axis.is_empty(), "it may enlarge the scores")?;
                // A fixed size other than 1 cannot grow by broadcasting.
                if size != 1 && own.as_int().is_none() && !size.at_most(own) {
                    self.doubtful.extend(axis);
                }
            }
        }
        match node.kind() {
            "Cast" => node.require(is_computed_in(node.output(0)?.elem()?, self.elem), "it narrows the scores")?,
            "Mul" | "Div" => {
                let (_, factor) = scaling(node).filter(|&(x, _)| x == scores)?;
                self.scale *= factor;
                self.softcap = self.softcap.map(|cap| cap * factor);
                if !self.steps.is_empty() {
                    node.require(factor > 0.0, "it turns the mask over")?;
                    self.steps.push(Step::Scale(factor));
                }
            }
            "Tanh" => {
                node.require(self.softcap.is_none() && self.steps.is_empty(), "it caps a mask")?;
                self.softcap = Some(1.0);
            }
            _ => {
                node.require(scores.elem() == Some(self.elem), "the mask has another type than the queries")?;
                let step = self.masking(factors, node, scores)?;
                self.steps.push(step);
            }
        }
        Some(())
    }

    fn masking(&self, factors: &Factors, node: NodeRef<'a>, scores: ValueRef<'a>) -> Option<Step<'a>> {
        let term = |value| Term::new(factors, value, &self.layout);
        let other = node.inputs().filter(|&input| input != scores).last()?;
        let hiding = || {
            let number = other.uniform().filter(|&number| number <= HIDDEN);
            number.or_else(|| node.decline("it puts other scores in the place of some"))
        };
        Some(match node.kind() {
            "Add" => Step::Add(term(other)?),
            "Sub" => Step::Subtract(term(other)?),
            "Where" => {
                let when = node.input(1) == Some(other);
                Step::Fill { condition: term(node.input(0)?)?, when, fill: hiding()? }
            }
            _ if self.steps.is_empty() || node.input(1).is_none() || node.input(2).is_some() => return None,
            _ => Step::AtLeast(hiding()?),
        })
    }
}

fn is_computed_in(elem: ElemType, operands: ElemType) -> bool {
    elem == operands || elem == ElemType::F32
}

/// `Where(IsNaN(weights), 0, weights)`, if nothing else reads the weights.
fn nan_guard(weights: ValueRef<'_>) -> Option<NodeRef<'_>> {
    let test = weights.users().find(|user| user.kind() == "IsNaN" && user.is_rewritable())?;
    let guard = test.follower().filter(|guard| guard.kind() == "Where" && weights.use_count() == 2)?;
    let [_, zero, kept] = guard.operands()?;
    (kept == weights && zero.uniform() == Some(0.0) && guard.output(0)?.same_shape(weights)).then_some(guard)
}

/// What reads the Softmax.
struct Weighing<'a> {
    node: NodeRef<'a>,
    product: Product<'a>,
    /// Which operand the weights are, and their layout there.
    side: usize,
    layout: Layout,
    is_guarded: bool,
}

impl<'a> Weighing<'a> {
    fn of(factors: &mut Factors, softmax: NodeRef<'a>, mut layout: Layout, elem: ElemType) -> Option<Self> {
        let mut last = softmax;
        let mut is_guarded = false;
        for _ in 0..MOST_STEPS {
            let weights = last.output(0)?;
            if let Some(guard) = nan_guard(weights).filter(|guard| guard.node().graph() == last.node().graph()) {
                is_guarded = true;
                last = guard;
                continue;
            }
            last = last.follower().or_else(|| softmax.decline("the weights are needed elsewhere"))?;
            if let Some(product) = Product::of(last) {
                let side = usize::from(product.operands[1] == weights);
                return Some(Self { node: last, product, side, layout, is_guarded });
            }
            if last.kind() != "Cast" || !is_computed_in(last.output(0)?.elem()?, elem) {
                layout = factors.after(last, &layout)?;
            }
        }
        None
    }
}

impl<'a> Block<'a> {
    pub(super) fn around(softmax: NodeRef<'a>) -> Option<Self> {
        let (product, stages) = way_from_product(softmax, softmax.input(0)?, MOST_STEPS)?;
        let elem = product.operands[0].elem()?;
        let is_supported = matches!(elem, ElemType::F32 | ElemType::F16 | ElemType::BF16);
        softmax.require(is_supported, "the operator's scale has single precision")?;

        let mut factors = Factors::default();
        let first = product.operands[0].shape()?.iter().map(|&size| factors.new_axis(size)).collect();
        let around_scores = product.layouts(&mut factors, 0, first)?;
        let layout = around_scores.result.clone();
        let mut scores =
            ScoreFormula { layout, scale: 1.0, softcap: None, steps: Vec::new(), elem, doubtful: Axis::new() };
        stages.into_iter().try_for_each(|stage| scores.follow(&mut factors, stage))?;
        softmax.require(scores.softcap.is_none_or(|cap| cap > 0.0), "its cap is negative")?;

        let keys = factors.leaves(&normalized(softmax, &scores.layout)?);
        let has_keys = |side: usize| only(&keys, &factors.flat(&around_scores.operands[side])).len();
        let key_side = (0..2).find(|&side| has_keys(side) == keys.len() && has_keys(1 - side) == 0);
        let key_side = key_side.filter(|_| !keys.is_empty()).or_else(|| softmax.decline("it is not over the keys"))?;
        let queries = around_scores.result[product.free_axis(1 - key_side)?].clone();

        let weighing = Weighing::of(&mut factors, softmax, scores.layout.clone(), elem)?;
        let value_side = 1 - weighing.side;
        let around_result = weighing.product.layouts(&mut factors, weighing.side, weighing.layout);
        let around_result = around_result.or_else(|| softmax.decline("the values may not fit the keys"))?;
        let keys = factors.leaves(&keys);
        softmax.require(factors.leaves(&around_result.summed) == keys, "the second product is not over the keys")?;
        // As many values as keys leave no room for more scores. Along any other axis a mask could make more.
        softmax
            .require(without(&factors.leaves(&scores.doubtful), &keys).is_empty(), "a mask may enlarge the scores")?;

        let tensors =
            [product.operands[1 - key_side], product.operands[key_side], weighing.product.operands[value_side]];
        softmax.require(tensors[2].elem() == Some(elem), "the values have another type than the queries")?;
        softmax
            .require(tensors[1..].iter().all(|tensor| tensor.constant().is_none()), "the keys or values are weights")?;
        let scaled = Passes { scales: true, ..Passes::default() };
        let sources = [
            sources(&mut factors, tensors[0], around_scores.operands[1 - key_side].clone(), scaled),
            sources(
                &mut factors,
                tensors[1],
                around_scores.operands[key_side].clone(),
                Passes { repeats: true, ..scaled },
            ),
            sources(
                &mut factors,
                tensors[2],
                around_result.operands[value_side].clone(),
                Passes { repeats: true, ..Passes::default() },
            ),
        ];
        let results = results(&mut factors, weighing.node.output(0)?, around_result.result.clone());

        let in_scores = factors.flat(&scores.layout);
        let value_features = without(&factors.flat(&around_result.result), &in_scores);
        softmax.require(factors.size(&value_features).as_int().is_some(), "the size of a head is not fixed")?;
        Some(Self {
            softmax,
            position: Position::Before(weighing.node.id()),
            outer: without(&in_scores, &factors.flat(&[queries.clone(), keys.clone()])),
            scale: scores.scale,
            softcap: scores.softcap,
            mask: Mask::new(softmax, &factors, scores.steps, [&queries, &keys], elem, weighing.is_guarded)?,
            elem,
            is_widened: softmax.input(0)?.elem() != Some(elem),
            operands: Operands {
                factors,
                sources,
                results,
                queries,
                keys,
                features: around_scores.summed,
                value_features,
            },
        })
    }

    /// The forms that an operator could take, the cheapest first.
    pub(super) fn forms(&self, flats: [Flat; 2], shares_heads: bool) -> Vec<Form<'a>> {
        let sharing = if shares_heads { self.operands.repeated(&self.outer) } else { Axis::new() };
        let rest = without(&self.outer, &sharing);
        // Among equals, the first factor is the batch and all others are heads.
        let cuts = (1..=rest.len()).chain([0]);
        let heads =
            cuts.map(|cut| Heads { batch: rest[..cut].to_vec(), own: rest[cut..].to_vec(), sharing: sharing.clone() });
        let mut forms: Vec<Form> =
            heads.flat_map(|heads| flats.map(|flat| self.operands.form(&heads, flat))).flatten().collect();
        forms.sort_by_cached_key(|form| form.cost() + self.mask.cost(&self.operands.factors, &form.scores));
        forms
    }

    pub(super) fn sizes(&self) -> Sizes<'a> {
        self.operands.sizes(self.softmax, self.mask.terms().map(|term| term.value))
    }
}

/// The factors over which a Softmax sums. Before opset 13 those are of its axis and of all after it.
fn normalized(softmax: NodeRef, layout: &[Axis]) -> Option<Axis> {
    match softmax.opset() {
        13.. => layout.get(softmax.call().axis(-1).ok()?).cloned(),
        _ => Some(layout.get(softmax.call().axis(1).ok()?..)?.concat()),
    }
}
