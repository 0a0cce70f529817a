//! Running the original model for its ranges, and a converted one for its error.

use std::ops::ControlFlow;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::{
    Datum, Disturbance, Feed, Metric, NodeRef, Observer, Sample, SampleError, Samples, Sensitivity, Session, ValueRef,
    View, describe_feed,
};
use surgec_ir::{Array, ElemType, Module, SideTable, ValueId};

use super::constants::Span;
use super::units::Units;

/// Elements that are kept of each tensor, to see where an error arises.
const SKETCH: usize = 128;
/// Ranges come from all samples. The error of each plan is measured on this many of them.
const JUDGED_SAMPLES: usize = 8;

/// What one run of the original leaves. Of a value in a loop, the sketch and result are those of the last round.
#[derive(Default)]
struct Trace {
    spans: FxHashMap<ValueId, Span>,
    sketches: FxHashMap<ValueId, Datum>,
    non_finite: FxHashSet<ValueId>,
    results: FxHashMap<ValueId, Datum>,
    /// Indices, conditions and rounded numbers, which a converted model is made to share: else a near-tie that tips
    /// would count as an error that only FP32 throughout could cure.
    decisions: FxHashMap<ValueId, Vec<Array>>,
}

/// Which values a [`Trace`] keeps whole.
struct Watched {
    results: FxHashSet<ValueId>,
    /// The other floats that a decision reads. The decision is shared, so their error would reach no result.
    deciding: FxHashSet<ValueId>,
    jumps: FxHashSet<ValueId>,
}

struct Tracer<'a> {
    watched: &'a Watched,
    trace: Trace,
}

/// The original's behaviour on the samples.
pub(super) struct Reference<'a> {
    view: View<'a>,
    watched: Watched,
    spans: SideTable<ValueId, Span>,
    pub(super) sample_count: usize,
    judged: Vec<Judged>,
}

struct Judged {
    sample: Sample,
    trace: Trace,
    sensitivities: FxHashMap<ValueId, Sensitivity>,
}

/// How a converted model does.
#[derive(Default)]
pub(super) struct Trial {
    /// The largest error of a result, or of what a decision reads. Infinite if any tensor overflowed.
    pub(super) error: f64,
    /// The relative error of each value.
    drift: SideTable<ValueId, f64>,
}

fn sketch(array: &Array) -> Option<Datum> {
    // Steps of the golden ratio fall on no one channel or row.
    let spread = |step: usize| ((step as f64 * 0.618_033_988_75).fract() * array.len() as f64) as usize;
    let positions: Vec<usize> =
        if array.len() > SKETCH { (0..SKETCH).map(spread).collect() } else { (0..array.len()).collect() };
    array.gathered(&[positions.len()], &positions, 1).ok().map(Datum::from)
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

impl Watched {
    fn of(view: View) -> Self {
        let nodes = view.module().walk(view.module().main()).into_iter().map(|node| view.node(node));
        let jumping: Vec<NodeRef> = nodes.filter(|node| node.is_discontinuous()).collect();
        let results = results(view);
        let read = jumping.iter().flat_map(|node| node.inputs()).map(ValueRef::id);
        let deciding = read.filter(|value| !results.contains(value)).collect();
        let jumps = jumping.iter().flat_map(|node| node.outputs()).map(ValueRef::id).collect();
        Self { results, deciding, jumps }
    }
}

impl Observer for Tracer<'_> {
    fn value(&mut self, _: &Module, value: ValueId, datum: &mut Datum) {
        let Some(array) = datum.as_array() else { return };
        let trace = &mut self.trace;
        // The values that TopK passes on are no decision.
        let is_whole = || array.values::<f64>().is_ok_and(|values| values.iter().all(|value| value.fract() == 0.0));
        if !array.elem().is_float() || (self.watched.jumps.contains(&value) && is_whole()) {
            trace.decisions.entry(value).or_default().push(array.clone());
        }
        if !array.elem().is_float() {
            return;
        }
        let span = Span::of(array);
        trace.spans.entry(value).and_modify(|known| *known = known.with(span)).or_insert(span);
        trace.sketches.extend(sketch(array).map(|sketch| (value, sketch)));
        if span.has_non_finite {
            trace.non_finite.insert(value);
        }
        if self.watched.results.contains(&value) {
            trace.results.insert(value, datum.clone());
        }
    }
}

/// Follows a run of a copy of the original, in which the values have their old ids, and gives it the same decisions.
struct Follower<'a> {
    trace: &'a Trace,
    visits: FxHashMap<ValueId, usize>,
    sketches: FxHashMap<ValueId, Datum>,
    results: FxHashMap<ValueId, Datum>,
    overflowed: FxHashSet<ValueId>,
}

impl<'a> Follower<'a> {
    fn new(trace: &'a Trace) -> Self {
        let (visits, sketches, results, overflowed) = Default::default();
        Self { trace, visits, sketches, results, overflowed }
    }
}

impl Observer for Follower<'_> {
    fn value(&mut self, _: &Module, value: ValueId, datum: &mut Datum) {
        let Datum::Tensor(array) = datum else { return };
        if let Some(decisions) = self.trace.decisions.get(&value) {
            let visit = *self.visits.entry(value).and_modify(|visit| *visit += 1).or_default();
            if let Some(decided) = decisions.get(visit).and_then(|decided| decided.cast(array.elem()).ok()) {
                *array = decided;
            }
            return;
        }
        if !self.trace.sketches.contains_key(&value) {
            return;
        }
        if !self.trace.non_finite.contains(&value) && Span::of(array).has_non_finite {
            self.overflowed.insert(value);
        }
        self.sketches.extend(sketch(array).map(|sketch| (value, sketch)));
        if self.trace.results.contains_key(&value) {
            self.results.insert(value, datum.clone());
        }
    }
}

/// Each run here reads the weights once, so a cache would only cost memory.
fn session<'a>(module: &'a Module, view: View<'a>) -> Session<'a> {
    Session::new(module, view.operators()).with_weight_limit(0)
}

impl<'a> Reference<'a> {
    pub(super) fn draw(view: View<'a>, samples: &Samples, count: usize) -> Result<Self, SampleError> {
        let watched = Watched::of(view);
        let (mut spans, mut sample_count, mut judged) = (SideTable::<ValueId, Span>::default(), 0, Vec::new());
        let tracer = || Tracer { watched: &watched, trace: Trace::default() };
        let finish = |sample, tracer: Tracer| (sample, tracer.trace);
        samples.fold(&session(view.module(), view), count, tracer, finish, |(sample, trace)| {
            sample_count += 1;
            for (&value, &span) in &trace.spans {
                spans[value] = spans[value].with(span);
            }
            if judged.len() < JUDGED_SAMPLES {
                judged.push(Judged { sample, trace, sensitivities: FxHashMap::default() });
            }
            ControlFlow::Continue(())
        })?;
        Ok(Self { view, watched, spans, sample_count, judged })
    }

    /// The samples that errors are measured on.
    pub(super) fn describe(&self) -> Vec<String> {
        self.judged.iter().map(|judged| describe_feed(&judged.sample.inputs)).collect()
    }

    /// The range that a value was seen to have.
    pub(super) fn span(&self, value: ValueId) -> Span {
        self.spans[value]
    }

    /// Whether a value had a number on some sample that errors are measured on.
    pub(super) fn is_judged(&self, value: ValueId) -> bool {
        self.judged.iter().any(|judged| judged.trace.spans.get(&value).is_some_and(|span| span.has_numbers))
    }

    /// Learns which elements of the results are small only by cancellation. Errors are lower from then on.
    pub(super) fn measure_sensitivity(&mut self, max_error: f64) {
        let session = session(self.view.module(), self.view);
        for Judged { sample, trace, sensitivities } in &mut self.judged {
            for disturbance in Disturbance::series(max_error) {
                let mut observers = (disturbance, Follower::new(trace));
                session.observe(&sample.inputs, sample.seed, &mut observers).ok();
                let (disturbance, follower) = observers;
                for (value, disturbed) in follower.results {
                    sensitivities.entry(value).or_default().absorb(&trace.results[&value], &disturbed, &disturbance);
                }
            }
        }
    }

    /// Runs a converted copy of the model.
    pub(super) fn try_out(&self, converted: &Module) -> Trial {
        let session = session(converted, self.view);
        let mut trial = Trial::default();
        for judged in &self.judged {
            let mut follower = Follower::new(&judged.trace);
            let inputs: Feed = session.in_declared_types(&judged.sample.inputs);
            if let Err(cause) = session.observe(&inputs, judged.sample.seed, &mut follower) {
                tracing::debug!("the converted model does not run: {cause}");
                trial.error = f64::INFINITY;
            }
            trial.take_in(judged, &follower, &self.watched);
        }
        trial
    }
}

impl Trial {
    fn take_in(&mut self, judged: &Judged, run: &Follower, watched: &Watched) {
        let metric = Metric::across_types();
        for (value, got) in &run.results {
            let metric = metric.with_sensitivity(judged.sensitivities.get(value));
            let difference = metric.difference(&judged.trace.results[value], got);
            self.error = self.error.max(difference.map_or(f64::INFINITY, |difference| difference.error));
        }
        for (&value, got) in &run.sketches {
            let difference = metric.difference(&judged.trace.sketches[&value], got);
            if watched.deciding.contains(&value) {
                self.error = self.error.max(difference.as_ref().map_or(f64::INFINITY, |difference| difference.overall));
            }
            let drift = difference.map_or(f64::INFINITY, |difference| difference.relative_noise());
            self.drift[value] = self.drift[value].max(drift);
        }
        for &value in &run.overflowed {
            self.error = f64::INFINITY;
            self.drift[value] = f64::INFINITY;
        }
    }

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
