//! What a run tells its user: the summary on the terminal, and report files.

mod census;
mod csv;
mod html;
mod invocation;
mod layers;
mod parts;
mod summary;
mod table;
mod text;
mod units;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value};
use surgec_analysis::Comparison;
use surgec_backend_onnx::Staging;
use surgec_passes::{Outcome, PassRecord};

use crate::usage::usage;
pub(crate) use census::Census;
pub(crate) use html::{Subject, write as write_page};
pub(crate) use invocation::{Invocation, command_line};
pub(crate) use layers::write_layers;
pub(crate) use units::bytes;

/// Of the JSON report and of `surgec check --json`. New fields do not raise it.
pub(crate) const VERSION: u32 = 1;
/// In place of a file, this name puts the text report on standard output.
pub(crate) const STANDARD_OUTPUT: &str = "-";

pub(crate) struct Report<'a> {
    pub(crate) model: &'a Path,
    pub(crate) passes: &'a [PassRecord],
    pub(crate) outcome: &'a Outcome,
    pub(crate) subject: Subject<'a>,
}

/// The JSON report.
#[derive(Serialize)]
struct Document<'a, Fields> {
    version: u32,
    model: String,
    passes: &'a [PassRecord],
    remarks: &'a [String],
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Csv,
    Text,
    Html,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "csv" => Some(Self::Csv),
            "txt" => Some(Self::Text),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }
}

pub(crate) fn check_formats(paths: &[PathBuf]) -> anyhow::Result<()> {
    match paths.iter().find(|path| Format::of(path).is_none() && *path != Path::new(STANDARD_OUTPUT)) {
        Some(path) => {
            Err(usage(format!("--report {}: the name must end in .json, .csv, .txt or .html", path.display())))
        }
        None => Ok(()),
    }
}

pub(crate) fn is_page(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Html))
}

impl Report<'_> {
    fn document(&self) -> impl Serialize + '_ {
        Document {
            version: VERSION,
            model: self.model.display().to_string(),
            passes: self.passes,
            remarks: self.outcome.remarks(),
            fields: self.outcome.fields(),
        }
    }

    pub(crate) fn json(&self) -> serde_json::Result<Map<String, Value>> {
        serde_json::from_value(serde_json::to_value(self.document())?)
    }

    /// Writes the report whole or not at all. A name of no known format gets text.
    pub(crate) fn write(&self, path: &Path) -> anyhow::Result<()> {
        if path == Path::new(STANDARD_OUTPUT) {
            let mut out = BufWriter::new(io::stdout().lock());
            text::write_tables(self, &mut out)?;
            return Ok(out.flush()?);
        }
        let mut staging = Staging::default();
        staging.stream(path, |out| self.write_as(Format::of(path).unwrap_or(Format::Text), out))?;
        Ok(staging.commit()?)
    }

    fn write_as(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        match format {
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, &self.document())?;
                writeln!(out)
            }
            Format::Csv => Ok(csv::write(self, out)?),
            Format::Html => html::write(self.model, &self.document(), self.subject, out),
            Format::Text => {
                self.summarize(out)?;
                writeln!(out)?;
                text::write_tables(self, out)
            }
        }
    }

    /// What fits one screen.
    pub(crate) fn summarize(&self, out: &mut impl Write) -> io::Result<()> {
        match self.outcome.get::<Comparison>() {
            Some(comparison) => {
                writeln!(out, "{}: {comparison}", if comparison.is_same() { "Same" } else { "Different" })
            }
            None => summary::write(self, out),
        }
    }
}
