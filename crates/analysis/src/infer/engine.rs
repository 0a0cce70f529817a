//! The walk that runs shape rules over graphs, bodies and functions.

use std::sync::Arc;

use surgec_ir::{Attributes, Dim, ElemType, Function, GraphId, Module, NodeId, Symbol, ValueId, limits};

use super::{Facts, declared, disputes, values};
use crate::fact::Fact;
use crate::operator::{Call, OpError, OpResult, Operators, Solver};

/// Nodes that one walk may visit for each node of the module. Nested loops and calls would take exponential time.
const VISITS_PER_NODE: usize = 16;
const SPARE_VISITS: usize = 1 << 19;
/// A vector of integers up to this length may be a shape or a list of pads, so each unknown entry gets a symbol.
const NAMED_ENTRIES: usize = 16;

/// What a node needs of dims in order to run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Implied {
    Equal(Dim, Dim),
    Positive(Dim),
    Broadcast(Dim, Dim),
}

pub(super) struct Inference<'a> {
    module: &'a Module,
    operators: &'a Operators,
    facts: &'a mut Facts,
    /// The function and the attributes of each call that is under way.
    calls: Vec<(GraphId, Attributes)>,
    /// The bodies that the nodes under way have inferred.
    visited: Vec<GraphId>,
    depth: usize,
    /// Whether the node at hand runs whenever the model does, in a walk that notes what such nodes imply.
    observes: bool,
    /// Whether those notes may change how dims are spelled.
    learns: bool,
    visits_left: usize,
    /// The node at hand, or the one that calls the function at hand.
    at: Option<NodeId>,
    /// All that nodes imply, in a walk that lists it.
    implied: Option<Vec<(NodeId, Implied)>>,
}

impl<'a> Inference<'a> {
    /// An engine that learns nothing, so that its facts are spelled as those that exist.
    pub(super) fn new(module: &'a Module, operators: &'a Operators, facts: &'a mut Facts) -> Self {
        let visits_left = SPARE_VISITS + VISITS_PER_NODE * module.node_count();
        Self {
            module,
            operators,
            facts,
            calls: Vec::new(),
            visited: Vec::new(),
            depth: 0,
            observes: false,
            learns: false,
            visits_left,
            at: None,
            implied: None,
        }
    }

    /// Walks the main graph, and lists what its nodes and those of its bodies imply.
    pub(super) fn implied(mut self, inputs: &[Fact]) -> Vec<(NodeId, Implied)> {
        self.implied = Some(Vec::new());
        self.graph(self.module.main(), inputs);
        self.implied.unwrap_or_default()
    }

    fn note(&mut self, implied: Implied) {
        if let Some(list) = &mut self.implied {
            list.extend(self.at.map(|node| (node, implied)));
        }
    }

    /// Walks the main graph. Tells whether another walk would find more.
    pub(super) fn model(mut self, inputs: &[Fact], learns: bool) -> bool {
        let version = self.facts.knowledge.version;
        (self.observes, self.learns) = (true, learns);
        self.facts.knowledge.begin_walk();
        self.graph(self.module.main(), inputs);
        self.facts.knowledge.version != version
    }

    /// Infers a function's body for one call, with at most `visits` visits of nodes. Returns how many are left.
    pub(super) fn call(mut self, body: GraphId, arguments: Attributes, inputs: &[Fact], visits: usize) -> usize {
        (self.calls, self.visits_left) = (vec![(body, arguments)], visits);
        self.graph(body, inputs);
        self.visits_left
    }

    fn graph(&mut self, graph: GraphId, inputs: &[Fact]) {
        let module = self.module;
        for (index, input) in module[graph].inputs().iter().enumerate() {
            self.store(input.value, inputs.get(index).cloned().unwrap_or_default());
        }
        for node in module.nodes(graph) {
            self.node(node);
        }
    }

    pub(super) fn node(&mut self, id: NodeId) {
        let (module, operators) = (self.module, self.operators);
        let node = &module[id];
        let first_body = self.visited.len();
        self.visits_left = self.visits_left.saturating_sub(1);
        if self.calls.is_empty() {
            self.at = Some(id);
        }
        let bound = self.calls.last().map(|(_, arguments)| node.bound(arguments));
        let attributes = bound.as_ref().unwrap_or(node.attributes());
        let row = operators.of(module, id);
        let call = Call::of_node(node, attributes, row.map_or(0, |row| row.1), |input| self.facts[input].clone());
        let function = row.map_or_else(|| module.function(node.op()), |_| None);
        let mut disputed = Vec::new();
        let (mut outputs, result) = if let Some((operator, _)) = row {
            let (mut call, result) = operator.infer(call, self);
            if result.is_ok() {
                disputed = disputes::disputed_axes(&call);
                values::propagate(operator, &mut call);
            }
            (call.outputs, result)
        } else {
            match function.map_or(Err(OpError::Unknown), |function| self.function(function, &call)) {
                Ok(outputs) => (outputs.into_iter().map(Some).collect(), Ok(())),
                Err(error) => (Default::default(), Err(error)),
            }
        };
        self.note_disputes(id, &disputed, &mut outputs);
        // What an earlier visit left in a body may not hold any more.
        for body in node.bodies() {
            if !self.visited[first_body..].contains(&body) {
                let _outputs = self.body(body, &[]);
            }
        }
        self.visited.truncate(first_body);
        let failed = matches!(result, Err(OpError::Invalid(_)));
        match result {
            Err(OpError::Invalid(cause)) => self.facts.faults.insert(id, cause),
            _ => self.facts.faults.remove(&id),
        };
        let blind = !failed && (row.is_none() && function.is_none() || self.reads_blind(id, function));
        let mut outputs = outputs.into_iter();
        for output in node.outputs() {
            let fact = outputs.next().flatten().filter(|_| !failed).unwrap_or_default();
            if let Some(output) = *output {
                let fact = if blind { self.or_declared(output, fact) } else { fact };
                self.store(output, fact);
            }
        }
    }

    fn note_disputes(&mut self, node: NodeId, axes: &[usize], outputs: &mut [Option<Fact>]) {
        for &axis in axes {
            let values = self.module[node].outputs().iter().flatten();
            self.facts.disputed.extend(values.map(|&value| Symbol::Size(value, axis as u32)));
            let shapes = outputs.iter_mut().flatten().filter_map(|output| output.shape.as_mut());
            for shape in shapes.filter(|shape| self.facts.is_cautious && axis < shape.len()) {
                Arc::make_mut(shape)[axis] = Dim::UNKNOWN;
            }
        }
    }

    /// Whether an unknown operator hides an input of a node, or a result of its bodies or its function.
    fn reads_blind(&self, node: NodeId, function: Option<&Function>) -> bool {
        let module = self.module;
        let blind = &self.facts.blind;
        let graphs = module[node].bodies().chain(function.map(|function| function.graph));
        let results = graphs.flat_map(|graph| module[graph].outputs()).map(|output| output.value());
        !blind.is_empty() && module[node].inputs().iter().flatten().copied().chain(results).any(|v| blind.contains(&v))
    }

    /// Behind an unknown operator, the model's own declaration is all there is.
    fn or_declared(&mut self, value: ValueId, fact: Fact) -> Fact {
        if fact.container.is_some() || (fact.shape.is_some() && fact.elem.is_some()) {
            return fact;
        }
        // What a function declares need not hold for each call.
        let declared =
            self.calls.is_empty().then(|| declared::declared_fact(self.module, value, &self.facts.input_dims));
        let declared = declared.unwrap_or_default();
        let fact = match fact.shape {
            _ if fact.contradicts(&declared) => fact,
            Some(_) => Fact { elem: declared.elem, ..fact },
            None => Fact { elem: fact.elem.or(declared.elem), ..declared },
        };
        if fact.shape.is_none() || fact.elem.is_none() {
            self.facts.blind.insert(value);
        }
        fact
    }

    /// The facts of a call's outputs. The function's own values keep none, since they differ from call to call.
    fn function(&mut self, function: &Function, call: &Call) -> OpResult<Vec<Fact>> {
        if self.is_exhausted() || self.calls.iter().any(|(graph, _)| *graph == function.graph) {
            return Err(OpError::Unknown);
        }
        self.calls.push((function.graph, function.arguments(call)));
        let inputs: Vec<Fact> = call.inputs.iter().map(|input| input.clone().unwrap_or_default()).collect();
        let outputs = self.nested(function.graph, &inputs);
        self.calls.pop();
        let fault = self.module.nodes(function.graph).find_map(|node| Some((node, self.facts.fault(node)?)));
        let fault = fault.map(|(node, cause)| format!("{} cannot run: {cause}", self.module.describe_node(node)));
        self.forget(function.graph);
        fault.map_or(Ok(outputs), |cause| Err(OpError::Invalid(cause)))
    }

    fn is_exhausted(&self) -> bool {
        self.visits_left == 0 || self.depth >= 2 * limits::NESTING
    }

    fn nested(&mut self, graph: GraphId, inputs: &[Fact]) -> Vec<Fact> {
        let module = self.module;
        self.depth += 1;
        self.graph(graph, inputs);
        self.depth -= 1;
        // A symbol of the graph means something else on each run of it.
        let is_inner = |symbol: &Symbol| {
            symbol.source().and_then(|value| module.graph_of(value)).is_some_and(|own| module.is_within(own, graph))
        };
        let outside = |dim: Dim| if dim.symbols().iter().any(is_inner) { Dim::UNKNOWN } else { dim };
        module[graph].outputs().iter().map(|output| self.facts[output.value()].map_dims(&outside)).collect()
    }

    fn forget(&mut self, graph: GraphId) {
        let module = self.module;
        for input in module[graph].inputs().iter() {
            self.facts.values[input.value] = Fact::default();
        }
        for node in module.nodes(graph) {
            for &output in module[node].outputs().iter().flatten() {
                self.facts.values[output] = Fact::default();
            }
            for body in module[node].bodies() {
                self.forget(body);
            }
            self.facts.faults.remove(&node);
        }
    }

    /// Whether what a node implies about these dims holds for the whole model.
    fn observes(&self, dims: &[Dim]) -> bool {
        let module = self.module;
        let mut symbols = dims.iter().flat_map(|dim| dim.symbols());
        self.observes && symbols.all(|symbol| symbol.source().is_none_or(|v| module.graph_of(v) == Some(module.main())))
    }

    /// Stores a fact with what has been learnt applied, and with a fresh symbol for each size that is unknown.
    fn store(&mut self, value: ValueId, mut fact: Fact) {
        for &dim in fact.shape().unwrap_or_default() {
            if self.learns && dim.is_known() && dim.bounds().0 < 0 && self.observes(&[dim]) {
                self.facts.knowledge.constrain(dim, 0..=i64::MAX);
            }
        }
        self.settle(value, &mut fact.shape, &|axis| Symbol::Size(value, axis).into());
        if fact.contents.is_none() && matches!(fact.elem, Some(ElemType::I64 | ElemType::I32)) && fact.rank() <= Some(1)
        {
            fact.contents = fact.small_count(NAMED_ENTRIES).map(|count| vec![Dim::UNKNOWN; count].into());
        }
        let range = fact.elem.filter(|&elem| elem != ElemType::U64).and_then(ElemType::int_range);
        let entry = |index| {
            range.map_or(Dim::UNKNOWN, |(low, high)| Dim::within(Symbol::Entry(value, index), low as i64..=high as i64))
        };
        self.settle(value, &mut fact.contents, &entry);
        fact.contents.take_if(|contents| !contents.iter().all(|entry| entry.is_known()));
        if fact.constant.is_none() {
            fact.constant = values::spelled_constant(&fact);
        }
        self.facts.values[value] = fact.compact();
    }

    fn settle(&mut self, value: ValueId, dims: &mut Option<Arc<[Dim]>>, fresh: &dyn Fn(u32) -> Dim) {
        let knowledge = &mut self.facts.knowledge;
        let Some(dims) = dims.as_mut().filter(|dims| dims.iter().any(|&dim| knowledge.resolve(dim) != dim)) else {
            return;
        };
        let settled = |(&dim, index): (&Dim, u32)| match knowledge.resolve(dim) {
            dim if dim.is_known() => dim,
            _ => {
                knowledge.note_source(value);
                Some(knowledge.resolve(fresh(index))).filter(|dim| dim.is_known()).unwrap_or_else(|| fresh(index))
            }
        };
        *dims = dims.iter().zip(0..).map(settled).collect();
    }
}

impl Solver for Inference<'_> {
    fn equate(&mut self, a: Dim, b: Dim) -> Dim {
        self.note(Implied::Equal(a, b));
        if self.learns && self.observes(&[a, b]) {
            self.facts.knowledge.equate(a, b);
        }
        if self.facts.knowledge.cost(b) < self.facts.knowledge.cost(a) { b } else { a }
    }

    fn note_positive(&mut self, dim: Dim) {
        self.note(Implied::Positive(dim));
        if self.learns && self.observes(&[dim]) {
            self.facts.knowledge.note_positive(dim);
        }
    }

    fn note_broadcast(&mut self, a: Dim, b: Dim) {
        self.note(Implied::Broadcast(a, b));
        if self.observes(&[a, b]) {
            self.facts.knowledge.note_likely_equal(a, b);
        }
    }

    fn module(&self) -> Option<&Module> {
        Some(self.module)
    }

    fn body(&mut self, body: GraphId, inputs: &[Fact]) -> OpResult<Vec<Fact>> {
        self.visited.push(body);
        if self.is_exhausted() {
            self.forget(body);
            return Err(OpError::Unknown);
        }
        let observes = std::mem::take(&mut self.observes);
        let at = self.at;
        let outputs = self.nested(body, inputs);
        (self.observes, self.at) = (observes, at);
        Ok(outputs)
    }
}
