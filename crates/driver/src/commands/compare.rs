//! `surgec compare`: runs two models on the same inputs.

use std::io::Write;

use anyhow::{Context, bail};
use surgec_analysis::{CompareOptions, Session, compare};
use surgec_passes::{Outcome, Registry};

use crate::cli::CompareArgs;
use crate::report::{self, Invocation, Report, Subject};
use crate::verify::Runnable;
use crate::{collisions, data};

/// How many layers the terminal shows.
const SHOWN_LAYERS: usize = 20;

pub(crate) fn run(args: &CompareArgs, command_line: Option<&str>, registry: &Registry) -> anyhow::Result<()> {
    report::check_formats(&args.report)?;
    let operators = registry.operators();
    let reference = Runnable::open(&args.reference)?;
    let model = Runnable::open(&args.model)?;
    collisions::check_reports(&args.report, &[(&args.reference, &reference.whole), (&args.model, &model.whole)])?;
    let samples = data::samples(&args.samples, &args.sizes, &reference.whole, operators)?;
    let mut options = CompareOptions::default().with_layers(args.layers);
    if let Some(tolerance) = args.tolerance.share {
        options = options.with_tolerance(tolerance);
    }
    let comparison = compare(&Session::new(&reference.whole, operators), &model.session(operators), &samples, options)
        .with_context(|| format!("not compared: {} with {}", args.model.display(), args.reference.display()))?;

    let mut out = std::io::stdout();
    if args.layers {
        report::write_layers(comparison.layers(), SHOWN_LAYERS, &mut out)?;
    }
    let verdict = comparison.to_string();
    let is_same = comparison.is_same();
    let mut outcome = Outcome::default();
    outcome.report("comparison", comparison);
    outcome.report("invocation", Invocation::new(command_line, "", &args.sizes));
    let subject = Subject { module: &model.whole, registry, partition: None, examples: None };
    let report = Report { model: &args.model, passes: &[], outcome: &outcome, subject };
    args.report.iter().try_for_each(|path| report.write(path))?;
    if !is_same {
        bail!("{} differs {verdict}", args.model.display());
    }
    Ok(writeln!(out, "Same: {verdict}")?)
}
