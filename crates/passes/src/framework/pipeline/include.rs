//! Taking the passes of another pipeline, or a stretch of them.

use super::{Entry, Pipeline, PipelineError, remove, steps_mut};
use crate::framework::registry::Registry;
use crate::framework::settings::Float;

impl Pipeline {
    /// The place of the first run of a pass outside any group.
    fn place_of(&self, registry: &Registry, pass: &str) -> Result<usize, PipelineError> {
        let name = self.member(registry, pass)?;
        let place = self.entries.iter().position(|entry| matches!(entry, Entry::Pass(step) if step.name == name));
        place.ok_or_else(|| PipelineError(format!("the pipeline runs `{name}` only inside a group")))
    }

    /// Drops what comes before a pass.
    pub(super) fn start_at(&mut self, registry: &Registry, pass: &str) -> Result<(), PipelineError> {
        self.entries.drain(..self.place_of(registry, pass)?);
        Ok(())
    }

    /// Drops a pass and what comes after it.
    pub(super) fn end_before(&mut self, registry: &Registry, pass: &str) -> Result<(), PipelineError> {
        self.entries.truncate(self.place_of(registry, pass)?);
        Ok(())
    }

    /// Drops each run of a pass.
    pub(super) fn leave_out(&mut self, registry: &Registry, pass: &str) -> Result<(), PipelineError> {
        let name = self.member(registry, pass)?;
        remove(&mut self.entries, name);
        Ok(())
    }

    /// Moves the entries out. They stay exact if this pipeline is.
    pub(super) fn take_entries(&mut self) -> Vec<Entry> {
        if self.settings.float == Float::Exact {
            for step in steps_mut(&mut self.entries).into_iter().filter(|step| step.float.is_none()) {
                step.float = Some(Float::Exact);
                step.options.insert("float".into(), "exact".into());
            }
        }
        std::mem::take(&mut self.entries)
    }
}

/// How deep the groups among some entries nest.
pub(super) fn group_depth(entries: &[Entry]) -> usize {
    let depths = entries.iter().map(|entry| match entry {
        Entry::Pass(_) => 0,
        Entry::Repeat { entries, .. } => 1 + group_depth(entries),
    });
    depths.max().unwrap_or(0)
}
