//! Finding a pattern around a root. Its nodes are matched from the last to the first, so that each is found through a
//! tensor that a later one reads.

use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits};
use surgec_ir::{AttrValue, Attributes, Function, Module, Node, NodeId, Text, Use, ValueId};

use super::literals::{attribute_matches, constant_matches};

const MAX_NODES: usize = 256;
/// Each commutative node doubles the ways to try, so the nodes tried for one root are limited.
const MAX_STEPS: usize = 1 << 14;

/// A function whose inputs and attribute references are wildcards. Its last node is its root.
pub struct Pattern {
    pub(super) module: Rc<Module>,
    pub(super) function: Function,
    nodes: Vec<NodeId>,
}

/// What the parts of a pattern stand for in a model.
#[derive(Clone, Default)]
pub struct Match {
    /// From the root backwards.
    pub(super) nodes: Vec<NodeId>,
    pub(super) values: FxHashMap<ValueId, ValueId>,
    /// `None` stands for an attribute that the node leaves out.
    references: Vec<(Text, Option<AttrValue>)>,
}

impl Pattern {
    /// Checks that a function of `module` can be searched for.
    pub fn new(module: Rc<Module>, function: Function) -> Result<Self> {
        let (graph, nodes): (_, Vec<NodeId>) = (&module[function.graph], module.nodes(function.graph).collect());
        ensure!((1..=MAX_NODES).contains(&nodes.len()), "a pattern must have 1 to {MAX_NODES} nodes");
        let is_read = |value: ValueId| module[value].uses().iter().any(|site| matches!(site, Use::Node(..)));
        for &node in &nodes {
            let (shown, mut outputs) = (module.describe_node(node), module[node].outputs().iter().flatten());
            ensure!(module[node].bodies().next().is_none(), "{shown} has a body, which a pattern cannot");
            let is_root = Some(&node) == nodes.last();
            ensure!(is_root || outputs.any(|&output| is_read(output)), "{shown} does not lead to the last node");
            ensure!(!module.is_unused(node), "{shown} computes no output of the pattern");
        }
        if let Some(input) = graph.inputs().iter().find(|input| !is_read(input.value)) {
            bail!("no node reads the input {}", module.describe_value(input.value));
        }
        if let Some(output) = graph.outputs().iter().find(|output| module[output.value()].producer().is_none()) {
            bail!("no node computes the output `{}`", output.name);
        }
        Ok(Self { module, function, nodes })
    }

    /// The operator of the root.
    pub fn root_kind(&self) -> &str {
        self.module[self.nodes[self.nodes.len() - 1]].kind()
    }

    /// The match whose last node is `root`, if nothing outside it reads a tensor that the pattern keeps to itself.
    pub fn match_at(&self, root: NodeRef) -> Option<Match> {
        self.extend(Match::default(), root, &mut { MAX_STEPS })
    }

    fn extend(&self, mut found: Match, root: NodeRef, steps: &mut usize) -> Option<Match> {
        let Some(&wanted) = self.nodes.iter().rev().nth(found.nodes.len()) else {
            root.require(self.is_unshared(&found, root), "a tensor inside the match has another reader")?;
            return Some(found);
        };
        *steps = steps.checked_sub(1).or_else(|| root.decline("there are too many ways to try"))?;
        let wanted = &self.module[wanted];
        let node = match wanted.outputs().iter().flatten().find_map(|output| found.values.get(output)) {
            Some(&value) => root.view().value(value).producer()?,
            None => root,
        };
        let arity = |node: &Node| node.inputs().iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if node.node().op() != wanted.op() {
            return None;
        }
        node.require(node.node().graph() == root.node().graph(), "it is in another graph than the pattern's end")?;
        node.require(arity(wanted) == arity(node.node()), "it has other inputs than the pattern")?;
        for (index, output) in wanted.outputs().iter().enumerate() {
            output.map_or(Some(()), |output| found.bind(output, node.node().output(index)?))?;
        }
        found.bind_attributes(wanted, node)?;
        found.nodes.push(node.id());
        let swaps = arity(wanted) == 2 && node.is(Traits::COMMUTATIVE) && node.input(0) != node.input(1);
        let other = swaps.then(|| found.clone());
        let mut attempt = |mut found: Match, flip: usize| {
            for index in 0..arity(wanted) {
                let (wanted, got) = match (wanted.input(index), node.input(index ^ flip)) {
                    (None, None) => continue,
                    (wanted, got) => wanted.zip(got)?,
                };
                match self.module[wanted].constant() {
                    Some(tensor) => {
                        node.require(constant_matches(tensor, node, got), "an operand is not the pattern's constant")?;
                        found.values.insert(wanted, got.id());
                    }
                    None => found.bind(wanted, got.id())?,
                }
            }
            self.extend(found, root, steps)
        };
        attempt(found, 0).or_else(|| attempt(other?, 1))
    }

    fn is_unshared(&self, found: &Match, root: NodeRef) -> bool {
        let (module, shown) = (root.view().module(), self.outputs(found));
        let outputs = found.nodes.iter().flat_map(|&node| module[node].outputs().iter().flatten());
        let mut uses = outputs.filter(|output| !shown.contains(output)).flat_map(|&output| module[output].uses());
        uses.all(|site| matches!(site, Use::Node(user, _) if found.nodes.contains(user)))
    }

    /// The model's values that the pattern's outputs stand for.
    pub(super) fn outputs(&self, found: &Match) -> Vec<ValueId> {
        self.module[self.function.graph].outputs().iter().map(|output| found.values[&output.value()]).collect()
    }

    /// Each name of a tensor in the pattern, with the model's value.
    pub fn tensors(&self, found: &Match) -> std::collections::BTreeMap<Text, ValueId> {
        found.values.iter().map(|(&own, &value)| (self.module[own].name().clone(), value)).collect()
    }

    /// What each attribute reference stands for: the node's attribute, or else the pattern's default.
    pub fn arguments(&self, found: &Match) -> Attributes {
        let mut given = Attributes::default();
        for (name, value) in &found.references {
            value.iter().for_each(|value| given.set(name, value.clone()));
        }
        self.function.arguments(&given)
    }
}

impl Match {
    /// The model's nodes, in the order of the pattern's.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().rev().copied()
    }

    fn bind(&mut self, wanted: ValueId, got: ValueId) -> Option<()> {
        (*self.values.entry(wanted).or_insert(got) == got).then_some(())
    }

    /// An attribute that the pattern does not mention may change what the node computes, so it is a mismatch.
    fn bind_attributes(&mut self, wanted: &Node, node: NodeRef) -> Option<()> {
        if let Some(extra) = node.all_attrs().iter().find(|own| wanted.attr(&own.name.to_str()).is_none()) {
            return node.decline(&format!("the pattern does not mention its attribute `{}`", extra.name));
        }
        node.require(node.bodies().next().is_none(), "it has a body")?;
        for attribute in wanted.all_attrs() {
            let got = node.attr(&attribute.name.to_str());
            let matches = match &attribute.value {
                AttrValue::Reference { name, .. } => match self.references.iter().find(|(own, _)| own == name) {
                    Some((_, bound)) => bound.as_ref() == got,
                    None => {
                        self.references.push((name.clone(), got.cloned()));
                        true
                    }
                },
                literal => got.is_some_and(|got| attribute_matches(literal, got)),
            };
            if !matches {
                return node.decline(&format!("its attribute `{}` is not the pattern's", attribute.name));
            }
        }
        Some(())
    }
}
