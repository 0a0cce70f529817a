use schemars::JsonSchema;
use serde::Deserialize;

use super::affine::AffineNode;
use super::layer::LINEAR_LAYERS;
use super::neighbours::{into_next_layer, into_previous_layer, step_before};
use crate::framework::{Pass, Rule};

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct FuseBatchnorm;

impl Pass for FuseBatchnorm {
    const NAME: &'static str = "fuse-batchnorm";
    const DESCRIPTION: &'static str = "Folds BatchNormalization into the weights of the layer before or after it";

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::new("batchnorm-after-layer", "BatchNorm(layer(x, w, b)) = layer(x, w', b')", |node| {
                into_previous_layer(AffineNode::of(node)?)
            })
            .on(&["BatchNormalization"])
            .rounding(),
            Rule::new("batchnorm-before-layer", "layer(BatchNorm(x), w, b) = layer(x, w', b'), if unpadded", |node| {
                into_next_layer(step_before(node).filter(|step| step.is_batchnorm())?, node)
            })
            .on(LINEAR_LAYERS)
            .rounding(),
        ]
    }
}
