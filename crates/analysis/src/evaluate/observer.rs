//! Hooks into a run.

use surgec_ir::{GraphId, Module, NodeId, ValueId};

use super::interpreter::RunError;
use crate::fact::Datum;

/// Watches one run of a model. A pair of observers is one too, and calls the first before the second.
pub trait Observer {
    /// Sees each input of the model and each result of a node, and may put another in its place.
    fn value(&mut self, _module: &Module, _value: ValueId, _datum: &mut Datum) {}

    /// Sees a node that has run, with its inputs, weights included. [`Observer::value`] gets its results next.
    fn node(&mut self, _module: &Module, _node: NodeId, _inputs: &[Option<Datum>], _outputs: &[Datum]) {}

    /// Sees a graph, body or function begin.
    fn graph(&mut self, _module: &Module, _graph: GraphId) {}

    /// Whether to run the branch that an If has not taken as well. The run goes on with the results of the taken one.
    #[doc(hidden)]
    fn begin_other_branch(&mut self, _module: &Module, _node: NodeId, _branch: GraphId) -> bool {
        false
    }

    /// Sees what that branch gave.
    #[doc(hidden)]
    fn end_other_branch(&mut self, _module: &Module, _node: NodeId, _results: &Result<Vec<Datum>, RunError>) {}
}

impl Observer for () {}

impl<A: Observer, B: Observer> Observer for (A, B) {
    fn value(&mut self, module: &Module, value: ValueId, datum: &mut Datum) {
        self.0.value(module, value, datum);
        self.1.value(module, value, datum);
    }

    fn node(&mut self, module: &Module, node: NodeId, inputs: &[Option<Datum>], outputs: &[Datum]) {
        self.0.node(module, node, inputs, outputs);
        self.1.node(module, node, inputs, outputs);
    }

    fn graph(&mut self, module: &Module, graph: GraphId) {
        self.0.graph(module, graph);
        self.1.graph(module, graph);
    }

    /// Only the second of a pair is asked, since only an observer that has begun a branch may end it.
    fn begin_other_branch(&mut self, module: &Module, node: NodeId, branch: GraphId) -> bool {
        self.1.begin_other_branch(module, node, branch)
    }

    fn end_other_branch(&mut self, module: &Module, node: NodeId, results: &Result<Vec<Datum>, RunError>) {
        self.1.end_other_branch(module, node, results);
    }
}
