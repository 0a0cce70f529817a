//! The e-graph's analysis. It knows where the constants in each class can be gathered, and adds that one form to the
//! class, since associativity and commutativity as rewrites do not saturate past nine terms.

use egg::{Analysis, DidMerge, Id, merge_option};
use surgec_ir::Dim;

use super::constants::{ConstantPool, Handle, Rearrangement};
use super::laws::{Law, Laws};
use super::linear::{Linear, Summand, signed_sum};
use super::term::{Op, Term};

pub(super) type EGraph = egg::EGraph<Term, Algebra>;

#[derive(Default)]
pub(super) struct Algebra {
    pub(super) constants: ConstantPool,
    /// For each [`Term::Kept`], how it moves elements, if that is all it does.
    pub(super) moves: Vec<Option<Rearrangement>>,
    pub(super) allowed: Laws,
    pub(super) used: Laws,
    /// Whether the terms being added are a gathered form, which needs no other.
    gathering: bool,
}

#[derive(Debug, Default)]
pub(super) struct ClassFacts {
    pub(super) constant: Option<Handle>,
    pub(super) shape: Option<Vec<Dim>>,
    linear: Option<Linear>,
    /// The class is `Min` or `Max` of another and a constant.
    bound: Option<(Op, Id, Handle)>,
    gathered: bool,
}

impl Analysis<Term> for Algebra {
    type Data = ClassFacts;

    fn make(egraph: &mut EGraph, term: &Term, _: Id) -> ClassFacts {
        if let Some(constant) = constant_of(egraph, term) {
            return ClassFacts { constant: Some(constant), ..ClassFacts::default() };
        }
        let shape = match *term {
            Term::Kept(index, _) => egraph.analysis.moves[index].as_ref().map(|moved| moved.to.clone()),
            _ => None,
        };
        let linear = egraph.analysis.allowed.has(Law::GatherConstants).then(|| linear_of(egraph, term)).flatten();
        ClassFacts { shape, linear, bound: bound_of(egraph, term), ..ClassFacts::default() }
    }

    fn merge(&mut self, a: &mut ClassFacts, b: ClassFacts) -> DidMerge {
        fn either<T>(a: &mut Option<T>, b: Option<T>) -> DidMerge {
            merge_option(a, b, |_, _| DidMerge(false, false))
        }
        a.gathered |= b.gathered;
        a.shape = a.shape.take().or(b.shape);
        either(&mut a.constant, b.constant) | either(&mut a.linear, b.linear) | either(&mut a.bound, b.bound)
    }

    fn modify(egraph: &mut EGraph, id: Id) {
        if std::mem::replace(&mut egraph[id].data.gathered, true) || egraph.analysis.gathering {
            return;
        }
        egraph.analysis.gathering = true;
        if let Some(handle) = egraph[id].data.constant {
            let constant = egraph.add(Term::Constant(handle));
            egraph.union(id, constant);
        } else if let Some((law, form)) = gathered(egraph, id)
            && egraph.union(id, form)
        {
            egraph.analysis.used.add(law);
        }
        egraph.analysis.gathering = false;
    }
}

fn constant_of(egraph: &mut EGraph, term: &Term) -> Option<Handle> {
    match *term {
        Term::Constant(handle) => Some(handle),
        Term::Neg(a) => egraph[a].data.constant.map(|a| egraph.analysis.constants.negated(a)),
        _ => {
            let (op, a, b) = term.binary()?;
            let (a, b) = (egraph[a].data.constant?, egraph[b].data.constant?);
            egraph.analysis.constants.combined(op, a, b)
        }
    }
}

fn form(egraph: &EGraph, id: Id) -> Linear {
    let class = &egraph[id].data;
    let mut form = class.constant.map(Linear::constant).or(class.linear.clone()).unwrap_or(Linear::variable(id));
    for summand in &mut form.summands {
        summand.base = egraph.find(summand.base);
    }
    form
}

fn linear_of(egraph: &mut EGraph, term: &Term) -> Option<Linear> {
    if let Term::Neg(a) = *term {
        return Some(form(egraph, a).negated(&mut egraph.analysis.constants));
    }
    let (op, a, b) = term.binary()?;
    let known = [a, b].map(|operand| egraph[operand].data.constant);
    let a = form(egraph, a);
    let b = form(egraph, b);
    let constants = &mut egraph.analysis.constants;
    match (op, known) {
        (Op::Add, _) => a.plus(b, constants),
        (Op::Sub, _) => a.plus(b.negated(constants), constants),
        (Op::Mul | Op::Div, [None, Some(by)]) => a.scaled(op, by, constants),
        (Op::Mul, [Some(by), None]) => b.scaled(op, by, constants),
        _ => None,
    }
}

/// The class as `op` of a variable and maybe a constant.
fn unbounded(egraph: &EGraph, op: Op, id: Id) -> (Id, Option<Handle>) {
    egraph[id].data.bound.filter(|bound| bound.0 == op).map_or((id, None), |(_, base, limit)| (base, Some(limit)))
}

fn bound_of(egraph: &mut EGraph, term: &Term) -> Option<(Op, Id, Handle)> {
    let (op, a, b) = term.binary().filter(|term| matches!(term.0, Op::Min | Op::Max))?;
    let (operand, limit) =
        egraph[b].data.constant.map(|limit| (a, limit)).or(egraph[a].data.constant.map(|c| (b, c)))?;
    let (base, inner) = unbounded(egraph, op, operand);
    Some((op, base, egraph.analysis.constants.joined(op, inner, Some(limit))??))
}

/// Adds the form of a new class in which its constants are gathered.
fn gathered(egraph: &mut EGraph, id: Id) -> Option<(Law, Id)> {
    if let Some(linear) = egraph[id].data.linear.clone() {
        return Some((Law::GatherConstants, spell(egraph, &linear)?));
    }
    let term = egraph[id].nodes.first()?.clone();
    let allowed = egraph.analysis.allowed;
    match (term.binary(), term) {
        (Some((op @ (Op::Mul | Op::Div), a, b)), _) if allowed.has(Law::GatherFactors) => {
            Some((Law::GatherFactors, gathered_product(egraph, op, a, b)?))
        }
        (Some((op @ (Op::Min | Op::Max), a, b)), _) if allowed.has(Law::GatherBounds) => {
            let (base, limit) = match egraph[id].data.bound {
                Some((_, base, limit)) => (base, limit),
                None => {
                    let ((a, first), (b, second)) = (unbounded(egraph, op, a), unbounded(egraph, op, b));
                    let limit = egraph.analysis.constants.joined(op, first, second)??;
                    (egraph.add(op.term(a, b)), limit)
                }
            };
            let limit = egraph.add(Term::Constant(limit));
            Some((Law::GatherBounds, egraph.add(op.term(base, limit))))
        }
        (_, Term::Kept(index, inner)) if allowed.has(Law::GatherAcrossLayout) => {
            Some((Law::GatherAcrossLayout, gathered_move(egraph, index, inner)?))
        }
        _ => None,
    }
}

/// Adds the cheapest spelling of a linear form: one Mul for each distinct scale, and the offset last.
fn spell(egraph: &mut EGraph, linear: &Linear) -> Option<Id> {
    let groups = linear.groups(&mut egraph.analysis.constants);
    let mut add = |term| egraph.add(term);
    let mut operands = Vec::new();
    for (scale, members) in groups {
        let (sum, negated) = signed_sum(members, &mut add)?;
        let scale = scale.map(|scale| add(Term::Constant(scale)));
        operands.push((scale.map_or(sum, |scale| add(Term::Mul([sum, scale]))), negated));
    }
    operands.extend(linear.offset.map(|offset| (add(Term::Constant(offset)), false)));
    let (sum, negated) = signed_sum(operands, &mut add)?;
    Some(if negated { add(Term::Neg(sum)) } else { sum })
}

fn spell_one(egraph: &mut EGraph, summand: Summand, offset: Option<Handle>) -> Option<Id> {
    spell(egraph, &Linear { summands: [summand].into_iter().collect(), offset })
}

/// The class as one base with a scale and a sign.
fn factored(egraph: &mut EGraph, id: Id) -> Option<Summand> {
    let mut linear = form(egraph, id);
    if linear.offset.is_some() {
        return Some(Summand { base: id, scale: None, negated: false });
    }
    let (scale, negated) = linear.take_common_factor();
    Some(Summand { base: spell(egraph, &linear)?, scale, negated })
}

/// `(a*s) op (b*t) = (a op b) * (s op t)`.
fn gathered_product(egraph: &mut EGraph, op: Op, a: Id, b: Id) -> Option<Id> {
    let (a, b) = (factored(egraph, a)?, factored(egraph, b)?);
    let scale = egraph.analysis.constants.joined(op, a.scale, b.scale)?;
    let base = egraph.add(op.term(a.base, b.base));
    spell_one(egraph, Summand { base, scale, negated: a.negated != b.negated }, None)
}

/// `move(a*s + o) = move(a)*move(s) + move(o)`, if the constants do not enlarge `a`.
fn gathered_move(egraph: &mut EGraph, index: usize, inner: Id) -> Option<Id> {
    let mut linear = form(egraph, inner);
    let from = &egraph.analysis.moves[index].as_ref()?.from;
    linear.summands.iter().find(|summand| egraph[summand.base].data.shape.as_ref() == Some(from))?;
    let offset = linear.offset.take();
    let (scale, negated) = linear.take_common_factor();
    let Algebra { constants, moves, .. } = &mut egraph.analysis;
    let by = moves[index].as_ref()?;
    let mut moved = |handle: Option<Handle>| handle.map_or(Some(None), |handle| constants.moved(handle, by).map(Some));
    let (scale, offset) = (moved(scale)?, moved(offset)?);
    let inner = spell(egraph, &linear)?;
    let base = egraph.add(Term::Kept(index, inner));
    spell_one(egraph, Summand { base, scale, negated }, offset)
}
