//! Each part as a model of its own.

use anyhow::ensure;
use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Fragment, Function, IrError, ModelInfo, Module, NodeId, Position, SideTable, Tensor, Text, ValueId};
use surgec_passes::{Outcome, Part, Partition, PartitionSummary};

/// A module with what the `partition` pass found.
pub(crate) struct Split<'a> {
    pub(super) module: &'a Module,
    pub(super) partition: &'a Partition,
    pub(super) summary: &'a PartitionSummary,
    /// As in the whole model's file, so that each is unique.
    pub(super) names: SideTable<ValueId, Text>,
    defaults: FxHashMap<ValueId, &'a Tensor>,
}

impl<'a> Split<'a> {
    /// For [`Split::of`]: a model in one part counts too.
    pub(crate) const ONE_OR_MORE: usize = 1;
    /// For [`Split::of`]: a model in one part is not split.
    pub(crate) const SEVERAL: usize = 2;

    /// The result of the `partition` pass, if it ran and found at least this many parts.
    pub(crate) fn of(module: &'a Module, outcome: &'a Outcome, at_least: usize) -> anyhow::Result<Option<Self>> {
        let Some((partition, summary)) = outcome.get::<Partition>().zip(outcome.get()) else { return Ok(None) };
        if partition.parts.len() < at_least {
            return Ok(None);
        }
        ensure!(partition.revision == module.revision(), "a pass changed the graph after `partition`: put that last");
        let inputs = module[module.main()].inputs().iter();
        let defaults = inputs.filter_map(|input| Some((input.value, input.default.as_ref()?))).collect();
        Ok(Some(Self { module, partition, summary, names: surgec_backend_onnx::value_names(module), defaults }))
    }

    /// The parts, built one at a time. They share the whole model's weights.
    pub(crate) fn modules(&self) -> impl Iterator<Item = Result<Module, IrError>> {
        self.partition.parts.iter().enumerate().map(|(index, part)| self.build(index, part))
    }

    fn build(&self, index: usize, part: &Part) -> Result<Module, IrError> {
        let whole = self.module;
        let mut info = self.module.info().clone();
        info.ir_version = info.ir_version.max(ModelInfo::FREE_INITIALIZERS);
        info.training_info.clear();
        info.notes.props.retain(|(key, _)| key != "io_used_memory");
        let mut module = Module::new(info);
        let main = module.main();
        let mut renaming = FxHashMap::default();
        module.rename_graph(main, format!("subgraph_{index}"));
        import_functions(&mut module, whole, called_functions(whole, &part.nodes))?;
        for &input in &part.inputs {
            let is_computed = whole[input].producer().is_some();
            let declared = if is_computed { self.partition.types[input].as_ref() } else { whole[input].declared() };
            let default = self.defaults.get(&input).map(|&tensor| tensor.clone());
            renaming.insert(input, Some(module.add_input(main, &self.names[input], declared.cloned(), default)));
        }
        for (value, tensor) in &part.known {
            renaming.insert(*value, Some(module.add_constant(&self.names[*value], tensor.clone())));
        }
        module.import(Position::End(main), &Fragment::of(whole, part.nodes.iter().copied()), &mut renaming)?;
        self.add_outputs(&mut module, part, &renaming)?;
        Ok(module)
    }

    /// Makes outputs of the model's own that the part computes, and of what later parts read. Each name comes once.
    fn add_outputs(
        &self,
        module: &mut Module,
        part: &Part,
        renaming: &FxHashMap<ValueId, Option<ValueId>>,
    ) -> Result<(), IrError> {
        let whole = self.module;
        let main = module.main();
        let model_outputs = part.model_outputs.iter().map(|&position| &whole[whole.main()].outputs()[position]);
        let model_outputs = model_outputs.map(|output| (output.value(), &output.name, output.declared.as_ref()));
        let results = part.results.iter().map(|&value| (value, &self.names[value], None));
        let mut given = FxHashSet::default();
        for (value, name, declared) in model_outputs.chain(results).filter(|(_, name, _)| given.insert(*name)) {
            let own = match (renaming.get(&value).copied().flatten(), whole[value].constant()) {
                (Some(own), _) => own,
                (None, Some(tensor)) => module.add_constant(name, tensor.clone()),
                (None, None) => return Err(IrError::Misuse(format!("no part computes `{name}`"))),
            };
            let declared = declared.filter(|declared| declared.elem().is_none() || declared.shape().is_some());
            module.add_output(main, name, own)?.declared = declared.or(self.partition.types[value].as_ref()).cloned();
        }
        Ok(())
    }
}

/// The local functions that some nodes call, also through others, in the module's order.
fn called_functions<'m>(module: &'m Module, nodes: &[NodeId]) -> Vec<&'m Function> {
    let mut called = Vec::new();
    let mut seen = FxHashSet::default();
    let mut pending = if module.functions().is_empty() { Vec::new() } else { nodes.to_vec() };
    while let Some(node) = pending.pop() {
        let function = module.function(module[node].op()).filter(|function| seen.insert(function.graph));
        let graphs = module[node].bodies().chain(function.map(|function| function.graph));
        pending.extend(graphs.flat_map(|graph| module.nodes(graph)));
        called.extend(function);
    }
    called.sort_by_key(|function| function.graph);
    called
}

/// Copies those functions of `source` that `module` lacks.
pub(super) fn import_functions<'m>(
    module: &mut Module,
    source: &Module,
    functions: impl IntoIterator<Item = &'m Function>,
) -> Result<(), IrError> {
    for Function { op, graph, opsets, parameters, defaults, .. } in functions {
        if module.function(op).is_none() {
            let copy = module.add_function(op.clone(), opsets.clone(), parameters.clone(), defaults.clone())?;
            module.import_graph(copy, source, *graph)?;
        }
    }
    Ok(())
}
