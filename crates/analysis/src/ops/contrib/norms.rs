//! Layer normalization, with the sums and look-ups before it.

use surgec_ir::ElemType;

use crate::operator::{Expansion, FloatForms, Infer, Magnitude, OpResult, Operator, Term, Traits};

/// The default `epsilon` of all but SimplifiedLayerNormalization.
const EPSILON: f32 = 1e-12;

pub(super) fn rows() -> Vec<Operator> {
    let skip = |kind, inputs| {
        Operator::new(kind, skip_shape)
            .inputs(3..=inputs)
            .outputs(1..=4)
            .floats(FloatForms::ONLY_F16)
            .fp32_outputs(1..3)
    };
    vec![
        skip("com.microsoft::SkipLayerNormalization", 5).expansion(skip_norm),
        skip("com.microsoft::SkipSimplifiedLayerNormalization", 4).expansion(skip_rms_norm),
        // ONNX Runtime puts this one in the default domain.
        Operator::new("SimplifiedLayerNormalization", rms_shape)
            .inputs(2..=2)
            .outputs(1..=2)
            .floats(FloatForms::ONLY_F16)
            .magnitude(Magnitude::Bounded)
            .fp32_outputs(1..3)
            .expansion(rms_norm),
        Operator::new("com.microsoft::EmbedLayerNormalization", embed_shape)
            .inputs(1..=9)
            .outputs(1..=3)
            .traits(Traits::FALLIBLE)
            .floats(FloatForms::ONLY_F16)
            .expansion(embed),
    ]
}

fn skip_shape(cx: &mut Infer) -> OpResult {
    [1, 2].into_iter().for_each(|statistic| cx.set_elem(statistic, ElemType::F32));
    cx.set_shape(3, cx.shape(0)?);
    cx.same_shape()
}

/// The input with the residual and a bias, which is output 3.
fn skip_sum<'a>(e: &'a Expansion, bias: usize) -> OpResult<Term<'a>> {
    let sum = e.term(0)?.plus(e.optional(bias)) + e.term(1)?;
    e.give(3, sum).map(|()| sum)
}

fn skip_norm(e: &Expansion) -> OpResult {
    e.give(0, skip_sum(e, 4)?.layer_norm(e.term(2)?, e.optional(3), e.float("epsilon").unwrap_or(EPSILON))?)
}

fn skip_rms_norm(e: &Expansion) -> OpResult {
    e.give(0, skip_sum(e, 3)?.rms_norm(e.term(2)?, -1, e.float("epsilon").unwrap_or(EPSILON))?)
}

fn rms_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem(1).ok());
    cx.set_elem(1, cx.elem_attr("stash_type")?.unwrap_or(ElemType::F32));
    cx.same_shape()
}

fn rms_norm(e: &Expansion) -> OpResult {
    e.give(0, e.term(0)?.rms_norm(e.term(1)?, e.int("axis").unwrap_or(-1), e.float("epsilon").unwrap_or(1e-5))?)
}

fn embed_shape(cx: &mut Infer) -> OpResult {
    [0, 2].into_iter().for_each(|output| cx.set_elem(output, cx.elem(2).ok()));
    let ([batch, positions], [_, width]) = (cx.shape_of_rank(0)?, cx.shape_of_rank(2)?);
    [0, 2].into_iter().for_each(|output| cx.set_shape(output, [batch, positions, width]));
    cx.set_shape(1, [batch]);
    Ok(())
}

fn embed(e: &Expansion) -> OpResult {
    let ids = e.term(0)?;
    let positions = e.optional(8).unwrap_or_else(|| ids.size(1).count_up());
    let segments = e.optional(4).zip(e.optional(1)).map(|(table, ids)| table.gather(ids, 0));
    let sum = (e.term(2)?.gather(ids, 0) + e.term(3)?.gather(positions, 0)).plus(segments);
    let lengths = match e.optional(7) {
        Some(mask) => mask.binary("Equal", 1.0).cast(ElemType::I32).reduce("ReduceSum", &[1], false),
        None => ids.number(0.0).binary("Expand", ids.size(0)),
    };
    e.give(1, lengths)?;
    e.give(2, sum)?;
    e.give(0, sum.layer_norm(e.term(5)?, e.optional(6), e.float("epsilon").unwrap_or(EPSILON))?)
}
