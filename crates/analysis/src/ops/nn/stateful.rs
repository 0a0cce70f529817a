//! LinearAttention and CausalConvWithState, which carry a state from one call to the next.

use surgec_ir::{Array, Dim};

use super::kernel::{
    Real, on_floats, operand, operand_or_zeros, optional, result, results, scratch, sigmoid, sizes, unless_empty,
};
use crate::operator::{Call, Cost, Eval, FloatForms, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{choice, common_elem, dims, divide, expect_shape, positive};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("LinearAttention", attention_shape)
            .since(27)
            .inputs(3..=6)
            .outputs(1..=3)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::bf16_since(27).without_f64())
            .eval(|cx| unless_empty(cx, attention))
            .cost(attention_cost),
        Operator::new("CausalConvWithState", conv_shape)
            .since(27)
            .inputs(2..=4)
            .outputs(1..=2)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::bf16_since(27).without_f64())
            .eval(on_floats!(conv))
            .cost(|call| {
                let steps = i64::from(call.has_input(2)) + if has_silu(call)? { 4 } else { 0 };
                Ok(Cost::macs(call.count(0)? * dims::<3>(call, 1)?[2]) + Cost::flops(call.count(0)? * steps))
            }),
    ]
}

const PAST_STATE: usize = 3;
const DECAY: usize = 4;
const RATE: usize = 5;

/// How many heads each tensor of a LinearAttention has, and their sizes.
struct HeadSizes {
    query: usize,
    key: usize,
    value: usize,
    output: usize,
    key_size: Dim,
    value_size: Dim,
}

impl HeadSizes {
    fn of(call: &Call) -> OpResult<Self> {
        let (query, key) = (positive(call, "q_num_heads", None)?, positive(call, "kv_num_heads", None)?);
        let (value, fits) = match call.int("v_num_heads").unwrap_or(0) {
            0 => (key, query % key == 0),
            value => (value, value > 0 && query == key && value % key == 0),
        };
        require!(fits, "it cannot have {query} query heads, {key} key heads and {value} value heads");
        let key_size = divide(dims::<3>(call, 0)?[2], query, "query features")?;
        let value_size = divide(dims::<3>(call, 2)?[2], value, "value features")?;
        require!(key_size != 0 && value_size != 0, "its heads are empty");
        let [query, key, value] = [query, key, value].map(|heads| heads as usize);
        Ok(Self { query, key, value, output: query.max(value), key_size, value_size })
    }
}

fn attention_shape(cx: &mut Infer) -> OpResult {
    if cx.has_input(PAST_STATE) {
        (1..3).for_each(|index| cx.set_elem(index, cx.elem(PAST_STATE).ok()));
    }
    common_elem(cx, [0, 1, 2, DECAY, RATE])?;
    let rules =
        [("gated_delta", [true, true]), ("gated", [true, false]), ("delta", [false, true]), ("linear", [false, false])];
    let given = [DECAY, RATE].map(|index| cx.has_input(index));
    require!(choice(cx, "update_rule", &rules)? == given, "`decay` and `beta` do not fit its `update_rule`");
    let heads = HeadSizes::of(cx)?;
    let [batch, tokens, _] = dims(cx, 0)?;
    let state = [heads.value.into(), heads.key_size, heads.value_size];
    expect_shape(cx, 1, &[batch, tokens, heads.key_size * heads.key])?;
    expect_shape(cx, 2, &[batch, tokens, Dim::UNKNOWN])?;
    expect_shape(cx, PAST_STATE, &[&[batch], &state[..]].concat())?;
    for (index, other_width) in [(DECAY, heads.key_size * heads.value), (RATE, Dim::ONE)] {
        expect_shape(cx, index, &[batch, tokens, Dim::UNKNOWN])?;
        let width = dims::<3>(cx, index)?[2];
        require!(
            !width.differs_from(heads.value) || !width.differs_from(other_width),
            "input {index} misfits the heads"
        );
    }
    cx.set_shape(0, [batch, tokens, heads.value_size * heads.output]);
    cx.set_shape(1, [&[batch], &state[..]].concat());
    cx.set_shape(2, [&[batch, tokens], &state[..]].concat());
    Ok(())
}

/// Each token writes each state, reads it for each output head, and once more for the delta rule.
fn attention_cost(call: &Call) -> OpResult<Cost> {
    let heads = HeadSizes::of(call)?;
    let [batch, tokens, _] = dims(call, 0)?;
    let head = batch * tokens * heads.key_size * heads.value_size;
    let has = |index| i64::from(call.has_input(index));
    Ok(Cost::macs(head * heads.value * (1 + has(RATE)) + head * heads.output)
        + Cost::flops(head * heads.value * has(DECAY)))
}

/// `sum += factor * values`
fn add_scaled<T: Real>(sum: &mut [T], factor: T, values: &[T]) {
    sum.iter_mut().zip(values).for_each(|(sum, &value)| *sum += factor * value);
}

fn multiply(values: &mut [f32], factor: f32) {
    values.iter_mut().for_each(|value| *value *= factor);
}

fn attention(cx: &mut Eval) -> Outputs {
    let heads = HeadSizes::of(cx)?;
    let [batch, tokens, _] = sizes(cx.array(0)?.shape())?;
    let (key_size, value_size) = heads.key_size.as_size().zip(heads.value_size.as_size()).ok_or(OpError::Unknown)?;
    let (q, k, v) = (operand::<f32>(cx, 0)?, operand::<f32>(cx, 1)?, operand::<f32>(cx, 2)?);
    let (decay, rates) = (optional::<f32>(cx, DECAY)?, optional::<f32>(cx, RATE)?);
    let scale = cx.float("scale").filter(|&scale| scale != 0.0).unwrap_or((key_size as f32).sqrt().recip());
    let mut states = operand_or_zeros::<f32>(cx, PAST_STATE, &[batch, heads.value, key_size, value_size])?;
    let mut y = scratch::<f32>(cx, &[batch, tokens, heads.output, value_size])?;
    let mut history = Vec::new();
    let readers = heads.output / heads.value;
    // A slot is one value head of one token.
    let slots = v.len() / value_size;
    for (slot, value) in v.chunks(value_size).enumerate() {
        let own = slot / heads.value / tokens * heads.value + slot % heads.value;
        let state = &mut states[own * key_size * value_size..][..key_size * value_size];
        let key = &k[slot / (heads.value / heads.key) * key_size..][..key_size];
        if let Some(decay) = &decay {
            let width = decay.len() / slots;
            let rows = state.chunks_mut(key_size / width * value_size).zip(&decay[slot * width..]);
            rows.for_each(|(rows, decay)| multiply(rows, decay.exp()));
        }
        let mut update = value.to_vec();
        if let Some(rates) = &rates {
            state.chunks(value_size).zip(key).for_each(|(row, &key)| add_scaled(&mut update, -key, row));
            multiply(&mut update, rates[slot / (slots / rates.len())]);
        }
        state.chunks_mut(value_size).zip(key).for_each(|(row, &key)| add_scaled(row, key, &update));
        for reader in slot * readers..(slot + 1) * readers {
            let query = &q[reader / (heads.output / heads.query) * key_size..];
            let output = &mut y[reader * value_size..][..value_size];
            state.chunks(value_size).zip(query).for_each(|(row, &query)| add_scaled(output, scale * query, row));
        }
        if cx.has_output(2) {
            history.extend_from_slice(state);
        }
    }
    results(cx, [y, states, history])
}

fn has_silu(call: &Call) -> OpResult<bool> {
    choice(call, "activation", &[("none", false), ("silu", true), ("swish", true)])
}

fn conv_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..4)?;
    has_silu(cx)?;
    let ([batch, channels, length], [_, _, kernel]) = (dims(cx, 0)?, dims(cx, 1)?);
    let state = [batch, channels, (kernel - 1) * positive(cx, "dilation", Some(1))?];
    require!(kernel != 0, "its kernel is empty");
    expect_shape(cx, 1, &[channels, Dim::ONE, kernel])?;
    expect_shape(cx, 2, &[channels])?;
    expect_shape(cx, PAST_STATE, &state)?;
    cx.set_shape(0, [batch, channels, length]);
    cx.set_shape(1, state);
    Ok(())
}

fn conv<T: Real>(cx: &mut Eval) -> Outputs {
    let x = cx.array(0)?;
    let dilation = positive(cx, "dilation", Some(1))? as usize;
    let [batch, channels, length] = sizes(x.shape())?;
    let [_, _, kernel] = sizes(cx.array(1)?.shape())?;
    let history = (kernel - 1).saturating_mul(dilation);
    cx.reserve(&[batch, channels, history])?;
    let past =
        cx.optional(PAST_STATE)?.map_or_else(|| Array::zeros(x.elem(), &[batch, channels, history]), Clone::clone);
    let joined = Array::concat(&[&past, x], 2)?;
    let samples = joined.values::<T>()?;
    let weights = operand::<T>(cx, 1)?;
    let bias = operand_or_zeros::<T>(cx, 2, &[channels])?;
    let mut y = Vec::with_capacity(x.len());
    for (row, (filter, &bias)) in samples.chunks(history + length).zip(weights.chunks(kernel).zip(&bias).cycle()) {
        let start = y.len();
        y.resize(start + length, bias);
        filter
            .iter()
            .enumerate()
            .for_each(|(tap, &weight)| add_scaled(&mut y[start..], weight, &row[tap * dilation..]));
    }
    if has_silu(cx)? {
        y.iter_mut().for_each(|y| *y *= sigmoid(*y));
    }
    Ok(vec![result(cx, 0, y)?, joined.sliced(2, length..length + history)?.into()])
}
