//! The equalities that are patterns. None makes a term larger.

use egg::{ConditionalApplier, Id, Pattern, Rewrite, Subst};

use super::algebra::{Algebra, EGraph};
use super::laws::Law;
use super::term::Term;

/// `?a` and `?b` stand for constants, and `?x`, `?y` and `?z` for anything else.
const EQUALITIES: &[(Law, &str, &str)] = &[
    (Law::CancelNegation, "(neg (neg ?x))", "?x"),
    (Law::CancelNegation, "(+ ?x (neg ?y))", "(- ?x ?y)"),
    (Law::CancelNegation, "(+ (neg ?y) ?x)", "(- ?x ?y)"),
    (Law::CancelNegation, "(+ (neg ?x) ?a)", "(- ?a ?x)"),
    (Law::CancelNegation, "(- ?x (neg ?y))", "(+ ?x ?y)"),
    (Law::CancelNegation, "(* (neg ?x) (neg ?y))", "(* ?x ?y)"),
    (Law::CancelNegation, "(* (neg ?x) ?a)", "(* ?x (neg ?a))"),
    (Law::CancelNegation, "(/ (neg ?x) ?a)", "(/ ?x (neg ?a))"),
    (Law::CancelNegation, "(neg (* ?x ?a))", "(* ?x (neg ?a))"),
    (Law::CancelNegation, "(neg (/ ?x ?a))", "(/ ?x (neg ?a))"),
    (Law::CommonFactor, "(+ (* ?x ?z) (* ?y ?z))", "(* (+ ?x ?y) ?z)"),
    (Law::CommonFactor, "(+ (* ?x ?z) (* ?z ?y))", "(* (+ ?x ?y) ?z)"),
    (Law::CommonFactor, "(+ (* ?z ?x) (* ?y ?z))", "(* (+ ?x ?y) ?z)"),
    (Law::CommonFactor, "(+ (* ?z ?x) (* ?z ?y))", "(* (+ ?x ?y) ?z)"),
    (Law::CommonFactor, "(- (* ?x ?z) (* ?y ?z))", "(* (- ?x ?y) ?z)"),
    (Law::CommonFactor, "(- (* ?x ?z) (* ?z ?y))", "(* (- ?x ?y) ?z)"),
    (Law::CommonFactor, "(- (* ?z ?x) (* ?y ?z))", "(* (- ?x ?y) ?z)"),
    (Law::CommonFactor, "(- (* ?z ?x) (* ?z ?y))", "(* (- ?x ?y) ?z)"),
    (Law::CommonFactor, "(+ (/ ?x ?z) (/ ?y ?z))", "(/ (+ ?x ?y) ?z)"),
    (Law::CommonFactor, "(- (/ ?x ?z) (/ ?y ?z))", "(/ (- ?x ?y) ?z)"),
    (Law::ConstantQuotient, "(* (/ ?a ?x) ?b)", "(/ (* ?a ?b) ?x)"),
    (Law::ConstantQuotient, "(/ (/ ?a ?x) ?b)", "(/ (/ ?a ?b) ?x)"),
    (Law::ConstantQuotient, "(neg (/ ?a ?x))", "(/ (neg ?a) ?x)"),
];

pub(super) fn rewrites() -> Vec<(Law, Rewrite<Term, Algebra>)> {
    let build = |&(law, from, to): &(Law, &str, &str)| {
        let [searcher, applier] =
            [from, to].map(|text| text.parse::<Pattern<Term>>().expect("the pattern is well formed"));
        let is_constant = |variable: egg::Var| (variable, matches!(variable.to_string().as_str(), "?a" | "?b"));
        let kinds: Vec<_> = searcher.vars().into_iter().map(is_constant).collect();
        let condition = move |egraph: &mut EGraph, _: Id, found: &Subst| {
            kinds.iter().all(|&(variable, constant)| egraph[found[variable]].data.constant.is_some() == constant)
        };
        let rewrite = Rewrite::new(from, searcher, ConditionalApplier { condition, applier });
        (law, rewrite.expect("the result has no variable of its own"))
    };
    EQUALITIES.iter().map(build).collect()
}
