//! The TOML file of `surgec partition`, which is that of the blacklist partitioner.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;
use surgec_analysis::did_you_mean;
use toml::{Table, Value};

use super::manifest::is_file_name;

const KEYS: [&str; 9] = [
    "model_name",
    "output_dir",
    "model_path",
    "model_type",
    "unsupported_ops",
    "data_ops",
    "identity_ops",
    "test_data_input",
    "test_data_output",
];

/// The original's names for the inputs and outputs of a model, which need no place here.
const PLACEHOLDERS: [&str; 2] = ["Input_Placeholder", "Output_Placeholder"];

/// Relative paths start from the working directory.
pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) model: PathBuf,
    pub(crate) folder: PathBuf,
    pub(crate) unsupported: Vec<String>,
    pub(crate) neutral: Vec<String>,
    /// Inputs, and the outputs expected of them.
    pub(crate) test_data: Option<(Vec<String>, Vec<String>)>,
}

struct TomlFields(Table);

impl TomlFields {
    /// Takes known keys in any letter case, each once.
    fn parse(text: &str) -> anyhow::Result<Self> {
        let mut table = Table::new();
        for (written, value) in text.parse::<Table>()? {
            let key = written.trim().to_lowercase();
            let hint = || did_you_mean(&key, KEYS);
            ensure!(KEYS.contains(&key.as_str()), "unknown key `{}`{}", written.escape_debug(), hint());
            ensure!(table.insert(key, value).is_none(), "`{written}` is given twice");
        }
        Ok(Self(table))
    }

    fn get<T: DeserializeOwned>(&self, key: &str, shape: &str) -> anyhow::Result<Option<T>> {
        self.0
            .get(key)
            .map(|value| value.clone().try_into().ok().with_context(|| format!("`{key}` must be {shape}")))
            .transpose()
    }

    /// An empty string is as good as none.
    fn text(&self, key: &str) -> anyhow::Result<Option<String>> {
        Ok(self.get::<String>(key, "a string")?.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    fn list(&self, key: &str) -> anyhow::Result<Option<Vec<String>>> {
        let list = match self.0.get(key) {
            Some(Value::String(only)) => Some(vec![only.clone()]),
            _ => self.get(key, "a list of strings")?,
        };
        let trimmed = |list: Vec<String>| {
            list.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
        };
        Ok(list.map(trimmed))
    }

    fn operators(&self, key: &str) -> anyhow::Result<Vec<String>> {
        let mut names = self.list(key)?.unwrap_or_default();
        names.retain(|name| !PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(name)));
        Ok(names)
    }
}

impl Config {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let is_model = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
        ensure!(!is_model, "a TOML file is needed; to split a model without one, use `surgec -p partition`");
        let fields = TomlFields::parse(&std::fs::read_to_string(path)?)?;
        let model = PathBuf::from(fields.text("model_path")?.context("`model_path` is missing")?);
        ensure!(fields.0.contains_key("unsupported_ops"), "`unsupported_ops` is missing");
        if let Some(kind) = fields.text("model_type")?.filter(|kind| !kind.eq_ignore_ascii_case("onnx")) {
            bail!("`model_type` is `{}`, and only `onnx` is read", kind.escape_debug());
        }
        let name = fields.text("model_name")?;
        if let Some(name) = name.as_ref().filter(|name| !is_file_name(name)) {
            bail!("`model_name` names files in `output_dir`, so it cannot be `{}`", name.escape_debug());
        }
        let data = |key| fields.list(key).map(|files| files.filter(|files| !files.is_empty()));
        let test_data = match (data("test_data_input")?, data("test_data_output")?) {
            (Some(inputs), Some(outputs)) => Some((inputs, outputs)),
            (None, None) => None,
            _ => bail!("`test_data_input` and `test_data_output` go together"),
        };
        Ok(Self {
            name: name.unwrap_or_else(|| model.file_stem().unwrap_or_default().to_string_lossy().into()),
            folder: fields.text("output_dir")?.map_or_else(|| model.with_extension("parts"), PathBuf::from),
            unsupported: fields.operators("unsupported_ops")?,
            neutral: [fields.operators("data_ops")?, fields.operators("identity_ops")?].concat(),
            model,
            test_data,
        })
    }
}
