//! The same operator, with attributes or ranks that the target takes.

use surgec_analysis::{Expansion, OpResult};

use super::repair::{Case, Repair};
use crate::framework::{Operand, Patch};

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "unused-statistics",
            "outputs after the first that nothing reads are left out",
            "LayerNormalization MaxPool",
            first_output,
        ),
        Repair::patching("sorted-top-k", "a TopK that may give any order may give the sorted one", "TopK", sorted),
        Repair::patching(
            "time-first-recurrence",
            "a batch-first LSTM, GRU or RNN is a time-first one between Transposes",
            "GRU LSTM RNN",
            time_first,
        ),
        Repair::expanding("lower-case-einsum", "an Einsum's labels are renamed to lower case", "Einsum", lower_case),
        Repair::expanding(
            "search-in-matrix",
            "ArgMax of a vector is that of a matrix with one row",
            "ArgMax ArgMin",
            in_matrix,
        ),
        Repair::expanding(
            "product-of-matrices",
            "a MatMul with a vector is one with a matrix of one row or column",
            "MatMul",
            of_matrices,
        ),
    ]
}

fn first_output(Case { node, .. }: Case) -> Option<Patch> {
    node.require(
        node.outputs().count() > 1 && node.outputs().skip(1).all(|output| output.use_count() == 0),
        "it has no other output, or one is in use",
    )?;
    let mut patch = Patch::new(node);
    let result = patch.copy(node).one();
    patch.finish(result)
}

fn sorted(Case { node, .. }: Case) -> Option<Patch> {
    node.require(node.int("sorted") == Some(0), "it sorts already")?;
    let mut patch = Patch::new(node);
    let results = patch.copy(node).without("sorted").many(2);
    patch.finish_all(node, results)
}

fn time_first(Case { node, .. }: Case) -> Option<Patch> {
    node.require(node.flag("layout"), "time is its first axis already")?;
    let mut patch = Patch::new(node);
    let mut inputs: Vec<Option<Operand>> = node.node().inputs().iter().map(|input| input.map(Operand::from)).collect();
    // The data, and the initial states.
    for (_, input) in inputs.iter_mut().enumerate().filter(|(index, _)| matches!(index, 0 | 5 | 6)) {
        *input = input.map(|input| patch.node("Transpose", [input]).attr("perm", [1, 0, 2]).one());
    }
    let wanted: Vec<bool> = node.node().outputs().iter().map(Option::is_some).collect();
    let copy = inputs.into_iter().enumerate().fold(patch.copy(node), |copy, (index, input)| copy.input(index, input));
    let mut results = copy.without("layout").some(wanted.clone());
    for (index, result) in results.iter_mut().enumerate().filter(|(index, _)| wanted[*index]) {
        let perm: &[i64] = if index == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] };
        *result = patch.node("Transpose", [*result]).attr("perm", perm).one();
    }
    patch.finish_all(node, results)
}

fn lower_case(e: &Expansion) -> OpResult {
    let equation = e.text("equation").unwrap_or_default();
    let mut labels: Vec<char> = equation.chars().filter(char::is_ascii_alphabetic).collect();
    labels.sort_unstable();
    labels.dedup();
    e.only_if(labels.len() <= 26 && labels.iter().any(char::is_ascii_uppercase), "renaming its labels does not help")?;
    let is_ordered = equation.contains("->") || labels.iter().all(char::is_ascii_uppercase);
    e.only_if(is_ordered, "runtimes sort labels of mixed case in different ways")?;
    let renamed: String =
        equation.chars().map(|own| labels.binary_search(&own).map_or(own, |at| char::from(b'a' + at as u8))).collect();
    let others: Vec<_> = (1..e.input_count()).filter_map(|index| e.optional(index)).collect();
    e.give(0, e.term(0)?.apply("Einsum", &others, &[("equation", renamed.as_str().into())]))
}

fn in_matrix(e: &Expansion) -> OpResult {
    e.only_if(e.rank(0)? == 1, "its input is no vector")?;
    let mut attributes = e.attributes_but(&[]);
    attributes.set("axis", 1);
    let kind = if e.kind() == "ArgMax" { "ArgMax" } else { "ArgMin" };
    e.give(0, e.node(kind, &[Some(e.term(0)?.unsqueeze(&[0]))], attributes).squeeze(&[0]))
}

fn of_matrices(e: &Expansion) -> OpResult {
    let (a, b) = (e.term(0)?, e.term(1)?);
    match (a.rank()?, b.rank()?) {
        (1, 2..) => e.give(0, a.unsqueeze(&[0]).binary("MatMul", b).squeeze(&[-2])),
        (_, rank) => {
            e.only_if(rank == 1, "neither input is a vector")?;
            e.give(0, a.binary("MatMul", b.unsqueeze(&[1])).squeeze(&[-1]))
        }
    }
}
