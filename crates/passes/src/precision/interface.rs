//! The inputs and outputs that change type on request.

use anyhow::{Result, bail};
use surgec_analysis::{View, did_you_mean};
use surgec_ir::{ElemType, Text, Use, ValueId};

use crate::surgery::stands_for;

#[derive(Default)]
pub(super) struct Interface {
    inputs: Vec<ValueId>,
    /// Each with the value that feeds it.
    outputs: Vec<(Use, ValueId)>,
}

impl Interface {
    /// The inputs and outputs of type `from` that the patterns name. An input with a default is a weight, and stays.
    pub(super) fn find(view: View, from: ElemType, patterns: &[String]) -> Result<Self> {
        let module = view.module();
        let main = &module[module.main()];
        let is_convertible = |value: ValueId| {
            let value = view.value(value);
            value.elem() == Some(from) && value.fact().container().is_none()
        };
        let fed = main.inputs().iter().filter(|input| input.default.is_none());
        let inputs: Vec<(&Text, ValueId)> = fed
            .map(|input| (module[input.value].name(), input.value))
            .filter(|&(_, value)| is_convertible(value))
            .collect();
        let outputs: Vec<_> =
            main.outputs().iter().zip(0..).filter(|(output, _)| is_convertible(output.value())).collect();

        let names = || inputs.iter().map(|&(name, _)| name).chain(outputs.iter().map(|(output, _)| &output.name));
        let is_idle = |pattern: &&String| pattern.trim() != "*" && !names().any(|name| stands_for(pattern, name));
        if let Some(pattern) = patterns.iter().find(is_idle) {
            let hint = did_you_mean(pattern, names().map(Text::to_str));
            bail!("`interface`: no input or output of the type {from} is named `{}`{hint}", pattern.escape_debug());
        }
        let is_named = |name: &Text| patterns.iter().any(|pattern| stands_for(pattern, name));
        let outputs = outputs.iter().filter(|(output, _)| is_named(&output.name));
        let mut inputs: Vec<ValueId> =
            inputs.iter().filter(|(name, _)| is_named(name)).map(|&(_, value)| value).collect();
        inputs.sort_unstable();
        let outputs = outputs.map(|&(output, index)| (Use::Output(module.main(), index), output.value())).collect();
        Ok(Self { inputs, outputs })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.outputs.is_empty()
    }

    pub(super) fn has_input(&self, value: ValueId) -> bool {
        self.inputs.binary_search(&value).is_ok()
    }

    pub(super) fn output_sites(&self) -> impl Iterator<Item = Use> {
        self.outputs.iter().map(|&(site, _)| site)
    }

    /// The inputs, and what feeds the outputs.
    pub(super) fn values(&self) -> impl Iterator<Item = ValueId> {
        self.inputs.iter().copied().chain(self.outputs.iter().map(|&(_, value)| value))
    }
}
