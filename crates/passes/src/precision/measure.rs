//! Running the FP32 model for its ranges, and a converted one for its error.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{Budget, Datum, Feed, Interpreter, RunError, SampleError, Sampler, View, describe_feed};
use surgec_ir::{ElemType, Module, NodeId, SideTable, ValueId};

use super::constants::Span;
use super::units::Units;

/// Elements that are kept of each tensor, to see where an error arises.
const SKETCH: usize = 128;
/// A larger element is a mask, which would drown the error of the others.
const ORDINARY: f32 = 1e30;

/// What one run of the FP32 model leaves. Of a value in a loop, the sketch is that of the last round.
#[derive(Default)]
struct Trace {
    spans: SideTable<ValueId, Span>,
    sketches: SideTable<ValueId, Vec<f32>>,
    non_finite: SideTable<ValueId, bool>,
    results: FxHashMap<ValueId, Vec<f32>>,
    /// Indices, conditions and rounded numbers, which a converted model is made to share: else a near-tie that tips
    /// would count as an error that only FP32 throughout could cure.
    decisions: FxHashMap<ValueId, VecDeque<Datum>>,
}

/// The FP32 model's behaviour on the samples.
pub(super) struct Reference<'a> {
    view: View<'a>,
    seed: u64,
    samples: Vec<(Feed, Trace)>,
}

/// How a converted model does.
#[derive(Default)]
pub(super) struct Trial {
    /// The largest error of a result as a share of its largest value. Infinite if any tensor overflowed.
    pub(super) error: f64,
    /// The relative error of each value.
    drift: SideTable<ValueId, f64>,
}

fn sketch(values: &[f32]) -> impl Iterator<Item = f32> {
    // Steps of the golden ratio fall on no one channel or row.
    let spread = |step: usize| ((step as f64 * 0.618_033_988_75).fract() * values.len() as f64) as usize;
    (0..values.len().min(SKETCH)).map(move |step| values[if values.len() > SKETCH { spread(step) } else { step }])
}

/// The float outputs, and for any other output the nearest floats that it is computed from.
fn results(view: View) -> FxHashSet<ValueId> {
    let module = view.module();
    let mut pending: Vec<ValueId> = module[module.main()].outputs().iter().map(|output| output.value()).collect();
    let (mut results, mut seen) = (FxHashSet::default(), FxHashSet::default());
    while let Some(value) = pending.pop() {
        if view.value(value).elem().is_some_and(ElemType::is_float) && view.value(value).fact().container().is_none() {
            results.insert(value);
        } else if let Some(node) = module[value].producer().filter(|&node| seen.insert(node)) {
            pending.extend(
                module[node].inputs().iter().flatten().filter(|_| !matches!(module[node].kind(), "Shape" | "Size")),
            );
            pending.extend(module[node].bodies().flat_map(|body| module[body].outputs()).map(|output| output.value()));
        }
    }
    results
}

fn run(
    view: View,
    module: &Module,
    feed: &Feed,
    seed: u64,
    observer: &mut dyn FnMut(ValueId, &mut Datum),
) -> Result<(), RunError> {
    let given: FxHashMap<_, _> = feed.iter().map(|(name, datum)| (name, datum)).collect();
    let inputs = module[module.main()].inputs().iter().map(|input| {
        let default = || Some(input.default.as_ref()?.load().ok()?.into());
        let mut datum = given.get(module[input.value].name()).map(|&datum| datum.clone()).or_else(default)?;
        observer(input.value, &mut datum);
        Some(datum)
    });
    let inputs = inputs.collect();
    Interpreter::new(module, view.operators(), Budget::MODEL).seeded(seed).observed(observer).run(inputs).map(drop)
}

impl Trace {
    fn record(view: View, results: &FxHashSet<ValueId>, feed: &Feed, seed: u64) -> Result<Self, RunError> {
        let (module, mut trace) = (view.module(), Self::default());
        run(view, module, feed, seed, &mut |value, datum| {
            let Some(array) = datum.as_array() else { return };
            let rounds = |node: NodeId| matches!(module[node].kind(), "Floor" | "Ceil" | "Round" | "Sign");
            if !array.elem().is_float() || module[value].producer().is_some_and(rounds) {
                trace.decisions.entry(value).or_default().push_back(datum.clone());
            }
            let Some(values) = array.elem().is_float().then(|| array.values::<f32>().ok()).flatten() else { return };
            trace.spans[value] = trace.spans[value].with(Span::of(&values));
            trace.sketches[value] = sketch(&values).collect();
            trace.non_finite[value] |= !values.iter().all(|value| value.is_finite());
            if results.contains(&value) {
                trace.results.insert(value, values.into_owned());
            }
        })?;
        Ok(trace)
    }

    fn has_nan(&self) -> bool {
        self.results.values().flatten().any(|value| value.is_nan())
    }
}

impl<'a> Reference<'a> {
    pub(super) fn draw(view: View<'a>, sampler: &Sampler, count: usize) -> Result<Self, SampleError> {
        let (results, seed) = (results(view), sampler.seed);
        let record = |feed: &Feed| Trace::record(view, &results, feed, seed);
        let mut samples = sampler.draw(view.module(), view.operators(), count, record)?;
        // NaN says nothing of ranges, and other inputs may avoid it.
        if samples.iter().any(|(_, trace)| trace.has_nan()) {
            let telling = |feed: &Feed| match record(feed)? {
                trace if trace.has_nan() => Err(RunError::new("the model", "it gives NaN")),
                trace => Ok(trace),
            };
            samples = sampler.draw(view.module(), view.operators(), count, telling).unwrap_or(samples);
        }
        Ok(Self { view, seed, samples })
    }

    pub(super) fn describe(&self) -> Vec<String> {
        self.samples.iter().map(|(feed, _)| describe_feed(feed)).collect()
    }

    /// The range that a value was seen to have.
    pub(super) fn span(&self, value: ValueId) -> Span {
        self.samples.iter().fold(Span::default(), |span, (_, trace)| span.with(trace.spans[value]))
    }

    /// Runs a converted copy of the model, in which the values have their old ids.
    pub(super) fn try_out(&self, converted: &Module) -> Trial {
        let mut trial = Trial::default();
        for (feed, trace) in &self.samples {
            let (mut decisions, mut errors) = (trace.decisions.clone(), FxHashMap::default());
            let ran = run(self.view, converted, feed, self.seed, &mut |value, datum| {
                let Some(array) = datum.as_array() else { return };
                if let Some(decided) = decisions.get_mut(&value).and_then(VecDeque::pop_front) {
                    *datum =
                        decided.as_array().and_then(|own| own.cast(array.elem()).ok()).map_or(decided, Datum::from);
                    return;
                }
                let wanted = &trace.sketches[value];
                let Some(values) = (!wanted.is_empty()).then(|| array.values::<f32>().ok()).flatten() else { return };
                if !trace.non_finite[value] && !values.iter().all(|value| value.is_finite()) {
                    (trial.error, trial.drift[value]) = (f64::INFINITY, f64::INFINITY);
                }
                let drift = error_share(wanted, &sketch(&values).collect::<Vec<_>>());
                errors.insert(
                    value,
                    (drift, trace.results.get(&value).map_or(0.0, |wanted| error_share(wanted, &values))),
                );
            });
            for (value, (drift, error)) in errors {
                (trial.drift[value], trial.error) = (trial.drift[value].max(drift), trial.error.max(error));
            }
            if let Err(cause) = ran {
                tracing::debug!("the converted model does not run: {cause}");
                trial.error = f64::INFINITY;
            }
        }
        trial
    }
}

/// The largest difference as a share of the largest wanted element.
fn error_share(wanted: &[f32], got: &[f32]) -> f64 {
    let (mut largest, mut error) = (f32::MIN_POSITIVE, if wanted.len() == got.len() { 0.0 } else { f32::INFINITY });
    for (&want, &have) in wanted.iter().zip(got).filter(|(want, _)| want.abs() < ORDINARY) {
        (largest, error) =
            (largest.max(want.abs()), error.max(if have.is_nan() { f32::INFINITY } else { (want - have).abs() }));
    }
    f64::from(error) / f64::from(largest)
}

impl Trial {
    /// The units by how much error they add to what they read, the worst first. If any overflows, only those.
    pub(super) fn offenders(&self, units: &Units) -> Vec<usize> {
        let worst =
            |values: &mut dyn Iterator<Item = ValueId>| values.map(|value| self.drift[value]).fold(0.0, f64::max);
        let added = units.list.iter().map(|unit| worst(&mut unit.defines.iter().copied()) - worst(&mut unit.inputs()));
        let mut ranked: Vec<(usize, f64)> = added.enumerate().filter(|&(_, added)| added > 0.0).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let overflows = ranked.first().is_some_and(|(_, added)| added.is_infinite());
        ranked.into_iter().filter(|(_, added)| !overflows || added.is_infinite()).map(|(unit, _)| unit).collect()
    }
}
