//! Sequences of tensors.

use surgec_ir::{Array, Dim, ElemType};

use super::common::{entry_of, number, one, position, require_indices, stack};
use super::join::{joined_shape, pieces};
use crate::fact::{Container, Datum, Fact, MAX_ITEMS};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits, normal_axis};
use crate::ops::checks::{MANY, same_elem, single_entry};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("SequenceEmpty", empty).inputs(0..=0).eval(|_| Ok(vec![Datum::Sequence(Vec::new())])),
        Operator::new("SequenceConstruct", construct).inputs(1..=MANY).eval(eval_construct),
        Operator::new("SequenceLength", length).eval(|cx| one(Array::scalar(arrays_of(cx.datum(0)?)?.len() as i64))),
        Operator::new("SequenceAt", at).inputs(2..=2).traits(Traits::FALLIBLE).eval(eval_at),
        Operator::new("SequenceInsert", insert).inputs(2..=3).traits(Traits::FALLIBLE).eval(eval_insert),
        Operator::new("SequenceErase", erase).inputs(1..=2).traits(Traits::FALLIBLE).eval(eval_erase),
        Operator::new("SplitToSequence", split).inputs(1..=2).eval(eval_split),
        Operator::new("ConcatFromSequence", concat).eval(eval_concat),
    ];
    rows.map(|row| row.since(11).free()).into()
}

fn not_a_sequence() -> OpError {
    OpError::Invalid("a sequence is needed".into())
}

pub(super) fn arrays_of(datum: &Datum) -> OpResult<&[Array]> {
    if let Datum::Sequence(arrays) = datum { Ok(arrays) } else { Err(not_a_sequence()) }
}

/// What holds for every element of input 0, and each element if the length is known.
pub(super) fn items_of(cx: &Call) -> OpResult<(Fact, Option<Vec<Fact>>)> {
    match cx.input(0)?.container() {
        Some(Container::Sequence { item, items }) => Ok((item.clone(), items.clone())),
        None if cx.elem(0).is_ok() => Err(not_a_sequence()),
        _ => Ok((Fact::default(), None)),
    }
}

/// The position that an optional input gives, if it is known.
fn given_position(cx: &Call, index: usize, default: i64) -> OpResult<Option<i64>> {
    if !cx.has_input(index) {
        return Ok(Some(default));
    }
    require_indices(cx, index)?;
    Ok(single_entry(cx, index)?.as_int())
}

/// Where SequenceInsert inserts, if that is known. The end is a place too.
fn insertion_point(cx: &Call, length: usize) -> OpResult<Option<usize>> {
    let resolve = |at: i64| if at == length as i64 { Ok(length) } else { position(at, length) };
    given_position(cx, 2, length as i64)?.map(resolve).transpose()
}

/// The element that SequenceAt reads or SequenceErase removes, if that is known.
fn chosen_item(cx: &Call, length: usize) -> OpResult<Option<usize>> {
    given_position(cx, 1, -1)?.map(|at| position(at, length)).transpose()
}

fn empty(cx: &mut Infer) -> OpResult {
    cx.set(0, Fact::sequence_of(cx.elem_attr("dtype")?.or(Some(ElemType::F32)), Vec::new()));
    Ok(())
}

fn construct(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..cx.input_count())?;
    let items = (0..cx.input_count()).map(|index| cx.input(index).cloned()).collect::<OpResult<_>>()?;
    cx.set(0, Fact::sequence_of(cx.elem(0).ok(), items));
    Ok(())
}

fn eval_construct(cx: &mut Eval) -> Outputs {
    Ok(vec![Datum::Sequence(cx.arrays()?.into_iter().cloned().collect())])
}

fn length(cx: &mut Infer) -> OpResult {
    cx.set(0, Fact::tensor(ElemType::I64, []));
    if let (_, Some(items)) = items_of(cx)? {
        cx.set_contents(0, [items.len().into()]);
    }
    Ok(())
}

fn at(cx: &mut Infer) -> OpResult {
    let (item, items) = items_of(cx)?;
    let exact = match items {
        Some(mut items) => chosen_item(cx, items.len())?.map(|at| items.swap_remove(at)),
        None => None,
    };
    cx.set(0, exact.unwrap_or(item));
    Ok(())
}

fn eval_at(cx: &mut Eval) -> Outputs {
    let arrays = arrays_of(cx.datum(0)?)?;
    one(arrays[chosen_item(cx, arrays.len())?.ok_or(OpError::Unknown)?].clone())
}

fn insert(cx: &mut Infer) -> OpResult {
    let (item, items) = items_of(cx)?;
    let new = cx.input(1)?.clone();
    if let Some((own, other)) = item.elem().zip(new.elem()) {
        require!(own == other, "a sequence of {own} cannot take {other}");
    }
    let elem = item.elem().or(new.elem());
    let fact = match items {
        Some(mut items) => match insertion_point(cx, items.len())? {
            Some(at) => {
                items.insert(at, new);
                Fact::sequence_of(elem, items)
            }
            None => {
                let any = items.iter().fold(new, |any, item| any.either(item));
                Fact::sequence_of(elem, vec![any; items.len() + 1])
            }
        },
        None => Container::Sequence { item: Fact { elem, ..item.either(&new) }, items: None }.into(),
    };
    cx.set(0, fact);
    Ok(())
}

/// A copy of input 0's list.
fn owned_arrays(cx: &mut Eval) -> OpResult<Vec<Array>> {
    let arrays = arrays_of(cx.datum(0)?)?;
    cx.reserve(&[arrays.len()]).map(|_| arrays.to_vec())
}

fn eval_insert(cx: &mut Eval) -> Outputs {
    let mut arrays = owned_arrays(cx)?;
    arrays.insert(insertion_point(cx, arrays.len())?.ok_or(OpError::Unknown)?, cx.array(1)?.clone());
    Ok(vec![Datum::Sequence(arrays)])
}

fn erase(cx: &mut Infer) -> OpResult {
    let (item, mut items) = items_of(cx)?;
    if let Some(items) = &mut items {
        match chosen_item(cx, items.len())? {
            Some(at) => drop(items.remove(at)),
            None => *items = vec![item.clone(); items.len().saturating_sub(1)],
        }
    }
    cx.set(0, Container::Sequence { item, items }.into());
    Ok(())
}

fn eval_erase(cx: &mut Eval) -> Outputs {
    let mut arrays = owned_arrays(cx)?;
    arrays.remove(chosen_item(cx, arrays.len())?.ok_or(OpError::Unknown)?);
    Ok(vec![Datum::Sequence(arrays)])
}

impl Call<'_> {
    /// The size of each piece of a SplitToSequence along its axis. It is unknown if there are more than `at_most`.
    #[doc(hidden)]
    pub fn piece_sizes(&self, at_most: usize) -> OpResult<Vec<Dim>> {
        let size = self.shape(0)?[self.axis(0)?];
        if self.has_input(1) && self.rank(1)? > 0 {
            let sizes = self.contents(1)?;
            let fits =
                !sizes.iter().any(|part| part.at_most(-1)) && !size.differs_from(sizes.iter().copied().sum::<Dim>());
            require!(fits, "an axis of size {size} cannot be split into these pieces");
            return Ok(sizes);
        }
        let chunk = if self.has_input(1) { number(single_entry(self, 1)?)? } else { 1 };
        require!(chunk > 0, "the size of its pieces must be positive");
        let count = size.ceil_div(chunk).as_size().filter(|&count| count <= at_most).ok_or(OpError::Unknown)?;
        Ok((0..count).map(|at| (size - Dim::from(chunk) * at).min(chunk)).collect())
    }
}

fn drops_axis(cx: &Call) -> bool {
    !cx.has_input(1) && cx.int("keepdims") == Some(0)
}

fn split(cx: &mut Infer) -> OpResult {
    let elem = cx.input(0)?.elem();
    cx.set(0, Container::Sequence { item: Fact::of_elem(elem), items: None }.into());
    // For a scalar `split`, ONNX Runtime drops the axis if told to, and the spec does not.
    if cx.has_input(1) && cx.int("keepdims") == Some(0) && cx.rank(1)? == 0 {
        return Err(OpError::Unknown);
    }
    let shape = cx.shape(0)?;
    let axis = cx.axis(0)?;
    let drops = drops_axis(cx);
    let piece = |size: Dim| {
        let mut shape = shape.clone();
        shape.splice(axis..=axis, (!drops).then_some(size));
        Fact::tensor(elem, shape)
    };
    let item = piece(if cx.has_input(1) { Dim::UNKNOWN } else { Dim::ONE });
    cx.set(0, Container::Sequence { item, items: None }.into());
    let items = cx.piece_sizes(MAX_ITEMS)?.into_iter().map(piece).collect();
    cx.set(0, Fact::sequence_of(elem, items));
    Ok(())
}

fn eval_split(cx: &mut Eval) -> Outputs {
    /// What keeping one more array costs, in elements.
    const OVERHEAD: usize = 16;
    let (array, axis) = (cx.array(0)?, cx.axis(0)?);
    let size = cx.reserve(&[array.shape()[axis]])?;
    cx.reserve(array.shape())?;
    let sizes = cx.piece_sizes(size)?;
    cx.reserve(&[sizes.len(), OVERHEAD])?;
    let arrays = match drops_axis(cx) {
        true => (0..size).map(|at| entry_of(array, axis, at)).collect(),
        false => pieces(array, axis, &sizes),
    };
    Ok(vec![Datum::Sequence(arrays?)])
}

fn concat(cx: &mut Infer) -> OpResult {
    let (item, items) = items_of(cx)?;
    let axis = cx.required_int("axis")?;
    let stacks = cx.flag("new_axis");
    cx.set_elem(0, item.elem());
    let widen = |fact: &Fact| match fact.shape().filter(|_| stacks) {
        Some(shape) => {
            let mut shape = shape.to_vec();
            shape.insert(normal_axis(axis, shape.len() + 1)?, Dim::ONE);
            Ok(Fact::tensor(fact.elem(), shape))
        }
        None => Ok(fact.clone()),
    };
    // An unknown number of elements is like one of them and one of unknown shape.
    let parts = items.unwrap_or_else(|| vec![item, Fact::default()]);
    require!(!parts.is_empty(), "the sequence is empty");
    let shape = joined_shape(cx, &parts.iter().map(widen).collect::<OpResult<Vec<_>>>()?, axis)?;
    cx.set_shape(0, shape);
    Ok(())
}

fn eval_concat(cx: &mut Eval) -> Outputs {
    let arrays = arrays_of(cx.datum(0)?)?;
    let axis = cx.required_int("axis")?;
    require!(!arrays.is_empty(), "the sequence is empty");
    if cx.flag("new_axis") {
        return one(stack(cx, arrays, axis)?);
    }
    cx.reserve(&[arrays.iter().map(Array::len).sum()])?;
    one(Array::concat(&arrays.iter().collect::<Vec<_>>(), normal_axis(axis, arrays[0].rank())?)?)
}
