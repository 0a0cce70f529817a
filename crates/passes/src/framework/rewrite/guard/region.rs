//! The nodes that a patch replaces, beside those that it adds.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use surgec_analysis::{NodeRef, ValueRef, View};

use super::arithmetic::is_float;
use crate::framework::rewrite::apply::Staged;

/// The search for old nodes ends here. It gets that far only if a patch no longer reads some operand at all.
const MOST_OLD_NODES: usize = 320;

pub(super) struct Region<'a> {
    /// What computes the replaced values from those that the patch reads, sorted by id.
    pub(super) old: Vec<NodeRef<'a>>,
    /// Sorted by id.
    pub(super) new: Vec<NodeRef<'a>>,
    /// Each replaced value, with the one that stands in for it.
    pub(super) results: Vec<(ValueRef<'a>, ValueRef<'a>)>,
    staged: &'a Staged,
}

impl<'a> Region<'a> {
    pub(super) fn of(view: View<'a>, staged: &'a Staged) -> Self {
        let new: Vec<NodeRef> = staged.nodes.iter().map(|&node| view.node(node)).collect();
        let results: Vec<_> =
            staged.replacements.iter().map(|&(old, new)| (view.value(old), view.value(new))).collect();
        let read = new.iter().flat_map(|node| node.inputs()).chain(results.iter().map(|&(_, new)| new));
        let mut seen: FxHashSet<_> = read.map(ValueRef::id).collect();
        let mut values: Vec<ValueRef> = results.iter().map(|&(old, _)| old).collect();
        // Shapes, and integers that others read too, are no part of the arithmetic.
        let belongs = |input: &ValueRef| {
            input.constant().is_none()
                && (is_float(*input) || (input.use_count() == 1 && input.fact().contents().is_none()))
        };
        let mut old = Vec::new();
        let mut next = 0;
        while let Some(&value) = values.get(next).filter(|_| old.len() < MOST_OLD_NODES) {
            next += 1;
            if let Some(maker) = value.producer().filter(|_| seen.insert(value.id())) {
                values.extend(maker.inputs().filter(belongs));
                old.push(maker);
            }
        }
        old.sort_by_key(|node| node.id());
        old.dedup();
        Self { old, new, results, staged }
    }

    pub(super) fn old_maker(&self, value: ValueRef<'a>) -> Option<NodeRef<'a>> {
        maker_among(&self.old, value)
    }

    /// Whether the patch brings this constant, which it has most likely computed and rounded.
    pub(super) fn is_new(&self, constant: ValueRef) -> bool {
        self.staged.defines(constant.view().module(), constant.id())
    }
}

/// The one of these sorted nodes that computes the value.
pub(super) fn maker_among<'a>(nodes: &[NodeRef<'a>], value: ValueRef<'a>) -> Option<NodeRef<'a>> {
    value.producer().filter(|maker| nodes.binary_search_by_key(&maker.id(), |node| node.id()).is_ok())
}

/// The operators of the nodes that pass a test.
pub(super) fn kinds<'a>(nodes: &[NodeRef<'a>], test: impl Fn(NodeRef) -> bool) -> BTreeSet<&'a str> {
    nodes.iter().filter(|&&node| test(node)).map(|node| node.kind()).collect()
}
