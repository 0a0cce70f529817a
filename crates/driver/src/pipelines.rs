//! Finding the pipeline that `-p` names.

use std::path::Path;

use surgec_analysis::did_you_mean;
use surgec_passes::{Pipeline, Registry};

use crate::usage::usage;

macro_rules! built_in {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../pipelines/", $name, ".json")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "profile",       //
    "partition",     //
    "simplify",      //
    "modernize",     //
    "tensorrt",      //
    "tensorrt-fp16", //
];

fn built_in(name: &str) -> Option<&'static (&'static str, &'static str)> {
    BUILT_IN.iter().find(|(own, _)| own.eq_ignore_ascii_case(name.trim()))
}

/// Reads a built-in pipeline by its name, or else a file, or else one pass by its name. A missing `pipelines/NAME.json`
/// is the built-in one, so that the documented commands work outside a checkout.
pub(crate) fn load(name: &str, registry: &Registry) -> anyhow::Result<Pipeline> {
    let path = Path::new(name);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let in_checkout = path.parent() == Some(Path::new("pipelines")) && !path.exists();
    let text = match (built_in(name), built_in(&stem)) {
        (Some((_, text)), _) => text.to_string(),
        (_, Some((own, text))) if in_checkout => {
            tracing::warn!("{name} is not there, so the built-in pipeline `{own}` runs");
            text.to_string()
        }
        _ if !path.is_file() && registry.pass(name).is_ok() => {
            return Pipeline::of_pass(name, serde_json::json!({}), registry).map_err(usage);
        }
        _ => std::fs::read_to_string(path).map_err(|cause| {
            let names = BUILT_IN.iter().map(|own| own.0).chain(registry.passes().iter().map(|pass| pass.name()));
            let hint = if path.exists() { String::new() } else { did_you_mean(&stem, names) };
            usage(format!("cannot read the pipeline {name}: {cause}{hint}"))
        })?,
    };
    let mut pipeline = Pipeline::parse(&text, registry).map_err(|cause| usage(format!("{name}: {cause}")))?;
    if let Some(target) = pipeline.target() {
        pipeline.settings_mut().target = Some(crate::target::of_pipeline(target, path, registry)?);
    }
    Ok(pipeline)
}
