//! Einsum as a chain of matrix products.

use surgec_analysis::{Expansion, OpError, OpResult, Term};
use surgec_ir::Dim;

use crate::legalize::repair::Repair;

pub(super) fn repairs() -> Vec<Repair> {
    let summary = "an Einsum is Transposes, sums and MatMuls";
    vec![Repair::expanding("einsum-as-products", summary, "Einsum", einsum).if_missing().rounding()]
}

/// A letter by its ASCII code, or an axis of the ellipsis by its distance from the end.
type AxisLabel = u8;

/// A value with a label for each axis.
struct Labelled<'a> {
    value: Term<'a>,
    labels: Vec<AxisLabel>,
}

impl<'a> Labelled<'a> {
    /// Sums over the axes that are not needed.
    fn keeping(self, is_needed: impl Fn(AxisLabel) -> bool) -> Self {
        let summed: Vec<i64> =
            (0..).zip(&self.labels).filter(|(_, label)| !is_needed(**label)).map(|pair| pair.0).collect();
        let value = if summed.is_empty() { self.value } else { self.value.reduce("ReduceSum", &summed, false) };
        Self { value, labels: self.labels.into_iter().filter(|&label| is_needed(label)).collect() }
    }

    /// The value with its axes in this order, and one of size 1 for each label that it lacks.
    fn arranged(&self, order: &[Option<AxisLabel>]) -> Term<'a> {
        let place = |label: &Option<AxisLabel>| self.labels.iter().position(|&own| Some(own) == *label);
        let perm: Vec<usize> = order.iter().filter_map(place).collect();
        let added: Vec<i64> = (0..).zip(order).filter(|(_, label)| place(label).is_none()).map(|pair| pair.0).collect();
        self.value.transpose(&perm).unsqueeze(&added)
    }

    fn dim(&self, label: AxisLabel) -> OpResult<Dim> {
        self.value.dim(self.labels.iter().position(|&own| own == label).ok_or(OpError::Unknown)? as i64)
    }
}

fn labels_of(term: &str, ellipsis: usize) -> Vec<AxisLabel> {
    match term.split_once("...") {
        Some((head, tail)) => head.bytes().chain((0..ellipsis as AxisLabel).rev()).chain(tail.bytes()).collect(),
        None => term.bytes().collect(),
    }
}

fn einsum(e: &Expansion) -> OpResult {
    let equation: String = e.text("equation").unwrap_or_default().split_whitespace().collect();
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let mut operands = Vec::new();
    let mut ellipsis = 0;
    for (index, term) in left.split(',').enumerate() {
        let unnamed = e.rank(index)?.saturating_sub(labels_of(term, 0).len());
        let labels = labels_of(term, unnamed);
        e.only_if((1..labels.len()).all(|at| !labels[..at].contains(&labels[at])), "it takes a diagonal")?;
        ellipsis = ellipsis.max(unnamed);
        operands.push(Labelled { value: e.term(index)?, labels });
    }
    let output = match right {
        Some(term) => labels_of(term, ellipsis),
        None => {
            let is_single = |letter: &u8| left.bytes().filter(|own| own == letter).count() == 1;
            let mut letters: Vec<u8> = left.bytes().filter(u8::is_ascii_alphabetic).filter(is_single).collect();
            letters.sort_unstable();
            let is_one_case = letters.iter().all(u8::is_ascii_lowercase) || letters.iter().all(u8::is_ascii_uppercase);
            e.only_if(is_one_case, "runtimes sort labels of mixed case in different ways")?;
            [labels_of("...", ellipsis), letters].concat()
        }
    };
    operands.reverse();
    let mut result = operands.pop().ok_or(OpError::Unknown)?;
    while let Some(next) = operands.pop() {
        let is_needed = |label| output.contains(&label) || operands.iter().any(|later| later.labels.contains(&label));
        let first = result.keeping(|label| is_needed(label) || next.labels.contains(&label));
        let second = next.keeping(|label| is_needed(label) || first.labels.contains(&label));
        result = product(e, &first, &second, is_needed)?;
    }
    let order: Vec<Option<AxisLabel>> = output.iter().copied().map(Some).collect();
    e.give(0, result.keeping(|label| output.contains(&label)).arranged(&order))
}

/// The product of two operands, summed over the labels that they share and nothing later needs. One free axis of each
/// makes the matrices, and all other axes broadcast, so that no size has to be computed.
fn product<'a>(
    e: &Expansion,
    first: &Labelled<'a>,
    second: &Labelled<'a>,
    is_needed: impl Fn(AxisLabel) -> bool,
) -> OpResult<Labelled<'a>> {
    let summed: Vec<AxisLabel> = first.labels.iter().copied().filter(|&label| !is_needed(label)).collect();
    let only_in = |own: &Labelled, other: &Labelled| -> Vec<AxisLabel> {
        own.labels.iter().copied().filter(|label| !other.labels.contains(label)).collect()
    };
    let mut outer = [first.labels.clone(), only_in(second, first)].concat();
    if summed.is_empty() {
        let order: Vec<Option<AxisLabel>> = outer.iter().copied().map(Some).collect();
        return Ok(Labelled { value: first.arranged(&order) * second.arranged(&order), labels: outer });
    }
    let rows = only_in(first, second).pop();
    let columns = only_in(second, first).pop();
    outer.retain(|&label| is_needed(label) && ![rows, columns].contains(&Some(label)));
    let mut length = Dim::ONE;
    for &label in &summed {
        let (own, other) = (first.dim(label)?, second.dim(label)?);
        e.only_if(own == other || (own != 1 && other != 1), "a summed axis broadcasts")?;
        length = length * own;
    }
    let matrix = |operand: &Labelled<'a>, free: Option<AxisLabel>| -> OpResult<Term<'a>> {
        let order: Vec<_> =
            outer.iter().copied().map(Some).chain([free]).chain(summed.iter().copied().map(Some)).collect();
        let arranged = operand.arranged(&order);
        if summed.len() == 1 {
            return Ok(arranged);
        }
        let length = length.as_int().filter(|&length| length > 0).ok_or(OpError::Unknown)?;
        Ok(arranged.reshape(&[vec![0; outer.len() + 1], vec![length]].concat()))
    };
    let last = outer.len() + 1;
    let value = matrix(first, rows)?.binary("MatMul", matrix(second, columns)?.move_axis(last, last - 1)?);
    let unit_axes: Vec<i64> = [(rows, last - 1), (columns, last)]
        .into_iter()
        .filter_map(|(label, axis)| label.is_none().then_some(axis as i64))
        .collect();
    let value = if unit_axes.is_empty() { value } else { value.squeeze(&unit_axes) };
    Ok(Labelled { value, labels: outer.iter().copied().chain(rows).chain(columns).collect() })
}
