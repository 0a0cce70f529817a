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
    ("tensorrt-10.1", include_str!("../pipelines/targets/tensorrt-10.1.json")),
    ("tensorrt-10.3", include_str!("../pipelines/targets/tensorrt-10.3.json")),
    ("tensorrt-10.4", include_str!("../pipelines/targets/tensorrt-10.4.json")),
    ("tensorrt-10.5", include_str!("../pipelines/targets/tensorrt-10.5.json")),
    ("tensorrt-10.8", include_str!("../pipelines/targets/tensorrt-10.8.json")),
    ("tensorrt-10.9", include_str!("../pipelines/targets/tensorrt-10.9.json")),
    ("tensorrt-10.11", include_str!("../pipelines/targets/tensorrt-10.11.json")),
    ("tensorrt-10.12", include_str!("../pipelines/targets/tensorrt-10.12.json")),
    ("tensorrt-10.15", include_str!("../pipelines/targets/tensorrt-10.15.json")),
    ("tensorrt-11.2", include_str!("../pipelines/targets/tensorrt-11.2.json")),
    ("onnxruntime", include_str!("../pipelines/targets/onnxruntime.json")),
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

/// A name as its family and its minor version: `tensorrt-10.13.2` is `tensorrt-10` and 13.
fn release(name: &str) -> Option<(&str, u32)> {
    let Some((family, numbers)) = name.split_once('.') else { return Some((name, 0)) };
    let numbers: Vec<u32> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    Some((family, *numbers.first()?))
}

/// The description of a built-in target. A minor version has that of the newest one before it which differs.
fn built_in(name: &str) -> Option<&'static str> {
    let (family, minor) = release(name)?;
    let releases = BUILT_IN.iter().filter_map(|&(own, text)| Some((release(own)?, text)));
    let earlier = releases.filter(|&((own_family, own_minor), _)| own_family == family && own_minor <= minor);
    earlier.max_by_key(|&((_, own_minor), _)| own_minor).map(|(_, text)| text)
}

fn named(name: &str, folder: &Path, operators: &Operators, depth: usize) -> anyhow::Result<Target> {
    let path = folder.join(name);
    let plain_name = name.trim().to_ascii_lowercase();
    if let Some(text) = built_in(&plain_name) {
        return described(&plain_name, &serde_json::from_str(text)?, folder, operators, 0).context(plain_name);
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
