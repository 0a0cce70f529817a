use std::hash::BuildHasher;

use bumpalo::Bump;
use rustc_hash::{FxBuildHasher, FxHashMap};
use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;
use surgec_analysis::{NodeRef, Traits};
use surgec_ir::{Module, NodeId, Position, ValueId};

use crate::framework::{Context, Effect, Pass, Patch, Rule};

const EQUAL_CONSTANTS: &str = "equal-constants";
const EQUAL_NODES: (&str, &str) = ("equal-nodes", "a node that repeats an earlier one gives way to it");
/// Weights that agree in their sample but differ are compared with this many earlier ones, so that time stays linear.
const MAX_LOOKALIKES: usize = 8;
/// Up to this many elements a constant may be written into each body that reads it, so sharing it between two branches
/// would gain nothing, and be done again by every run.
const SMALL_CONSTANT: usize = 16;

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct CommonSubexpressions;

impl Pass for CommonSubexpressions {
    const NAME: &'static str = "common-subexpressions";
    const DESCRIPTION: &'static str = "Merges equal weights, and nodes that compute the same thing";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::direct(EQUAL_CONSTANTS, "constants with the same bits become one"),
            Rule::direct(EQUAL_NODES.0, EQUAL_NODES.1),
        ]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        cx.keeping_facts(merge_constants)?;
        let keys = Bump::new();
        let mut seen = Seen::default();
        cx.rewrite(vec![Rule::new(EQUAL_NODES.0, EQUAL_NODES.1, |node| merge_node(node, &keys, &mut seen))])
    }
}

/// Whether one of two used values is read in a graph that holds a reader of the other.
fn share_scope(module: &Module, first: ValueId, second: ValueId) -> bool {
    let [first, second] = [first, second].map(|value| module.graph_of_use(module[value].uses()[0]));
    module.is_within(first, second) || module.is_within(second, first)
}

fn merge_constants(cx: &mut Context) -> anyhow::Result<()> {
    let module = cx.module();
    let mut distinct: FxHashMap<u64, SmallVec<[ValueId; 2]>> = FxHashMap::default();
    let mut merges = Vec::new();
    for value in module.values().filter(|&value| !module[value].uses().is_empty()) {
        let Some(tensor) = module[value].constant() else { continue };
        let lookalikes = distinct.entry(tensor.fingerprint()).or_default();
        let same = |&&other: &&ValueId| module[other].constant().is_some_and(|other| other.same_as(tensor));
        let pays = |&&other: &&ValueId| tensor.len() > SMALL_CONSTANT || share_scope(module, value, other);
        match lookalikes.iter().rev().take(MAX_LOOKALIKES).filter(pays).find(same) {
            Some(&first) => merges.push((value, first)),
            None => lookalikes.push(value),
        }
    }
    for (value, first) in merges {
        if cx.permit(EQUAL_CONSTANTS, |module| module.describe_value(value)) {
            cx.module_mut().replace_uses(value, first)?;
        }
    }
    Ok(())
}

/// The latest node with a hash of operator and attributes, and with these inputs.
type Seen<'a> = FxHashMap<(u64, &'a [Option<ValueId>]), NodeId>;

fn ordered_inputs(node: NodeRef) -> SmallVec<[Option<ValueId>; 4]> {
    let mut inputs = SmallVec::from_slice(node.node().inputs());
    // Three floats add up differently in another order.
    if inputs.len() == 2 && inputs[0] > inputs[1] && node.is(Traits::COMMUTATIVE) {
        inputs.swap(0, 1);
    }
    inputs
}

fn merge_node<'a>(node: NodeRef, keys: &'a Bump, seen: &mut Seen<'a>) -> Option<Patch> {
    let (view, own) = (node.view(), node.node());
    // A repeated node shares each of its inputs with the one it repeats.
    if node.inputs().any(|input| input.use_count() == 1) || own.bodies().next().is_some() {
        return None;
    }
    let inputs = &*keys.alloc_slice_copy(&ordered_inputs(node));
    let key = (FxBuildHasher.hash_one((own.kind(), own.attributes(), own.outputs().len())), inputs);
    let repeats = |earlier: &NodeRef| {
        let other = earlier.node();
        let covers = |(own, other): (&Option<ValueId>, &Option<ValueId>)| match (own, other) {
            (Some(_), &Some(other)) => view.module().is_visible(other, Position::Before(node.id())),
            (own, other) => own.is_none() && other.is_none(),
        };
        (other.op(), other.attributes(), other.outputs().len()) == (own.op(), own.attributes(), own.outputs().len())
            && *ordered_inputs(*earlier) == *inputs
            && own.outputs().iter().zip(other.outputs()).all(covers)
    };
    let Some(earlier) = seen.get(&key).map(|&earlier| view.node(earlier)).filter(repeats) else {
        seen.insert(key, node.id());
        return None;
    };
    node.require(node.is_deterministic(), "it is random or unknown")?;
    node.require(!node.is(Traits::QUANTIZATION), "runtimes want a quantize/dequantize pair for each user")?;
    Patch::new(node).finish_all(node, earlier.node().outputs().to_vec())
}
