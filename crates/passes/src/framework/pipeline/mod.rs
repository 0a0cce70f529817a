//! Pipelines: which passes run, in what order, with which options.

mod include;
mod opset;
mod parse;
mod schema;

use std::path::PathBuf;

use serde_json::{Map, Value};
use surgec_analysis::did_you_mean;

use super::pass::{AnyPass, Pass};
use super::pipeline_error::PipelineError;
use super::registry::{PassEntry, Registry};
use super::settings::{Float, Settings};

/// The version of the JSON format.
const VERSION: u64 = 1;

/// One pass with its options.
pub(crate) struct Step {
    pub(crate) name: &'static str,
    pub(crate) pass: Box<dyn AnyPass>,
    pub(crate) float: Option<Float>,
    options: Map<String, Value>,
}

impl Step {
    fn new(entry: &PassEntry, options: Map<String, Value>) -> Result<Self, String> {
        let mut own = options.clone();
        let float = own.shift_remove("float").as_ref().map(Float::read).transpose();
        let float = float.map_err(|cause| format!("`{}`: the option {cause}", entry.name()))?;
        Ok(Self { name: entry.name(), pass: entry.build(own)?, float, options })
    }
}

pub(crate) enum Entry {
    Pass(Step),
    /// Runs until a round changes nothing.
    Repeat {
        entries: Vec<Entry>,
        at_most: u32,
    },
}

/// A checked list of passes with their options.
#[derive(Default)]
pub struct Pipeline {
    pub(crate) entries: Vec<Entry>,
    pub(crate) settings: Settings,
    target: Option<Value>,
    report_only: bool,
    sources: Vec<PathBuf>,
}

fn steps_mut(entries: &mut [Entry]) -> Vec<&mut Step> {
    let each = entries.iter_mut().flat_map(|entry| match entry {
        Entry::Pass(step) => vec![step],
        Entry::Repeat { entries, .. } => steps_mut(entries),
    });
    each.collect()
}

fn steps(entries: &[Entry]) -> Vec<&Step> {
    let each = entries.iter().flat_map(|entry| match entry {
        Entry::Pass(step) => vec![step],
        Entry::Repeat { entries, .. } => steps(entries),
    });
    each.collect()
}

fn remove(entries: &mut Vec<Entry>, pass: &str) {
    entries.retain_mut(|entry| match entry {
        Entry::Pass(step) => step.name != pass,
        Entry::Repeat { entries, .. } => {
            remove(entries, pass);
            true
        }
    });
}

impl Pipeline {
    /// A pipeline of one pass. `options` is an object.
    pub fn of_pass(name: &str, options: Value, registry: &Registry) -> Result<Self, PipelineError> {
        let Value::Object(options) = options else {
            return Err(PipelineError("the options of a pass are an object".into()));
        };
        let step = registry.pass(name).and_then(|entry| Step::new(entry, options)).map_err(PipelineError)?;
        Ok(Self { entries: vec![Entry::Pass(step)], ..Self::default() })
    }

    /// A pipeline of one pass that has its options already.
    pub fn running(pass: impl Pass) -> Self {
        let mut pipeline = Self::default();
        pipeline.push(pass);
        pipeline
    }

    /// Adds a pass that has its options already.
    pub fn push<P: Pass>(&mut self, pass: P) {
        self.entries.push(Entry::Pass(Step { name: P::NAME, pass: Box::new(pass), float: None, options: Map::new() }));
    }

    /// What holds for the whole run.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What holds for the whole run, for writing.
    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    /// The `target` field as written, here or else in an included pipeline.
    pub fn target(&self) -> Option<&Value> {
        self.target.as_ref()
    }

    /// Whether the model is written only if the user says where.
    pub fn is_report_only(&self) -> bool {
        self.report_only
    }

    /// Notes the files that this pipeline, those that it includes and their targets were read from.
    #[doc(hidden)]
    pub fn set_sources(&mut self, sources: Vec<PathBuf>) {
        self.sources = sources;
    }

    /// See [`Pipeline::set_sources`].
    #[doc(hidden)]
    pub fn sources(&self) -> &[PathBuf] {
        &self.sources
    }

    /// The options of its passes that are text, and so may name a file.
    #[doc(hidden)]
    pub fn text_options(&self) -> impl Iterator<Item = &str> {
        steps(&self.entries).into_iter().flat_map(|step| step.options.values()).filter_map(Value::as_str)
    }

    /// The JSON of a pipeline like this one that runs only `step`.
    pub(crate) fn only(&self, step: &Step) -> Value {
        let mut entry = Map::from_iter([("pass".into(), step.name.into())]);
        entry.extend(step.options.clone());
        let Settings { float, protect, .. } = &self.settings;
        serde_json::json!({"version": VERSION, "target": self.target, "float": float, "protect": protect, "passes": [entry]})
    }

    /// The proper name of a pass that the pipeline runs.
    pub fn member(&self, registry: &Registry, pass: &str) -> Result<&'static str, PipelineError> {
        let name = registry.pass(pass).map_err(PipelineError)?.name();
        let runs = steps(&self.entries).iter().any(|step| step.name == name);
        runs.then_some(name).ok_or_else(|| PipelineError(format!("the pipeline does not run `{name}`")))
    }

    /// Applies `PASS.OPTION=VALUE` to each run of that pass, or `float=VALUE` to all. The value is JSON, or else a
    /// string, or else a list of strings with commas between them.
    pub fn set(&mut self, registry: &Registry, assignment: &str) -> Result<(), PipelineError> {
        let malformed = || PipelineError(format!("`{}` is not PASS.OPTION=VALUE", assignment.escape_debug()));
        let (key, text) =
            assignment.split_once('=').map(|(key, text)| (key.trim(), text.trim())).ok_or_else(malformed)?;
        if key.eq_ignore_ascii_case("float") {
            self.settings.float = Float::read(&text.into()).map_err(|cause| PipelineError(cause.into()))?;
            return Ok(());
        }
        let (pass, option) = key.split_once('.').ok_or_else(malformed)?;
        let entry = registry.pass(self.member(registry, pass)?).map_err(PipelineError)?;
        let list = text.split(',').map(str::trim).collect::<Vec<_>>();
        let first = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        for step in steps_mut(&mut self.entries).into_iter().filter(|step| step.name == entry.name()) {
            let with = |value: Value| {
                let mut options = step.options.clone();
                options.insert(option.into(), value);
                Step::new(entry, options)
            };
            let built =
                with(first.clone()).or_else(|cause| with(text.into()).or(with(list.clone().into())).or(Err(cause)));
            *step = built.map_err(PipelineError)?;
        }
        Ok(())
    }

    /// Leaves out a pass, or else a rule.
    pub fn skip(&mut self, registry: &Registry, name: &str) -> Result<(), PipelineError> {
        if let Ok(pass) = registry.pass(name) {
            remove(&mut self.entries, pass.name());
            return Ok(());
        }
        let listed = registry.passes().iter().flat_map(PassEntry::rules);
        let configured = steps(&self.entries).into_iter().flat_map(|step| step.pass.rules());
        let rules: Vec<&str> = listed.chain(configured).map(|rule| rule.name()).collect();
        let rule = rules.iter().find(|rule| rule.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let hint = did_you_mean(name, registry.passes().iter().map(PassEntry::name).chain(rules.iter().copied()));
            PipelineError(format!("there is no pass or rule `{}`{hint}", name.escape_debug()))
        })?;
        self.settings.skipped_rules.push((*rule).into());
        Ok(())
    }
}
