//! Which bodies the samples have reached.

use rustc_hash::FxHashSet;
use serde::Serialize;
use surgec_ir::{AttrValue, GraphId, Module, NodeId, Owner};

use crate::evaluate::observer::Observer;
use crate::evaluate::session::Session;
use crate::fact::Datum;
use crate::infer::Facts;

/// A body of the reference that was not compared.
#[derive(Clone, Debug, Serialize)]
pub struct UnreachedBody {
    #[serde(skip)]
    graph: GraphId,
    /// Such as "the else_branch of If `name`".
    pub(super) body: String,
    /// The rules and passes that changed it.
    pub(super) rewrites: Vec<String>,
}

impl UnreachedBody {
    /// The body in the reference.
    pub fn graph(&self) -> GraphId {
        self.graph
    }

    /// Names the rules and passes that changed the body.
    pub fn set_rewrites(&mut self, rewrites: Vec<String>) {
        self.rewrites = rewrites;
    }
}

#[derive(Default)]
pub(super) struct BodyCoverage {
    entered: FxHashSet<GraphId>,
    has_bodies: bool,
}

impl Observer for BodyCoverage {
    fn graph(&mut self, _: &Module, graph: GraphId) {
        self.entered.insert(graph);
    }

    fn node(&mut self, module: &Module, node: NodeId, _: &[Option<Datum>], _: &[Datum]) {
        self.has_bodies |= module[node].bodies().next().is_some();
    }
}

impl BodyCoverage {
    pub(super) fn merge(&mut self, other: Self) {
        self.entered.extend(other.entered);
        self.has_bodies |= other.has_bodies;
    }

    pub(super) fn enter(&mut self, graphs: &[GraphId]) {
        self.entered.extend(graphs);
    }

    pub(super) fn has_bodies(&self) -> bool {
        self.has_bodies
    }

    /// The bodies that did not run although their nodes did, without those that inference shows can never run.
    fn missed(&self, reference: &Session) -> Vec<GraphId> {
        let module = reference.module();
        let nodes = self.entered.iter().flat_map(|&graph| module.nodes(graph));
        let mut missed: Vec<GraphId> =
            nodes.flat_map(|node| module[node].bodies()).filter(|body| !self.entered.contains(body)).collect();
        if !missed.is_empty() {
            let facts = Facts::infer(module, reference.operators());
            missed.retain(|&body| !is_dead_branch(module, &facts, body));
            missed.sort_unstable();
        }
        missed
    }

    /// The missed bodies, with all those inside them.
    pub(super) fn untaken_branches(&self, reference: &Session) -> FxHashSet<GraphId> {
        self.missed(reference).into_iter().flat_map(|body| reference.module().graphs_in(body)).collect()
    }

    pub(super) fn unreached(&self, reference: &Session) -> Vec<UnreachedBody> {
        let module = reference.module();
        let described = self.missed(reference).into_iter().filter_map(|graph| {
            let (node, attribute) = holder(module, graph)?;
            let body = format!("the {attribute} of {}", module.describe_node(node));
            Some(UnreachedBody { graph, body, rewrites: Vec::new() })
        });
        described.collect()
    }
}

/// The node that has a body, and the name of that attribute.
pub(super) fn holder(module: &Module, body: GraphId) -> Option<(NodeId, String)> {
    let Owner::Node(node) = module[body].owner() else { return None };
    let mut attributes = module[node].all_attrs().iter();
    let attribute = attributes.find(|attribute| matches!(attribute.value, AttrValue::Graph(own) if own == body));
    Some((node, attribute.map_or("body".into(), |attribute| attribute.name.to_string())))
}

fn is_dead_branch(module: &Module, facts: &Facts, body: GraphId) -> bool {
    let Some((node, attribute)) = holder(module, body).filter(|(node, _)| module[*node].kind() == "If") else {
        return false;
    };
    let condition = module[node].input(0).and_then(|condition| facts[condition].ints());
    condition.is_some_and(|condition| (condition == [0]) == (attribute == "then_branch"))
}
