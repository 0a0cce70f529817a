//! Many samples run side by side, one node at a time. So each weight is read once, and whoever watches needs to hold
//! what it learns of only one layer.

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use surgec_ir::{Module, NodeId, ValueId};

use super::cache::{Cache, NodeOrder};
use super::interpreter::{Interpreter, LiveValues, RunError};
use super::parallel::fold_in_order;
use super::session::Feed;
use crate::fact::Datum;
use crate::operator::{Budget, Operators};

/// Runs of the main graph that have all come to the same node.
pub struct Lockstep<'a> {
    module: &'a Module,
    operators: &'a Operators,
    schedule: NodeOrder,
    done: usize,
    runs: Vec<LiveValues>,
    most_bytes: u64,
}

impl<'a> Lockstep<'a> {
    /// Starts a run for each feed. Whenever their tensors take more than `most_bytes`, the last runs are given up,
    /// though never the first.
    pub fn new(
        module: &'a Module,
        operators: &'a Operators,
        feeds: Vec<Feed>,
        most_bytes: u64,
    ) -> Result<Self, RunError> {
        let start = |feed: Feed| {
            let mut given: FxHashMap<_, _> = feed.into_iter().collect();
            let inputs = module[module.main()].inputs().iter().map(|input| given.remove(module[input.value].name()));
            Interpreter::new(module, operators, Budget::MODEL).start(inputs.collect())
        };
        let runs = feeds.into_iter().map(start).collect::<Result<_, _>>()?;
        let schedule = Cache::default().schedule(module, module.main());
        Ok(Self { module, operators, schedule, done: 0, runs, most_bytes })
    }

    /// Runs the nodes before this one, which is in the main graph and has not run yet.
    pub fn advance_to(&mut self, node: NodeId) -> Result<(), RunError> {
        let (module, operators, most_bytes) = (self.module, self.operators, self.most_bytes);
        while let Some(step) = self.schedule.get(self.done).filter(|step| step.node != node) {
            let weights = Cache::with_weight_limit(u64::MAX);
            let advance = |live: LiveValues| {
                Interpreter::new(module, operators, Budget::MODEL).seeded(0).sharing(&weights).resume(live, step)
            };
            let (runs, mut bytes) = (std::mem::take(&mut self.runs), 0);
            let end = fold_in_order(runs.into_iter(), advance, |result| match result {
                Ok(live) => {
                    bytes += bytes_in(&live);
                    if bytes > most_bytes && !self.runs.is_empty() {
                        return ControlFlow::Break(Ok(()));
                    }
                    self.runs.push(live);
                    ControlFlow::Continue(())
                }
                Err(error) => ControlFlow::Break(Err(error)),
            });
            end.break_value().transpose()?;
            self.done += 1;
        }
        Ok(())
    }

    /// What a value that is still to be read is in each run.
    pub fn values(&self, value: ValueId) -> impl Iterator<Item = &Datum> {
        self.runs.iter().filter_map(move |live| live.get(&value)?.as_ref())
    }

    /// How many runs have not been given up.
    pub fn run_count(&self) -> usize {
        self.runs.len()
    }
}

fn bytes_in(live: &LiveValues) -> u64 {
    live.values().flatten().flat_map(Datum::arrays).map(|array| array.as_bytes().len() as u64).sum()
}
