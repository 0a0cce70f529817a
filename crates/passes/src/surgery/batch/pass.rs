//! `dynamic-batch`, and its check: two batches run at once must give what the original gives for each.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{Datum, Feed, Metric, Operators, Sample, Samples, Session, rounding_tolerance};
use surgec_ir::{Array, Module, Text};

use super::{Batch, make_batch_dynamic};
use crate::framework::{Context, Effect, Pass};
use crate::surgery::operate;

/// The error that FP32 may show when the rows of a batch are summed in another order.
const TOLERANCE: f64 = 1e-3;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct DynamicBatch {
    /// The name of the new dim.
    name: String,
    /// The inputs that have the batch, each with its axis, such as `{"x": 0, "state": 1}`. Without any, it is axis 0
    /// of the first input that has a fixed one, and of those that agree with it.
    inputs: BTreeMap<String, usize>,
    /// Run the result at twice the old size, and fail unless its rows are the original's.
    check: bool,
}

impl Default for DynamicBatch {
    fn default() -> Self {
        Self { name: "batch".into(), inputs: BTreeMap::new(), check: true }
    }
}

impl Pass for DynamicBatch {
    const NAME: &'static str = "dynamic-batch";
    const DESCRIPTION: &'static str = "Makes a fixed batch dynamic, repairs what hard-codes it, and checks the result";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let named: Vec<_> = self.inputs.iter().map(|(name, &axis)| (name.as_str(), axis)).collect();
        let (batch, operators) = (Batch::find(cx.module(), &named)?, cx.operators());
        operate(cx, Self::NAME, |cx, fixed| {
            let original = self.check.then(|| cx.module().clone());
            let suspect = make_batch_dynamic(cx.module_mut(), operators, fixed, &batch, &self.name)?;
            let Some(original) = original else {
                suspect.inspect(|suspect| tracing::warn!("the result is probably wrong: {suspect}"));
                return Ok(());
            };
            let doubled = batch.size.saturating_mul(2);
            let shapes = batch.check_bodies(cx.module(), operators, fixed, doubled);
            let checked = match (check(&original, cx.module(), operators, &batch), suspect) {
                (Ok(()), _) => shapes,
                (Err(cause), Some(suspect)) => Err(cause.context(suspect)),
                (Err(cause), None) => shapes.and(Err(cause)),
            };
            checked
                .with_context(|| format!("the check at a batch of {doubled} failed (`check: false` leaves it out)"))?;
            cx.outcome().remark(format!("At a batch of {doubled}, each row is the original's."));
            Ok(())
        })
    }
}

fn check(original: &Module, dynamic: &Module, operators: &Operators, batch: &Batch) -> Result<()> {
    let axes: BTreeMap<Text, usize> =
        batch.axes.iter().map(|&(input, axis)| (original[input].name().clone(), axis)).collect();
    let tolerance = rounding_tolerance(original).max(TOLERANCE);
    let session = Session::new(original, operators);
    let draw = |samples: &Samples| {
        let drawn = samples.collect(&session, 1).map_err(anyhow::Error::from);
        let is_telling = |sample: &Sample| sample.outputs.iter().any(|(_, output)| !output.is_blank());
        let sample =
            drawn.and_then(|mut all| all.pop().filter(is_telling).context("all outputs are empty, NaN or infinite"));
        sample.context("the original gives nothing to compare with")
    };
    let Sample { inputs: first, outputs: first_results, .. } = draw(&Samples::default())?;
    // The second batch has other elements, but the same shapes and the same inputs besides.
    let (batched, shared): (Feed, Feed) = first.iter().cloned().partition(|(name, _)| axes.contains_key(name));
    let mut samples = if shared.is_empty() { Samples::default() } else { Samples::given([shared]) }.with_seed(1);
    for (name, array) in batched.iter().filter_map(|(name, datum)| Some((name, datum.as_array()?))) {
        let shape: Vec<i64> = array.shape().iter().map(|&size| size as i64).collect();
        samples = samples.with_shape(name.to_str(), &shape);
    }
    let Sample { inputs: second, outputs: second_results, .. } = draw(&samples)?;
    let both = first.iter().zip(&second).map(|((name, a), (_, b))| {
        Ok((name.clone(), axes.get(name).map_or(Ok(a.clone()), |&axis| joined(a, b, axis))?))
    });
    let results = Session::new(dynamic, operators).run(&both.collect::<Result<_>>()?)?;
    for (((name, got), (_, a)), (_, b)) in results.iter().zip(&first_results).zip(&second_results) {
        compare_rows(got, a, b, tolerance).map_err(|how| anyhow!("the output `{name}` {how}"))?;
    }
    Ok(())
}

/// Fails unless `got` is the two results joined along the axis that has grown or, if none has, each of them.
fn compare_rows(got: &Datum, a: &Datum, b: &Datum, tolerance: f64) -> Result<()> {
    if let (Datum::Sequence(got), Datum::Sequence(a), Datum::Sequence(b)) = (got, a, b) {
        ensure!(got.len() == a.len() && a.len() == b.len(), "is a sequence of another length");
        let mut items = got.iter().zip(a).zip(b).map(|((got, a), b)| [got, a, b].map(|item| item.clone().into()));
        return items.try_for_each(|[got, a, b]| compare_rows(&got, &a, &b, tolerance));
    }
    let shapes = got.as_array().zip(a.as_array()).map(|(got, a)| got.shape().iter().zip(a.shape()));
    let wanted = match shapes.and_then(|mut sizes| sizes.position(|(got, own)| got != own)) {
        Some(axis) => vec![joined(a, b, axis)?],
        None => vec![a.clone(), b.clone()],
    };
    wanted.iter().try_for_each(|wanted| {
        let error = Metric::default().difference(wanted, got).map_err(anyhow::Error::msg)?.error;
        ensure!(error <= tolerance, "is off by {error:.1e}");
        Ok(())
    })
}

fn joined(a: &Datum, b: &Datum, axis: usize) -> Result<Datum> {
    let (a, b) = a.as_array().zip(b.as_array()).context("only tensors have rows")?;
    let fits = a.shape() == b.shape() && axis < a.rank();
    ensure!(fits, "has rows that cannot be compared, since their shapes depend on the data");
    Ok(Array::concat(&[a, b], axis)?.into())
}
