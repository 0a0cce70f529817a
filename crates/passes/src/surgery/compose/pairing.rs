//! Which input of a later graph reads which tensor of an earlier one.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use surgec_ir::{Module, Text};

use crate::surgery::names::find_inputs;

/// The most names that a message lists.
const LISTED: usize = 8;

/// One of the two graphs, with its name in messages.
#[derive(Clone, Copy)]
pub(super) struct NamedGraph<'a> {
    pub(super) module: &'a Module,
    pub(super) label: &'a str,
}

impl<'a> NamedGraph<'a> {
    /// The inputs that the caller must give, each with its position.
    fn required_inputs(self) -> Vec<(usize, &'a Text)> {
        let inputs = self.module[self.module.main()].inputs().iter().enumerate();
        let required = inputs.filter(|(_, input)| input.default.is_none());
        required.map(|(index, input)| (index, self.module[input.value].name())).collect()
    }
}

/// Positions among the inputs of `later`, each with the name of a tensor of `earlier`: those that `connect` gives, and
/// the outputs that have an input's name. If that is none, the inputs read the outputs in order.
pub(super) fn pair(
    earlier: NamedGraph,
    later: NamedGraph,
    connect: &BTreeMap<String, String>,
) -> Result<Vec<(usize, String)>> {
    let outputs: Vec<&Text> = earlier.module[earlier.module.main()].outputs().iter().map(|own| &own.name).collect();
    let mut inputs = later.required_inputs();
    let mut pairs = BTreeMap::new();
    for &(index, name) in inputs.iter().filter(|(_, name)| outputs.contains(name)) {
        pairs.insert(index, name.to_str().into_owned());
    }
    for (input, tensor) in connect {
        let value = find_inputs(later.module, &[input]).with_context(|| format!("`connect`, in {}", later.label))?[0];
        let all = later.module[later.module.main()].inputs();
        pairs.extend(all.iter().position(|own| own.value == value).map(|index| (index, tensor.clone())));
    }
    if !pairs.is_empty() {
        return Ok(pairs.into_iter().collect());
    }
    if inputs.len() != outputs.len() {
        let shared = earlier.required_inputs();
        inputs.retain(|(_, name)| shared.iter().all(|(_, own)| own != name));
    }
    ensure!(
        inputs.len() == outputs.len() && !inputs.is_empty(),
        "{} gives {}, and {} takes {}: say in `connect` which input reads what",
        earlier.label,
        listed(outputs.iter().copied()),
        later.label,
        listed(later.required_inputs().into_iter().map(|(_, name)| name)),
    );
    Ok(inputs.iter().zip(outputs).map(|(&(index, _), output)| (index, output.to_str().into_owned())).collect())
}

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a Text>) -> String {
    let count = names.len();
    let shown = names.take(LISTED).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    match count {
        0 => "nothing".into(),
        1..=LISTED => shown,
        _ => format!("{shown} and {} more", count - LISTED),
    }
}
