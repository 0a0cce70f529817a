//! Finding the pass, and then the one rewrite, that made a model wrong. Runs are deterministic, so the pipeline is
//! simply run again and stopped early.

use std::ops::Range;

use surgec_analysis::{Mismatch, Session};
use surgec_ir::Module;

use crate::job::Job;

/// A run of a pass that edited the graph.
pub(super) struct Edit {
    pub(super) pass: &'static str,
    pub(super) index: usize,
    /// How many rewrites the pipeline had made before and after it.
    pub(super) rewrites: Range<u64>,
}

pub(super) struct Culprits<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) input: &'a Module,
    pub(super) reference: &'a Session<'a>,
    pub(super) mismatch: &'a mut Mismatch,
}

/// The first of `range` for which `is_wrong` holds, or the range's end.
fn bisect(mut range: Range<u64>, mut is_wrong: impl FnMut(u64) -> anyhow::Result<bool>) -> anyhow::Result<u64> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if is_wrong(middle)? { range.start..middle } else { middle + 1..range.end };
    }
    Ok(range.end)
}

impl Culprits<'_> {
    pub(super) fn find(mut self, edits: &[Edit]) -> anyhow::Result<String> {
        // The reruns would repeat every log line.
        let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
        let first = bisect(0..edits.len() as u64, |edit| {
            let model = self.after_pass(edits[edit as usize].index)?;
            Ok(self.is_wrong(&model))
        })?;
        let Some(Edit { pass, index, rewrites }) = edits.get(first as usize) else {
            return Ok("Every pass leaves the model right, so the fault is in its parts.".into());
        };
        let limit = bisect(rewrites.start + 1..rewrites.end + 1, |limit| {
            let (model, _) = self.after_rewrites(limit)?;
            Ok(self.is_wrong(&model))
        })?;
        let (model, rewrite) =
            if limit <= rewrites.end { self.after_rewrites(limit)? } else { (self.after_pass(*index)?, None) };
        self.mismatch.locate(self.reference, &Session::new(&model, self.job.registry.operators()));
        let lines = [
            Some(format!("the wrong pass is `{pass}` (pass {} of the run)", index + 1)),
            rewrite.map(|rewrite| format!("the wrong rewrite is {rewrite}")),
            self.mismatch.first_tensor().map(String::from),
        ];
        Ok(lines.into_iter().flatten().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n"))
    }

    fn is_wrong(&mut self, model: &Module) -> bool {
        self.mismatch.recurs_in(self.reference, &Session::new(model, self.job.registry.operators()))
    }

    fn after_pass(&self, index: usize) -> anyhow::Result<Module> {
        let mut module = self.input.clone();
        self.job.manager().pass_limit(index + 1).run(&mut module)?;
        Ok(module)
    }

    fn after_rewrites(&self, limit: u64) -> anyhow::Result<(Module, Option<String>)> {
        let mut module = self.input.clone();
        let outcome = self.job.manager().rewrite_limit(limit).run(&mut module)?;
        Ok((module, outcome.last_rewrite().map(Into::into)))
    }
}
