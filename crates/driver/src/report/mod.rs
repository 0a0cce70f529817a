//! What a run tells its user: the summary on the terminal, and report files.

mod census;
mod csv;
mod html;
mod layers;
mod parts;
mod summary;
mod table;
mod text;
mod units;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use surgec_analysis::Comparison;
use surgec_backend_onnx::Staging;
use surgec_passes::{Outcome, PassRecord};

use crate::usage::usage;
pub(crate) use census::Census;
pub(crate) use html::render as render_page;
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

impl Report<'_> {
    pub(crate) fn json(&self) -> serde_json::Result<Map<String, Value>> {
        let mut fields = Map::from_iter([
            ("version".into(), json!(VERSION)),
            ("model".into(), json!(self.model.display().to_string())),
            ("passes".into(), serde_json::to_value(self.passes)?),
            ("remarks".into(), json!(self.outcome.remarks())),
        ]);
        fields.extend(self.outcome.report_fields()?);
        Ok(fields)
    }

    /// Writes the report whole or not at all. A name of no known format gets text.
    pub(crate) fn write(&self, path: &Path) -> anyhow::Result<()> {
        if path == Path::new(STANDARD_OUTPUT) {
            return Ok(text::write_tables(self, &mut std::io::stdout().lock())?);
        }
        let mut content = Vec::new();
        match Format::of(path).unwrap_or(Format::Text) {
            Format::Json => writeln!(content, "{}", serde_json::to_string_pretty(&self.json()?)?)?,
            Format::Csv => csv::write(self, &mut content)?,
            Format::Html => content = html::render(self.model, &self.json()?)?.into_bytes(),
            Format::Text => {
                self.summarize(&mut content)?;
                writeln!(content)?;
                text::write_tables(self, &mut content)?;
            }
        }
        let mut staging = Staging::default();
        staging.file(path, &content)?;
        Ok(staging.commit()?)
    }

    /// What fits one screen.
    pub(crate) fn summarize(&self, out: &mut impl Write) -> std::io::Result<()> {
        match self.outcome.get::<Comparison>() {
            Some(comparison) => {
                writeln!(out, "{}: {comparison}", if comparison.is_same() { "Same" } else { "Different" })
            }
            None => summary::write(self, out),
        }
    }
}
