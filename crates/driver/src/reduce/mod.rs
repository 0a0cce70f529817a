//! Shrinks a model for as long as a check still fails on it. Each step makes valid candidates from the best so far.

mod bodies;
mod cutting;
mod nodes;
mod search;
mod tensors;
mod trimming;
mod weights;

use anyhow::{Result, ensure};
use serde_json::json;
use surgec_analysis::Samples;
use surgec_ir::Module;
use surgec_passes::{Manager, Pipeline, Registry};

use self::cutting::Cut;
use self::search::{FailureTest, Reducer};
use self::tensors::Observed;

/// The result is the last model for which `still_fails` holds. Gives the number of tries.
pub(crate) fn reduce(whole: Module, registry: &Registry, samples: &Samples, still_fails: FailureTest) -> Result<usize> {
    let mut search = Reducer::new(whole.clone(), registry.operators(), still_fails);
    ensure!(search.attempt(whole)?, "the check does not fail on the whole model, so there is nothing to reduce");
    if !search.best().functions().is_empty() {
        let mut inlined = search.best().clone();
        let pipeline = Pipeline::of_pass("inline-functions", json!({}), registry)?;
        if Manager::new(&pipeline, registry.operators()).run(&mut inlined).is_ok() {
            search.attempt(inlined)?;
        }
    }
    search.attempt(tensors::with_unique_names(search.best()))?;

    let mut observed = Observed::of(search.best(), search.operators(), samples)?;
    let pinned = observed.pin(search.best(), search.operators());
    observed.is_pinned = search.attempt(pinned)?;
    loop {
        let before = search.best().node_count();
        nodes::remove(&mut search, &observed, Cut::Natural)?;
        if bodies::enter(&mut search, &observed)? {
            continue;
        }
        nodes::remove_in_bodies(&mut search, &observed)?;
        nodes::bypass(&mut search, &observed)?;
        nodes::remove(&mut search, &observed, Cut::Inputs)?;
        if search.best().node_count() > 1 {
            observed.record_values_of(search.best(), search.operators());
            nodes::remove(&mut search, &observed, Cut::Constants)?;
        }
        if search.best().node_count() == before {
            break;
        }
    }
    trimming::trim(&mut search)?;
    weights::shrink(&mut search)?;
    Ok(search.tries())
}
