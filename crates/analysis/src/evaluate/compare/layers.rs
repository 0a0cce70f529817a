//! The error of every tensor that two models share by name, and where it grows.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use surgec_ir::{ElemType, Module, NodeId, Text, ValueId};

use super::expectation::off_by;
use super::recording::{Keys, OtherBranches, Place, Recorder, Recording};
use crate::evaluate::metric::{Difference, Metric};
use crate::evaluate::observer::Observer;
use crate::evaluate::samples::Sample;
use crate::evaluate::session::Session;
use crate::fact::Datum;

/// Errors below this share of the tolerance, or below FP32's own rounding, do not count as growth.
const NEGLIGIBLE_SHARE: f64 = 0.1;
const ROUNDING: f64 = 1e-7;

/// The error of one tensor, over all samples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerError {
    /// The tensor's name.
    pub name: String,
    /// The operator that computes it in the model under test.
    pub operator: String,
    /// Its element type in the reference.
    pub reference_type: &'static str,
    /// Its element type in the model under test.
    pub r#type: &'static str,
    /// The largest difference as a share of its largest value. It is infinite if `difference` says why.
    pub error: f64,
    /// The largest such error of the nearest shared tensors that it is computed from.
    pub input_error: f64,
    /// How many times `error` exceeds `input_error`, leaving out what is negligible.
    pub growth: f64,
    /// The ratio of signal to noise in decibels. It is infinite if there is no difference.
    pub snr_db: f64,
    /// What differs if it is more than the values: the shape, or a NaN.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<String>,
}

#[derive(Clone)]
struct ComparedTensor {
    name: Text,
    operator: String,
    reference_type: Option<ElemType>,
    own_type: Option<ElemType>,
    difference: Result<Difference, String>,
    input_error: f64,
}

impl ComparedTensor {
    fn error(&self) -> f64 {
        self.difference.as_ref().map_or(f64::INFINITY, |difference| difference.overall)
    }
}

/// The shared tensors, in the order in which the model under test computes them.
#[derive(Default)]
pub(super) struct Layers {
    list: Vec<ComparedTensor>,
    positions: FxHashMap<Text, usize>,
}

/// Compares the tensors of a running model with those that the reference has left.
struct LayerMeter {
    reference: Recording,
    keys: Keys,
    /// The error of each value or, if it is not shared, of the nearest shared ones before it.
    errors: FxHashMap<ValueId, f64>,
    /// The module that those values belong to. Between the parts of a model, errors pass by name.
    module: *const Module,
    layers: Layers,
}

impl Layers {
    /// Holds the reference's shared tensors of one sample in memory. A model that stops early gives those before that.
    pub(super) fn measure(reference: &Session, model: &Session, sample: &Sample) -> Self {
        let computed = |module: &Module| -> Vec<Text> {
            let values = module.values().map(|value| &module[value]);
            values
                .filter(|value| value.producer().is_some() && !value.name().is_empty())
                .map(|value| value.name().clone())
                .collect()
        };
        let names: FxHashSet<Text> = model.stages().flat_map(computed).collect();
        let mut recorder = Recorder::new(&OtherBranches::None).choosing(&names);
        if reference.observe(&sample.inputs, sample.seed, &mut recorder).is_err() {
            return Self::default();
        }
        let (keys, errors, layers) = Default::default();
        let mut meter = LayerMeter { reference: recorder.recording, keys, errors, module: std::ptr::null(), layers };
        model.observe(&model.in_declared_types(&sample.inputs), sample.seed, &mut meter).ok();
        meter.layers
    }

    fn add(&mut self, layer: ComparedTensor) {
        let position = *self.positions.entry(layer.name.clone()).or_insert(self.list.len());
        let Some(known) = self.list.get_mut(position) else { return self.list.push(layer) };
        known.input_error = known.input_error.max(layer.input_error);
        if let Ok(earlier) = known.difference {
            known.difference = layer.difference.map(|difference| difference.and(earlier));
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.list.into_iter().for_each(|layer| self.add(layer));
    }

    /// The first tensor that is off as a whole, or else the first with a slice that is.
    pub(super) fn first_difference(&self, tolerance: f64) -> Option<String> {
        let sliced =
            |layer: &ComparedTensor| layer.difference.as_ref().map_or(f64::INFINITY, |difference| difference.error);
        let first = |error: &dyn Fn(&ComparedTensor) -> f64| self.list.iter().find(|layer| error(layer) > tolerance);
        let layer = first(&ComparedTensor::error).or_else(|| first(&sliced))?;
        let how =
            layer.difference.as_ref().map_or_else(String::clone, |difference| off_by(difference.error, tolerance));
        Some(format!("the first tensor that differs is `{}`, which {how}", layer.name))
    }

    /// Those where the error grows most come first.
    pub(super) fn ranked(self, tolerance: f64) -> Vec<LayerError> {
        let negligible = (tolerance * NEGLIGIBLE_SHARE).max(ROUNDING);
        let row = |layer: ComparedTensor| {
            let error = layer.error();
            let growth = (error + negligible) / (layer.input_error + negligible);
            let snr_db = match &layer.difference {
                Ok(difference) if difference.noise == 0.0 => f64::INFINITY,
                Ok(difference) => 10.0 * (difference.signal / difference.noise).log10(),
                Err(_) => f64::NEG_INFINITY,
            };
            LayerError {
                name: layer.name.to_str().into(),
                operator: layer.operator,
                reference_type: layer.reference_type.map_or("?", ElemType::name),
                r#type: layer.own_type.map_or("?", ElemType::name),
                error,
                input_error: layer.input_error,
                // One infinite error after another has not grown.
                growth: if growth.is_nan() { 1.0 } else { growth },
                snr_db,
                difference: layer.difference.err(),
            }
        };
        let mut rows: Vec<LayerError> = self.list.into_iter().map(row).collect();
        rows.sort_by(|a, b| b.growth.total_cmp(&a.growth));
        rows
    }
}

/// Integers are measured as numbers here, since one step of a quantized tensor is no more than an error.
fn difference(wanted: &Datum, got: &Datum) -> Result<Difference, String> {
    let integers = wanted.as_array().filter(|array| array.elem().int_range().is_some());
    let as_floats = integers.and_then(|array| array.cast(ElemType::F64).ok()).map(Datum::from);
    Metric::across_types().difference(as_floats.as_ref().unwrap_or(wanted), got)
}

impl LayerMeter {
    fn error_of(&self, module: &Module, value: ValueId) -> f64 {
        let by_name = || Some(self.layers.list[*self.layers.positions.get(module[value].name())?].error());
        self.errors.get(&value).copied().or_else(by_name).unwrap_or(0.0)
    }
}

impl Observer for LayerMeter {
    fn node(&mut self, module: &Module, node: NodeId, _: &[Option<Datum>], outputs: &[Datum]) {
        if !std::ptr::eq(std::mem::replace(&mut self.module, module), module) {
            self.errors.clear();
        }
        let inner_results = module[node].bodies().flat_map(|body| module[body].outputs()).map(|output| output.value());
        let sources = module[node].inputs().iter().flatten().copied().chain(inner_results);
        let reads_elements = !matches!(module[node].kind(), "Shape" | "Size");
        let errors = sources.filter(|_| reads_elements).map(|source| self.error_of(module, source));
        let input_error = errors.fold(0.0, f64::max);
        for (value, got) in module[node].outputs().iter().zip(outputs).filter_map(|(value, got)| Some(((*value)?, got)))
        {
            let key = self.keys.next(module[value].name(), Place::Inner { depth: 0 });
            let Some(wanted) = self.reference.tensors.remove(&key) else {
                self.errors.insert(value, input_error);
                continue;
            };
            let elem = |datum: &Datum| datum.arrays().first().map(|array| array.elem());
            let layer = ComparedTensor {
                name: key.name,
                operator: module[node].kind().into(),
                reference_type: elem(&wanted),
                own_type: elem(got),
                difference: difference(&wanted, got),
                input_error,
            };
            self.errors.insert(value, layer.error());
            self.layers.add(layer);
        }
    }
}
