//! The error of a quantized model's outputs.

use anyhow::Result;
use surgec_analysis::{Datum, Feed, Operators, Session};
use surgec_ir::{Array, Module};
use surgec_quantizer::Noise;

use super::calibration::refusal;

/// The bytes of weights that stay in memory between the runs of one model.
const WEIGHT_LIMIT: u64 = 64 << 20;

/// Inputs, and what the float model gave on them.
pub(super) struct Case {
    pub(super) inputs: Feed,
    pub(super) outputs: Feed,
}

/// An error, or why there is no figure for it.
pub(super) type Measurement = Result<f64, String>;

/// The samples that errors are measured on.
#[derive(Default)]
pub(super) struct Judge {
    pub(super) cases: Vec<Case>,
}

impl Judge {
    /// Runs the float model on each feed.
    pub(super) fn of(module: &Module, operators: &Operators, feeds: Vec<Feed>) -> Result<Self> {
        let session = Session::new(module, operators).with_weight_limit(WEIGHT_LIMIT);
        let case = |inputs: Feed| Ok(Case { outputs: session.run(&inputs).map_err(refusal)?, inputs });
        Ok(Self { cases: feeds.into_iter().map(case).collect::<Result<_>>()? })
    }

    /// Whether any output has something to measure an error against.
    pub(super) fn has_signal(&self) -> bool {
        let mut outputs = self.cases.iter().flat_map(|case| &case.outputs).map(|(_, datum)| arrays_in(datum));
        outputs.any(|arrays| noise_of(arrays, arrays).and_then(Noise::relative).is_some())
    }

    /// The root of the ratio of noise to signal in the worst float output, over at most `most` cases.
    pub(super) fn error(&self, module: &Module, operators: &Operators, most: usize) -> Measurement {
        let session = Session::new(module, operators).with_weight_limit(WEIGHT_LIMIT);
        let mut noises = vec![Noise::default(); module[module.main()].outputs().len()];
        for case in self.cases.iter().take(most) {
            let outputs = session.run(&case.inputs).map_err(|cause| format!("the result does not run: {cause}"))?;
            for (noise, ((name, wanted), (_, got))) in noises.iter_mut().zip(case.outputs.iter().zip(&outputs)) {
                *noise += noise_of(arrays_in(wanted), arrays_in(got)).ok_or(format!("`{name}` has another shape"))?;
            }
        }
        let errors: Vec<f64> = noises.into_iter().filter_map(Noise::relative).collect();
        if errors.iter().any(|error| !error.is_finite()) {
            return Err("an output is no longer finite".into());
        }
        errors.into_iter().reduce(f64::max).ok_or_else(|| "no output has floats other than 0".into())
    }
}

fn arrays_in(datum: &Datum) -> &[Array] {
    match datum {
        Datum::Tensor(array) => std::slice::from_ref(array),
        Datum::Sequence(items) => items,
        _ => &[],
    }
}

fn noise_of(wanted: &[Array], got: &[Array]) -> Option<Noise> {
    let mut noise = Noise::default();
    for (index, wanted) in wanted.iter().enumerate().filter(|(_, wanted)| wanted.elem().is_float()) {
        let got = got.get(index).filter(|got| got.shape() == wanted.shape())?;
        noise += Noise::between(&wanted.values().ok()?, &got.values().ok()?, &[]);
    }
    Some(noise)
}
