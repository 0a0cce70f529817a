use serde_json::{Map, Value};
use surgec_analysis::{Operator, Operators, did_you_mean};

use super::pass::{AnyPass, Effect, Pass};

type Build = fn(Map<String, Value>) -> Result<Box<dyn AnyPass>, String>;

/// A pass as the registry knows it.
pub struct PassEntry {
    name: &'static str,
    description: &'static str,
    schema: fn() -> Value,
    build: Build,
    default: Box<dyn AnyPass>,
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
        self.default.effect()
    }

    /// The pass's rules, with its default options.
    pub fn rules(&self) -> Vec<super::rewrite::Rule<'_>> {
        self.default.rules()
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
        self.passes.retain(|entry| entry.name != P::NAME);
        let default = Box::new(P::default());
        self.passes.push(PassEntry {
            name: P::NAME,
            description: P::DESCRIPTION,
            schema: schema::<P>,
            build: build::<P>,
            default,
        });
        self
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
