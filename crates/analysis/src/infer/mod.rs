//! Symbolic shape inference. It never guesses: what it cannot prove gets a fresh symbol, or stays unknown.

mod declared;
mod engine;
mod knowledge;
mod values;

use std::collections::BTreeMap;

use surgec_ir::{Dim, Module, NodeId, SideTable, ValueId};

use crate::fact::Fact;
use crate::operator::Operators;
use engine::Engine;
use knowledge::Knowledge;

/// An equality that is learnt late improves earlier facts, so the graph is walked again, this often at most.
const ROUNDS: usize = 3;

/// The facts of every value of a module. Index it with a [`ValueId`]. A stored fact holds no [`Dim::UNKNOWN`] in its
/// shape or contents, so equal dims are equal sizes.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    values: SideTable<ValueId, Fact>,
    knowledge: Knowledge,
    faults: BTreeMap<NodeId, String>,
}

impl Facts {
    /// Infers the main graph and its bodies.
    pub fn infer(module: &Module, operators: &Operators) -> Self {
        let mut facts = Self::default();
        module.values().for_each(|value| facts.note_constant(module, value));
        for _ in 0..ROUNDS {
            let learnt = facts.knowledge.equalities();
            let inputs = declared::input_facts(module);
            Engine::new(module, operators, &mut facts).graph(module.main(), &inputs);
            if facts.knowledge.equalities() == learnt {
                break;
            }
        }
        facts
    }

    /// Gives a new constant its fact.
    pub fn note_constant(&mut self, module: &Module, value: ValueId) {
        if let Some(tensor) = module[value].constant() {
            self.values[value] = Fact::of_constant(tensor);
        }
    }

    /// Infers one node that is new or has other inputs. Tells whether the fact of any output changed.
    pub fn update(&mut self, module: &Module, operators: &Operators, node: NodeId) -> bool {
        let outputs = || module[node].outputs().iter().flatten();
        let before: smallvec::SmallVec<[Fact; 1]> = outputs().map(|&output| self[output].clone()).collect();
        Engine::new(module, operators, self).node(node);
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
        Engine::new(module, operators, self).call(body, arguments, inputs, visits)
    }

    /// Notes that `new` replaces `old`, and keeps what was known of `old` but not of `new`.
    pub fn inherit(&mut self, old: ValueId, new: ValueId) {
        let (known, own) = (self[old].clone(), &mut self.values[new]);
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

    /// A dim with the learnt equalities applied.
    pub fn resolve(&self, dim: Dim) -> Dim {
        self.knowledge.resolve(dim)
    }
}

impl std::ops::Index<ValueId> for Facts {
    type Output = Fact;

    fn index(&self, value: ValueId) -> &Fact {
        &self.values[value]
    }
}
