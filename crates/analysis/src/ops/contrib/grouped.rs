//! GroupQueryAttention and RotaryEmbedding, of which decoders are made.

use surgec_ir::ElemType;

use super::attention;
use super::shapes::like_input;
use crate::operator::{Expansion, FloatForms, Infer, OpResult, Operator, Scores, Term, Traits};

const PAST_KEY: usize = 3;
const PAST_VALUE: usize = 4;
/// For each sequence, the place of its last token.
const LAST_PLACES: usize = 5;
const TOTAL_LENGTH: usize = 6;
const COS: usize = 7;
const POSITIONS: usize = 9;
const BIAS: usize = 10;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("com.microsoft::GroupQueryAttention", shape)
            .inputs(1..=32)
            .outputs(1..=4)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::ONLY_F16)
            .expansion(grouped),
        Operator::new("com.microsoft::RotaryEmbedding", like_input)
            .inputs(4..=4)
            .traits(Traits::FALLIBLE)
            .floats(FloatForms::ONLY_F16)
            .expansion(rotary),
    ]
}

fn shape(cx: &mut Infer) -> OpResult {
    let is_quantized = cx.text("k_quant_type").is_some_and(|kind| kind != "NONE");
    if cx.has_input(PAST_KEY) || is_quantized {
        [1, 2].into_iter().for_each(|cache| cx.set_elem(cache, cx.elem(PAST_KEY).ok()));
    }
    attention::shape(cx)
}

/// `x` rotated by the rows at `positions` of the tables at the input `cos` and the next.
fn rotate<'a>(e: &'a Expansion, x: Term<'a>, cos: usize, positions: Term<'a>, interleaved: &str) -> OpResult<Term<'a>> {
    x.rotated(e.term(cos)?.gather(positions, 0), e.term(cos + 1)?.gather(positions, 0), e.flag(interleaved))
}

fn rotary(e: &Expansion) -> OpResult {
    e.only_if(
        !e.flag("is_packed_batching") && e.float("scale").is_none_or(|scale| scale == 1.0),
        "it is packed or scaled",
    )?;
    let x = e.term(0)?;
    let given = e.term(1)?;
    let rotated = e.term(2)?.fixed(1)?.saturating_mul(2);
    let part = e.int("rotary_embedding_dim").unwrap_or(0);
    let heads = match e.int("num_heads").filter(|&heads| heads > 0) {
        Some(heads) => heads,
        None => x.fixed(-1)? / rotated.max(1),
    };
    let by_head = x.split_heads(heads)?;
    e.only_if(rotated == if part > 0 { part } else { by_head.fixed(3)? }, "its tables have another width")?;
    let positions = match given.rank()? {
        0 | 1 => (by_head.size(2).count_up() + given).unsqueeze(&[0]),
        _ => given,
    };
    let turned = rotate(e, by_head, 2, positions, "interleaved")?;
    e.give(0, if x.rank()? == 3 { turned.merge_heads()? } else { turned })
}

/// The cache after this step: in each sequence `kept` old entries, then the new ones, then zeros. So it is right both
/// for a cache that grows and for one of fixed length.
fn cached<'a>(e: &'a Expansion, past: usize, new: Term<'a>, kept: Term<'a>) -> OpResult<Term<'a>> {
    let Some(past) = e.optional(past) else { return Ok(new) };
    let total = e.term(TOTAL_LENGTH)?.cast(ElemType::I64).reshape(&[1]);
    let length = total.where_(total.binary("Greater", past.size(2)), past.size(2));
    let places = length.count_up().unsqueeze(&[1]);
    let filled = places.binary("Less", kept + new.size(2));
    let sources = places.where_(places.binary("Less", kept), places - kept + past.size(2)).where_(filled, 0.0);
    let sources = sources.binary("Expand", e.vector(&[1, new.fixed(1)?, 1, new.fixed(3)?]));
    Ok(past.concat(&[new], 2).apply("GatherElements", &[sources], &[("axis", 2.into())]).where_(filled, 0.0))
}

fn grouped(e: &Expansion) -> OpResult {
    let is_plain = (BIAS + 1..e.input_count()).all(|index| !e.has_input(index))
        && !["sliding_window_cache", "smooth_softmax"].iter().any(|name| e.int(name) == Some(1))
        && ["k_quant_type", "v_quant_type"].iter().all(|name| e.text(name).is_none_or(|kind| kind == "NONE"))
        && e.int("causal") != Some(0);
    e.only_if(is_plain, "it has sinks, norms, no causal mask, or a cache that is quantized or slides")?;
    e.only_if(e.int("local_window_size") != Some(0), "its window is empty")?;
    let (heads, shared) = (e.required_int("num_heads")?, e.required_int("kv_num_heads")?);
    let [mut queries, mut keys, values] = if e.has_input(1) {
        e.only_if(!e.term(0)?.dim(1)?.differs_from(e.term(1)?.dim(1)?), "its keys are of another sequence")?;
        [e.term(0)?.split_heads(heads)?, e.term(1)?.split_heads(shared)?, e.term(2)?.split_heads(shared)?]
    } else {
        let key_end = heads.saturating_add(shared);
        let all = e.term(0)?.split_heads(key_end.saturating_add(shared))?;
        [all.slice(1, 0, heads), all.slice(1, heads, key_end), all.slice(1, key_end, i64::MAX)]
    };
    let lengths = e.term(LAST_PLACES)?.cast(ElemType::I64).reshape(&[-1, 1, 1, 1]) + 1.0;
    // A padded prompt is longer than its sequence, and keeps nothing.
    let kept = (lengths - queries.size(2)).where_(lengths.binary("Greater", queries.size(2)), 0.0);
    if e.flag("do_rotary") {
        e.only_if(!e.has_input(POSITIONS), "what its positions mean depends on whether it gets a prompt")?;
        let positions = kept.reshape(&[-1, 1]) + queries.size(2).count_up();
        queries = rotate(e, queries, COS, positions, "rotary_interleaved")?;
        keys = rotate(e, keys, COS, positions, "rotary_interleaved")?;
    }
    let keys = cached(e, PAST_KEY, keys, kept)?;
    let values = cached(e, PAST_VALUE, values, kept)?;
    let back = e.int("local_window_size").filter(|&size| size > 0).map(|size| size - 1);
    let in_sequence = keys.size(2).count_up().binary("Less", lengths);
    let widened = |bias: Term<'_>| bias.dim(-1).is_ok_and(|width| keys.dim(2).is_ok_and(|length| length == width));
    e.only_if(e.optional(BIAS).is_none_or(widened), "its bias may be shorter than its cache")?;
    let scores = Scores {
        scale: e.float("scale").filter(|&scale| scale != 0.0),
        softcap: e.float("softcap").unwrap_or(0.0),
        bias: e.optional(BIAS),
        visible: keys.in_reach(queries, Some(kept), back, Some(0)).map(|reach| reach.binary("And", in_sequence)),
        may_be_blind: back.is_some(),
        ..Scores::default()
    };
    e.give(1, keys)?;
    e.give(2, values)?;
    e.give(0, queries.attend(keys, values, scores)?.merge_heads()?)
}
