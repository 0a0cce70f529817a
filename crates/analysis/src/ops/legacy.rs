//! Operators that older exporters write into the default domain, although no opset has them or has them any more.

use super::costs::per_input;
use crate::operator::{Expand, Expansion, OpResult, Operator};

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, expand: Expand| Operator::new(kind, |cx| cx.same_shape()).expansion(expand);
    vec![
        row("Affine", |e| e.give(0, e.term(0)? * number(e, "alpha", 1.0) + number(e, "beta", 0.0))),
        row("Erfc", erfc).cost(per_input::<1>),
        row("ImageScaler", image_scaler),
        row("Scale", |e| e.give(0, e.term(0)? * number(e, "scale", 1.0))),
    ]
}

fn number(e: &Expansion, name: &str, default: f32) -> f64 {
    e.float(name).unwrap_or(default).into()
}

fn erfc(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    e.give(0, x.number(1.0) - x.unary("Erf"))
}

/// It has a bias for each channel.
fn image_scaler(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    e.only_if(x.rank()? == 4, "its input is no batch of images")?;
    let bias = e.floats("bias").filter(|bias| !bias.is_empty());
    let bias = bias.map(|bias| e.numbers(x.elem(), &[bias.len(), 1, 1], bias.iter().map(|&own| own.into()).collect()));
    e.give(0, (x * number(e, "scale", 1.0)).plus(bias))
}
