//! Activations, and products with what was fused into them.

use surgec_ir::Attributes;

use super::shapes::{as_expanded, like_input};
use crate::operator::{Expansion, FloatForms, OpError, OpResult, Operator, Term, Traits};

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("com.microsoft::Gelu", like_input).floats(FloatForms::ONLY_F16).expansion(|e| gelu(e, false)),
        Operator::new("com.microsoft::BiasGelu", like_input)
            .inputs(2..=2)
            .floats(FloatForms::ONLY_F16)
            .expansion(|e| gelu(e, false)),
        Operator::new("com.microsoft::FastGelu", like_input)
            .inputs(1..=2)
            .floats(FloatForms::ONLY_F16)
            .expansion(|e| gelu(e, true)),
        Operator::new("com.microsoft::QuickGelu", like_input)
            .floats(FloatForms::ONLY_F16)
            .expansion(|e| e.give(0, e.term(0)?.swish(e.float("alpha").unwrap_or(1.702)))),
        Operator::new("com.microsoft::BiasSplitGelu", as_expanded)
            .inputs(2..=2)
            .floats(FloatForms::ONLY_F16)
            .expansion(split_gelu),
        Operator::new("com.microsoft::FusedMatMul", as_expanded)
            .inputs(2..=2)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::ONLY_F16)
            .expansion(matmul),
        Operator::new("com.microsoft::FusedConv", as_expanded).inputs(2..=4).expansion(conv),
        Operator::new("com.microsoft::FusedGemm", as_expanded).inputs(2..=3).expansion(gemm),
    ]
}

fn gelu(e: &Expansion, tanh: bool) -> OpResult {
    e.give(0, e.term(0)?.plus(e.optional(1)).gelu(tanh))
}

fn split_gelu(e: &Expansion) -> OpResult {
    let sum = e.term(0)? + e.term(1)?;
    let half = sum.fixed(-1)? / 2;
    e.give(0, sum.slice(-1, 0, half) * sum.slice(-1, half, i64::MAX).gelu(false))
}

fn matmul(e: &Expansion) -> OpResult {
    let operand = |index, trans: &str, trans_batch: &str| -> OpResult<Term> {
        let term = e.term(index)?;
        if !e.flag(trans) && !e.flag(trans_batch) || term.rank()? < 2 {
            return Ok(term);
        }
        let mut perm = (0..term.rank()?).collect::<Vec<_>>();
        let last = term.rank()? - 1;
        perm[..last].rotate_left(e.flag(trans_batch).into());
        perm[last - 1..].rotate_left(e.flag(trans).into());
        Ok(term.transpose(&perm))
    };
    e.only_if(!e.flag("transA") || e.rank(0)? < 2 || e.rank(1)? > 1, "it is a transposed matrix times a vector")?;
    let product = operand(0, "transA", "transBatchA")?.binary("MatMul", operand(1, "transB", "transBatchB")?);
    e.give(0, product.scaled(e.float("alpha").unwrap_or(1.0).into()))
}

/// The node's `activation` on `x`. `parameters` are its alpha, beta and gamma, or the bounds of a Clip.
fn activated<'a>(e: &'a Expansion, x: Term<'a>, parameters: [Option<f32>; 3]) -> OpResult<Term<'a>> {
    let known = "Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu";
    let kind = match (e.text("activation"), parameters) {
        (None, _) => return Ok(x),
        (Some("Clip"), [Some(low), Some(high), _]) => return Ok(x.clip(low.into(), high.into())),
        (Some(name), _) => known.split(' ').find(|&kind| kind == name),
    };
    let mut attributes = Attributes::default();
    for (name, value) in ["alpha", "beta", "gamma"].into_iter().zip(parameters) {
        value.into_iter().for_each(|value| attributes.set(name, value));
    }
    Ok(e.node(kind.ok_or_else(|| OpError::Unsupported("its activation is not known".into()))?, &[Some(x)], attributes))
}

fn conv(e: &Expansion) -> OpResult {
    let sum = e.node(
        "Conv",
        &[0, 1, 2].map(|index| e.optional(index)),
        e.attributes_but(&["activation", "activation_params"]),
    );
    let parameters = [0, 1, 2].map(|index| e.floats("activation_params")?.get(index).copied());
    e.give(0, activated(e, sum.plus(e.optional(3)), parameters)?)
}

fn gemm(e: &Expansion) -> OpResult {
    let names = ["activation_alpha", "activation_beta", "activation_gamma"];
    let own = e.attributes_but(&[&names[..], &["activation"]].concat());
    let sum = e.node("Gemm", &[0, 1, 2].map(|index| e.optional(index)), own);
    e.give(0, activated(e, sum, names.map(|name| e.float(name)))?)
}
