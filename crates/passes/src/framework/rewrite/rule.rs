use surgec_analysis::{NodeRef, Operator, Traits};

use super::patch::Patch;

type Apply<'a> = Box<dyn FnMut(NodeRef) -> Option<Patch> + 'a>;
type Admit<'a> = Box<dyn Fn(NodeRef) -> bool + 'a>;

/// A named rewrite. It reads the graph around one node, its root, and returns a [`Patch`] or `None`.
///
/// A rule must make progress: the rewriter tries it again on the nodes that it adds.
pub struct Rule<'a> {
    name: &'static str,
    summary: &'static str,
    kinds: Vec<String>,
    traits: Traits,
    rounds: bool,
    unguarded: bool,
    pub(super) apply: Option<Apply<'a>>,
    pub(super) admit: Option<Admit<'a>>,
}

impl<'a> Rule<'a> {
    /// A rule that is tried on every node. `summary` is one line, at best an equation.
    pub fn new(name: &'static str, summary: &'static str, apply: impl FnMut(NodeRef) -> Option<Patch> + 'a) -> Self {
        Self { apply: Some(Box::new(apply)), ..Self::direct(name, summary) }
    }

    /// Lists a rule that its pass applies by hand, after asking [`Context::permit`](crate::Context::permit).
    pub fn direct(name: &'static str, summary: &'static str) -> Self {
        Self {
            name,
            summary,
            kinds: Vec::new(),
            traits: Traits::empty(),
            rounds: false,
            unguarded: false,
            apply: None,
            admit: None,
        }
    }

    /// Tries the rule only on these operators, each `Name` or `domain::Name`, and those of [`Rule::on_traits`].
    pub fn on(mut self, kinds: &[&str]) -> Self {
        self.kinds.extend(kinds.iter().map(|&kind| kind.to_owned()));
        self
    }

    /// Tries the rule only on operators with any of these traits, and those of [`Rule::on`].
    pub fn on_traits(self, traits: Traits) -> Self {
        Self { traits, ..self }
    }

    /// Marks a rule that changes how floats round, so that `"float": "exact"` turns it off.
    ///
    /// The rewriter then sets aside each patch whose rounding would matter: where the result decides an integer or a
    /// comparison, where it is tested for NaN, and where large terms cancel. The rule needs no such checks itself.
    pub fn rounding(self) -> Self {
        Self { rounds: true, ..self }
    }

    /// Applies the patches of a [rounding](Rule::rounding) rule even where their rounding may matter. That is for a
    /// repair without which the model would not run, and for a rule that only changes the sign of a zero.
    pub fn unguarded(self) -> Self {
        Self { unguarded: true, ..self }
    }

    /// Says which nodes a patch of this rule may add. Without it, the run's target decides: a patch is set aside if
    /// it brings a known operator that the target refuses to a place that the target accepted.
    #[doc(hidden)]
    pub fn admitting(self, admit: impl Fn(NodeRef) -> bool + 'a) -> Self {
        Self { admit: Some(Box::new(admit)), ..self }
    }

    /// The name that `--skip` takes and the report counts.
    #[doc(hidden)]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What the rule does, in one line.
    #[doc(hidden)]
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Whether the rule changes how floats round.
    #[doc(hidden)]
    pub fn rounds(&self) -> bool {
        self.rounds
    }

    pub(crate) fn is_repair(&self) -> bool {
        self.admit.is_some()
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.rounds && !self.unguarded
    }

    pub(crate) fn is_applied(&self) -> bool {
        self.apply.is_some()
    }

    pub(super) fn is_rooted_at(&self, kind: &str, operator: Option<&Operator>) -> bool {
        (self.kinds.is_empty() && self.traits.is_empty())
            || self.kinds.iter().any(|own| own == kind)
            || operator.is_some_and(|operator| operator.is(self.traits))
    }
}
