//! MatMul and Einsum as one thing: two operands and a result, each with a label for each axis.

use surgec_analysis::{NodeRef, ValueRef};

use super::factors::{Axis, Factors, Layout};

type Label = usize;

/// A label that no letter has.
const FIRST_UNNAMED: Label = 256;

pub(super) struct Product<'a> {
    pub(super) operands: [ValueRef<'a>; 2],
    labels: [Vec<Label>; 2],
    result: Vec<Label>,
}

/// The layouts around a product.
pub(super) struct Layouts {
    pub(super) operands: [Layout; 2],
    pub(super) result: Layout,
    /// The factors that are summed over.
    pub(super) summed: Axis,
}

impl<'a> Product<'a> {
    pub(super) fn of(node: NodeRef<'a>) -> Option<Self> {
        let operands = node.operands()?;
        let ranks = [operands[0].rank()?, operands[1].rank()?];
        let (labels, result) = match node.kind() {
            "MatMul" => matrix_labels(ranks)?,
            "Einsum" => equation_labels(node.text("equation")?, ranks)?,
            _ => return None,
        };
        let is_plain = |side: usize| {
            let own = &labels[side];
            let is_sound = |(at, label)| {
                !own[..at].contains(label) && (result.contains(label) || labels[1 - side].contains(label))
            };
            own.len() == ranks[side] && own.iter().enumerate().all(is_sound)
        };
        (is_plain(0) && is_plain(1)).then_some(Self { operands, labels, result })
    }

    /// All layouts, given that of one operand. It fails where an axis may or may not broadcast.
    pub(super) fn layouts(&self, factors: &mut Factors, side: usize, given: Layout) -> Option<Layouts> {
        let mut axes: Vec<(Label, Axis)> = self.labels[side].iter().copied().zip(given.iter().cloned()).collect();
        let mut other = Layout::new();
        for (&label, &size) in self.labels[1 - side].iter().zip(self.operands[1 - side].shape()?) {
            let is_summed = !self.result.contains(&label);
            let known = axes.iter().find(|(own, _)| *own == label).map(|(_, axis)| axis.clone());
            other.push(match known {
                Some(axis) if factors.size(&axis) == size => axis,
                Some(_) if size == 1 && !is_summed => Axis::new(),
                Some(axis) if is_summed || !axis.is_empty() => return None,
                _ => {
                    let axis = factors.new_axis(size);
                    axes.retain(|(own, _)| *own != label);
                    axes.push((label, axis.clone()));
                    axis
                }
            });
        }
        let axis_of = |label: &Label| Some(axes.iter().find(|(own, _)| own == label)?.1.clone());
        let result = self.result.iter().map(axis_of).collect::<Option<_>>()?;
        let summed = axes.iter().filter(|(label, _)| !self.result.contains(label)).flat_map(|(_, axis)| axis.clone());
        let summed = summed.collect();
        Some(Layouts { operands: if side == 0 { [given, other] } else { [other, given] }, result, summed })
    }

    /// The last axis of the result that only one operand has: a matrix's rows for the first, its columns for the second.
    pub(super) fn free_axis(&self, side: usize) -> Option<usize> {
        self.result.iter().rposition(|label| !self.labels[1 - side].contains(label))
    }
}

fn matrix_labels(ranks: [usize; 2]) -> Option<([Vec<Label>; 2], Vec<Label>)> {
    let stacks = [ranks[0].checked_sub(2)?, ranks[1].checked_sub(2)?];
    let stack = stacks[0].max(stacks[1]);
    let [rows, summed, columns] = [stack, stack + 1, stack + 2];
    let labels = |own: usize, last: [Label; 2]| (stack - own..stack).chain(last).collect::<Vec<_>>();
    Some(([labels(stacks[0], [rows, summed]), labels(stacks[1], [summed, columns])], labels(stack, [rows, columns])))
}

/// Only an equation that spells out its result.
fn equation_labels(equation: &str, ranks: [usize; 2]) -> Option<([Vec<Label>; 2], Vec<Label>)> {
    let (operands, result) = equation.split_once("->")?;
    let (first, second) = operands.split_once(',')?;
    let unnamed = |term: &str, rank: usize| rank.checked_sub(term.bytes().filter(u8::is_ascii_alphabetic).count());
    let counts = [unnamed(first, ranks[0])?, unnamed(second, ranks[1])?];
    let operands = [term_labels(first, counts[0])?, term_labels(second, counts[1])?];
    Some((operands, term_labels(result, counts[0].max(counts[1]))?))
}

/// The labels of a term whose ellipsis, if it has one, stands for `unnamed` axes. Those are numbered from the last.
fn term_labels(term: &str, unnamed: usize) -> Option<Vec<Label>> {
    let named = |letters: &str| -> Option<Vec<Label>> {
        let letters = letters.bytes().filter(|&letter| letter != b' ');
        letters.map(|letter| letter.is_ascii_alphabetic().then_some(Label::from(letter))).collect()
    };
    let Some((before, after)) = term.split_once("...") else { return named(term) };
    let between = (0..unnamed).rev().map(|axis| FIRST_UNNAMED + axis).collect();
    Some([named(before)?, between, named(after)?].concat())
}
