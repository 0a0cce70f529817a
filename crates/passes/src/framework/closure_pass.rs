//! Passes that are put together at run time.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::context::Context;
use super::effect::Effect;
use super::pass::AnyPass;
use super::rewrite::Rule;

type Options = Map<String, Value>;
type RunClosure = dyn Fn(&mut Context, &Options) -> anyhow::Result<()> + Send + Sync;
type MakeRule = dyn Fn() -> Rule<'static> + Send + Sync;

/// A pass made of closures, for [`Registry::add_closure_pass`](crate::Registry::add_closure_pass). Where its name and
/// options are known when it is compiled, a [`Pass`](crate::Pass) is simpler.
#[derive(Clone)]
#[must_use]
pub struct ClosurePass {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    effect: Effect,
    options: Options,
    rules: Vec<Arc<MakeRule>>,
    run: Option<Arc<RunClosure>>,
}

impl ClosurePass {
    /// A pass that may change how floats round, and does nothing yet. Its name and description are never freed, since
    /// reports outlive passes.
    pub fn new(name: &str, description: &str) -> Self {
        Self {
            name: name.to_owned().leak(),
            description: description.to_owned().leak(),
            effect: Effect::Rounding,
            options: Options::new(),
            rules: Vec::new(),
            run: None,
        }
    }

    /// How far the pass may change the results.
    pub fn effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    /// Adds an option. A value must be of the default's kind, unless that is null.
    pub fn option(mut self, name: &str, default: impl Into<Value>) -> Self {
        self.options.insert(name.into(), default.into());
        self
    }

    /// Adds a rule, which `make` builds anew for each run.
    pub fn rule(mut self, make: impl Fn() -> Rule<'static> + Send + Sync + 'static) -> Self {
        self.rules.push(Arc::new(make));
        self
    }

    /// What the pass does once none of its rules fires. `run` is given every option.
    pub fn run(self, run: impl Fn(&mut Context, &Options) -> anyhow::Result<()> + Send + Sync + 'static) -> Self {
        Self { run: Some(Arc::new(run)), ..self }
    }

    pub(super) fn schema(&self) -> Value {
        let properties = self.options.iter().map(|(name, default)| {
            let mut schema = json!({"default": default});
            if let Some(kind) = kind_of(default) {
                schema["type"] = kind.into();
            }
            (name.clone(), schema)
        });
        json!({"properties": Options::from_iter(properties)})
    }

    pub(super) fn configured(&self, given: Options) -> Result<Box<dyn AnyPass>, String> {
        let mut pass = self.clone();
        for (name, value) in given {
            let wanted = self.options.get(&name).and_then(kind_of);
            if let Some(wanted) = wanted.filter(|&wanted| Some(wanted) != kind_of(&value)) {
                return Err(format!("the option `{name}` takes a JSON {wanted}, not {value}"));
            }
            pass.options.insert(name, value);
        }
        Ok(Box::new(pass))
    }
}

/// The name of a value's type in JSON Schema.
fn kind_of(value: &Value) -> Option<&'static str> {
    match value {
        Value::Null => None,
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(_) => Some("array"),
        Value::Object(_) => Some("object"),
    }
}

impl AnyPass for ClosurePass {
    fn effect(&self) -> Effect {
        self.effect
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        self.rules.iter().map(|make| make()).collect()
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let rules = self.rules();
        if rules.iter().any(Rule::is_applied) {
            cx.rewrite(rules)?;
        }
        self.run.as_ref().map_or(Ok(()), |run| run(cx, &self.options))
    }
}
