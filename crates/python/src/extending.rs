//! The process's registry, and the passes and rules that Python adds to it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use pyo3::prelude::*;
use serde_json::{Map, Value};
use surgec::anyhow::{Context as _, bail, ensure};
use surgec::ir::OpName;
use surgec::{ClosurePass, Context, Effect, NodeRef, Operand, PassEditor, Patch, Registry, Result, Rule, tracing};

use crate::arrays::RawArray;
use crate::attributes::RawAttributes;
use crate::boundary::{call_back, guarded};
use crate::core::{NodeId, ValueId, lend};
use crate::reading::present_value;

static REGISTRY: LazyLock<Mutex<Arc<Registry>>> = LazyLock::new(|| Mutex::new(Arc::new(surgec::standard_registry())));

pub(crate) fn registry() -> Arc<Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Changes a copy, so that a compilation that is running keeps what it started with.
pub(crate) fn register(add: impl FnOnce(&mut Registry) -> &mut Registry) {
    let old = registry();
    let mut new = Registry::clone(&old);
    add(&mut new);
    *REGISTRY.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
}

/// Reports name rules after their pass is gone.
pub(crate) fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}

fn effect_of(word: &str) -> Result<Effect> {
    Ok(match word {
        "annotates" => Effect::Annotates,
        "exact" => Effect::Exact,
        "rounding" => Effect::Rounding,
        "lossy" => Effect::Lossy,
        "meaning" => Effect::Meaning,
        _ => bail!("the effect is `annotates`, `exact`, `rounding`, `lossy` or `meaning`, not `{word}`"),
    })
}

#[pyfunction]
pub(crate) fn is_pass(name: &str) -> bool {
    registry().has_pass(name)
}

/// `run` is called with a core, and the options as JSON.
#[pyfunction]
pub(crate) fn register_pass(
    name: &str,
    description: &str,
    effect: &str,
    defaults: &str,
    run: Py<PyAny>,
) -> PyResult<()> {
    guarded(|| {
        let mut pass = ClosurePass::new(name, description).effect(effect_of(effect)?);
        for (option, default) in serde_json::from_str::<Map<String, Value>>(defaults)? {
            pass = pass.option(&option, default);
        }
        let pass = pass.run(move |cx, options| {
            let options = serde_json::to_string(options)?;
            PassEditor::run(cx, |editor| {
                call_back(|py| lend(py, editor, |core| run.call1(py, (core, options)).map(drop)));
                Ok(())
            })
        });
        register(|registry| registry.add_closure_pass(pass));
        Ok(())
    })
}

/// Registers a pass of one rule. `apply` is called with a core and a node, and gives a [`Plan`] or `None`.
#[pyfunction]
pub(crate) fn register_rule(
    name: &str,
    description: &str,
    effect: &str,
    roots: Vec<String>,
    apply: Py<PyAny>,
) -> PyResult<()> {
    guarded(|| {
        let (name, description, effect) = (interned(name), interned(description), effect_of(effect)?);
        ensure!(effect != Effect::Annotates, "a rule edits the graph, so its effect cannot be `annotates`");
        ensure!(!roots.is_empty(), "the rule `{name}` needs an operator to be called for");
        let known = registry();
        for root in roots.iter().filter(|root| !root.contains("::") && known.operators().get(root).is_none()) {
            tracing::warn!("the rule `{name}` is for {root}, which is no operator of ONNX");
        }
        let apply = Arc::new(apply);
        let make = move || {
            let apply = apply.clone();
            let rule = Rule::new(name, description, move |root| call_back(|py| propose(apply.bind(py), root)));
            let rule = rule.on(&Vec::from_iter(roots.iter().map(String::as_str)));
            if matches!(effect, Effect::Rounding | Effect::Lossy) { rule.rounding() } else { rule }
        };
        let pass = ClosurePass::new(name, description).effect(effect).rule(make).run(|cx, _| import_domains(cx));
        register(|registry| registry.add_closure_pass(pass));
        Ok(())
    })
}

/// A rule may bring an operator of a domain that the model lacks.
fn import_domains(cx: &mut Context) -> Result<()> {
    PassEditor::run(cx, |model| {
        let module = model.module();
        let domains = module.walk(module.main()).into_iter().map(|node| module[node].op().domain());
        let missing: BTreeSet<String> =
            domains.filter(|domain| module.info().opsets.get(domain).is_none()).map(String::from).collect();
        missing.iter().for_each(|domain| model.set_opset(domain, 1));
        Ok(())
    })
}

#[derive(FromPyObject)]
enum PlannedInput<'py> {
    Value(ValueId),
    /// The outputs of the plan's nodes, counted through.
    Result(usize),
    Array(RawArray<'py>),
}

/// An operator, its inputs, its attributes and the number of its outputs.
#[derive(FromPyObject)]
struct PlannedNode<'py>(String, Vec<Option<PlannedInput<'py>>>, RawAttributes<'py>, usize);

/// New nodes, and what stands in for each output of the root.
#[derive(FromPyObject)]
struct Plan<'py>(Vec<PlannedNode<'py>>, Vec<Option<PlannedInput<'py>>>);

fn propose(apply: &Bound<PyAny>, root: NodeRef) -> PyResult<Option<Patch>> {
    let plan = lend(apply.py(), &mut root.view(), |core| apply.call1((core, NodeId(root.id()))))?;
    let Some(plan) = plan.extract::<Option<Plan>>()? else { return Ok(None) };
    guarded(|| patch_of(plan, root))
}

fn patch_of(Plan(nodes, replacements): Plan, root: NodeRef) -> Result<Option<Patch>> {
    let mut patch = Patch::new(root);
    let mut results = Vec::new();
    for PlannedNode(op, inputs, attributes, outputs) in nodes {
        check_operator(&op, root)?;
        let inputs = operands(&mut patch, root, &results, inputs)?;
        let mut node = patch.node(op.as_str(), inputs);
        for (name, value) in &attributes {
            node = node.attr(name, value.to_value()?);
        }
        results.extend(node.many(outputs));
    }
    let replacements = operands(&mut patch, root, &results, replacements)?;
    Ok(patch.finish_all(root, replacements))
}

fn operands(
    patch: &mut Patch,
    root: NodeRef,
    results: &[Operand],
    inputs: Vec<Option<PlannedInput>>,
) -> Result<Vec<Operand>> {
    let each = inputs.into_iter().map(|input| match input {
        Some(PlannedInput::Value(value)) => present_value(root.view().module(), value).map(|_| value.0.into()),
        Some(PlannedInput::Result(index)) => results.get(index).copied().context("the value is not computed yet"),
        Some(PlannedInput::Array(array)) => Ok(patch.operand(array.to_array()?)),
        None => Ok(Operand::ABSENT),
    });
    each.collect()
}

/// The rewriter takes an operator that it does not know for a plugin, and so would let a misspelt one through.
fn check_operator(op: &str, root: NodeRef) -> Result<()> {
    if OpName::from(op).domain().is_empty() {
        let row = root.view().operators().get(op);
        let first = row
            .with_context(|| format!("{op} is no operator of ONNX; write a plugin as `domain::{op}`"))?
            .first_opset();
        ensure!(first <= root.opset(), "{op} needs opset {first}, and the model has {}", root.opset());
    }
    Ok(())
}
