//! The first half of applying a patch: its nodes go into the graph, where nothing reads them yet.

use anyhow::ensure;
use rustc_hash::FxHashSet;
use surgec_analysis::{Container, Fact, Facts, Operators};
use surgec_ir::{Module, NewNode, NodeId, Position, Text, Use, ValueId};

use super::operand::{Operand, Slot};
use super::patch::{Claims, Patch, PatchStep, Planned};

const GAP: &str = "an operand that is left out cannot replace a value";

/// A patch whose nodes are in the graph.
#[derive(Default)]
pub(super) struct Staged {
    pub(super) nodes: Vec<NodeId>,
    /// Old values, each with the one that stands in for it.
    pub(super) replacements: Vec<(ValueId, ValueId)>,
    pub(super) claims: Claims,
    /// Whether it copies a body or a function.
    pub(super) inlines: bool,
    /// Whether an operand that is left out stands in for a value in use, as when a call omits what its function returns.
    has_gap: bool,
    constants: Vec<ValueId>,
    results: Vec<Option<ValueId>>,
}

impl Staged {
    pub(super) fn new(module: &mut Module, patch: Patch) -> anyhow::Result<Self> {
        let mut staged = Self { claims: patch.claims, ..Self::default() };
        for (name, tensor) in patch.constants.0 {
            staged.constants.push(module.add_constant(name, tensor));
        }
        for step in patch.steps {
            let at = staged.nodes.last().map_or(patch.at, |&last| Position::After(last));
            staged.add(module, at, step)?;
        }
        for (old, new) in patch.replacements {
            let Some(new) = staged.value(new) else {
                staged.has_gap |= !module[old].uses().is_empty();
                continue;
            };
            ensure!(old != new, "{} replaces itself", module.describe_value(old));
            staged.replacements.push((old, new));
        }
        Ok(staged)
    }

    pub(super) fn infer(&self, module: &Module, facts: &mut Facts, operators: &Operators) {
        self.constants.iter().for_each(|&constant| facts.note_constant(module, constant));
        for &node in &self.nodes {
            facts.update(module, operators, node);
        }
    }

    fn value(&self, operand: Operand) -> Option<ValueId> {
        match operand.0 {
            Slot::Existing(value) => Some(value),
            Slot::Constant(index) => self.constants.get(index).copied(),
            Slot::Result(index) => *self.results.get(index)?,
            Slot::Absent => None,
        }
    }

    fn add(&mut self, module: &mut Module, at: Position, step: PatchStep) -> anyhow::Result<()> {
        match step {
            PatchStep::Node(Planned { op, inputs, attributes, outputs, like }) => {
                let new = NewNode::new(op, inputs.into_iter().map(|input| self.value(input)))
                    .attributes(attributes)
                    .named_outputs(outputs.into_iter().map(|wanted| wanted.then(Text::default)));
                let node = module.add_node(at, new)?;
                like.into_iter().for_each(|like| continue_node(module, like, node));
                self.results.extend(module[node].outputs());
                self.nodes.push(node);
            }
            PatchStep::Inline { fragment, inputs, outputs } => {
                self.inlines = true;
                let mut renaming = inputs.into_iter().map(|(formal, actual)| (formal, self.value(actual))).collect();
                self.nodes.extend(module.splice(at, &fragment, &mut renaming)?);
                self.results
                    .extend(outputs.iter().map(|output| renaming.get(output).copied().unwrap_or(Some(*output))));
            }
        }
        Ok(())
    }

    /// Whether the patch defines a value. Ids only rise, so that is one comparison.
    pub(super) fn defines(&self, module: &Module, value: ValueId) -> bool {
        match module[value].producer() {
            Some(producer) => self.nodes.iter().take(1).any(|&first| producer >= first),
            None => self.constants.first().is_some_and(|&first| value >= first),
        }
    }

    /// Whether a graph would return a container that it can only copy to that output with an Identity, which the opset
    /// does not define for it.
    pub(super) fn copies_container(&self, module: &Module, facts: &Facts) -> bool {
        let returned_by = |value: ValueId| {
            module[value]
                .uses()
                .iter()
                .filter_map(|site| if let Use::Output(graph, _) = *site { Some(graph) } else { None })
        };
        let mut returned = FxHashSet::default();
        let mut lacking = self.replacements.iter().filter(|&&(old, _)| !has_identity(&facts[old], module.opset()));
        lacking.any(|&(old, new)| {
            let home = module[new].producer().map(|producer| module[producer].graph());
            returned_by(old).any(|graph| Some(graph) != home)
                || (returned_by(old).next().is_some() && (returned_by(new).next().is_some() || !returned.insert(new)))
        })
    }

    /// Why the patch cannot be right, as far as inference can tell.
    pub(super) fn flaw(&self, module: &Module, facts: &Facts, keeps_types: bool) -> Option<String> {
        if self.has_gap {
            return Some(GAP.into());
        }
        let faulty = |&node: &NodeId| Some(format!("its {} cannot run: {}", module[node].op(), facts.fault(node)?));
        let changed = |&(old, new): &(ValueId, ValueId)| {
            (keeps_types && facts[old].contradicts(&facts[new]))
                .then(|| format!("it gives {}, not {}", facts[new], facts[old]))
        };
        self.nodes.iter().find_map(faulty).or_else(|| self.replacements.iter().find_map(changed))
    }
}

/// Identity takes sequences of tensors from opset 14 on, optionals from 16 on, and never a map.
fn has_identity(fact: &Fact, opset: i64) -> bool {
    match fact.container() {
        None => true,
        Some(Container::Sequence { item, .. }) => opset >= 14 && item.container().is_none(),
        Some(Container::Optional { item, .. }) => opset >= 16 && has_identity(item, opset),
        Some(_) => false,
    }
}

/// Puts each patch in place of its root, unchecked. The roots must be in order.
pub(crate) fn replace_nodes(module: &mut Module, patches: Vec<Patch>) -> anyhow::Result<()> {
    // Backwards, since a patch reads values that earlier ones replace.
    for patch in patches.into_iter().rev() {
        let root = patch.root;
        let staged = Staged::new(module, patch)?;
        ensure!(!staged.has_gap, GAP);
        for (old, new) in staged.replacements {
            module.rename_value(new, module[old].name().clone());
            module.replace_uses(old, new)?;
        }
        module.remove_node(root)?;
    }
    Ok(())
}

/// Gives `new` the name and notes of `old`.
pub(super) fn continue_node(module: &mut Module, old: NodeId, new: NodeId) {
    module.rename_node(new, module[old].name().clone());
    if let Some(notes) = module[old].notes().cloned() {
        *module.node_notes_mut(new) = notes;
    }
}
