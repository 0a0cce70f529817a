//! Symbolic shape inference. It never guesses: what it cannot prove gets a fresh symbol, or stays unknown.

mod declared;
mod disputes;
mod engine;
mod formula;
mod knowledge;
mod names;
mod values;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Dim, Module, NodeId, SideTable, Symbol, Text, ValueId};

use crate::fact::Fact;
use crate::operator::Operators;
pub use declared::is_anonymous_dim;
pub(crate) use engine::Implied;
use engine::Inference;
pub use formula::parse_formula;
use knowledge::Knowledge;
pub use names::{SymbolNames, SymbolSource};

/// What is learnt late improves earlier facts, so the graph is walked again. The walk after this many learns nothing.
const LEARNING_WALKS: usize = 5;

/// The facts of every value of a module. Index it with a [`ValueId`]. A stored fact holds no [`Dim::UNKNOWN`] in its
/// shape or contents, so equal dims are equal sizes. The values of local functions have no facts.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    values: SideTable<ValueId, Fact>,
    knowledge: Knowledge,
    faults: BTreeMap<NodeId, String>,
    input_dims: declared::InputDims,
    /// Values whose type or rank an unknown operator hides.
    blind: FxHashSet<ValueId>,
    /// The sizes for which ONNX's own inference has another number, each by its value and axis.
    disputed: FxHashSet<Symbol>,
    /// Whether those count as unknown.
    is_cautious: bool,
}

impl Facts {
    /// Infers the main graph and its bodies.
    #[doc(hidden)]
    pub fn infer(module: &Module, operators: &Operators) -> Self {
        Self::infer_with(module, operators, false)
    }

    /// Like [`Facts::infer`], but a size that ONNX's own inference disputes is unknown. What is written into a model
    /// must rest on these facts, or ONNX's checker may refuse it.
    #[doc(hidden)]
    pub fn infer_cautiously(module: &Module, operators: &Operators) -> Self {
        Self::infer_with(module, operators, true)
    }

    /// Whether ONNX's own inference disputes any size. If not, cautious facts are the same as others.
    #[doc(hidden)]
    pub fn has_disputes(&self) -> bool {
        !self.disputed.is_empty()
    }

    /// Whether a dim of cautious facts depends on a disputed size.
    #[doc(hidden)]
    pub fn is_disputed(&self, dim: Dim) -> bool {
        self.has_disputes() && dim.symbols().iter().any(|symbol| self.disputed.contains(symbol))
    }

    /// Says whether later [updates](Facts::update) are cautious.
    #[doc(hidden)]
    pub fn set_cautious(&mut self, is_cautious: bool) {
        self.is_cautious = is_cautious;
    }

    fn infer_with(module: &Module, operators: &Operators, is_cautious: bool) -> Self {
        let (inputs, input_dims) = declared::input_facts(module);
        let knowledge = Knowledge::new(module[module.main()].inputs().iter().map(|input| input.value));
        let mut facts = Self { knowledge, input_dims, is_cautious, ..Self::default() };
        for value in module.values() {
            facts.note_constant(module, value);
        }
        let mut walks = 0;
        while Inference::new(module, operators, &mut facts).model(&inputs, walks < LEARNING_WALKS) {
            walks += 1;
        }
        facts
    }

    /// The facts when these symbols have these sizes. Nothing else that was learnt is kept, so each node is checked.
    pub(crate) fn at_sizes(&self, module: &Module, operators: &Operators, sizes: &FxHashMap<Symbol, i64>) -> Self {
        let mut facts = Self { knowledge: self.knowledge.of_sizes(sizes), ..self.clone() };
        Inference::new(module, operators, &mut facts).model(&self.of_inputs(module), false);
        facts
    }

    /// These facts, but a boolean input of one element has this truth. What follows from that shows at given sizes.
    #[doc(hidden)]
    pub fn with_truth(&self, input: ValueId, truth: bool) -> Self {
        let mut facts = self.clone();
        facts.values[input] = self[input].clone().holding(i64::from(truth).into());
        facts
    }

    /// What each node needs of dims, as these facts spell them.
    pub(crate) fn implied(&self, module: &Module, operators: &Operators) -> Vec<(NodeId, Implied)> {
        Inference::new(module, operators, &mut self.clone()).implied(&self.of_inputs(module))
    }

    fn of_inputs(&self, module: &Module) -> Vec<Fact> {
        module[module.main()].inputs().iter().map(|input| self[input.value].clone()).collect()
    }

    /// Gives a new constant its fact.
    #[doc(hidden)]
    pub fn note_constant(&mut self, module: &Module, value: ValueId) {
        if let Some(tensor) = module[value].constant() {
            self.values[value] = Fact::of_constant(tensor).compact();
        }
    }

    /// Infers one node that is new or has other inputs. Tells whether the fact of any output changed.
    #[doc(hidden)]
    pub fn update(&mut self, module: &Module, operators: &Operators, node: NodeId) -> bool {
        let outputs = || module[node].outputs().iter().flatten();
        let before: smallvec::SmallVec<[Fact; 1]> = outputs().map(|&output| self[output].clone()).collect();
        Inference::new(module, operators, self).node(node);
        outputs().zip(&before).any(|(&output, before)| self[output] != *before)
    }

    /// Makes the facts of a function's body those of one call. Returns how many of the `visits` of nodes are left.
    pub(crate) fn enter_call(
        &mut self,
        (module, operators): (&Module, &Operators),
        body: surgec_ir::GraphId,
        arguments: surgec_ir::Attributes,
        inputs: &[Fact],
        visits: usize,
    ) -> usize {
        Inference::new(module, operators, self).call(body, arguments, inputs, visits)
    }

    /// Notes that `new` replaces `old`, and keeps what was known of `old` but not of `new`.
    #[doc(hidden)]
    pub fn inherit(&mut self, old: ValueId, new: ValueId) {
        let known = self[old].clone();
        let own = &mut self.values[new];
        let is_fresh = |dim: Dim| dim.as_symbol().is_some_and(|symbol| symbol.source() == Some(new));
        own.elem = own.elem.or(known.elem);
        for (own, known) in [(&mut own.shape, known.shape), (&mut own.contents, known.contents)] {
            match (&*own, known) {
                (None, known) => *own = known,
                (Some(dims), Some(known)) if dims.len() == known.len() && dims.iter().any(|&dim| is_fresh(dim)) => {
                    *own = Some(dims.iter().zip(&*known).map(|(&a, &b)| if is_fresh(a) { b } else { a }).collect());
                }
                _ => {}
            }
        }
    }

    /// Why a node cannot run, if inference found that it cannot.
    pub fn fault(&self, node: NodeId) -> Option<&str> {
        self.faults.get(&node).map(String::as_str)
    }

    /// The nodes that cannot run, each with the cause. One in a body may never be reached.
    pub fn faults(&self) -> impl Iterator<Item = (NodeId, &str)> {
        self.faults.iter().map(|(&node, cause)| (node, cause.as_str()))
    }

    /// Whether a dim is at least 1 for every input that the model accepts.
    pub fn is_positive(&self, dim: Dim) -> bool {
        self.knowledge.is_positive(dim)
    }

    /// A dim as the facts spell it: with the learnt equalities applied, and each symbol in its learnt range.
    #[doc(hidden)]
    pub fn resolve(&self, dim: Dim) -> Dim {
        self.knowledge.resolve(dim)
    }

    /// What the inputs' dim of this name is, as the facts spell it.
    #[doc(hidden)]
    pub fn input_dim(&self, name: &Text) -> Option<Dim> {
        self.input_dims.get(name).map(|&dim| self.resolve(dim))
    }

    /// The formula that this name of an input's dim is, over the other dims' names. `None` if the graph shows that the
    /// name is stale, by matching the dim with another formula.
    ///
    /// The facts themselves never rely on it, since a rewrite must also hold where a stale name goes unnoticed.
    #[doc(hidden)]
    pub fn named_formula(&self, name: &Text) -> Option<Dim> {
        let own = self.input_dim(name)?;
        let formula = parse_formula(&name.to_str(), &|word| self.input_dim(&word.into()))?;
        let formula = self.resolve(formula);
        let is_named = |dim: Dim| !dim.symbols().is_empty() && dim.symbols().iter().all(|own| own.source().is_none());
        // A length that is clipped to the dim's own, as by a Slice, is matched with what it was meant to be.
        let clashes = |(dim, other): (Dim, Dim)| {
            let meant = dim.substitute(&|symbol| (own.as_symbol() == Some(symbol)).then_some(formula));
            dim != meant && is_named(other) && is_named(meant) && meant != other
        };
        let is_stale = self.likely_equal().iter().any(|&(a, b)| clashes((a, b)) || clashes((b, a)));
        let is_free = own.as_symbol().is_some_and(|symbol| symbol.source().is_some());
        (is_named(formula) && (own == formula || is_free && !is_stale)).then_some(formula)
    }

    /// Each dim of the inputs that has a [`Self::named_formula`] and is not known to equal it, with that formula.
    #[doc(hidden)]
    pub fn named_formulas(&self) -> Vec<(Dim, Dim)> {
        let pair = |name: &Text| self.input_dim(name).zip(self.named_formula(name)).filter(|(own, named)| own != named);
        let mut pairs: Vec<_> = self.input_dims.keys().filter_map(pair).collect();
        pairs.sort_by_key(|(own, _)| own.as_symbol());
        pairs
    }

    /// Whether a symbol is the size of an input's axis, and so known before any data is read.
    #[doc(hidden)]
    pub fn is_input_size(&self, symbol: Symbol) -> bool {
        self.knowledge.is_input_size(symbol)
    }

    /// Pairs of dims that must be equal for the model to run. In each, the facts use the second. The inputs' facts
    /// already reflect those that could be solved for a symbol, and [`Dim::ranges`] gives each symbol's learnt range.
    #[doc(hidden)]
    pub fn equalities(&self) -> &[(Dim, Dim)] {
        &self.knowledge.equalities
    }

    /// Pairs of different dims that were broadcast together, or that must be equal although neither is simpler.
    /// A model may run only if they are equal, as with `total` and `past + seq`.
    #[doc(hidden)]
    pub fn likely_equal(&self) -> &[(Dim, Dim)] {
        &self.knowledge.likely_equal
    }
}

impl std::ops::Index<ValueId> for Facts {
    type Output = Fact;

    fn index(&self, value: ValueId) -> &Fact {
        &self.values[value]
    }
}
