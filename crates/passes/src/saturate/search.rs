//! One search: a tree goes into an e-graph, and the cheapest equal tree comes out as a patch.

use std::time::Duration;

use egg::{CostFunction, Extractor, Id, Language, RecExpr, Rewrite, Runner, SimpleScheduler};
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Tensor;

use super::algebra::{Algebra, EGraph};
use super::constants::{ConstantExpr, ConstantPool, Rearrangement};
use super::evaluate::ConstantEvaluator;
use super::laws::{Law, Laws};
use super::term::{Op, Term};
use super::tree::Tree;
use crate::framework::{Operand, Patch};
use crate::magnitude::peak;
use crate::matching::rearranges;

const ITERATIONS: usize = 8;
const E_NODES: usize = 4096;
/// A constant with more elements is a weight, which is not read in order to decide.
const LARGEST_CONSTANT: usize = 1 << 18;
/// The new constants may take this many bytes more than those that they replace.
const FREE_BYTES: u64 = 4 << 10;
/// The cost of a node. A new constant costs 1, so that of equal trees the one nearest to the original wins.
const NODE_COST: u64 = 1 << 16;

struct NodeCount<'a>(&'a ConstantPool);

impl CostFunction<Term> for NodeCount<'_> {
    type Cost = u64;

    fn cost<C: FnMut(Id) -> u64>(&mut self, term: &Term, mut costs: C) -> u64 {
        let own = match *term {
            Term::Leaf(_) => 0,
            Term::Constant(handle) => u64::from(!matches!(self.0.recipe(handle), ConstantExpr::Given(_))),
            _ => NODE_COST,
        };
        term.fold(own, |sum, child| sum.saturating_add(costs(child)))
    }
}

/// What a search may do.
#[derive(Clone, Copy)]
pub(super) struct SearchScope {
    pub(super) laws: Laws,
    /// Whether each Add and Sub of a constant stays as it is.
    pub(super) keeps_shifts: bool,
}

/// Whether other constants can be computed from this one.
fn is_ordinary(constant: &Tensor) -> bool {
    let is_finite = || constant.to_vec().is_some_and(|values| peak(&values).is_finite());
    (1..=LARGEST_CONSTANT).contains(&constant.len())
        && constant.as_sparse().is_none()
        && (constant.elem().is_int() || is_finite())
}

fn movement(node: NodeRef) -> Option<Rearrangement> {
    let (from, to) = (node.input(0)?.shape()?.to_vec(), node.output(0)?.shape()?.to_vec());
    let perm = if node.kind() == "Transpose" { Some(node.call().permutation().ok()?) } else { None };
    Some(Rearrangement { from, to, perm })
}

/// What the indices in the terms stand for.
#[derive(Default)]
struct TermSources<'a> {
    leaves: Vec<ValueRef<'a>>,
    /// Each node that stays, with the index of the input that the tree continues in.
    kept: Vec<(NodeRef<'a>, usize)>,
    /// The bytes of the constants that only this tree reads.
    own_bytes: u64,
    keeps_shifts: bool,
}

fn own_bytes(constant: ValueRef) -> u64 {
    constant.stored().filter(|_| constant.use_count() == 1).map_or(0, Tensor::byte_len)
}

impl<'a> TermSources<'a> {
    fn import(&mut self, egraph: &mut EGraph, tree: &Tree<'a>, value: ValueRef<'a>) -> Option<Id> {
        let term = match (value.stored(), tree.maker(value)) {
            (Some(tensor), _) => {
                self.own_bytes += own_bytes(value);
                Term::Constant(egraph.analysis.constants.given(value.id(), tensor.shape()))
            }
            (None, Some(node)) => self.operation(egraph, tree, node)?,
            (None, None) => Term::Leaf(self.leaves.iter().position(|&leaf| leaf == value).unwrap_or_else(|| {
                self.leaves.push(value);
                self.leaves.len() - 1
            })),
        };
        let id = egraph.add(term);
        egraph[id].data.shape = value.shape().map(<[_]>::to_vec);
        Some(id)
    }

    fn operation(&mut self, egraph: &mut EGraph, tree: &Tree<'a>, node: NodeRef<'a>) -> Option<Term> {
        let keeps_shifts = self.keeps_shifts;
        let is_tame = |op: Op| {
            let stays = keeps_shifts && op.is_additive();
            node.inputs().filter_map(ValueRef::stored).all(|constant| !stays && is_ordinary(constant))
        };
        let variable = usize::from(node.input(0)?.stored().is_some());
        let first = self.import(egraph, tree, node.input(variable)?)?;
        let Some(op) = Op::of_kind(node.kind()).filter(|&op| is_tame(op)) else {
            if node.kind() == "Neg" {
                return Some(Term::Neg(first));
            }
            self.kept.push((node, variable));
            egraph.analysis.moves.push(rearranges(node).then(|| movement(node)).flatten());
            return Some(Term::Kept(self.kept.len() - 1, first));
        };
        let second = self.import(egraph, tree, node.input(1 - variable)?)?;
        // The constant of a commutative operator goes last, which halves the patterns.
        let swapped = variable == 1 && matches!(op, Op::Sub | Op::Div);
        Some(if swapped { op.term(second, first) } else { op.term(first, second) })
    }

    fn export(&self, best: &RecExpr<Term>, constants: &ConstantPool, root: NodeRef<'a>) -> Option<Patch> {
        let mut evaluator = ConstantEvaluator::new(constants, root.view(), root.output(0)?.elem()?);
        let mut patch = Patch::new(root);
        let mut operands = Vec::<Operand>::new();
        let mut bytes = 0;
        for term in best.iter() {
            let at = |id: Id| operands[usize::from(id)];
            operands.push(match *term {
                Term::Leaf(index) => self.leaves[index].into(),
                Term::Kept(index, inner) => patch.copy(self.kept[index].0).input(self.kept[index].1, at(inner)).one(),
                Term::Neg(inner) => patch.op("Neg", [at(inner)]),
                Term::Constant(handle) => match *constants.recipe(handle) {
                    ConstantExpr::Given(value) => {
                        bytes += own_bytes(root.view().value(value));
                        value.into()
                    }
                    _ => {
                        let array = evaluator.result(handle).map_or_else(|reason| root.decline(reason), Some)?;
                        bytes += array.as_bytes().len() as u64;
                        patch.operand(array)
                    }
                },
                _ => term.binary().map(|(op, a, b)| patch.op(op.kind(), [at(a), at(b)]))?,
            });
        }
        root.require(bytes <= self.own_bytes + FREE_BYTES, "shared constants would be copied")?;
        patch.finish(*operands.last()?)
    }
}

/// A tree with fewer nodes, whose constants are still to be computed.
pub(super) struct Smaller<'a> {
    root: NodeRef<'a>,
    terms: RecExpr<Term>,
    sources: TermSources<'a>,
    constants: ConstantPool,
    /// The laws that added to the e-graph.
    laws: Laws,
}

impl Smaller<'_> {
    pub(super) fn patch(&self) -> Option<Patch> {
        let mut patch = self.sources.export(&self.terms, &self.constants, self.root)?;
        for law in self.laws.iter() {
            patch.credit(law.text().0);
        }
        Some(patch)
    }
}

pub(super) fn search<'a>(
    tree: &Tree<'a>,
    scope: SearchScope,
    rewrites: &[(Law, Rewrite<Term, Algebra>)],
) -> Option<Smaller<'a>> {
    let SearchScope { laws: allowed, keeps_shifts } = scope;
    let mut egraph = EGraph::default();
    let mut sources = TermSources { keeps_shifts, ..TermSources::default() };
    egraph.analysis.allowed = allowed;
    let root = sources.import(&mut egraph, tree, tree.root.output(0)?)?;
    let rewrites = || rewrites.iter().filter(|(law, _)| allowed.has(*law));
    let runner = Runner::<Term, Algebra>::default()
        .with_egraph(egraph)
        .with_scheduler(SimpleScheduler)
        .with_iter_limit(ITERATIONS)
        .with_node_limit(E_NODES)
        .with_time_limit(Duration::MAX)
        .run(rewrites().map(|(_, rewrite)| rewrite));

    let Algebra { constants, used, .. } = &runner.egraph.analysis;
    let (cost, terms) = Extractor::new(&runner.egraph, NodeCount(constants)).find_best(root);
    tree.root.require(cost / NODE_COST < tree.len() as u64, "no equal tree has fewer nodes")?;
    let applied = |name| runner.iterations.iter().any(|iteration| iteration.applied.contains_key(name));
    let matched = rewrites().filter(|(_, rewrite)| applied(&rewrite.name)).map(|&(law, _)| law);
    let laws = used.iter().chain(matched).collect();
    Some(Smaller { root: tree.root, terms, sources, constants: runner.egraph.analysis.constants, laws })
}
