//! Samples on which a model's results tell something. Those that are empty or all NaN would agree with anything.

use anyhow::{Result, ensure};
use surgec_analysis::{Datum, Feed, Operators, RunError, Sampler};
use surgec_ir::{Array, Text};

use super::runnable::Runnable;

/// Inputs, each with a model's results on them.
pub(crate) struct Samples {
    pub(crate) runs: Vec<(Feed, Feed)>,
    /// The outputs that have no finite element in any run.
    pub(super) blank: Vec<Text>,
}

impl Samples {
    /// Up to `count` samples. It fails unless some output has a finite element.
    pub(crate) fn draw(model: &Runnable, operators: &Operators, sampler: &Sampler, count: usize) -> Result<Self> {
        let run = |feed: &Feed| model.run(operators, feed, sampler.seed);
        let mut samples = Self::of(sampler.draw(model.interface(), operators, count, run)?);
        if samples.is_blank() || samples.blanks().any(|datum| arrays(datum).iter().any(|array| !array.is_empty())) {
            let telling = |feed: &Feed| match run(feed)? {
                outputs if blank_count(&outputs) < samples.blank.len() => Ok(outputs),
                _ => Err(RunError::new("the model", "its results tell no more")),
            };
            samples = sampler.draw(model.interface(), operators, count, telling).map_or(samples, Self::of);
        }
        ensure!(!samples.is_blank(), "on each input that was tried, all outputs are empty, NaN or infinite");
        Ok(samples)
    }

    fn of(runs: Vec<(Feed, Feed)>) -> Self {
        let outputs = runs.iter().take(1).flat_map(|(_, outputs)| outputs).enumerate();
        let blank = outputs.filter(|&(index, _)| runs.iter().all(|(_, outputs)| is_blank(&outputs[index].1)));
        Self { blank: blank.map(|(_, (name, _))| name.clone()).collect(), runs }
    }

    fn is_blank(&self) -> bool {
        self.runs.iter().all(|(_, outputs)| outputs.len() == self.blank.len())
    }

    /// What the blank outputs are in each run.
    fn blanks(&self) -> impl Iterator<Item = &Datum> {
        let blank: rustc_hash::FxHashSet<&Text> = self.blank.iter().collect();
        let outputs = self.runs.iter().flat_map(|(_, outputs)| outputs);
        outputs.filter(move |(name, _)| blank.contains(name)).map(|(_, datum)| datum)
    }
}

fn arrays(datum: &Datum) -> &[Array] {
    match datum {
        Datum::Tensor(array) => std::slice::from_ref(array),
        Datum::Sequence(items) => items,
        _ => &[],
    }
}

fn is_blank(datum: &Datum) -> bool {
    let has_no_number = |array: &Array| array.values::<f64>().is_ok_and(|all| !all.iter().any(|x| x.is_finite()));
    arrays(datum).iter().all(|array| array.is_empty() || (array.elem().is_float() && has_no_number(array)))
}

fn blank_count(outputs: &Feed) -> usize {
    outputs.iter().filter(|(_, datum)| is_blank(datum)).count()
}
