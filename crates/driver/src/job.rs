//! One compilation as the command line describes it, shared by the main command and the file tests.

use std::path::Path;

use anyhow::{Context, bail};
use surgec_analysis::{Samples, did_you_mean};
use surgec_ir::Module;
use surgec_passes::{Manager, Pipeline, Registry};

use crate::cli::{CompileArgs, Pins, VerifyArgs};
use crate::usage::usage;

pub(crate) struct Job<'a> {
    pub(crate) args: &'a CompileArgs,
    pub(crate) registry: &'a Registry,
    pub(crate) pipeline: Pipeline,
    pub(crate) model: &'a Path,
    /// What `--verify`, and passes that measure, run the model on.
    pub(crate) samples: Samples,
}

impl<'a> Job<'a> {
    /// Applies the command line's changes to a pipeline. The model is not read yet.
    pub(crate) fn new(args: &'a CompileArgs, registry: &'a Registry, mut pipeline: Pipeline) -> anyhow::Result<Self> {
        let model = args.model.as_deref().ok_or_else(|| usage("a model is needed"))?;
        let is_model =
            |path: &Path| path.canonicalize().is_ok_and(|path| model.canonicalize().is_ok_and(|own| own == path));
        if args.shapes_only && args.output.as_deref().is_some_and(is_model) {
            return Err(usage("--shapes-only would destroy the model's weights: write to another file"));
        }
        for assignment in &args.set {
            pipeline.set(registry, assignment).map_err(|cause| usage(format!("--set: {cause}")))?;
        }
        for name in &args.skip {
            pipeline.skip(registry, name).map_err(|cause| usage(format!("--skip: {cause}")))?;
        }
        if let Some(pass) = &args.stop_after {
            let pass = pipeline.member(registry, pass).map_err(|cause| usage(format!("--stop-after: {cause}")))?;
            pipeline.settings_mut().stop_after = Some(pass.into());
        }
        if let Some(name) = &args.target {
            pipeline.settings_mut().target = Some(crate::target::load(name, registry)?);
        }
        pipeline.settings_mut().protect.extend(args.protect.iter().cloned());
        Ok(Self { args, registry, pipeline, model, samples: Samples::default() })
    }

    /// Reads the model and pins its inputs.
    pub(crate) fn load(&mut self) -> anyhow::Result<Module> {
        let mut module = tracing::info_span!("load").in_scope(|| surgec_frontend_onnx::load(self.model))?;
        self.check_protected(&module).with_context(|| self.model.display().to_string())?;
        self.change_interface(&mut module).with_context(|| self.model.display().to_string())?;
        let VerifyArgs { samples, sample_shape, sample_dim, .. } = &self.args.verification;
        let sizes = Pins { input_shape: sample_shape.clone(), dim: sample_dim.clone() };
        self.samples = crate::data::samples(samples, &sizes, &module, self.registry.operators())?;
        Ok(module)
    }

    fn change_interface(&self, module: &mut Module) -> anyhow::Result<()> {
        let (operators, mut shapes) = (self.registry.operators(), self.args.pins.input_shape.clone());
        for input in &self.args.typed_input {
            shapes.extend(input.apply(module)?);
        }
        surgec_passes::pin_inputs(module, operators, &shapes, &self.args.pins.dim)?;
        surgec_passes::surgery::add_outputs(module, operators, &self.args.add_output)
    }

    /// A misspelt name would protect nothing, silently.
    fn check_protected(&self, module: &Module) -> anyhow::Result<()> {
        let wanted = &self.pipeline.settings().protect;
        if wanted.is_empty() {
            return Ok(());
        }
        let nodes = module.walk(module.main()).into_iter().map(|node| &module[node]);
        let names = nodes
            .flat_map(|node| node.outputs().iter().flatten().map(|&output| module[output].name()).chain([node.name()]));
        let names: std::collections::BTreeSet<_> = names.map(|name| name.to_str()).collect();
        wanted.iter().find(|name| !names.contains(name.as_str())).map_or(Ok(()), |name| {
            bail!("there is no node `{}` to protect{}", name.escape_debug(), did_you_mean(name, &names))
        })
    }

    /// A manager for one run of the pipeline.
    pub(crate) fn manager(&self) -> Manager<'_> {
        Manager::new(&self.pipeline, self.registry.operators()).provide(self.samples.clone())
    }
}
