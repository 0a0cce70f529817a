use std::collections::BTreeMap;

use surgec_analysis::Operators;
use surgec_ir::{GraphId, Module};

use crate::framework::outcome::Outcome;
use crate::framework::settings::Settings;

/// Counts and logs rewrites, and knows which are allowed.
pub(crate) struct Tally<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) outcome: &'a mut Outcome,
    pub(crate) fired: &'a mut BTreeMap<&'static str, u64>,
}

impl Tally<'_> {
    pub(crate) fn allows(&self, rule: &str) -> bool {
        !self.settings.skipped_rules.iter().any(|skipped| skipped == rule)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.settings.rewrite_limit.is_some_and(|limit| self.outcome.rewrites >= limit)
    }

    /// Notes in which graph a rule fired, so that `--verify` can tell which rewrites lie in a body that never ran.
    pub(crate) fn locate(&mut self, rule: &'static str, graph: GraphId) {
        self.outcome.rules_by_graph.insert((graph, rule));
    }

    /// Counts a rule that had a share in another's rewrite.
    pub(super) fn credit(&mut self, rule: &'static str) {
        *self.fired.entry(rule).or_default() += 1;
    }

    /// Counts one direct edit of `module`, if it is allowed.
    pub(crate) fn permit(
        &mut self,
        rule: &'static str,
        module: &Module,
        operators: &Operators,
        what: impl Fn(&Module) -> String,
    ) -> bool {
        if !self.allows(rule) || self.is_spent() {
            return false;
        }
        self.count(rule, || what(module));
        if let Some(collector) = &mut self.outcome.collector {
            collector.await_edit(rule, || what(module), module, operators);
        }
        true
    }

    pub(crate) fn count(&mut self, rule: &'static str, place: impl Fn() -> String) {
        tracing::debug!("{rule} at {}", place());
        *self.fired.entry(rule).or_default() += 1;
        self.outcome.rewrites += 1;
        if self.is_spent() {
            self.outcome.last_rewrite = Some(format!("`{rule}` at {}", place()));
        }
    }
}
