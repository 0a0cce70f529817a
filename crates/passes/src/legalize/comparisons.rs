//! Operators that place elements by index, as a comparison of each index with each place.

use surgec_analysis::{Expansion, OpError, OpResult, Term, normal_axis};
use surgec_ir::{Dim, ElemType};

use super::repair::Repair;

/// A scatter of fixed sizes that would compare more pairs stays one.
const MOST_PAIRS: i64 = 1 << 28;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding(
            "scatter-by-comparison",
            "a ScatterElements that reduces is a reduction, for each place, of the updates that name it",
            "ScatterElements",
            scatter,
        )
        .rounding()
        .costing("its work grows with the number of updates times the length of the axis"),
        Repair::expanding("one-hot-by-comparison", "OneHot(i) = Where(i == Range(depth), on, off)", "OneHot", one_hot),
    ]
}

/// Whether each index names each of `length` places, which lie along a new axis of the result.
fn hits<'a>(indices: Term<'a>, length: Term<'a>, axis: usize) -> OpResult<Term<'a>> {
    let later: Vec<i64> = (1..=(indices.rank()? - axis) as i64).collect();
    let places = length.count_up().unsqueeze(&later);
    let indices = indices.cast(ElemType::I64).unsqueeze(&[axis as i64]);
    // A negative index counts from the end.
    Ok((indices + length).where_(indices.binary("Less", 0.0), indices).binary("Equal", places))
}

fn scatter(e: &Expansion) -> OpResult {
    let (data, indices, updates) = (e.term(0)?, e.term(1)?, e.term(2)?);
    let axis = e.axis(0)?;
    let mut others = e.shape(0)?.into_iter().zip(e.shape(1)?).enumerate().filter(|&(at, _)| at != axis);
    e.only_if(others.all(|(_, (own, given))| own == given), "its indices may cover only a part of the data")?;
    let pairs: Dim = e.count(1)? * data.dim(axis as i64)?;
    e.only_if(!pairs.at_least(MOST_PAIRS), "it would compare too many pairs")?;
    let own = data.unsqueeze(&[axis as i64]);
    let (reduce, combine, neutral) = match e.text("reduction") {
        Some("add") => ("ReduceSum", "Add", data.number(0.0)),
        Some("mul") => ("ReduceProd", "Mul", data.number(1.0)),
        Some("max") => ("ReduceMax", "Max", own),
        Some("min") => ("ReduceMin", "Min", own),
        _ => return Err(OpError::Unsupported("it does not reduce".into())),
    };
    e.only_if(data.elem() != ElemType::Bool, "it is on booleans")?;
    // The updates lie along `axis`, and the places along the next.
    let hits = hits(indices, data.size(axis as i64), axis + 1)?;
    let named = updates.unsqueeze(&[axis as i64 + 1]).where_(hits, neutral);
    e.give(0, data.binary(combine, named.reduce(reduce, &[axis as i64], false)))
}

fn one_hot(e: &Expansion) -> OpResult {
    let axis = normal_axis(e.int("axis").unwrap_or(-1), e.rank(0)? + 1)?;
    let depth = e.term(1)?.cast(ElemType::I64).reshape(&[1]);
    let values = e.term(2)?.reshape(&[2]);
    e.give(0, values.slice(0, 1, 2).where_(hits(e.term(0)?, depth, axis)?, values.slice(0, 0, 1)))
}
