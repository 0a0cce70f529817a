//! Finding what the user names. Each function walks the model once, however many names it is given.

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use surgec_analysis::did_you_mean;
use surgec_ir::{Module, NodeId, Text, ValueId};

/// For each name, the last candidate that has it.
fn find<T: Copy>(lacks: &str, mut candidates: Vec<(&Text, T)>, names: &[impl AsRef<str>]) -> Result<Vec<T>> {
    let key = |name| str::trim_ascii(name).as_bytes();
    candidates.retain(|(name, _)| !name.is_empty());
    let mut found: FxHashMap<&[u8], Option<T>> = names.iter().map(|name| (key(name.as_ref()), None)).collect();
    for (name, candidate) in &candidates {
        found.get_mut(name.as_bytes().trim_ascii()).into_iter().for_each(|slot| *slot = Some(*candidate));
    }
    let missing: Vec<&str> = names.iter().map(AsRef::as_ref).filter(|name| found[key(name)].is_none()).collect();
    match missing[..] {
        [] => Ok(names.iter().filter_map(|name| found[key(name.as_ref())]).collect()),
        [name] => {
            let hint = did_you_mean(name, candidates.iter().map(|(own, _)| own.to_str()));
            bail!("{lacks} `{}`{hint}", Text::from(name))
        }
        _ => bail!("{lacks} {}", listed(missing.into_iter().map(Text::from))),
    }
}

/// The names in backquotes, with commas between them.
pub(super) fn listed(names: impl Iterator<Item = Text>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn inputs(module: &Module) -> impl Iterator<Item = (&Text, ValueId)> {
    module[module.main()].inputs().iter().map(|input| (module[input.value].name(), input.value))
}

/// Inputs of the model.
pub fn find_inputs(module: &Module, names: &[impl AsRef<str>]) -> Result<Vec<ValueId>> {
    find("the model has no input", inputs(module).collect(), names)
}

/// Positions among the model's outputs.
pub(super) fn find_outputs(module: &Module, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let outputs = module[module.main()].outputs().iter().map(|output| &output.name);
    find("the model has no output", outputs.zip(0..).collect(), names)
}

/// Tensors of the main graph, and constants. Names are labels, so the interface comes first, then what is in use.
pub fn find_tensors(module: &Module, names: &[impl AsRef<str>]) -> Result<Vec<ValueId>> {
    let main = module.main();
    let visible = module.values().filter(|&value| module.graph_of(value).is_none_or(|graph| graph == main));
    let mut candidates: Vec<_> = visible.map(|value| (module[value].name(), value)).collect();
    candidates.sort_by_key(|&(_, value)| !module[value].uses().is_empty());
    candidates.extend(inputs(module).chain(module[main].outputs().iter().map(|output| (&output.name, output.value()))));
    find("the main graph has no tensor", candidates, names)
}

/// Some of `nodes`, each by its own name or else that of an output.
pub fn find_nodes(module: &Module, nodes: &[NodeId], names: &[impl AsRef<str>]) -> Result<Vec<NodeId>> {
    let outputs = nodes
        .iter()
        .flat_map(|&node| module[node].outputs().iter().flatten().map(move |&output| (module[output].name(), node)));
    let candidates = outputs.chain(nodes.iter().map(|&node| (module[node].name(), node)));
    find("the model has no node", candidates.collect(), names)
}
