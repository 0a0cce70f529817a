//! One compilation as the command line describes it, shared by the main command, the library and the file tests.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use surgec_analysis::{Samples, did_you_mean};
use surgec_backend_onnx::is_standard_output;
use surgec_ir::Module;
use surgec_passes::{Calibration, Destination, Manager, Outcome, Pipeline, Registry, Spans, Timing, Verifier};

use crate::cli::{CompileArgs, Pins, VerifyArgs};
use crate::debugging::{Dumper, Printer, Progress};
use crate::library::{Compiled, Model};
use crate::parts::{self, Split};
use crate::report::{self, Census, Invocation};
use crate::usage::usage;
use crate::verify::Verification;

pub(crate) struct Job<'a> {
    pub(crate) args: &'a CompileArgs,
    pub(crate) registry: &'a Registry,
    pub(crate) pipeline: Pipeline,
    pub(crate) model: &'a Path,
    /// What `--verify`, and passes that measure, run the model on.
    pub(crate) samples: Samples,
    /// What quantization is calibrated on.
    pub(crate) calibration: Option<Samples>,
    /// Whether to count operators, which only a report shows.
    pub(crate) wants_census: bool,
    /// Whether to keep a rewrite of each rule, which only the HTML report shows.
    pub(crate) wants_examples: bool,
}

/// Refuses what is wrong with any pipeline and model.
pub(crate) fn check_arguments(args: &CompileArgs) -> anyhow::Result<()> {
    report::check_formats(&args.report)?;
    if args.verification.tolerance.share.is_some() && !args.verification.verify {
        return Err(usage("--tolerance checks nothing without --verify"));
    }
    Ok(())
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
        if let Some(opset) = args.opset {
            pipeline.fit_opset(registry, opset).map_err(|cause| usage(format!("--opset: {cause}")))?;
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
        Ok(Self {
            args,
            registry,
            pipeline,
            model,
            samples: Samples::default(),
            calibration: None,
            wants_census: !args.report.is_empty(),
            wants_examples: args.report.iter().any(|path| report::is_page(path)),
        })
    }

    /// Reads the model and pins its inputs.
    pub(crate) fn load(&mut self) -> anyhow::Result<Module> {
        let mut module = tracing::info_span!("load").in_scope(|| surgec_frontend_onnx::load(self.model))?;
        self.prepare(&mut module).map(|()| module)
    }

    /// Pins the model's inputs, and reads its samples.
    pub(crate) fn prepare(&mut self, module: &mut Module) -> anyhow::Result<()> {
        self.check_protected(module).with_context(|| self.model.display().to_string())?;
        self.change_interface(module).with_context(|| self.model.display().to_string())?;
        let VerifyArgs { samples, sample_shape, sample_dim, .. } = &self.args.verification;
        let sizes = Pins { input_shape: sample_shape.clone(), dim: sample_dim.clone() };
        let data =
            crate::data::with_calibration(samples, &self.args.calibrate, &sizes, module, self.registry.operators())?;
        self.samples = data.samples;
        self.calibration = data.calibration;
        Ok(())
    }

    fn change_interface(&self, module: &mut Module) -> anyhow::Result<()> {
        let (operators, mut shapes) = (self.registry.operators(), self.args.pins.input_shape.clone());
        for input in &self.args.typed_input {
            shapes.extend(input.apply(module)?);
        }
        let replaces_sizes = surgec_passes::surgery::unfix_dims(module, &self.args.pins.input_shape)?;
        surgec_passes::pin_inputs(module, operators, &shapes, &self.args.pins.dim)?;
        if replaces_sizes {
            surgec_passes::surgery::redeclare(module, operators);
        }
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

    /// Runs the pipeline on a prepared module, verifies the result, has `deliver` write it and tell where, and writes
    /// the reports. `output` is the file that the model will have.
    pub(crate) fn compile(
        &self,
        mut module: Module,
        output: Option<&Path>,
        progress: &mut Progress,
        deliver: impl FnOnce(&Job, &Module, &Outcome) -> anyhow::Result<Vec<PathBuf>>,
    ) -> anyhow::Result<Compiled> {
        let args = self.args;
        crate::collisions::check(args, &self.pipeline, Some(&module), output)?;
        let mut printer = Printer::new(self)?;
        let mut dumper = Dumper::new(args.debugging.dump_dir.clone())?;
        let census = self.wants_census.then(|| Census::before(&module));

        let (mut verifier, mut spans, mut timing) = (Verifier::default(), Spans::default(), Timing::default());
        let mut verification = args.verification.verify.then(|| Verification::new(&module));
        let calibration = Calibration::new(self.calibration.clone(), progress.reporter());
        let mut manager =
            self.manager().provide(calibration).instrument(progress).instrument(&mut printer).instrument(&mut dumper);
        if let Some(path) = output.filter(|path| !is_standard_output(path)) {
            manager = manager.provide(Destination::new(path, surgec_backend_onnx::value_names));
        }
        if self.wants_examples {
            manager = manager.keeping_examples();
        }
        if let Some(verification) = &mut verification {
            manager = manager.instrument(verification);
        }
        if cfg!(debug_assertions) || args.verification.verify {
            manager = manager.instrument(&mut verifier);
        }
        let mut outcome = manager.instrument(&mut spans).instrument(&mut timing).run(&mut module)?;
        outcome.report("invocation", Invocation::new(args.command_line.as_deref(), &args.pipeline, &args.pins));
        census.into_iter().for_each(|census| outcome.report("operators", census.after(&module)));

        progress.show("verifying");
        let verified = verification.map(|verification| verification.conclude(self, &module, &mut outcome));
        let verified = verified.transpose().with_context(|| self.model.display().to_string())?;

        progress.show("writing");
        let written = tracing::info_span!("save").in_scope(|| deliver(self, &module, &outcome))?;
        let model = Model::of(module, Arc::new(self.registry.clone()));
        let passes = timing.records().to_vec();
        let compiled = Compiled { model, source: self.model.into(), passes, outcome, verified, written };
        args.report.iter().try_for_each(|path| compiled.write_report(path))?;
        Ok(compiled)
    }

    /// Writes the whole model and, if it was split, its parts beside it.
    pub(crate) fn save(
        &self,
        module: &Module,
        outcome: &Outcome,
        output: Option<&Path>,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let Some(path) = output.map(Path::to_path_buf) else { return Ok(Vec::new()) };
        if self.args.shapes_only {
            surgec_backend_onnx::save_without_weights(module, &path)?;
            return Ok(vec![path]);
        }
        let (split, folder) = (Split::of(module, outcome, Split::SEVERAL)?, path.with_extension("parts"));
        surgec_backend_onnx::save(module, &path)?;
        if surgec_backend_onnx::is_stream(&path) {
            split.inspect(|_| tracing::warn!("the parts are not written, since {} is no file", path.display()));
            return Ok(vec![path]);
        }
        let Some(split) = split else { return parts::remove_stale(module, &folder).map(|()| vec![path]) };
        parts::write(&split, &folder, &self.model.file_stem().unwrap_or_default().to_string_lossy())?;
        Ok(vec![path, folder])
    }

    /// A manager for one run of the pipeline.
    pub(crate) fn manager(&self) -> Manager<'_> {
        let calibration = Calibration::new(self.calibration.clone(), drop);
        Manager::new(&self.pipeline, self.registry.operators()).provide(self.samples.clone()).provide(calibration)
    }
}
