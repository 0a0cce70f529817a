//! Unique names for values and nodes.
//!
//! A graph is named before its bodies, whose names must differ from all names around them. Within a graph the
//! interface chooses first, then whatever has a label that is still free, and the rest are numbered. A numbered name
//! is never that of a tensor which a pass has removed, so a name that survives means the same values.

use rustc_hash::FxHashMap;
use surgec_ir::{GraphId, Module, NodeId, Origin, SideTable, Text, ValueId};

use super::pool::{Labels, Pool};

/// The name of a graph's output.
#[derive(Clone, Default)]
pub(super) struct OutputName {
    pub(super) name: Text,
    /// The value has another name, or is defined outside the graph.
    pub(super) needs_identity: bool,
}

#[derive(Default)]
pub(super) struct Names {
    pub(super) values: SideTable<ValueId, Text>,
    /// For a constant that is written several times, the names of all copies but the first.
    pub(super) copies: FxHashMap<(GraphId, ValueId), Text>,
    pub(super) outputs: SideTable<GraphId, Vec<OutputName>>,
    /// Nodes whose label an earlier node of their graph has.
    pub(super) renamed_nodes: FxHashMap<NodeId, Text>,
    /// A name that the model's interface gives to two different tensors.
    pub(super) clash: Option<Text>,
}

impl Names {
    pub(super) fn of(module: &Module, roots: &[GraphId], constants: &SideTable<GraphId, Vec<ValueId>>) -> Self {
        let mut names = Self::default();
        let labels = Labels::of(module);
        for &root in roots {
            Namer {
                module,
                constants,
                names: &mut names,
                pool: Pool::avoiding(&labels),
                named_in: FxHashMap::default(),
            }
            .graph(root);
        }
        names
    }
}

struct Namer<'a, 'n> {
    module: &'a Module,
    constants: &'a SideTable<GraphId, Vec<ValueId>>,
    names: &'n mut Names,
    pool: Pool<'a>,
    /// The graph in which each constant was last given a name.
    named_in: FxHashMap<ValueId, GraphId>,
}

impl<'a> Namer<'a, '_> {
    fn graph(&mut self, graph: GraphId) {
        let module = self.module;
        let inputs = module[graph].inputs().iter().map(|input| input.value);
        let computed = module.nodes(graph).flat_map(|node| module[node].outputs().iter().flatten().copied());
        let defined: Vec<ValueId> = inputs.chain(self.constants[graph].iter().copied()).chain(computed).collect();
        self.pool.reserve(defined.len());
        for input in module[graph].inputs() {
            self.keep_label(graph, input.value);
            self.note_clash(graph, module[input.value].name(), self.name_in(graph, input.value).is_none());
        }
        self.outputs(graph);
        for &value in defined.iter() {
            self.keep_label(graph, value);
        }
        for &value in &defined {
            if self.name_in(graph, value).is_none() {
                let name = self.pool.numbered(self.stem(value));
                self.assign(graph, value, name);
            }
        }
        self.nodes(graph);
        // Collected now, since a body may name copies of the same constants.
        let mut taken: Vec<Text> = Vec::new();
        if module.parent(graph).is_some() {
            taken.extend(defined.iter().filter_map(|&value| self.name_in(graph, value).cloned()));
            taken.extend(self.names.outputs[graph].iter().map(|output| output.name.clone()));
        }
        for body in module.nodes(graph).flat_map(|node| module[node].bodies()) {
            self.graph(body);
        }
        for name in taken.iter() {
            self.pool.release(name);
        }
    }

    fn outputs(&mut self, graph: GraphId) {
        let module = self.module;
        let outputs = module[graph].outputs();
        let mut named = vec![OutputName::default(); outputs.len()];
        let mut first_listed: FxHashMap<(&Text, ValueId), usize> = FxHashMap::default();
        // A value that feeds several outputs prefers the one of its own name, and nameless outputs choose last.
        let mut order: Vec<usize> = (0..outputs.len()).collect();
        order.sort_by_key(|&i| (outputs[i].name.is_empty(), outputs[i].name != *module[outputs[i].value()].name()));
        for index in order {
            let label = &outputs[index].name;
            let value = outputs[index].value();
            let first = *first_listed.entry((label, value)).or_insert(index);
            named[index] = if first != index && !label.is_empty() {
                OutputName { name: named[first].name.clone(), needs_identity: false }
            } else {
                self.output(graph, label, value)
            };
        }
        self.names.outputs[graph] = named;
    }

    fn output(&mut self, graph: GraphId, label: &'a Text, value: ValueId) -> OutputName {
        let module = self.module;
        let is_own_input = matches!(module[value].origin(), Origin::Input(home) if *home == graph);
        let is_local = module.graph_of(value) == Some(graph) || self.constants[graph].binary_search(&value).is_ok();
        let is_unnamed = is_local && self.name_in(graph, value).is_none();
        let passes_through = is_own_input && !label.is_empty() && label == module[value].name();
        if let Some(name) = self.name_in(graph, value).filter(|_| passes_through) {
            return OutputName { name: name.clone(), needs_identity: false };
        }
        let needs_identity = !passes_through && (is_own_input || !is_unnamed);
        let wanted = if label.is_empty() && !needs_identity { module[value].name() } else { label };
        let name = if self.pool.claim(wanted) {
            wanted.clone()
        } else {
            self.note_clash(graph, label, true);
            self.pool.numbered(if wanted.is_empty() { self.stem(value) } else { wanted.as_bytes() })
        };
        if !needs_identity {
            self.assign(graph, value, name.clone());
        }
        OutputName { name, needs_identity }
    }

    /// ONNX Runtime refuses a graph in which two nodes have the same name.
    fn nodes(&mut self, graph: GraphId) {
        let module = self.module;
        let mut pool = Pool::default();
        let is_repeated = |&node: &NodeId| !module[node].name().is_empty() && !pool.claim(module[node].name());
        for node in module.nodes(graph).filter(is_repeated).collect::<Vec<_>>() {
            self.names.renamed_nodes.insert(node, pool.numbered(module[node].name().as_bytes()));
        }
    }

    fn keep_label(&mut self, graph: GraphId, value: ValueId) {
        let label = self.module[value].name();
        if self.name_in(graph, value).is_none() && self.pool.claim(label) {
            self.assign(graph, value, label.clone());
        }
    }

    fn note_clash(&mut self, graph: GraphId, label: &Text, was_taken: bool) {
        if was_taken && graph == self.module.main() && !label.is_empty() {
            self.names.clash = Some(label.clone());
        }
    }

    /// The name that a value of the graph being named has been given.
    fn name_in(&self, graph: GraphId, value: ValueId) -> Option<&Text> {
        let first = Some(&self.names.values[value]).filter(|name| !name.is_empty());
        match self.module[value].constant() {
            Some(_) if self.named_in.get(&value) != Some(&graph) => None,
            Some(_) => self.names.copies.get(&(graph, value)).or(first),
            None => first,
        }
    }

    fn assign(&mut self, graph: GraphId, value: ValueId, name: Text) {
        if self.module[value].constant().is_some() {
            self.named_in.insert(value, graph);
        }
        if self.names.values[value].is_empty() {
            self.names.values[value] = name;
        } else {
            self.names.copies.insert((graph, value), name);
        }
    }

    fn stem(&self, value: ValueId) -> &'a [u8] {
        let module = self.module;
        match module[value].origin() {
            _ if !module[value].name().is_empty() => module[value].name().as_bytes(),
            Origin::Node(node, _) => module[*node].op().name().as_bytes(),
            Origin::Constant(_) => b"const",
            Origin::Input(_) | Origin::Removed => b"input",
        }
    }
}
