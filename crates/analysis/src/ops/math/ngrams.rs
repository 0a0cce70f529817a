//! `TfIdfVectorizer`.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, ElemType, element_count};

use super::lanes::output;
use super::strings::texts;
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs};
use crate::ops::costs::per_input;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![Operator::new("TfIdfVectorizer", shape).since(9).cost(per_input::<1>).eval(vectorize)]
}

/// The output column of each n-gram in the pool.
fn columns<'a>(cx: &'a Call) -> &'a [i64] {
    cx.ints("ngram_indexes").unwrap_or_default()
}

fn shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::F32);
    require!(columns(cx).iter().min() >= Some(&0), "`ngram_indexes` must not be empty or hold a negative number");
    let width = Dim::from(columns(cx).iter().copied().max().unwrap_or(0)) + 1;
    match cx.shape(0)?[..] {
        [] | [_] => cx.set_shape(0, [width]),
        [rows, _] => cx.set_shape(0, [rows, width]),
        _ => return Err(OpError::Invalid("its input has more than two axes".into())),
    }
    Ok(())
}

/// The column of each n-gram of the pool, which holds the 1-grams, then the 2-grams, and so on.
fn index_pool<'a, T: Hash + Eq>(cx: &Call, pool: &'a [T]) -> OpResult<FxHashMap<Vec<&'a T>, usize>> {
    let invalid = || OpError::Invalid("`ngram_counts` and `ngram_indexes` do not describe the pool".into());
    let starts = cx.ints("ngram_counts").unwrap_or_default().iter().map(|&start| start as usize);
    let mut index = FxHashMap::default();
    let mut columns = columns(cx).iter();
    for (length, (start, end)) in (1..).zip(starts.clone().zip(starts.skip(1).chain([pool.len()]))) {
        for gram in pool.get(start..end).ok_or_else(invalid)?.chunks_exact(length) {
            index.insert(gram.iter().collect(), *columns.next().ok_or_else(invalid)? as usize);
        }
    }
    Ok(index)
}

/// How often each n-gram of the pool occurs in each row of tokens.
fn count<T: Hash + Eq>(cx: &mut Eval, tokens: &[T], pool: &[T]) -> OpResult<Vec<f32>> {
    let index = index_pool(cx, pool)?;
    let shape = cx.output_sizes(0)?;
    let (shortest, longest) = (cx.required_int("min_gram_length")?, cx.required_int("max_gram_length")?);
    let skips = cx.required_int("max_skip_count")?;
    require!(1 <= shortest && shortest <= longest && skips >= 0, "its lengths or its skip count are out of range");
    let row_length = cx.array(0)?.shape().last().copied().unwrap_or(1).max(1);
    let longest = (longest as usize).min(index.keys().map(Vec::len).max().unwrap_or(0));
    let widest = (skips as usize + 1).min(row_length);
    cx.spend(element_count(&[tokens.len(), widest, longest, longest]).ok_or(OpError::OverBudget)? as u64)?;
    let mut counts = vec![0.0; element_count(&shape).unwrap_or(0)];
    for (row, counts) in tokens.chunks_exact(row_length).zip(counts.chunks_exact_mut(shape[shape.len() - 1])) {
        for (start, stride) in (0..row_length).flat_map(|start| (1..=widest).map(move |stride| (start, stride))) {
            let gram: Vec<&T> = row[start..].iter().step_by(stride).take(longest).collect();
            // A single token counts once, whatever the stride.
            let lengths = (shortest as usize).max(stride.min(2))..=gram.len();
            lengths.filter_map(|length| index.get(&gram[..length])).for_each(|&column| counts[column] += 1.0);
        }
    }
    Ok(counts)
}

fn vectorize(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let attributes = cx.attributes;
    let mut counts = match attributes.texts("pool_strings") {
        Some(pool) => count(cx, texts(array)?, pool)?,
        None => count(cx, &array.values()?, attributes.ints("pool_int64s").unwrap_or_default())?,
    };
    match cx.text("mode") {
        Some("TF") => return output(cx, counts),
        Some("IDF") => counts.iter_mut().for_each(|count| *count = count.min(1.0)),
        Some("TFIDF") => {}
        _ => return Err(OpError::Invalid("`mode` must be \"TF\", \"IDF\" or \"TFIDF\"".into())),
    }
    if let Some(weights) = cx.floats("weights").filter(|weights| !weights.is_empty()) {
        // The spec weighs by the position in the pool, and runtimes by the column.
        let agree = |(position, &column): (usize, &i64)| {
            weights.get(column as usize).is_some_and(|weight| Some(weight) == weights.get(position))
        };
        if !columns(cx).iter().enumerate().all(agree) {
            return Err(OpError::Unsupported("runtimes and the spec assign its weights differently".into()));
        }
        for row in counts.chunks_exact_mut(cx.output_sizes(0)?.pop().unwrap_or(1)) {
            row.iter_mut().zip(weights).for_each(|(count, weight)| *count *= weight);
        }
    }
    output(cx, counts)
}
