//! Reading a pipeline's JSON, with the line of whatever is wrong.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use surgec_analysis::{check_version, did_you_mean};

use super::{Entry, Pipeline, PipelineError, Step};
use crate::framework::registry::Registry;
use crate::framework::settings::{Float, Settings};

pub(super) const VERSION: u64 = 1;
const KEYS: [&str; 8] = ["$schema", "version", "description", "target", "float", "protect", "report_only", "passes"];
const MAX_GROUP_DEPTH: usize = 4;
pub(super) const MAX_ROUNDS: u32 = 100;

/// The fields of an object, each still a slice of the text, which is what gives it a line.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

struct Reader<'a> {
    text: &'a str,
    registry: &'a Registry,
}

impl Pipeline {
    /// Reads a pipeline and checks it against a registry.
    pub fn parse(text: &str, registry: &Registry) -> Result<Self, PipelineError> {
        let text = text.trim_start_matches('\u{feff}');
        let root = serde_json::from_str(text).map_err(|cause| PipelineError(format!("not valid JSON: {cause}")))?;
        Reader { text, registry }.pipeline(root)
    }
}

impl<'a> Reader<'a> {
    fn error(&self, at: &RawValue, message: impl std::fmt::Display) -> PipelineError {
        let offset = at.get().as_ptr().addr() - self.text.as_ptr().addr();
        PipelineError(format!("line {}: {message}", 1 + self.text[..offset].matches('\n').count()))
    }

    fn read<T: Deserialize<'a>>(&self, raw: &'a RawValue, expectation: &str) -> Result<T, PipelineError> {
        serde_json::from_str(raw.get()).map_err(|_| self.error(raw, expectation))
    }

    fn optional<T: Deserialize<'a>>(
        &self,
        fields: &Fields<'a>,
        key: &str,
        shape: &str,
    ) -> Result<Option<T>, PipelineError> {
        fields.get(key).map(|raw| self.read(raw, &format!("`{key}` must be {shape}"))).transpose()
    }

    fn only(&self, fields: &Fields, known: &[&str]) -> Result<(), PipelineError> {
        match fields.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, raw)) => {
                Err(self.error(raw, format!("unknown key `{}`{}", key.escape_debug(), did_you_mean(key, known))))
            }
            None => Ok(()),
        }
    }

    fn pipeline(&self, root: &'a RawValue) -> Result<Pipeline, PipelineError> {
        let fields: Fields = self.read(root, r#"a pipeline is an object: {"version": 1, "passes": [...]}"#)?;
        let version: Option<Value> = self.optional(&fields, "version", "a whole number")?;
        if let Some(version) = &version {
            check_version(version, VERSION).map_err(|cause| self.error(fields["version"], cause))?;
        }
        self.only(&fields, &KEYS)?;
        version.ok_or_else(|| self.error(root, format!("`\"version\": {VERSION}` is missing")))?;
        let float = self.optional(&fields, "float", "a string")?.as_ref().map(Float::read).transpose();
        let settings = Settings {
            float: float.map_err(|cause| self.error(fields["float"], cause))?.unwrap_or_default(),
            protect: self.optional(&fields, "protect", "a list of names")?.unwrap_or_default(),
            ..Settings::default()
        };
        let entries = self.entries(fields.get("passes").ok_or_else(|| self.error(root, "`passes` is missing"))?, 0)?;
        let target = self.optional(&fields, "target", "a name or an object")?.flatten();
        let report_only = self.optional(&fields, "report_only", "true or false")?.unwrap_or_default();
        Ok(Pipeline { entries, settings, target, report_only })
    }

    fn entries(&self, list: &'a RawValue, depth: usize) -> Result<Vec<Entry>, PipelineError> {
        if depth > MAX_GROUP_DEPTH {
            return Err(self.error(list, format!("groups are nested more than {MAX_GROUP_DEPTH} deep")));
        }
        let entries: Vec<&RawValue> = self.read(list, "a list of passes is needed")?;
        entries.into_iter().map(|entry| self.entry(entry, depth)).collect()
    }

    fn entry(&self, raw: &'a RawValue, depth: usize) -> Result<Entry, PipelineError> {
        const FORMS: &str = r#"an entry is a name, {"pass": NAME, ...} or {"repeat": [...], "at_most": N}"#;
        if raw.get().starts_with('"') {
            return self.step(raw, &Fields::new());
        }
        let mut fields: Fields = self.read(raw, FORMS)?;
        if let Some(name) = fields.remove("pass") {
            return self.step(name, &fields);
        }
        self.only(&fields, &["pass", "repeat", "at_most"])?;
        let entries = self.entries(fields.get("repeat").ok_or_else(|| self.error(raw, FORMS))?, depth + 1)?;
        let at_most =
            self.optional(&fields, "at_most", "a whole number")?.filter(|rounds| (1..=MAX_ROUNDS).contains(rounds));
        let unbounded = || self.error(raw, format!("a group needs `at_most`, from 1 to {MAX_ROUNDS}"));
        Ok(Entry::Repeat { entries, at_most: at_most.ok_or_else(unbounded)? })
    }

    fn step(&self, name: &'a RawValue, fields: &Fields<'a>) -> Result<Entry, PipelineError> {
        let entry = self.registry.pass(&self.read::<String>(name, "the name of a pass is a string")?);
        let entry = entry.map_err(|cause| self.error(name, cause))?;
        let mut options = Map::new();
        for (key, raw) in fields {
            options.insert(key.clone(), self.read::<Value>(raw, "the value is nested too deeply")?);
        }
        Step::new(entry, options).map(Entry::Pass).map_err(|cause| {
            let blamed = |key: &str| {
                [format!("option `{key}`"), format!("`: {key}")].iter().any(|mention| cause.contains(mention))
            };
            self.error(fields.iter().find(|(key, _)| blamed(key)).map_or(name, |(_, raw)| raw), &cause)
        })
    }
}
