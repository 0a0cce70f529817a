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
    let nodes = view.module().walk(view.module().main());
    nodes.into_iter().filter_map(|node| pattern_at(view.node(node))).flatten().collect()
}

fn pattern_at(node: NodeRef) -> Option<Vec<NodeId>> {
    match node.kind() {
        "Erf" | "Tanh" => Some(find_gelu(node)?.nodes),
        "Sigmoid" => Some(find_swish(node)?.0.nodes),
        "Sqrt" => Some(Norm::around(node)?.nodes),
        "MatMul" if node.inputs().all(|input| input.producer().is_some() && input.constant().is_none()) => {
            let scale = node.follower().filter(|scale| matches!(scale.kind(), "Mul" | "Div"))?;
            with_scalar(scale).map(|_| vec![scale.id()])
        }
        "MatMulInteger" | "ConvInteger" => {
            let rescale = node.follower()?.follower().filter(|rescale| rescale.kind() == "Mul")?;
            let scales = rescale.inputs().filter_map(|input| input.made_by("Mul"));
            let has_bias = |add: &NodeRef| add.kind() == "Add" && add.inputs().any(|input| input.stored().is_some());
            Some(scales.chain([rescale]).chain(rescale.follower().filter(has_bias)).map(NodeRef::id).collect())
        }
        _ => None,
    }
}
