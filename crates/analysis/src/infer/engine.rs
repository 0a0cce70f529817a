//! The walk that runs shape rules over graphs, bodies and functions.

use std::sync::Arc;

use surgec_ir::{Attributes, Dim, ElemType, Function, GraphId, Module, NodeId, Symbol, ValueId, limits};

use super::{Facts, declared, values};
use crate::fact::{Fact, MAX_CONTENTS};
use crate::operator::{Call, OpError, OpResult, Operators, Solver};

/// Nodes that one walk may visit for each node of the module. Nested loops and calls would take exponential time.
const VISITS_PER_NODE: usize = 16;
const SPARE_VISITS: usize = 1 << 20;

pub(super) struct Engine<'a> {
    module: &'a Module,
    operators: &'a Operators,
    facts: &'a mut Facts,
    /// The attributes of each function call that is under way.
    calls: Vec<Attributes>,
    /// Whether the node at hand runs whenever the model does.
    always_runs: bool,
    visits_left: usize,
}

impl<'a> Engine<'a> {
    pub(super) fn new(module: &'a Module, operators: &'a Operators, facts: &'a mut Facts) -> Self {
        let visits_left = SPARE_VISITS + VISITS_PER_NODE * module.node_count();
        Self { module, operators, facts, calls: Vec::new(), always_runs: false, visits_left }
    }

    pub(super) fn graph(&mut self, graph: GraphId, inputs: &[Fact]) {
        let module = self.module;
        for (index, input) in module[graph].inputs().iter().enumerate() {
            self.store(input.value, inputs.get(index).cloned().unwrap_or_default());
        }
        module.nodes(graph).for_each(|node| self.node(node));
    }

    pub(super) fn node(&mut self, id: NodeId) {
        let (module, operators) = (self.module, self.operators);
        let node = &module[id];
        self.visits_left = self.visits_left.saturating_sub(1);
        self.always_runs = node.graph() == module.main();
        let bound = self.calls.last().map(|arguments| node.bound(arguments));
        let attributes = bound.as_ref().unwrap_or(node.attributes());
        let row = operators.of(module, id);
        let call = Call::of_node(node, attributes, row.map_or(0, |row| row.1), |input| self.facts[input].clone());
        let (outputs, result) = if let Some((operator, _)) = row {
            let (mut call, result) = operator.infer(call, self);
            if result.is_ok() {
                values::propagate(operator, &mut call);
            }
            (call.outputs, result)
        } else if let Some(function) = module.function(node.op()) {
            (self.function(function, &call).into_iter().map(Some).collect(), Ok(()))
        } else {
            node.bodies().for_each(|body| self.graph(body, &[]));
            (node.outputs().iter().map(|output| output.map(|output| self.declared(output))).collect(), Ok(()))
        };
        let failed = matches!(result, Err(OpError::Invalid(_)));
        match result {
            Err(OpError::Invalid(cause)) => self.facts.faults.insert(id, cause),
            _ => self.facts.faults.remove(&id),
        };
        let mut outputs = outputs.into_iter();
        for output in node.outputs() {
            let fact = outputs.next().flatten().filter(|_| !failed).unwrap_or_default();
            if let Some(output) = *output {
                self.store(output, fact);
            }
        }
    }

    /// Infers a function's body for one call, with at most `visits` visits of nodes. Returns how many are left.
    pub(super) fn call(mut self, body: GraphId, arguments: Attributes, inputs: &[Fact], visits: usize) -> usize {
        (self.calls, self.visits_left) = (vec![arguments], visits);
        self.graph(body, inputs);
        self.visits_left
    }

    /// Behind an unknown operator, the model's own declaration is all there is.
    fn declared(&self, value: ValueId) -> Fact {
        let fact = self.module[value].declared().map(|declared| declared::fact_of(declared, &mut |_, _| Dim::UNKNOWN));
        fact.unwrap_or_default()
    }

    fn function(&mut self, function: &Function, call: &Call) -> Vec<Fact> {
        if self.calls.len() >= limits::NESTING {
            return Vec::new();
        }
        self.calls.push(function.arguments(call));
        let inputs: Vec<Fact> = call.inputs.iter().map(|input| input.clone().unwrap_or_default()).collect();
        let outputs = self.body(function.graph, &inputs).unwrap_or_default();
        self.calls.pop();
        outputs
    }

    /// Stores a fact with the learnt equalities applied, and with a fresh symbol for each size that is unknown.
    fn store(&mut self, value: ValueId, mut fact: Fact) {
        let knowledge = &self.facts.knowledge;
        let settle = |dims: &mut Option<Arc<[Dim]>>, fresh: fn(ValueId, u32) -> Symbol| {
            let settled = |(&dim, index): (&Dim, u32)| {
                let dim = knowledge.resolve(if dim.is_known() { dim } else { fresh(value, index).into() });
                if dim.is_known() { dim } else { fresh(value, index).into() }
            };
            if let Some(dims) =
                dims.as_mut().filter(|dims| dims.iter().zip(0..).any(|entry| settled(entry) != *entry.0))
            {
                *dims = dims.iter().zip(0..).map(settled).collect();
            }
        };
        settle(&mut fact.shape, Symbol::Size);
        if fact.contents.is_none() && matches!(fact.elem, Some(ElemType::I64 | ElemType::I32)) && fact.rank() <= Some(1)
        {
            let count = fact.count().and_then(Dim::as_size).filter(|&count| count <= MAX_CONTENTS);
            fact.contents = count.map(|count| vec![Dim::UNKNOWN; count].into());
        }
        settle(&mut fact.contents, Symbol::Entry);
        if fact.constant.is_none() {
            fact.constant = values::spelled_constant(&fact);
        }
        self.facts.values[value] = fact;
    }
}

impl Solver for Engine<'_> {
    fn equate(&mut self, a: Dim, b: Dim) -> Dim {
        if self.always_runs {
            self.facts.knowledge.equate(a, b);
        }
        let cost = |dim: Dim| (dim.symbols().iter().any(|symbol| symbol.source().is_some()), dim.size());
        if cost(b) < cost(a) { b } else { a }
    }

    fn note_positive(&mut self, dim: Dim) {
        if self.always_runs {
            self.facts.knowledge.note_positive(dim);
        }
    }

    fn body(&mut self, body: GraphId, inputs: &[Fact]) -> OpResult<Vec<Fact>> {
        let module = self.module;
        if self.visits_left == 0 {
            // What an earlier visit stored may hold for that visit alone.
            for graph in module.graphs_in(body) {
                let outputs = module.nodes(graph).flat_map(|node| module[node].outputs().iter().flatten().copied());
                let defined = outputs.chain(module[graph].inputs().iter().map(|input| input.value));
                defined.for_each(|value| self.facts.values[value] = Fact::default());
            }
            return Err(OpError::Unknown);
        }
        let always_runs = self.always_runs;
        self.graph(body, inputs);
        self.always_runs = always_runs;
        // A symbol of the body means something else on each run of it.
        let is_inner = |symbol: &Symbol| {
            symbol.source().and_then(|value| module.graph_of(value)).is_some_and(|graph| module.is_within(graph, body))
        };
        let outside = |dim: Dim| if dim.symbols().iter().any(is_inner) { Dim::UNKNOWN } else { dim };
        Ok(module[body].outputs().iter().map(|output| self.facts[output.value()].map_dims(&outside)).collect())
    }
}
