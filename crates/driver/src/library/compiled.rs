//! The result of a compilation.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};
use surgec_passes::{Outcome, PassRecord};

use super::model::Model;
use crate::parts::Split;
use crate::report;

/// What [`Compilation::run`](crate::Compilation::run) gives. It holds what passes published, and so stays on its
/// thread; the model, the parts and the report do not have to.
pub struct Compiled {
    pub(crate) model: Model,
    /// The input, as reports name it.
    pub(crate) source: PathBuf,
    pub(crate) passes: Vec<PassRecord>,
    pub(crate) outcome: Outcome,
    /// What verification found, in words.
    pub(crate) verified: Option<String>,
    pub(crate) written: Vec<PathBuf>,
}

impl Compiled {
    /// The whole resulting model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Takes the whole resulting model.
    pub fn into_model(self) -> Model {
        self.model
    }

    /// The parts that the pass `partition` found, in an order that runs. There are none if it did not run.
    pub fn parts(&self) -> Result<Vec<Model>> {
        let Some(split) = Split::of(self.model.module(), &self.outcome, 1)? else { return Ok(Vec::new()) };
        split.modules().map(|part| Ok(Model::of(part?, self.model.registry.clone()))).collect()
    }

    /// What the passes left behind besides the model.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// Encodes the report.
    pub fn report(&self) -> Result<Report> {
        let mut summary = Vec::new();
        self.summarize(&mut summary)?;
        Ok(Report { source: self.source.clone(), json: self.findings().json()?, summary: String::from_utf8(summary)? })
    }

    pub(crate) fn write_report(&self, path: &Path) -> Result<()> {
        self.findings().write(path)
    }

    /// What the main command prints.
    pub(crate) fn summarize(&self, out: &mut impl Write) -> std::io::Result<()> {
        self.findings().summarize(out)?;
        self.verified.iter().try_for_each(|verdict| writeln!(out, "{verdict}"))?;
        self.written.iter().try_for_each(|path| writeln!(out, "Wrote {}", path.display()))
    }

    fn findings(&self) -> report::Report<'_> {
        report::Report { model: &self.source, passes: &self.passes, outcome: &self.outcome }
    }
}

/// The report of a compilation. It displays as the summary that the command prints.
#[derive(Clone, Debug)]
pub struct Report {
    source: PathBuf,
    json: Map<String, Value>,
    summary: String,
}

impl Report {
    /// The fields of the JSON report.
    pub fn json(&self) -> &Map<String, Value> {
        &self.json
    }

    /// The HTML report, a page that needs no other file.
    pub fn html(&self) -> Result<String> {
        Ok(report::render_page(&self.source, &self.json)?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}
