//! ONNX Runtime's own attention operators, for where the standard one is missing or slower.

use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{NodeRef, View};
use surgec_ir::{Array, Dim, ElemType, Tensor};

use super::OPSET;
use super::block::Block;
use super::mask::BlindRows;
use super::operands::Flat;
use super::route::Sizes;
use super::standard::{MASK, PAST_KEY, PAST_VALUE, counts_positions, has_window};
use crate::framework::{Context, Effect, Pass, Patch, Rule};

const DOMAIN: &str = "com.microsoft";
const MULTI_HEAD: &str = "com.microsoft::MultiHeadAttention";
/// The first opset with Where and IsNaN, and in which Expand takes any type.
const OLDEST_OPSET: i64 = 9;
/// From this many queries and keys on, it pays that MultiHeadAttention never holds all scores at once.
const LONG_SEQUENCE: i64 = 512;
/// GroupQueryAttention takes only heads whose size is a multiple of this.
const HEAD_ALIGNMENT: i64 = 8;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FuseForOnnxRuntime {
    /// Write GroupQueryAttention for causal attention with a cache. Several new tokens after a past then need a batch of 1.
    group_query: bool,
}

struct Fusion {
    name: &'static str,
    summary: &'static str,
    root: &'static str,
    apply: fn(NodeRef) -> Option<Patch>,
}

const FUSIONS: [Fusion; 3] = [
    Fusion {
        name: "multi-head-attention",
        summary: "Softmax(q*k*scale + mask)*v = MultiHeadAttention(q, k, v, mask), below opset 23",
        root: "Softmax",
        apply: of_block,
    },
    Fusion {
        name: "tiled-attention",
        summary: "Attention over a long sequence without a mask = MultiHeadAttention, which works in tiles",
        root: "Attention",
        apply: tiled,
    },
    Fusion {
        name: "group-query-attention",
        summary: "causal Attention with a cache = GroupQueryAttention (with `group_query`)",
        root: "Attention",
        apply: group_query,
    },
];

impl FuseForOnnxRuntime {
    fn fusions(&self) -> impl Iterator<Item = &'static Fusion> {
        FUSIONS.iter().filter(|fusion| self.group_query || fusion.name != "group-query-attention")
    }
}

impl Fusion {
    fn rule(&self) -> Rule<'static> {
        Rule::new(self.name, self.summary, self.apply).on(&[self.root]).rounding()
    }
}

impl Pass for FuseForOnnxRuntime {
    const NAME: &'static str = "fuse-for-onnxruntime";
    const DESCRIPTION: &'static str =
        "Writes ONNX Runtime's own attention operators where the standard one is missing or slower";

    fn effect(&self) -> Effect {
        if self.group_query { Effect::Meaning } else { Effect::Rounding }
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        FUSIONS.iter().map(Fusion::rule).collect()
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        // A new node is inferred only if its domain is imported, and a model that gets none keeps its imports.
        let is_imported = cx.module().info().opsets.get(DOMAIN).is_some();
        if !is_imported {
            let facts = cx.facts();
            let view = View::new(cx.module(), &facts, cx.operators());
            let applies = |fusion: &Fusion| {
                let mut roots = view.module().walk_only(|op| op.kind() == fusion.root).into_iter();
                roots.any(|root| (fusion.apply)(view.node(root)).is_some())
            };
            if !self.fusions().any(applies) {
                return Ok(());
            }
            cx.module_mut().set_opset(DOMAIN, 1);
        }
        cx.rewrite(self.fusions().map(Fusion::rule).collect())?;
        if !is_imported && self.fusions().all(|fusion| cx.times_fired(fusion.name) == 0) {
            cx.module_mut().info_mut().opsets.remove(DOMAIN);
        }
        if cx.times_fired("group-query-attention") > 0 {
            cx.outcome().remark("GroupQueryAttention refuses several new tokens after a past, unless the batch is 1.");
        }
        Ok(())
    }
}

fn has_kernel(elem: ElemType) -> bool {
    matches!(elem, ElemType::F32 | ElemType::F16)
}

fn of_block(softmax: NodeRef) -> Option<Patch> {
    softmax.require((OLDEST_OPSET..OPSET).contains(&softmax.opset()), "it is for opsets from 9 to 22")?;
    let block = Block::around(softmax)?;
    softmax.require(has_kernel(block.elem) && !block.is_widened, "the operator has no kernel for these types")?;
    softmax.require(block.softcap.is_none(), "the operator has no softcap")?;
    let factors = &block.operands.factors;
    let head_size = factors.size(&block.operands.features).as_int()?;
    softmax.require(factors.size(&block.operands.value_features) == head_size, "keys and values differ in size")?;
    let sizes = block.sizes();
    block.forms([Flat::All, Flat::Queries], false).into_iter().find_map(|form| {
        let mut patch = Patch::new(softmax);
        patch.place_at(block.position);
        let inputs = form.read(&mut patch, &sizes, block.position)?;
        let bias = block.mask.emit(&mut patch, factors, &sizes, &form.scores, BlindRows::Plain)?;
        let node = patch.node(MULTI_HEAD, inputs).input(5, bias).like(softmax).attr("num_heads", form.query_heads);
        let mut result = node.attr("scale", form.scale(softmax, block.scale)?).one();
        if block.mask.is_guarded && block.mask.may_have_infinite_row {
            let is_blind = patch.op("IsNaN", [result]);
            result = patch.op("Where", (is_blind, Array::zeros(block.elem, &[]), result));
        }
        form.give(&mut patch, &sizes, result)?;
        Some(patch)
    })
}

/// The shapes of the queries, keys and values of a node that has them flat, and neither a mask nor scores to show.
fn plain_shapes(node: NodeRef<'_>) -> Option<[[Dim; 3]; 3]> {
    let is_plain = node.input(MASK).is_none() && node.output(3).is_none() && node.int("softmax_precision").is_none();
    node.require(is_plain, "it has a mask, shows its scores or sets their precision")?;
    node.require(has_kernel(node.input(0)?.elem()?), "the operator has no kernel for its type")?;
    node.require(node.input(2)?.elem() == node.input(0)?.elem(), "its values have another type")?;
    let [queries, keys, values] = [0, 1, 2].map(|index| node.input(index)?.shape()?.try_into().ok());
    let shapes: [[Dim; 3]; 3] = [queries?, keys?, values?];
    node.require(shapes[1] == shapes[2], "keys and values differ in shape")?;
    Some(shapes)
}

fn tiled(node: NodeRef) -> Option<Patch> {
    let [[_, queries, _], [_, keys, _], _] = plain_shapes(node)?;
    let heads = node.int("q_num_heads").filter(|&heads| node.int("kv_num_heads") == Some(heads))?;
    let is_bare = node.input(PAST_KEY).is_none() && node.outputs().count() == 1 && !counts_positions(node);
    node.require(is_bare && node.float("softcap").is_none(), "only attention without extras is tiled")?;
    node.require(queries.at_least(LONG_SEQUENCE) && keys.at_least(LONG_SEQUENCE), "the sequence may be short")?;
    let mut patch = Patch::new(node);
    let mut fused = patch.node(MULTI_HEAD, [node.input(0), node.input(1), node.input(2)]).attr("num_heads", heads);
    if let Some(scale) = node.float("scale") {
        node.require(scale != 0.0, "a scale of 0 means the default there")?;
        fused = fused.attr("scale", scale);
    }
    let result = fused.one();
    patch.finish(result)
}

fn group_query(node: NodeRef) -> Option<Patch> {
    let [[batch, queries, width], [_, keys, _], _] = plain_shapes(node)?;
    let past = node.input(PAST_KEY).or_else(|| node.decline("it has no cache"))?;
    node.require(node.flag("is_causal") && !has_window(node) && queries == keys, "it is not plain causal attention")?;
    let heads = node.int("q_num_heads")?;
    node.require(width.exact_div(heads * HEAD_ALIGNMENT).is_some(), "the size of a head is no multiple of 8")?;
    node.require(node.float("scale") != Some(0.0), "a scale of 0 means the default there")?;

    let mut patch = Patch::new(node);
    let sizes = Sizes::new(node, [past, node.input(0)?]);
    let lengths = [sizes.vector(&mut patch, &[*past.shape()?.get(2)?])?, sizes.vector(&mut patch, &[queries])?];
    let total = patch.op("Add", lengths);
    let total = patch.node("Cast", [total]).attr("to", ElemType::I32).one();
    let last = patch.op("Sub", (total, Tensor::scalar(1i32)));
    let last = sizes.expand(&mut patch, last, &[batch])?;
    let total = patch.op("Squeeze", [total]);
    let operands = [0, 1, 2, PAST_KEY, PAST_VALUE].map(|index| node.input(index));
    let fused = patch.node("com.microsoft::GroupQueryAttention", operands).input(5, last).input(6, total);
    let mut fused = fused.attr("num_heads", heads).attr("kv_num_heads", node.int("kv_num_heads")?);
    for (name, value) in ["scale", "softcap"].into_iter().filter_map(|name| Some((name, node.float(name)?))) {
        fused = fused.attr(name, value);
    }
    let outputs = fused.many(3);
    patch.finish_all(node, outputs)
}
