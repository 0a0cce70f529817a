//! Which of the inputs' dims decide an If, so that pinning them removes it.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use surgec_analysis::{NodeRef, SymbolNames, Traits, ValueRef};
use surgec_ir::{Symbol, Text};

/// A condition that is computed from more values than this is not one of sizes.
const MOST_VALUES: usize = 256;

/// What to add to the reason why an If is refused.
pub(super) fn advice(node: NodeRef, names: &SymbolNames) -> Option<String> {
    let condition = node.input(0).filter(|_| node.kind() == "If")?;
    let flags: BTreeSet<String> =
        deciding_sizes(condition)?.into_iter().map(|symbol| flag(node, symbol, names)).collect();
    (!flags.is_empty()).then(|| format!("; pinning a size decides it: {}", Vec::from_iter(flags).join(", ")))
}

fn flag(node: NodeRef, symbol: Symbol, names: &SymbolNames) -> String {
    match symbol {
        Symbol::Size(input, axis) => {
            format!("axis {axis} of {}, with --input-shape", node.view().module().describe_value(input))
        }
        _ => format!("--dim {}=N", Text::from(names.name(symbol).as_str())),
    }
}

/// `None` if the condition depends on data.
fn deciding_sizes(condition: ValueRef) -> Option<Vec<Symbol>> {
    let facts = condition.view().facts();
    let (mut pending, mut seen, mut sizes) = (vec![condition], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        if value.constant().is_some() || !seen.insert(value.id()) {
            continue;
        }
        let symbols =
            value.fact().contents().map(|dims| dims.iter().flat_map(|dim| dim.symbols()).copied().collect::<Vec<_>>());
        match symbols.filter(|symbols| symbols.iter().all(|&symbol| facts.is_input_size(symbol))) {
            Some(symbols) => sizes.extend(symbols),
            None => pending.extend(
                value.producer().filter(|node| seen.len() < MOST_VALUES && !node.is(Traits::SHAPE_ONLY))?.inputs(),
            ),
        }
    }
    Some(sizes)
}
