//! `surgec run`: interprets a model.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::Context;
use surgec_analysis::{Datum, Sample, describe_feed};
use surgec_passes::Registry;

use crate::cli::RunArgs;
use crate::data;
use crate::verify::Runnable;

pub(crate) fn run(args: &RunArgs, registry: &Registry) -> anyhow::Result<()> {
    crate::collisions::check_results(&args.samples, args.output.as_deref())?;
    let model = Runnable::open(&args.model)?;
    let operators = registry.operators();
    let samples = data::samples(&args.samples, &args.sizes, &model.whole, operators)?;
    let mut last_outputs = Vec::new();
    let mut printed = Ok(());
    let take = |sample: Sample| {
        printed = print(&sample);
        last_outputs = sample.outputs;
        if printed.is_ok() || args.output.is_some() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    // One run has no use for a cache of weights.
    let session = model.session(operators);
    let session = if samples.is_generated() { session.with_weight_limit(0) } else { session };
    samples.fold(&session, 1, || (), |sample, ()| sample, take).with_context(|| args.model.display().to_string())?;
    if let Some(path) = &args.output {
        data::write(path, &last_outputs)?;
    }
    Ok(printed?)
}

fn print(sample: &Sample) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    writeln!(out, "Ran on {} in {:.1} ms", describe_feed(&sample.inputs), 1e3 * sample.time.as_secs_f64())?;
    sample.outputs.iter().try_for_each(|(name, datum)| writeln!(out, "  {name}: {}", summary(datum)))
}

fn summary(datum: &Datum) -> String {
    let array = match datum {
        Datum::Tensor(array) => array,
        Datum::Sequence(items) => return format!("a sequence of {}", items.len()),
        _ => return "an empty optional".into(),
    };
    let head = format!("{:?}", surgec_ir::Tensor::from(array.clone()));
    let Some(values) = array.values::<f64>().ok().filter(|values| values.len() > 8) else { return head };
    let (least, most) =
        values.iter().fold((f64::NAN, f64::NAN), |(low, high), &value| (low.min(value), high.max(value)));
    format!(
        "{head} min {}, mean {}, max {}",
        least as f32,
        (values.iter().sum::<f64>() / values.len() as f64) as f32,
        most as f32
    )
}
