//! What a model gives on a sample, and how closely each element of a rewritten one must match.

use rustc_hash::FxHashMap;
use surgec_analysis::{Budget, Datum, Interpreter, standard_operators};
use surgec_ir::{Array, ElemType, Module, Text, ValueId};

use crate::generate::{Case, Sample};

/// How many times the effect of disturbed rounding an element may be off.
const HEADROOM: f64 = 10.0;
const DISTURBED_RUNS: usize = 3;
/// Regrouping may round an element at the size of its neighbours, up to this size.
const ORDINARY_SIZE: f64 = 16.0;
/// What the numerical guard and the constants of activations allow, as a share of an ordinary result.
const ALLOWED_ERROR: f64 = 3e-5;

/// A tensor, and by how much each of its elements may differ.
pub(crate) struct Expected {
    pub(crate) array: Array,
    pub(crate) slacks: Vec<f64>,
}

pub(crate) struct Expectation {
    pub(crate) outputs: Vec<Expected>,
    /// The constants, and the other tensors of the main graph.
    pub(crate) tensors: FxHashMap<Text, Expected>,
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

/// The difference. It is infinite if only one is NaN.
fn distance(a: f64, b: f64) -> f64 {
    match (a - b).abs() {
        _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        difference if difference.is_nan() => f64::INFINITY,
        difference => difference,
    }
}

/// The array after another rounding. No element changes its sign.
fn disturbed(array: &Array, rng: &mut fastrand::Rng) -> Array {
    let elements = values(array);
    let ordinary = elements.iter().fold(0.0, |peak, element| element.abs().max(peak)).min(ORDINARY_SIZE);
    let disturb = |element: f64| {
        let step = rounding(array.elem()) * element.abs().max(ordinary) * (0.5 + rng.f64());
        if element.is_finite() { (element + if rng.bool() { step } else { -step }).copysign(element) } else { element }
    };
    Array::from_values(array.elem(), array.shape(), elements.into_iter().map(disturb).collect()).unwrap()
}

/// The outputs and the named tensors of one run.
struct Trace {
    outputs: Vec<Array>,
    tensors: FxHashMap<ValueId, Array>,
}

fn trace(case: &Case, sample: &Sample, mut rng: Option<&mut fastrand::Rng>) -> Result<Trace, String> {
    let (module, mut tensors) = (&case.module, FxHashMap::default());
    let outputs = run(module, sample, &mut |value, datum| {
        let Some(mut array) = datum.as_array().cloned() else { return };
        let rounds = array.elem().is_float() && !case.exact.contains(module[value].name());
        if let Some(rng) = rng.as_deref_mut().filter(|_| rounds && module[value].producer().is_some()) {
            array = disturbed(&array, rng);
            *datum = array.clone().into();
        }
        if module.graph_of(value) == Some(module.main()) {
            tensors.insert(value, array);
        }
    })?;
    Ok(Trace { outputs, tensors })
}

/// The named constants that are in use.
pub(crate) fn constants(module: &Module) -> impl Iterator<Item = (&Text, Array)> {
    let used = module.values().filter(|&value| !module[value].uses().is_empty());
    used.filter_map(|value| Some((module[value].name(), module[value].constant()?.load().unwrap())))
}

/// Runs the original, and again with each rounded result disturbed, which shows how well each element is conditioned.
pub(crate) fn expect(case: &Case, sample: &Sample) -> Result<Expectation, String> {
    let (module, mut rng) = (&case.module, fastrand::Rng::with_seed(0));
    let plain = trace(case, sample, None)?;
    let others: Vec<Trace> =
        (0..DISTURBED_RUNS).map(|_| trace(case, sample, Some(&mut rng))).collect::<Result<_, _>>()?;
    let outputs = plain.outputs.into_iter().enumerate().map(|(index, array)| {
        let is_exact = case.exact.contains(&module[module.main()].outputs()[index].name);
        Expected::new(array, is_exact, others.iter().map(|other| &other.outputs[index]))
    });
    let computed = plain.tensors.into_iter().map(|(value, array)| {
        let name = module[value].name();
        let others = others.iter().filter_map(|other| other.tensors.get(&value));
        (name.clone(), Expected::new(array, case.exact.contains(name), others))
    });
    let stored = constants(module).map(|(name, array)| (name.clone(), Expected::new(array, true, [].into_iter())));
    Ok(Expectation { outputs: outputs.collect(), tensors: computed.chain(stored).collect() })
}

impl Expected {
    fn new<'a>(array: Array, is_exact: bool, disturbed: impl Iterator<Item = &'a Array>) -> Self {
        let mut slacks = vec![0.0f64; array.len()];
        if !is_exact {
            let elements = values(&array);
            for other in disturbed {
                let distances = elements.iter().zip(values(other)).map(|(&a, b)| distance(a, b));
                slacks.iter_mut().zip(distances).for_each(|(slack, noise)| *slack = slack.max(HEADROOM * noise));
            }
            let share = (4.0 * rounding(array.elem())).max(ALLOWED_ERROR);
            slacks.iter_mut().zip(elements).for_each(|(slack, element)| *slack += share * element.abs().max(1.0));
        }
        Self { array, slacks }
    }

    pub(crate) fn check(&self, got: &Array) -> Result<(), String> {
        let wanted = &self.array;
        if (wanted.elem(), wanted.shape()) != (got.elem(), got.shape()) {
            return Err(format!("is {}{:?}, not {}{:?}", got.elem(), got.shape(), wanted.elem(), wanted.shape()));
        }
        let mut elements = values(wanted).into_iter().zip(values(got)).zip(&self.slacks).enumerate();
        elements.try_for_each(|(index, ((wanted, got), &slack))| match distance(wanted, got) <= slack {
            true => Ok(()),
            false => Err(format!("has {got} at {index}, not {wanted} within {slack:.1e}")),
        })
    }
}
