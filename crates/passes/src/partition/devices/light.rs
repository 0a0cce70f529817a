//! Nodes that compute only sizes, or only on weights. They have no say in the cuts, and go where they are needed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use surgec_analysis::{Meter, Traits, View};
use surgec_ir::{Module, NodeId, Position, SideTable, Use, ValueId};

use crate::framework::Context;
use crate::size_recipe::{Holder, SizeRecipe};

/// The name and the summary of a rule.
pub(in crate::partition) const RECOMPUTE: (&str, &str) =
    ("recompute-size", "a part reads a size from its own tensors, not from another part");
/// How many of the tensors that enter a part are searched for a size.
const MOST_HOLDERS: usize = 32;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    /// Also the nodes that are added here.
    #[default]
    Size,
    OfWeights,
    Work,
}

pub(super) struct Light {
    pub(super) kinds: SideTable<NodeId, Kind>,
    pub(super) part_of: SideTable<NodeId, u32>,
}

/// A size that one part computes anew.
pub(super) struct Recomputed {
    value: ValueId,
    recipe: SizeRecipe,
    /// The first node of the part that reads it, and all uses there.
    reader: NodeId,
    sites: Vec<Use>,
}

impl Light {
    pub(super) fn of(view: View) -> Self {
        let module = view.module();
        let meter = Meter::new(view);
        let mut kinds: SideTable<NodeId, Kind> = SideTable::default();
        for node in module.nodes(module.main()).map(|node| view.node(node)) {
            let is_weight = |value: ValueId| {
                meter.stored(value).is_some()
                    || module[value].producer().is_some_and(|own| kinds[own] == Kind::OfWeights)
            };
            let gives_sizes =
                node.is(Traits::SHAPE_ONLY) || node.outputs().all(|output| output.fact().contents().is_some());
            let is_light = node.bodies().next().is_none()
                && node.is_deterministic()
                && !node.outputs().any(|output| output.is_output());
            kinds[node.id()] = match is_light {
                true if gives_sizes => Kind::Size,
                true if module.operands(node.id()).all(is_weight) => Kind::OfWeights,
                _ => Kind::Work,
            };
        }
        Self { kinds, part_of: SideTable::default() }
    }

    /// The parts of the nodes that read a value.
    fn reading_parts(&self, module: &Module, value: ValueId, only_work: bool) -> impl Iterator<Item = u32> {
        let readers = module[value].uses().iter().filter_map(|&site| module.user_in(module.main(), site));
        readers.filter(move |&reader| !only_work || self.kinds[reader] == Kind::Work).map(|reader| self.part_of[reader])
    }

    /// Puts each size into the first part that has its operands anyway, and what only weights give into the last.
    pub(super) fn place_at_sources(&mut self, view: View) {
        let module = view.module();
        let mut homes: BTreeMap<ValueId, u32> = BTreeMap::new();
        for node in module.nodes(module.main()) {
            let mut home = |value: ValueId| match module[value].producer() {
                Some(producer) if self.kinds[producer] != Kind::OfWeights => self.part_of[producer],
                None if view.value(value).fact().contents().is_some() => 0,
                _ => *homes.entry(value).or_insert_with(|| self.reading_parts(module, value, true).min().unwrap_or(0)),
            };
            self.part_of[node] = match self.kinds[node] {
                Kind::Size => module.operands(node).map(&mut home).max().unwrap_or(0),
                Kind::OfWeights => u32::MAX,
                Kind::Work => continue,
            };
        }
    }

    /// The sizes that a part would get from another one, and can read off the tensors that enter it.
    pub(super) fn recomputations(&self, view: View) -> Vec<Recomputed> {
        let module = view.module();
        let mut entering: BTreeMap<u32, Vec<Holder>> = BTreeMap::new();
        let mut wanted = Vec::new();
        let mut seen = BTreeSet::new();
        for node in module.nodes(module.main()).filter(|&node| self.kinds[node] != Kind::OfWeights) {
            let part = self.part_of[node];
            for value in module.operands(node).filter(|&value| module[value].constant().is_none()) {
                let producer = module[value].producer();
                if producer.is_some_and(|producer| self.part_of[producer] == part) {
                    continue;
                }
                match producer.map(|producer| self.kinds[producer]) {
                    Some(Kind::Size) if seen.insert((part, value)) => wanted.push((value, node)),
                    None | Some(Kind::Work) if self.kinds[node] == Kind::Work && seen.insert((part, value)) => {
                        let holders = entering.entry(part).or_default();
                        holders.extend(Holder::of(view.value(value)).filter(|_| holders.len() < MOST_HOLDERS));
                    }
                    _ => {}
                }
            }
        }
        let recomputed = |(value, reader): (ValueId, NodeId)| {
            let part = self.part_of[reader];
            let mut holders = entering.get(&part).cloned().unwrap_or_default();
            holders.retain(|holder| module.is_visible(holder.value, Position::Before(reader)));
            let is_here =
                |site: &Use| module.user_in(module.main(), *site).is_some_and(|user| self.part_of[user] == part);
            let sites = module[value].uses().iter().copied().filter(is_here).collect();
            Some(Recomputed { value, recipe: SizeRecipe::of_fact(view.value(value).fact(), &holders)?, reader, sites })
        };
        wanted.into_iter().filter_map(recomputed).collect()
    }

    pub(super) fn apply(
        &mut self,
        cx: &mut Context,
        Recomputed { value, recipe, reader, sites }: Recomputed,
    ) -> Result<()> {
        if cx.permit(RECOMPUTE.0, |module| module.describe_value(value)) {
            let module = cx.module_mut();
            let (new, nodes) = recipe.add_to(module, reader)?;
            for node in nodes {
                self.part_of[node] = self.part_of[reader];
            }
            sites.into_iter().try_for_each(|site| module.set_use(site, new))?;
        }
        Ok(())
    }

    /// Removes the sizes that nothing reads any more.
    pub(super) fn sweep(&self, cx: &mut Context) -> Result<()> {
        let protected = cx.protected();
        let module = cx.module_mut();
        let nodes: Vec<NodeId> = module.nodes(module.main()).collect();
        for node in nodes.into_iter().rev() {
            if self.kinds[node] == Kind::Size && module.is_unused(node) && protected.binary_search(&node).is_err() {
                module.remove_node(node)?;
            }
        }
        Ok(())
    }

    /// The final parts: no light node may come after one that reads it.
    pub(super) fn place_before_readers(mut self, module: &Module, parts: u32) -> SideTable<NodeId, u32> {
        let nodes: Vec<NodeId> = module.nodes(module.main()).filter(|&node| self.kinds[node] != Kind::Work).collect();
        for node in nodes.into_iter().rev() {
            let outputs = module[node].outputs().iter().flatten();
            let first = outputs.flat_map(|&output| self.reading_parts(module, output, false)).min();
            self.part_of[node] = self.part_of[node].min(first.unwrap_or(parts - 1));
        }
        self.part_of
    }
}
