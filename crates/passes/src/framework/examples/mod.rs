//! The first rewrite of each rule, before and after, for the HTML report.

mod change;
mod difference;

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_analysis::Operators;
use surgec_ir::Module;

pub(super) use change::{Change, DRAWN_NODES, Side};

/// A direct edit is found by comparing copies of the whole model, so a larger model gets only the place in words.
const LARGEST_COPIED_MODEL: usize = 20_000;

/// One rewrite for each rule that fired. It serializes as a map from the rule's name.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Examples(BTreeMap<&'static str, Example>);

impl Examples {
    /// Whether this rule fired.
    pub fn has(&self, rule: &str) -> bool {
        self.0.contains_key(rule)
    }
}

#[derive(Clone, Debug, Serialize)]
struct Example {
    /// As messages name it.
    place: String,
    /// `None` for an edit that changed no node.
    change: Option<Change>,
    /// The rules with a share in that change.
    rules: Vec<&'static str>,
}

/// Collects examples during a run.
#[derive(Default)]
pub(crate) struct Collector {
    pub(super) examples: Examples,
    /// The model as it was when these rules were permitted to edit it directly.
    awaited: Option<(Module, Vec<&'static str>)>,
}

impl Collector {
    pub(super) fn lacks(&self, rule: &str) -> bool {
        !self.examples.has(rule)
    }

    /// Keeps a rewrite of the rewriter for each of its rules that has none yet.
    pub(super) fn keep(&mut self, rules: Vec<&'static str>, place: String, change: Change) {
        let example = Example { place, change: Some(change), rules };
        for &rule in &example.rules {
            self.examples.0.entry(rule).or_insert_with(|| example.clone());
        }
    }

    /// Notes that a rule is about to edit the model directly.
    pub(super) fn await_edit(
        &mut self,
        rule: &'static str,
        place: impl Fn() -> String,
        module: &Module,
        operators: &Operators,
    ) {
        // A pass may collect several permits before it edits.
        if self.awaited.as_ref().is_some_and(|(before, _)| before.revision() != module.revision()) {
            self.settle(module, operators);
        }
        if !self.lacks(rule) {
            return;
        }
        self.examples.0.insert(rule, Example { place: place(), change: None, rules: vec![rule] });
        if module.node_count() <= LARGEST_COPIED_MODEL {
            let (_, rules) = self.awaited.get_or_insert_with(|| (module.clone(), Vec::new()));
            rules.push(rule);
        }
    }

    /// Finds out what the awaited edit did.
    pub(super) fn settle(&mut self, module: &Module, operators: &Operators) {
        let Some((before, rules)) = self.awaited.take() else { return };
        let change = difference::first_change(&before, module, operators);
        for &rule in &rules {
            self.examples.0.entry(rule).and_modify(|example| {
                example.change.clone_from(&change);
                example.rules.clone_from(&rules);
            });
        }
    }
}
