//! Attention and RotaryEmbedding.

use std::borrow::Cow;
use std::ops::Range;

use surgec_ir::{Array, Dim, ElemType};

use super::kernel::{Real, index_below, on_floats, optional, result, scratch, sizes, spread};
use super::product::{matrix, matrix_mut, sources};
use crate::fact::Datum;
use crate::operator::{Call, Cost, Eval, FloatForms, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{common_elem, dims, divide, expect_broadcast, expect_shape, positive};
use crate::ops::costs::per_input;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Attention", shape)
            .since(23)
            .inputs(3..=7)
            .outputs(1..=4)
            .traits(Traits::PRODUCT)
            .bf16_since(23)
            .eval(on_floats!(attention))
            .cost(cost),
        Operator::new("RotaryEmbedding", rotary_shape)
            .since(23)
            .inputs(3..=4)
            .traits(Traits::FALLIBLE)
            .floats(FloatForms::bf16_since(23).without_f64())
            .eval(on_floats!(rotary))
            .cost(per_input::<3>),
    ]
}

const MASK: usize = 3;
const PAST_KEY: usize = 4;
const PAST_VALUE: usize = 5;
const KEY_COUNTS: usize = 6;
/// The output that shows the scores at the stage that `qk_matmul_output_mode` names.
const SCORES: usize = 3;

/// The batch, heads, positions and head size of an input. In one of rank 3, the attribute `heads` counts the heads.
fn head_dims(call: &Call, index: usize, heads: &str) -> OpResult<[Dim; 4]> {
    let Ok([batch, positions, width]) = call.shape_of_rank(index) else { return dims(call, index) };
    let heads = positive(call, heads, None)?;
    Ok([batch, heads.into(), positions, divide(width, heads, "features")?])
}

/// An input with the axes of [`head_dims`].
fn by_head(cx: &Eval, index: usize, heads: &str) -> OpResult<Array> {
    let array = cx.array(index)?;
    let &[batch, positions, width] = array.shape() else { return Ok(array.clone()) };
    let heads = positive(cx, heads, None)? as usize;
    Ok(array.reshaped(&[batch, positions, heads, width / heads])?.transposed(&[0, 2, 1, 3])?)
}

/// Output 0, from values with the axes of [`head_dims`].
fn from_heads<T: Real>(cx: &Eval, shape: [usize; 4], values: Vec<T>) -> OpResult<Datum> {
    let y = Array::from_values(cx.elem(0)?, &shape, values)?;
    let output = cx.output_sizes(0)?;
    Ok(if output.len() == 3 { y.transposed(&[0, 2, 1, 3])?.reshaped(&output)? } else { y }.into())
}

fn shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(2, cx.elem(2).ok());
    common_elem(cx, [0, 1, PAST_KEY])?;
    common_elem(cx, [2, PAST_VALUE])?;
    require!(cx.has_input(PAST_KEY) == cx.has_input(PAST_VALUE), "`past_key` and `past_value` must come together");
    let [batch, heads, queries, size] = head_dims(cx, 0, "q_num_heads")?;
    let [key_batch, shared, keys, key_size] = head_dims(cx, 1, "kv_num_heads")?;
    let [value_batch, value_heads, values, value_size] = head_dims(cx, 2, "kv_num_heads")?;
    for (a, b) in [(batch, key_batch), (batch, value_batch), (size, key_size), (shared, value_heads), (keys, values)] {
        cx.unify(a, b)?;
    }
    divide(heads, shared, "query heads")?;
    let past = if cx.has_input(PAST_KEY) { dims::<4>(cx, PAST_KEY)?[2] } else { Dim::ZERO };
    expect_shape(cx, PAST_KEY, &[batch, shared, past, size])?;
    expect_shape(cx, PAST_VALUE, &[batch, shared, past, value_size])?;
    expect_shape(cx, KEY_COUNTS, &[batch])?;
    if let Ok([leading @ .., masked]) = cx.shape(MASK).as_deref() {
        expect_broadcast(leading, &[batch, heads, queries])?;
        require!(!masked.at_least(past + keys + 1), "its mask covers {masked} keys, but there are {}", past + keys);
    }
    cx.set_shape(1, [batch, shared, past + keys, size]);
    cx.set_shape(2, [batch, shared, past + keys, value_size]);
    cx.set_shape(SCORES, [batch, heads, queries, past + keys]);
    match cx.rank(0)? {
        3 => cx.set_shape(0, [batch, queries, heads * value_size]),
        _ => cx.set_shape(0, [batch, heads, queries, value_size]),
    }
    Ok(())
}

/// Both products in full, whatever is masked, and a scaled softmax between them.
fn cost(call: &Call) -> OpResult<Cost> {
    let [batch, heads, queries, size] = head_dims(call, 0, "q_num_heads")?;
    let [_, _, keys, value_size] = head_dims(call, 2, "kv_num_heads")?;
    let past = if call.has_input(PAST_KEY) { dims::<4>(call, PAST_KEY)?[2] } else { Dim::ZERO };
    let scores = batch * heads * queries * (past + keys);
    Ok(Cost::macs(scores * (size + value_size)) + Cost::flops(scores * 6))
}

/// What is added to the scores: `attn_mask`, and minus infinity for the keys that a query does not see.
struct Bias<'a, T: Real> {
    mask: Option<ScoreBias<T>>,
    key_counts: Option<Cow<'a, [i64]>>,
    /// The position of the first query among the keys, if it is the same in the whole batch.
    offset: Option<i64>,
    /// How far a query sees back, and ahead.
    reach: [i64; 2],
    heads: usize,
    queries: usize,
}

struct ScoreBias<T> {
    values: Vec<T>,
    width: usize,
    /// The row of the mask for each query of each head.
    rows: Vec<usize>,
}

impl<'a, T: Real> Bias<'a, T> {
    fn of(cx: &mut Eval<'a>, [batch, heads, queries, keys]: [usize; 4]) -> OpResult<Self> {
        let broadcasts = cx.opset() < 24 && cx.optional(MASK)?.is_some_and(|mask| mask.shape().last() == Some(&1));
        cx.reserve(&[batch, heads, queries, if broadcasts { keys } else { 1 }])?;
        let mask = cx.optional(MASK)?.map(|mask| -> OpResult<_> {
            // From opset 24 on, a short last axis is padded instead.
            let mask = match mask.shape() {
                [] => &mask.broadcast_to(&[keys])?,
                [leading @ .., 1] if broadcasts => &mask.broadcast_to(&[leading, &[keys]].concat())?,
                _ => mask,
            };
            let mut values = mask.values::<T>()?.into_owned();
            if mask.elem() == ElemType::Bool {
                values.iter_mut().for_each(|x| *x = if *x == T::zero() { T::neg_infinity() } else { T::zero() });
            }
            let (leading, width) = mask.shape().split_at(mask.rank() - 1);
            Ok(ScoreBias { values, width: width[0], rows: sources(leading, &[batch, heads, queries])? })
        });
        let [left, right] = ["left_window_size", "right_window_size"]
            .map(|name| cx.int(name).filter(|&size| size >= 0).unwrap_or(i64::MAX));
        let past = cx.optional(PAST_KEY)?.map(|past| past.shape()[2] as i64);
        Ok(Self {
            mask: mask.transpose()?,
            key_counts: optional(cx, KEY_COUNTS)?,
            offset: past.or((!cx.has_input(KEY_COUNTS)).then_some(0)),
            reach: [left, if cx.flag("is_causal") { 0 } else { right }],
            heads,
            queries,
        })
    }

    fn visible(&self, row: usize, keys: usize) -> Range<usize> {
        let count = self.key_counts.as_ref().map_or(i64::MAX, |counts| counts[row / self.queries / self.heads].max(0));
        let position = self.offset.unwrap_or(count - self.queries as i64) + (row % self.queries) as i64;
        let end = position.saturating_add(self.reach[1]).saturating_add(1).min(count);
        let limit = self.mask.as_ref().map_or(keys, |mask| mask.width) as i64;
        position.saturating_sub(self.reach[0]).clamp(0, limit) as usize..end.clamp(0, limit) as usize
    }

    /// Adds the bias to the scores of one query, counted over the batch and the heads.
    fn add(&self, row: usize, scores: &mut [T]) {
        let visible = self.visible(row, scores.len());
        if let Some(mask) = &self.mask {
            let bias = &mask.values[mask.rows[row] * mask.width..][..mask.width];
            scores.iter_mut().zip(bias).for_each(|(score, &bias)| *score += bias);
        }
        scores[..visible.start].fill(T::neg_infinity());
        scores[visible.end..].fill(T::neg_infinity());
    }
}

/// A query that sees no key gets zeros.
fn softmax<T: Real>(scores: &mut [T]) {
    if scores.iter().all(|&score| score == T::neg_infinity()) {
        return scores.fill(T::zero());
    }
    T::softmax(scores);
}

/// Keys or values, after those of the past.
fn cached(cx: &Eval, index: usize, past: usize) -> OpResult<Array> {
    let new = by_head(cx, index, "kv_num_heads")?;
    Ok(if cx.has_input(past) { Array::concat(&[cx.array(past)?, &new], 2)? } else { new })
}

fn attention<T: Real>(cx: &mut Eval) -> Outputs {
    let query = by_head(cx, 0, "q_num_heads")?;
    let key = cached(cx, 1, PAST_KEY)?;
    let value = cached(cx, 2, PAST_VALUE)?;
    let [batch, heads, queries, size] = sizes(query.shape())?;
    let [_, shared, keys, value_size] = sizes(value.shape())?;
    let (q, k, v) = (query.values::<T>()?, key.values::<T>()?, value.values::<T>()?);
    let scale = T::of(cx.float("scale").map_or((size as f64).sqrt().recip(), f64::from));
    let cap = cx.float("softcap").filter(|&cap| cap > 0.0).map(T::of);
    let stage = cx.has_output(SCORES).then(|| cx.int("qk_matmul_output_mode").unwrap_or(0));
    require!(stage.is_none_or(|stage| (0..4).contains(&stage)), "`qk_matmul_output_mode` must be from 0 to 3");
    let shape = [batch, heads, queries, value_size];
    let mut y = scratch::<T>(cx, &shape)?;
    let mut shown = Vec::new();
    if ![batch, heads, queries, keys].contains(&0) {
        let bias = Bias::of(cx, [batch, heads, queries, keys])?;
        let mut scores = scratch::<T>(cx, &[queries, keys])?;
        for head in 0..batch * heads {
            let source = head / (heads / shared);
            scores.fill(T::zero());
            let products = matrix_mut(&mut scores, 0, queries, keys)?;
            T::add_product(matrix(&q, head, queries, size)?, matrix(&k, source, keys, size)?.t(), products);
            for (query, row) in scores.chunks_mut(keys).enumerate() {
                let mut show = |at, row: &[T]| shown.extend_from_slice(if stage == Some(at) { row } else { &[] });
                row.iter_mut().for_each(|score| *score *= scale);
                show(0, row);
                if let Some(cap) = cap {
                    row.iter_mut().for_each(|score| *score = cap * (*score / cap).tanh());
                }
                show(1, row);
                bias.add(head * queries + query, row);
                show(2, row);
                softmax(row);
                show(3, row);
            }
            let y = matrix_mut(&mut y, head, queries, value_size)?;
            T::add_product(matrix(&scores, 0, queries, keys)?, matrix(&v, source, keys, value_size)?, y);
        }
    }
    Ok(vec![from_heads(cx, shape, y)?, key.clone().into(), value.clone().into(), result(cx, SCORES, shown)?])
}

/// How many features of each head are rotated.
fn rotated(call: &Call, size: Dim) -> Dim {
    call.int("rotary_embedding_dim").filter(|&rotated| rotated != 0).map_or(size, Dim::from)
}

fn rotary_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..3)?;
    cx.same_shape()?;
    let size = head_dims(cx, 0, "num_heads")?[3];
    let rotated = rotated(cx, size);
    require!(!rotated.at_most(-1) && !rotated.at_least(size + 1), "it cannot rotate {rotated} of {size} features");
    let pairs = divide(rotated, 2, "rotated features")?;
    for cache in 1..3 {
        let width = if cx.has_input(3) { dims::<2>(cx, cache)?[1] } else { dims::<3>(cx, cache)?[2] };
        require!(!width.at_most(pairs - 1), "input {cache} has {width} angles for {pairs} pairs");
    }
    Ok(())
}

/// The cosines or sines of each position of each item of the batch.
fn angles<T: Real>(cx: &Eval, cache: usize, shape: [usize; 3]) -> OpResult<Vec<T>> {
    let table = cx.array(cache)?;
    let table = table.sliced(table.rank() - 1, 0..shape[2])?;
    let Some(positions) = cx.optional(3)? else { return spread(&table, &shape) };
    let start = |position| Ok(index_below(position, table.shape()[0])? * shape[2]);
    let starts: OpResult<Vec<_>> = spread::<i64>(positions, &shape[..2])?.into_iter().map(start).collect();
    spread(&table.gathered(&shape, &starts?, shape[2])?, &shape)
}

fn rotary<T: Real>(cx: &mut Eval) -> Outputs {
    let x = by_head(cx, 0, "num_heads")?;
    let shape @ [batch, heads, positions, size] = sizes(x.shape())?;
    let pairs = rotated(cx, size.into()).as_size().unwrap_or(0) / 2;
    let cosines = angles::<T>(cx, 1, [batch, positions, pairs])?;
    let sines = angles(cx, 2, [batch, positions, pairs])?;
    let (step, gap) = if cx.flag("interleaved") { (2, 1) } else { (1, pairs) };
    let mut y = x.values::<T>()?.into_owned();
    for (row, head) in y.chunks_mut(size).enumerate() {
        let first = (row / positions / heads * positions + row % positions) * pairs;
        for pair in 0..pairs {
            let (cos, sin): (T, T) = (cosines[first + pair], sines[first + pair]);
            let real = head[pair * step];
            let imaginary = head[pair * step + gap];
            (head[pair * step], head[pair * step + gap]) = (cos * real - sin * imaginary, sin * real + cos * imaginary);
        }
    }
    Ok(vec![from_heads(cx, shape, y)?])
}
