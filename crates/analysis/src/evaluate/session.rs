//! A model that is ready to run many times, on many threads.

use rustc_hash::FxHashMap;
use surgec_ir::{Module, Text};

use super::cache::Cache;
use super::interpreter::{Interpreter, RunError};
use super::observer::Observer;
use crate::fact::Datum;
use crate::operator::{Budget, Operators};

/// Data by the name of an input or output.
pub type Feed = Vec<(Text, Datum)>;

/// The bytes of weights that a session keeps in memory, unless it is told otherwise.
const WEIGHT_LIMIT: u64 = 512 << 20;
/// How many inputs a message names.
const NAMED_INPUTS: usize = 8;

/// A model in surgec's interpreter. Threads may share it, and its runs share schedules and up to 512 MiB of weights.
pub struct Session<'a> {
    whole: &'a Module,
    /// The model, or its parts in an order that runs. Tensors pass between parts by name.
    stages: Vec<SessionStage<'a>>,
    operators: &'a Operators,
}

struct SessionStage<'a> {
    module: &'a Module,
    cache: Cache,
}

/// What a run gives.
pub(super) struct RunResult {
    pub(super) outputs: Feed,
    /// About the number of arithmetic operations.
    pub(super) work: u64,
}

impl<'a> Session<'a> {
    /// A session for a module.
    pub fn new(module: &'a Module, operators: &'a Operators) -> Self {
        Self::of_parts(module, std::slice::from_ref(module), operators)
    }

    /// A session that runs `parts` in order, and has the inputs and outputs of `whole`.
    #[doc(hidden)]
    pub fn of_parts(whole: &'a Module, parts: &'a [Module], operators: &'a Operators) -> Self {
        let stages = parts.iter().map(|module| SessionStage { module, cache: Cache::default() }).collect();
        Self { whole, stages, operators }.with_weight_limit(WEIGHT_LIMIT)
    }

    /// Keeps at most this many bytes of weights in memory. The others are read again in each run.
    pub fn with_weight_limit(mut self, bytes: u64) -> Self {
        let share = bytes / self.stages.len().max(1) as u64;
        self.stages.iter_mut().for_each(|stage| stage.cache = Cache::with_weight_limit(share));
        self
    }

    /// Runs the model, and gives its outputs in order. An input with a default may be left out.
    pub fn run(&self, inputs: &Feed) -> Result<Feed, RunError> {
        self.observe(inputs, 0, &mut ())
    }

    /// Like [`Session::run`], with a seed for random operators and an observer.
    pub fn observe(&self, inputs: &Feed, seed: u64, observer: &mut dyn Observer) -> Result<Feed, RunError> {
        self.run_within(Budget::MODEL, inputs, seed, observer).map(|run| run.outputs)
    }

    pub(super) fn run_within(
        &self,
        budget: Budget,
        inputs: &Feed,
        seed: u64,
        observer: &mut dyn Observer,
    ) -> Result<RunResult, RunError> {
        let mut known: FxHashMap<Text, Datum> = inputs.iter().cloned().collect();
        let mut remaining = budget;
        for SessionStage { module, cache } in &self.stages {
            let main = &module[module.main()];
            let inputs = main.inputs().iter().map(|input| known.get(module[input.value].name()).cloned()).collect();
            let mut interpreter =
                Interpreter::new(module, self.operators, remaining).seeded(seed).sharing(cache).watched(observer);
            let outputs = interpreter.run(inputs)?;
            remaining = interpreter.remaining();
            known.extend(main.outputs().iter().map(|output| output.name.clone()).zip(outputs));
        }
        let names = self.whole[self.whole.main()].outputs().iter().map(|output| &output.name);
        let outputs = names.filter_map(|name| Some((name.clone(), known.get(name)?.clone()))).collect();
        Ok(RunResult { outputs, work: budget.work() - remaining.work() })
    }

    /// The inputs of another form of this model, in the types that this one declares: FP16 for FP32, say.
    #[doc(hidden)]
    pub fn in_declared_types(&self, inputs: &Feed) -> Feed {
        let declared = self.whole[self.whole.main()].inputs().iter().map(|input| &self.whole[input.value]);
        let types: FxHashMap<&Text, _> =
            declared.filter_map(|input| Some((input.name(), input.declared()?.elem()?))).collect();
        let converted = |name: &Text, datum: &Datum| {
            let array = datum.as_array()?;
            let elem = *types.get(name).filter(|elem| elem.is_float() == array.elem().is_float())?;
            array.cast(elem).ok().map(Datum::from)
        };
        inputs.iter().map(|(name, datum)| (name.clone(), converted(name, datum).unwrap_or(datum.clone()))).collect()
    }

    /// The module that has the model's inputs and outputs.
    pub(super) fn module(&self) -> &'a Module {
        self.whole
    }

    /// The modules that run.
    pub(super) fn stages(&self) -> impl Iterator<Item = &'a Module> {
        self.stages.iter().map(|stage| stage.module)
    }

    pub(super) fn operators(&self) -> &'a Operators {
        self.operators
    }
}

/// The inputs' names and shapes, for messages.
pub fn describe_feed(feed: &Feed) -> String {
    if feed.is_empty() {
        return "no inputs".into();
    }
    let named = feed.iter().take(NAMED_INPUTS).map(|(name, datum)| match datum.as_array() {
        Some(array) => format!("{name}{:?}", array.shape()),
        None => name.to_string(),
    });
    named.collect::<Vec<_>>().join(", ") + if feed.len() > NAMED_INPUTS { ", ..." } else { "" }
}
