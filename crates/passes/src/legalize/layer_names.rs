//! Node names that TensorRT's parser can give to its layers.

use rustc_hash::FxHashMap;
use surgec_ir::{Module, NodeId, Text};

/// The parser numbers a repeated name, except for a QuantizeLinear or DequantizeLinear: then it refuses the model. It names a
/// nameless node after its output, and sibling bodies may share the names of both nodes and values.
pub(super) fn tell_quantizers_apart(module: &mut Module) {
    let nodes = module.walk(module.main());
    let mut bearers: FxHashMap<&Text, usize> = FxHashMap::default();
    nodes.iter().for_each(|&node| *bearers.entry(module[node].name()).or_default() += 1);
    let may_clash = |node: NodeId| match module[node].name() {
        name if name.is_empty() => module[node].graph() != module.main(),
        name => bearers[name] > 1,
    };
    let mut numbers = 1..;
    let mut free_name = |kind: &str| {
        let mut names = numbers.by_ref().map(|number| Text::from(format!("{kind}_{number}").as_str()));
        names.find(|name| !bearers.contains_key(name))
    };
    let renamed = nodes.iter().filter_map(|&node| {
        let kind = module[node].op().name();
        let needs_name = matches!(kind, "QuantizeLinear" | "DequantizeLinear") && may_clash(node);
        if needs_name { Some((node, free_name(kind)?)) } else { None }
    });
    for (node, name) in renamed.collect::<Vec<_>>() {
        module.rename_node(node, name);
    }
}
