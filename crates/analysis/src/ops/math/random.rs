//! Operators that draw random numbers. No two runtimes draw the same ones, so their `seed` attribute is not read.

use std::f64::consts::TAU;

use fastrand::Rng;
use surgec_ir::{Array, Dim, ElemType, element_count};

use super::lanes::output;
use super::statistics::maximum;
use crate::operator::{Eval, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{expect_count, missing};
use crate::ops::costs::per_output;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, shape| Operator::new(kind, shape).traits(Traits::RANDOM).cost(per_output);
    vec![
        row("RandomUniform", given_shape).inputs(0..=0).traits(Traits::TYPED).eval(uniform),
        row("RandomNormal", given_shape).inputs(0..=0).traits(Traits::TYPED).eval(normal),
        row("RandomUniformLike", like_shape).traits(Traits::TYPED).eval(uniform),
        row("RandomNormalLike", like_shape).traits(Traits::TYPED).eval(normal),
        row("Bernoulli", like_shape).since(15).traits(Traits::DISCONTINUOUS).eval(bernoulli),
        row("Multinomial", multinomial_shape).since(7).eval(multinomial),
        // It is random only in training mode, and then the generator of a fold refuses.
        Operator::new("Dropout", dropout_shape)
            .inputs(1..=3)
            .outputs(1..=2)
            .traits(Traits::PER_ELEMENT)
            .bf16_since(13)
            .fp32_inputs(1..3)
            .eval(dropout)
            .free(),
    ]
}

fn given_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem_attr("dtype")?.unwrap_or(ElemType::F32));
    let shape = cx.ints("shape").ok_or_else(|| missing("shape"))?;
    cx.set_shape(0, shape.iter().map(|&size| Dim::from(size)).collect::<Vec<_>>());
    Ok(())
}

fn like_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem_attr("dtype")?.or(cx.elem(0).ok()));
    cx.same_shape()
}

fn multinomial_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem_attr("dtype")?.unwrap_or(ElemType::I32));
    let batch = if cx.rank(0).is_ok() { cx.shape_of_rank::<2>(0)?[0] } else { Dim::UNKNOWN };
    cx.set_shape(0, [batch, cx.int("sample_size").unwrap_or(1).into()]);
    Ok(())
}

fn dropout_shape(cx: &mut Infer) -> OpResult {
    if cx.opset() >= 10 {
        cx.set_elem(1, ElemType::Bool);
    }
    expect_count(cx, 1, 1)?;
    expect_count(cx, 2, 1)?;
    cx.same_shape()?;
    cx.set_shape(1, cx.shape(0)?);
    Ok(())
}

fn draw(cx: &mut Eval, sample: &dyn Fn(&mut Rng) -> f64) -> Outputs {
    let mut generator = cx.machine.generator()?;
    let count = element_count(&cx.output_sizes(0)?).unwrap_or(0);
    output(cx, (0..count).map(|_| sample(&mut generator)).collect())
}

fn uniform(cx: &mut Eval) -> Outputs {
    let low = f64::from(cx.float("low").unwrap_or(0.0));
    let high = f64::from(cx.float("high").unwrap_or(1.0));
    draw(cx, &|generator| low + (high - low) * f64::from(generator.f32()))
}

/// The Box-Muller transform.
fn normal(cx: &mut Eval) -> Outputs {
    let mean = f64::from(cx.float("mean").unwrap_or(0.0));
    let scale = f64::from(cx.float("scale").unwrap_or(1.0));
    draw(cx, &|generator| {
        let radius = (-2.0 * libm::log(1.0 - generator.f64())).sqrt();
        mean + scale * radius * libm::cos(TAU * generator.f64())
    })
}

fn bernoulli(cx: &mut Eval) -> Outputs {
    let mut generator = cx.machine.generator()?;
    output(cx, cx.array(0)?.values::<f64>()?.iter().map(|&chance| i64::from(generator.f64() < chance)).collect())
}

fn multinomial(cx: &mut Eval) -> Outputs {
    let mut generator = cx.machine.generator()?;
    let logits = cx.array(0)?;
    let samples = cx.output_sizes(0)?[1];
    let classes = logits.shape()[1];
    require!(classes > 0, "there is no class to draw");
    let mut drawn = Vec::new();
    for line in logits.values::<f64>()?.chunks_exact(classes) {
        let top = maximum(line, line[0]);
        let mut total = 0.0;
        let running = line.iter().map(|logit| {
            total += libm::exp(logit - top);
            total
        });
        let bounds: Vec<f64> = running.collect();
        for _ in 0..samples {
            let point = generator.f64() * total;
            drawn.push(bounds[..classes - 1].partition_point(|&bound| bound <= point) as i64);
        }
    }
    output(cx, drawn)
}

fn dropout(cx: &mut Eval) -> Outputs {
    let data = cx.array(0)?;
    let ratio = cx.scalar::<f64>(1)?.unwrap_or(0.5);
    if cx.scalar::<i64>(2)?.unwrap_or(0) == 0 || ratio == 0.0 {
        // Before opset 12 the spec does not say what the mask is outside training. ONNX Runtime gives zeros.
        let kept = Array::scalar(i64::from(cx.opset() >= 12));
        let mask = cx.output_elem(1).ok().map(|elem| kept.cast(elem)?.broadcast_to(data.shape())).transpose()?;
        return Ok([data.clone()].into_iter().chain(mask).map(Into::into).collect());
    }
    require!((0.0..1.0).contains(&ratio), "`ratio` is {ratio}, but must be at least 0 and below 1");
    let mut generator = cx.machine.generator()?;
    let mask: Vec<bool> = (0..data.len()).map(|_| generator.f64() >= ratio).collect();
    let scale = |(x, &kept): (&f64, &bool)| x * f64::from(kept) / (1.0 - ratio);
    let scaled = Array::from_values(data.elem(), data.shape(), data.values()?.iter().zip(&mask).map(scale).collect())?;
    Ok(vec![scaled.into(), Array::of_bools(data.shape(), mask).into()])
}
