//! Einsum, as a chain of batched matrix products.

use surgec_ir::{Array, Dim, limits, strides_of};

use super::kernel::{on_numbers, results, volume};
use super::product::{ProductLane, stacked_product};
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{MANY, common_elem, missing};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Einsum", shape)
            .since(12)
            .inputs(1..=MANY)
            .traits(Traits::PRODUCT)
            .bf16_since(28)
            .eval(on_numbers!(einsum))
            .cost(cost),
    ]
}

/// A letter by its ASCII code, or an axis of the ellipsis by its distance from the end.
type Subscript = u8;
/// One bit for each label.
type Subscripts = u128;

const _: () = assert!(limits::RANK <= b'A' as usize, "the labels of the ellipsis lie below the letters");

fn set_of(term: &[Subscript]) -> Subscripts {
    term.iter().fold(0, |set, label| set | 1 << label)
}

fn members(set: Subscripts) -> impl Iterator<Item = Subscript> {
    (0..Subscripts::BITS as Subscript).filter(move |label| set >> label & 1 == 1)
}

/// The letters before an ellipsis, and those after it if there is one.
fn letters(term: &str) -> OpResult<(&[u8], Option<&[u8]>)> {
    let (head, tail) = term.split_once("...").map_or((term, None), |(head, tail)| (head, Some(tail.as_bytes())));
    let valid = head.as_bytes().iter().chain(tail.unwrap_or_default()).all(u8::is_ascii_alphabetic);
    require!(valid, "the term {term:?} may hold only letters and one ellipsis");
    Ok((head.as_bytes(), tail))
}

fn spelled(head: &[u8], ellipsis: usize, tail: &[u8]) -> Vec<Subscript> {
    head.iter().copied().chain((0..ellipsis as Subscript).rev()).chain(tail.iter().copied()).collect()
}

/// The label of each axis of the inputs and of the output.
struct Equation {
    inputs: Vec<Vec<Subscript>>,
    output: Vec<Subscript>,
}

impl Equation {
    fn of(call: &Call) -> OpResult<Self> {
        let text = call.text("equation").ok_or_else(|| missing("equation"))?;
        let text: String = text.split_whitespace().collect();
        let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        require!(left.split(',').count() == call.input_count(), "{text:?} does not have a term for each input");
        let mut inputs = Vec::new();
        let mut ellipsis = 0;
        for (index, term) in left.split(',').enumerate() {
            let (head, tail) = letters(term)?;
            let named = head.len() + tail.map_or(0, <[u8]>::len);
            let rank = if tail.is_some() { call.rank(index)? } else { call.rank(index).unwrap_or(named) };
            let fits = rank <= limits::RANK && (rank == named || (rank > named && tail.is_some()));
            require!(fits, "the term {term:?} does not fit an input of rank {rank}");
            ellipsis = ellipsis.max(rank - named);
            inputs.push(spelled(head, rank - named, tail.unwrap_or_default()));
        }
        let note =
            |(seen, twice): (Subscripts, Subscripts), label: &Subscript| (seen | 1 << label, twice | seen & 1 << label);
        let (seen, twice) = inputs.iter().flatten().fold((0, 0), note);
        let output = match right.map(letters).transpose()? {
            Some((head, Some(tail))) => spelled(head, ellipsis, tail),
            Some((head, None)) => head.to_vec(),
            None => spelled(&[], ellipsis, &members(seen & !twice).filter(u8::is_ascii_alphabetic).collect::<Vec<_>>()),
        };
        let set = set_of(&output);
        require!(set & !seen == 0 && set.count_ones() as usize == output.len(), "{text:?} has an impossible output");
        Ok(Self { inputs, output })
    }

    /// The size of each label. Like runtimes, it lets an axis of size 1 broadcast.
    fn sizes(&self, call: &Call, mut merge: impl FnMut(Dim, Dim) -> OpResult<Dim>) -> OpResult<Vec<Dim>> {
        let mut sizes = vec![Dim::ONE; Subscripts::BITS as usize];
        for (index, term) in self.inputs.iter().enumerate() {
            let shape = call.shape(index).unwrap_or_else(|_| vec![Dim::UNKNOWN; term.len()]);
            for (axis, (&label, &size)) in term.iter().zip(&shape).enumerate() {
                let square = (0..axis).all(|other| term[other] != label || !shape[other].differs_from(size));
                require!(square, "input {index} has no diagonal, as its shape is {shape:?}");
                sizes[usize::from(label)] = merge(sizes[usize::from(label)], size)?;
            }
        }
        Ok(sizes)
    }

    /// For each input, the labels that the output or a later input has.
    fn needed_later(&self) -> Vec<Subscripts> {
        let before =
            |later: &mut Subscripts, term: &Vec<Subscript>| Some(std::mem::replace(later, *later | set_of(term)));
        let mut needed: Vec<_> = self.inputs.iter().rev().scan(set_of(&self.output), before).collect();
        needed.reverse();
        needed
    }
}

fn shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..cx.input_count())?;
    let call = Call::clone(cx);
    let equation = Equation::of(cx)?;
    let sizes = equation.sizes(&call, |a, b| Ok(cx.broadcast(&[a], &[b])?[0]))?;
    cx.set_shape(0, equation.output.iter().map(|&label| sizes[usize::from(label)]).collect::<Vec<_>>());
    Ok(())
}

/// The cost of taking the inputs from left to right. A product that sums over nothing is no matrix product.
fn cost(call: &Call) -> OpResult<Cost> {
    let equation = Equation::of(call)?;
    let sizes = equation.sizes(call, |a, b| Ok(a.broadcast(b)))?;
    let count = |set| members(set).map(|label| sizes[usize::from(label)]).product::<Dim>();
    let mut cost = Cost::FREE;
    let mut held = 0;
    for (index, (term, later)) in equation.inputs.iter().zip(equation.needed_later()).enumerate() {
        let own = set_of(term);
        let kept = held | later;
        if own & !kept != 0 {
            cost = cost + Cost::flops(count(own));
        }
        let joined = held | own & kept;
        if index > 0 {
            cost = cost + if joined & !later != 0 { Cost::macs(count(joined)) } else { Cost::flops(count(joined)) };
        }
        held = joined & later;
    }
    Ok(cost)
}

/// A tensor with a label on each axis.
struct LabelledTensor {
    array: Array,
    labels: Vec<Subscript>,
}

impl LabelledTensor {
    /// The tensor with these axes: diagonals are taken, and missing axes repeated.
    fn arranged(&self, cx: &mut Eval, labels: &[Subscript], sizes: &[usize]) -> OpResult<Array> {
        let own = strides_of(self.array.shape());
        let stride = |label: &Subscript| {
            let axes = (0..own.len()).filter(|&axis| self.labels[axis] == *label && self.array.shape()[axis] != 1);
            axes.map(|axis| own[axis] as isize).sum()
        };
        let shape: Vec<_> = labels.iter().map(|&label| sizes[usize::from(label)]).collect();
        cx.reserve(&shape)?;
        Ok(self.array.strided(0, &shape, &labels.iter().map(stride).collect::<Vec<_>>())?)
    }

    /// The product of two terms, summed over all labels but `kept`.
    fn contract<T: ProductLane>(
        &self,
        cx: &mut Eval,
        other: &Self,
        kept: Subscripts,
        sizes: &[usize],
    ) -> OpResult<Self> {
        let (left, right) = (set_of(&self.labels), set_of(&other.labels));
        let [batch, rows, inner, columns] =
            [left & right & kept, left & !right & kept, (left | right) & !kept, right & !left & kept];
        let order = |sets: [Subscripts; 3]| sets.into_iter().flat_map(members).collect::<Vec<_>>();
        let shape = |labels: &[Subscript]| labels.iter().map(|&label| sizes[usize::from(label)]).collect::<Vec<_>>();
        let folded = |sets: [Subscripts; 3]| sets.map(|set| volume(&shape(&order([set, 0, 0]))));
        let a_axes = [batch, rows, inner];
        let b_axes = [batch, inner, columns];
        let y_axes = [batch, rows, columns];
        let a = self.arranged(cx, &order(a_axes), sizes)?;
        let b = other.arranged(cx, &order(b_axes), sizes)?;
        cx.reserve(&folded(y_axes))?;
        let y =
            stacked_product::<T>((&a.values()?, &folded(a_axes)), (&b.values()?, &folded(b_axes)), &folded(y_axes))?;
        let labels = order(y_axes);
        Ok(Self { array: Array::new(&shape(&labels), y), labels })
    }
}

fn einsum<T: ProductLane>(cx: &mut Eval) -> Outputs {
    let equation = Equation::of(cx)?;
    let inputs = cx.arrays()?;
    if inputs.iter().any(|input| input.is_empty()) {
        return Ok(vec![Array::zeros(inputs[0].elem(), &cx.output_sizes(0)?).into()]);
    }
    let sizes = equation.sizes(cx, |a, b| Ok(a.broadcast(b)))?;
    let sizes: Vec<usize> = sizes.into_iter().map(Dim::as_size).collect::<Option<_>>().ok_or(OpError::Unknown)?;
    let one = || LabelledTensor { array: Array::scalar(T::from_i64(1)), labels: Vec::new() };
    let mut held = one();
    for (index, (labels, later)) in equation.inputs.iter().zip(equation.needed_later()).enumerate() {
        let mut term = LabelledTensor { array: inputs[index].clone(), labels: labels.clone() };
        let kept = set_of(&held.labels) | later;
        if set_of(labels) & !kept != 0 {
            term = term.contract::<T>(cx, &one(), kept, &sizes)?;
        }
        held = if index == 0 { term } else { held.contract::<T>(cx, &term, later, &sizes)? };
    }
    let y = held.arranged(cx, &equation.output, &sizes)?;
    results(cx, [y.values::<T>()?.into_owned()])
}
