use std::sync::Arc;

use serde_json::{Map, Value};
use surgec_analysis::{Operator, Operators, did_you_mean};

use super::closure_pass::ClosurePass;
use super::effect::Effect;
use super::pass::{AnyPass, Pass};
use super::rewrite::Rule;

type Build = Arc<dyn Fn(Map<String, Value>) -> Result<Box<dyn AnyPass>, String> + Send + Sync>;

/// A pass as the registry knows it. It holds no instance of the pass, which need not be `Send`.
#[derive(Clone)]
pub struct PassEntry {
    name: &'static str,
    description: &'static str,
    schema: Arc<dyn Fn() -> Value + Send + Sync>,
    build: Build,
}

impl PassEntry {
    /// The name in pipelines.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What the pass does, in one line.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// How far the pass may change results, with its default options.
    pub fn effect(&self) -> Effect {
        self.with_defaults().effect()
    }

    /// The pass's rules with its default options, for listing them.
    pub fn rules(&self) -> Vec<Rule<'_>> {
        let listed = |rule: &Rule| {
            let listed = Rule::direct(rule.name(), rule.summary());
            if rule.rounds() { listed.rounding() } else { listed }
        };
        self.with_defaults().rules().iter().map(listed).collect()
    }

    fn with_defaults(&self) -> Box<dyn AnyPass> {
        (self.build)(Map::new()).expect("only an option can be wrong")
    }

    /// The JSON Schema of each option, by name.
    pub fn options(&self) -> Map<String, Value> {
        (self.schema)().get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
    }

    pub(crate) fn build(&self, options: Map<String, Value>) -> Result<Box<dyn AnyPass>, String> {
        let known = if options.is_empty() { Map::new() } else { self.options() };
        if let Some(unknown) = options.keys().find(|key| !known.contains_key(*key)) {
            let hint = did_you_mean(unknown, known.keys());
            return Err(format!("`{}` has no option `{}`{hint}", self.name, unknown.escape_debug()));
        }
        (self.build)(options).map_err(|cause| format!("`{}`: {cause}", self.name))
    }
}

fn build<P: Pass>(options: Map<String, Value>) -> Result<Box<dyn AnyPass>, String> {
    if options.is_empty() {
        return Ok(Box::new(P::default()));
    }
    Ok(Box::new(serde_path_to_error::deserialize::<_, P>(Value::Object(options)).map_err(|error| error.to_string())?))
}

fn schema<P: Pass>() -> Value {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<P>().to_value()
}

/// The passes that pipelines can name, and the operators that they know.
#[derive(Clone)]
pub struct Registry {
    passes: Vec<PassEntry>,
    operators: Operators,
}

impl Registry {
    pub(crate) fn new(operators: Operators) -> Self {
        Self { passes: Vec::new(), operators }
    }

    /// Adds a pass, or replaces the one of its name.
    pub fn add_pass<P: Pass>(&mut self) -> &mut Self {
        let (schema, build) = (Arc::new(schema::<P>), Arc::new(build::<P>));
        self.add_entry(PassEntry { name: P::NAME, description: P::DESCRIPTION, schema, build })
    }

    /// Adds a pass that is made of closures, or replaces the one of its name.
    pub fn add_closure_pass(&mut self, pass: ClosurePass) -> &mut Self {
        let schema = pass.schema();
        self.add_entry(PassEntry {
            name: pass.name,
            description: pass.description,
            schema: Arc::new(move || schema.clone()),
            build: Arc::new(move |options| pass.configured(options)),
        })
    }

    fn add_entry(&mut self, new: PassEntry) -> &mut Self {
        self.passes.retain(|entry| entry.name != new.name);
        self.passes.push(new);
        self
    }

    /// Replaces the whole operator table.
    #[doc(hidden)]
    pub fn set_operators(&mut self, operators: Operators) {
        self.operators = operators;
    }

    /// Adds an operator, or replaces the one of its kind.
    pub fn add_operator(&mut self, operator: Operator) -> &mut Self {
        self.operators.register(operator);
        self
    }

    /// Every pass, in the order of registration.
    #[doc(hidden)]
    pub fn passes(&self) -> &[PassEntry] {
        &self.passes
    }

    /// Whether there is a pass of this name.
    pub fn has_pass(&self, name: &str) -> bool {
        self.passes.iter().any(|entry| entry.name.eq_ignore_ascii_case(name.trim()))
    }

    /// The operator table.
    pub fn operators(&self) -> &Operators {
        &self.operators
    }

    /// The pass of this name, or a message with the nearest name.
    #[doc(hidden)]
    pub fn pass(&self, name: &str) -> Result<&PassEntry, String> {
        self.passes.iter().find(|entry| entry.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let hint = did_you_mean(name, self.passes.iter().map(PassEntry::name));
            format!("there is no pass `{}`{hint}", name.escape_debug())
        })
    }
}
