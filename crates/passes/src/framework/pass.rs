use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::context::Context;
use super::effect::Effect;
use super::rewrite::Rule;

/// A step of a pipeline. The implementing struct holds its options: give it `#[serde(default)]`, and each field a doc
/// comment, which `surgec passes` shows.
pub trait Pass: Default + DeserializeOwned + JsonSchema + 'static {
    /// The name in pipelines: lower-case, with hyphens.
    const NAME: &'static str;
    /// What the pass does, in one line.
    const DESCRIPTION: &'static str;

    /// How far the pass may change the results.
    fn effect(&self) -> Effect {
        Effect::Rounding
    }

    /// The pass's rules. For one node they are tried in this order.
    fn rules(&self) -> Vec<Rule<'_>> {
        Vec::new()
    }

    /// Runs the pass. By default that applies its rules until none fires.
    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        cx.rewrite(self.rules())
    }
}

/// [`Pass`] as a trait object.
pub(crate) trait AnyPass {
    fn effect(&self) -> Effect;
    fn rules(&self) -> Vec<Rule<'_>>;
    fn run(&self, cx: &mut Context) -> anyhow::Result<()>;
}

impl<P: Pass> AnyPass for P {
    fn effect(&self) -> Effect {
        Pass::effect(self)
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        Pass::rules(self)
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        Pass::run(self, cx)
    }
}
