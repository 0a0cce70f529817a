//! The patterns that runtimes fuse by themselves, and that other rules must therefore leave whole.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use surgec_analysis::{NodeRef, View};
use surgec_ir::NodeId;

use super::gates::{find_gelu, find_swish};
use super::norms::Norm;
use super::operands::with_scalar;
use crate::framework::Patch;

/// The arithmetic of every GELU, Swish, normalization, scaled attention product and rescaled integer product.
/// It is searched for when first asked, so a rule asks before it changes anything.
#[derive(Clone, Default)]
pub(crate) struct RuntimePatterns(Rc<OnceCell<FxHashSet<NodeId>>>);

impl RuntimePatterns {
    pub(crate) fn contains(&self, node: NodeRef) -> bool {
        self.0.get_or_init(|| search(node.view())).contains(&node.id())
    }

    /// A rule that is given these patterns.
    pub(crate) fn bind(&self, rule: fn(NodeRef, &Self) -> Option<Patch>) -> impl Fn(NodeRef) -> Option<Patch> + use<> {
        let patterns = self.clone();
        move |node| rule(node, &patterns)
    }

    /// Goes on unless the node is part of a pattern.
    pub(crate) fn spare(&self, node: NodeRef) -> Option<()> {
        node.require(!self.contains(node), "it is part of a pattern that runtimes fuse")
    }
}

fn search(view: View) -> FxHashSet<NodeId> {
    let anchors = view.module().walk_only(|op| finder(op.kind()).is_some()).into_iter().map(|node| view.node(node));
    anchors.filter_map(|node| finder(node.kind())?(node)).flatten().collect()
}

type Finder = fn(NodeRef) -> Option<Vec<NodeId>>;

/// What finds the pattern around a node of this operator.
fn finder(kind: &str) -> Option<Finder> {
    Some(match kind {
        "Erf" | "Tanh" => |node| Some(find_gelu(node)?.nodes),
        "Sigmoid" => |node| Some(find_swish(node)?.0.nodes),
        "Sqrt" => |node| Some(Norm::around(node)?.nodes),
        "MatMul" => attention_scale,
        "MatMulInteger" | "ConvInteger" => integer_rescale,
        _ => return None,
    })
}

fn attention_scale(product: NodeRef) -> Option<Vec<NodeId>> {
    let of_activations = product.inputs().all(|input| input.producer().is_some() && input.constant().is_none());
    let scale = product.follower().filter(|scale| of_activations && matches!(scale.kind(), "Mul" | "Div"))?;
    with_scalar(scale).map(|_| vec![scale.id()])
}

fn integer_rescale(product: NodeRef) -> Option<Vec<NodeId>> {
    let rescale = product.follower()?.follower().filter(|rescale| rescale.kind() == "Mul")?;
    let scales = rescale.inputs().filter_map(|input| input.made_by("Mul"));
    let has_bias = |add: &NodeRef| add.kind() == "Add" && add.inputs().any(|input| input.stored().is_some());
    Some(scales.chain([rescale]).chain(rescale.follower().filter(has_bias)).map(NodeRef::id).collect())
}
