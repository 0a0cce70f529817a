//! The `change-interface` pass: another element type or order of axes for inputs and outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Facts, did_you_mean};
use surgec_ir::{AttrValue, ElemType, Module, NewNode, Position, Text, Type, TypeKind, Use, ValueId};

use super::names::{find_inputs, find_outputs};
use super::operation::operate;
use super::types::types_of;
use crate::framework::{Context, Effect, Pass, PipelineError};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ChangeInterface {
    /// Inputs and outputs, each with its new element type, such as `{"image": "uint8"}`. The values are cast.
    #[schemars(with = "BTreeMap<String, String>")]
    types: BTreeMap<String, NewType>,
    /// Inputs and outputs, each with its axes as they are and as they will be, such as `{"image": "NCHW->NHWC"}`.
    #[schemars(with = "BTreeMap<String, String>")]
    layouts: BTreeMap<String, NewLayout>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct NewType(ElemType);

impl TryFrom<String> for NewType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        ElemType::from_name(&name).map(Self).ok_or_else(|| {
            let hint = did_you_mean(&name, ElemType::ALL.iter().map(|elem| elem.name()));
            format!("`{}` is no element type{hint}", name.escape_debug())
        })
    }
}

/// For each new axis, the old one.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct NewLayout(Vec<usize>);

impl TryFrom<String> for NewLayout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let letters = text.split_whitespace().collect::<String>().to_uppercase();
        let read = || {
            let (old, new) = letters.split_once("->")?;
            let perm: Vec<usize> =
                new.chars().map(|axis| old.chars().position(|own| own == axis)).collect::<Option<_>>()?;
            let has_each_once = perm.len() == old.chars().count() && (0..perm.len()).all(|axis| perm.contains(&axis));
            has_each_once.then_some(Self(perm))
        };
        read().ok_or_else(|| {
            format!("`{}` must name each axis once on each side, as NCHW->NHWC does", text.escape_debug())
        })
    }
}

impl Pass for ChangeInterface {
    const NAME: &'static str = "change-interface";
    const DESCRIPTION: &'static str = "Gives inputs and outputs another element type or order of axes";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!(self.types.is_empty() && self.layouts.is_empty()), "`types` or `layouts`")?;
        operate(cx, Self::NAME, |cx, facts| {
            let mut names: Vec<&String> = self.types.keys().chain(self.layouts.keys()).collect();
            names.sort_unstable();
            names.dedup();
            for name in names {
                let change = Change {
                    elem: self.types.get(name).map(|own| own.0),
                    perm: self.layouts.get(name).map(|own| &own.0[..]).filter(|perm| !perm.is_sorted()),
                };
                change
                    .apply(cx.module_mut(), facts, name)
                    .with_context(|| format!("`{}`", Text::from(name.as_str())))?;
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy)]
struct Change<'a> {
    elem: Option<ElemType>,
    perm: Option<&'a [usize]>,
}

impl Change<'_> {
    fn apply(self, module: &mut Module, facts: &Facts, name: &str) -> Result<()> {
        match (find_inputs(module, &[name]), find_outputs(module, &[name])) {
            (Ok(_), Ok(_)) => bail!("it is both an input and an output"),
            (Ok(inputs), _) => self.of_input(module, inputs[0]),
            (_, Ok(outputs)) => self.of_output(module, facts, outputs[0]),
            (Err(cause), Err(other)) => bail!("{cause}, and {other}"),
        }
    }

    fn changed(self, old: Option<&Arc<Type>>) -> Result<Arc<Type>> {
        let mut new = Type::clone(old.context("its type is not known")?);
        let TypeKind::Tensor { elem: Some(elem), shape } = &mut new.kind else {
            bail!("it is no tensor of a known type")
        };
        *elem = self.elem.unwrap_or(*elem);
        if let Some((perm, dims)) = self.perm.zip(shape.as_mut()) {
            ensure!(perm.len() == dims.len(), "it has {} axes, not {}", dims.len(), perm.len());
            *dims = perm.iter().map(|&axis| dims[axis].clone()).collect();
        }
        Ok(Arc::new(new))
    }

    fn of_input(self, module: &mut Module, input: ValueId) -> Result<()> {
        let main = module.main();
        let has_default = module[main].inputs().iter().any(|own| own.value == input && own.default.is_some());
        ensure!(!has_default, "it has a default, which `freeze-initializers` makes a constant");
        let old_elem = module[input].declared().and_then(|declared| declared.elem());
        module.declare(input, Some(self.changed(module[input].declared())?));
        let readers = module[input].uses().to_vec();
        let back: Option<Vec<usize>> =
            self.perm.and_then(|perm| (0..perm.len()).map(|axis| perm.iter().position(|&own| own == axis)).collect());
        let undone =
            Change { elem: old_elem.filter(|&old| self.elem.is_some_and(|new| new != old)), perm: back.as_deref() };
        let restored = undone.add_nodes(module, input, Position::Start(main))?;
        Ok(readers.into_iter().try_for_each(|site| module.set_use(site, restored))?)
    }

    fn of_output(self, module: &mut Module, facts: &Facts, index: usize) -> Result<()> {
        let main = module.main();
        let output = &module[main].outputs()[index];
        let value = output.value();
        let old = output.declared.clone().or_else(|| types_of(module, facts, &[value]).remove(0));
        let declared = self.changed(old.as_ref())?;
        let elem = self.elem.filter(|&new| old.as_ref().and_then(|old| old.elem()) != Some(new));
        let converted = Change { elem, ..self }.add_nodes(module, value, Position::End(main))?;
        module.set_use(Use::Output(main, index as u32), converted)?;
        module.output_mut(main, index).into_iter().for_each(|output| output.declared = Some(declared.clone()));
        Ok(())
    }

    /// Adds the Cast and the Transpose that make this change to a value.
    fn add_nodes(self, module: &mut Module, mut value: ValueId, mut at: Position) -> Result<ValueId> {
        let cast = self.elem.map(|elem| ("Cast", "to", elem.into()));
        let transpose = self.perm.map(|perm| ("Transpose", "perm", AttrValue::from(perm.to_vec())));
        for (kind, name, setting) in cast.into_iter().chain(transpose) {
            let node = module.add_node(at, NewNode::new(kind, [value]).attr(name, setting))?;
            value = module[node].output(0).context("the new node has no output")?;
            at = Position::After(node);
        }
        Ok(value)
    }
}
