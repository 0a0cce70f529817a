//! `surgec check`: what a target refuses in a model, and whether the `tensorrt` pipeline repairs it.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use surgec_analysis::{Facts, Refusal, RefusalKind, Target, View};
use surgec_ir::{Module, NodeId, Text};
use surgec_passes::surgery::freeze_initializers_for;
use surgec_passes::{Manager, Registry, pin_inputs};

use crate::cli::CheckArgs;
use crate::{pipelines, report, target};

#[derive(Serialize)]
struct Finding {
    node: String,
    operator: Option<String>,
    kind: RefusalKind,
    reason: String,
    /// `None` if no repair was tried.
    repairable: Option<bool>,
}

pub(crate) fn run(args: &CheckArgs, registry: &Registry) -> anyhow::Result<()> {
    let (target, model) = (target::load(&args.target, registry)?, args.model.display().to_string());
    let mut module = surgec_frontend_onnx::load(&args.model)?;
    pin_inputs(&mut module, registry.operators(), &args.pins.input_shape, &args.pins.dim).context(model.clone())?;
    if let Some(remark) = freeze_initializers_for(&target, &mut module).context(model.clone())? {
        eprintln!("{remark}");
    }
    let refusals = refusals(&module, &target, registry);
    let repaired = (!refusals.is_empty() && !args.no_repair).then(|| Repaired::of(&module, &target, registry));
    let repaired = repaired.transpose().context(model.clone())?;
    let finding = |refusal: &Refusal| Finding {
        node: refusal.node.map_or("the model".into(), |node| module.describe_node(node)),
        operator: refusal.node.map(|node| module[node].kind().into()),
        kind: refusal.kind.clone(),
        reason: refusal.reason.clone(),
        repairable: repaired.as_ref().map(|repaired| !repaired.still_has(&module, refusal)),
    };
    let findings: Vec<Finding> = refusals.iter().map(finding).collect();

    let (name, mut out) = (Text::from(target.name()), std::io::BufWriter::new(std::io::stdout().lock()));
    if args.json {
        let json = serde_json::json!({"version": report::VERSION, "model": model, "target": target.name(), "refusals": findings});
        writeln!(out, "{json:#}")?;
    } else if findings.is_empty() {
        writeln!(out, "{name} accepts {model}")?;
    } else {
        for Finding { node, reason, repairable, .. } in &findings {
            let prospect =
                repairable.map_or("", |repairable| if repairable { " (repairable)" } else { " (no repair)" });
            writeln!(out, "{node}: {reason}{prospect}")?;
        }
    }
    out.flush()?;
    let advice = match repaired.map(|repaired| repaired.left) {
        None => String::new(),
        Some(0) => format!("; `surgec -p tensorrt --target {}` repairs all of it", args.target),
        Some(left) => format!("; objections left after `surgec -p tensorrt --target {}`: {left}", args.target),
    };
    ensure!(findings.is_empty(), "{name} refuses {model} (objections: {}){advice}", findings.len());
    Ok(())
}

fn refusals(module: &Module, target: &Target, registry: &Registry) -> Vec<Refusal> {
    let facts = Facts::infer(module, registry.operators());
    target.all_refusals(View::new(module, &facts, registry.operators()))
}

/// What is still refused once the repairs have run on a copy of the model.
#[derive(Default)]
struct Repaired {
    left: usize,
    of_model: FxHashSet<String>,
    /// Nodes of the original that survive, or whose result a refused node now computes.
    nodes: FxHashSet<NodeId>,
    /// The operators of refused nodes that have no such counterpart, as after inlining.
    operators: FxHashSet<String>,
}

impl Repaired {
    fn of(original: &Module, target: &Arc<Target>, registry: &Registry) -> anyhow::Result<Self> {
        let (mut pipeline, mut module) = (pipelines::load("tensorrt", registry)?, original.clone());
        pipeline.skip(registry, "partition")?;
        pipeline.settings_mut().target = Some(target.clone());
        Manager::new(&pipeline, registry.operators()).run(&mut module)?;

        let nodes: FxHashSet<NodeId> = original.walk(original.main()).into_iter().collect();
        let results = original.values().filter_map(|value| Some((original[value].name(), original[value].producer()?)));
        let producers: FxHashMap<&Text, NodeId> =
            results.filter(|(name, node)| !name.is_empty() && nodes.contains(node)).collect();
        let mut repaired = Self::default();
        for refusal in refusals(&module, target, registry) {
            repaired.left += 1;
            let Some(node) = refusal.node else {
                repaired.of_model.insert(refusal.reason);
                continue;
            };
            let mut outputs = module[node].outputs().iter().flatten();
            match nodes.get(&node).or_else(|| outputs.find_map(|&output| producers.get(module[output].name()))) {
                Some(&counterpart) => repaired.nodes.insert(counterpart),
                None => repaired.operators.insert(module[node].kind().into()),
            };
        }
        Ok(repaired)
    }

    fn still_has(&self, original: &Module, refusal: &Refusal) -> bool {
        match refusal.node {
            Some(node) => self.nodes.contains(&node) || self.operators.contains(original[node].kind()),
            None => self.of_model.contains(&refusal.reason),
        }
    }
}
