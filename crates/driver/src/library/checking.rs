//! What a target refuses in a model, and whether a pipeline repairs it.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use surgec_analysis::{Facts, Refusal, RefusalKind, Target, View};
use surgec_ir::{Module, NodeId, Text};
use surgec_passes::surgery::freeze_initializers_for;
use surgec_passes::{Manager, Registry, build_obstacles};

use super::model::Model;
use crate::{pipelines, target};

/// One thing that a target refuses. It serializes as an entry of `surgec check --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Objection {
    /// The node as messages name it, or "the model".
    pub node: String,
    /// The node's operator.
    pub operator: Option<String>,
    kind: RefusalKind,
    /// What the target cannot do.
    pub reason: String,
    /// `None` if no repair was tried.
    pub repairable: Option<bool>,
}

pub(crate) struct Checked {
    pub(crate) objections: Vec<Objection>,
    /// How many objections there are after the repairs, if those were tried.
    pub(crate) left: Option<usize>,
}

impl Model {
    /// What a target, built in or in a file, refuses. With `try_repairs`, a copy of the model is compiled to find out
    /// what surgec can repair.
    pub fn check(&self, target: &str, try_repairs: bool) -> Result<Vec<Objection>> {
        let target = target::load(target, &self.registry)?;
        let mut module = Module::clone(&*self.finished()?);
        freeze_initializers_for(&target, &mut module)?;
        Ok(check(&module, &target, &self.registry, try_repairs)?.objections)
    }
}

pub(crate) fn check(module: &Module, target: &Arc<Target>, registry: &Registry, try_repairs: bool) -> Result<Checked> {
    let refusals = refusals(module, target, registry)?;
    let repaired = (try_repairs && !refusals.is_empty()).then(|| Repaired::of(module, target, registry)).transpose()?;
    let objection = |refusal: &Refusal| Objection {
        node: refusal.node.map_or("the model".into(), |node| module.describe_node(node)),
        operator: refusal.node.map(|node| module[node].kind().into()),
        kind: refusal.kind.clone(),
        reason: refusal.reason.clone(),
        repairable: repaired.as_ref().map(|repaired| !repaired.still_has(module, refusal)),
    };
    Ok(Checked { objections: refusals.iter().map(objection).collect(), left: repaired.map(|repaired| repaired.left) })
}

/// The built-in pipeline that repairs a model for this target.
pub(crate) fn pipeline_for(target: &Target) -> &'static str {
    if target.names_build_program() { "tensorrt" } else { "deploy" }
}

/// As in the verdict, the build command is judged only once all nodes are accepted.
fn refusals(module: &Module, target: &Target, registry: &Registry) -> Result<Vec<Refusal>> {
    let facts = Facts::infer(module, registry.operators());
    let view = View::new(module, &facts, registry.operators());
    let refusals = target.all_refusals(view);
    if refusals.is_empty() && target.names_build_program() { build_obstacles(view, target) } else { Ok(refusals) }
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
        let (mut pipeline, mut module) = (pipelines::load(pipeline_for(target), registry)?, original.clone());
        pipeline.skip(registry, "partition")?;
        pipeline.settings_mut().target = Some(target.clone());
        // An opset that cannot be reached is one more objection that is left.
        let outcome = Manager::new(&pipeline, registry.operators()).run(&mut module);
        if let Some(error) = outcome.err().filter(|error| !error.is_refusal()) {
            return Err(error.into());
        }

        let nodes: FxHashSet<NodeId> = original.walk(original.main()).into_iter().collect();
        let results = original.values().filter_map(|value| Some((original[value].name(), original[value].producer()?)));
        let producers: FxHashMap<&Text, NodeId> =
            results.filter(|(name, node)| !name.is_empty() && nodes.contains(node)).collect();
        let mut repaired = Self::default();
        for refusal in refusals(&module, target, registry)? {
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
