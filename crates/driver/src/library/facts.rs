//! A model's types and shapes, inferred on demand.

use std::sync::{Mutex, MutexGuard, PoisonError};

use surgec_analysis::{Fact, Facts, View};
use surgec_ir::{NodeId, ValueId, interrupt};

use super::model::Model;

/// Facts, with the revision that they describe.
#[derive(Default)]
pub(super) struct FactCache(Mutex<Option<(u64, Facts)>>);

impl FactCache {
    fn lock(&self) -> MutexGuard<'_, Option<(u64, Facts)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Empties the cache.
    pub(super) fn take(&self) -> Option<(u64, Facts)> {
        self.lock().take()
    }
}

impl Model {
    pub(super) fn with_view<T>(&self, read: impl FnOnce(View) -> T) -> T {
        let (module, operators) = (&self.module, self.registry.operators());
        let mut cache = self.facts.lock();
        cache.take_if(|(revision, _)| *revision != module.revision());
        let (_, facts) = cache.get_or_insert_with(|| (module.revision(), Facts::infer(module, operators)));
        read(View::new(module, facts, operators))
    }

    pub(super) fn fact_of(&self, value: ValueId) -> Fact {
        match self.module[value].constant() {
            Some(tensor) => Fact::of_constant(tensor),
            None => self.with_view(|view| view.facts()[value].clone()),
        }
    }

    /// Carries the facts of the revision `before` over an edit that added or changed `node`, so that a loop of reading
    /// shapes and editing does not infer the whole graph each time round.
    pub(super) fn infer_node(&mut self, before: u64, node: NodeId) {
        let Some((_, mut facts)) = self.facts.take().filter(|(revision, _)| *revision == before) else { return };
        self.module[node].inputs().iter().flatten().for_each(|&input| facts.note_constant(&self.module, input));
        // The edit is made, so it must not fail now. A shape rule that stops the call does so again when a type is asked for.
        let update = || facts.update(&self.module, self.registry.operators(), node);
        let Ok(has_changed) = interrupt::interruptible(|| Ok(()), update) else { return };
        if !has_changed || self.module.is_unused(node) {
            *self.facts.lock() = Some((self.module.revision(), facts));
        }
    }

    /// Like [`Model::infer_node`], for an edit that made the readers of `old` read `new`.
    pub(super) fn infer_replacement(&mut self, before: u64, old: ValueId, new: ValueId) {
        if let Some((revision, facts)) = &mut *self.facts.lock()
            && *revision == before
        {
            facts.note_constant(&self.module, old);
            facts.note_constant(&self.module, new);
            if facts[old] == facts[new] {
                *revision = self.module.revision();
            }
        }
    }

    /// Call it before an edit that may take away the reason why two dims were found equal.
    pub(super) fn forget_equalities(&mut self) {
        self.facts.lock().take_if(|(_, facts)| !facts.equalities().is_empty());
    }
}
