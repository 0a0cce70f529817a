//! What a run tells its user: the summary on the terminal, and report files.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value, json};
use surgec_passes::{Outcome, PassRecord};

use crate::usage::usage;

const VERSION: u32 = 1;

pub(crate) struct Report<'a> {
    pub(crate) model: &'a Path,
    pub(crate) passes: &'a [PassRecord],
    pub(crate) outcome: &'a Outcome,
}

pub(crate) fn check_format(path: &Path) -> anyhow::Result<()> {
    let known = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if known { Ok(()) } else { Err(usage(format!("--report {}: the name must end in .json", path.display()))) }
}

impl Report<'_> {
    fn json(&self) -> serde_json::Result<Map<String, Value>> {
        let mut fields = Map::from_iter([
            ("version".into(), json!(VERSION)),
            ("model".into(), json!(self.model.display().to_string())),
            ("passes".into(), serde_json::to_value(self.passes)?),
            ("remarks".into(), json!(self.outcome.remarks())),
        ]);
        fields.extend(self.outcome.report_fields()?);
        Ok(fields)
    }

    pub(crate) fn write(&self, path: &Path) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(&self.json()?)?;
        std::fs::write(path, text + "\n").with_context(|| format!("cannot write {}", path.display()))
    }

    /// One row for each pass, summed over its runs.
    pub(crate) fn summarize(&self, out: &mut impl Write) -> std::io::Result<()> {
        let mut names: Vec<&str> = Vec::new();
        names.extend(
            self.passes
                .iter()
                .enumerate()
                .filter(|(i, run)| self.passes[..*i].iter().all(|r| r.name != run.name))
                .map(|(_, run)| run.name),
        );
        writeln!(out, "{:24} {:>5} {:>10} {:>9} {:>8}", "pass", "runs", "ms", "rewrites", "nodes")?;
        for name in names {
            let runs = || self.passes.iter().filter(|run| run.name == name);
            let milliseconds = 1e3 * runs().map(|run| run.seconds).sum::<f64>();
            let rewrites: u64 = runs().flat_map(|run| run.rules.values()).sum();
            let change: i64 = runs().map(|run| run.nodes_after as i64 - run.nodes_before as i64).sum();
            writeln!(out, "{name:24} {:5} {milliseconds:10.2} {rewrites:9} {change:+8}", runs().count())?;
        }
        if let (Some(first), Some(last)) = (self.passes.first(), self.passes.last()) {
            writeln!(out, "{} -> {} nodes", first.nodes_before, last.nodes_after)?;
        }
        self.outcome.remarks().iter().try_for_each(|remark| writeln!(out, "{remark}"))
    }
}
