use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::NodeRef;

use super::affine::AffineNode;
use super::distant::{scale_into_distant_weight, scale_into_other_factor};
use super::gemm::{product_plus_addend, zero_bias};
use super::layer::LINEAR_LAYERS;
use super::neighbours::{into_next_batchnorm, into_next_layer, into_previous_layer, step_before};
use super::padding::{pad_into_window, same_padding};
use super::projections::{heads_before_split, join_projections, transpose_before_split};
use crate::framework::{Pass, Patch, Rule};
use crate::fusion::RuntimePatterns;

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct FoldWeights;

impl Pass for FoldWeights {
    const NAME: &'static str = "fold-weights";
    const DESCRIPTION: &'static str = "Folds constant scales, shifts and padding into convolutions, products and norms";

    fn rules(&self) -> Vec<Rule<'_>> {
        let patterns = RuntimePatterns::default();
        let rules = [
            Rule::new(
                "affine-after-layer",
                "layer(x, w, b)*k + h = layer(x, w', b')",
                patterns.bind(affine_after_layer),
            )
            .on(&["Add", "Sub", "Mul", "Div", "Neg"]),
            Rule::new(
                "affine-before-layer",
                "layer(x*k + h, w, b) = layer(x, w', b')",
                patterns.bind(affine_before_layer),
            )
            .on(LINEAR_LAYERS)
            .on(&["BatchNormalization"]),
            Rule::new(
                "distant-scale",
                "linear(layer(x, w))*k = linear(layer(x, w*k))",
                patterns.bind(scale_into_distant_weight),
            )
            .on(&["Mul", "Div"]),
            Rule::new(
                "opposite-scale",
                "MatMul(a*k, layer(x, w)) = MatMul(a, layer(x, w*k))",
                patterns.bind(scale_into_other_factor),
            )
            .on(&["Mul", "Div"]),
            Rule::new("matmul-add", "MatMul(a, b) + c = Gemm(a, b, c), for matrices", product_plus_addend).on(&["Add"]),
            Rule::new("join-projections", "heads(x@q), heads(x@k) = Split(heads(x@[q k]))", join_projections)
                .on(&["MatMul"]),
            Rule::new("zero-bias", "layer(x, w, 0) = layer(x, w)", zero_bias)
                .on(&["Conv", "ConvTranspose", "Gemm"])
                .unguarded(),
        ];
        let exact = [
            Rule::new("pad-into-window", "Conv(Pad(x)) = Conv<pads>(x), also for pools", pad_into_window).on(&[
                "Conv",
                "AveragePool",
                "MaxPool",
                "LpPool",
            ]),
            Rule::new(
                "same-padding",
                "a Pad by computed amounts that are those of SAME_UPPER is `auto_pad`",
                same_padding,
            )
            .on(&["Conv"]),
            Rule::new("heads-before-split", "the parts of a Split are cut into heads together", heads_before_split)
                .on(&["Split"]),
            Rule::new("transpose-before-split", "the parts of a Split are transposed together", transpose_before_split)
                .on(&["Split"]),
        ];
        rules.map(Rule::rounding).into_iter().chain(exact).collect()
    }
}

fn affine_after_layer(node: NodeRef, patterns: &RuntimePatterns) -> Option<Patch> {
    into_previous_layer(AffineNode::of(node)?).filter(|_| patterns.spare(node).is_some())
}

fn affine_before_layer(node: NodeRef, patterns: &RuntimePatterns) -> Option<Patch> {
    let step = step_before(node).filter(|step| !step.is_batchnorm())?;
    patterns.spare(step.node)?;
    if node.kind() == "BatchNormalization" { into_next_batchnorm(step, node) } else { into_next_layer(step, node) }
}
