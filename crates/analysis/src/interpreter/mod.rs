//! The interpreter: runs graphs on the operator table's evaluators, for folding and for checking.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use surgec_ir::{Attributes, Function, GraphId, Module, NodeId, ValueId, limits};
use thiserror::Error;

use crate::fact::Datum;
use crate::operator::{Budget, Machine, OpError, OpResult, Operators};
use crate::require;

/// A run that stopped.
#[derive(Clone, Debug, Error)]
#[error("{place}: {cause}")]
#[non_exhaustive]
pub struct RunError {
    /// The innermost node that failed, as messages name it.
    pub place: String,
    pub cause: OpError,
}

impl RunError {
    /// A run that is rejected for this cause.
    pub fn new(place: &str, cause: &str) -> Self {
        Self { place: place.into(), cause: OpError::Invalid(cause.into()) }
    }
}

/// How often one interpreter runs bodies and functions, beyond once for each node. A Loop may have no end.
const MAX_REPEATS: usize = 1 << 20;
/// What it costs to read one element of a sequence. A Loop that grows one would else take quadratic time unnoticed.
const WORK_PER_ITEM: u64 = 256;

/// The nodes of a graph in order, each with the values that are dead after it.
type Schedule = Rc<[(NodeId, Vec<ValueId>)]>;
type Observer<'a> = &'a mut dyn FnMut(ValueId, &mut Datum);

/// Runs a module, or single nodes of it. A tensor is freed after its last use.
pub struct Interpreter<'a> {
    module: &'a Module,
    operators: &'a Operators,
    budget: Budget,
    seed: Option<u64>,
    observer: Option<Observer<'a>>,
    /// `None` is an input that a function's caller left out.
    live: FxHashMap<ValueId, Option<Datum>>,
    schedules: FxHashMap<GraphId, Schedule>,
    calls: Vec<Attributes>,
    draws: FxHashMap<NodeId, u64>,
    running: Option<NodeId>,
    repeats: usize,
}

impl<'a> Interpreter<'a> {
    /// An interpreter that refuses random operators until it is [seeded](Interpreter::seeded).
    pub fn new(module: &'a Module, operators: &'a Operators, budget: Budget) -> Self {
        let (live, schedules, calls, draws, running, repeats) = Default::default();
        Self { module, operators, budget, seed: None, observer: None, live, schedules, calls, draws, running, repeats }
    }

    /// Lets random operators run. What one draws depends on the seed and on its output's name, so a model draws the
    /// same numbers before and after it is rewritten.
    pub fn seeded(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Shows `observer` each value that a node computes. It may put another in its place.
    pub fn observed(self, observer: Observer<'a>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Runs the main graph on its inputs, in order. `None` stands for an input's default.
    pub fn run(&mut self, inputs: Vec<Option<Datum>>) -> Result<Vec<Datum>, RunError> {
        let module = self.module;
        let mut given = inputs.into_iter();
        let inputs =
            module[module.main()].inputs().iter().map(|input| match (given.next().flatten(), &input.default) {
                (Some(datum), _) => Ok(Some(datum)),
                (None, Some(default)) => Ok(Some(default.load()?.into())),
                (None, None) => {
                    Err(OpError::Invalid(format!("the input {} is missing", module.describe_value(input.value))))
                }
            });
        let outputs = inputs.collect::<OpResult<_>>().and_then(|inputs| self.graph(module.main(), inputs));
        outputs.map_err(|cause| self.failure(cause))
    }

    /// Runs one node whose operands are all constants, and gives a result for each of its outputs.
    pub fn run_node(&mut self, node: NodeId) -> Result<Vec<Datum>, RunError> {
        self.node(node).map_err(|cause| self.failure(cause))
    }

    /// What is left of the budget.
    pub fn remaining(&self) -> Budget {
        self.budget
    }

    /// Charges for one run of a body or a function.
    fn enter(&mut self) -> OpResult {
        self.repeats += 1;
        if self.repeats > MAX_REPEATS + self.module.node_count() {
            return Err(OpError::Unsupported(format!("bodies and functions have run over {MAX_REPEATS} times")));
        }
        self.budget.spend(1000)
    }

    fn failure(&mut self, cause: OpError) -> RunError {
        RunError {
            place: self.running.take().map_or("the model".into(), |node| self.module.describe_node(node)),
            cause,
        }
    }

    fn read(&mut self, value: ValueId) -> OpResult<Option<Datum>> {
        match self.module[value].constant() {
            Some(tensor) => self.budget.reserve(tensor.shape()).and_then(|_| Ok(Some(tensor.load()?.into()))),
            None => {
                let datum = self.live.get(&value).ok_or(OpError::Unknown)?;
                if let Some(Datum::Sequence(items)) = datum {
                    self.budget.spend(WORK_PER_ITEM * items.len() as u64)?;
                }
                Ok(datum.clone())
            }
        }
    }

    fn schedule(&mut self, graph: GraphId) -> Schedule {
        let module = self.module;
        let schedule = self.schedules.entry(graph).or_insert_with(|| {
            let mut needed: FxHashSet<ValueId> = module[graph].outputs().iter().map(|output| output.value()).collect();
            let mut steps: Vec<_> = module.nodes(graph).map(|node| (node, Vec::new())).collect();
            for (node, dead) in steps.iter_mut().rev() {
                let touched = module.operands(*node).chain(module[*node].outputs().iter().flatten().copied());
                dead.extend(touched.filter(|&value| module.graph_of(value) == Some(graph) && needed.insert(value)));
            }
            steps.into()
        });
        schedule.clone()
    }

    fn graph(&mut self, graph: GraphId, inputs: Vec<Option<Datum>>) -> OpResult<Vec<Datum>> {
        let (module, caller) = (self.module, self.running);
        let formals = module[graph].inputs();
        require!(formals.len() == inputs.len(), "its body takes {} inputs, not {}", formals.len(), inputs.len());
        self.live.extend(formals.iter().map(|input| input.value).zip(inputs));
        for (node, dead) in self.schedule(graph).iter() {
            let results = self.node(*node)?;
            for (output, mut datum) in module[*node].outputs().iter().zip(results) {
                let Some(output) = *output else { continue };
                self.observer.iter_mut().for_each(|observer| observer(output, &mut datum));
                self.live.insert(output, Some(datum));
            }
            dead.iter().for_each(|value| drop(self.live.remove(value)));
        }
        self.running = caller;
        module[graph].outputs().iter().map(|output| self.read(output.value())?.ok_or(OpError::Unknown)).collect()
    }

    fn node(&mut self, id: NodeId) -> OpResult<Vec<Datum>> {
        let (module, operators) = (self.module, self.operators);
        let node = &module[id];
        self.running = Some(id);
        let inputs = node.inputs().iter().map(|input| input.map_or(Ok(None), |input| self.read(input)));
        let inputs = inputs.collect::<OpResult<Vec<_>>>()?;
        let bound = self.calls.last().map(|arguments| node.bound(arguments));
        let attributes = bound.as_ref().unwrap_or(node.attributes());
        match (operators.of(module, id), module.function(node.op())) {
            (Some((row, opset)), _) => {
                row.run(attributes, opset, &inputs, node.outputs().iter().map(Option::is_some), self)
            }
            (None, Some(function)) => self.call(function, attributes, inputs),
            (None, None) => Err(OpError::Unsupported("the operator is unknown".into())),
        }
    }

    fn call(
        &mut self,
        function: &Function,
        given: &Attributes,
        mut inputs: Vec<Option<Datum>>,
    ) -> OpResult<Vec<Datum>> {
        require!(self.calls.len() < limits::NESTING, "calls are nested more than {} deep", limits::NESTING);
        self.enter()?;
        inputs.resize(inputs.len().max(self.module[function.graph].inputs().len()), None);
        self.calls.push(function.arguments(given));
        let outputs = self.graph(function.graph, inputs);
        self.calls.pop();
        outputs
    }
}

impl Machine for Interpreter<'_> {
    fn budget(&mut self) -> &mut Budget {
        &mut self.budget
    }

    fn module(&self) -> Option<&Module> {
        Some(self.module)
    }

    fn run_body(&mut self, body: GraphId, inputs: Vec<Datum>) -> OpResult<Vec<Datum>> {
        self.enter()?;
        self.graph(body, inputs.into_iter().map(Some).collect())
    }

    fn generator(&mut self) -> OpResult<fastrand::Rng> {
        let unseeded = || OpError::Unsupported("it draws random numbers".into());
        let (seed, node) = self.seed.zip(self.running).ok_or_else(unseeded)?;
        let draw = self.draws.entry(node).and_modify(|draw| *draw += 1).or_default();
        let name = self.module[node].output(0).map(|output| self.module[output].name());
        Ok(fastrand::Rng::with_seed(FxBuildHasher.hash_one((seed, name, *draw))))
    }
}
