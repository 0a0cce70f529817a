//! `surgec onnx-tool`: the command lines of onnx-tool, carried out by surgec's own pipelines.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rustc_hash::FxHashSet;
use surgec_analysis::{Facts, Meter, View, did_you_mean};
use surgec_backend_onnx::Staging;
use surgec_ir::{ElemType, Extent, Text, Type, TypeKind};
use surgec_passes::{Pipeline, Registry};

use super::compile;
use crate::cli::{CompileArgs, OnnxToolArgs, OnnxToolMode};
use crate::data::npy;
use crate::job::Job;
use crate::pipelines;
use crate::report::STANDARD_OUTPUT;
use crate::usage::usage;

const FOLDING: &str = r#"{"version": 1, "passes": ["fold-constants", "dead-code", "infer-shapes"]}"#;

pub(crate) fn run(args: &OnnxToolArgs, command_line: Option<String>, registry: &Registry) -> anyhow::Result<()> {
    let output = |mode| args.out.as_deref().ok_or_else(|| usage(format!("the mode {mode} needs --out")));
    match args.mode {
        OnnxToolMode::Profile => {
            let mut translated = CompileArgs { command_line, ..translate(args)? };
            translated.report.push(args.file.clone().unwrap_or_else(|| STANDARD_OUTPUT.into()));
            translated.set.extend(args.exclude_ops.iter().map(|kinds| format!("profile.hide={kinds}")));
            compile::run_job(Job::new(&translated, registry, pipelines::load("profile", registry)?)?, compile::save)
        }
        OnnxToolMode::ConstantFolding => {
            output("constant_folding")?;
            compile::run_job(Job::new(&translate(args)?, registry, Pipeline::parse(FOLDING, registry)?)?, compile::save)
        }
        OnnxToolMode::ExportTensors => export_tensors(args, registry).with_context(|| args.model.display().to_string()),
        OnnxToolMode::IoModify => modify_interface(args, output("io_modify")?),
    }
}

/// The main command's arguments that mean the same.
fn translate(args: &OnnxToolArgs) -> anyhow::Result<CompileArgs> {
    let mut translated = CompileArgs { model: Some(args.model.clone()), ..CompileArgs::default() };
    let typed = |text: &String| text.parse().map_err(|cause| usage(format!("`{}`: {cause}", text.escape_debug())));
    translated.typed_input = args.dynamic_shapes.iter().map(typed).collect::<anyhow::Result<_>>()?;
    (translated.output, translated.add_output) = (args.out.clone(), args.names.clone());
    translated.shapes_only = args.shapes_only;
    Ok(translated)
}

/// Writes weights as `.npy` files.
fn export_tensors(args: &OnnxToolArgs, registry: &Registry) -> anyhow::Result<()> {
    let (module, facts) = (surgec_frontend_onnx::load(&args.model)?, Facts::default());
    let meter = Meter::new(View::new(&module, &facts, registry.operators()));
    let mut weights: Vec<_> =
        module.values().filter_map(|value| Some((module[value].name(), meter.stored(value)?))).collect();
    if let Some(name) = args.names.iter().find(|name| weights.iter().all(|(own, _)| *own != name.as_str())) {
        let hint = did_you_mean(name, weights.iter().map(|(own, _)| own.to_str()));
        bail!("there is no weight `{}`{hint}", name.escape_debug());
    }
    weights.retain(|(own, _)| args.names.is_empty() || args.names.iter().any(|name| *own == name.as_str()));
    let folder = args.out.as_deref().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let (mut staging, mut taken) = (Staging::default(), FxHashSet::default());
    for (index, &(name, tensor)) in weights.iter().enumerate() {
        let narrows = args.fp16 && matches!(tensor.elem(), ElemType::F32 | ElemType::F64);
        let array = if narrows { tensor.load()?.cast(ElemType::F16)? } else { tensor.load()? };
        let content = npy::encode(&array).with_context(|| format!("the weight `{name}`"))?;
        staging.file(&folder.join(file_name(name, index, &mut taken)), &content)?;
    }
    staging.commit()?;
    Ok(writeln!(std::io::stdout(), "Wrote {} weights to {}", weights.len(), folder.display())?)
}

/// A name within one folder that differs from those `taken`, also where letter case does not count.
fn file_name(name: &Text, index: usize, taken: &mut FxHashSet<String>) -> PathBuf {
    let plain = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let mut stem: String = name.to_str().chars().map(plain).collect();
    stem.truncate(stem.floor_char_boundary(200));
    while stem.is_empty() || !taken.insert(stem.to_lowercase()) {
        stem += &format!("_{index}");
    }
    (stem + ".npy").into()
}

/// Declares other dims, given as `NAME:Nx3xHxW`, for inputs and outputs. No node changes.
fn modify_interface(args: &OnnxToolArgs, output: &Path) -> anyhow::Result<()> {
    let changes = args.dynamic_shapes.iter().map(|text| text.rsplit_once(':').map(|(name, dims)| (name.trim(), dims)));
    let changes = changes.collect::<Option<Vec<_>>>().filter(|changes| !changes.is_empty());
    let changes = changes.ok_or_else(|| usage("the mode io_modify needs --dynamic_shapes NAME:Nx3xHxW"))?;
    let mut module = surgec_frontend_onnx::load(&args.model)?;
    changes
        .into_iter()
        .try_for_each(|(name, dims)| redeclare(&mut module, name, dims))
        .with_context(|| args.model.display().to_string())?;
    // What the model says of the tensors in between may no longer hold.
    let is_stale =
        |node: surgec_ir::NodeId| module.function(module[node].op()).is_some() || module[node].op().domain().is_empty();
    let stale = module.values().filter(|&value| module[value].producer().is_some_and(is_stale));
    stale.collect::<Vec<_>>().into_iter().for_each(|value| module.declare(value, None));
    surgec_backend_onnx::save(&module, output)?;
    Ok(writeln!(std::io::stdout(), "Wrote {}", output.display())?)
}

fn redeclare(module: &mut surgec_ir::Module, name: &str, dims: &str) -> anyhow::Result<()> {
    let extent = |dim: &str| dim.trim().parse().map_or_else(|_| Extent::Named(dim.trim().into()), Extent::Fixed).into();
    let new: Vec<_> = dims.split('x').map(extent).collect();
    let changed = |old: Option<&Arc<Type>>| {
        let rank = old.and_then(|old| old.shape()).map_or(new.len(), <[_]>::len);
        ensure!(rank == new.len(), "`{}` has {rank} dims, not {}", name.escape_debug(), new.len());
        let elem = old.and_then(|old| old.elem()).with_context(|| format!("`{}` is no tensor", name.escape_debug()))?;
        Ok(Some(Arc::new(TypeKind::Tensor { elem: Some(elem), shape: Some(new.clone()) }.into())))
    };
    let (main, graph) = (module.main(), &module[module.main()]);
    let inputs = graph.inputs().iter().map(|input| input.value);
    if let Some(input) = inputs.clone().find(|&input| *module[input].name() == name) {
        module.declare(input, changed(module[input].declared())?);
        return Ok(());
    }
    let names = inputs.map(|input| module[input].name()).chain(graph.outputs().iter().map(|output| &output.name));
    let missing = format!(
        "the model has no input or output `{}`{}",
        name.escape_debug(),
        did_you_mean(name, names.map(Text::to_str))
    );
    let index = graph.outputs().iter().position(|output| output.name == name);
    let output = index.and_then(|index| module.output_mut(main, index)).context(missing)?;
    output.declared = changed(output.declared.as_ref())?;
    Ok(())
}
