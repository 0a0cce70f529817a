//! The standard operators of transformers, for targets that lack them or some of their inputs.

use surgec_analysis::{Expansion, OpResult, Scores, Term, ValueRef};
use surgec_ir::{ElemType, Position, Tensor};

use super::repair::{Case, Repair, Stage};
use crate::framework::Patch;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding(
            "spelled-attention",
            "Attention is Concat with its cache, MatMul, a mask, Softmax and MatMul",
            "Attention",
            attention,
        )
        .for_types(Stage::Operators)
        .rounding(),
        Repair::patching(
            "guard-after-product",
            "Where(IsNaN(w), 0, w) * v = Where(IsNaN(w * v), 0, w * v) for the weights w of a Softmax",
            "IsNaN",
            guard_after_product,
        )
        .preventive()
        .rounding()
        .costing("a NaN among the values of that attention now gives 0"),
        Repair::expanding("spelled-rotary", "RotaryEmbedding is products with its tables", "RotaryEmbedding", rotary)
            .rounding(),
        Repair::expanding(
            "spelled-norm",
            "a norm is means, a root and a quotient",
            "LayerNormalization RMSNormalization",
            norm,
        )
        .rounding(),
    ]
}

fn attention(e: &Expansion) -> OpResult {
    let wanted = e.elem_attr("softmax_precision")?.unwrap_or(e.elem(0)?);
    let elem = if wanted.bits() > e.elem(0)?.bits() && wanted != ElemType::F64 { wanted } else { e.elem(0)? };
    let queries = e.term(0)?.split_heads(e.int("q_num_heads").unwrap_or(0))?.cast(elem);
    let cached = |index: usize| -> OpResult<Term> {
        let new = e.term(index)?.split_heads(e.int("kv_num_heads").unwrap_or(0))?;
        let all = e.optional(index + 3).map_or(new, |past| past.concat(&[new], 2));
        e.give(index, all).map(|()| all.cast(elem))
    };
    let (keys, values) = (cached(1)?, cached(2)?);

    let counts = e.optional(6).map(|counts| counts.unsqueeze(&[1, 2, 3]));
    let first = e.optional(4).map(|past| past.size(2)).or_else(|| Some(counts? - queries.size(2)));
    let [back, ahead] = ["left_window_size", "right_window_size"].map(|name| e.int(name).filter(|&size| size >= 0));
    let reach = keys.in_reach(queries, first, back, if e.flag("is_causal") { Some(0) } else { ahead });
    let counted = counts.map(|counts| keys.size(2).count_up().binary("Less", counts));
    let scores = Scores {
        scale: e.float("scale"),
        softcap: e.float("softcap").unwrap_or(0.0),
        bias: e.optional(3).map(|mask| bias(e, mask, keys)).transpose()?,
        visible: reach.into_iter().chain(counted).reduce(|a, b| a.binary("And", b)),
        may_be_blind: e.has_input(3) || counts.is_some() || back.is_some(),
        ..Scores::default()
    };
    let result = queries.attend(keys, values, scores)?.cast(e.elem(0)?);
    e.give(0, if e.rank(0)? == 3 { result.merge_heads()? } else { result })
}

/// A row of a Softmax is NaN as a whole or not at all, and so is that row of the product with finite values.
fn guard_after_product(Case { node, target, .. }: Case) -> Option<Patch> {
    let weights = node.input(0).filter(|_| target.fuses_attention())?;
    let cast = |value: ValueRef<'_>| value.made_by("Cast").and_then(|cast| cast.input(0)).map(ValueRef::id);
    let softmax = node.view().value(cast(weights).unwrap_or(weights.id())).made_by("Softmax")?;
    node.require(
        softmax.opset() >= 13 && softmax.call().axis(-1).ok()? + 1 == weights.rank()?,
        "its Softmax is not over the keys",
    )?;
    let guard = node.follower().filter(|guard| guard.kind() == "Where")?;
    let [_, filler, kept] = guard.operands().filter(|operands| Some(operands[0]) == node.output(0))?;
    node.require(
        kept == weights && filler.uniform() == Some(0.0) && guard.output(0)?.same_shape(weights),
        "it is no guard",
    )?;
    let narrowing = guard.follower().filter(|next| next.kind() == "Cast");
    let last = narrowing.unwrap_or(guard);
    let product = last.follower().filter(|next| next.kind() == "MatMul" && next.input(0) == last.output(0))?;
    let elem = product.output(0)?.elem().filter(|elem| elem.is_float())?;

    let mut patch = Patch::new(node);
    patch.place_at(Position::Before(product.id()));
    let weights = narrowing.map_or(weights.into(), |cast| patch.copy(cast).input(0, weights).one());
    let result = patch.copy(product).input(0, weights).one();
    let is_blind = patch.op("IsNaN", [result]);
    let guarded = patch.op("Where", (is_blind, Tensor::scalar(0f32).cast(elem).ok()?, result));
    patch.replace(product.output(0)?, guarded);
    Some(patch)
}

/// A mask as what is added to the scores. The keys past its end are hidden.
fn bias<'a>(e: &'a Expansion, mask: Term<'a>, keys: Term<'a>) -> OpResult<Term<'a>> {
    let bias = match mask.elem() {
        ElemType::Bool => keys.number(0.0).where_(mask, f64::NEG_INFINITY),
        _ => mask.cast(keys.elem()),
    };
    if mask.dim(-1)? == keys.dim(2)? {
        return Ok(bias);
    }
    let pads = e.vector(&vec![0; 2 * mask.rank()? - 1]).concat(&[keys.size(2) - mask.size(-1)], 0);
    Ok(bias.apply("Pad", &[pads, bias.number(f64::NEG_INFINITY)], &[]))
}

fn rotary(e: &Expansion) -> OpResult {
    let x = e.term(0)?.split_heads(e.int("num_heads").unwrap_or(0))?;
    let pairs = e.int("rotary_embedding_dim").filter(|&size| size > 0).unwrap_or(x.fixed(3)?) / 2;
    let table = |index| -> OpResult<Term> {
        let table = e.term(index)?;
        let rows = e.optional(3).map_or(table, |positions| table.gather(positions, 0));
        Ok(if rows.dim(-1)? == pairs { rows } else { rows.slice(-1, 0, pairs) })
    };
    let turned = x.rotated(table(1)?, table(2)?, e.flag("interleaved"))?;
    e.give(0, if e.rank(0)? == 3 { turned.merge_heads()? } else { turned })
}

fn norm(e: &Expansion) -> OpResult {
    let (scale, centred) = (e.term(1)?, e.kind() == "LayerNormalization");
    let [normal, mean, deviation] =
        e.term(0)?.standardized(e.int("axis").unwrap_or(-1), e.float("epsilon").unwrap_or(1e-5), centred)?;
    let stash = e.elem_attr("stash_type")?.unwrap_or(ElemType::F32);
    e.give(1, mean.cast(stash))?;
    e.give(2, deviation.unary("Reciprocal").cast(stash))?;
    e.give(0, (normal.cast(scale.elem()) * scale).plus(e.optional(2)))
}
