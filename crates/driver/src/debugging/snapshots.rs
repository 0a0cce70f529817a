//! Instruments that show the model between passes.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use surgec_ir::Module;
use surgec_passes::{Instrument, PassRun};

use crate::job::Job;
use crate::usage::usage;

/// `--print-after`.
pub(crate) struct Printer {
    all: bool,
    passes: Vec<&'static str>,
    only_changes: bool,
    before: String,
}

impl Printer {
    pub(crate) fn new(job: &Job) -> anyhow::Result<Self> {
        let (all, named): (Vec<_>, Vec<_>) =
            job.args.debugging.print_after.iter().partition(|name| name.trim().eq_ignore_ascii_case("all"));
        let passes = named.iter().map(|name| job.pipeline.member(job.registry, name)).collect::<Result<_, _>>();
        let only_changes = job.args.debugging.print_diff;
        Ok(Self {
            only_changes,
            before: String::new(),
            all: !all.is_empty(),
            passes: passes.map_err(|cause| usage(format!("--print-after: {cause}")))?,
        })
    }
}

impl Instrument for Printer {
    fn before(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        if self.only_changes && (self.all || self.passes.contains(&run.name)) {
            self.before = surgec_backend_onnx::to_summary_text(module)?;
        }
        Ok(())
    }

    fn after(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        if self.all || self.passes.contains(&run.name) {
            let mut text = surgec_backend_onnx::to_summary_text(module)?;
            if self.only_changes {
                text = similar::TextDiff::from_lines(&self.before, &text).unified_diff().context_radius(1).to_string();
            }
            if text.is_empty() {
                return Ok(());
            }
            // A reader that has seen enough must not stop the compilation.
            let _ = writeln!(std::io::stdout(), "# after {} (pass {})\n{text}", run.name, run.index + 1);
        }
        Ok(())
    }
}

/// `--dump-dir`.
pub(crate) struct Dumper(Option<PathBuf>);

impl Dumper {
    pub(crate) fn new(folder: Option<PathBuf>) -> anyhow::Result<Self> {
        if let Some(folder) = &folder {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(Self(folder))
    }

    fn dump(&self, number: usize, name: &str, module: &Module) -> anyhow::Result<()> {
        let Some(folder) = &self.0 else { return Ok(()) };
        Ok(surgec_backend_onnx::save(module, &folder.join(format!("{number:03}-{name}.onnx")))?)
    }
}

impl Instrument for Dumper {
    fn before(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        if run.index == 0 { self.dump(0, "input", module) } else { Ok(()) }
    }

    fn after(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        let annotated = run.effect == surgec_passes::Effect::Annotates;
        if run.changed || annotated { self.dump(run.index + 1, run.name, module) } else { Ok(()) }
    }
}
