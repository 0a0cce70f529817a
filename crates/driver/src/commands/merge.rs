//! `surgec merge`: joins models in a row or side by side.

use std::collections::BTreeMap;

use surgec_passes::{Pipeline, Registry};

use super::compile;
use crate::cli::{CompileArgs, MergeArgs};
use crate::job::Job;
use crate::passes::{Append, MergeBeside, Source};
use crate::usage::usage;

pub(crate) fn run(args: &MergeArgs, registry: &Registry) -> anyhow::Result<()> {
    if args.models.len() > 2 && !(args.connect.is_empty() && args.keep.is_empty()) {
        return Err(usage(
            "--connect and --keep are for two models: merge more in steps, or in a pipeline of `append`",
        ));
    }
    let mut pipeline = Pipeline::default();
    for path in &args.models[1..] {
        let source = Source::of_model(surgec_frontend_onnx::load(path)?);
        match args.side_by_side {
            true => pipeline.push(MergeBeside::new(source, args.separate_inputs)),
            false => pipeline.push(Append::new(source, BTreeMap::from_iter(args.connect.clone()), args.keep.clone())),
        }
    }
    let model = Some(args.models[0].clone());
    let compiling =
        CompileArgs { model, output: Some(args.output.clone()), opset: args.opset, ..CompileArgs::default() };
    compile::run_job(Job::new(&compiling, registry, pipeline)?, compile::save)
}
