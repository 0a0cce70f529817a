//! How the IR shows itself: entities in messages, and a listing with ids for debugging surgec itself.

use std::fmt;

use super::{Module, Use};
use crate::{AttrValue, GraphId, NodeId, ValueId};

impl Module {
    /// A node as messages name it: by its operator, and its name or else its first output.
    pub fn describe_node(&self, id: NodeId) -> String {
        let node = &self[id];
        match node.outputs.iter().flatten().map(|&output| &self[output].name).find(|name| !name.is_empty()) {
            _ if !node.name.is_empty() => format!("{} `{}`", node.op, node.name),
            Some(output) => format!("the {} that computes `{output}`", node.op),
            None => format!("{} {id:?}", node.op),
        }
    }

    /// A value as messages name it.
    pub fn describe_value(&self, id: ValueId) -> String {
        if self[id].name.is_empty() { format!("{id:?}") } else { format!("`{}`", self[id].name) }
    }

    pub(super) fn describe_use(&self, site: Use) -> String {
        match site {
            Use::Node(node, _) => self.describe_node(node),
            Use::Output(graph, index) => format!("output {index} of the graph `{}`", self[graph].name),
        }
    }

    fn list(&self, values: impl Iterator<Item = Option<ValueId>>) -> String {
        let show = |id: ValueId| match self[id].constant() {
            Some(tensor) => format!("{id:?}:{} = {tensor:?}", self[id].name),
            None => format!("{id:?}:{}", self[id].name),
        };
        values.map(|value| value.map_or("_".into(), show)).collect::<Vec<_>>().join(", ")
    }

    fn print_graph(&self, f: &mut fmt::Formatter<'_>, id: GraphId, indent: usize) -> fmt::Result {
        let graph = &self[id];
        writeln!(f, "{:indent$}{id:?}:{} ({})", "", graph.name, self.list(graph.inputs.iter().map(|i| Some(i.value))))?;
        for node in self.nodes(id).map(|node| &self[node]) {
            let (outputs, inputs) = (self.list(node.outputs.iter().copied()), self.list(node.inputs.iter().copied()));
            write!(f, "{:indent$}  {outputs} = {}({inputs})", "", node.op)?;
            for attribute in node.all_attrs().iter().filter(|a| !matches!(a.value, AttrValue::Opaque(_))) {
                write!(f, " {}={:?}", attribute.name, attribute.value)?;
            }
            writeln!(f)?;
            node.bodies().try_for_each(|body| self.print_graph(f, body, indent + 4))?;
        }
        writeln!(f, "{:indent$}  return {}", "", self.list(graph.outputs.iter().map(|output| Some(output.value))))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print_graph(f, self.main, 0)?;
        self.functions.iter().try_for_each(|function| {
            write!(f, "function {} ", function.op)?;
            self.print_graph(f, function.graph, 0)
        })
    }
}
