//! Running, comparing and reducing models.

use std::convert::Infallible;
use std::sync::Arc;

use pyo3::prelude::*;
use surgec::evaluate::{CompareOptions, Feed, Samples};
use surgec::{Array, Result};

use crate::arrays::RawArray;
use crate::boundary::{call_back, detached, guarded};
use crate::core::Core;

type RawFeed<'py> = Vec<(String, RawArray<'py>)>;

fn arrays_of(feed: RawFeed) -> PyResult<Vec<(String, Array)>> {
    guarded(|| feed.into_iter().map(|(name, raw)| Ok((name, raw.to_array()?))).collect())
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct RawSamples {
    /// Gives a new iterator over the user's samples.
    start: Option<Py<PyAny>>,
    dims: Vec<(String, i64)>,
    shapes: Vec<(String, Vec<i64>)>,
    seed: u64,
}

impl RawSamples {
    pub(crate) fn into_samples(self) -> Samples {
        let mut samples = self.start.map_or_else(Samples::default, |start| {
            Samples::streamed(move || {
                let iterator = call_back(|py| start.call0(py));
                std::iter::from_fn(move || call_back(|py| next_feed(iterator.bind(py))).map(Ok::<_, Infallible>))
            })
        });
        samples = self.dims.into_iter().fold(samples, |samples, (name, size)| samples.with_dim(name, size));
        samples = self.shapes.into_iter().fold(samples, |samples, (name, shape)| samples.with_shape(name, &shape));
        samples.with_seed(self.seed)
    }
}

fn next_feed(iterator: &Bound<PyAny>) -> PyResult<Option<Feed>> {
    let Some(feed) = iterator.try_iter()?.next().transpose()? else { return Ok(None) };
    Ok(Some(arrays_of(feed.extract()?)?.into_iter().map(|(name, array)| (name.into(), array.into())).collect()))
}

/// Gives the outputs in order.
#[pyfunction]
pub(crate) fn run<'py>(core: &Bound<'py, Core>, inputs: RawFeed) -> PyResult<Vec<RawArray<'py>>> {
    let (model, inputs) = (Core::snapshot(core)?, arrays_of(inputs)?);
    let outputs = detached(core.py(), || model.run(inputs.iter().map(|(name, array)| (name.as_str(), array.clone()))))?;
    guarded(|| outputs.iter().map(|array| RawArray::new(core.py(), array)).collect::<Result<_>>())
}

/// Gives the verdict in words, and as JSON.
#[pyfunction]
pub(crate) fn compare(
    reference: &Bound<Core>,
    other: &Bound<Core>,
    samples: RawSamples,
    tolerance: Option<f64>,
    layers: bool,
) -> PyResult<(String, String)> {
    let py = reference.py();
    let (reference, other) = (Core::snapshot(reference)?, Core::snapshot(other)?);
    let options =
        tolerance.into_iter().fold(CompareOptions::default().with_layers(layers), CompareOptions::with_tolerance);
    detached(py, || {
        let comparison = reference.compare(&other, &samples.into_samples(), options)?;
        Ok((comparison.to_string(), serde_json::to_string(&comparison)?))
    })
}

/// `still_fails` is called with a core of its own for each try.
#[pyfunction]
pub(crate) fn reduce(core: &Bound<Core>, samples: RawSamples, still_fails: Py<PyAny>) -> PyResult<Core> {
    let whole = Core::snapshot(core)?;
    detached(core.py(), || {
        let mut model = Arc::unwrap_or_clone(whole);
        model.reduce(&samples.into_samples(), |candidate| {
            let candidate = Core::from(candidate.clone());
            Ok(call_back(|py| still_fails.call1(py, (candidate,))?.is_truthy(py)))
        })?;
        Ok(model.into())
    })
}

#[pyfunction]
pub(crate) fn set_threads(count: u16) -> PyResult<()> {
    guarded(|| surgec::set_threads(count.into()))
}

/// The child of a fork has the parent's pool without its threads, and would wait for them for ever. So its one thread
/// becomes a pool of its own.
#[pyfunction]
pub(crate) fn after_fork() {
    // This fails only in the child of a child, which is such a pool already.
    std::mem::forget(rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
}
