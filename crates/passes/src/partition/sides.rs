//! Which nodes go to the fallback side, and why. Some reasons show only once the nodes are placed.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use surgec_analysis::{Meter, NodeRef, Refusal, RefusalKind, SizeFlow, Target, Traits, View};
use surgec_ir::{NodeId, SideTable};

use super::dag::Dag;
use super::fewest::fewest_parts;
use super::islands::islands;
use super::placement::{Placement, Side};

/// Each round of placing can uncover new cuts to avoid. After these, all that could ever be one is avoided.
const ROUNDS: usize = 4;

/// What a supported island must have to stay with the target.
#[derive(Clone, Copy)]
pub(super) struct Worth {
    pub(super) nodes: usize,
    pub(super) flops_per_byte: f64,
}

pub(super) struct SideAssignment<'a> {
    view: View<'a>,
    pub(super) nodes: Vec<NodeId>,
    position: SideTable<NodeId, usize>,
    sides: Vec<Side>,
    /// By position, for each node on the fallback side.
    pub(super) reasons: BTreeMap<usize, String>,
    sizes: Option<SizeFlow<'a>>,
    /// Whether what enters or leaves a supported part must have a known rank and type.
    needs_ranks: bool,
}

impl<'a> SideAssignment<'a> {
    /// The sides that a target gives. A supported node of a `neutral` operator may be on either.
    pub(super) fn new(view: View<'a>, target: &Target, neutral: &[String]) -> Self {
        let module = view.module();
        let nodes: Vec<NodeId> = module.nodes(module.main()).collect();
        let mut position = SideTable::default();
        for (index, &node) in nodes.iter().enumerate() {
            position[node] = index;
        }
        let neutral: FxHashSet<&str> = neutral.iter().map(String::as_str).collect();
        let side = |&node: &NodeId| if neutral.contains(module[node].kind()) { Side::Either } else { Side::Target };
        let sizes = target.needs_integer_sizes().then(|| SizeFlow::of(view));
        let mut this = Self {
            view,
            sides: nodes.iter().map(side).collect(),
            nodes,
            position,
            reasons: BTreeMap::new(),
            sizes,
            needs_ranks: target.needs_ranked_inputs(),
        };
        let refused = target.refused_nodes(view).into_iter();
        this.refuse(refused.flat_map(|(node, refusals)| refusals.into_iter().map(move |each| (node, each))).collect());
        if let Some(opset) = target.model_refusals(view).iter().find(|refusal| refusal.kind == RefusalKind::Opset) {
            (0..this.nodes.len()).for_each(|index| this.send_back(index, opset.reason.clone()));
        }
        this.hold_back_untyped();
        this
    }

    fn send_back(&mut self, index: usize, reason: String) {
        self.sides[index] = Side::Fallback;
        self.reasons.entry(index).or_insert(reason);
    }

    fn refuse(&mut self, refusals: Vec<(NodeId, Refusal)>) {
        // The light steps on the way to such a size may join it, so that they do not need a part of their own.
        let makes_size = refusals.iter().filter(|(_, refusal)| refusal.kind == RefusalKind::FloatSize);
        let sources =
            self.sizes.iter().flat_map(|sizes| sizes.float_sources(makes_size.clone().map(|(node, _)| *node)));
        for source in sources.map(|node| self.view.node(node)).filter(|&node| is_light(node)) {
            let side = &mut self.sides[self.position[source.id()]];
            *side = if *side == Side::Target { Side::Either } else { *side };
        }
        for (node, refusal) in refusals {
            let reason = match refusal.node.filter(|&inner| inner != node) {
                Some(inner) => format!("it holds {}: {}", self.view.node(inner), refusal.reason),
                None => refusal.reason,
            };
            self.send_back(self.position[node], reason);
        }
    }

    /// An input of a part needs a type, so the cut comes where types are known again.
    fn hold_back_untyped(&mut self) {
        let view = self.view;
        let module = self.view.module();
        for index in 0..self.nodes.len() {
            let untyped = module.operands(self.nodes[index]).find(|&value| {
                let fact = view.value(value).fact();
                let producer = module[value].producer();
                let from_fallback = producer.is_some_and(|node| self.sides[self.position[node]] == Side::Fallback);
                from_fallback && fact.elem().is_none() && fact.container().is_none()
            });
            if let Some(value) = untyped {
                let name = module.describe_value(value);
                self.send_back(index, format!("the type of {name} is not known; declare it in `value_info`"));
            }
        }
    }

    /// Places the nodes, sending back more of them until nothing is wrong with the cuts.
    pub(super) fn place(&mut self, worth: Worth) -> Placement {
        let dag = Dag::of(self.view, &self.nodes, |value| self.sizes.as_ref().is_some_and(|s| s.may_not_enter(value)));
        for _ in 0..ROUNDS {
            let placement = fewest_parts(&dag, &self.sides);
            let before = self.reasons.len();
            self.refuse_float_sizes(|index| {
                Some(placement.part_of[index]).filter(|&part| placement.is_supported(part))
            });
            self.refuse_vague_cuts(|index| placement.part_of[index]);
            if placement.parts > 1 && self.reasons.len() == before {
                self.return_small_islands(&dag, &placement, worth);
            }
            if self.reasons.len() == before {
                return placement;
            }
        }
        self.refuse_float_sizes(|index| Some(index as u32));
        self.refuse_vague_cuts(|index| index as u32);
        fewest_parts(&dag, &self.sides)
    }

    pub(super) fn refuse_float_sizes(&mut self, part_of: impl Fn(usize) -> Option<u32>) {
        let breaches = self.sizes.iter().flat_map(|sizes| sizes.breaches(|node| part_of(self.position[node])));
        self.refuse(breaches.collect());
    }

    /// Sends back the nodes on both ends of each value that crosses a cut although its rank or type is not known.
    fn refuse_vague_cuts(&mut self, part_of: impl Fn(usize) -> u32) {
        let view = self.view;
        let module = self.view.module();
        if !self.needs_ranks {
            return;
        }
        for reader in 0..self.nodes.len() {
            for value in module.operands(self.nodes[reader]) {
                let fact = view.value(value).fact();
                if fact.container().is_some() || (fact.rank().is_some() && fact.elem().is_some()) {
                    continue;
                }
                let writer = module[value].producer().map(|node| self.position[node]);
                let is_outside = |index: usize| self.sides[index] == Side::Fallback;
                if writer.is_none_or(|writer| is_outside(writer) || part_of(writer) != part_of(reader)) {
                    let name = module.describe_value(value);
                    let reason = format!("the rank or type of {name} is not known, and an engine needs both");
                    for index in writer.into_iter().chain([reader]) {
                        self.send_back(index, reason.clone());
                    }
                }
            }
        }
    }

    fn return_small_islands(&mut self, dag: &Dag, placement: &Placement, worth: Worth) {
        if worth.nodes <= 1 && worth.flops_per_byte <= 0.0 {
            return;
        }
        let mut meter = Meter::new(self.view);
        for island in islands(dag, placement) {
            let flops = island.nodes.iter().map(|&index| meter.work(self.nodes[index]).flops);
            let flops: f64 = flops.map(|f| if f.cause().is_some() { f64::INFINITY } else { f.typical() as f64 }).sum();
            let reason = if island.nodes.len() < worth.nodes {
                format!("its island has fewer than {} nodes", worth.nodes)
            } else if flops < worth.flops_per_byte * island.transfers as f64 {
                format!("its island does fewer than {} operations for each byte moved", worth.flops_per_byte)
            } else {
                continue;
            };
            for index in island.nodes {
                self.send_back(index, reason.clone());
            }
        }
    }
}

fn is_light(node: NodeRef) -> bool {
    node.is(Traits::ELEMENTWISE | Traits::RESHAPES | Traits::SELECTS | Traits::REDUCTION)
        || matches!(node.kind(), "Cast" | "Clip" | "Concat")
}
