//! Finding the pipeline that `-p` names, and those that it includes.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use surgec_analysis::did_you_mean;
use surgec_passes::{Pipeline, Registry};

use crate::usage::usage;

macro_rules! built_in {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../pipelines/", $name, ".json")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "profile",            //
    "partition",          //
    "optimize",           //
    "simplify",           //
    "modernize",          //
    "deploy",             //
    "onnxruntime",        //
    "tensorrt",           //
    "tensorrt-fp16",      //
    "tensorrt-int8",      //
    "tensorrt-int8-fp16", //
    "onnxruntime-int8",   //
    "weights-int4",       //
];

/// Pipelines that include each other in a chain, which ends one that includes itself.
const MAX_CHAIN: usize = 8;
/// Files that each include the next many times would otherwise exhaust any memory.
const MAX_INCLUDES: usize = 256;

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
        _ => read(path, registry.passes().iter().map(|pass| pass.name())).map_err(usage)?,
    };
    parse(&text, path, registry)
}

/// Reads a pipeline's text. `path` names it in messages, and the files that it mentions start from that folder.
pub(crate) fn parse(text: &str, path: &Path, registry: &Registry) -> anyhow::Result<Pipeline> {
    let loader = Loader { registry, includes: Cell::new(0), sources: RefCell::default() };
    let mut pipeline = loader.parse(text, path, 0).map_err(usage)?;
    pipeline.set_sources(loader.sources.take());
    Ok(pipeline)
}

/// The text of a file. If it is missing, the message offers the nearest built-in pipeline or other name.
fn read<'a>(path: &Path, other_names: impl Iterator<Item = &'a str>) -> Result<String, String> {
    std::fs::read_to_string(path).map_err(|cause| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let names = BUILT_IN.iter().map(|own| own.0).chain(other_names);
        let hint = if path.exists() { String::new() } else { did_you_mean(&stem, names) };
        format!("cannot read the pipeline {}: {cause}{hint}", path.display())
    })
}

struct Loader<'a> {
    registry: &'a Registry,
    includes: Cell<usize>,
    sources: RefCell<Vec<PathBuf>>,
}

impl Loader<'_> {
    fn parse(&self, text: &str, path: &Path, depth: usize) -> Result<Pipeline, String> {
        let folder = path.parent().unwrap_or(path);
        let parsed = Pipeline::parse_including(text, self.registry, &|name| self.include(name, folder, depth + 1));
        let mut pipeline = parsed.map_err(|cause| format!("{}: {cause}", path.display()))?;
        // A target that comes from an included pipeline has been read there.
        if let Some(target) = pipeline.target().filter(|_| pipeline.settings().target.is_none()) {
            self.sources.borrow_mut().extend(target.as_str().map(|name| folder.join(name)));
            let target = crate::target::of_pipeline(target, path, self.registry);
            pipeline.settings_mut().target = Some(target.map_err(|cause| format!("{cause:#}"))?);
        }
        Ok(pipeline)
    }

    fn include(&self, name: &str, folder: &Path, depth: usize) -> Result<Pipeline, String> {
        if depth >= MAX_CHAIN {
            return Err(format!("`include` goes round in a circle, or through more than {MAX_CHAIN} pipelines"));
        }
        if self.includes.replace(self.includes.get() + 1) >= MAX_INCLUDES {
            return Err(format!("more than {MAX_INCLUDES} pipelines are included"));
        }
        match built_in(name) {
            Some((name, text)) => self.parse(text, Path::new(name), depth),
            None => {
                let path = folder.join(name.trim());
                self.sources.borrow_mut().push(path.clone());
                self.parse(&read(&path, std::iter::empty())?, &path, depth)
            }
        }
    }
}
