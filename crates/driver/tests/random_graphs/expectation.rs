//! What a model gives on a sample, and how closely a rewritten one must match.

use surgec_analysis::{Budget, Datum, Interpreter, standard_operators};
use surgec_ir::{Array, ElemType, Module, ValueId};

use crate::generate::{Case, Sample};

/// How many times the effect of disturbed rounding an output may be off.
const HEADROOM: f64 = 10.0;

/// An output, and by how much its elements may differ.
pub(crate) struct Expected {
    pub(crate) array: Array,
    pub(crate) slack: f64,
}

pub(crate) fn run(
    module: &Module,
    sample: &Sample,
    observer: &mut dyn FnMut(ValueId, &mut Datum),
) -> Result<Vec<Array>, String> {
    let outputs =
        Interpreter::new(module, standard_operators(), Budget::MODEL).observed(observer).run(sample.inputs.clone());
    let outputs = outputs.map_err(|cause| format!("it does not run: {cause}"))?;
    outputs.iter().map(|output| output.as_array().cloned().ok_or("an output is no tensor".into())).collect()
}

/// A little more than one rounding. Doubles get that of floats, since attributes such as `epsilon` are floats.
fn rounding(elem: ElemType) -> f64 {
    if elem == ElemType::F16 { 1.5e-3 } else { 3e-7 }
}

pub(crate) fn values(array: &Array) -> Vec<f64> {
    array.values().unwrap().into_owned()
}

/// The largest difference. It is infinite if either has a NaN.
fn distance(a: &Array, b: &Array) -> f64 {
    let differences = values(a).into_iter().zip(values(b)).map(|(a, b)| (a - b).abs());
    differences.map(|difference| if difference.is_nan() { f64::INFINITY } else { difference }).fold(0.0, f64::max)
}

/// Runs the original, and again with each rounded result disturbed, which shows how well each output is conditioned.
pub(crate) fn expect(case: &Case, sample: &Sample) -> Result<Vec<Expected>, String> {
    let (module, mut rng) = (&case.module, fastrand::Rng::with_seed(0));
    let mut disturb = |value: ValueId, datum: &mut Datum| {
        let Some(array) =
            datum.as_array().filter(|array| array.elem().is_float() && !case.exact.contains(module[value].name()))
        else {
            return;
        };
        let step = rounding(array.elem());
        let moved = values(array)
            .into_iter()
            .map(|x| x * (1.0 + step * (0.5 + rng.f64()) * if rng.bool() { 1.0 } else { -1.0 }));
        *datum = Array::from_values(array.elem(), array.shape(), moved.collect()).unwrap().into();
    };
    let outputs = run(module, sample, &mut |_, _| {})?;
    let disturbed = [run(module, sample, &mut disturb)?, run(module, sample, &mut disturb)?];
    let expected = outputs.into_iter().enumerate().map(|(index, array)| {
        let noise = disturbed.iter().map(|outputs| distance(&array, &outputs[index])).fold(0.0, f64::max);
        let largest = values(&array).into_iter().map(f64::abs).fold(1.0, f64::max);
        let is_exact = case.exact.contains(&module[module.main()].outputs()[index].name);
        let slack = if is_exact { 0.0 } else { HEADROOM * noise + largest * (4.0 * rounding(array.elem())).max(1e-4) };
        Expected { array, slack }
    });
    Ok(expected.collect())
}

impl Expected {
    pub(crate) fn check(&self, got: &Array) -> Result<(), String> {
        let wanted = &self.array;
        if (wanted.elem(), wanted.shape()) != (got.elem(), got.shape()) {
            return Err(format!("is {}{:?}, not {}{:?}", got.elem(), got.shape(), wanted.elem(), wanted.shape()));
        }
        let error = distance(wanted, got);
        if error <= self.slack {
            Ok(())
        } else {
            Err(format!("is off by {error:.1e}, where {:.1e} is allowed", self.slack))
        }
    }
}
