use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::NodeRef;

use crate::framework::{Context, Effect, Pass, Patch, Rule};
use crate::training::point_to_strip_training;

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct RemoveIdentities;

impl Pass for RemoveIdentities {
    const NAME: &'static str = "remove-identities";
    const DESCRIPTION: &'static str = "Removes Identity, and Dropout in inference mode";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        cx.rewrite(self.rules())?;
        point_to_strip_training(cx);
        Ok(())
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::new("identity", "Identity(x) = x", |node| Patch::forward(node, node.input(0)?)).on(&["Identity"]),
            Rule::new("inference-dropout", "Dropout(x) = x, unless it trains", inference_dropout).on(&["Dropout"]),
        ]
    }
}

fn inference_dropout(node: NodeRef) -> Option<Patch> {
    node.require(node.is_deterministic(), "it may run in training mode, which `strip-training` turns off")?;
    Patch::forward(node, node.input(0)?)
}
