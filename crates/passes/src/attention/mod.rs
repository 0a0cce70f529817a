//! Attention and rotary embeddings, found by what they compute.

mod block;
mod bounds;
mod elements;
mod factors;
mod mask;
mod onnxruntime;
mod operands;
mod product;
mod rotary;
mod route;
mod standard;
mod trace;

use schemars::JsonSchema;
use serde::Deserialize;
use surgec_ir::ValueId;

use crate::framework::{Context, Effect, Pass, Registry, Rule};
use crate::surgery::{expand_inputs, find_inputs};

/// The first opset with Attention and RotaryEmbedding.
const OPSET: i64 = 23;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<FuseAttention>();
    registry.add_pass::<onnxruntime::FuseForOnnxRuntime>();
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct FuseAttention {
    /// Inputs, such as `attention_mask`, that you promise hold only ones. A padded batch then gives wrong results.
    unpadded: Vec<String>,
}

impl Pass for FuseAttention {
    const NAME: &'static str = "fuse-attention";
    const DESCRIPTION: &'static str = "Replaces spelled-out attention and rotations by Attention and RotaryEmbedding";

    fn effect(&self) -> Effect {
        if self.unpadded.is_empty() { Effect::Rounding } else { Effect::Meaning }
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        rules(Vec::new())
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let ones = find_inputs(cx.module(), &expand_inputs(cx.module(), &self.unpadded)?)?;
        for &input in &ones {
            let name = cx.module().describe_value(input);
            cx.outcome()
                .remark(format!("Attention takes {name} to hold only ones: a padded batch gives wrong results."));
        }
        cx.rewrite(rules(ones))
    }
}

fn rules(ones: Vec<ValueId>) -> Vec<Rule<'static>> {
    let rules = [
        Rule::new(
            "rotary-embedding",
            "x*cos + turned(x)*sin = RotaryEmbedding(x, cos, sin) (opset 23)",
            rotary::rule(),
        )
        .on(&["Add", "Sub"]),
        Rule::new(
            "attention",
            "Softmax(q*k*scale + mask)*v = Attention(q, k, v, mask) (opset 23)",
            standard::attention,
        )
        .on(&["Softmax"]),
        Rule::new("attention-cache", "Attention appends to its cache by itself", standard::cache).on(&["Attention"]),
        Rule::new("attention-causal", "a mask that hides exactly the later keys is `is_causal`", move |node| {
            standard::causal(node, &ones)
        })
        .on(&["Attention"]),
        Rule::new("attention-heads", "Attention cuts, repeats, scales and joins its heads by itself", standard::heads)
            .on(&["Attention"]),
    ];
    rules.map(Rule::rounding).into()
}
