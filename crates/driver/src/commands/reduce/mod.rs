//! `surgec reduce`: shrinks a model on which an outside command fails.

mod check;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use regex_lite::{Regex, RegexBuilder};
use surgec_backend_onnx::{is_same_file, is_standard_output, is_stream};
use surgec_ir::Module;
use surgec_passes::Registry;

use self::check::Check;
use crate::cli::{Pins, SampleArgs};
use crate::usage::usage;
use crate::{data, reduce};

/// The most nodes of a result that are named.
const LISTED_NODES: usize = 10;

#[derive(Args)]
pub(crate) struct ReduceArgs {
    /// The model on which the command fails
    model: PathBuf,
    /// Where to keep the smallest failing model so far [default: MODEL.reduced.onnx]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A shell command, in which {} stands for the model to try. It must end as it does on the whole model
    #[arg(long, value_name = "COMMAND")]
    check: String,
    /// The command's output or errors must also match this regular expression
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern, allow_hyphen_values = true)]
    pattern: Option<Regex>,
    /// Stop each try after this time [default: ten times the first try, and 60 at least]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    sizes: Pins,
    #[command(flatten)]
    samples: SampleArgs,
}

fn pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(text).multi_line(true).crlf(true).build()
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}

pub(crate) fn run(args: &ReduceArgs, registry: &Registry) -> Result<()> {
    let output = args.output.clone().unwrap_or_else(|| args.model.with_extension("reduced.onnx"));
    if is_standard_output(&output) || is_stream(&output) {
        return Err(usage("the output is rewritten after each step, so it must be a file"));
    }
    if is_same_file(&output, &args.model) {
        return Err(usage("the output would replace the model that shows the failure; give -o another name"));
    }
    crate::collisions::check_results(&args.samples, Some(&output))?;
    let mut check = Check::new(&args.check, args.pattern.as_ref(), args.timeout, &args.model)?;
    let whole = surgec_frontend_onnx::load(&args.model)?;
    let samples = data::samples(&args.samples, &args.sizes, &whole, registry.operators())?;
    let before = count_of_nodes(&whole);

    let mut tries = 0;
    let mut best = None;
    let result = reduce::reduce(whole, registry, &samples, &mut |candidate| {
        let verdict = check.judge(candidate)?;
        if verdict.still_fails {
            surgec_backend_onnx::save(candidate, &output)?;
            best = Some(candidate.clone());
        }
        tries += 1;
        // A closed standard error must not end the search.
        let _ = writeln!(std::io::stderr(), "try {tries}: {}: {}", count_of_nodes(candidate), verdict.description);
        Ok(verdict.still_fails)
    });
    let Some(best) = best else { return result.map(drop).with_context(|| args.model.display().to_string()) };
    let after = count_of_nodes(&best);
    result.with_context(|| format!("stopped early, and {} holds the best so far ({after})", output.display()))?;

    let mut out = std::io::stdout().lock();
    writeln!(out, "Reduced {before} to {after} in {tries} tries")?;
    if best.node_count() <= LISTED_NODES {
        best.walk(best.main()).into_iter().try_for_each(|node| writeln!(out, "  {}", best.describe_node(node)))?;
    }
    Ok(writeln!(out, "Wrote {}", output.display())?)
}

fn count_of_nodes(module: &Module) -> String {
    match module.node_count() {
        1 => "1 node".into(),
        count => format!("{count} nodes"),
    }
}
