//! Samples that stand for real use, as calibration needs them: nothing is generated, and nothing is NaN.

use std::ops::ControlFlow;

use surgec_ir::Module;

use super::{SampleError, Samples, given, no_samples};
use crate::evaluate::interpreter::RunError;
use crate::evaluate::parallel::fold_in_order;
use crate::evaluate::session::{Feed, describe_feed};
use crate::infer::Facts;
use crate::operator::Operators;
use crate::view::View;

impl Samples {
    /// Passes each given sample and its index to `map`, on all threads. `take` gets the results in order until it
    /// breaks. It fails if a sample does not fit the module, leaves out an input, or holds a NaN.
    #[doc(hidden)]
    pub fn fold_real<T: Send>(
        &self,
        module: &Module,
        operators: &Operators,
        map: impl Fn(usize, &Feed) -> Result<T, RunError> + Sync,
        mut take: impl FnMut(T) -> ControlFlow<()>,
    ) -> Result<(), SampleError> {
        let source = self.source.as_ref().ok_or_else(no_samples)?;
        let facts = Facts::infer(module, operators);
        let mut feeds = given::fitted(View::new(module, &facts, operators), source()).enumerate().peekable();
        feeds.peek().ok_or_else(no_samples)?;
        let run = |(index, feed): (usize, Result<Feed, SampleError>)| {
            let result = feed.map_err(|cause| cause.0).and_then(|feed| {
                check(module, &feed)?;
                map(index, &feed)
                    .map_err(|cause| format!("the model does not run on {}: {cause}", describe_feed(&feed)))
            });
            result.map_err(|cause| SampleError(format!("sample {}: {cause}", index + 1)))
        };
        let end = fold_in_order(feeds, run, |result| match result {
            Ok(result) => take(result).map_break(Ok),
            Err(error) => ControlFlow::Break(Err(error)),
        });
        end.break_value().unwrap_or(Ok(()))
    }
}

fn check(module: &Module, feed: &Feed) -> Result<(), String> {
    let required = module[module.main()].inputs().iter().filter(|input| input.default.is_none());
    let mut names = required.map(|input| module[input.value].name());
    if let Some(name) = names.find(|&name| feed.iter().all(|(given, _)| given != name)) {
        return Err(format!("the input `{name}` is missing, and calibration makes up no data"));
    }
    for (name, datum) in feed {
        let mut floats = datum.arrays().iter().filter(|array| array.elem().is_float());
        if floats.any(|array| array.values::<f32>().is_ok_and(|values| values.iter().any(|value| value.is_nan()))) {
            return Err(format!("the input `{name}` holds a NaN"));
        }
    }
    Ok(())
}
