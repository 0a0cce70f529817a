//! Making any pipeline end in one opset, as `--opset` does.

use serde_json::Map;
use surgec_analysis::Operators;

use super::{Entry, Pipeline, PipelineError, Step};
use crate::framework::registry::Registry;

impl Pipeline {
    /// The pass that [`Pipeline::fit_opset`] adds.
    pub(crate) const CONVERSION: &str = "fit-opset";

    /// Makes the result have this opset.
    ///
    /// The model is converted after the first group, since optimizing removes many nodes that could not be converted,
    /// and that group then runs once more. A pipeline without a group converts first.
    pub fn fit_opset(&mut self, registry: &Registry, opset: i64) -> Result<(), PipelineError> {
        let (oldest, newest) = (Operators::OLDEST_OPSET, Operators::NEWEST_OPSET);
        if !(oldest..=newest).contains(&opset) {
            return Err(PipelineError(format!("surgec knows the opsets {oldest} to {newest}, not {opset}")));
        }
        self.settings.opset = Some(opset);
        let conversion = registry.pass(Self::CONVERSION).map_err(PipelineError)?;
        let options = Map::from_iter([("to".into(), opset.into())]);
        let conversion = Entry::Pass(Step::new(conversion, options).map_err(PipelineError)?);
        match self.entries.iter().position(|entry| matches!(entry, Entry::Repeat { .. })) {
            Some(group) => {
                let again = copy(&self.entries[group], registry).map_err(PipelineError)?;
                self.entries.splice(group + 1..group + 1, [conversion, again]);
            }
            None => self.entries.insert(0, conversion),
        }
        Ok(())
    }
}

fn copy(entry: &Entry, registry: &Registry) -> Result<Entry, String> {
    Ok(match entry {
        Entry::Pass(step) => Entry::Pass(Step::new(registry.pass(step.name)?, step.options.clone())?),
        Entry::Repeat { entries, at_most } => {
            let entries = entries.iter().map(|entry| copy(entry, registry)).collect::<Result<_, _>>()?;
            Entry::Repeat { entries, at_most: *at_most }
        }
    })
}
