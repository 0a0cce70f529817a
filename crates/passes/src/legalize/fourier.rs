//! Fourier transforms as products with tables of cosines and sines.

use std::f64::consts::TAU;

use surgec_analysis::{Expansion, OpError, OpResult, normal_axis};

use super::constants::admit_table;
use super::repair::Repair;

const QUADRATIC: &str = "its work now grows with the square of the transform's length";

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding("dft-by-matrix", "a DFT of fixed length is a MatMul", "DFT", dft)
            .rounding()
            .costing(QUADRATIC),
        Repair::expanding("stft-by-convolution", "an STFT with a constant window is a Conv", "STFT", stft)
            .rounding()
            .costing(QUADRATIC),
    ]
}

/// What the real or imaginary part (`from`) of one sample adds to that part (`to`) of one bin.
fn weight(sample: usize, bin: usize, length: usize, inverse: bool, from: usize, to: usize) -> f64 {
    let (sin, cos) = (TAU * (sample * bin % length) as f64 / length as f64).sin_cos();
    let sin = if inverse { sin } else { -sin };
    [[cos, sin], [-sin, cos]][from % 2][to]
}

fn single(values: Option<Vec<i64>>) -> Option<i64> {
    values?.first().copied()
}

fn dft(e: &Expansion) -> OpResult {
    let (x, rank, inverse) = (e.term(0)?, e.rank(0)?, e.flag("inverse"));
    e.only_if(!(inverse && e.flag("onesided")), "it is the inverse of a one-sided transform")?;
    let axis = normal_axis(single(e.ints_from("axis", 2)?).unwrap_or(if e.opset() < 20 { 1 } else { -2 }), rank)?;
    let (samples, parts) = (x.fixed(axis as i64)?, x.fixed(-1)?);
    let length = single(e.ints_from("dft_length", 1)?).unwrap_or(samples);
    let bins = if e.flag("onesided") { length / 2 + 1 } else { length };
    let [rows, columns] = admit_table(e, [samples.saturating_mul(parts), bins.saturating_mul(2)])?;
    let (length, parts) = (length.max(1) as usize, parts as usize);
    let entry = |row: usize, column: usize| match row / parts {
        sample if sample < length => weight(sample, column / 2, length, inverse, row % parts, column % 2),
        _ => 0.0,
    };
    let factor = if inverse { (length as f64).recip() } else { 1.0 };
    let table = (0..rows * columns).map(|at| entry(at / columns, at % columns) * factor).collect();
    let kept = vec![0; rank.checked_sub(2).ok_or(OpError::Unknown)?];
    let lines = x.move_axis(axis, rank - 2)?.reshape(&[&kept[..], &[rows as i64]].concat());
    let spectra = lines.binary("MatMul", e.numbers(x.elem(), &[rows, columns], table));
    e.give(0, spectra.reshape(&[&kept[..], &[bins, 2]].concat()).move_axis(rank - 2, axis)?)
}

fn stft(e: &Expansion) -> OpResult {
    let (x, window) = (e.term(0)?, e.floats_from("window", 2)?);
    let step = single(e.ints_from("frame_step", 1)?).ok_or(OpError::Unknown)?;
    let length = window.as_ref().map(|window| window.len() as i64).or(single(e.ints_from("frame_length", 3)?));
    let (length, parts) = (length.ok_or(OpError::Unknown)?, x.fixed(2)?);
    let bins = if e.int("onesided") == Some(0) { length } else { length / 2 + 1 };
    let [filters, taps] = admit_table(e, [bins.saturating_mul(2), length.saturating_mul(parts)])?;
    let length = length as usize;
    let entry = |filter: usize, tap: usize| {
        let sample = tap % length;
        weight(sample, filter / 2, length, false, tap / length, filter % 2)
            * window.as_ref().map_or(1.0, |window| window[sample])
    };
    let kernel = (0..filters * taps).map(|at| entry(at / taps, at % taps)).collect();
    let kernel = e.numbers(x.elem(), &[filters, parts as usize, length], kernel);
    let spectra = x.transpose(&[0, 2, 1]).apply("Conv", &[kernel], &[("strides", [step].into())]);
    e.give(0, spectra.transpose(&[0, 2, 1]).reshape(&[0, 0, bins, 2]))
}
