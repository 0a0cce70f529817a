use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use surgec_ir::Module;
use surgec_passes::{Instrument, PassRun};

/// A spinner that names the work at hand. It shows only on a terminal that nothing else is written to.
pub(crate) struct Progress(Option<ProgressBar>);

impl Progress {
    pub(crate) fn new(wanted: bool) -> Self {
        let logs = tracing::level_filters::LevelFilter::current() > tracing::Level::WARN;
        Self((wanted && !logs && std::io::stderr().is_terminal()).then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>4} {msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        }))
    }

    /// Lets a pass name its own work.
    pub(crate) fn reporter(&self) -> impl Fn(String) + use<> {
        let spinner = self.0.as_ref().map(ProgressBar::downgrade);
        move |work| {
            if let Some(spinner) = spinner.as_ref().and_then(WeakProgressBar::upgrade) {
                spinner.set_message(work);
            }
        }
    }

    pub(crate) fn show(&self, work: impl Into<String>) {
        if let Some(spinner) = &self.0 {
            spinner.set_message(work.into());
        }
    }
}

impl Instrument for Progress {
    fn before(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        self.show(format!("{} on {} nodes", run.name, module.node_count()));
        Ok(())
    }
}
