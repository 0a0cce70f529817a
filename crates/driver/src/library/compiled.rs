//! The result of a compilation.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value};
use surgec_ir::Module;
use surgec_passes::{Examples, Outcome, Partition, PassRecord, Registry};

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
        let Some(split) = Split::of(self.model.module(), &self.outcome, Split::ONE_OR_MORE)? else {
            return Ok(Vec::new());
        };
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
        let drawn = Drawn {
            module: self.model.module().clone(),
            registry: self.model.registry.clone(),
            partition: self.outcome.get().cloned(),
            examples: self.outcome.examples().cloned(),
        };
        Ok(Report {
            source: self.source.clone(),
            json: self.findings().json()?,
            summary: String::from_utf8(summary)?,
            drawn: Arc::new(drawn),
        })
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
        let subject = report::Subject {
            module: self.model.module(),
            registry: &self.model.registry,
            partition: self.outcome.get(),
            examples: self.outcome.examples(),
        };
        report::Report { model: &self.source, passes: &self.passes, outcome: &self.outcome, subject }
    }
}

/// The report of a compilation. It displays as the summary that the command prints.
#[derive(Clone, Debug)]
pub struct Report {
    source: PathBuf,
    json: Map<String, Value>,
    summary: String,
    drawn: Arc<Drawn>,
}

/// What the page's graph is made of, once the page is asked for.
struct Drawn {
    module: Module,
    registry: Arc<Registry>,
    partition: Option<Partition>,
    examples: Option<Examples>,
}

impl fmt::Debug for Drawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drawn").finish_non_exhaustive()
    }
}

impl Report {
    /// The fields of the JSON report.
    pub fn json(&self) -> &Map<String, Value> {
        &self.json
    }

    /// The HTML report, a page that needs no other file.
    pub fn html(&self) -> Result<String> {
        let Drawn { module, registry, partition, examples } = &*self.drawn;
        let subject = report::Subject { module, registry, partition: partition.as_ref(), examples: examples.as_ref() };
        let mut page = Vec::new();
        report::write_page(&self.source, &self.json, subject, &mut page)?;
        Ok(String::from_utf8(page)?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}
