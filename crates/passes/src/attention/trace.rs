//! Where else an operand can be read, and a result be given: the tensors that hold the same elements in other layouts.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Dim, Position, ValueId};

use super::factors::{Axis, Factors, Layout};
use super::route::{COPY_WEIGHT, RESHAPE_WEIGHT, Route, Sizes};
use crate::framework::{Operand, Patch};
use crate::matching::rearranges;

/// How many nodes are followed from an operand or a result.
const MOST_STEPS: usize = 12;
/// A Split with more parts is left where it is.
const MOST_PARTS: usize = 64;

/// A tensor that can stand for an operand or a result.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) value: ValueRef<'a>,
    /// Where the operand lies in `value`, if it is only a part of it.
    part: Option<SplitPart>,
    pub(super) layout: Layout,
    /// The operand is this tensor times this number.
    pub(super) scale: f64,
    /// The weight of the nodes that die if it is used.
    saved: i32,
}

#[derive(Clone, PartialEq)]
struct SplitPart {
    axis: usize,
    sizes: Vec<i64>,
    index: usize,
}

/// What a trace may pass, besides reshapes and Transposes.
#[derive(Clone, Copy, Default)]
pub(super) struct Passes {
    pub(super) scales: bool,
    pub(super) repeats: bool,
    /// Whether the operand has several readers that all go away.
    pub(super) first_readers: bool,
}

/// The other input and the factor, if the node multiplies or divides by one finite number other than 0.
pub(super) fn scaling(node: NodeRef<'_>) -> Option<(ValueRef<'_>, f64)> {
    let number = |constant: ValueRef, x: ValueRef| {
        constant.constant().filter(|tensor| tensor.len() == 1 && Some(tensor.rank()) <= x.rank())?;
        constant.uniform().filter(|number| number.is_normal())
    };
    match node.kind() {
        "Mul" => node.either_order(|x, constant| Some((x, number(constant, x)?))),
        "Div" => node.operands().and_then(|[x, constant]| Some((x, number(constant, x)?.recip()))),
        _ => None,
    }
}

fn weight_of(node: NodeRef) -> i32 {
    if node.is(Traits::RESHAPES) { RESHAPE_WEIGHT } else { COPY_WEIGHT }
}

/// The operand itself, and then the tensors that it is made from.
pub(super) fn sources<'a>(
    factors: &mut Factors,
    value: ValueRef<'a>,
    layout: Layout,
    passes: Passes,
) -> Vec<Place<'a>> {
    let mut found = vec![Place { value, part: None, layout, scale: 1.0, saved: 0 }];
    let mut is_shared = false;
    for step in 0..MOST_STEPS {
        let mut place = found[step].clone();
        let Some(node) = place.value.producer() else { break };
        is_shared |= place.value.is_output() || (place.value.use_count() > 1 && !(step == 0 && passes.first_readers));
        if node.kind() == "Split" && !is_shared {
            found.extend(before_split(factors, node, &place).unwrap_or_default());
            break;
        }
        if let Some((input, factor)) = scaling(node).filter(|_| passes.scales) {
            place.value = input;
            place.scale *= factor;
        } else {
            let earlier = match rearranges(node) {
                true => factors.before(node, &place.layout),
                false if passes.repeats => before_repeat(factors, node, &place.layout),
                false => None,
            };
            let Some((input, layout)) = node.input(0).zip(earlier) else { break };
            place.value = input;
            place.layout = layout;
        }
        place.saved += if is_shared { 0 } else { weight_of(node) };
        found.push(place);
    }
    found
}

/// The result itself, and then what is made of it alone.
pub(super) fn results<'a>(factors: &mut Factors, value: ValueRef<'a>, layout: Layout) -> Vec<Place<'a>> {
    let first = Place { value, part: None, layout, scale: 1.0, saved: 0 };
    let next = |place: &Place<'a>| {
        let user = place.value.producer()?.follower().filter(|&user| rearranges(user))?;
        let layout = factors.after(user, &place.layout)?;
        Some(Place { value: user.output(0)?, layout, saved: place.saved + weight_of(user), ..place.clone() })
    };
    std::iter::successors(Some(first), next).take(MOST_STEPS).collect()
}

/// The layout of the first input of a node that only repeats it. It lacks the factors that count the copies.
fn before_repeat(factors: &mut Factors, node: NodeRef, output: &[Axis]) -> Option<Layout> {
    let input = node.input(0)?;
    let shape = input.shape()?;
    let mut layout = output.get(output.len().checked_sub(shape.len())?..)?.to_vec();
    let repeats_entries = match node.kind() {
        "Expand" | "Tile" => false,
        "Concat" if node.inputs().all(|other| other == input) => false,
        "Gather" => {
            let indices = node.input(1).filter(|indices| indices.rank() == Some(1))?.fact().ints()?;
            let copies = indices.len().checked_div(shape[node.call().axis(0).ok()?].as_size()?).filter(|&n| n > 1)?;
            indices.iter().enumerate().all(|(at, &index)| index == (at / copies) as i64).then_some(true)?
        }
        _ => return None,
    };
    for (axis, &size) in layout.iter_mut().zip(shape) {
        let whole = factors.size(axis);
        if size == 1 {
            axis.clear();
        } else if size != whole {
            let copies = whole.exact_div(size).filter(|_| node.kind() != "Expand")?;
            let halves = if repeats_entries { [size, copies] } else { [copies, size] };
            *axis = factors.reshaped(std::slice::from_ref(axis), &halves)?.swap_remove(usize::from(!repeats_entries));
        }
    }
    Some(layout)
}

/// The tensors before a Split that can be split in its stead, as packed projections can before they are cut into heads.
fn before_split<'a>(factors: &mut Factors, split: NodeRef<'a>, place: &Place<'a>) -> Option<Vec<Place<'a>>> {
    let call = (split.node().outputs().len() <= MOST_PARTS).then(|| split.call())?;
    let split_axis = call.axis(0).ok()?;
    let sizes: Vec<i64> = call.split_sizes().ok()?.into_iter().map(Dim::as_int).collect::<Option<_>>()?;
    let index = split.node().outputs().iter().position(|&output| output == Some(place.value.id()))?;
    let all_parts = factors.new_axis(sizes.iter().sum::<i64>().into());
    let mut layout = place.layout.clone();
    let own_part = std::mem::replace(layout.get_mut(split_axis)?, all_parts.clone());

    let mut found = Vec::new();
    let mut value = split.input(0)?;
    for _ in 0..MOST_STEPS {
        let Some(node) = value.producer().filter(|&node| rearranges(node) && value.use_count() == 1) else { break };
        let Some(earlier) = factors.before(node, &layout) else { break };
        value = node.input(0)?;
        layout = earlier;
        let leading = factors.leaves(&all_parts);
        let mut narrowed = factors.refined(&layout);
        let Some(axis) = narrowed.iter().position(|axis| !leading.is_empty() && axis.starts_with(&leading)) else {
            continue;
        };
        let Some(inner) = factors.size(&narrowed[axis][leading.len()..]).as_int() else { continue };
        narrowed[axis].splice(..leading.len(), own_part.iter().copied());
        let part = SplitPart { axis, sizes: sizes.iter().map(|size| size * inner).collect(), index };
        found.push(Place { value, part: Some(part), layout: narrowed, ..place.clone() });
    }
    Some(found)
}

/// A place, with the route between it and the layout that an operator has.
pub(super) struct Link<'a> {
    pub(super) place: Place<'a>,
    route: Route,
}

impl<'a> Link<'a> {
    /// The cheapest way to have an operand in a layout.
    pub(super) fn reading(factors: &Factors, sources: &[Place<'a>], layout: &[Axis]) -> Option<Self> {
        Self::cheapest(sources, |place| Route::between(factors, &place.layout, layout))
    }

    /// The cheapest way to hand over a result that comes in a layout.
    pub(super) fn giving(factors: &Factors, results: &[Place<'a>], layout: &[Axis]) -> Option<Self> {
        Self::cheapest(results, |place| Route::between(factors, layout, &place.layout))
    }

    fn cheapest(places: &[Place<'a>], route: impl Fn(&Place) -> Option<Route>) -> Option<Self> {
        let links = places.iter().filter_map(|place| Some(Self { route: route(place)?, place: place.clone() }));
        links.min_by_key(|link| (link.cost(), link.route.weight()))
    }

    /// What it adds to the graph's weight, which may be less than nothing.
    pub(super) fn cost(&self) -> i32 {
        self.route.weight() - self.place.saved
    }

    pub(super) fn read(&self, patch: &mut Patch, sizes: &Sizes, splits: &mut Splits) -> Option<Operand> {
        let value = self.place.value;
        let source = self.place.part.as_ref().map_or(value.into(), |part| splits.part(patch, value, part));
        self.route.emit(patch, sizes, source)
    }

    pub(super) fn give(&self, patch: &mut Patch, sizes: &Sizes, result: Operand) -> Option<()> {
        let result = self.route.emit(patch, sizes, result)?;
        patch.replace(self.place.value, result);
        Some(())
    }
}

/// The Splits that a patch adds, so that its operands share them with each other and with earlier patches.
pub(super) struct Splits {
    at: Position,
    added: Vec<(ValueId, SplitPart, Vec<Operand>)>,
}

impl Splits {
    pub(super) fn new(at: Position) -> Self {
        Self { at, added: Vec::new() }
    }

    fn part(&mut self, patch: &mut Patch, whole: ValueRef, part: &SplitPart) -> Operand {
        let cuts_alike = |user: &NodeRef| {
            let has_sizes =
                |sizes: Vec<Dim>| sizes.len() == part.sizes.len() && sizes.iter().zip(&part.sizes).all(|(a, b)| a == b);
            user.kind() == "Split"
                && user.input(0) == Some(whole)
                && user.call().axis(0).is_ok_and(|axis| axis == part.axis)
                && user.call().split_sizes().is_ok_and(has_sizes)
        };
        let mut existing = whole.users().take(MOST_PARTS).filter(cuts_alike).filter_map(|user| user.output(part.index));
        if let Some(output) = existing.find(|output| whole.view().module().is_visible(output.id(), self.at)) {
            return output.into();
        }
        let is_same = |(value, own, _): &&(ValueId, SplitPart, _)| {
            *value == whole.id() && own.axis == part.axis && own.sizes == part.sizes
        };
        if let Some((_, _, outputs)) = self.added.iter().find(is_same) {
            return outputs[part.index];
        }
        let outputs =
            patch.node("Split", [whole]).attr("axis", part.axis).list("split", &part.sizes).many(part.sizes.len());
        let output = outputs[part.index];
        self.added.push((whole.id(), part.clone(), outputs));
        output
    }
}
