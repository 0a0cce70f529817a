//! The verifier. It checks these invariants and reports every violation:
//!
//! 1. A graph's list links both ways, its ranks rise, and it holds only live nodes of that graph.
//! 2. A value's origin names the node output or graph input that defines it.
//! 3. Whatever a node or a graph output reads is visible there, so each list is in topological order.
//! 4. Each use is in its value's use list at the recorded slot, and the lists hold nothing else.
//! 5. A body's owner is the node that holds it.
//! 6. The node count is that of the nodes which the main graph and the functions reach.

use super::{Module, Origin, Owner, Use};
use crate::{GraphId, NodeId};

/// Checks the invariants of a module, and lists those that do not hold.
pub fn verify(module: &Module) -> Result<(), Vec<String>> {
    let mut verifier = InvariantCheck { module, faults: Vec::new(), nodes: 0, uses: 0 };
    verifier.graph(module.main);
    module.functions.iter().for_each(|function| verifier.graph(function.graph));
    let listed: usize = module.values.iter().map(|(_, value)| value.uses.len()).sum();
    verifier.require(listed == verifier.uses, || "a use list holds a use that is not in the graph".into());
    verifier.require(verifier.nodes == module.node_count, || "the node count is off".into());
    if verifier.faults.is_empty() { Ok(()) } else { Err(verifier.faults) }
}

struct InvariantCheck<'a> {
    module: &'a Module,
    faults: Vec<String>,
    nodes: usize,
    uses: usize,
}

impl InvariantCheck<'_> {
    fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        self.faults.extend((!holds).then(fault));
    }

    fn graph(&mut self, graph: GraphId) {
        let module = self.module;
        for input in &module[graph].inputs {
            let defined = matches!(module[input.value].origin, Origin::Input(home) if home == graph);
            self.require(defined, || format!("the input {} has another origin", module.describe_value(input.value)));
        }
        let mut previous = None;
        for node in module.nodes(graph) {
            let linked =
                module[node].previous == previous && previous.is_none_or(|before| module.precedes(before, node));
            let belongs = module[node].graph == graph && !module[node].removed;
            self.require(linked && belongs, || format!("{} is linked wrongly", module.describe_node(node)));
            self.node(node);
            previous = Some(node);
        }
        self.require(module[graph].last == previous, || format!("the list of {graph:?} ends at the wrong node"));
        (0..module[graph].outputs.len() as u32).for_each(|index| self.site(Use::Output(graph, index)));
    }

    fn node(&mut self, node: NodeId) {
        let module = self.module;
        self.nodes += 1;
        (0..module[node].inputs.len() as u32).for_each(|index| self.site(Use::Node(node, index)));
        for (output, index) in module[node].outputs.iter().zip(0..) {
            let defined =
                output.is_none_or(|v| matches!(module[v].origin, Origin::Node(n, i) if (n, i) == (node, index)));
            self.require(defined, || format!("output {index} of {} has another origin", module.describe_node(node)));
        }
        for body in module[node].bodies() {
            let owned = module[body].owner == Owner::Node(node);
            self.require(owned, || format!("a body of {} has another owner", module.describe_node(node)));
            self.graph(body);
        }
    }

    fn site(&mut self, site: Use) {
        let module = self.module;
        let Some((value, slot)) = module.used_at(site) else { return };
        self.uses += 1;
        let fault =
            |what: &str| format!("{} reads {}, {what}", module.describe_use(site), module.describe_value(value));
        self.require(module.is_visible(value, module.position_of(site)), || fault("which is not defined before it"));
        self.require(module[value].uses.get(slot as usize) == Some(&site), || fault("but is not in its use list"));
    }
}
