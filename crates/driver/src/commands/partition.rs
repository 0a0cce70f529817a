//! `surgec partition`: splits a model as a TOML file says, with nothing optimized first.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::json;
use surgec_analysis::{Feed, Metric, Samples, describe_feed};
use surgec_ir::Text;
use surgec_passes::{Pipeline, Registry};

use super::compile::run_job;
use crate::cli::{CompileArgs, PartitionArgs};
use crate::data;
use crate::job::Job;
use crate::parts::{self, Config, Split};
use crate::usage::usage;
use crate::verify::Runnable;

/// Stored outputs come from another runtime. ONNX's own model tests allow as much.
const TEST_DATA_TOLERANCE: f64 = 1e-3;

pub(crate) fn run(args: PartitionArgs, command_line: Option<String>, registry: &Registry) -> anyhow::Result<()> {
    crate::report::check_formats(&args.report)?;
    let config = Config::read(&args.config).map_err(|cause| usage(format!("{}: {cause:#}", args.config.display())))?;
    let options = json!({"unsupported": config.unsupported, "neutral": config.neutral});
    let pipeline = Pipeline::of_pass("partition", options, registry)?;
    let PartitionArgs { pins, set, report, verification, .. } = args;
    let tolerance = verification.tolerance.share.unwrap_or(TEST_DATA_TOLERANCE);
    let args = CompileArgs {
        model: Some(config.model.clone()),
        pins,
        set,
        report,
        verification,
        command_line,
        ..Default::default()
    };
    run_job(Job::new(&args, registry, pipeline)?, |_, module, outcome| {
        let split = Split::of(module, outcome, Split::ONE_OR_MORE)?.context("the `partition` pass did not run")?;
        parts::write(&split, &config.folder, &config.name)?;
        Ok(vec![config.folder.clone()])
    })?;
    match &config.test_data {
        Some((inputs, outputs)) => test(&config.folder, inputs, outputs, tolerance, registry),
        None => Ok(()),
    }
}

/// Runs the written parts on the test data.
fn test(
    folder: &Path,
    inputs: &[String],
    outputs: &[String],
    tolerance: f64,
    registry: &Registry,
) -> anyhow::Result<()> {
    let model = Runnable::open(folder)?;
    let main = &model.whole[model.whole.main()];
    let input_names: Vec<Text> = main.inputs().iter().map(|input| model.whole[input.value].name().clone()).collect();
    let output_names: Vec<Text> = main.outputs().iter().map(|output| output.name.clone()).collect();
    let given = read(inputs, "input", &input_names).context("test_data_input")?;
    let wanted = read(outputs, "output", &output_names).context("test_data_output")?;
    ensure!(
        given.len() >= main.inputs().iter().filter(|input| input.default.is_none()).count(),
        "test_data_input lacks an input"
    );
    ensure!(!wanted.is_empty(), "test_data_output holds no tensor");
    let runs = Samples::given([given]).collect(&model.session(registry.operators()), 1);
    for sample in runs.context("the parts were written, but not tested")? {
        let mut worst: f64 = 0.0;
        for (name, wanted) in &wanted {
            let found = sample.outputs.iter().find(|(own, _)| own == name);
            let (_, got) = found.context("the parts do not give every output")?;
            let difference = Metric::default().difference(wanted, got);
            let error = difference.map_err(|how| anyhow::anyhow!("on the test data, `{name}` {how}"))?.error;
            ensure!(
                error <= tolerance,
                "on the test data, `{name}` is off by {error:.1e} of its scale, where {tolerance:.0e} is allowed"
            );
            worst = worst.max(error);
        }
        writeln!(std::io::stdout(), "Tested: the largest error is {worst:.1e}, on {}", describe_feed(&sample.inputs))?;
    }
    Ok(())
}

/// Stored tensors often carry a name from before the export. Those go by their position.
fn read(files: &[String], prefix: &str, names: &[Text]) -> anyhow::Result<Feed> {
    let mut tensors = Feed::new();
    for file in files {
        let unclaimed = names.get(tensors.len()..).unwrap_or_default();
        tensors.extend(data::read(Path::new(file), prefix, unclaimed).with_context(|| file.clone())?);
    }
    if tensors.iter().any(|(name, _)| !names.contains(name)) {
        ensure!(tensors.len() <= names.len(), "it has {} tensors, and the model {}", tensors.len(), names.len());
        tensors.iter_mut().zip(names).for_each(|(tensor, name)| tensor.0 = name.clone());
    }
    Ok(tensors)
}
