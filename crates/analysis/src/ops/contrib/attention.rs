//! Attention with its projection, and MultiHeadAttention.

use surgec_ir::{Dim, ElemType, Tensor};

use crate::operator::{Expansion, FloatForms, Infer, OpResult, Operator, Scores, Term, Traits};

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("com.microsoft::Attention", shape)
            .inputs(2..=7)
            .outputs(1..=2)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::ONLY_F16)
            .expansion(projected),
        Operator::new("com.microsoft::MultiHeadAttention", shape)
            .inputs(1..=10)
            .outputs(1..=4)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::ONLY_F16)
            .expansion(multi_head),
    ]
}

/// The expansion, where there is one, tells the width.
pub(super) fn shape(cx: &mut Infer) -> OpResult {
    if let [batch, positions, ..] = cx.shape(0)?[..] {
        cx.set_shape(0, [batch, positions, Dim::UNKNOWN]);
    }
    Ok(())
}

/// Which keys count, from a mask of ones and zeros, from lengths, or from ends followed by starts.
fn unpadded<'a>(e: &'a Expansion, mask: Term<'a>, keys: Term<'a>) -> OpResult<Term<'a>> {
    match mask.rank()? {
        2 => return Ok(mask.binary("Greater", 0.0).unsqueeze(&[1, 2])),
        3 => return Ok(mask.binary("Greater", 0.0).unsqueeze(&[1])),
        rank => e.only_if(rank == 1, "its mask has rank 4")?,
    }
    let bounds = mask.cast(ElemType::I64);
    let places = keys.size(2).count_up();
    if mask.dim(0)? == keys.dim(0)? {
        return Ok(places.binary("Less", bounds.unsqueeze(&[1, 2, 3])));
    }
    e.only_if(mask.dim(0)? == keys.dim(0)? * 2, "the length of its mask does not tell what that holds")?;
    let bounds = bounds.reshape(&[2, -1, 1, 1, 1]);
    let [ends, starts] = [0i64, 1].map(|row| places.binary("Less", bounds.gather(e.tensor(Tensor::scalar(row)), 0)));
    Ok(ends.binary("And", starts.unary("Not")))
}

/// Gives output 0. `keys` and `values` begin with those of `past`; `mask` and `bias` are positions of inputs.
fn attend<'a>(
    e: &'a Expansion,
    [queries, keys, values]: [Term<'a>; 3],
    past: Option<Term<'a>>,
    mask: usize,
    bias: usize,
) -> OpResult {
    let filter = e.float("mask_filter_value").unwrap_or(-10000.0);
    // One entry for all keys shifts all scores alike, and ONNX Runtime ignores it.
    let tells_keys_apart = |mask: &Term| !matches!(mask.fact().shape(), Some(&[_, keys]) if keys == 1);
    let mask = e.optional(mask).filter(tells_keys_apart).map(|mask| unpadded(e, mask, keys)).transpose()?;
    // ONNX Runtime computes in FP32 and gives later keys its least number. So that filter ties with them, and any other
    // must leave room for the score in a narrower type.
    let hiding = mask.filter(|_| filter == f32::MIN);
    let filter = f64::from(filter).max(queries.least_finite() / 2.0);
    let penalty = mask.filter(|_| hiding.is_none()).map(|mask| queries.number(0.0).where_(mask, filter));
    let reach = keys.in_reach(queries, past.map(|past| past.size(2)), None, e.flag("unidirectional").then_some(0));
    let scores = Scores {
        scale: e.float("scale").filter(|&scale| scale != 0.0),
        bias: penalty.map(|penalty| penalty.plus(e.optional(bias))).or_else(|| e.optional(bias)),
        visible: reach.into_iter().chain(hiding).reduce(|a, b| a.binary("And", b)),
        hides_finitely: hiding.is_some(),
        ..Scores::default()
    };
    e.give(0, queries.attend(keys, values, scores)?.merge_heads()?)
}

fn after<'a>(past: Option<Term<'a>>, new: Term<'a>) -> Term<'a> {
    past.map_or(new, |past| past.concat(&[new], 2))
}

fn projected(e: &Expansion) -> OpResult {
    e.only_if(!e.flag("do_rotary") && !e.flag("past_present_share_buffer"), "it rotates, or shares its cache")?;
    let weights = e.term(1)?;
    let heads = e.required_int("num_heads")?;
    let (query_end, key_end) = match e.ints("qkv_hidden_sizes") {
        Some(&[query, key, _]) => (query, query.saturating_add(key)),
        _ => (weights.fixed(1)? / 3, weights.fixed(1)? / 3 * 2),
    };
    let all = e.term(0)?.binary("MatMul", weights).plus(e.optional(2));
    let part = |start, end| all.slice(2, start, end).split_heads(heads);
    let [past_keys, past_values] = [0i64, 1].map(|row| Some(e.optional(4)?.gather(e.tensor(Tensor::scalar(row)), 0)));
    let keys = after(past_keys, part(query_end, key_end)?);
    let values = after(past_values, part(key_end, i64::MAX)?);
    if e.has_output(1) {
        e.give(1, keys.unsqueeze(&[0]).concat(&[values.unsqueeze(&[0])], 0))?;
    }
    attend(e, [part(0, query_end)?, keys, values], past_keys, 3, 5)
}

fn multi_head(e: &Expansion) -> OpResult {
    e.only_if(!e.has_input(8) && !e.has_input(9), "it shares its cache")?;
    e.only_if(e.has_input(2) && e.rank(0)? == 3 && e.rank(1)? == e.rank(2)?, "its inputs are packed")?;
    let width = e.term(0)?.fixed(2)?;
    let heads = e.required_int("num_heads")?;
    let by_head = e.rank(1)? == 4;
    // Keys and values that come by head are a cache of their own, and have had their bias.
    e.only_if(!(by_head && e.has_input(6)), "it has two caches")?;
    let gives_cache = e.has_output(1) && e.has_output(2);
    e.only_if(!e.has_input(6) || gives_cache, "ONNX Runtime misreads a cache that is not given back")?;
    let part = |index: usize| {
        let start = width.saturating_mul(index as i64);
        let end = if index == 2 { i64::MAX } else { start.saturating_add(width) };
        let bias = e.optional(3).filter(|_| index == 0 || !by_head).map(|bias| bias.slice(0, start, end));
        e.term(index)?.plus(bias).split_heads(heads)
    };
    let (queries, keys) = (part(0)?, part(1)?);
    e.only_if(!e.flag("unidirectional") || queries.dim(2)? == keys.dim(2)?, "it is causal across sequences")?;
    let keys = after(e.optional(6), keys);
    let values = after(e.optional(7), part(2)?);
    e.give(1, keys)?;
    e.give(2, values)?;
    attend(e, [queries, keys, values], e.optional(6), 4, 5)
}
