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

use std::cell::LazyCell;

use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::NodeRef;
use surgec_ir::ElemType;

use crate::framework::{Context, Pass, Patch, Registry, Rule};
use crate::fusion::RuntimePatterns;
use crate::matching::decides_an_integer;
use laws::{Law, Laws};

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<Saturate>();
}

#[derive(Default, Deserialize, JsonSchema)]
struct Saturate;

/// The rules that the rewriter applies, with `shrink` as the search.
fn applied_rules<'a>(shrink: impl FnMut(NodeRef) -> Option<Patch> + 'a, patterns: &RuntimePatterns) -> Vec<Rule<'a>> {
    vec![
        Rule::new(
            "neutral-operand",
            "x*1 = x/1 = x^1 = x - 0 = Max(x, -inf) = x",
            patterns.bind(neutral::neutral_operand),
        )
        .on(&["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sum"]),
        Rule::new("zero-addend", "x + 0 = x, but for the sign of a zero", patterns.bind(neutral::zero_addend))
            .on(&["Add", "Sub", "Sum"])
            .rounding(),
        Rule::new("masked-twice", "(x + y*m)*m = (x + y)*m, for a mask of 0s and 1s", masks::masked_twice)
            .on(&["Mul"])
            .rounding(),
        Rule::new("shared-sign", "Concat(-b, a)*s = Concat(b, a)*(s*signs)", signs::sign_into_shared_factor)
            .on(&["Mul"]),
        Rule::new("smaller-tree", "a tree of arithmetic becomes the smallest that the rules below reach", shrink)
            .on(&["Add", "Sub", "Mul", "Div", "Neg", "Min", "Max"]),
    ]
}

impl Pass for Saturate {
    const NAME: &'static str = "saturate";
    const DESCRIPTION: &'static str = "Gathers constants, common factors and like terms, by equality saturation";

    fn rules(&self) -> Vec<Rule<'_>> {
        let laws = Law::ALL.map(|law| {
            let rule = Rule::direct(law.text().0, law.text().1);
            if law.is_exact() { rule } else { rule.rounding() }
        });
        applied_rules(|_| None, &RuntimePatterns::default()).into_iter().chain(laws).collect()
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let skipped = &cx.settings().skipped_rules;
        let all: Laws = Law::ALL.into_iter().filter(|law| !skipped.iter().any(|name| name == law.text().0)).collect();
        let (exact, may_round) = (all.iter().filter(|law| law.is_exact()).collect(), cx.may_round());
        let (patterns, rewrites) = (RuntimePatterns::default(), LazyCell::new(rewrites::rewrites));
        let (mut forest, mut counts) = (tree::Forest::default(), [0; Law::ALL.len()]);
        let shrink = |node: NodeRef| {
            let tree = forest.tree_at(node, &patterns).filter(tree::Tree::is_promising)?;
            let elem = node.output(0)?.elem()?;
            let has_room = may_round && matches!(elem, ElemType::F32 | ElemType::F64);
            let regroups = elem.is_int() || (has_room && !decides_an_integer(node));
            let (patch, used) = search::search(&tree, if regroups { all } else { exact }, &rewrites)?;
            used.iter().for_each(|law| counts[law as usize] += 1);
            Some(patch)
        };
        cx.rewrite(applied_rules(shrink, &patterns))?;
        let counts = Law::ALL.iter().zip(counts).filter(|&(_, count)| count > 0);
        cx.fired.extend(counts.map(|(law, count)| (law.text().0, count)));
        Ok(())
    }
}
