//! Names with `*`, which stands for any text.

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use surgec_ir::{Module, NodeId, Text};

/// Whether a name, or a pattern, that the user gave stands for `name`.
pub(crate) fn stands_for(pattern: &str, name: &Text) -> bool {
    let pattern = pattern.trim();
    !pattern.is_empty() && matches(pattern, &name.to_str())
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// The names, with each pattern replaced by the candidates that match it and are not listed yet. A name that a
/// candidate has is no pattern. Only where no candidate matches do the `spare` ones count.
fn expand(what: &str, candidates: &[&Text], spare: &[&Text], names: &[String]) -> Result<Vec<String>> {
    let mut listed: FxHashSet<String> = names.iter().map(|name| name.trim().to_owned()).collect();
    let mut expanded = Vec::new();
    for name in names {
        let pattern = name.trim();
        if !pattern.contains('*') || candidates.iter().chain(spare).any(|&own| own == pattern) {
            expanded.push(name.clone());
            continue;
        }
        let matching = |all: &[&Text]| -> Vec<String> {
            let names = all.iter().filter_map(|name| str::from_utf8(name.as_bytes()).ok());
            names.filter(|name| !name.is_empty() && matches(pattern, name)).map(String::from).collect()
        };
        let found = Some(matching(candidates)).filter(|found| !found.is_empty()).unwrap_or_else(|| matching(spare));
        ensure!(!found.is_empty(), "no {what} matches `{}`", Text::from(pattern));
        expanded.extend(found.into_iter().filter(|name| listed.insert(name.clone())));
    }
    Ok(expanded)
}

fn input_names(module: &Module) -> impl Iterator<Item = &Text> {
    module[module.main()].inputs().iter().map(|input| module[input.value].name())
}

fn output_names(module: &Module) -> impl Iterator<Item = &Text> {
    module[module.main()].outputs().iter().map(|output| &output.name)
}

fn result_names(module: &Module, node: NodeId) -> impl Iterator<Item = &Text> {
    module[node].outputs().iter().flatten().map(|&output| module[output].name())
}

pub(crate) fn expand_inputs(module: &Module, names: &[String]) -> Result<Vec<String>> {
    expand("input", &input_names(module).collect::<Vec<_>>(), &[], names)
}

pub(super) fn expand_outputs(module: &Module, names: &[String]) -> Result<Vec<String>> {
    expand("output", &output_names(module).collect::<Vec<_>>(), &[], names)
}

/// A pattern finds constants only if it finds nothing else.
pub(super) fn expand_tensors(module: &Module, names: &[String]) -> Result<Vec<String>> {
    let results = module.nodes(module.main()).flat_map(|node| result_names(module, node));
    let tensors: Vec<&Text> = input_names(module).chain(output_names(module)).chain(results).collect();
    let constants = module.values().map(|value| &module[value]);
    let constants = constants.filter(|value| value.constant().is_some() && !value.uses().is_empty());
    expand("tensor of the main graph", &tensors, &constants.map(|value| value.name()).collect::<Vec<_>>(), names)
}

/// A pattern finds nodes by their outputs only if it finds none by their own names.
pub(super) fn expand_nodes(module: &Module, nodes: &[NodeId], names: &[String]) -> Result<Vec<String>> {
    let own: Vec<&Text> = nodes.iter().map(|&node| module[node].name()).collect();
    expand("node", &own, &nodes.iter().flat_map(|&node| result_names(module, node)).collect::<Vec<_>>(), names)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(
            ["*", "past.*", "*.key", "past.*.key", "p*3*y", "past.3.key*", "**"]
                .iter()
                .all(|own| matches(own, "past.3.key"))
        );
        assert!(
            ["past", "*.value", "past.3.*.key", "*y*3*", "past.3.key*y"].iter().all(|own| !matches(own, "past.3.key"))
        );
    }
}
