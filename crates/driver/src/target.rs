//! Finding the target that `--target` or a pipeline names.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use serde_json::Value;
use surgec_analysis::{Operators, Target, did_you_mean};
use surgec_passes::Registry;

use crate::usage::usage;

const BUILT_IN: &[(&str, &str)] = &[
    ("tensorrt-10", include_str!("../pipelines/targets/tensorrt-10.json")),
    ("tensorrt-11", include_str!("../pipelines/targets/tensorrt-11.json")),
    ("tensorrt-rtx", include_str!("../pipelines/targets/tensorrt-rtx.json")),
];

/// Targets that extend each other in a chain, which ends one that extends itself.
const MAX_CHAIN: usize = 8;

/// Reads a built-in target by its name, or else a file.
pub(crate) fn load(name: &str, registry: &Registry) -> anyhow::Result<Arc<Target>> {
    let target = named(name, Path::new(""), registry.operators(), 0);
    target.map(Arc::new).map_err(|cause| usage(format!("{cause:#}")))
}

/// Reads a pipeline's `target`: a name, a path that starts from the pipeline's folder, or the target itself.
pub(crate) fn of_pipeline(field: &Value, pipeline: &Path, registry: &Registry) -> anyhow::Result<Arc<Target>> {
    let (folder, operators) = (pipeline.parent().unwrap_or(pipeline), registry.operators());
    let target = match field.clone() {
        Value::String(name) => named(&name, folder, operators, 0),
        mut inline => {
            // The pipeline's own version covers it.
            inline.as_object_mut().map(|fields| fields.entry("version").or_insert(1.into()));
            described(&stem(pipeline), &inline, folder, operators, 0)
        }
    };
    target.map(Arc::new).map_err(|cause| usage(format!("{}: target: {cause:#}", pipeline.display())))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn named(name: &str, folder: &Path, operators: &Operators, depth: usize) -> anyhow::Result<Target> {
    let path = folder.join(name);
    if let Some((name, text)) = BUILT_IN.iter().find(|(own, _)| own.eq_ignore_ascii_case(name.trim())) {
        return described(name, &serde_json::from_str(text)?, folder, operators, 0).context(*name);
    }
    let text = std::fs::read_to_string(&path).map_err(|cause| {
        let hint = if path.exists() { String::new() } else { did_you_mean(&stem(&path), BUILT_IN.iter().map(|t| t.0)) };
        anyhow!("cannot read the target {}: {cause}{hint}", path.display())
    })?;
    let json = serde_json::from_str(text.trim_start_matches('\u{feff}')).context("not valid JSON");
    json.and_then(|json| described(&stem(&path), &json, path.parent().unwrap_or(folder), operators, depth))
        .with_context(|| path.display().to_string())
}

fn described(name: &str, json: &Value, folder: &Path, operators: &Operators, depth: usize) -> anyhow::Result<Target> {
    if depth >= MAX_CHAIN {
        bail!("`extends` goes round in a circle, or through more than {MAX_CHAIN} files");
    }
    let base = Target::base_of(json)?.map(|base| named(base, folder, operators, depth + 1));
    Ok(Target::from_json(name, json, base.transpose()?, operators)?)
}
