//! `NegativeLogLikelihoodLoss` and `SoftmaxCrossEntropyLoss`.

use surgec_ir::Array;

use super::softmax::log_softmax;
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::costs::per_input;
use crate::ops::lines::{axes_last, from_lines};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind| Operator::new(kind, shape).since(12).inputs(2..=3).traits(Traits::FALLIBLE);
    vec![
        row("NegativeLogLikelihoodLoss")
            .cost(|cx| Ok(Cost::flops(cx.count(1)? * 2)))
            .eval(|cx| Ok(vec![loss(cx, &class_lines(cx)?)?.into()])),
        row("SoftmaxCrossEntropyLoss").outputs(1..=2).cost(per_input::<5>).eval(cross_entropy),
    ]
}

#[derive(PartialEq)]
enum LossReduction {
    None,
    Sum,
    Mean,
}

fn reduction(cx: &Call) -> OpResult<LossReduction> {
    match cx.text("reduction").unwrap_or("mean") {
        "none" => Ok(LossReduction::None),
        "sum" => Ok(LossReduction::Sum),
        "mean" => Ok(LossReduction::Mean),
        other => Err(OpError::Invalid(format!("`reduction` is {other:?}, not \"none\", \"sum\" or \"mean\""))),
    }
}

fn shape(cx: &mut Infer) -> OpResult {
    let shape = if reduction(cx)? == LossReduction::None { cx.shape(1)? } else { Vec::new() };
    cx.set_shape(0, shape);
    let scores = cx.shape(0)?;
    cx.set_shape(1, scores.clone());
    let labels = cx.shape(1)?;
    require!(!labels.is_empty() && scores.len() == labels.len() + 1, "labels {labels:?} do not fit scores {scores:?}");
    Ok(())
}

/// The scores of each sample in a row.
fn class_lines(cx: &Eval) -> OpResult<Vec<f64>> {
    Ok(axes_last(cx.array(0)?, &[1])?.values()?.into_owned())
}

fn cross_entropy(cx: &mut Eval) -> Outputs {
    let scores = cx.array(0)?;
    let mut lines = class_lines(cx)?;
    lines.chunks_exact_mut(scores.shape()[1].max(1)).for_each(log_softmax);
    Ok(vec![loss(cx, &lines)?.into(), from_lines(scores.elem(), scores.shape(), &[1], lines)?.into()])
}

fn loss(cx: &Eval, log_probabilities: &[f64]) -> OpResult<Array> {
    let (scores, labels) = (cx.array(0)?, cx.array(1)?);
    let mut samples = scores.shape().to_vec();
    let classes = samples.remove(1);
    let weights = cx.optional(2)?.map(Array::values::<f64>).transpose()?;
    // Runtimes that expand the loss into its function body take some other shapes, so the shape rule lets them pass.
    if labels.shape() != samples || weights.as_ref().is_some_and(|weights| weights.len() != classes) {
        return Err(OpError::Unsupported(format!("its labels or weights do not fit scores {:?}", scores.shape())));
    }
    let (mut losses, mut total_weight, ignored) = (vec![0.0; labels.len()], 0.0, cx.int("ignore_index"));
    for (sample, &label) in labels.values::<i64>()?.iter().enumerate().filter(|(_, label)| Some(**label) != ignored) {
        let class = usize::try_from(label).unwrap_or(usize::MAX);
        require!(class < classes, "the label {label} is outside {classes} classes");
        let weight = weights.as_ref().map_or(1.0, |weights| weights[class]);
        losses[sample] = -weight * log_probabilities[sample * classes + class];
        total_weight += weight;
    }
    Ok(match reduction(cx)? {
        LossReduction::None => Array::from_values(scores.elem(), &samples, losses)?,
        LossReduction::Sum => Array::scalar(losses.iter().sum::<f64>()).cast(scores.elem())?,
        LossReduction::Mean => Array::scalar(losses.iter().sum::<f64>() / total_weight).cast(scores.elem())?,
    })
}
