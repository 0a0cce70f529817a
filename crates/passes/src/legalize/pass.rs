//! The `legalize` pass: which repairs there are, when they fire, and what the user is told of them.

use std::cell::RefCell;
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{NodeRef, OperatorNames, Target, View};
use surgec_ir::{ElemType, Module, Tensor, ValueId};

use super::repair::{Case, Repair, Stage};
use super::{attention, attributes, casts, constants, elementwise, fourier, geometry};
use super::{comparisons, detectors, scales, selections, speculation};
use super::{in_place, numerics, portable, reductions, spelling, windows};
use super::{integer_products, layer_names, loops, pools, quantization, types, vendor};
use crate::framework::{Context, Effect, Pass, Patch, Rule};

/// For one node they are tried in this order.
static REPAIRS: LazyLock<Vec<Repair>> = LazyLock::new(|| {
    let families = [
        in_place::repairs,
        spelling::repairs,
        attributes::repairs,
        reductions::repairs,
        numerics::repairs,
        windows::repairs,
        loops::repairs,
        vendor::repairs,
        attention::repairs,
        elementwise::repairs,
        portable::repairs,
        pools::repairs,
        geometry::repairs,
        fourier::repairs,
        selections::repairs,
        detectors::repairs,
        speculation::repairs,
        comparisons::repairs,
        integer_products::repairs,
        scales::repairs,
        quantization::repairs,
        casts::repairs,
        types::repairs,
        constants::repairs,
    ];
    families.into_iter().flat_map(|repairs| repairs()).collect()
});

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Legalize {
    /// Compute doubles as floats even if the target reads them. TensorRT does so itself, silently.
    narrow_doubles: bool,
    /// Operators to repair even where the target accepts them.
    avoid: Vec<String>,
}

/// An entry of the report's `repairs`.
#[derive(Clone, Serialize)]
struct Applied {
    rule: &'static str,
    nodes: u64,
    effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<&'static str>,
}

struct Repairer<'a> {
    target: &'a Target,
    /// The repairs that the user allows.
    repairs: Vec<&'static Repair>,
    converted: RefCell<FxHashMap<(ValueId, ElemType), Tensor>>,
}

impl Repairer<'_> {
    fn attempt(&self, repair: &Repair, node: NodeRef) -> Option<Patch> {
        let refusals = self.target.own_refusals(node);
        if refusals.is_empty() && !repair.is_preventive {
            return None;
        }
        repair.attempt(Case { node, target: self.target, refusals: &refusals, converted: &self.converted })
    }

    /// Whether a repair may add this node: the target takes it, or a further repair does away with it.
    fn admits(&self, node: NodeRef) -> bool {
        let is_seam = || node.kind() == "Cast" && self.target.has_operator("Cast") && casts::is_seam(node);
        let refusals = self.target.own_refusals(node);
        refusals.is_empty()
            || is_seam()
            || portable::is_seam(node, &refusals)
            || self.repairs.iter().any(|repair| self.attempt(repair, node).is_some())
    }

    /// Whether any node is refused, or a preventive repair applies to it.
    fn has_work(&self, cx: &mut Context) -> bool {
        let (facts, module) = (cx.facts(), cx.module());
        let view = View::new(module, &facts, cx.operators());
        let preventive: Vec<_> = self.repairs.iter().filter(|repair| repair.is_preventive).collect();
        module.walk(module.main()).into_iter().map(|node| view.node(node)).any(|node| {
            let case = Case { node, target: self.target, refusals: &[], converted: &self.converted };
            !self.target.own_refusals(node).is_empty() || preventive.iter().any(|repair| repair.attempt(case).is_some())
        })
    }

    fn rules(&self, stage: Stage) -> Vec<Rule<'_>> {
        let due = self.repairs.iter().filter(|repair| repair.stage <= stage);
        let rules = due.map(|&repair| {
            described(repair, Rule::new(repair.name, repair.summary, |node| self.attempt(repair, node)))
        });
        rules.map(|rule| rule.admitting(|node| self.admits(node))).collect()
    }
}

/// What one repair makes of a node for a target that lacks the node's operator.
pub(crate) fn repair_by(name: &str, node: NodeRef) -> Option<Patch> {
    let repair = REPAIRS.iter().find(|repair| repair.name == name)?;
    let target = Target::new(name).without([node.kind().to_owned()]);
    Repairer { target: &target, repairs: Vec::new(), converted: RefCell::default() }.attempt(repair, node)
}

fn described<'a>(repair: &Repair, rule: Rule<'a>) -> Rule<'a> {
    let rule = rule.on(&repair.kinds.split_whitespace().collect::<Vec<_>>());
    if repair.effect > Effect::Exact { rule.rounding().unguarded() } else { rule }
}

impl Pass for Legalize {
    const NAME: &'static str = "legalize";
    const DESCRIPTION: &'static str = "Rewrites what the target refuses into what it accepts";

    fn rules(&self) -> Vec<Rule<'_>> {
        REPAIRS.iter().map(|repair| described(repair, Rule::direct(repair.name, repair.summary))).collect()
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let mut target = cx.target()?.clone();
        target = target.without(OperatorNames::new(cx.operators()).and_those_of(cx.module()).resolve(&self.avoid)?);
        if self.narrow_doubles {
            target = target.without_type(ElemType::F64);
        }
        let is_allowed = |repair: &&Repair| {
            !cx.settings().skipped_rules.iter().any(|name| name == repair.name)
                && (cx.may_round() || repair.effect == Effect::Exact)
        };
        let repairer = Repairer {
            target: &target,
            repairs: REPAIRS.iter().filter(is_allowed).collect(),
            converted: RefCell::default(),
        };
        in_place::repair(cx, &target)?;
        for stage in [Stage::Operators, Stage::Pairs, Stage::Types] {
            if repairer.has_work(cx) {
                cx.rewrite(repairer.rules(stage))?;
            }
        }
        // Folding a refused node may have made an output a constant.
        if !cx.fired.is_empty() {
            in_place::repair(cx, &target)?;
        }
        drop_unused_domains(cx.module_mut());
        layer_names::tell_quantizers_apart(cx.module_mut());
        account(cx);
        Ok(())
    }
}

/// ONNX Runtime's optimizer imports all of its domains into each model that it saves.
pub(crate) fn drop_unused_domains(module: &mut Module) {
    let graphs = module.functions().iter().map(|function| function.graph).chain([module.main()]);
    let nodes = graphs.flat_map(|graph| module.walk(graph));
    let defined = module.functions().iter().map(|function| function.op.domain());
    let used: FxHashSet<&str> =
        nodes.map(|node| module[node].op().domain()).chain(["", "ai.onnx"]).chain(defined).collect();
    let imported = module.info().opsets.iter().map(|(domain, _)| domain.to_str().into_owned());
    let mut unused: Vec<String> = imported.filter(|domain| !used.contains(domain.as_str())).collect();
    // A model must import something.
    unused.truncate(module.info().opsets.iter().count().saturating_sub(1));
    unused.iter().for_each(|domain| module.info_mut().opsets.remove(domain));
}

/// Reports the repairs of this run after those of earlier ones, and tells the user what they cost.
fn account(cx: &mut Context) {
    let mut applied: Vec<Applied> = cx.outcome().get().cloned().unwrap_or_default();
    for &Repair { name, effect, price, .. } in REPAIRS.iter() {
        let Some(&nodes) = cx.fired.get(name) else { continue };
        cx.effect = cx.effect.max(effect);
        if let Some(price) = price {
            cx.outcome()
                .remark(format!("Repair `{name}`, at {nodes} {}: {price}.", if nodes == 1 { "node" } else { "nodes" }));
        }
        applied.push(Applied { rule: name, nodes, effect, price });
    }
    cx.outcome().report("repairs", applied);
}
