//! Passes that turn inputs into constants.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;
use surgec_analysis::{Fact, Target};
use surgec_ir::{Array, DeclaredDim, ElemType, Extent, Module, Tensor, Text, ValueId};

use super::boundary::remove_inputs;
use super::names::find_inputs;
use super::operation::operate;
use crate::framework::{Context, Effect, Pass, PipelineError};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FreezeInputs {
    /// Each input with its value: nested lists, or one number that fills its shape, such as `{"rate": 16000}`.
    values: BTreeMap<String, Json>,
}

impl Pass for FreezeInputs {
    const NAME: &'static str = "freeze-inputs";
    const DESCRIPTION: &'static str = "Replaces named inputs with constants";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!self.values.is_empty(), "`values`")?;
        operate(cx, Self::NAME, |cx, facts| {
            let module = cx.module_mut();
            let inputs = find_inputs(module, &self.values.keys().collect::<Vec<_>>())?;
            inputs.into_iter().zip(self.values.values()).try_for_each(|(input, value)| {
                let shown = module.describe_value(input);
                freeze_to_json(module, input, &facts[input], value).with_context(|| format!("the input {shown}"))
            })
        })
    }
}

fn freeze_to_json(module: &mut Module, input: ValueId, fact: &Fact, value: &Json) -> Result<()> {
    let elem = fact.elem().context("it has no tensor type")?;
    let lists = std::iter::successors(value.as_array(), |list| list.first()?.as_array());
    let (sizes, mut numbers): (Vec<usize>, _) = (lists.map(Vec::len).collect(), Vec::new());
    flatten(value, &sizes, &mut numbers)?;
    if value.is_array() || fact.rank().is_none() {
        return freeze_to_numbers(module, input, elem, &sizes, &numbers);
    }
    let sizes = fact.sizes().with_context(|| format!("it is {fact}, so pin its shape or give all its elements"))?;
    freeze(module, &[(input, Tensor::splat(&parse_numbers(&numbers, elem, &[])?, &sizes)?)])
}

fn flatten(value: &Json, sizes: &[usize], numbers: &mut Vec<String>) -> Result<()> {
    match (value, sizes) {
        (Json::Array(list), [size, inner @ ..]) if list.len() == *size => {
            return list.iter().try_for_each(|item| flatten(item, inner, numbers));
        }
        (Json::Number(number), []) => numbers.push(number.to_string()),
        (Json::Bool(flag), []) => numbers.push(u8::from(*flag).to_string()),
        _ => bail!("its value must be a number, true, false, or lists of them that are equally long"),
    }
    Ok(())
}

/// Makes an input a constant with these elements, which must fit its declaration.
pub fn freeze_to_numbers(
    module: &mut Module,
    input: ValueId,
    elem: ElemType,
    mut sizes: &[usize],
    numbers: &[String],
) -> Result<()> {
    if let Some((declared, dims)) = module[input].declared().and_then(|declared| Some((declared, declared.shape()?))) {
        if dims.is_empty() && numbers.len() == 1 {
            sizes = &[];
        }
        let differs =
            |(dim, &size): (&DeclaredDim, &usize)| matches!(dim.extent, Extent::Fixed(own @ 0..) if own != size as i64);
        let fits = dims.len() == sizes.len() && !dims.iter().zip(sizes).any(differs);
        ensure!(fits, "it is {declared}, so it cannot have the shape {sizes:?}");
    }
    freeze(module, &[(input, parse_numbers(numbers, elem, sizes)?.into())])
}

fn parse_numbers(numbers: &[String], elem: ElemType, sizes: &[usize]) -> Result<Array> {
    let wrong = |number: &String| format!("`{}` is no {elem}", number.escape_debug());
    let Some((least, most)) = elem.int_range() else {
        let floats = numbers.iter().map(|number| number.parse::<f64>().with_context(|| wrong(number)));
        return Ok(Array::from_values(elem, sizes, floats.collect::<Result<_>>()?)?);
    };
    let int = |number: &String| number.parse::<i64>().ok().filter(|&int| (least..=most).contains(&int.into()));
    let ints = numbers.iter().map(|number| int(number).with_context(|| wrong(number)));
    Ok(Array::from_values(elem, sizes, ints.collect::<Result<_>>()?)?)
}

fn freeze(module: &mut Module, inputs: &[(ValueId, Tensor)]) -> Result<()> {
    for (input, tensor) in inputs {
        let constant = module.add_constant(module[*input].name().clone(), tensor.clone());
        module.replace_uses(*input, constant)?;
    }
    remove_inputs(module, &inputs.iter().map(|(input, _)| *input).collect::<Vec<_>>())
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FreezeInitializers {
    /// Inputs that keep their defaults.
    keep: Vec<String>,
    /// Freeze only for a target that takes every initializer for a constant, as TensorRT does.
    for_target: bool,
}

impl Pass for FreezeInitializers {
    const NAME: &'static str = "freeze-initializers";
    const DESCRIPTION: &'static str = "Makes initializers that are also inputs constants, so that they can be folded";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let defaults = defaults_but(cx.module(), &find_inputs(cx.module(), &self.keep)?);
        if !self.for_target {
            return operate(cx, Self::NAME, |cx, _| freeze(cx.module_mut(), &defaults));
        }
        let target = cx.settings().target.as_deref().filter(|target| target.has_constant_initializers());
        if let Some(target) = target.filter(|_| !defaults.is_empty())
            && cx.permit(Self::NAME, |_| "the model".into())
        {
            let remark = freeze_for(target, cx.module_mut(), &defaults)?;
            cx.outcome().remark(remark);
        }
        Ok(())
    }
}

/// The inputs that have a default, with it.
fn defaults_but(module: &Module, kept: &[ValueId]) -> Vec<(ValueId, Tensor)> {
    let inputs = module[module.main()].inputs().iter().filter(|input| !kept.contains(&input.value));
    inputs.filter_map(|input| Some((input.value, input.default.clone()?))).collect()
}

/// Gives the remark that tells the user. `defaults` must not be empty.
fn freeze_for(target: &Target, module: &mut Module, defaults: &[(ValueId, Tensor)]) -> Result<String> {
    let first = module.describe_value(defaults[0].0);
    let inputs = match defaults.len() {
        1 => format!("the input {first} is frozen to its default"),
        count => format!("the inputs {first} and {} more are frozen to their defaults", count - 1),
    };
    freeze(module, defaults)?;
    Ok(format!("To {} an initializer is a constant, so {inputs}.", Text::from(target.name())))
}

/// Makes a model what the target sees in it, if that takes initializers for constants. Says what was frozen.
pub fn freeze_initializers_for(target: &Target, module: &mut Module) -> Result<Option<String>> {
    let defaults = defaults_but(module, &[]);
    (target.has_constant_initializers() && !defaults.is_empty())
        .then(|| freeze_for(target, module, &defaults))
        .transpose()
}
