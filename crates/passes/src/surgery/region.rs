//! Passes that take nodes out of a graph, or put one in their place.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::did_you_mean;
use surgec_ir::{AttrValue, Module, NewNode, OpName, Origin, Position, ValueId};

use super::names::{find_nodes, find_tensors};
use super::operation::{import_domain, operate};
use super::types::types_of;
use super::wildcards::expand_nodes;
use super::wiring::{bypass, redirect};
use crate::framework::{Context, Effect, Pass, PipelineError};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RemoveNodes {
    /// Nodes to remove, each by its own name or that of an output.
    nodes: Vec<String>,
    /// Operators whose nodes are all removed, each `Name` or `domain::Name`.
    operators: Vec<String>,
    /// Which input of a removed node its readers get, counted from 0.
    input: usize,
}

impl Pass for RemoveNodes {
    const NAME: &'static str = "remove-nodes";
    const DESCRIPTION: &'static str = "Removes named nodes, and connects their readers to their input";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!(self.nodes.is_empty() && self.operators.is_empty()), "`nodes` or `operators`")?;
        operate(cx, Self::NAME, |cx, _| {
            let module = cx.module_mut();
            let all = module.walk(module.main());
            let mut chosen: FxHashSet<_> =
                find_nodes(module, &all, &expand_nodes(module, &all, &self.nodes)?)?.into_iter().collect();
            for kind in self.operators.iter().map(|kind| kind.trim()) {
                if all.iter().all(|&node| module[node].kind() != kind) {
                    let hint = did_you_mean(kind, all.iter().map(|&node| module[node].kind()));
                    bail!("the model has no operator `{}`{hint}", kind.escape_debug());
                }
                chosen.extend(all.iter().filter(|&&node| module[node].kind() == kind));
            }
            // In order, so that no use is moved twice; but a node's bodies go with it.
            for node in all.into_iter().filter(|node| chosen.contains(node)) {
                if !module[node].is_removed() {
                    bypass(module, node, self.input)?;
                }
            }
            Ok(())
        })
    }
}

/// The value of an attribute. A number without a point is an integer.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an attribute is a number, a string, or a list of either")]
enum AttributeLiteral {
    Bool(bool),
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
}

impl From<AttributeLiteral> for AttrValue {
    fn from(literal: AttributeLiteral) -> Self {
        match literal {
            AttributeLiteral::Bool(flag) => flag.into(),
            AttributeLiteral::Int(int) => int.into(),
            AttributeLiteral::Float(float) => float.into(),
            AttributeLiteral::Text(text) => text.as_str().into(),
            AttributeLiteral::Ints(ints) => ints.into(),
            AttributeLiteral::Floats(floats) => floats.into(),
            AttributeLiteral::Texts(texts) => Self::Texts(texts.into_iter().map(Into::into).collect()),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ReplaceRegion {
    /// The tensors that the new node reads, in order.
    inputs: Vec<String>,
    /// The tensors that it computes, in order. They keep their names and types.
    outputs: Vec<String>,
    /// Its operator: `Name` or `domain::Name`.
    operator: String,
    /// Its name.
    name: String,
    /// Its attributes, such as `{"axis": 1, "epsilon": 0.001}`. A number without a point is an integer.
    attributes: BTreeMap<String, AttributeLiteral>,
    /// The version at which a new domain is imported; 1 if left out.
    domain_version: Option<u32>,
}

impl Pass for ReplaceRegion {
    const NAME: &'static str = "replace-region";
    const DESCRIPTION: &'static str = "Replaces what lies between named tensors with one node, such as a plugin";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(
            !self.operator.trim().is_empty() && !self.outputs.is_empty(),
            "`operator` and `outputs`",
        )?;
        let (op, operators) = (OpName::from(self.operator.trim()), cx.operators());
        operate(cx, Self::NAME, |cx, facts| {
            let module = cx.module_mut();
            let (inputs, outputs) = (find_tensors(module, &self.inputs)?, find_tensors(module, &self.outputs)?);
            check_region(module, &inputs, &outputs)?;
            import_domain(module, operators, &op, self.domain_version.unwrap_or(1).into())?;
            let types = types_of(module, facts, &outputs);
            let new = NewNode::new(op, inputs).named(self.name.as_str()).outputs(outputs.len());
            let new = self.attributes.iter().fold(new, |new, (name, value)| new.attr(name, value.clone()));
            let node = module.add_node(Position::End(module.main()), new)?;
            for (index, (old, declared)) in outputs.into_iter().zip(types).enumerate() {
                let new = module[node].output(index).context("the new node lacks an output")?;
                module.declare(new, declared);
                redirect(module, old, new)?;
            }
            Ok(())
        })
    }
}

/// Fails unless one node can compute `outputs` from `inputs` and constants.
pub(super) fn check_region(module: &Module, inputs: &[ValueId], outputs: &[ValueId]) -> Result<()> {
    let sources = |from: &[ValueId], stops: &[ValueId]| {
        let (mut seen, mut found) = (FxHashSet::from_iter(stops.iter().copied()), from.to_vec());
        let mut pending = found.clone();
        while let Some(value) = pending.pop() {
            let operands = module[value].producer().into_iter().flat_map(|node| module.operands(node));
            for operand in operands.filter(|&operand| seen.insert(operand)) {
                found.push(operand);
                pending.push(operand);
            }
        }
        found
    };
    let (upstream, mut seen) = (FxHashSet::from_iter(sources(inputs, &[])), FxHashSet::default());
    for &output in outputs {
        let shown = module.describe_value(output);
        ensure!(module[output].producer().is_some(), "no node computes {shown}");
        ensure!(seen.insert(output), "the output {shown} is listed twice");
        ensure!(!upstream.contains(&output), "an input is computed from the output {shown}, which makes a cycle");
    }
    match sources(outputs, inputs).into_iter().find(|&value| matches!(module[value].origin(), Origin::Input(_))) {
        Some(input) => bail!("the region depends on {} past its `inputs`", module.describe_value(input)),
        None => Ok(()),
    }
}
