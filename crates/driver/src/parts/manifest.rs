//! `partition.json`: the parts in an order that runs, and every file that belongs to them.

use std::path::Path;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use surgec_analysis::check_version;

pub(super) const FILE: &str = "partition.json";
pub(super) const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub(super) version: u64,
    /// Those of the whole model. Inputs with a default are left out, here and in the parts.
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
    pub(super) parts: Vec<ListedPart>,
    #[serde(default)]
    pub(super) drawings: Vec<String>,
    /// The nodes on the fallback side, with their reasons.
    #[serde(default)]
    pub(super) unsupported: Value,
}

#[derive(Deserialize, Serialize)]
pub(super) struct ListedPart {
    pub(super) file: String,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
    /// `supported`, and the part's figures.
    #[serde(flatten)]
    pub(super) summary: Map<String, Value>,
}

/// Whether a name, joined to a folder, is directly in that folder on every system.
pub(super) fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\' | ':'))
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        let parse = || {
            let json: Value = serde_json::from_str(std::fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))?;
            check_version(&json["version"], VERSION).map_err(anyhow::Error::msg)?;
            let manifest: Self = serde_json::from_value(json)?;
            for file in manifest.files() {
                ensure!(is_file_name(&file), "`{}` is not a file in the folder", file.escape_debug());
            }
            Ok(manifest)
        };
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    /// All that surgec may have written beside the manifest.
    pub(super) fn files(&self) -> impl Iterator<Item = String> + '_ {
        let models = self.parts.iter().flat_map(|part| [part.file.clone(), format!("{}.data", part.file)]);
        models.chain(self.drawings.iter().cloned())
    }
}
