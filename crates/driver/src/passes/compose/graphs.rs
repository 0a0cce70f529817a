//! `prepend`, `append`, `merge-beside` and `replace-with-graph`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_ir::Module;
use surgec_passes::surgery::{Guest, Place, compose};
use surgec_passes::{Context, Effect, Pass, PipelineError};

/// The other graph, as the options of each of these passes give it.
#[derive(Default)]
pub(crate) struct Source {
    module: Option<Module>,
    label: String,
    /// Whether it was exported as a model, and so should keep its operators even if its opset is the newer one.
    is_model: bool,
}

impl Source {
    pub(crate) fn of_model(module: Module) -> Self {
        let path = module.info().source.as_deref();
        let label = path.and_then(Path::file_stem).map(|stem| stem.to_string_lossy().into_owned());
        let label = label.unwrap_or_else(|| module[module.main()].name().to_str().into_owned());
        let label = if label.is_empty() { "other".into() } else { label };
        Self { module: Some(module), label, is_model: true }
    }

    fn compose(&self, cx: &mut Context, pass: &'static str, place: Place) -> Result<()> {
        let module = self.module.as_ref().context("there is no graph")?;
        compose(cx, pass, Guest { module, label: &self.label, raises_opset: self.is_model }, place)
    }
}

/// A file or a text is read with the pipeline, so that a mistake shows before the model is read.
#[derive(Default, Deserialize)]
#[serde(try_from = "PathBuf")]
struct File(Source);

impl TryFrom<PathBuf> for File {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        let module = surgec_frontend_onnx::load(&path).map_err(|cause| format!("{:#}", anyhow::Error::from(cause)))?;
        Ok(Self(Source { is_model: !surgec_frontend_onnx::is_text_path(&path), ..Source::of_model(module) }))
    }
}

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Written(Source);

impl TryFrom<String> for Written {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let module = surgec_frontend_onnx::parse(&text).map_err(|cause| format!("{:#}", anyhow::Error::from(cause)))?;
        Ok(Self(Source { is_model: false, ..Source::of_model(module) }))
    }
}

fn either<'a>(file: &'a File, text: &'a Written) -> Result<&'a Source, PipelineError> {
    PipelineError::require(file.0.module.is_some() != text.0.module.is_some(), "either `graph` or `text`")?;
    Ok(if file.0.module.is_some() { &file.0 } else { &text.0 })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Prepend {
    /// The file of the graph that comes first: a model, or ONNX text.
    #[schemars(with = "Option<String>")]
    graph: File,
    /// That graph, written in place as ONNX text.
    #[schemars(with = "Option<String>")]
    text: Written,
    /// Inputs of the model, each with the output of the graph that feeds it. Equal names connect anyway.
    connect: BTreeMap<String, String>,
}

impl Prepend {
    pub(crate) fn new(source: Source, connect: BTreeMap<String, String>) -> Self {
        Self { graph: File(source), connect, ..Self::default() }
    }
}

impl Pass for Prepend {
    const NAME: &'static str = "prepend";
    const DESCRIPTION: &'static str = "Puts another graph before inputs of the model";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        either(&self.graph, &self.text)?.compose(cx, Self::NAME, Place::Before { connect: &self.connect })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Append {
    /// The file of the graph that comes after the model: a model, or ONNX text.
    #[schemars(with = "Option<String>")]
    graph: File,
    /// That graph, written in place as ONNX text.
    #[schemars(with = "Option<String>")]
    text: Written,
    /// Inputs of the graph, each with the tensor of the model that it reads. Equal names connect anyway.
    connect: BTreeMap<String, String>,
    /// Outputs of the model that stay outputs although the graph reads them.
    keep: Vec<String>,
}

impl Append {
    pub(crate) fn new(source: Source, connect: BTreeMap<String, String>, keep: Vec<String>) -> Self {
        Self { graph: File(source), connect, keep, ..Self::default() }
    }
}

impl Pass for Append {
    const NAME: &'static str = "append";
    const DESCRIPTION: &'static str = "Puts another graph after outputs of the model";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let place = Place::After { connect: &self.connect, keep: &self.keep };
        either(&self.graph, &self.text)?.compose(cx, Self::NAME, place)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct MergeBeside {
    /// The file of the other graph: a model, or ONNX text.
    #[schemars(with = "Option<String>")]
    graph: File,
    /// That graph, written in place as ONNX text.
    #[schemars(with = "Option<String>")]
    text: Written,
    /// Keep inputs of the same name apart, by renaming the graph's.
    separate_inputs: bool,
}

impl MergeBeside {
    pub(crate) fn new(source: Source, separate_inputs: bool) -> Self {
        Self { graph: File(source), separate_inputs, ..Self::default() }
    }
}

impl Pass for MergeBeside {
    const NAME: &'static str = "merge-beside";
    const DESCRIPTION: &'static str = "Puts another graph beside the model, sharing the inputs of the same name";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        either(&self.graph, &self.text)?.compose(cx, Self::NAME, Place::Beside { shares_inputs: !self.separate_inputs })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ReplaceWithGraph {
    /// The file of the new graph: a model, or ONNX text.
    #[schemars(with = "Option<String>")]
    graph: File,
    /// That graph, written in place as ONNX text.
    #[schemars(with = "Option<String>")]
    text: Written,
    /// The tensors that the graph's inputs read, in order. Its further inputs become the model's.
    inputs: Vec<String>,
    /// The tensors that its outputs replace, in order. Its further outputs become the model's.
    outputs: Vec<String>,
}

impl Pass for ReplaceWithGraph {
    const NAME: &'static str = "replace-with-graph";
    const DESCRIPTION: &'static str = "Replaces what lies between named tensors with another graph";

    fn effect(&self) -> Effect {
        Effect::Meaning
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(!self.outputs.is_empty(), "`outputs`")?;
        let place = Place::Instead { inputs: &self.inputs, outputs: &self.outputs };
        either(&self.graph, &self.text)?.compose(cx, Self::NAME, place)
    }
}
