//! Passes that move a model's boundary: which tensors are its inputs and outputs, and what they are called.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Facts, Operators};
use surgec_ir::{Module, Origin, Text, TypeKind, ValueId};

use super::detach::detach_sizes;
use super::names::{find_inputs, find_outputs, find_tensors, listed};
use super::operation::operate;
use super::types::{GivenTypes, contradicts, types_of};
use super::wildcards::{expand_inputs, expand_outputs, expand_tensors};
use crate::cleanup::DeadCode;
use crate::framework::{Context, Effect, Pass, PipelineError};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Extract {
    /// The tensors that become the inputs. Without any, the inputs that are still read stay.
    inputs: Vec<String>,
    /// The tensors that become the outputs. Without any, the outputs stay.
    outputs: Vec<String>,
    /// Types for new inputs and outputs, such as `{"x": "float[N,3]"}`. The others are inferred.
    types: BTreeMap<String, String>,
}

impl Pass for Extract {
    const NAME: &'static str = "extract";
    const DESCRIPTION: &'static str = "Keeps only the subgraph between named tensors";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!(self.inputs.is_empty() && self.outputs.is_empty()), "`inputs` or `outputs`")?;
        operate(cx, Self::NAME, |cx, facts| {
            let (main, module) = (cx.module().main(), cx.module_mut());
            let input_names = expand_tensors(module, &self.inputs)?;
            let output_names = expand_tensors(module, &self.outputs)?;
            let given = GivenTypes::read(&self.types, &[&input_names[..], &output_names].concat())?;
            let replaced = find_tensors(module, &input_names)?;
            if !self.outputs.is_empty() {
                let (values, old) = (find_tensors(module, &output_names)?, module[main].outputs().len());
                append_outputs(module, facts, &output_names, &values, &given, FxHashSet::default())?;
                module.retain_outputs(main, |index| index >= old);
            }
            let inputs = cut(module, facts, &input_names, &given)?;
            if !inputs.is_empty() {
                detach_sizes(module, facts, &inputs.iter().copied().zip(replaced).collect::<Vec<_>>())?;
            }
            DeadCode.run(cx)?;
            let inputs: FxHashSet<ValueId> = inputs.into_iter().collect();
            let module = cx.module_mut();
            let mut kept = Vec::new();
            let mut missing = Vec::new();
            for input in module[main].inputs() {
                let is_read = !module[input.value].uses().is_empty();
                let is_listed = inputs.contains(&input.value);
                if is_read && !is_listed && !inputs.is_empty() && input.default.is_none() {
                    missing.push(module[input.value].name().clone());
                }
                kept.push(is_read || is_listed);
            }
            ensure!(
                missing.is_empty(),
                "the outputs depend on {} too, which `inputs` does not list",
                listed(missing.into_iter())
            );
            Ok(module.retain_inputs(main, |index| kept[index])?)
        })
    }
}

/// Appends an input for each name, and makes the readers of that tensor read it. An old input moves to its place.
fn cut(module: &mut Module, facts: &Facts, names: &[String], given: &GivenTypes) -> Result<Vec<ValueId>> {
    let (main, values) = (module.main(), find_tensors(module, names)?);
    let defaults: FxHashMap<_, _> = module[main].inputs().iter().map(|old| (old.value, old.default.clone())).collect();
    let (mut inputs, mut seen) = (Vec::new(), FxHashSet::default());
    for ((name, &old), inferred) in names.iter().zip(&values).zip(types_of(module, facts, &values)) {
        let given = given.of(name);
        let name = Text::from(name.trim());
        ensure!(seen.insert(old), "the tensor `{name}` is listed twice");
        let own = module[old].declared().filter(|_| defaults.contains_key(&old)).cloned();
        let unknown = || format!("the type of `{name}` is not known, so give it in `types`");
        let declared = given.or(own).or(inferred).with_context(unknown)?;
        let input = module.add_input(main, name, Some(declared), defaults.get(&old).cloned().flatten());
        let is_in_main = |site: &_| module.is_within(module.graph_of_use(*site), main);
        let sites: Vec<_> = module[old].uses().iter().copied().filter(is_in_main).collect();
        sites.into_iter().try_for_each(|site| module.set_use(site, input))?;
        inputs.push(input);
    }
    remove_inputs(module, &values).map(|()| inputs)
}

/// Takes those of `values` that are inputs out of the interface. Nothing may read them.
pub(super) fn remove_inputs(module: &mut Module, values: &[ValueId]) -> Result<()> {
    let (main, values): (_, FxHashSet<_>) = (module.main(), values.iter().collect());
    let kept: Vec<bool> = module[main].inputs().iter().map(|input| !values.contains(&input.value)).collect();
    Ok(module.retain_inputs(main, |index| kept[index])?)
}

fn append_outputs(
    module: &mut Module,
    facts: &Facts,
    names: &[String],
    values: &[ValueId],
    given: &GivenTypes,
    mut taken: FxHashSet<Text>,
) -> Result<()> {
    for ((name, &value), inferred) in names.iter().zip(values).zip(types_of(module, facts, values)) {
        let given = given.of(name);
        let name = Text::from(name.trim());
        if let Some(given) = &given {
            ensure!(!contradicts(given, &facts[value]), "`{name}` is {}, so it cannot be {given}", facts[value]);
        }
        if !taken.insert(name.clone()) {
            continue;
        }
        let declared = given.or(inferred);
        if declared.as_deref().is_none_or(|own| matches!(own.kind, TypeKind::Tensor { shape: None, .. })) {
            tracing::warn!(
                "the type or rank of the output `{name}` is not known, and ONNX's checker needs both: give it in `types`"
            );
        }
        module.add_output(module.main(), name, value)?.declared = declared;
    }
    Ok(())
}

/// Makes tensors of the main graph outputs too, with the types that inference gives them.
pub fn add_outputs(module: &mut Module, operators: &Operators, names: &[String]) -> Result<()> {
    add_typed_outputs(module, operators, names, &GivenTypes::default())
}

fn add_typed_outputs(module: &mut Module, operators: &Operators, names: &[String], given: &GivenTypes) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let names = &expand_tensors(module, names)?;
    let (values, facts) = (find_tensors(module, names)?, Facts::infer_cautiously(module, operators));
    let taken = module[module.main()].outputs().iter().map(|output| output.name.clone()).collect();
    append_outputs(module, &facts, names, &values, given, taken)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct AddInputs {
    /// The tensors or weights that the caller will supply.
    tensors: Vec<String>,
    /// Types for them, such as `{"x": "float[N,3]"}`. The others are inferred.
    types: BTreeMap<String, String>,
}

impl Pass for AddInputs {
    const NAME: &'static str = "add-inputs";
    const DESCRIPTION: &'static str = "Turns named tensors into inputs, and removes what computed them";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!self.tensors.is_empty(), "`tensors`")?;
        operate(cx, Self::NAME, |cx, facts| {
            let names = expand_tensors(cx.module(), &self.tensors)?;
            let given = GivenTypes::read(&self.types, &names)?;
            cut(cx.module_mut(), facts, &names, &given).map(drop)
        })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct DropInputs {
    /// The inputs to drop. Without any, all that no output depends on.
    inputs: Vec<String>,
}

impl Pass for DropInputs {
    const NAME: &'static str = "drop-inputs";
    const DESCRIPTION: &'static str = "Drops inputs that no output depends on";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        operate(cx, Self::NAME, |cx, _| {
            DeadCode.run(cx)?;
            let module = cx.module_mut();
            let mut inputs = find_inputs(module, &expand_inputs(module, &self.inputs)?)?;
            let is_read = |input: &ValueId| !module[*input].uses().is_empty();
            if inputs.iter().any(is_read) {
                let read = inputs.iter().copied().filter(is_read).map(|input| module[input].name().clone());
                bail!("an output depends on {}; `freeze-inputs` gives it a value", listed(read));
            }
            if inputs.is_empty() {
                inputs.extend(module[module.main()].inputs().iter().map(|own| own.value).filter(|own| !is_read(own)));
            }
            remove_inputs(module, &inputs)
        })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct AddOutputs {
    /// The tensors that become outputs too.
    tensors: Vec<String>,
    /// Types for them, such as `{"y": "float[N,3]"}`. The others are inferred.
    types: BTreeMap<String, String>,
}

impl Pass for AddOutputs {
    const NAME: &'static str = "add-outputs";
    const DESCRIPTION: &'static str = "Makes named tensors outputs too";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!self.tensors.is_empty(), "`tensors`")?;
        let operators = cx.operators();
        let given = GivenTypes::read(&self.types, &expand_tensors(cx.module(), &self.tensors)?)?;
        operate(cx, Self::NAME, |cx, _| add_typed_outputs(cx.module_mut(), operators, &self.tensors, &given))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct DropOutputs {
    /// The outputs to drop.
    outputs: Vec<String>,
}

impl Pass for DropOutputs {
    const NAME: &'static str = "drop-outputs";
    const DESCRIPTION: &'static str = "Drops named outputs, and what only they need";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!self.outputs.is_empty(), "`outputs`")?;
        operate(cx, Self::NAME, |cx, _| {
            let (main, module) = (cx.module().main(), cx.module_mut());
            let dropped: FxHashSet<usize> =
                find_outputs(module, &expand_outputs(module, &self.outputs)?)?.into_iter().collect();
            ensure!(dropped.len() < module[main].outputs().len(), "no output would be left");
            module.retain_outputs(main, |index| !dropped.contains(&index));
            Ok(())
        })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Rename {
    /// Each old name with the new one, such as `{"input.1": "image"}`.
    tensors: BTreeMap<String, String>,
}

impl Pass for Rename {
    const NAME: &'static str = "rename";
    const DESCRIPTION: &'static str = "Renames inputs, outputs and other tensors, all at once";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!self.tensors.is_empty(), "`tensors`")?;
        let pairs: Vec<_> = self.tensors.iter().map(|(old, new)| (old.as_str(), new.as_str())).collect();
        operate(cx, Self::NAME, |cx, _| rename_tensors(cx.module_mut(), &pairs))
    }
}

/// Gives tensors new names, so that two may swap theirs. It fails before it changes anything.
pub fn rename_tensors(module: &mut Module, pairs: &[(&str, &str)]) -> Result<()> {
    let main = module.main();
    find_tensors(module, &pairs.iter().map(|pair| pair.0).collect::<Vec<_>>())?;
    let renamed: FxHashMap<Text, Text> =
        pairs.iter().map(|(old, new)| (old.trim().into(), new.trim().into())).collect();
    let is_written = |&value: &ValueId| match module[value].origin() {
        Origin::Constant(_) => !module[value].uses().is_empty(),
        _ => module.graph_of(value) == Some(main),
    };
    let names = module.values().filter(is_written).map(|value| module[value].name());
    let names = names.chain(module[main].outputs().iter().map(|output| &output.name));
    let mut taken: FxHashSet<Text> = names.filter(|name| !renamed.contains_key(*name)).cloned().collect();
    for (old, new) in pairs.iter().map(|&(old, new)| (Text::from(old), Text::from(new.trim()))) {
        ensure!(!new.is_empty(), "the new name of `{old}` is empty");
        ensure!(taken.insert(new.clone()), "`{old}` cannot be called `{new}`: another tensor is");
    }
    let visible = module.values().filter(|&value| module.graph_of(value).is_none_or(|graph| graph == main));
    let changes: Vec<_> = visible.filter_map(|value| Some((value, renamed.get(module[value].name())?))).collect();
    changes.into_iter().for_each(|(value, name)| module.rename_value(value, name));
    for index in 0..module[main].outputs().len() {
        if let Some(output) = module.output_mut(main, index) {
            output.name = renamed.get(&output.name).unwrap_or(&output.name).clone();
        }
    }
    Ok(())
}
