//! What is picked by a mask and then put back, summed or counted needs no NonZero, and so no size that depends on data.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits, ValueRef, normal_axis};
use surgec_ir::{Dim, ElemType, Tensor, ValueId};

use super::repair::{Case, Repair};
use crate::framework::{Operand, Patch};
use crate::matching::rearranges;

/// How many nodes may lie between picking elements and using them.
const MOST_NODES: usize = 64;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching("masked-update", "x[m] = f(y[m]) is Where(m, f(y), x)", "ScatterND", update).preventive(),
        Repair::patching("masked-sum", "the sum of x[m] is that of Where(m, x, 0)", "ReduceSum ReduceMean", sum)
            .preventive()
            .rounding(),
        Repair::patching("masked-count", "the length of NonZero(m) is the sum of m", "Shape Size", count).preventive(),
    ]
}

/// The places at which a mask holds, as a NonZero finds them.
#[derive(Clone, Copy)]
struct Selection<'a> {
    nonzero: NodeRef<'a>,
    mask: ValueRef<'a>,
    shape: &'a [Dim],
    count: Dim,
}

impl<'a> Selection<'a> {
    fn new(nonzero: NodeRef<'a>) -> Option<Self> {
        let mask = nonzero.input(0)?;
        let shape = mask.shape().filter(|shape| !shape.is_empty())?;
        Some(Self { nonzero, mask, shape, count: *nonzero.output(0)?.shape()?.last()? })
    }

    /// The selection whose places these indices list: as tuples, or as plain numbers if the mask is a vector.
    fn listed_by(indices: ValueRef<'a>, as_tuples: bool) -> Option<Self> {
        let source =
            std::iter::successors(Some(indices), |value| value.producer().filter(|&own| rearranges(own))?.input(0));
        let selection = Self::new(source.take(MOST_NODES).last()?.made_by("NonZero")?)?;
        let is_transposed = || {
            let transpose = indices.made_by("Transpose").filter(|own| own.input(0) == selection.nonzero.output(0));
            transpose.is_some_and(|transpose| transpose.call().permutation().is_ok_and(|order| order[..] == [1, 0]))
        };
        let fits = match (selection.shape.len(), as_tuples) {
            (1, true) => indices.shape()? == [selection.count, Dim::ONE],
            (1, false) => indices.shape()? == [selection.count],
            _ => as_tuples && is_transposed(),
        };
        fits.then_some(selection)
    }

    /// The selection by which a node picks from its first input.
    fn picked_by(node: NodeRef<'a>) -> Option<Self> {
        let as_tuples = match node.kind() {
            "GatherND" if !node.flag("batch_dims") => true,
            "Gather" if node.call().axis(0).ok()? == 0 => false,
            _ => return None,
        };
        Self::listed_by(node.input(1)?, as_tuples).filter(|selection| selection.covers(node.input(0)))
    }

    /// The selection from which a value is computed element by element.
    fn behind(value: ValueRef<'a>) -> Option<Self> {
        let count = *value.shape()?.first().filter(|count| count.as_int().is_none())?;
        let earlier = |node: &NodeRef<'a>| {
            let mut inputs = node.inputs().filter(|_| node.is(Traits::ELEMENTWISE));
            inputs.find(|input| input.shape().and_then(<[_]>::first) == Some(&count))?.producer()
        };
        Self::picked_by(std::iter::successors(value.producer(), earlier).take(MOST_NODES).last()?)
    }

    /// Whether the mask has an entry for each place on the first axes of a tensor.
    fn covers(self, data: Option<ValueRef>) -> bool {
        data.and_then(ValueRef::shape).is_some_and(|shape| shape.starts_with(self.shape))
    }

    fn is_refused(self, case: Case) -> bool {
        !case.target.own_refusals(self.nonzero).is_empty()
    }

    /// The mask as booleans, with this many further axes.
    fn truths(self, patch: &mut Patch, further: usize) -> Operand {
        let truths = match self.mask.elem() {
            Some(ElemType::Bool) => self.mask.into(),
            _ => cast(patch, self.mask.into(), ElemType::Bool),
        };
        let axes: Vec<i64> = (self.shape.len()..self.shape.len() + further).map(|axis| axis as i64).collect();
        if axes.is_empty() { truths } else { patch.node("Unsqueeze", [truths]).list("axes", &axes).one() }
    }

    /// The mask as a vector of ones and zeros.
    fn ones(self, patch: &mut Patch, elem: ElemType) -> Operand {
        let truths = self.truths(patch, 0);
        let ones = cast(patch, truths, elem);
        patch.op("Reshape", (ones, Tensor::vector(&[-1i64])))
    }

    /// How often the mask holds, as a scalar.
    fn counted(self, patch: &mut Patch, elem: ElemType) -> Operand {
        let ones = self.ones(patch, ElemType::I64);
        let count = patch.node("ReduceSum", [ones]).attr("keepdims", false).one();
        if elem == ElemType::I64 { count } else { cast(patch, count, elem) }
    }
}

fn cast(patch: &mut Patch, operand: Operand, to: ElemType) -> Operand {
    patch.node("Cast", [operand]).attr("to", to).one()
}

/// Computes at every place of the mask what the graph computes only at the selected ones.
struct Everywhere<'a> {
    selection: Selection<'a>,
    /// Of the selected values: one axis for the places, and those after the mask's.
    rank: usize,
    /// Whether the result may be smaller than the data, since it is broadcast afterwards.
    may_broadcast: bool,
    done: FxHashMap<ValueId, Operand>,
}

impl<'a> Everywhere<'a> {
    fn compute(&mut self, patch: &mut Patch, value: ValueRef<'a>, depth: usize) -> Option<Operand> {
        let shape = value.shape()?;
        if shape.len() < self.rank || shape.first()? == &1 {
            let is_for_all =
                !shape.iter().any(|dim| dim.symbols().iter().any(|s| self.selection.count.symbols().contains(s)));
            return is_for_all.then(|| value.into());
        }
        if let Some(&done) = self.done.get(&value.id()) {
            return Some(done);
        }
        let node =
            value.producer().filter(|_| shape[0] == self.selection.count && depth.max(self.done.len()) < MOST_NODES)?;
        let result = match node.kind() {
            "Gather" | "GatherND" => {
                Selection::picked_by(node).filter(|own| own.mask == self.selection.mask).and(node.input(0))?.into()
            }
            "Expand" if self.may_broadcast => self.compute(patch, node.input(0)?, depth + 1)?,
            "ConstantOfShape" if self.may_broadcast => {
                patch.operand(node.tensor("value").map_or(Some(Tensor::scalar(0f32)), |own| own.reshaped(&[]).ok())?)
            }
            _ => {
                let is_float = value.elem().is_some_and(ElemType::is_float);
                node.require(node.is(Traits::ELEMENTWISE), "it mixes the selected elements")?;
                node.require(is_float || !node.is(Traits::FALLIBLE), "it may fail on an element that is not selected")?;
                let inputs: Option<Vec<_>> = node.inputs().map(|input| self.compute(patch, input, depth + 1)).collect();
                inputs?.into_iter().enumerate().fold(patch.copy(node), |copy, (at, own)| copy.input(at, own)).one()
            }
        };
        self.done.insert(value.id(), result);
        Some(result)
    }
}

fn update(case: Case) -> Option<Patch> {
    let node = case.node;
    let [data, indices, updates] = node.operands()?;
    let selection = Selection::listed_by(indices, true).filter(|selection| selection.is_refused(case))?;
    node.require(node.text("reduction").is_none_or(|own| own == "none"), "it reduces")?;
    node.require(selection.covers(Some(data)), "the mask may not have the data's shape")?;
    let further = data.rank()? - selection.shape.len();
    let mut everywhere = Everywhere { selection, rank: further + 1, may_broadcast: true, done: FxHashMap::default() };
    let mut patch = Patch::new(node);
    let values = match everywhere.compute(&mut patch, updates, 0) {
        Some(values) => values,
        None => {
            patch = Patch::new(node);
            dealt_out(&mut patch, node, selection, updates)?
        }
    };
    let truths = selection.truths(&mut patch, further);
    if data.elem() != Some(ElemType::Bool) {
        let result = patch.op("Where", (truths, values, data));
        return patch.finish(result);
    }
    // ONNX Runtime has no Where of booleans.
    let updated = patch.op("And", [truths, values]);
    let elsewhere = patch.op("Not", [truths]);
    let kept = patch.op("And", (elsewhere, data));
    let result = patch.op("Or", [updated, kept]);
    patch.finish(result)
}

/// The rows of a list at the places of the mask, in order, as `masked_scatter` deals them out.
fn dealt_out(patch: &mut Patch, scatter: NodeRef, selection: Selection, updates: ValueRef) -> Option<Operand> {
    let is_head = |slice: &NodeRef| {
        slice.call().slices().is_ok_and(|all| all.iter().all(|own| own.axis == 0 && own.start == 0 && own.step == 1))
    };
    let list = updates.made_by("Slice").filter(is_head).and_then(|slice| slice.input(0)).unwrap_or(updates);
    let facts = scatter.view().facts();
    let is_fixed = list.shape()?.iter().flat_map(|dim| dim.symbols()).all(|&symbol| facts.is_input_size(symbol));
    scatter.require(is_fixed, "the size of its updates depends on the data")?;
    scatter.require(scatter.opset() >= 14, "a Reshape to an empty shape needs opset 14")?;
    let ones = selection.ones(patch, ElemType::I32);
    let ordinals = patch.op("CumSum", (ones, Tensor::scalar(0i64)));
    let shape = patch.op("Shape", [selection.mask]);
    let ordinals = patch.node("Reshape", [ordinals, shape]).attr("allowzero", true).one();
    // Row 0 is for the places before the first selected one.
    let pads: Vec<i64> = (0..2 * list.rank()?).map(|at| i64::from(at == 0)).collect();
    let padded = patch.op("Pad", (list, Tensor::vector(&pads)));
    Some(patch.op("Gather", [padded, ordinals]))
}

fn sum(case: Case) -> Option<Patch> {
    let node = case.node;
    let picked = node.input(0)?;
    let selection = Selection::behind(picked).filter(|selection| selection.is_refused(case))?;
    let (rank, elem) = (picked.rank()?, picked.elem()?);
    let axes = match node.call().ints_from("axes", 1).ok()?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes.iter().map(|&axis| Some(normal_axis(axis, rank).ok()? as i64)).collect::<Option<_>>()?,
        None if node.flag("noop_with_empty_axes") => Vec::new(),
        None => Vec::from_iter(0..rank as i64),
    };
    node.require(axes.contains(&0), "it keeps the selected elements apart")?;
    let is_mean = node.kind() == "ReduceMean";
    node.require(!is_mean || elem.is_float(), "it is a mean of integers")?;

    let mut patch = Patch::new(node);
    let mut everywhere = Everywhere { selection, rank, may_broadcast: false, done: FxHashMap::default() };
    let values = everywhere.compute(&mut patch, picked, 0)?;
    let truths = selection.truths(&mut patch, rank - 1);
    let mut result = patch.op("Where", (truths, values, Tensor::scalar(0f32).cast(elem).ok()?));
    // The sum and the count may pass the range of a narrow type where their quotient does not.
    let wide = if is_mean && elem.bits() < 32 { ElemType::F32 } else { elem };
    if wide != elem {
        result = cast(&mut patch, result, wide);
    }
    let places = selection.shape.len() as i64;
    let inner = axes.iter().copied().filter(|&axis| axis > 0);
    let summed: Vec<i64> = (0..places).chain(inner.clone().map(|axis| axis + places - 1)).collect();
    result = patch.node("ReduceSum", [result]).list("axes", &summed).attr("keepdims", false).one();
    if is_mean {
        let row: Dim = inner.map(|axis| picked.shape().map_or(Dim::UNKNOWN, |shape| shape[axis as usize])).product();
        let row = row.as_int().or_else(|| node.decline("it also averages over a dynamic axis"))?;
        let count = selection.counted(&mut patch, wide);
        let count = patch.op("Mul", (count, Tensor::scalar(row).cast(wide).ok()?));
        result = patch.op("Div", [result, count]);
    }
    if wide != elem {
        result = cast(&mut patch, result, elem);
    }
    if node.int("keepdims") != Some(0) {
        result = patch.node("Unsqueeze", [result]).list("axes", &axes).one();
    }
    patch.finish(result)
}

/// The operand from which a node's result has its length, if the node only passes places or picked elements on.
fn places_read_by(node: NodeRef<'_>) -> Option<ValueRef<'_>> {
    match node.kind() {
        "Gather" | "GatherND" => node.input(1),
        _ => node.input(0).filter(|_| rearranges(node)),
    }
}

/// Whether nothing but the shapes of a value, and of what is picked with it, is read.
fn is_only_measured(value: ValueRef, depth: usize) -> bool {
    let passes_on = |user: NodeRef| {
        let is_measured = |result: ValueRef| depth < MOST_NODES && is_only_measured(result, depth + 1);
        places_read_by(user) == Some(value) && user.outputs().all(is_measured)
    };
    !value.is_output() && value.users().all(|user| matches!(user.kind(), "Shape" | "Size") || passes_on(user))
}

fn count(case: Case) -> Option<Patch> {
    let node = case.node;
    let sources = std::iter::successors(node.input(0), |value| places_read_by(value.producer()?));
    let nonzero = sources.take(MOST_NODES).last()?.made_by("NonZero")?;
    let selection = Selection::new(nonzero).filter(|selection| selection.is_refused(case))?;
    node.require(is_only_measured(nonzero.output(0)?, 0), "the places are needed too")?;
    let entries = node.output(0)?.fact().contents()?;
    let split = |&entry: &Dim| match entry.as_int() {
        Some(size) => Some((0, size)),
        None => Some((entry.exact_div(selection.count)?.as_int()?, 0)),
    };
    let (factors, offsets): (Vec<i64>, Vec<i64>) = entries.iter().map(split).collect::<Option<_>>()?;
    let sizes = node.output(0)?.fact().sizes()?;
    let mut patch = Patch::new(node);
    let count = selection.counted(&mut patch, ElemType::I64);
    let scaled = patch.op("Mul", (count, Tensor::vector(&factors).reshaped(&sizes).ok()?));
    let result = patch.op("Add", (scaled, Tensor::vector(&offsets).reshaped(&sizes).ok()?));
    patch.finish(result)
}
