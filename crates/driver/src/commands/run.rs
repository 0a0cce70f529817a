//! `surgec run`: interprets a model once.

use std::io::Write;
use std::time::Instant;

use anyhow::Context;
use surgec_analysis::{Datum, describe_feed};
use surgec_passes::Registry;

use crate::cli::RunArgs;
use crate::data;
use crate::verify::Runnable;

pub(crate) fn run(args: &RunArgs, registry: &Registry) -> anyhow::Result<()> {
    let (model, operators) = (Runnable::open(&args.model)?, registry.operators());
    let sampler = data::sampler(&args.samples, &args.sizes, model.interface())?;
    let timed = |feed: &_| {
        let start = Instant::now();
        model.run(operators, feed, sampler.seed).map(|outputs| (outputs, start.elapsed()))
    };
    let runs =
        sampler.draw(model.interface(), operators, 1, timed).with_context(|| args.model.display().to_string())?;
    if let Some((path, (_, (outputs, _)))) = args.output.as_ref().zip(runs.last()) {
        data::write(path, outputs)?;
    }
    let mut out = std::io::stdout().lock();
    for (inputs, (outputs, time)) in &runs {
        writeln!(out, "Ran on {} in {:.1} ms", describe_feed(inputs), 1e3 * time.as_secs_f64())?;
        outputs.iter().try_for_each(|(name, datum)| writeln!(out, "  {name}: {}", summary(datum)))?;
    }
    Ok(())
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
