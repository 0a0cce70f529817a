use std::collections::BTreeMap;
use std::rc::Rc;

use surgec_analysis::{Facts, Operators, Samples, Target};
use surgec_ir::{Module, NodeId};

use super::effect::Effect;
use super::outcome::Outcome;
use super::pipeline_error::PipelineError;
use super::rewrite::{Rewriter, Rule, Tally};
use super::settings::{Float, Settings};

/// Facts, and the revision of the module that they describe.
pub(crate) struct CachedFacts {
    revision: u64,
    facts: Rc<Facts>,
    /// Facts that were kept up through rewrites are right, but fresh ones may say more.
    pub(crate) patched: bool,
}

/// What a running pass works with.
pub struct Context<'a> {
    pub(crate) module: &'a mut Module,
    pub(crate) operators: &'a Operators,
    pub(crate) settings: &'a Settings,
    pub(crate) outcome: &'a mut Outcome,
    pub(crate) cache: &'a mut Option<CachedFacts>,
    pub(crate) effect: Effect,
    pub(crate) float: Float,
    pub(crate) fired: BTreeMap<&'static str, u64>,
}

impl<'a> Context<'a> {
    /// The model.
    pub fn module(&self) -> &Module {
        self.module
    }

    /// The model, for editing it directly.
    pub fn module_mut(&mut self) -> &mut Module {
        self.module
    }

    /// The operator table.
    pub fn operators(&self) -> &'a Operators {
        self.operators
    }

    /// What holds for the whole run.
    #[doc(hidden)]
    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    /// The run's target, for a pass that cannot do without one.
    pub(crate) fn target(&self) -> Result<&'a Target, PipelineError> {
        self.settings.target.as_deref().ok_or_else(|| PipelineError("it needs a target: give --target".into()))
    }

    /// Whether this pass may change how floats round.
    pub fn may_round(&self) -> bool {
        self.float != Float::Exact
    }

    /// What to run the model on: the user's data, or else generated inputs.
    pub fn samples(&self) -> Samples {
        self.outcome.get::<Samples>().cloned().unwrap_or_default()
    }

    /// Where results, report fields and remarks go.
    pub fn outcome(&mut self) -> &mut Outcome {
        self.outcome
    }

    /// The shapes and types of the model as it is now. They are inferred if the graph has changed.
    pub fn facts(&mut self) -> Rc<Facts> {
        let revision = self.module.revision();
        self.cache.take_if(|cached| cached.revision != revision);
        let infer = || tracing::debug_span!("inference").in_scope(|| Facts::infer(self.module, self.operators));
        self.cache
            .get_or_insert_with(|| CachedFacts { revision, facts: Rc::new(infer()), patched: false })
            .facts
            .clone()
    }

    /// Like [`Context::facts`], but never ones that were kept up through rewrites, which may name removed values.
    #[doc(hidden)]
    pub fn fresh_facts(&mut self) -> Rc<Facts> {
        self.cache.take_if(|cached| cached.patched);
        self.facts()
    }

    /// The facts with each size unknown that ONNX's own inference disputes, for writing them into the model.
    pub(crate) fn cautious_facts(&mut self) -> Rc<Facts> {
        let facts = self.facts();
        if facts.has_disputes() { Rc::new(Facts::infer_cautiously(self.module, self.operators)) } else { facts }
    }

    /// Runs an edit after which every remaining value still has its fact, such as removing dead nodes.
    pub(crate) fn keeping_facts(&mut self, edit: impl FnOnce(&mut Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let before = self.module.revision();
        edit(self)?;
        if let Some(cached) = self.cache.as_mut().filter(|cached| cached.revision == before) {
            cached.patched |= self.module.revision() != before;
            cached.revision = self.module.revision();
        }
        Ok(())
    }

    /// The nodes that the user protects, sorted.
    #[doc(hidden)]
    pub fn protected(&self) -> Vec<NodeId> {
        let (module, names) = (&*self.module, &self.settings.protect);
        if names.is_empty() {
            return Vec::new();
        }
        let names: rustc_hash::FxHashSet<&[u8]> = names.iter().map(|name| name.as_bytes()).collect();
        let mut nodes = module.walk(module.main());
        nodes.retain(|&node| {
            let outputs = module[node].outputs().iter().flatten().map(|&output| module[output].name());
            outputs.chain([module[node].name()]).any(|name| names.contains(name.as_bytes()))
        });
        nodes.sort_unstable();
        nodes
    }

    /// Asks leave for one direct edit under a rule's name, and counts and logs it. `what` describes the place.
    /// It is refused if the user skips the rule, or while a wrong rewrite is being searched for.
    pub fn permit(&mut self, rule: &'static str, what: impl Fn(&Module) -> String) -> bool {
        let mut tally = Tally { settings: self.settings, outcome: self.outcome, fired: &mut self.fired };
        tally.permit(rule, self.module, self.operators, what)
    }

    /// Like [`Context::permit`], for a pass that has taken the model out of the context while it edits.
    #[doc(hidden)]
    pub fn permit_in(&mut self, module: &Module, rule: &'static str, what: impl Fn(&Module) -> String) -> bool {
        let mut tally = Tally { settings: self.settings, outcome: self.outcome, fired: &mut self.fired };
        tally.permit(rule, module, self.operators, what)
    }

    /// Ends the example of a direct edit, so that later changes are not taken for a part of it.
    pub(super) fn settle_example(&mut self) {
        if let Some(collector) = &mut self.outcome.collector {
            collector.settle(self.module, self.operators);
        }
    }

    /// How often a rule has fired in this run of the pass.
    #[doc(hidden)]
    pub fn times_fired(&self, rule: &str) -> u64 {
        self.fired.get(rule).copied().unwrap_or(0)
    }

    /// Whether any rule has fired in this run of the pass.
    #[doc(hidden)]
    pub fn has_rewritten(&self) -> bool {
        !self.fired.is_empty()
    }

    /// Applies rules to the main graph and all bodies until none fires.
    pub fn rewrite(&mut self, mut rules: Vec<Rule>) -> anyhow::Result<()> {
        self.settle_example();
        let (protected, may_round, before) = (self.protected(), self.may_round(), self.module.revision());
        // A repair must see the sizes that the target sees.
        let is_cautious = !rules.iter().any(Rule::is_repair);
        let mut facts = if is_cautious { self.cautious_facts() } else { self.facts() };
        let patched = self.cache.take().is_some_and(|cached| cached.patched);
        let tally = Tally { settings: self.settings, outcome: self.outcome, fired: &mut self.fired };
        rules.retain(|rule| rule.is_applied() && tally.allows(rule.name()) && (may_round || !rule.rounds()));
        let keeps_types = self.effect != Effect::Meaning;
        Rc::make_mut(&mut facts).set_cautious(is_cautious);
        Rewriter::new(self.module, Rc::make_mut(&mut facts), self.operators, &protected, tally, self.effect)
            .run(&mut rules)?;
        let revision = self.module.revision();
        let unchanged = revision == before;
        let still_hold = (keeps_types || unchanged) && !(is_cautious && facts.has_disputes());
        *self.cache = still_hold.then_some(CachedFacts { revision, facts, patched: patched || !unchanged });
        Ok(())
    }
}
