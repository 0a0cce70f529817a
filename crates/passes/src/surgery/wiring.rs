//! Reconnecting readers, wherever the nodes stand in the order.

use anyhow::{Context, Result, bail};
use surgec_ir::{Module, NodeId, Use, ValueId};

/// Makes the readers of `old` read `new`, except those that `new` is computed from. It fails if `new` is in
/// a body, and `old` has a reader outside that.
pub fn redirect(module: &mut Module, old: ValueId, new: ValueId) -> Result<()> {
    let home = module.graph_of(new).unwrap_or(module.main());
    let is_in = |site: Use, graph| module.is_within(module.graph_of_use(site), graph);
    if module[old].uses().iter().any(|&site| is_in(site, module.main()) && !is_in(site, home)) {
        bail!("{} is read outside the body that holds {}", module.describe_value(old), module.describe_value(new));
    }
    let mut uses: Vec<_> =
        module[old].uses().iter().filter(|&&at| is_in(at, home)).map(|&at| (at, module.user_in(home, at))).collect();
    let first = |uses: &[(Use, Option<NodeId>)]| {
        uses.iter().filter_map(|&(_, user)| user).reduce(|a, b| if module.precedes(a, b) { a } else { b })
    };
    if let Some(sources) = first(&uses).map(|first| module.sources_from(first, new)) {
        uses.retain(|(_, user)| user.is_none_or(|user| !sources.contains(&user)));
    }
    if let Some(first) = first(&uses) {
        module.hoist(new, first)?;
    }
    uses.into_iter().try_for_each(|(site, _)| module.set_use(site, new))?;
    if module[new].name().is_empty() && module[old].uses().is_empty() && module[old].producer().is_some() {
        module.rename_value(new, module[old].name().clone());
        module.rename_value(old, "");
    }
    Ok(())
}

/// Removes a node, and gives the readers of its first output its input number `input`.
pub fn bypass(module: &mut Module, node: NodeId, input: usize) -> Result<()> {
    let mut others = module[node].outputs().iter().skip(1).flatten();
    if let Some(&used) = others.find(|&&output| !module[output].uses().is_empty()) {
        bail!("{} cannot be removed: {} is still in use", module.describe_node(node), module.describe_value(used));
    }
    if let Some(output) = module[node].output(0).filter(|&output| !module[output].uses().is_empty()) {
        let missing = || format!("{} has no input {input} to connect its readers to", module.describe_node(node));
        let source = module[node].input(input).with_context(missing)?;
        module.replace_uses(output, source)?;
    }
    Ok(module.remove_node(node)?)
}
