//! The interpreter: runs graphs on the operator table's evaluators, for folding and for checking.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use surgec_ir::{Attributes, Function, GraphId, Input, Module, NodeId, ValueId, limits};
use thiserror::Error;

use super::cache::{Cache, ScheduledNode};
use super::observer::Observer;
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

/// The values that are still to be read. `None` is an input that a function's caller left out.
pub(super) type LiveValues = FxHashMap<ValueId, Option<Datum>>;

/// A closure as an observer of what nodes compute.
struct Results<'a>(&'a mut dyn FnMut(ValueId, &mut Datum));

impl Observer for Results<'_> {
    fn value(&mut self, module: &Module, value: ValueId, datum: &mut Datum) {
        if module[value].producer().is_some() {
            self.0(value, datum);
        }
    }
}

/// An observer, borrowed or made of a closure.
enum Watcher<'a> {
    Borrowed(&'a mut dyn Observer),
    Closure(Results<'a>),
}

/// Runs a module, or single nodes of it. A tensor is freed after its last use.
pub struct Interpreter<'a> {
    module: &'a Module,
    operators: &'a Operators,
    budget: Budget,
    seed: Option<u64>,
    watcher: Option<Watcher<'a>>,
    live: LiveValues,
    own_cache: Cache,
    shared_cache: Option<&'a Cache>,
    calls: Vec<Attributes>,
    draws: FxHashMap<NodeId, u64>,
    running: Option<NodeId>,
    repeats: usize,
}

impl<'a> Interpreter<'a> {
    /// An interpreter that refuses random operators until it is [seeded](Interpreter::seeded).
    pub fn new(module: &'a Module, operators: &'a Operators, budget: Budget) -> Self {
        Self {
            module,
            operators,
            budget,
            seed: None,
            watcher: None,
            live: FxHashMap::default(),
            own_cache: Cache::default(),
            shared_cache: None,
            calls: Vec::new(),
            draws: FxHashMap::default(),
            running: None,
            repeats: 0,
        }
    }

    /// Lets random operators run. What one draws depends on the seed and on its output's name, so a model draws the
    /// same numbers before and after it is rewritten.
    pub fn seeded(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Shows `observer` each value that a node computes. It may put another in its place.
    pub fn observed(self, observer: &'a mut dyn FnMut(ValueId, &mut Datum)) -> Self {
        Self { watcher: Some(Watcher::Closure(Results(observer))), ..self }
    }

    /// Calls all the hooks of `observer`.
    pub(super) fn watched(self, observer: &'a mut dyn Observer) -> Self {
        Self { watcher: Some(Watcher::Borrowed(observer)), ..self }
    }

    /// Uses the schedules and weights of other runs of the module.
    pub(super) fn sharing(self, cache: &'a Cache) -> Self {
        Self { shared_cache: Some(cache), ..self }
    }

    fn cache(&self) -> &Cache {
        self.shared_cache.unwrap_or(&self.own_cache)
    }

    fn observer(&mut self) -> Option<&mut dyn Observer> {
        Some(match self.watcher.as_mut()? {
            Watcher::Borrowed(observer) => &mut **observer,
            Watcher::Closure(results) => results,
        })
    }

    /// Runs the main graph on its inputs, in order. `None` stands for an input's default.
    pub fn run(&mut self, inputs: Vec<Option<Datum>>) -> Result<Vec<Datum>, RunError> {
        let module = self.module;
        let mut given = inputs.into_iter();
        let formals = module[module.main()].inputs().iter();
        let inputs: OpResult<_> = formals.map(|input| self.input(input, given.next().flatten()).map(Some)).collect();
        let outputs = inputs.and_then(|inputs| self.graph(module.main(), inputs));
        outputs.map_err(|cause| self.failure(cause))
    }

    /// What is live before the first node of the main graph, given the inputs of [`Interpreter::run`].
    pub(super) fn start(mut self, inputs: Vec<Option<Datum>>) -> Result<LiveValues, RunError> {
        let formals = self.module[self.module.main()].inputs().iter().zip(inputs);
        let live: OpResult<_> =
            formals.map(|(input, given)| Ok((input.value, Some(self.input(input, given)?)))).collect();
        live.map_err(|cause| self.failure(cause))
    }

    /// What is live after one more node.
    pub(super) fn resume(mut self, live: LiveValues, step: &ScheduledNode) -> Result<LiveValues, RunError> {
        self.live = live;
        self.step(step).map_err(|cause| self.failure(cause))?;
        Ok(self.live)
    }

    fn input(&mut self, input: &Input, given: Option<Datum>) -> OpResult<Datum> {
        let module = self.module;
        let mut datum = match (given, &input.default) {
            (Some(datum), _) => datum,
            (None, Some(default)) => self.cache().weight(input.value, default)?.into(),
            (None, None) => {
                return Err(OpError::Invalid(format!("the input {} is missing", module.describe_value(input.value))));
            }
        };
        if let Some(observer) = self.observer() {
            observer.value(module, input.value, &mut datum);
        }
        Ok(datum)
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
            Some(tensor) => {
                self.budget.reserve(tensor.shape())?;
                Ok(Some(self.cache().weight(value, tensor)?.into()))
            }
            None => {
                let datum = self.live.get(&value).ok_or(OpError::Unknown)?;
                if let Some(Datum::Sequence(items)) = datum {
                    self.budget.spend(WORK_PER_ITEM * items.len() as u64)?;
                }
                Ok(datum.clone())
            }
        }
    }

    fn graph(&mut self, graph: GraphId, inputs: Vec<Option<Datum>>) -> OpResult<Vec<Datum>> {
        let (module, caller) = (self.module, self.running);
        let formals = module[graph].inputs();
        require!(formals.len() == inputs.len(), "its body takes {} inputs, not {}", formals.len(), inputs.len());
        self.live.extend(formals.iter().map(|input| input.value).zip(inputs));
        if let Some(observer) = self.observer() {
            observer.graph(module, graph);
        }
        for step in self.cache().schedule(module, graph).iter() {
            self.step(step)?;
        }
        self.running = caller;
        module[graph].outputs().iter().map(|output| self.read(output.value())?.ok_or(OpError::Unknown)).collect()
    }

    fn step(&mut self, step: &ScheduledNode) -> OpResult {
        let module = self.module;
        let results = self.node(step.node)?;
        for (output, mut datum) in module[step.node].outputs().iter().zip(results) {
            let Some(output) = *output else { continue };
            if let Some(observer) = self.observer() {
                observer.value(module, output, &mut datum);
            }
            self.live.insert(output, Some(datum));
        }
        step.dead.iter().for_each(|value| drop(self.live.remove(value)));
        Ok(())
    }

    fn node(&mut self, id: NodeId) -> OpResult<Vec<Datum>> {
        let (module, operators) = (self.module, self.operators);
        let node = &module[id];
        self.running = Some(id);
        let inputs = node.inputs().iter().map(|input| input.map_or(Ok(None), |input| self.read(input)));
        let inputs = inputs.collect::<OpResult<Vec<_>>>()?;
        let bound = self.calls.last().map(|arguments| node.bound(arguments));
        let attributes = bound.as_ref().unwrap_or(node.attributes());
        let outputs = match (operators.of(module, id), module.function(node.op())) {
            (Some((row, opset)), _) => {
                row.run(attributes, opset, &inputs, node.outputs().iter().map(Option::is_some), self)
            }
            (None, Some(function)) => self.call(function, attributes, inputs.clone()),
            (None, None) => Err(OpError::Unsupported("the operator is unknown".into())),
        }?;
        if node.kind() == "If" {
            self.run_other_branch(id, &inputs);
        }
        if let Some(observer) = self.observer() {
            observer.node(module, id, &inputs, &outputs);
        }
        Ok(outputs)
    }

    /// Runs the branch that an If has not taken, if the observer asks for it. A failure there does not end the run.
    fn run_other_branch(&mut self, node: NodeId, inputs: &[Option<Datum>]) -> Option<()> {
        let module = self.module;
        let is_false = inputs.first()?.as_ref()?.as_array()?.as_bytes() == [0];
        let branch = module[node].body(if is_false { "then_branch" } else { "else_branch" })?;
        if self.observer()?.begin_other_branch(module, node, branch) {
            let repeats = self.repeats;
            let results = self.run_body(branch, Vec::new()).map_err(|cause| self.failure(cause));
            self.repeats = repeats;
            self.running = Some(node);
            self.observer()?.end_other_branch(module, node, &results);
        }
        Some(())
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
