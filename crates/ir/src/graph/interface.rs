//! Edits of what graphs and the model show to the outside: inputs, outputs, functions and the header.

use std::sync::Arc;

use super::{Function, Graph, Input, ModelInfo, Module, Notes, OpName, Opsets, Origin, Output, Owner, Position, Use};
use crate::{Attributes, GraphId, IrError, Tensor, Text, Type, ValueId};

impl Module {
    /// The header, for writing. Opsets change through [`Module::set_opset`], so that analyses notice.
    pub fn info_mut(&mut self) -> &mut ModelInfo {
        &mut self.info
    }

    /// Imports a domain at this version. The nodes must already have their form of that version.
    pub fn set_opset(&mut self, domain: &str, version: i64) {
        self.revision += u64::from(self.info.opsets.get(domain) != Some(version));
        self.info.opsets.set(domain, version);
    }

    /// Changes a graph's label.
    pub fn rename_graph(&mut self, graph: GraphId, name: impl Into<Text>) {
        self.graphs[graph].name = name.into();
    }

    /// A graph's doc string and metadata, for writing.
    pub fn graph_notes_mut(&mut self, graph: GraphId) -> &mut Notes {
        self.graphs[graph].notes.get_or_insert_default()
    }

    /// Sets the constants that are written although nothing reads them.
    #[doc(hidden)]
    pub fn set_unused_constants(&mut self, graph: GraphId, constants: Vec<ValueId>) {
        self.graphs[graph].unused_constants = constants;
    }

    /// Sets [`Graph::pinned_constants`].
    #[doc(hidden)]
    pub fn set_pinned_constants(&mut self, graph: GraphId, constants: Vec<ValueId>) {
        self.graphs[graph].pinned_constants = constants;
    }

    /// Appends an input. With a `default`, the caller may leave it out.
    pub fn add_input(
        &mut self,
        graph: GraphId,
        name: impl Into<Text>,
        declared: Option<Arc<Type>>,
        default: Option<Tensor>,
    ) -> ValueId {
        let value = self.add_value(name.into(), Origin::Input(graph));
        self.values[value].declared = declared;
        self.graphs[graph].inputs.push(Input { value, default });
        self.revision += 1;
        value
    }

    /// Keeps those inputs for which `keep` holds, given their index. The others must be unused.
    pub fn retain_inputs(&mut self, graph: GraphId, keep: impl Fn(usize) -> bool) -> Result<(), IrError> {
        let (kept, dropped): (Vec<_>, Vec<_>) =
            self[graph].inputs.iter().cloned().enumerate().partition(|(i, _)| keep(*i));
        if let Some((_, used)) = dropped.iter().find(|(_, input)| !self[input.value].uses.is_empty()) {
            return Err(IrError::Misuse(format!("the input {} is still in use", self.describe_value(used.value))));
        }
        self.revision += dropped.len() as u64;
        dropped.into_iter().for_each(|(_, input)| self.values[input.value].origin = Origin::Removed);
        self.graphs[graph].inputs = kept.into_iter().map(|(_, input)| input).collect();
        Ok(())
    }

    /// Appends an output, and returns it so that it can be given a type and notes.
    pub fn add_output(
        &mut self,
        graph: GraphId,
        name: impl Into<Text>,
        value: ValueId,
    ) -> Result<&mut Output, IrError> {
        self.check_visible(value, Position::End(graph), || "the new output".into())?;
        let index = self[graph].outputs.len();
        self.graphs[graph].outputs.push(Output { value, use_slot: 0, name: name.into(), declared: None, notes: None });
        self.attach(Use::Output(graph, index as u32), value);
        self.revision += 1;
        Ok(&mut self.graphs[graph].outputs[index])
    }

    /// The name, type and notes of an output, for writing. Its value changes through [`Module::set_use`].
    pub fn output_mut(&mut self, graph: GraphId, index: usize) -> Option<&mut Output> {
        self.graphs[graph].outputs.get_mut(index)
    }

    /// Keeps those outputs for which `keep` holds, given their index.
    pub fn retain_outputs(&mut self, graph: GraphId, keep: impl Fn(usize) -> bool) {
        let before = self[graph].outputs.len();
        (0..before as u32).for_each(|index| self.detach(Use::Output(graph, index)));
        for (_, output) in
            std::mem::take(&mut self.graphs[graph].outputs).into_iter().enumerate().filter(|(i, _)| keep(*i))
        {
            let index = self[graph].outputs.len() as u32;
            let value = output.value;
            self.graphs[graph].outputs.push(output);
            self.attach(Use::Output(graph, index), value);
        }
        self.revision += (before - self[graph].outputs.len()) as u64;
    }

    /// Adds a local function, and returns its empty graph.
    #[doc(hidden)]
    pub fn add_function(
        &mut self,
        op: OpName,
        opsets: Opsets,
        parameters: Vec<Text>,
        defaults: Attributes,
    ) -> Result<GraphId, IrError> {
        if self.function(&op).is_some() {
            return Err(IrError::Misuse(format!("the function {op} is defined twice")));
        }
        let graph = self.graphs.alloc(Graph::new(Owner::Function));
        self.function_by_op.insert(op.clone(), self.functions.len());
        self.functions.push(Function { op, graph, opsets, parameters, defaults });
        self.revision += 1;
        Ok(graph)
    }

    /// Keeps those local functions for which `keep` holds.
    #[doc(hidden)]
    pub fn retain_functions(&mut self, keep: impl Fn(&Function) -> bool) {
        let (kept, dropped): (Vec<_>, Vec<_>) = std::mem::take(&mut self.functions).into_iter().partition(keep);
        self.revision += dropped.len() as u64;
        dropped.iter().for_each(|function| self.clear_graph(function.graph));
        self.function_by_op = kept.iter().map(|function| function.op.clone()).zip(0..).collect();
        self.functions = kept;
    }
}
