//! Equality saturation over elementwise arithmetic, with `egg`.
//!
//! [`tree`] cuts the graph into single-use trees. Each that may shrink gets an e-graph of its own ([`search`]), whose
//! analysis ([`algebra`]) and patterns ([`rewrites`]) add equal forms. Only a strictly smaller tree is taken.

mod algebra;
mod constants;
mod evaluate;
mod laws;
mod linear;
mod masks;
mod neutral;
mod rewrites;
mod search;
mod signs;
mod term;
mod tree;

use std::cell::{Cell, LazyCell, RefCell};

use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::NodeRef;

use crate::framework::{Context, Pass, Patch, Registry, Rule};
use crate::fusion::RuntimePatterns;
use laws::{Law, Laws};
use search::SearchScope;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<Saturate>();
}

#[derive(Default, Deserialize, JsonSchema)]
struct Saturate;

/// How much one search of a tree regroups. If the rewriter refuses its result as unsafe, the next one is tried.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Everything,
    /// Added constants stay where they are.
    Factors,
    /// Floats keep every bit.
    Exact,
}

fn local_rules<'a>(patterns: &RuntimePatterns) -> Vec<Rule<'a>> {
    vec![
        Rule::new(
            "neutral-operand",
            "x*1 = x/1 = x^1 = x - 0 = Max(x, -inf) = x",
            patterns.bind(neutral::neutral_operand),
        )
        .on(&["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sum"]),
        Rule::new("zero-addend", "x + 0 = x, but for the sign of a zero", patterns.bind(neutral::zero_addend))
            .on(&["Add", "Sub", "Sum"])
            .rounding()
            .unguarded(),
        Rule::new("masked-twice", "(x + y*m)*m = (x + y)*m, for a mask of 0s and 1s", masks::masked_twice)
            .on(&["Mul"])
            .rounding()
            .unguarded(),
        Rule::new("shared-sign", "Concat(-b, a)*s = Concat(b, a)*(s*signs)", signs::sign_into_shared_factor)
            .on(&["Mul"]),
    ]
}

fn tree_rule<'a>(shrink: impl FnMut(NodeRef) -> Option<Patch> + 'a) -> Rule<'a> {
    Rule::new("smaller-tree", "a tree of arithmetic becomes the smallest that the rules below reach", shrink)
        .on(&["Add", "Sub", "Mul", "Div", "Neg", "Min", "Max"])
}

impl Pass for Saturate {
    const NAME: &'static str = "saturate";
    const DESCRIPTION: &'static str = "Gathers constants, common factors and like terms, by equality saturation";

    fn rules(&self) -> Vec<Rule<'_>> {
        let laws = Law::ALL.map(|law| {
            let rule = Rule::direct(law.text().0, law.text().1);
            if law.is_exact() { rule } else { rule.rounding() }
        });
        local_rules(&RuntimePatterns::default()).into_iter().chain([tree_rule(|_| None)]).chain(laws).collect()
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let skipped = &cx.settings().skipped_rules;
        let all: Laws = Law::ALL.into_iter().filter(|law| !skipped.iter().any(|name| name == law.text().0)).collect();
        let exact = all.iter().filter(|law| law.is_exact()).collect();
        let patterns = RuntimePatterns::default();
        let rewrites = LazyCell::new(rewrites::rewrites);
        let forest = RefCell::new(tree::Forest::default());
        // Where a search that may regroup everything finds no smaller tree, no other will.
        let hopeless = Cell::new(None);
        let shrink = |node: NodeRef, attempt: Reach| {
            if attempt == Reach::Everything {
                hopeless.set(Some(node.id()));
            } else if hopeless.get() == Some(node.id()) {
                return None;
            }
            let tree = forest.borrow_mut().tree_at(node, &patterns).filter(tree::Tree::is_promising)?;
            let regroups = attempt != Reach::Exact || node.output(0)?.elem()?.is_int();
            let scope =
                SearchScope { laws: if regroups { all } else { exact }, keeps_shifts: attempt == Reach::Factors };
            let smaller = search::search(&tree, scope, &rewrites)?;
            hopeless.set(None);
            smaller.patch()
        };
        let mut rules = local_rules(&patterns);
        rules.extend([
            tree_rule(|node| shrink(node, Reach::Everything)).rounding(),
            tree_rule(|node| shrink(node, Reach::Factors)).rounding(),
            tree_rule(|node| shrink(node, Reach::Exact)),
        ]);
        cx.rewrite(rules)
    }
}
