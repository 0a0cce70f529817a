//! Each symbolic value is computed once, from the cheapest source.

use std::cell::RefCell;
use std::rc::Rc;

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, Position, ValueId};

use super::recipe::RecipeSearch;
use super::sources::{Sources, symbolic_contents};
use crate::framework::{Patch, Rule};

/// How many of the nodes behind a value are counted.
const LARGEST_CONE: usize = 24;
const MOST_INPUTS: usize = 64;

pub(super) fn rules() -> Vec<Rule<'static>> {
    let sources = Rc::new(RefCell::new(Sources::default()));
    let rule = |name, summary, apply: fn(NodeRef, &Sources) -> Option<Patch>| {
        let sources = sources.clone();
        Rule::new(name, summary, move |node| {
            sources.borrow_mut().note(node);
            apply(node, &sources.borrow())
        })
    };
    vec![
        rule("equal-shape-values", "a value with the same formulas as an earlier one gives way to it", equal_values),
        rule("cheaper-shape-value", "a shape value is computed from the source that takes the fewest nodes", cheaper),
    ]
}

fn equal_values(node: NodeRef, sources: &Sources) -> Option<Patch> {
    node.outputs().filter(|output| output.use_count() > 0).find_map(|output| {
        let contents = symbolic_contents(output)?;
        let earlier = sources.equal(node, output.elem()?, output.shape()?, contents)?;
        let mut patch = Patch::new(node);
        patch.replace(output, earlier);
        Some(patch)
    })
}

/// The nodes that die with a root.
struct Cone<'a> {
    /// Each comes before those whose outputs it reads.
    nodes: Vec<NodeRef<'a>>,
    /// What they read of the rest of the graph.
    edge: Vec<ValueRef<'a>>,
}

impl<'a> Cone<'a> {
    fn behind(root: NodeRef<'a>, kept: &[ValueRef<'a>]) -> Self {
        let mut nodes = vec![root];
        let mut reads = Vec::<(ValueRef, usize)>::new();
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            next += 1;
            for input in node.inputs().take(MOST_INPUTS).filter(|input| input.constant().is_none()) {
                let at = reads.iter().position(|(value, _)| *value == input).unwrap_or_else(|| {
                    reads.push((input, 0));
                    reads.len() - 1
                });
                reads[at].1 += 1;
                let dies = reads[at].1 == input.use_count() && !kept.contains(&input) && nodes.len() < LARGEST_CONE;
                if let Some(producer) = input.producer().filter(|producer| dies && producer.node().outputs().len() == 1)
                {
                    nodes.push(producer);
                    reads.remove(at);
                }
            }
        }
        Self { nodes, edge: reads.into_iter().map(|(value, _)| value).collect() }
    }
}

fn is_earlier(first: ValueRef, second: ValueRef) -> bool {
    let module = first.view().module();
    module[second.id()].producer().is_some_and(|producer| module.is_visible(first.id(), Position::Before(producer)))
}

fn cheaper(node: NodeRef, sources: &Sources) -> Option<Patch> {
    let output =
        node.output(0).filter(|output| output.elem() == Some(ElemType::I64) && node.node().outputs().len() == 1)?;
    let entries = symbolic_contents(output)?;
    let rank = output.rank().filter(|&rank| rank <= 1)?;
    let cone = Cone::behind(node, &[]);
    let inside = cone.nodes[1..].iter().filter_map(|inner| inner.output(0));
    // A recipe that reads a value inside the cone keeps the nodes before that value alive.
    let nodes_before = |value| cone.nodes.len().saturating_sub(Cone::behind(node, &[value]).nodes.len());
    let costs: Vec<(ValueId, usize)> = inside.map(|value| (value.id(), nodes_before(value))).collect();
    let kept_alive = |value: ValueRef| costs.iter().find(|&&(own, _)| own == value.id()).map_or(0, |&(_, nodes)| nodes);
    let recipe =
        RecipeSearch { at: node, sources, tensors: &cone.edge, kept_alive: &kept_alive }.find(entries, rank == 0)?;

    let reads = recipe.reads();
    let dying = Cone::behind(node, &reads);
    // At equal cost the earlier source wins. Then all readers of a late one move away, and it dies.
    let earlier = || dying.edge.iter().any(|&old| reads.iter().all(|&new| is_earlier(new, old)));
    let spares_tensor =
        || dying.nodes.iter().flat_map(|node| node.outputs()).any(|out| out.fact().contents().is_none());
    let added = recipe.nodes();
    let removed = dying.nodes.len();
    node.require(
        added < removed || (added == removed && (earlier() || spares_tensor())),
        "no other source takes fewer nodes",
    )?;
    let mut patch = Patch::new(node);
    let result = recipe.emit(&mut patch);
    patch.finish(result)
}
