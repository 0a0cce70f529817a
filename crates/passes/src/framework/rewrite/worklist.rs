//! The worklist: tries rules on nodes in order, commits their patches, and queues what that may affect.

use std::ops::Range;

use anyhow::Context as _;
use smallvec::SmallVec;
use surgec_analysis::{Facts, Operators, View};
use surgec_ir::{Module, NodeId, SideTable, Use, ValueId};

use super::apply::{Staged, continue_node};
use super::example::Begun;
use super::guard::Guard;
use super::int8_pairs::exposes_int8_pair;
use super::patch::Patch;
use super::revision::revised;
use super::rule::Rule;
use super::tally::Tally;
use crate::framework::effect::Effect;

/// Rules that undo each other would never end, so a pass may make this many rewrites for each node, and some more.
const REWRITES_PER_NODE: usize = 32;
const SPARE_REWRITES: usize = 100_000;
/// When a value is down to this many uses, a pattern that needs it unshared may match.
const FEW_USES: usize = 3;

#[derive(Clone, Copy, Default)]
struct Mark {
    queued: bool,
    /// More may be known of its inputs than when it was inferred.
    stale: bool,
}

pub(crate) struct Rewriter<'a> {
    module: &'a mut Module,
    facts: &'a mut Facts,
    operators: &'a Operators,
    protected: &'a [NodeId],
    tally: Tally<'a>,
    keeps_types: bool,
    /// A pass that gives up accuracy on purpose has none.
    guard: Option<Guard>,
    /// The next node is the last.
    pending: Vec<NodeId>,
    marks: SideTable<NodeId, Mark>,
    /// By the number of an operator, where `rooted` lists the rules that it roots.
    rules_by_root: SideTable<usize, Option<Range<usize>>>,
    rooted: Vec<usize>,
}

impl<'a> Rewriter<'a> {
    pub(crate) fn new(
        module: &'a mut Module,
        facts: &'a mut Facts,
        operators: &'a Operators,
        protected: &'a [NodeId],
        tally: Tally<'a>,
        effect: Effect,
    ) -> Self {
        let keeps_types = effect != Effect::Meaning;
        let guard = (effect < Effect::Lossy).then(Guard::default);
        let (pending, marks, rules_by_root, rooted) = Default::default();
        Self { module, facts, operators, protected, tally, keeps_types, guard, pending, marks, rules_by_root, rooted }
    }

    pub(crate) fn run(mut self, rules: &mut [Rule]) -> anyhow::Result<()> {
        self.module.walk(self.module.main()).into_iter().rev().for_each(|node| self.queue(node));
        let mut budget = SPARE_REWRITES + REWRITES_PER_NODE * self.module.node_count();
        while let Some(node) = self.pending.pop().filter(|_| !self.tally.is_spent()) {
            let mark = std::mem::take(&mut self.marks[node]);
            if (!mark.stale && self.rules_for(node, rules).is_empty()) || self.module[node].is_removed() {
                continue;
            }
            if mark.stale && self.facts.update(self.module, self.operators, node) {
                let outputs: Vec<ValueId> = self.module[node].outputs().iter().flatten().copied().collect();
                outputs.into_iter().for_each(|output| self.queue_users(output, true));
            }
            if let Some(rule) = self.visit(node, rules)? {
                budget -= 1;
                if budget == 0 {
                    tracing::warn!(
                        "the budget of rewrites is spent, last by `{rule}`; the model is right, but not final"
                    );
                    break;
                }
            }
        }
        Ok(())
    }

    fn queue(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.marks[node].queued, true) {
            self.pending.push(node);
        }
    }

    fn queue_users(&mut self, value: ValueId, stale: bool) {
        for index in 0..self.module[value].uses().len() {
            if let Use::Node(user, _) = self.module[value].uses()[index] {
                self.marks[user].stale |= stale;
                self.queue(user);
            }
        }
    }

    fn rules_for(&mut self, node: NodeId, rules: &[Rule]) -> Range<usize> {
        self.rules_by_root[self.module.op_number(node)].clone().unwrap_or_else(|| self.list_rules(node, rules))
    }

    #[cold]
    fn list_rules(&mut self, node: NodeId, rules: &[Rule]) -> Range<usize> {
        let op = self.module[node].op();
        let operator = self.operators.of(self.module, node).map(|(operator, _)| operator);
        // A standard name without its standard meaning, as in too old an opset, must not be taken for it.
        let kind = if operator.is_none() && self.operators.get(op.kind()).is_some() { "" } else { op.kind() };
        let start = self.rooted.len();
        self.rooted.extend((0..rules.len()).filter(|&index| rules[index].is_rooted_at(kind, operator)));
        self.rules_by_root[op.number()].insert(start..self.rooted.len()).clone()
    }

    /// Applies the first rule that fires on a node, and gives its name.
    fn visit(&mut self, node: NodeId, rules: &mut [Rule]) -> anyhow::Result<Option<&'static str>> {
        if !self.view().node(node).is_rewritable() {
            return Ok(None);
        }
        for place in self.rules_for(node, rules) {
            let (index, root) = (self.rooted[place], self.view().node(node));
            let (name, apply) = (rules[index].name(), &mut rules[index].apply);
            let patch = tracing::trace_span!("rule", name).in_scope(|| apply.as_mut()?(root));
            let Some(patch) = patch.filter(|_| !self.module.is_unused(node)) else { continue };
            let applied = self.apply(&rules[index], patch);
            if applied.with_context(|| format!("the rule `{name}` at {}", self.module.describe_node(node)))? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn view(&self) -> View<'_> {
        View::new(self.module, self.facts, self.operators).protecting(self.protected)
    }

    fn is_protected(&self, node: NodeId) -> bool {
        self.protected.binary_search(&node).is_ok()
    }

    /// A node of the patch that the rule must not add.
    fn refused_node(&self, rule: &Rule, root: NodeId, staged: &Staged) -> Option<NodeId> {
        let view = self.view();
        let mut new = staged.nodes.iter().copied();
        // Inlining only moves nodes.
        if staged.inlines {
            return None;
        }
        if let Some(admit) = &rule.admit {
            return new.find(|&node| !admit(view.node(node)));
        }
        // A pass that changes the meaning knows what it wants.
        let target = self.tally.settings.target.as_ref().filter(|_| self.keeps_types)?;
        let refused =
            new.find(|&node| view.node(node).operator().is_some() && !target.own_refusals(view.node(node)).is_empty())?;
        let mut replaced = staged.replacements.iter().filter_map(|&(old, _)| self.module[old].producer()).chain([root]);
        replaced.all(|node| target.own_refusals(view.node(node)).is_empty()).then_some(refused)
    }

    /// A node of the patch whose operator the target builds worse. A rule may still move such a node, or repair with one.
    fn discouraged_node(&self, rule: &Rule, root: NodeId, staged: &Staged) -> Option<NodeId> {
        let is_optional = self.keeps_types && rule.admit.is_none() && !staged.inlines;
        let target = self.tally.settings.target.as_ref().filter(|_| is_optional)?;
        let is_discouraged = |node: NodeId| target.discourages(self.module[node].kind());
        let added = staged.nodes.iter().copied().find(|&node| is_discouraged(node))?;
        let operands = self.module.operands(root).chain(staged.replacements.iter().map(|&(old, _)| old));
        let mut nearby = operands.filter_map(|value| self.module[value].producer()).chain([root]);
        (!nearby.any(is_discouraged)).then_some(added)
    }

    /// Why a patch that is well formed must not be applied.
    fn objection(&mut self, rule: &Rule, root: NodeId, staged: &Staged) -> Option<String> {
        if let Some(node) = self.refused_node(rule, root, staged) {
            return Some(format!("the target would refuse its {}", self.module[node].op()));
        }
        if let Some(node) = self.discouraged_node(rule, root, staged) {
            return Some(format!("the target would build its {} worse", self.module[node].op()));
        }
        if staged.copies_container(self.module, self.facts) {
            return Some("no Identity could copy it to an output".into());
        }
        let is_optional = self.keeps_types && rule.admit.is_none() && !staged.inlines;
        if is_optional && exposes_int8_pair(self.view(), staged) {
            return Some("ONNX Runtime would fail to load the int8 pair that it adds behind the reader".into());
        }
        let guard = self.guard.as_mut().filter(|_| rule.is_guarded())?;
        guard.objection(View::new(self.module, self.facts, self.operators), staged).map(String::from)
    }

    fn apply(&mut self, own: &Rule, patch: Patch) -> anyhow::Result<bool> {
        let (rule, root, module, revision) = (own.name(), patch.root, &*self.module, self.module.revision());
        let mut replaced = patch.replacements.iter().map(|&(old, _)| &module[old]);
        let touches_protected = replaced.clone().filter_map(|old| old.producer()).any(|node| self.is_protected(node));
        if touches_protected || replaced.all(|old| old.uses().is_empty()) {
            return Ok(false);
        }
        if patch.shares_a_body() {
            tracing::debug!("dropped a patch of {rule} at {}: it would share a body", module.describe_node(root));
            return Ok(false);
        }
        let staged = Staged::new(self.module, patch)?;
        staged.infer(self.module, self.facts, self.operators);
        if let Some(flaw) = staged.flaw(self.module, self.facts, self.keeps_types) {
            tracing::debug!("dropped a patch of {rule} at {}: {flaw}", self.module.describe_node(root));
            self.module.take_back(&staged.nodes, revision)?;
            return Ok(false);
        }
        if let Some(objection) = self.objection(own, root, &staged) {
            tracing::trace!("{rule} declined at {}: {objection}", self.module.describe_node(root));
            self.module.take_back(&staged.nodes, revision)?;
            return Ok(false);
        }
        self.tally.count(rule, || self.module.describe_node(root));
        self.tally.locate(rule, self.module[root].graph());
        staged.claims.credits.iter().for_each(|&rule| self.tally.credit(rule));
        if let Some(guard) = &mut self.guard {
            guard.note(View::new(self.module, self.facts, self.operators), &staged);
        }
        let collector = self.tally.outcome.collector.as_ref();
        let example = collector.and_then(|collector| Begun::new(collector, rule, root, &staged, self.view()));
        let mut changed = staged.claims.changed.clone();
        changed.sort_unstable();
        changed.dedup();
        for value in changed {
            self.module.rename_value(value, revised(self.module[value].name()));
        }
        for &(old, new) in &staged.replacements {
            self.redirect(&staged, old, new)?;
        }
        let producers = staged.replacements.iter().filter_map(|&(old, _)| self.module[old].producer());
        self.sweep(staged.nodes.iter().copied().chain(producers).collect())?;
        if let Some((example, collector)) = example.zip(self.tally.outcome.collector.as_mut()) {
            example.finish(collector, &staged, View::new(self.module, self.facts, self.operators));
        }
        for &node in staged.nodes.iter().rev() {
            let inner: Vec<NodeId> = self.module[node].bodies().flat_map(|body| self.module.walk(body)).collect();
            inner.into_iter().rev().chain([node]).for_each(|node| self.queue(node));
        }
        Ok(true)
    }

    fn redirect(&mut self, staged: &Staged, old: ValueId, new: ValueId) -> anyhow::Result<()> {
        let defined_here = staged.defines(self.module, new);
        if defined_here && self.module[new].uses().is_empty() {
            if !self.module[old].name().is_empty() {
                self.module.rename_value(new, self.module[old].name().clone());
            }
            if let (Some(old), Some(new)) = (self.module[old].producer(), self.module[new].producer())
                && self.module[new].name().is_empty()
            {
                continue_node(self.module, old, new);
            }
        }
        if defined_here && self.keeps_types {
            self.facts.inherit(old, new);
        }
        self.queue_users(old, self.facts[old] != self.facts[new]);
        // The patch's own nodes may read the old value, as when a Cast is put behind it.
        let first = staged.nodes.first();
        let is_own = |site: &Use| matches!(site, Use::Node(user, _) if first.is_some_and(|first| user >= first));
        if self.module[old].uses().iter().any(is_own) {
            let others: Vec<Use> = self.module[old].uses().iter().copied().filter(|site| !is_own(site)).collect();
            return Ok(others.into_iter().try_for_each(|site| self.module.set_use(site, new))?);
        }
        Ok(self.module.replace_uses(old, new)?)
    }

    /// Removes those of the nodes that are dead, and then what only they read.
    fn sweep(&mut self, mut suspects: Vec<NodeId>) -> anyhow::Result<()> {
        while let Some(node) = suspects.pop() {
            if self.module[node].is_removed() || !self.module.is_unused(node) || self.is_protected(node) {
                continue;
            }
            let operands: SmallVec<[ValueId; 8]> = self.module.operands(node).collect();
            self.module.remove_node(node)?;
            for operand in operands {
                match self.module[operand].uses().len() {
                    0 => suspects.extend(self.module[operand].producer()),
                    1..=FEW_USES => self.queue_users(operand, false),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
