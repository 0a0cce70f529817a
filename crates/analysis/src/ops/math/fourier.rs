//! `DFT` and `STFT`, in `f64` whatever the element type.

use std::sync::Arc;

use surgec_ir::{Array, Dim};
use surgec_kernels::{Complex64, Fft};

use super::lanes::output;
use crate::operator::{Call, Cost, Eval, Infer, OpResult, Operator, Outputs, normal_axis};
use crate::ops::checks::{optional_entry, single_entry};
use crate::ops::lines::{axes_last, from_lines};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("DFT", dft_shape).since(17).inputs(1..=3).cost(|cx| cost(cx, dft_length(cx)?)).eval(dft),
        Operator::new("STFT", stft_shape).since(17).inputs(2..=4).cost(|cx| cost(cx, frame_length(cx)?)).eval(stft),
    ]
}

/// The transform of one length and direction, without normalization.
struct Transform {
    plan: Arc<dyn Fft<f64>>,
    scratch: Vec<Complex64>,
}

impl Transform {
    /// Charges the budget for `lines` transforms.
    fn new(cx: &mut Eval, length: usize, lines: usize, inverse: bool) -> OpResult<Self> {
        cx.reserve(&[length, 2])?;
        cx.spend((lines as u64).saturating_mul(length as u64))?;
        let plan = surgec_kernels::plan_fourier(length, inverse);
        Ok(Self { scratch: vec![Complex64::ZERO; plan.get_inplace_scratch_len()], plan })
    }

    /// The first `bins` frequencies of a signal, which is cut or padded with zeros to the length.
    fn apply(&mut self, mut signal: Vec<Complex64>, bins: usize) -> impl Iterator<Item = [f64; 2]> + use<> {
        signal.resize(self.plan.len(), Complex64::ZERO);
        self.plan.process_with_scratch(&mut signal, &mut self.scratch);
        signal.into_iter().take(bins).map(|number| [number.re, number.im])
    }
}

/// A fast transform takes about 5 log2(length) operations for each complex result.
fn cost(cx: &Call, length: Dim) -> OpResult<Cost> {
    let stages = length.as_size().map_or(length, |length| Dim::from(length.max(2).ilog2() as usize));
    Ok(Cost::flops((cx.output_elements(0)? * stages * 5).floor_div(2)))
}

/// The dims of a signal, whose last axis holds a real number or a complex one.
fn signal_shape(cx: &Call) -> OpResult<Vec<Dim>> {
    let shape = cx.shape(0)?;
    let fits = matches!(shape[..], [.., _, parts] if !(parts.differs_from(1) && parts.differs_from(2)));
    require!(fits, "a signal needs two axes or more, the last of size 1 or 2, not {shape:?}");
    Ok(shape)
}

fn samples(values: &[f64], parts: usize) -> impl Iterator<Item = Complex64> {
    values.chunks_exact(parts).map(|sample| Complex64::new(sample[0], sample.get(1).copied().unwrap_or(0.0)))
}

fn dft_axis(cx: &Call) -> OpResult<usize> {
    let default = if cx.opset() < 20 { 1 } else { -2 };
    let given = cx.ints_from("axis", 2)?.unwrap_or(vec![default]);
    let rank = cx.rank(0)?;
    require!(given.len() == 1, "`axis` must hold one element");
    let axis = normal_axis(given[0], rank)?;
    require!(axis + 1 < rank, "the last axis holds the parts of a number, and cannot be transformed");
    Ok(axis)
}

/// Whether a half spectrum becomes a real signal.
fn restores_real(cx: &Call) -> bool {
    cx.flag("inverse") && cx.flag("onesided")
}

fn dft_length(cx: &Call) -> OpResult<Dim> {
    let given = cx.shape(0)?[dft_axis(cx)?];
    Ok(optional_entry(cx, 1)?.unwrap_or(if restores_real(cx) { (given - 1) * 2 } else { given }))
}

fn dft_shape(cx: &mut Infer) -> OpResult {
    let mut shape = signal_shape(cx)?;
    shape.pop();
    let parts = Dim::from(if restores_real(cx) { 1 } else { 2 });
    cx.set_shape(0, [vec![Dim::UNKNOWN; shape.len()], vec![parts]].concat());
    let length = dft_length(cx)?;
    require!(!length.at_most(0), "the length of the transform is {length}");
    shape[dft_axis(cx)?] = if cx.flag("onesided") && !cx.flag("inverse") { length.floor_div(2) + 1 } else { length };
    shape.push(parts);
    cx.set_shape(0, shape);
    Ok(())
}

fn dft(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let axis = dft_axis(cx)?;
    let shape = cx.output_sizes(0)?;
    if array.is_empty() {
        return Ok(vec![Array::zeros(array.elem(), &shape).into()]);
    }
    let last = shape.len() - 1;
    let inverse = cx.flag("inverse");
    let length = dft_length(cx)?.as_size().unwrap_or(1);
    let parts = array.shape()[last];
    let lines = axes_last(array, &[axis, last])?;
    let line_length = array.shape()[axis] * parts;
    let mut transform = Transform::new(cx, length, array.len() / line_length, inverse)?;
    let divisor = if inverse { length as f64 } else { 1.0 };
    let mut results = Vec::new();
    for line in lines.values::<f64>()?.chunks_exact(line_length) {
        let mut signal: Vec<Complex64> = samples(line, parts).collect();
        if restores_real(cx) {
            signal.resize(length, Complex64::ZERO);
            (length / 2 + 1..length).for_each(|at| signal[at] = signal[length - at].conj());
        }
        let spectrum = transform.apply(signal, shape[axis]);
        results.extend(spectrum.flat_map(|number| number.into_iter().take(shape[last])).map(|part| part / divisor));
    }
    Ok(vec![from_lines(array.elem(), &shape, &[axis, last], results)?.into()])
}

fn frame_length(cx: &Call) -> OpResult<Dim> {
    match optional_entry(cx, 3)? {
        Some(length) if length.is_known() || !cx.has_input(2) => Ok(length),
        _ if cx.has_input(2) => Ok(cx.shape_of_rank::<1>(2)?[0]),
        _ => Ok(cx.shape(0)?[1]),
    }
}

fn stft_shape(cx: &mut Infer) -> OpResult {
    cx.set_shape(0, [Dim::UNKNOWN, Dim::UNKNOWN, Dim::UNKNOWN, 2.into()]);
    // ONNX Runtime takes a real signal without its last axis too.
    let shape =
        if cx.rank(0)? == 2 { cx.shape(0)? } else { cx.shape_of_rank::<3>(0).and_then(|_| signal_shape(cx))? };
    let mut length = frame_length(cx)?;
    let step = single_entry(cx, 1)?;
    if cx.has_input(2) {
        let [window] = cx.shape_of_rank(2)?;
        length = cx.unify(window, length)?;
    }
    require!(!step.at_most(0) && !length.at_most(0), "the step {step} and the frame length {length} must be positive");
    require!(!(length - shape[1]).at_least(1), "a frame of {length} is longer than the signal of {}", shape[1]);
    let bins = if cx.int("onesided") == Some(0) { length } else { length.floor_div(2) + 1 };
    cx.set_shape(0, [shape[0], (shape[1] - length).floor_div(step) + 1, bins, 2.into()]);
    Ok(())
}

fn stft(cx: &mut Eval) -> Outputs {
    let (array, shape) = (cx.array(0)?, cx.output_sizes(0)?);
    if array.is_empty() {
        return output::<f64>(cx, Vec::new());
    }
    let length = frame_length(cx)?.as_size().unwrap_or(1);
    let step = cx.input_ints(1)?[0] as usize;
    let parts = array.shape().get(2).copied().unwrap_or(1);
    let window = cx.optional(2)?;
    let window = window.map_or(Ok(vec![1.0; length].into()), Array::values::<f64>)?;
    let mut transform = Transform::new(cx, length, shape[0] * shape[1], false)?;
    let mut results = Vec::new();
    for signal in array.values::<f64>()?.chunks_exact(array.len() / shape[0]) {
        for frame in 0..shape[1] {
            let weighted = samples(&signal[frame * step * parts..], parts).zip(window.iter());
            let frame = weighted.map(|(sample, weight)| sample * weight).collect();
            results.extend(transform.apply(frame, shape[2]).flatten());
        }
    }
    output(cx, results)
}
