//! Reading a pipeline's JSON, with the line of whatever is wrong.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use surgec_analysis::{check_version, did_you_mean};

use super::include::group_depth;
use super::{Entry, Pipeline, PipelineError, Step, VERSION};
use crate::framework::registry::Registry;
use crate::framework::settings::{Float, Settings};

const KEYS: [&str; 8] = ["$schema", "version", "description", "target", "float", "protect", "report_only", "passes"];
const INCLUDE_KEYS: [&str; 5] = ["include", "from", "until", "skip", "set"];
const MAX_GROUP_DEPTH: usize = 4;
pub(super) const MAX_ROUNDS: u32 = 100;

/// The fields of an object, each still a slice of the text, which is what gives it a line.
type RawFields<'a> = BTreeMap<String, &'a RawValue>;

struct PipelineReader<'a> {
    text: &'a str,
    registry: &'a Registry,
    load: &'a dyn Fn(&str) -> Result<Pipeline, String>,
    /// The included pipelines without their entries, each with the name that included it.
    included: RefCell<Vec<(&'a RawValue, Pipeline)>>,
}

impl Pipeline {
    /// Reads a pipeline that includes no other, and checks it against a registry.
    pub fn parse(text: &str, registry: &Registry) -> Result<Self, PipelineError> {
        Self::parse_including(text, registry, &|_| Err("this pipeline cannot include another".into()))
    }

    /// Reads a pipeline and checks it against a registry. `load` gives the pipeline that an `include` names.
    pub fn parse_including(
        text: &str,
        registry: &Registry,
        load: &dyn Fn(&str) -> Result<Self, String>,
    ) -> Result<Self, PipelineError> {
        let text = text.trim_start_matches('\u{feff}');
        let root = serde_json::from_str(text).map_err(|cause| PipelineError(format!("not valid JSON: {cause}")))?;
        PipelineReader { text, registry, load, included: RefCell::default() }.pipeline(root)
    }
}

impl<'a> PipelineReader<'a> {
    fn error(&self, at: &RawValue, message: impl std::fmt::Display) -> PipelineError {
        let offset = at.get().as_ptr().addr() - self.text.as_ptr().addr();
        PipelineError(format!("line {}: {message}", 1 + self.text[..offset].matches('\n').count()))
    }

    fn read<T: Deserialize<'a>>(&self, raw: &'a RawValue, expectation: &str) -> Result<T, PipelineError> {
        serde_json::from_str(raw.get()).map_err(|_| self.error(raw, expectation))
    }

    fn optional<T: Deserialize<'a>>(
        &self,
        fields: &RawFields<'a>,
        key: &str,
        shape: &str,
    ) -> Result<Option<T>, PipelineError> {
        fields.get(key).map(|raw| self.read(raw, &format!("`{key}` must be {shape}"))).transpose()
    }

    fn only(&self, fields: &RawFields, known: &[&str]) -> Result<(), PipelineError> {
        match fields.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, raw)) => {
                Err(self.error(raw, format!("unknown key `{}`{}", key.escape_debug(), did_you_mean(key, known))))
            }
            None => Ok(()),
        }
    }

    fn pipeline(&self, root: &'a RawValue) -> Result<Pipeline, PipelineError> {
        let fields: RawFields = self.read(root, r#"a pipeline is an object: {"version": 1, "passes": [...]}"#)?;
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
        let mut pipeline = Pipeline { entries, settings, target, report_only, sources: Vec::new() };
        self.inherit(&mut pipeline, fields.contains_key("target"))?;
        Ok(pipeline)
    }

    /// Takes over what the included pipelines protect, and their target unless the pipeline names its own.
    fn inherit(&self, pipeline: &mut Pipeline, names_target: bool) -> Result<(), PipelineError> {
        for (name, included) in self.included.take() {
            pipeline.settings.protect.extend(included.settings.protect);
            if names_target || included.target.is_none() {
                continue;
            }
            if pipeline.target.is_some() && pipeline.target != included.target {
                return Err(self.error(name, "the included pipelines have different targets: give this one a `target`"));
            }
            pipeline.target = included.target;
            pipeline.settings.target = included.settings.target;
        }
        Ok(())
    }

    fn check_depth(&self, at: &RawValue, depth: usize) -> Result<(), PipelineError> {
        match depth > MAX_GROUP_DEPTH {
            true => Err(self.error(at, format!("groups are nested more than {MAX_GROUP_DEPTH} deep"))),
            false => Ok(()),
        }
    }

    fn entries(&self, list: &'a RawValue, depth: usize) -> Result<Vec<Entry>, PipelineError> {
        self.check_depth(list, depth)?;
        let mut entries = Vec::new();
        for raw in self.read::<Vec<&RawValue>>(list, "a list of passes is needed")? {
            entries.extend(self.entry(raw, depth)?);
        }
        Ok(entries)
    }

    fn entry(&self, raw: &'a RawValue, depth: usize) -> Result<Vec<Entry>, PipelineError> {
        const FORMS: &str =
            r#"an entry is a name, {"pass": NAME, ...}, {"include": PIPELINE} or {"repeat": [...], "at_most": N}"#;
        if raw.get().starts_with('"') {
            return Ok(vec![self.step(raw, &RawFields::new())?]);
        }
        let mut fields: RawFields = self.read(raw, FORMS)?;
        if let Some(name) = fields.remove("pass") {
            return Ok(vec![self.step(name, &fields)?]);
        }
        if let Some(name) = fields.get("include") {
            return self.include(name, &fields, depth);
        }
        self.only(&fields, &["pass", "include", "repeat", "at_most"])?;
        let entries = self.entries(fields.get("repeat").ok_or_else(|| self.error(raw, FORMS))?, depth + 1)?;
        let at_most =
            self.optional(&fields, "at_most", "a whole number")?.filter(|rounds| (1..=MAX_ROUNDS).contains(rounds));
        let unbounded = || self.error(raw, format!("a group needs `at_most`, from 1 to {MAX_ROUNDS}"));
        Ok(vec![Entry::Repeat { entries, at_most: at_most.ok_or_else(unbounded)? }])
    }

    fn include(&self, name: &'a RawValue, fields: &RawFields<'a>, depth: usize) -> Result<Vec<Entry>, PipelineError> {
        self.only(fields, &INCLUDE_KEYS)?;
        let source: String = self.read(name, "`include` takes the name of a pipeline or of a file")?;
        let mut included = (self.load)(&source).map_err(|cause| self.error(name, cause))?;
        let blame = |key: &'static str| move |cause| self.error(fields[key], format!("`{key}`: {cause}"));
        if let Some(pass) = self.optional::<String>(fields, "from", "the name of a pass")? {
            included.start_at(self.registry, &pass).map_err(blame("from"))?;
        }
        if let Some(pass) = self.optional::<String>(fields, "until", "the name of a pass")? {
            included.end_before(self.registry, &pass).map_err(blame("until"))?;
        }
        for pass in self.optional::<Vec<String>>(fields, "skip", "a list of passes")?.unwrap_or_default() {
            included.leave_out(self.registry, &pass).map_err(blame("skip"))?;
        }
        let options = self.optional::<Map<String, Value>>(fields, "set", r#"an object: {"PASS.OPTION": VALUE}"#)?;
        for (key, value) in options.unwrap_or_default() {
            let assignment = match value.as_str().filter(|_| !key.contains('.')) {
                Some(word) => format!("{key}={word}"),
                None => format!("{key}={value}"),
            };
            included.set(self.registry, &assignment).map_err(blame("set"))?;
        }
        let entries = included.take_entries();
        self.check_depth(name, depth + group_depth(&entries))?;
        self.included.borrow_mut().push((name, included));
        Ok(entries)
    }

    fn step(&self, name: &'a RawValue, fields: &RawFields<'a>) -> Result<Entry, PipelineError> {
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
