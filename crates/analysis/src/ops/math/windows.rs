//! Window functions and the mel filter bank.

use std::f64::consts::TAU;

use surgec_ir::ElemType;

use super::lanes::output;
use crate::operator::{Eval, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{expect_count, single_entry};
use crate::ops::costs::per_output;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let row = |kind, shape| Operator::new(kind, shape).since(17).cost(per_output);
    vec![
        row("HannWindow", window_shape).eval(|cx| cosine_sum(cx, [0.5, 0.5, 0.0])),
        row("BlackmanWindow", window_shape).eval(|cx| cosine_sum(cx, [0.42, 0.5, 0.08])),
        row("HammingWindow", window_shape).eval(hamming),
        row("MelWeightMatrix", mel_shape).inputs(5..=5).traits(Traits::FALLIBLE).eval(mel_weights),
    ]
}

fn set_output_type(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem_attr("output_datatype")?.unwrap_or(ElemType::F32));
    Ok(())
}

fn window_shape(cx: &mut Infer) -> OpResult {
    set_output_type(cx)?;
    cx.set_shape(0, [single_entry(cx, 0)?]);
    Ok(())
}

fn cosine_sum(cx: &Eval, [constant, first, second]: [f64; 3]) -> Outputs {
    let size = cx.output_sizes(0)?[0];
    let step = TAU / (size as f64 - f64::from(cx.int("periodic") == Some(0)));
    let value = |angle: f64| constant - first * libm::cos(angle) + second * libm::cos(2.0 * angle);
    output(cx, (0..size).map(|at| value(at as f64 * step)).collect())
}

fn hamming(cx: &mut Eval) -> Outputs {
    let (alpha, beta) = if cx.opset() < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_sum(cx, [cx.float("alpha").map_or(alpha, f64::from), cx.float("beta").map_or(beta, f64::from), 0.0])
}

fn mel_shape(cx: &mut Infer) -> OpResult {
    set_output_type(cx)?;
    (2..5).try_for_each(|index| expect_count(cx, index, 1))?;
    let bands = single_entry(cx, 0)?;
    let length = single_entry(cx, 1)?;
    cx.set_shape(0, [length.floor_div(2) + 1, bands]);
    Ok(())
}

fn mel_weights(cx: &mut Eval) -> Outputs {
    let shape = cx.output_sizes(0)?;
    let (bins, bands) = (shape[0], shape[1]);
    require!(bins > 0, "`dft_length` is negative");
    let scalar = |index| cx.scalar::<f64>(index).map(Option::unwrap_or_default);
    let mel = |hertz: f64| 2595.0 * libm::log10(1.0 + hertz / 700.0);
    let length = scalar(1)?;
    let rate = scalar(2)?;
    let low = mel(scalar(3)?);
    let high = mel(scalar(4)?);
    let corner = |at: usize| {
        let hertz = 700.0 * (libm::exp10((low + at as f64 * (high - low) / (bands + 2) as f64) / 2595.0) - 1.0);
        ((length + 1.0) * hertz / rate).floor()
    };
    let corners: Vec<f64> = (0..bands + 2).map(corner).collect();
    require!(corners.iter().all(|corner| (0.0..bins as f64).contains(corner)), "a band is outside the spectrum");
    let weight = |bin: f64, &[left, peak, right]: &[f64; 3]| match bin {
        _ if bin == peak => 1.0,
        _ if left <= bin && bin < peak => (bin - left) / (peak - left),
        _ if peak < bin && bin < right => (right - bin) / (right - peak),
        _ => 0.0,
    };
    let weights = (0..bins * bands).map(|at| (at / bands, at % bands));
    output(cx, weights.map(|(bin, band)| weight(bin as f64, &[0, 1, 2].map(|at| corners[band + at]))).collect())
}
