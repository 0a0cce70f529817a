//! Rewrites that rest on what inference proves about shapes and about the small integer tensors that spell them.

mod broadcasts;
mod casts;
mod logic;
mod no_ops;
mod operands;
mod recipe;
mod scatters;
mod sharing;
mod sources;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::{Context, Effect, Pass, Registry, Rule};
pub(crate) use casts::{cast_like, same_type};

#[derive(Default, Deserialize, JsonSchema)]
struct SimplifyShapes;

fn local_rules() -> Vec<Rule<'static>> {
    let families =
        [no_ops::rules(), operands::rules(), casts::rules(), logic::rules(), broadcasts::rules(), scatters::rules()];
    families.into_iter().flatten().collect()
}

impl Pass for SimplifyShapes {
    const NAME: &'static str = "simplify-shapes";
    const DESCRIPTION: &'static str = "Removes shape arithmetic and nodes that do nothing, with dims left dynamic";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        local_rules().into_iter().chain(sharing::rules()).collect()
    }

    /// Most shape arithmetic dies with its readers in the first sweep, so the second has little to share.
    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        cx.rewrite(local_rules())?;
        cx.rewrite(sharing::rules())
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<SimplifyShapes>();
}
