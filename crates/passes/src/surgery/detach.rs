//! A subgraph often needs an earlier input only for its size, which its own inputs tell as well.

use anyhow::Result;
use rustc_hash::FxHashSet;
use surgec_analysis::Facts;
use surgec_ir::{Module, NodeId, SideTable, ValueId};

use crate::size_recipe::{Holder, SizeRecipe};

/// Recomputes the sizes that depend on an unlisted input from the shapes of the listed ones, where those have them.
/// `listed` has each new input with the tensor that it replaces, and `facts` are from before that.
pub(super) fn detach_sizes(module: &mut Module, facts: &Facts, listed: &[(ValueId, ValueId)]) -> Result<()> {
    let holder = |&(value, old): &(ValueId, ValueId)| Some(Holder { value, dims: facts[old].shape()? });
    let holders: Vec<Holder> = listed.iter().filter_map(holder).collect();
    let listed: FxHashSet<ValueId> = listed.iter().map(|&(input, _)| input).collect();
    let mut is_attached: SideTable<ValueId, bool> = SideTable::default();
    for input in module[module.main()].inputs() {
        is_attached[input.value] = input.default.is_none() && !listed.contains(&input.value);
    }
    let nodes: Vec<NodeId> = module.nodes(module.main()).collect();
    for node in nodes {
        if !module.operands(node).any(|value| is_attached[value]) {
            continue;
        }
        let outputs: Vec<ValueId> = module[node].outputs().iter().flatten().copied().collect();
        for output in outputs {
            match SizeRecipe::of_fact(&facts[output], &holders) {
                Some(recipe) => {
                    let (new, _) = recipe.add_to(module, node)?;
                    module.replace_uses(output, new)?;
                }
                None => is_attached[output] = true,
            }
        }
    }
    Ok(())
}
