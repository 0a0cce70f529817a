//! The real types, shapes and values of tensors. They are kept by name, which outlasts every edit of a candidate.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{Datum, Observer, Operators, Samples, Session};
use surgec_ir::{Array, ElemType, Extent, GraphId, Module, NodeId, Text, Type, ValueId};
use surgec_passes::surgery::redeclare;

/// The most elements of an integer tensor that is always recorded, since it may hold sizes or indices.
const MAX_INDICES: usize = 1 << 16;
/// The most bytes of other tensors that are recorded.
const MAX_RECORDED_BYTES: usize = 1 << 30;

type Wanted<'a> = &'a (dyn Fn(&Text, &Array) -> bool + Sync);

/// What one run of a model showed. A tensor in a loop counts as it was in the first trip.
#[derive(Default)]
struct RecordedTensors {
    layouts: FxHashMap<Text, (ElemType, Vec<usize>)>,
    values: FxHashMap<Text, Array>,
    recorded_bytes: usize,
    /// Why the run stopped early.
    failure: Option<String>,
}

impl RecordedTensors {
    /// Runs a model on one sample, as far as it goes, and keeps the values that are `wanted`.
    fn of(module: &Module, operators: &Operators, samples: &Samples, wanted: Wanted) -> Self {
        let session = Session::new(module, operators).with_weight_limit(0);
        let longest = Mutex::default();
        let mut complete = Self::default();
        let take = |trace| {
            complete = trace;
            ControlFlow::Break(())
        };
        let recorder = || TensorRecorder { trace: Self::default(), wanted, longest: &longest };
        match samples.fold(&session, 1, recorder, |_, mut recorder| std::mem::take(&mut recorder.trace), take) {
            Ok(()) => complete,
            Err(cause) => Self { failure: Some(cause.to_string()), ..longest.into_inner().unwrap_or_default() },
        }
    }
}

struct TensorRecorder<'a> {
    trace: RecordedTensors,
    wanted: Wanted<'a>,
    /// Where the trace of a run that failed goes, if it got further than the others.
    longest: &'a Mutex<RecordedTensors>,
}

impl Observer for TensorRecorder<'_> {
    fn value(&mut self, module: &Module, value: ValueId, datum: &mut Datum) {
        let name = module[value].name();
        let trace = &mut self.trace;
        let Some(array) = datum.as_array().filter(|_| !trace.layouts.contains_key(name)) else { return };
        trace.layouts.insert(name.clone(), (array.elem(), array.shape().to_vec()));
        if (self.wanted)(name, array) && trace.recorded_bytes + array.as_bytes().len() <= MAX_RECORDED_BYTES {
            trace.recorded_bytes += array.as_bytes().len();
            trace.values.insert(name.clone(), array.clone());
        }
    }

    fn begin_other_branch(&mut self, _: &Module, _: NodeId, _: GraphId) -> bool {
        true
    }
}

impl Drop for TensorRecorder<'_> {
    fn drop(&mut self) {
        if let Ok(mut longest) = self.longest.lock()
            && longest.layouts.len() < self.trace.layouts.len()
        {
            *longest = std::mem::take(&mut self.trace);
        }
    }
}

/// Whether the interpreter runs a model to its end.
pub(super) fn runs(module: &Module, operators: &Operators) -> bool {
    RecordedTensors::of(module, operators, &Samples::default(), &|_, _| false).failure.is_none()
}

/// The tensors of the whole model on one sample.
pub(super) struct Observed<'a> {
    whole: Module,
    samples: &'a Samples,
    trace: RecordedTensors,
    /// Whether the candidates' inputs have the sample's sizes. Otherwise the failure needs a dynamic dim.
    pub(super) is_pinned: bool,
}

impl<'a> Observed<'a> {
    pub(super) fn of(module: &Module, operators: &Operators, samples: &'a Samples) -> Result<Self> {
        let trace = RecordedTensors::of(module, operators, samples, &|_, array| may_be_indices(array));
        if let Some(cause) = &trace.failure {
            // If a run starts only without the user's sizes and data, these are wrong.
            let starts = |trace: &RecordedTensors| !trace.layouts.is_empty();
            if !starts(&trace) && starts(&RecordedTensors::of(module, operators, &Samples::default(), &|_, _| false)) {
                bail!("{cause}");
            }
            tracing::warn!("surgec cannot run the whole model, so some types are inferred or as declared: {cause}");
        }
        Ok(Self { whole: module.clone(), samples, trace, is_pinned: false })
    }

    /// Runs the whole model again, to record the values of all that a part of it computes.
    pub(super) fn record_values_of(&mut self, part: &Module, operators: &Operators) {
        let computed = part.nodes(part.main()).flat_map(|node| part[node].outputs().iter().flatten());
        let names: FxHashSet<&Text> = computed.map(|&value| part[value].name()).collect();
        if names.iter().all(|&name| self.trace.values.contains_key(name) || !self.trace.layouts.contains_key(name)) {
            return;
        }
        let wanted = |name: &Text, array: &Array| may_be_indices(array) || names.contains(name);
        self.trace = RecordedTensors::of(&self.whole, operators, self.samples, &wanted);
    }

    /// The model with the sample's sizes in its inputs.
    pub(super) fn pin(&self, module: &Module, operators: &Operators) -> Module {
        let mut pinned = module.clone();
        for input in module[module.main()].inputs() {
            let value = &module[input.value];
            let is_tensor = value.declared().is_some_and(|declared| declared.elem().is_some());
            if let Some(real) = self.exact_type(value.name()).filter(|_| is_tensor) {
                pinned.declare(input.value, Some(real));
            }
        }
        if pinned.revision() != module.revision() {
            redeclare(&mut pinned, operators);
        }
        pinned
    }

    pub(super) fn value(&self, name: &Text) -> Option<&Array> {
        self.trace.values.get(name)
    }

    pub(super) fn exact_type(&self, name: &Text) -> Option<Arc<Type>> {
        let (elem, shape) = self.trace.layouts.get(name)?;
        Some(static_type(*elem, shape))
    }

    /// The element type and the rank alone.
    pub(super) fn open_type(&self, name: &Text) -> Option<Arc<Type>> {
        let (elem, shape) = self.trace.layouts.get(name)?;
        Some(Arc::new(Type::tensor(*elem, vec![Extent::Unknown; shape.len()])))
    }
}

fn may_be_indices(array: &Array) -> bool {
    matches!(array.elem(), ElemType::I32 | ElemType::I64) && array.len() <= MAX_INDICES
}

pub(super) fn static_type(elem: ElemType, shape: &[usize]) -> Arc<Type> {
    Arc::new(Type::tensor(elem, shape.iter().map(|&size| Extent::Fixed(size as i64))))
}

/// The model with a name of its own for each value, even in bodies that cannot see each other.
pub(super) fn with_unique_names(module: &Module) -> Module {
    let written = surgec_backend_onnx::value_names(module);
    let mut values: Vec<ValueId> = module.values().filter(|&value| !written[value].is_empty()).collect();
    values.sort_by_key(|&value| module.graph_of(value) != Some(module.main()));
    let mut taken: FxHashSet<Text> = values.iter().map(|&value| written[value].clone()).collect();
    let mut seen = FxHashSet::default();
    let mut renamed = module.clone();
    for (number, &value) in values.iter().enumerate() {
        let mut name = written[value].clone();
        if !seen.insert(name.clone()) {
            while !taken.insert(name.clone()) {
                name = format!("{}_{number}", name.to_str()).into();
            }
        }
        renamed.rename_value(value, name);
    }
    renamed
}
